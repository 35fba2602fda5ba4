"""The model: its structure, a chain's state, the posterior, and the wrapper of the core."""
