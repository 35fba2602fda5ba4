"""How the topics' shares differ with covariates."""
