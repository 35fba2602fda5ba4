"""Measures of topic quality. They take any array of topics by columns, from any library."""

from dpfm._evaluate.quality import coherence, diversity, exclusivity

__all__ = ["coherence", "diversity", "exclusivity"]
