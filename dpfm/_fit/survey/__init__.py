"""What a fit learns from samples of its rows before it starts: its structure and its size."""
