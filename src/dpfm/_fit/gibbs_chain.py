"""One Gibbs chain: a sweep of all rows, then a draw of the globals."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np

from dpfm import _core
from dpfm._data.sources import RowBatch
from dpfm._draws import Draw
from dpfm._fit.chain import Chain, first_weight, starting_counts
from dpfm._fit.pruning import prune
from dpfm._fit.schedule import SamplingSchedule
from dpfm._history import summarise
from dpfm._model import Dirichlet, Parameters, Structure, Sum, scale_within
from dpfm._settings import ETA_RANGE
from dpfm._sweep import Rows, Sweep
from dpfm._utils.native import Array, factor_table, stream_key

_BLUR = 0.12  # of the mean cell's count: what the hottest sweep adds to each cell
_DISCOUNT = 0.3  # from each count, or a token would hold on to its topic by its own weight
_SPREAD, _WIDEST = 0.3, 0.6  # a hot row's prior weight: of a topic's mean count, and at most
_UPPER_HEAT = 0.25  # at which the upper layers join the warm-up


def draw_gamma(key: int, shapes: Array, name: str) -> Array:
    return _core.draw_gamma(shapes, stream_key(key, name))


def draw_dirichlet(own: Dirichlet, counts: Array, key: int, out: Array, threads: int) -> None:
    """``counts`` and ``out`` are its whole layer's."""
    if own.kinds is None:
        return _core.draw_loadings(counts[own.inputs], own.prior, key, out[own.inputs], threads)
    for kind, inputs in enumerate(own.kinds.members()):
        part = factor_table(len(inputs), counts.shape[1])
        _core.draw_loadings(counts[inputs], own.prior, stream_key(key, kind), part, threads)
        out[inputs] = part


def draw_eta(counts: Array, eta: float, key: int, threads: int) -> float:
    """One step for eta ~ Gamma(1, 1), with Psi integrated out (Zhou, Cong and Chen 2015).

    With t = sum CRT(counts_mk, eta) and p_k ~ Beta(M eta, sum_m counts_mk),
    eta ~ Gamma(1 + t, 1 - M sum log p_k).
    """
    totals = np.zeros(counts.shape[1], np.int64)
    tables = _core.sum_tables(counts, eta, key, totals, threads)
    used = totals[totals > 0].astype(float)
    own = _core.draw_log_gamma(np.full(len(used), len(counts) * eta), stream_key(key, "own"))
    log_p = own - np.logaddexp(own, _core.draw_log_gamma(used, stream_key(key, "rest")))
    drawn = _core.draw_gamma(np.array([1.0 + tables]), stream_key(key, "eta"))[0]
    return float(np.clip(drawn / (1 - len(counts) * log_p.sum()), *ETA_RANGE))


class GibbsChain(Chain):
    """A subclass knows where the rows are."""

    @abstractmethod
    def sweep(self, iteration: int, threads: int) -> None:
        """Advance the rows, and replace the statistics by theirs."""

    @abstractmethod
    def relabel(self, merges: list[Array]) -> None:
        """In each layer, give what the rows hold of factor k to factor ``merges[layer][k]``."""

    def draw_loadings(self, iteration: int, threads: int) -> None:
        """Psi is drawn where the rows are."""

    def step(self, iteration: int, threads: int) -> list[float]:
        """Make sweep number ``iteration``, counted from 1, and return its line of the history."""
        self.sweep(iteration, threads)
        counts = self.statistics.counts
        if self.schedule.merges(iteration):
            self.relabel(prune(self, counts, self.statistics.raw_sums, iteration, threads))
        if self.structure.learns_eta and not self.schedule.warms(iteration):
            for layer, inputs, eta, _ in self.structure.dirichlets(self.eta)[: len(counts)]:
                key = stream_key(self.seed, "eta", iteration, layer)
                own = counts[layer][~self.parameters.retired[layer - 1] if layer else inputs]
                self.eta[layer] = draw_eta(own, eta, key, threads)
        self.draw_loadings(iteration, threads)
        sums = self.statistics.sums()
        if not self.schedule.warms(iteration + 1):
            key = stream_key(self.seed, "parameters", iteration)
            self.update_parameters(counts, sums, partial(draw_gamma, key), iteration)
        elif self.schedule.is_hot and not self.structure.kinds:
            # Under a small weight, a long row keeps its first few topics. With kinds it should:
            # nothing else ties a short kind's columns to each other.
            weights, mean_count = self.parameters.start_weights[0], sums[0][Sum.ASSIGNED].mean()
            spread = min(_SPREAD * mean_count / self.n_rows, _WIDEST)
            weights[weights > 0] = max(first_weight(len(weights)), spread)
        return summarise(self.statistics.mean_log_likelihood(), sums, self.n_rows)

    def draw(self) -> Draw:
        return self.as_draw(self.statistics.counts, self.statistics.sums())

    def globals_state(self) -> dict[str, Any]:
        """Psi is left out: it is drawn again from its counts and its key."""
        own = {"parameters": vars(self.parameters), "eta": list(self.eta)}
        return own | self.statistics.sparse()

    def restore_globals(self, state: dict[str, Any], iteration: int, threads: int) -> None:
        self.eta, self.parameters = list(state["eta"]), Parameters(**state["parameters"])
        self.statistics.replace(state)
        self.draw_loadings(iteration, threads)


class LocalChain(GibbsChain):
    """A chain whose rows are in this process."""

    def __init__(
        self, structure: Structure, schedule: SamplingSchedule, seed: int, batch: RowBatch
    ) -> None:
        super().__init__(structure, schedule, seed, len(batch.numbers))
        self.rows, counts = Rows(structure, *batch), starting_counts(structure)
        for layer, inputs, prior, kinds in structure.dirichlets(self.eta):
            start = counts[layer][inputs] + np.float32(prior)
            scale_within(start, kinds)
            self.loadings[layer][inputs, : start.shape[1]] = start

    def sweep(self, iteration: int, threads: int) -> None:
        warming, key = self.restarts(iteration), stream_key(self.seed, "rows", iteration)
        parameters = self.parameters
        if self.schedule.heat(iteration) > _UPPER_HEAT:
            first, *upper = parameters.retired
            parameters = parameters.without([first, *map(np.ones_like, upper)])
        sweep = Sweep(parameters, self.loadings, key, int(warming), int(not warming))
        self.rows.collect(sweep, self.statistics, threads)

    def relabel(self, merges: list[Array]) -> None:
        for layer, targets in enumerate(merges):
            self.rows.native.relabel(layer, targets)

    def draw_loadings(self, iteration: int, threads: int) -> None:
        heat = self.schedule.heat(iteration)
        with self.with_keywords(self.statistics.counts[0], heat):
            for at, own in enumerate(self.structure.dirichlets(self.eta)):
                key = stream_key(self.seed, "loadings", iteration, at)
                counts, out = self.statistics.counts[own.layer], self.loadings[own.layer]
                if at == 0 and heat:
                    self._blur(own, heat, threads)
                else:
                    draw_dirichlet(own, counts, key, out, threads)
        self.cut_links()

    def _blur(self, own: Dirichlet, heat: float, threads: int) -> None:
        """Blurred topics trade columns freely, and sharpen into a better arrangement."""
        counts, out = self.statistics.counts[0][own.inputs], self.loadings[0][own.inputs]
        mean_cell = self.statistics.raw_sums[0][Sum.ASSIGNED].mean() / len(counts)
        _core.smooth_loadings(counts, own.prior + _BLUR * heat * mean_cell, _DISCOUNT, out, threads)
        if own.kinds:
            scale_within(out[:, : counts.shape[1]], own.kinds)

    def state(self) -> dict[str, Any]:
        return {"rows": self.rows.native.state()} | self.globals_state()

    def restore(self, state: dict[str, Any], iteration: int, threads: int) -> None:
        self.rows.native.restore(**state["rows"])
        self.restore_globals(state, iteration, threads)
