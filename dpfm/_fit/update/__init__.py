"""Taking new rows into a fitted model, without the old ones."""
