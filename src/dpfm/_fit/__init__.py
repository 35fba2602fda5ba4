"""Fitting: the loop, and the inference methods that it drives."""
