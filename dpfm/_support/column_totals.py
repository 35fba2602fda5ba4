"""The columns' totals over some units, such as rows or clusters, and how much they vary."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from dpfm._support.arrays import Array


class ColumnTotals(NamedTuple):
    """The sums of some units' counts."""

    counts: Array  # by column
    variances: Array  # of those counts, given the units' lengths, as the units themselves show
    length: float  # the count of all columns
    n_units: float  # as many of equal length would tell as much

    @classmethod
    def of(cls, table: csr_array, lengths: Array | None = None) -> Self:
        """``table`` is units by columns. If it lacks some columns, give the units' ``lengths``."""
        table = table.astype(float, copy=False)
        if lengths is None:
            lengths = table.sum(axis=1)
        counts, length = table.sum(axis=0), max(lengths.sum(), 1e-30)
        frequencies, squared_lengths = counts / length, max(np.square(lengths).sum(), 1e-60)
        squares = table.power(2).sum(axis=0) - 2 * frequencies * (table.T @ lengths)
        squares += frequencies**2 * squared_lengths
        n_units = length**2 / squared_lengths
        correction = n_units / max(n_units - 1, 1)  # for the frequencies' being estimated
        return cls(counts, squares.clip(0) * correction, length, n_units)
