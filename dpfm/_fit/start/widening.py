"""Setting apart topics that are closer together than their columns allow.

The passes expect a row to have few topics. Where rows have some of all, each topic therefore takes
in a part of the others, and every difference between rows looks too large. Chains are slow to undo
that. So the passes go on under the prior that the rows show, until the topics' own columns stop it.
"""

import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

from dpfm._fit.start.expected_counts import ROW_PRIOR, ExpectedCounts
from dpfm._support.arrays import Array

_MOST_PRIOR = 2  # a larger one shows that no columns have stopped the topics
_TRUSTED = 0.7  # of the prior that expected counts show, which are more even than real ones
_JUDGED_ROWS = 1000
_PASSES = 6  # under each prior
_LACKED = 0.1  # of a column's frequency in the corpus: a topic with less of it lacks the column
_LEAST_GAIN = 0.01  # in the lacked part, for the passes to go on
_DISTINCT = 0.2  # the least lacked part of topics that have columns of their own


def widen(expected: ExpectedCounts) -> float | None:
    """Set the topics apart, and return the prior count of each that the rows then show.

    Returns None, and changes nothing, if the rows have few topics each. So too if the topics
    overlap, since nothing then says how far apart they should be.
    """
    row_prior = _likeliest_prior(expected.by_row)
    if row_prior + expected.discounts().mean() < 2 * ROW_PRIOR:
        return None
    before = expected.by_row, expected.by_column
    earlier_part, part = -math.inf, _lacked_part(expected.by_column)
    while part > earlier_part + _LEAST_GAIN:
        expected.drift(_PASSES, max(ROW_PRIOR, _TRUSTED * row_prior))
        row_prior = _likeliest_prior(expected.by_row)
        earlier_part, part = part, _lacked_part(expected.by_column)
    if part < _DISTINCT or row_prior > _MOST_PRIOR:
        expected.by_row, expected.by_column = before
        return None
    return row_prior


def _likeliest_prior(by_row: Array) -> float:
    """The prior count of each topic in the Dirichlet-multinomial that fits the rows best.

    An expected count of n stands for a count that is 0 with the chance exp(-n) (Teh et al. 2007).
    """
    counts = by_row[:: math.ceil(len(by_row) / _JUDGED_ROWS)].astype(float).clip(1e-9)
    n_topics, lengths = counts.shape[1], counts.sum(axis=1)
    chances_of_any = -np.expm1(-counts)
    counts_if_any = counts / chances_of_any

    def misfit(prior: float) -> float:
        of_rows = gammaln(lengths + n_topics * prior) - gammaln(n_topics * prior)
        of_topics = chances_of_any * (gammaln(counts_if_any + prior) - gammaln(prior))
        return of_rows.sum() - of_topics.sum()

    bounds = ROW_PRIOR, 2 * _MOST_PRIOR
    return minimize_scalar(misfit, bounds=bounds, options={"xatol": 0.01}).x


def _lacked_part(by_column: Array) -> float:
    """The part of all counts that is in the columns which a topic lacks, for the average token."""
    sizes, totals = by_column.sum(axis=0), by_column.sum(axis=1)
    parts = sizes / sizes.sum()
    is_lacked = by_column < _LACKED * np.outer(totals, parts)
    return float(np.einsum("m,mk,k->", totals, is_lacked, parts) / sizes.sum())
