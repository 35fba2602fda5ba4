"""A model as new rows see it: only their columns, and the old rows' counts as a prior.

The other columns of each block are pooled in one. That is exact, since sums of a Dirichlet's parts
are again a Dirichlet, and it makes the cost of an update follow the new rows.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from dpfm._data.matching import move_columns
from dpfm._draws import Draw, SparseLoadings
from dpfm._fit.chain import Visit
from dpfm._fit.gibbs_chain import LocalChain
from dpfm._model import Block, Cells, Structure
from dpfm._native import Rows
from dpfm._state import State
from dpfm._utils.native import stream_key


class Window:
    """``matrix`` has the new rows in all of the inputs of ``whole``."""

    def __init__(self, whole: Structure, matrix: csr_array) -> None:
        self.whole, pooled = whole, np.arange(whole.shapes[0][0])
        is_used = np.bincount(matrix.indices, minlength=len(pooled)) > 0
        for block in whole.blocks:
            unused = block.inputs[~is_used[block.inputs]]
            pooled[unused] = unused[:1]
        self.inputs, self.places = np.unique(pooled, return_inverse=True)
        self.matrix = move_columns(matrix, self.places, len(self.inputs))
        # The stored counts already hold the keywords' pulls and the known topics.
        blocks = tuple(map(self._narrowed, whole.blocks))
        self.structure = replace(whole, blocks=blocks, named=(), fixed=None, learns_eta=False)

    def _narrowed(self, block: Block) -> Block:
        inputs = np.unique(self.places[block.inputs]).astype(np.int32)
        return replace(block, inputs=inputs, pulls=Cells(), start=Cells())

    def state(self, draw: Draw, n_rows: int) -> State:
        """Its counts are means, with those of a pooled column raised by its parts' priors."""
        eta = [own.prior for own in draw.loadings[: self.whole.depth]]
        counts = [np.zeros(shape) for shape in self.structure.shapes]
        for own, stored in zip(self.whole.dirichlets(eta), draw.loadings, strict=True):
            if own.layer:
                counts[own.layer] += stored.counts().toarray()
                continue
            places, size = self.places[own.inputs], len(self.inputs)
            counts[0] += move_columns(csr_array(stored.counts().T), places, size).T.toarray()
            counts[0] += own.prior * (np.bincount(places, minlength=size) - 1).clip(0)[:, None]
        sums, alive = [own * n_rows for own in draw.row_means], [*map(np.copy, draw.alive)]
        links = [*map(np.copy, draw.links)]
        return State(counts, sums, draw.parameters.within(alive), eta, n_rows, alive, links)


class UpdatingChain(LocalChain):
    """Exact steps for the new rows, given that the old rows stay as they were."""

    def __init__(self, window: Window, old: State, seed: int, rows: Rows) -> None:
        rng = np.random.default_rng(stream_key(seed, "rounding"))
        # Rounding to the nearest would take all the small means to 0.
        self.old_counts = [(own + rng.random(own.shape, "f4")).astype("i8") for own in old.counts]
        self.window, self.old_sums, self.n_old = window, old.sums, old.n_rows
        state = replace(old, n_rows=old.n_rows + rows.size)
        super().__init__(window.structure, state, seed, rows)

    def visit(self, visit: Visit, threads: int) -> None:
        self.collect(visit, threads)
        self.state.counts = [*map(np.add, self.old_counts, self.statistics.counts)]
        self.state.sums = [*map(np.add, self.old_sums, self.statistics.sums())]

    def added_to(self, draw: Draw) -> Draw:
        """One of the old draws, with the new rows as they are now."""
        state, loadings = self.state, []
        for own, stored in zip(self.structure.dirichlets(state.eta), draw.loadings, strict=True):
            new = csr_array(self.statistics.counts[own.layer][own.inputs])
            if not own.layer:
                inputs = self.window.inputs[own.inputs]
                new = move_columns(csr_array(new.T), inputs - inputs[0], stored.n_inputs).T
            loadings.append(SparseLoadings.of(stored.counts() + new, stored.prior, stored.kinds))
        pairs = zip(draw.row_means, self.statistics.sums(), strict=True)
        means = [(old * self.n_old + new) / state.n_rows for old, new in pairs]
        return Draw(loadings, state.parameters, means, state.alive, state.links)
