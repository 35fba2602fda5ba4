"""Fitting the classifier's evidence rule, after the topics or along with them."""
