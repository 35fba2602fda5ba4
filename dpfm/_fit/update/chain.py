"""The chain of an update: exact steps for the new rows, while the old rows stay as they were."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from dpfm._fit.chain import Visit
from dpfm._fit.gibbs_chain import LocalChain
from dpfm._fit.update.window import Window
from dpfm._model.draws import Draw, SparseLoadings
from dpfm._model.multipliers import counts_without_batches
from dpfm._model.native import CoreRows
from dpfm._model.state import State
from dpfm._rows.matching import move_columns
from dpfm._support.arrays import Array, rounded_at_random, stream_key


class UpdatingChain(LocalChain):
    """A chain that begins in the state ``first``, and adds the ``old`` state to each sweep's."""

    def __init__(self, window: Window, old: State, first: State, seed: int) -> None:
        rng = np.random.default_rng(stream_key(seed, "rounding"))
        self.old = replace(old, counts=[rounded_at_random(counts, rng) for counts in old.counts])
        self.window = window
        rows = CoreRows(window.structure, window.rows.matrix, batches=window.rows.batches)
        super().__init__(window.structure, first, seed, rows)

    def visit(self, visit: Visit, threads: int) -> None:
        super().visit(visit, threads)
        state, old = self.state, self.old
        state.counts = list(map(np.add, old.counts, state.counts))
        state.sums = list(map(np.add, old.sums, state.sums))
        if state.batches is not None and old.batches is not None:
            state.batches = state.batches.plus(old.batches)

    def added_to(self, draw: Draw) -> Draw:
        """One of the old draws, with the new rows as they are now."""
        state = self.state
        new_counts = [self._new_topic_counts(), *self.statistics.counts[1:]]
        loadings = []
        dirichlets = self.structure.dirichlets(state.eta)
        for dirichlet, stored in zip(dirichlets, draw.loadings, strict=True):
            added = csr_array(new_counts[dirichlet.layer][dirichlet.inputs])
            if dirichlet.layer == 0:
                inputs = self.window.inputs[dirichlet.inputs]
                added = move_columns(csr_array(added.T), inputs - inputs[0], stored.n_inputs).T
            loadings.append(SparseLoadings.of(stored.counts() + added, stored.prior, stored.kinds))
        row_means = [
            (old_means * self.old.n_rows + new_sums) / state.n_rows
            for old_means, new_sums in zip(draw.row_means, self.statistics.sums(), strict=True)
        ]
        return Draw(loadings, state.parameters, row_means, state.alive, state.links)

    def _new_topic_counts(self) -> Array:
        """What the new rows add to a draw's counts in layer 0, which include the prior counts."""
        counts = self.statistics.counts[0].astype(float)
        by_batch = self.statistics.batches(self.state.eta[0])
        if by_batch is not None:
            counts = counts_without_batches(counts, by_batch, self.structure)
        for topic, prior in enumerate(self.structure.priors):
            if prior.is_frozen:
                counts[prior.columns, topic] = 0
            else:
                gained = prior.counts(self.state.n_rows) - prior.counts(self.old.n_rows)
                counts[prior.columns, topic] += gained
        return counts
