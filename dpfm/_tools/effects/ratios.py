"""Comparing the columns' frequencies in a group with those in all others.

Counts vary more than Poisson ones, by a factor that is estimated twice: from each side's own units,
and from both sides together. As with effects, a value is ruled out only if both rule it out.
"""

import numpy as np
from scipy.special import kl_div, stdtr, stdtrit

from dpfm._support.arrays import Array
from dpfm._support.column_totals import ColumnTotals
from dpfm._tools.effects.estimates import wilson_interval

_FEWEST_UNITS = 1.5  # effective ones; with fewer, one row or cluster all but decides a side
_LEAST_ESTIMATED = 0.7  # of a variance, since a few units may be alike by chance


def compare(own: ColumnTotals, rest: ColumnTotals, level: float) -> dict[str, Array]:
    """The ratios of the frequencies, with their intervals and tests, as groups by columns."""
    totals = own.counts + rest.counts
    even_part = own.length / (own.length + rest.length)
    parts = (own.counts + even_part) / (totals + 1)  # one more token keeps each ratio finite

    def as_ratios(parts: Array) -> Array:
        return parts / (1 - parts).clip(1e-12) * rest.length / own.length

    deviances = kl_div(own.counts, totals * even_part)
    deviances += kl_div(rest.counts, totals * (1 - even_part))
    p_values, spreads = np.zeros((2, *totals.shape))
    for inflations, freedom in _inflations(own, rest):
        scores = np.sqrt(2 * deviances.clip(0) / inflations)
        p_values = np.maximum(p_values, 2 * stdtr(freedom, -scores))
        squared_quantile = stdtrit(freedom, (1 + level) / 2) ** 2
        spreads = np.maximum(spreads, squared_quantile * inflations / (totals + 1))
    lower, upper = map(as_ratios, wilson_interval(parts, spreads))
    is_tested = np.minimum(own.n_units, rest.n_units) >= _FEWEST_UNITS
    tests = {"lower": lower, "upper": upper, "p_value": p_values}
    tests = {name: np.where(is_tested, table, np.nan) for name, table in tests.items()}
    return {"ratio": as_ratios(parts)} | tests


def _inflations(own: ColumnTotals, rest: ColumnTotals) -> list[tuple[Array, Array]]:
    """Both estimates of each column's variance over a Poisson's, with their degrees of freedom."""
    weights = 1 / np.array([own.length, rest.length])
    freedoms = np.maximum([own.n_units, rest.n_units], _FEWEST_UNITS) - 1
    variances = np.array([own.variances, rest.variances])
    counts = np.array([own.counts, rest.counts])
    separate = ((weights**2 * variances).sum(axis=0) / (weights**2 * counts).sum(axis=0)).clip(1)
    satterthwaite = weights.sum(axis=0) ** 2 / (weights**2 / freedoms).sum(axis=0)
    pooled = (variances.sum(axis=0) / counts.sum(axis=0)).clip(1)
    return [
        (separate, _with_known_part(satterthwaite, separate)),
        (pooled, _with_known_part(freedoms.sum(axis=0), pooled)),
    ]


def _with_known_part(freedom: Array, inflations: Array) -> Array:
    """The degrees of freedom of a variance of which the Poisson part needs no estimate."""
    estimated_parts = (1 - 1 / inflations).clip(_LEAST_ESTIMATED)
    return freedom / estimated_parts**2
