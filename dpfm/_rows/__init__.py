"""Rows of counts: their sources, what is known of them, and the matching of their columns."""
