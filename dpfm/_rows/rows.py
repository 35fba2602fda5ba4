"""Some rows of a corpus, with all that is known of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._rows.thinning import thinned_evenly
from dpfm._support.arrays import Array, rounded_at_random

_BY_ROW = "numbers", "batches", "texts", "kept_parts"


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows as a model takes them. Indexing selects rows, and keeps what is known of each."""

    matrix: csr_array  # the data's columns, and then the tokens of any further blocks
    numbers: Array  # each row's place in its corpus
    batches: Array | None = None  # the number of each row's batch
    n_batches: int = 0
    texts: Array | None = None  # the number of the text that each row is a passage of
    multipliers: Array | None = None  # batches by inputs, once those are taken as given
    kept_parts: Array | None = None  # of each row's tokens, if `after` is to thin them

    @classmethod
    def numbered(cls, matrix: csr_array, first: int = 0) -> Self:
        """Consecutive rows, of which nothing else is known."""
        return cls(matrix, first + np.arange(matrix.shape[0]))

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """The rows of several parts of one corpus, one after the other."""
        first = parts[0]
        if len(parts) == 1:
            return first
        fields = {"matrix": sparse.vstack([part.matrix for part in parts], format="csr")}
        for name in _BY_ROW:
            if getattr(first, name) is not None:
                fields[name] = np.concatenate([getattr(part, name) for part in parts])
        return replace(first, **fields)

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.numbers)

    def __getitem__(self, chosen: Any) -> Self:
        fields = {"matrix": self.matrix[chosen]}
        for name in _BY_ROW:
            if getattr(self, name) is not None:
                fields[name] = getattr(self, name)[chosen]
        return replace(self, **fields)

    def head(self, n_rows: int) -> Self:
        """The first rows, without a copy if those are all."""
        return self if n_rows >= self.size else self[:n_rows]

    def head_of_entries(self, n_entries: float) -> Self:
        """As many of the first rows as it takes to hold this many non-zeros."""
        return self.head(max(1, int(np.searchsorted(self.matrix.indptr, n_entries))))

    def with_matrix(self, matrix: csr_array) -> Self:
        """The same rows with other counts."""
        return replace(self, matrix=matrix)

    def after(self, matrix: csr_array) -> Self:
        """The same rows, with the columns of ``matrix`` before their own, and any thinning done."""
        if self.matrix.shape[1]:
            matrix = sparse.hstack([matrix, self.matrix], format="csr")
        if self.kept_parts is not None:
            matrix = thinned_evenly(matrix, self.kept_parts, self.numbers)
        return replace(self, matrix=matrix, kept_parts=None)

    def with_present_batches(self) -> Self:
        """The same rows, numbered among only the batches that they have."""
        if self.batches is None or self.multipliers is None:
            return self
        present, batches = np.unique(self.batches, return_inverse=True)
        multipliers = self.multipliers[present]
        return replace(self, batches=batches, n_batches=len(present), multipliers=multipliers)

    def levelled_counts(self, rng: np.random.Generator) -> csr_array:
        """What `levelled` gives, rounded at random, for the uses that need whole counts."""
        if self.multipliers is None:
            return self.matrix
        matrix = self.levelled().copy()
        matrix.data = rounded_at_random(matrix.data, rng)
        matrix.eliminate_zeros()
        return matrix

    def levelled(self) -> csr_array:
        """The counts divided by their batches' multipliers, if the rows have any."""
        matrix = self.matrix
        if self.batches is None or self.multipliers is None:
            return matrix
        batches = np.repeat(self.batches, np.diff(matrix.indptr))
        values = matrix.data / self.multipliers[batches, matrix.indices]
        return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
