"""One Gibbs chain: a sweep of all rows, then a draw of the globals."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dpfm import _core
from dpfm._counts import length_quantiles
from dpfm._draws import Draw, SparseLoadings
from dpfm._history import summarise
from dpfm._limits import require_room_to_fit
from dpfm._merging import retire_surplus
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
from dpfm._native import Array, factor_table, numbered_rows, stream_key
from dpfm._run import Method
from dpfm._settings import ETA_RANGE
from dpfm._sources import Source
from dpfm._timetable import Timetable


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


class GibbsChain:
    def __init__(
        self, structure: Structure, timetable: Timetable, seed: int, matrix: csr_array
    ) -> None:
        self.structure = structure
        self.timetable = timetable
        self.seed = seed
        self.eta = list(structure.eta)
        self.n_rows = matrix.shape[0]
        self.n_tokens = int(matrix.data.sum())
        self.rows = numbered_rows(matrix, structure.widths, structure.kernel)
        self.statistics = Statistics(structure)
        self.parameters = starting_parameters(structure)
        self.loadings = [factor_table(*shape) for shape in structure.training_shapes]
        counts = starting_counts(structure, np.float32)
        for layer, inputs, prior in structure.blocks(structure.eta):
            start = counts[layer][inputs] + np.float32(prior)
            self.loadings[layer][inputs, : start.shape[1]] = start / start.sum(axis=0)

    def step(self, iteration: int, threads: int) -> list[float]:
        """Make sweep number ``iteration``, counted from 1, and return its line of the history."""
        warming = self.timetable.warms(iteration)
        key = stream_key(self.seed, "rows", iteration)
        plan = _core.Plan(key, ungated=int(warming), exact=int(not warming))
        native = self.parameters.native(self.structure, self.loadings, threads)
        self.statistics.collect(self.rows, native, plan, threads)
        if self.timetable.merges(iteration):
            self._merge_copies()
        if self.structure.learns_eta and not warming:
            for layer, (n_inputs, _) in enumerate(self.structure.shapes):
                key = stream_key(self.seed, "eta", iteration, layer)
                counts = self.statistics.counts[layer][:n_inputs]
                self.eta[layer] = draw_eta(counts, self.eta[layer], key, threads)
        self._draw_loadings(iteration, threads)
        sums = self.statistics.sums()
        if not self.timetable.warms(iteration + 1):
            key = stream_key(self.seed, "parameters", iteration)
            self.parameters = draw_parameters(sums, self.n_rows, key)
        return summarise(self.statistics.log_likelihood / self.n_tokens, sums, self.n_rows)

    def _merge_copies(self) -> None:
        merges = retire_surplus(self.statistics.counts, self.statistics.raw_sums)
        for layer, targets in enumerate(merges):
            self.rows.relabel(layer, targets)

    def _draw_loadings(self, iteration: int, threads: int) -> None:
        for block, (layer, inputs, prior) in enumerate(self.structure.blocks(self.eta)):
            key = stream_key(self.seed, "loadings", iteration, block)
            counts, out = self.statistics.counts[layer][inputs], self.loadings[layer][inputs]
            _core.draw_loadings(counts, prior, key, out, threads)

    def draw(self) -> Draw:
        blocks = [
            SparseLoadings.from_counts(self.statistics.counts[layer][inputs], prior)
            for layer, inputs, prior in self.structure.blocks(self.eta)
        ]
        return Draw.from_blocks(
            blocks, self.parameters, [s / self.n_rows for s in self.statistics.sums()]
        )

    def state(self) -> dict[str, Any]:
        """Psi is left out: it is drawn again from its counts and its key."""
        cells = [np.flatnonzero(counts) for counts in self.statistics.counts]
        return {
            "rows": self.rows.state(),
            "parameters": vars(self.parameters),
            "eta": self.eta,
            "cells": cells,
            "counts": [t.ravel()[at] for t, at in zip(self.statistics.counts, cells, strict=True)],
            "sums": self.statistics.raw_sums,
        }

    def restore(self, state: dict[str, Any], iteration: int, threads: int) -> None:
        self.rows.restore(**state["rows"])
        self.eta = list(state["eta"])
        self.parameters = Parameters(**state["parameters"])
        for layer, counts in enumerate(self.statistics.counts):
            counts.ravel()[state["cells"][layer]] = state["counts"][layer]
            self.statistics.raw_sums[layer][:] = state["sums"][layer]
        self._draw_loadings(iteration, threads)


class Gibbs(Method):
    """Gibbs sampling of a matrix in memory."""

    unit = "sweep"
    chains: list[GibbsChain]

    def __init__(self, settings: dict[str, Any], structure: Structure, source: Source) -> None:
        matrix = source.whole()
        require_room_to_fit(structure, settings["n_chains"], matrix.shape[0], matrix.nnz)
        self.settings = settings
        self.structure = structure
        self.matrix = matrix
        self.fingerprint = source.fingerprint
        self.n_rows = source.n_rows
        self.length_quantiles = length_quantiles(matrix[:, : structure.n_features])
        # A sweep of a large corpus teaches more, so fewer are needed.
        work = min(int(matrix.data.sum()), 4 * matrix.nnz)
        usual = int(np.clip(round(1e10 / work, -2), 300, 1000))
        self.max_iter = int(settings["max_iter"] or max(usual, 2 * (settings["burn_in"] or 0)))

    def plan(self, rolling: bool) -> Timetable:
        return Timetable.spread(self.max_iter, self.settings, 50, 10, rolling)

    def start(self, timetable: Timetable, seed: int) -> None:
        seeds = chain_seeds(seed, self.settings["n_chains"])
        self.chains = [GibbsChain(self.structure, timetable, own, self.matrix) for own in seeds]

    def step(self, iteration: int, threads: int) -> list[list[float]]:
        return [chain.step(iteration, threads) for chain in self.chains]

    def row_lengths(self) -> Array:
        return self.length_quantiles
