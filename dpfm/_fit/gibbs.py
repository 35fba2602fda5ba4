"""One Gibbs chain: a sweep of all rows, then a draw of the globals."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dpfm import _core
from dpfm._data.labels import Labelled
from dpfm._data.sources import Source
from dpfm._draws import Draw, SparseLoadings
from dpfm._fit.merging import retire_surplus
from dpfm._fit.run import Method
from dpfm._history import summarise
from dpfm._model import (
    Parameters,
    Statistics,
    Structure,
    Sum,
    chain_seeds,
    start_weights,
    starting_counts,
    starting_parameters,
)
from dpfm._settings import ETA_RANGE
from dpfm._timetable import Timetable
from dpfm._utils.limits import require_room_to_fit
from dpfm._utils.native import Array, factor_table, numbered_rows, stream_key


def draw_parameters(sums: list[Array], n_rows: int, key: int) -> Parameters:
    """r ~ Gamma(1 + tables, 1 + exposure) and lambda ~ Gamma(1 + sum z, 1 + N)."""
    dispersions = [
        _core.draw_gamma(1 + layer[Sum.TABLES], stream_key(key, level)) / (1 + layer[Sum.EXPOSURE])
        for level, layer in enumerate(sums)
    ]
    top_rates = _core.draw_gamma(1 + sums[-1][Sum.SENT], key) / (1 + n_rows)
    return Parameters(dispersions, [start_weights(layer) for layer in sums], top_rates)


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


class GibbsChain(ABC):
    """The globals. A subclass knows where the rows are."""

    def __init__(
        self, structure: Structure, timetable: Timetable, seed: int, n_rows: int, n_tokens: int
    ) -> None:
        self.structure = structure
        self.timetable = timetable
        self.seed = seed
        self.eta = list(structure.eta)
        self.n_rows = n_rows
        self.n_tokens = n_tokens
        self.statistics = Statistics(structure)
        self.parameters = starting_parameters(structure)

    @abstractmethod
    def sweep(self, iteration: int, threads: int) -> None:
        """Advance the rows, and replace the statistics by theirs."""

    @abstractmethod
    def relabel(self, merges: list[Array]) -> None:
        """In each layer, give what the rows hold of factor k to factor ``merges[layer][k]``."""

    @abstractmethod
    def draw_loadings(self, iteration: int, threads: int) -> None: ...

    @abstractmethod
    def state(self) -> dict[str, Any]: ...

    @abstractmethod
    def restore(self, state: dict[str, Any], iteration: int, threads: int) -> None: ...

    def step(self, iteration: int, threads: int) -> list[float]:
        """Make sweep number ``iteration``, counted from 1, and return its line of the history."""
        self.sweep(iteration, threads)
        if self.timetable.merges(iteration):
            self.relabel(retire_surplus(self.statistics.counts, self.statistics.raw_sums))
        if self.structure.learns_eta and not self.timetable.warms(iteration):
            for layer, (n_inputs, _) in enumerate(self.structure.shapes):
                key = stream_key(self.seed, "eta", iteration, layer)
                counts = self.statistics.counts[layer][:n_inputs]
                self.eta[layer] = draw_eta(counts, self.eta[layer], key, threads)
        self.draw_loadings(iteration, threads)
        sums = self.statistics.sums()
        if not self.timetable.warms(iteration + 1):
            key = stream_key(self.seed, "parameters", iteration)
            self.parameters = draw_parameters(sums, self.n_rows, key)
        return summarise(self.statistics.log_likelihood / self.n_tokens, sums, self.n_rows)

    def draw(self) -> Draw:
        blocks = [
            SparseLoadings.from_counts(self.statistics.counts[layer][inputs], prior)
            for layer, inputs, prior in self.structure.blocks(self.eta)
        ]
        return Draw.from_blocks(
            blocks, self.parameters, [s / self.n_rows for s in self.statistics.sums()]
        )

    def globals_state(self) -> dict[str, Any]:
        """Psi is left out: it is drawn again from its counts and its key."""
        cells, counts = self.statistics.sparse_counts()
        return {
            "parameters": vars(self.parameters),
            "eta": list(self.eta),
            "cells": cells,
            "counts": counts,
            "sums": [sums.copy() for sums in self.statistics.raw_sums],
        }

    def restore_globals(self, state: dict[str, Any], iteration: int, threads: int) -> None:
        self.eta = list(state["eta"])
        self.parameters = Parameters(**state["parameters"])
        self.statistics.replace(state["cells"], state["counts"], state["sums"])
        self.draw_loadings(iteration, threads)


class LocalChain(GibbsChain):
    """A chain whose rows are in this process. ``numbers`` are their places in a larger corpus."""

    def __init__(
        self,
        structure: Structure,
        timetable: Timetable,
        seed: int,
        matrix: csr_array,
        numbers: Array | None = None,
    ) -> None:
        super().__init__(structure, timetable, seed, matrix.shape[0], int(matrix.data.sum()))
        self.rows = numbered_rows(matrix, structure.widths, structure.kernel, numbers)
        self.loadings = [factor_table(*shape) for shape in structure.training_shapes]
        counts = starting_counts(structure, np.float32)
        for layer, inputs, prior in structure.blocks(structure.eta):
            start = counts[layer][inputs] + np.float32(prior)
            self.loadings[layer][inputs, : start.shape[1]] = start / start.sum(axis=0)

    def sweep(self, iteration: int, threads: int) -> None:
        warming = self.timetable.warms(iteration)
        key = stream_key(self.seed, "rows", iteration)
        plan = _core.Plan(key, ungated=int(warming), exact=int(not warming))
        native = self.parameters.native(self.structure, self.loadings, threads)
        self.statistics.collect(self.rows, native, plan, threads)

    def relabel(self, merges: list[Array]) -> None:
        for layer, targets in enumerate(merges):
            self.rows.relabel(layer, targets)

    def draw_loadings(self, iteration: int, threads: int) -> None:
        for block, (layer, inputs, prior) in enumerate(self.structure.blocks(self.eta)):
            key = stream_key(self.seed, "loadings", iteration, block)
            counts, out = self.statistics.counts[layer][inputs], self.loadings[layer][inputs]
            _core.draw_loadings(counts, prior, key, out, threads)

    def state(self) -> dict[str, Any]:
        return {"rows": self.rows.state()} | self.globals_state()

    def restore(self, state: dict[str, Any], iteration: int, threads: int) -> None:
        self.rows.restore(**state["rows"])
        self.restore_globals(state, iteration, threads)


class Gibbs(Method):
    """Gibbs sampling of a matrix in memory."""

    unit = "sweep"
    chains: Sequence[GibbsChain]

    def __init__(self, settings: dict[str, Any], structure: Structure, source: Source) -> None:
        self.settings = settings
        self.structure = structure
        self.source = source
        if (summary := source.summary) is None:
            raise ValueError(
                "Gibbs sampling needs one matrix in memory. For a folder of shards or an iterable "
                'of batches, set inference="svi"; or pass a cluster\'s client.'
            )
        sizes = (0, 0) if source.is_distributed else (summary.n_rows, summary.n_entries)
        require_room_to_fit(structure, settings["n_chains"], *sizes)
        self.n_rows, self.n_tokens, n_entries = summary.n_rows, summary.n_tokens, summary.n_entries
        self.length_quantiles = summary.length_quantiles()
        # Unlike the source's own, this fingerprint is the same on a cluster and off it.
        self.fingerprint = summary.fingerprint
        if isinstance(source, Labelled):
            n_labels = int((source.codes >= 0).sum())
            self.n_tokens += source.weight * n_labels
            n_entries += n_labels
            self.fingerprint += f" {source.digest}"
        # A sweep of a large corpus teaches more, so fewer are needed. On a small one, the gamma
        # link's predictions go on improving for longer than the Bernoulli link's.
        work = min(self.n_tokens, 4 * n_entries)
        most = 2000 if structure.link == "gamma" and work <= 1e6 else 1000
        usual = int(np.clip(round(1e10 / work, -2), 300, most))
        self.max_iter = int(settings["max_iter"] or max(usual, 2 * (settings["burn_in"] or 0)))

    def plan(self, rolling: bool) -> Timetable:
        return Timetable.spread(self.max_iter, self.settings, 50, 10, rolling)

    def start(self, timetable: Timetable, seed: int) -> None:
        seeds, matrix = chain_seeds(seed, self.settings["n_chains"]), self.source.whole()
        self.chains = [LocalChain(self.structure, timetable, own, matrix) for own in seeds]

    def step(self, iteration: int, threads: int) -> list[list[float]]:
        return [chain.step(iteration, threads) for chain in self.chains]

    def row_lengths(self) -> Array:
        return self.length_quantiles
