"""Results of a fit, as plain functions of its posterior."""
