"""Rows in a model's columns, which can be read again and again."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dpfm._data.inputs import new_parts
from dpfm._data.sources import is_streamed
from dpfm._posterior import Posterior
from dpfm._utils.native import Array

BATCH_ROWS = 1 << 13


class Corpus:
    """``patterns`` has a bit for each kind of column that a row has counts in."""

    def __init__(self, posterior: Posterior, X: Any) -> None:
        if posterior.structure.n_batches:
            raise ValueError(
                "Effects cannot be estimated from a model with batches. Fit one without them, and "
                "give the batch as a covariate or as cluster=."
            )
        self.X, self._columns = list(X) if isinstance(X, Iterator) else X, posterior.columns
        parts = (part.matrix for part in new_parts(self._columns, self.X))
        self._held = None if is_streamed(self.X) else list(parts)
        self._kinds = posterior.structure.block_numbers()[: self._columns.size]
        self._members = np.eye(self._kinds.max() + 1)[self._kinds]
        self.bits = 1 << np.arange(self._members.shape[1], dtype=np.uint64)
        self.patterns: Array = np.concatenate(
            [(matrix @ self._members > 0) @ self.bits for matrix in self._held or parts]
        )

    def _matrices(self) -> Iterator[csr_array]:
        parts = new_parts(self._columns, self.X)
        while True:
            with warnings.catch_warnings(action="ignore"):  # the first pass has said it all
                part = next(parts, None)
            if part is None:
                return
            yield part.matrix

    def frequencies(self, is_kept: Array, size: int) -> Iterator[tuple[csr_array, Array]]:
        """Batches of the kept rows, scaled to sum to 1 within each kind, and their patterns."""
        seen = 0
        for matrix in self._held or self._matrices():
            first, seen = seen, seen + matrix.shape[0]
            if seen > len(is_kept):
                break
            rows = np.flatnonzero(is_kept[first:seen])
            for start in range(0, len(rows), size):
                batch = matrix[own := rows[start : start + size]].astype(float)
                places = np.repeat(np.arange(len(own)), np.diff(batch.indptr))
                batch.data /= (batch @ self._members)[places, self._kinds[batch.indices]]
                yield batch, self.patterns[first + own]
        if seen != len(is_kept):
            raise ValueError("X gave different rows when it was read again. Pass a list.")
