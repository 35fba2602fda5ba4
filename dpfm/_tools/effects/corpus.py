"""Rows in a model's columns, which can be read again and again."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dpfm._evaluate.new_batches import with_new_batches
from dpfm._evaluate.new_rows import rows_with_tokens
from dpfm._model.posterior import Posterior
from dpfm._rows.batches import in_one_spelling, new_batch_names
from dpfm._rows.counts import Counts
from dpfm._rows.inputs import new_parts
from dpfm._rows.rows import Rows
from dpfm._rows.sources import is_streamed
from dpfm._support.arrays import Array
from dpfm._support.notes import collected_notes, each_note_once

CHUNK_ROWS = 1 << 13


class Corpus:
    """The rows of ``X``. They are held if they are one matrix, and else read anew for each pass.

    For each row, ``patterns`` has a bit for each kind of column that it has counts in, and
    ``batches`` has the number of its batch, if the model has batches.
    """

    def __init__(self, posterior: Posterior, X: Any) -> None:
        self.X = list(X) if isinstance(X, Iterator) else X
        self._posterior = posterior
        self._kinds = posterior.structure.block_numbers()[: posterior.columns.size]
        self._members = np.eye(self._kinds.max() + 1)[self._kinds]  # columns by kinds
        self.bits = 1 << np.arange(self._members.shape[1], dtype=np.uint64)
        self._held: Rows | None = None
        patterns, batch_names = [], []
        with each_note_once():
            if is_streamed(self.X):
                parts = ((part, part.matrix) for part in new_parts(posterior.columns, self.X))
                self._posterior = with_new_batches(posterior, parts, threads=1)
            for part in new_parts(posterior.columns, self.X):
                patterns.append((part.matrix @ self._members > 0) @ self.bits)
                if posterior.batches is not None:
                    batch_names.append(new_batch_names(part, posterior.columns.recipe))
                if not is_streamed(self.X):
                    self._held = self._rows(part)
        self.patterns: Array = np.concatenate(patterns)
        self.batches = None
        if posterior.batches is not None:
            names = in_one_spelling(np.concatenate(batch_names), posterior.batches.names)
            self.batches = pd.factorize(names)[0]

    def _rows(self, part: Counts) -> Rows:
        return rows_with_tokens(self._posterior, part, part.matrix, threads=1)

    def parts(self) -> Iterator[Rows]:
        """All rows in order, with their batches' multipliers but without any embeddings."""
        if self._held is not None:
            yield self._held
            return
        parts = map(self._rows, new_parts(self._posterior.columns, self.X))
        while True:
            with collected_notes():  # the first pass has said it all
                rows = next(parts, None)
            if rows is None:
                return
            yield rows

    def frequencies(self, is_kept: Array, chunk_rows: int) -> Iterator[tuple[Rows, Array]]:
        """Chunks of the kept rows, scaled to sum to 1 within each kind, and their patterns."""
        n_passed = 0
        for part in self.parts():
            first_row = n_passed
            n_passed += part.size
            if n_passed > len(is_kept):
                break
            kept = np.flatnonzero(is_kept[first_row:n_passed])
            for begin in range(0, len(kept), chunk_rows):
                chosen = kept[begin : begin + chunk_rows]
                yield self._scaled(part[chosen]), self.patterns[first_row + chosen]
        if n_passed != len(is_kept):
            raise ValueError("X gave different rows when it was read again. Pass a list.")

    def _scaled(self, rows: Rows) -> Rows:
        matrix = rows.matrix.astype(float)
        row_of_entry = np.repeat(np.arange(rows.size), np.diff(matrix.indptr))
        matrix.data /= (matrix @ self._members)[row_of_entry, self._kinds[matrix.indices]]
        return rows.with_matrix(matrix)
