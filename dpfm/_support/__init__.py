"""Helpers that know nothing of the model: files, their upgrades, checks, limits and notes."""
