"""Comparing the columns' frequencies in a group with those in all others.

Counts vary more than Poisson ones, by a factor that is estimated twice: from each side's own units,
and from both sides together. As with effects, a value is ruled out only if both rule it out.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import kl_div, stdtr, stdtrit

from dpfm._support.arrays import Array

_FEWEST_UNITS = 1.5  # effective ones; with fewer, one row or cluster all but decides a side
_LEAST_ESTIMATED = 0.7  # of a variance, since a few units may be alike by chance


class Side(NamedTuple):
    """The sums of one side's units, which are rows or clusters."""

    counts: Array  # by column
    squares: Array  # by column: the estimated variance of the count, given the units' lengths
    length: float  # the count of all columns
    n_units: float  # as many of equal length would tell as much

    @classmethod
    def of(cls, table: csr_array, lengths: Array) -> Self:
        """``table`` is units by some columns, and ``lengths`` has each unit's count of all."""
        counts, length = table.sum(axis=0), max(lengths.sum(), 1e-30)
        frequencies, squared_lengths = counts / length, max(np.square(lengths).sum(), 1e-60)
        squares = table.power(2).sum(axis=0) - 2 * frequencies * (table.T @ lengths)
        squares += frequencies**2 * squared_lengths
        n_units = length**2 / squared_lengths
        return cls(counts, squares.clip(0) * n_units / max(n_units - 1, 1e-9), length, n_units)


def compare(own: Side, rest: Side, level: float) -> dict[str, Array]:
    """The ratio of each column's frequencies, with its interval and its test."""
    totals = own.counts + rest.counts
    even_part = own.length / (own.length + rest.length)
    parts = (own.counts + even_part) / (totals + 1)  # one more token keeps each ratio finite

    def as_ratios(parts: Array) -> Array:
        return parts / (1 - parts).clip(1e-12) * rest.length / own.length

    if min(own.n_units, rest.n_units) < _FEWEST_UNITS:
        unknown = np.full(len(totals), np.nan)
        return {"ratio": as_ratios(parts), "lower": unknown, "upper": unknown, "p_value": unknown}
    deviances = kl_div(own.counts, totals * even_part)
    deviances += kl_div(rest.counts, totals * (1 - even_part))
    p_values, spreads = np.zeros((2, len(totals)))
    for inflations, freedom in _inflations(own, rest):
        scores = np.sqrt(2 * deviances.clip(0) / inflations)
        p_values = np.maximum(p_values, 2 * stdtr(freedom, -scores))
        squared_quantile = stdtrit(freedom, (1 + level) / 2) ** 2
        spreads = np.maximum(spreads, squared_quantile * inflations / (totals + 1))
    # Wilson's interval, for the part of a column's tokens that the group has.
    centres = (parts + spreads / 2) / (1 + spreads)
    margins = np.sqrt(spreads * parts * (1 - parts) + spreads**2 / 4) / (1 + spreads)
    return {
        "ratio": as_ratios(parts),
        "lower": as_ratios(centres - margins),
        "upper": as_ratios(centres + margins),
        "p_value": p_values,
    }


def _inflations(own: Side, rest: Side) -> list[tuple[Array, Array]]:
    """Both estimates of each column's variance over a Poisson's, with their degrees of freedom."""
    weights = 1 / np.array([own.length, rest.length])
    freedoms = np.array([own.n_units, rest.n_units]) - 1
    squares, counts = np.array([own.squares, rest.squares]), np.array([own.counts, rest.counts])
    separate = (weights**2 @ squares / (weights**2 @ counts)).clip(1)
    satterthwaite = weights.sum() ** 2 / (weights**2 / freedoms).sum()
    pooled = (squares.sum(axis=0) / counts.sum(axis=0)).clip(1)
    return [
        (separate, _with_known_part(satterthwaite, separate)),
        (pooled, _with_known_part(freedoms.sum(), pooled)),
    ]


def _with_known_part(freedom: float, inflations: Array) -> Array:
    """The degrees of freedom of a variance of which the Poisson part needs no estimate."""
    estimated_parts = (1 - 1 / inflations).clip(_LEAST_ESTIMATED)
    return freedom / estimated_parts**2
