"""Why a fit kept its number of topics, and not another."""

from dataclasses import dataclass

from dpfm._support.arrays import Array


@dataclass(frozen=True, eq=False)
class SizeScores:
    """How well each number of topics did on groups of rows that had no part in making them."""

    measure: str  # what the scores are, as the label of an axis
    sizes: Array  # the numbers of topics that were tried, in rising order
    scores: Array  # higher is better
    errors: Array  # their standard errors, across the groups
