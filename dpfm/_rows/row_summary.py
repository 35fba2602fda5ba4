"""What a fit needs to know of all its rows. It can be worked out part by part."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from dpfm._model.native import MAX_TOTAL, row_hashes
from dpfm._support.arrays import Array

_BASE, _MODULUS = 0x9E3779B97F4A7C15, 2**64


@dataclass
class RowSummary:
    """The sizes of some rows, their lengths, and a digest that depends on their order."""

    n_rows: int
    n_columns: int
    n_entries: int
    n_tokens: int
    digest: int  # the sum of each row's hash times BASE ** (its position + 1)
    lengths: Array  # the distinct numbers of tokens in a row, above 0 and in order
    frequencies: Array  # how many rows have each of those lengths

    @classmethod
    def of(cls, matrix: csr_array) -> Self:
        n_rows, n_columns = map(int, matrix.shape)
        hashes, lengths = row_hashes(matrix), matrix.sum(axis=1)
        digest = int((hashes * np.full(n_rows, _BASE, np.uint64).cumprod()).sum())
        histogram = np.unique(lengths[lengths > 0], return_counts=True)
        return cls(n_rows, n_columns, int(matrix.nnz), int(lengths.sum()), digest, *histogram)

    def followed_by(self, other: Self) -> Self:
        """The summary of these rows and then the other's."""
        lengths, places = np.unique(np.append(self.lengths, other.lengths), return_inverse=True)
        frequencies = np.bincount(places, np.append(self.frequencies, other.frequencies))
        return type(self)(
            self.n_rows + other.n_rows,
            self.n_columns,
            self.n_entries + other.n_entries,
            self.n_tokens + other.n_tokens,
            (self.digest + other.digest * pow(_BASE, self.n_rows, _MODULUS)) % _MODULUS,
            lengths,
            frequencies.astype(np.int64),
        )

    @property
    def fingerprint(self) -> str:
        return f"{self.n_rows}x{self.n_columns}:{self.n_tokens}:{self.digest:x}"

    def require_tokens(self) -> None:
        if not self.n_tokens:
            raise ValueError("X is all zeros, so there is nothing to fit.")
        if self.n_tokens > MAX_TOTAL:
            raise ValueError(f"The counts sum to more than the limit of {MAX_TOTAL:.0e}.")

    def length_quantiles(self) -> Array:
        """The rows' lengths at 100 evenly spaced quantiles."""
        if not len(self.lengths):
            return np.ones(1)
        ends = self.frequencies.cumsum()
        ranks = np.linspace(0.005, 0.995, 100) * (ends[-1] - 1)
        low = self.lengths[np.searchsorted(ends, np.floor(ranks), "right")]
        high = self.lengths[np.searchsorted(ends, np.ceil(ranks), "right")]
        return low + (high - low) * (ranks % 1)
