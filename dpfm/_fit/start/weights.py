"""The weights under which the start sees the counts, so that no few entries decide its topics."""

from typing import NamedTuple

import numpy as np

from dpfm._fit.start.expected_counts import ExpectedCounts
from dpfm._model.native import SparseMatrix, product
from dpfm._support.arrays import Array, weighted_quantiles

_LONGEST = 2  # times the median row's length: the most that a row counts for
_USUAL_LIFT = 5  # times its expected count: as common as a topic may well make a column in a row
_USUAL_SPREAD = 1.5  # a variance over a mean, up to which a column keeps its whole weight
# A column counts for at most this part of its block, or for so many average columns if more.
_LARGEST_PART, _MOST_AVERAGE_COLUMNS = 0.05, 20


def damped(values: Array, limits: Array | float = 1) -> Array:
    """Beyond its limit, a count grows only as its logarithm does."""
    return np.minimum(values, limits * (1 + np.log(np.maximum(values / limits, 1))))


def without_repeats(counts: SparseMatrix, has_repeats: Array) -> SparseMatrix:
    """Roughly the negative binomial's tables, in the columns that ``has_repeats`` marks.

    A count far above what its row's length and its column's frequency give is mostly repeats.
    """
    if not has_repeats.any():
        return counts
    totals, lengths = counts.column_sums(), counts.row_sums()
    limits = (_USUAL_LIFT * totals / totals.sum())[counts.columns] * lengths[counts.rows]
    tables = damped(counts.values, limits.clip(1))
    return counts.with_values(np.where(has_repeats[counts.columns], tables, counts.values))


def usual_length(lengths: Array) -> float:
    """The most that one of some rows counts for, given their lengths or quantiles of those."""
    return _LONGEST * float(np.median(lengths[lengths > 0]))


def row_weights(lengths: Array) -> Array:
    """1 for most rows, and less for those that are far longer than the median."""
    return np.minimum(1, usual_length(lengths) / lengths.clip(1e-9))


def without_dominance(totals: Array, blocks: Array) -> Array:
    """A weight for each column, which is below 1 only if it has much of all its block's counts.

    The noise of such a column would get a topic to itself, and then no longer look like noise.
    """
    largest_parts = np.maximum(_LARGEST_PART, _MOST_AVERAGE_COLUMNS / np.bincount(blocks))
    limits = (largest_parts * np.bincount(blocks, totals))[blocks]
    return np.divide(limits, totals, out=np.ones(len(totals)), where=totals > limits)


def spreads(expected: ExpectedCounts) -> Array:
    """Each column's variance about the fit, over its mean. Poisson counts have about 1.

    With the means mu = theta psi',
    sum_n (x - mu)^2 = sum x^2 - 2 psi x' theta + psi theta' theta psi.
    """
    matrix, psi = expected.matrix, expected.topics()
    theta = expected.by_row.clip(0)
    in_blocks = matrix.times(np.eye(expected.blocks.max() + 1, dtype=np.float32)[expected.blocks])
    squares = matrix.squared().column_sums().astype(float)
    for block, lengths in enumerate(in_blocks.T):
        sizes = theta * (lengths / theta.sum(axis=1).clip(1e-9))[:, None]
        terms = product(psi, product(sizes.T, sizes, matrix.threads), matrix.threads)
        terms -= 2 * matrix.transposed_times(sizes)
        squares += np.einsum("mk,mk->m", psi, terms) * (expected.blocks == block)
    return squares / matrix.column_sums().clip(1)


class Dispersion(NamedTuple):
    """How much more the columns vary about a fit than Poisson counts do."""

    divisors: Array  # by which each column's counts tell as much as Poisson counts would
    is_general: bool  # whether most tokens are in columns that vary too much


def dispersion_of(expected: ExpectedCounts, totals: Array, column_weights: Array) -> Dispersion:
    """``totals`` has each column's count, before any divisors.

    Where only a few columns vary too much, each is divided by its own excess. Where most do, that
    is the noise of the measurement, which grows with a column's mean as a negative binomial's does.
    One rate of growth then serves all, since a column's own excess may be an unfound topic's.
    """
    excesses = (expected.divisors * spreads(expected) / (_USUAL_SPREAD * column_weights)).clip(1)
    growth = weighted_quantiles((excesses - 1) / totals.clip(1), totals, 0.5)
    if growth > 0:
        return Dispersion((1 + growth * totals).astype(np.float32), is_general=True)
    return Dispersion(excesses.astype(np.float32), is_general=False)
