"""Rows that are swept under stored draws, which they do not change."""

import numpy as np

from dpfm._model.draws import Draw
from dpfm._model.native import CoreRows, Scaling, row_hashes, used_columns
from dpfm._model.structure import Structure
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array


class SweptRows:
    """Rows in the core, which is given only the inputs and the batches that they have."""

    def __init__(self, structure: Structure, rows: Rows, threads: int) -> None:
        self.depth = structure.depth
        self.threads = threads
        self.empty = np.flatnonzero(np.diff(rows.matrix.indptr) == 0)
        self.inputs, matrix = used_columns(rows.matrix)
        rows = rows.with_present_batches()
        self.multipliers = rows.multipliers
        keys = row_hashes(rows.matrix)
        self.core = CoreRows(structure, matrix, keys, rows.batches, self.inputs)
        self._last_draw: Draw | None = None

    def globals_of(self, draw: Draw) -> tuple[list[Array], Scaling | None]:
        """A draw's mean Psi and its scaling. They are kept, since a draw often comes again."""
        if draw is not self._last_draw:
            loadings = [draw.topics(self.inputs, self.threads)]
            loadings += [upper.mean(None, self.threads) for upper in draw.loadings[1 : self.depth]]
            scaling = None
            if self.multipliers is not None:
                scaling = Scaling(self.multipliers[:, self.inputs], draw.norms(self.multipliers))
            self._last_draw = draw
            self._last_globals = loadings, scaling
        return self._last_globals
