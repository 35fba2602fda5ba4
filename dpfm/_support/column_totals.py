"""The columns' totals over some units, such as rows or clusters, and how much they vary."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from dpfm._support.arrays import Array


class ColumnTotals(NamedTuple):
    """The sums of some units' counts. For several groups, each field has a line for each."""

    counts: Array  # by column
    variances: Array  # of those counts, given the units' lengths, as the units themselves show
    length: Any  # the count of all columns
    n_units: Any  # as many of equal length would tell as much

    @classmethod
    def of(cls, table: csr_array) -> Self:
        """The totals of one group. ``table`` is units by columns."""
        sums = UnitSums.of(table, table.sum(axis=1), np.zeros(table.shape[0], int), 1)
        counts, variances, length, n_units = sums.totals()
        return cls(counts[0], variances[0], length.item(), n_units.item())


class UnitSums(NamedTuple):
    """Sums over the units of each group, which can be added and subtracted field by field."""

    # Groups by columns
    counts: Array
    squared_counts: Array
    counts_times_lengths: Array
    # Groups by 1
    lengths: Array
    squared_lengths: Array

    @classmethod
    def of(cls, table: csr_array, lengths: Array, groups: Array, n_groups: int) -> Self:
        """``table`` is units by columns. The ``lengths`` include any columns that it lacks."""
        n_columns, n_entries = table.shape[1], np.diff(table.indptr)
        values, lengths = table.data.astype(float, copy=False), lengths.astype(float, copy=False)
        cells = np.repeat(groups.astype(np.int64) * n_columns, n_entries) + table.indices

        def by_cell(terms: Array) -> Array:
            return np.bincount(cells, terms, n_groups * n_columns).reshape(n_groups, n_columns)

        return cls(
            counts=by_cell(values),
            squared_counts=by_cell(values**2),
            counts_times_lengths=by_cell(values * np.repeat(lengths, n_entries)),
            lengths=np.bincount(groups, lengths, n_groups)[:, None],
            squared_lengths=np.bincount(groups, lengths**2, n_groups)[:, None],
        )

    def totals(self) -> ColumnTotals:
        counts = np.maximum(self.counts, 0)  # a difference of sums may be rounded below it
        lengths = np.maximum(self.lengths, 1e-30)
        squared_lengths = np.maximum(self.squared_lengths, 1e-60)
        frequencies = counts / lengths
        squares = self.squared_counts - 2 * frequencies * self.counts_times_lengths
        squares += frequencies**2 * squared_lengths
        n_units = lengths**2 / squared_lengths
        correction = n_units / np.maximum(n_units - 1, 1)  # for the frequencies' being estimated
        return ColumnTotals(counts, np.maximum(squares, 0) * correction, lengths, n_units)
