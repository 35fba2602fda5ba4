"""One Gibbs chain: a draw of Psi, a sweep of all rows, and a draw of the other globals."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dpfm import _native
from dpfm._data.sources import RowBatch
from dpfm._draws import Draw
from dpfm._fit.chain import Chain, Visit
from dpfm._model import Dirichlet, Structure, scale_within
from dpfm._native import Rows, Start, Sweep, factor_table
from dpfm._settings import ETA_RANGE
from dpfm._state import Edit, State
from dpfm._utils.native import Array, stream_key


def draw_gamma(key: int, shapes: Array, name: str) -> Array:
    return _native.draw_gamma(shapes, stream_key(key, name))


def draw_dirichlet(own: Dirichlet, counts: Array, key: int, out: Array, threads: int) -> None:
    """``counts`` and ``out`` are its whole layer's."""
    if not own.parts:
        _native.draw_loadings(counts[own.inputs], own.prior, key, out[own.inputs], threads)
    for number, inputs in enumerate(own.parts):
        part = factor_table(len(inputs), counts.shape[1])
        _native.draw_loadings(counts[inputs], own.prior, stream_key(key, number), part, threads)
        out[inputs] = part


def draw_eta(counts: Array, eta: float, key: int, threads: int) -> float:
    """One step for eta ~ Gamma(1, 1), with Psi integrated out (Zhou, Cong and Chen 2015).

    With t = sum CRT(counts_mk, eta) and p_k ~ Beta(M eta, sum_m counts_mk),
    eta ~ Gamma(1 + t, 1 - M sum log p_k).
    """
    totals = np.zeros(counts.shape[1], np.int64)
    tables = _native.sum_tables(counts, eta, key, totals, threads)
    used = totals[totals > 0].astype(float)
    own = _native.draw_log_gamma(np.full(len(used), len(counts) * eta), stream_key(key, "own"))
    log_p = own - np.logaddexp(own, _native.draw_log_gamma(used, stream_key(key, "rest")))
    drawn = draw_gamma(key, np.array([1.0 + tables]), "eta")[0]
    return float(np.clip(drawn / (1 - len(counts) * log_p.sum()), *ETA_RANGE))


class GibbsChain(Chain):
    """It starts from any state. A subclass knows where the rows are."""

    @abstractmethod
    def collect(self, visit: Visit, threads: int) -> None:
        """Advance the rows, and replace the statistics by theirs."""

    def visit(self, visit: Visit, threads: int) -> None:
        self.collect(visit, threads)
        self.state.counts, self.state.sums = self.statistics.counts, self.statistics.sums()
        self.state.batches = self.statistics.batches()

    def update(self, iteration: int, threads: int) -> None:
        state, key = self.state, stream_key(self.seed, "parameters", iteration)
        if self.structure.learns_eta:
            for layer, inputs, eta, _ in self.structure.dirichlets(state.eta)[: len(state.sums)]:
                counts = state.counts[layer][state.alive[layer - 1] if layer else inputs]
                eta_key = stream_key(self.seed, "eta", iteration, layer)
                state.eta[layer] = draw_eta(counts, eta, eta_key, threads)
        self.update_parameters(partial(draw_gamma, key))

    def draw(self) -> Draw:
        return Draw.of(self.state, self.structure)


class LocalChain(GibbsChain):
    """A chain whose rows are in this process."""

    def __init__(self, structure: Structure, state: State, seed: int, rows: Rows) -> None:
        super().__init__(structure, state, seed)
        self.rows = rows

    def collect(self, visit: Visit, threads: int) -> None:
        key, start = stream_key(self.seed, "rows", visit.iteration), Start.CONTINUED
        if visit.places_rows:
            start = Start.LIKELIEST
            self._set_mean_loadings(threads)
        else:
            self.draw_loadings(visit.iteration - 1, threads)
        sweeps = int(visit.places_rows), int(visit.exact), 1
        sweep = Sweep(self.state.parameters, self.loadings, key, *sweeps, start, self.scaling)
        self.rows.collect(sweep, self.statistics, threads)

    def _set_mean_loadings(self, threads: int) -> None:
        state, structure = self.state, self.structure
        with structure.pulls(state.n_rows).added_to(state.counts[0]):
            for layer, inputs, prior, parts in structure.dirichlets(state.eta):
                means = state.counts[layer][inputs] + np.float32(prior)
                scale_within(means, parts)
                self.loadings[layer][inputs, : means.shape[1]] = means
        self.adjust_topics(threads)
        self.cut_links()

    def draw_loadings(self, iteration: int, threads: int) -> None:
        """Draw Psi from the counts that this iteration left."""
        state, structure = self.state, self.structure
        counts = [own if own.dtype == "i8" else own.round().astype("i8") for own in state.counts]
        with structure.pulls(state.n_rows).added_to(counts[0]):
            for at, own in enumerate(structure.dirichlets(state.eta)):
                key = stream_key(self.seed, "loadings", iteration, at)
                draw_dirichlet(own, counts[own.layer], key, self.loadings[own.layer], threads)
        self.adjust_topics(threads, stream_key(self.seed, "batches", iteration))
        self.cut_links()

    def follow(self, edits: Sequence[Edit], threads: int) -> None:
        for edit in edits:
            self.rows.follow(edit)

    def tree(self) -> dict[str, Any]:
        return {"state": self.state.tree(), "rows": self.rows.state()}

    def restore(self, tree: dict[str, Any], threads: int) -> None:
        self.rows.restore(tree["rows"])


def local_chains(
    structure: Structure, states: list[State], seeds: list[int], batch: RowBatch
) -> list[LocalChain]:
    first = Rows(structure, *batch)
    rows = [first, *(first.sibling() for _ in seeds[1:])]
    return [LocalChain(structure, *own) for own in zip(states, seeds, rows, strict=True)]
