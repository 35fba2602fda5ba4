"""Fitting: the plans, the driver and its loop, and the methods of inference."""
