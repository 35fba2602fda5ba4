"""Measurements of quality, speed and memory beside other libraries."""
