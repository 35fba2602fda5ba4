"""Bringing what earlier releases saved up to the current format."""
