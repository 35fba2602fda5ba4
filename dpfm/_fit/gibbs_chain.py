"""One Gibbs chain: a draw of Psi, a sweep of all rows, and a draw of the other globals."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dpfm._fit.chain import Chain, Visit
from dpfm._fit.eta import draw_eta
from dpfm._model import native
from dpfm._model.draws import Draw
from dpfm._model.native import CoreRows, RowStart, Sweep, factor_table
from dpfm._model.prior import prior_counts_added
from dpfm._model.state import Edit, State
from dpfm._model.structure import Dirichlet, Structure, scale_within
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array, stream_key


def draw_gamma(key: int, shapes: Array, name: str) -> Array:
    return native.draw_gamma(shapes, stream_key(key, name))


def draw_dirichlet(dirichlet: Dirichlet, counts: Array, key: int, out: Array, threads: int) -> None:
    """Draw one part of Psi. ``counts`` and ``out`` are those of its whole layer."""
    inputs, prior = dirichlet.inputs, dirichlet.prior
    if not dirichlet.kinds:
        native.draw_loadings(counts[inputs], prior, key, out[inputs], threads)
    for number, kind in enumerate(dirichlet.kinds):
        drawn = factor_table(len(kind), counts.shape[1])
        native.draw_loadings(counts[kind], prior, stream_key(key, number), drawn, threads)
        out[kind] = drawn


class GibbsChain(Chain):
    """A chain of exact steps, from any state. A subclass knows where the rows are."""

    @abstractmethod
    def collect(self, visit: Visit, threads: int) -> None:
        """Advance the rows, and replace the statistics by theirs."""

    def visit(self, visit: Visit, threads: int) -> None:
        """Make the first half of a step."""
        self.collect(visit, threads)
        self.state.counts = self.statistics.counts
        self.state.sums = self.statistics.sums()
        self.state.batches = self.statistics.batches(self.state.eta[0])

    def update(self, iteration: int, threads: int) -> None:
        if self.structure.learns_eta:
            for layer in range(self.structure.depth):
                keys = stream_key(self.seed, "eta", iteration, layer), self.batches_key(iteration)
                self.state.eta[layer] = draw_eta(self.state, self.structure, layer, *keys, threads)
        self.update_parameters(partial(draw_gamma, stream_key(self.seed, "parameters", iteration)))

    def batches_key(self, iteration: int) -> int:
        """The key of the step that the batches' multipliers make after this iteration."""
        return stream_key(self.seed, "batches", iteration)

    def draw(self) -> Draw:
        return Draw.of(self.state, self.structure)


class LocalChain(GibbsChain):
    """A chain whose rows are in this process."""

    def __init__(self, structure: Structure, state: State, seed: int, rows: CoreRows) -> None:
        super().__init__(structure, state, seed)
        self.rows = rows

    def collect(self, visit: Visit, threads: int) -> None:
        if visit.places_rows:
            self._set_mean_loadings(threads)
        else:
            self.draw_loadings(visit.iteration - 1, threads)
        sweep = Sweep(
            self.state.parameters,
            self.loadings,
            stream_key(self.seed, "rows", visit.iteration),
            ungated=1 if visit.places_rows else 0,
            exact=1 if visit.exact else 0,
            start=RowStart.LIKELIEST if visit.places_rows else RowStart.CONTINUED,
            scaling=self.scaling,
        )
        self.rows.collect(sweep, self.statistics, threads)

    def _set_mean_loadings(self, threads: int) -> None:
        state, structure = self.state, self.structure
        with prior_counts_added(state.counts[0], structure.priors, state.n_rows):
            for layer, inputs, prior, kinds in structure.dirichlets(state.eta):
                means = state.counts[layer][inputs] + np.float32(prior)
                scale_within(means, kinds)
                self.loadings[layer][inputs, : means.shape[1]] = means
        self.free_of_batches(threads)
        self.cut_links()

    def draw_loadings(self, iteration: int, threads: int) -> None:
        """Draw Psi from the counts that this iteration left."""
        state, structure = self.state, self.structure
        counts = [_whole(table) for table in state.counts]
        with prior_counts_added(counts[0], structure.priors, state.n_rows):
            for number, dirichlet in enumerate(structure.dirichlets(state.eta)):
                key, layer = stream_key(self.seed, "loadings", iteration, number), dirichlet.layer
                draw_dirichlet(dirichlet, counts[layer], key, self.loadings[layer], threads)
        self.free_of_batches(threads, self.batches_key(iteration))
        self.cut_links()

    def follow(self, edits: Sequence[Edit], threads: int) -> None:
        for edit in edits:
            self.rows.follow(edit)

    def tree(self) -> dict[str, Any]:
        return {"state": self.state.tree(), "rows": self.rows.state()}

    def restore(self, tree: dict[str, Any], threads: int) -> None:
        self.rows.restore(tree["rows"])


def _whole(counts: Array) -> Array:
    return counts if counts.dtype == np.int64 else counts.round().astype(np.int64)


def local_chains(
    structure: Structure, states: list[State], seeds: list[int], rows: Rows
) -> list[LocalChain]:
    """A chain for each state and seed. They share the rows' counts."""
    first = CoreRows(structure, rows.matrix, rows.numbers, rows.batches)
    core_rows = [first, *(first.sibling() for _ in seeds[1:])]
    return [
        LocalChain(structure, state, seed, its_rows)
        for state, seed, its_rows in zip(states, seeds, core_rows, strict=True)
    ]
