"""What stands on the model: readers, effects, figures and reports, and the command line."""
