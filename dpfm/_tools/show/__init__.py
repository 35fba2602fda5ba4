"""Showing a fitted model: its hierarchy as text, as a graph, as a table and as a report."""
