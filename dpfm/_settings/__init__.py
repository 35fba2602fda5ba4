"""The estimators' settings. `arguments` declares each of them once, and the rest follows."""
