"""The weights under which the start sees the counts, so that no few entries decide its topics."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from dpfm._data.batches import divided, marginal_multipliers, marks
from dpfm._fit.start.expected_counts import ExpectedCounts
from dpfm._multipliers import PRIOR
from dpfm._native import SparseMatrix, product
from dpfm._utils.native import Array

_LONGEST = 2  # times the median row's length: the most that a row counts for
_USUAL_LIFT = 5  # times its expected count: as common as a topic may well make a column in a row


@dataclass(frozen=True, eq=False)
class Levels:
    """Each batch's multiplier for each column, by which its rows are divided."""

    batches: Array  # each row's
    members: csr_array  # batches by rows
    totals: Array  # batches by columns, as are the multipliers
    multipliers: Array

    @classmethod
    def of_margins(cls, counts: SparseMatrix, batches: Array, n_batches: int) -> Self:
        """A first guess, which takes all batches to have the same mixture of topics."""
        members = csr_array(marks(batches, n_batches).T, dtype=np.float32)
        cells = batches[counts.rows] * np.int64(counts.shape[1]) + counts.columns
        totals = np.bincount(cells, counts.values, n_batches * counts.shape[1])
        totals = totals.reshape(n_batches, -1)
        return cls(batches, members, totals, marginal_multipliers(totals).astype(np.float32))

    def refitted(self, topics: Array, by_row: Array) -> Self:
        """The multipliers that go with these topics, and with the levelled rows' counts of them."""
        expected = product(self.members @ by_row, topics.T)
        multipliers = (PRIOR + self.totals) / (PRIOR + expected)
        return replace(self, multipliers=multipliers.astype(np.float32))

    def change_from(self, earlier: Self) -> float:
        """A token's mean change of its log multiplier."""
        changes = abs(np.log(self.multipliers / earlier.multipliers))
        return float(np.average(changes, weights=self.totals))

    def levelled(self, counts: SparseMatrix) -> SparseMatrix:
        """The counts as they would be if all multipliers were 1."""
        multipliers = self.multipliers[self.batches[counts.rows], counts.columns]
        return counts.with_values(counts.values / multipliers)

    def levelled_rows(self, rows: csr_array) -> csr_array:
        return divided(rows, self.batches, self.multipliers)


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


def row_weights(lengths: Array) -> Array:
    """1 for most rows, and less for those that are far longer than the median."""
    return np.minimum(1, _LONGEST * np.median(lengths[lengths > 0]) / lengths.clip(1e-9))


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
