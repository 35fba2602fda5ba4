"""The core's one operation: given the globals, advance these rows. No other module calls it."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dpfm import _core
from dpfm._model import Parameters, Structure, Sum
from dpfm._utils.native import Array, narrowed, sparse_arrays

_SUM_UNITS = np.where(np.arange(len(Sum)) >= Sum.SHARE, 1 / _core.FIXED_POINT, 1.0)[:, None]


class Sweep(NamedTuple):
    """The globals, and the sweeps that each row makes under them; see csrc/sweep.hpp."""

    parameters: Parameters
    loadings: list[Array]
    key: int
    ungated: int = 0
    exact: int = 1
    recorded: int = 1
    restart: bool = False


class Statistics:
    """What the row kernel adds up over rows, as the integers that it writes."""

    def __init__(self, structure: Structure) -> None:
        self.counts = [np.zeros(shape, np.int64) for shape in structure.shapes]
        self.raw_sums = [np.zeros((len(Sum), width), np.int64) for width in structure.widths]
        self.log_likelihood = 0  # in fixed point

    def sparse(self) -> dict[str, Any]:
        """Each layer's cells that hold a count, numbered row by row, those counts, and its sums."""
        cells = [np.flatnonzero(own != 0) for own in self.counts]
        counts = (own.ravel()[at] for own, at in zip(self.counts, cells, strict=True))
        return {
            "cells": list(map(narrowed, cells)),
            "counts": list(map(narrowed, counts)),
            "sums": [sums.copy() for sums in self.raw_sums],
            "log_likelihood": self.log_likelihood,
        }

    def replace(self, *parts: dict[str, Any]) -> None:
        """Become the sum of what `sparse` gave. In integers, the order does not matter."""
        self.log_likelihood = sum(part.get("log_likelihood", 0) for part in parts)
        for layer, counts in enumerate(self.counts):
            self.raw_sums[layer][:] = sum(part["sums"][layer] for part in parts)
            counts.fill(0)
            for part in parts:
                counts.ravel()[part["cells"][layer]] += part["counts"][layer].astype(np.int64)

    def sums(self) -> list[Array]:
        """Each layer's sums in their natural units, indexed by `Sum` and factor."""
        return [raw * _SUM_UNITS for raw in self.raw_sums]

    def mean_log_likelihood(self) -> float:
        n_tokens = max(1, int(self.raw_sums[0][Sum.ASSIGNED].sum()))
        return self.log_likelihood / _core.LIKELIHOOD_POINT / n_tokens


class Rows:
    """Rows in the core, with the state that they keep between sweeps.

    ``keys`` name their random streams, and are by default their places. ``inputs`` are those of
    layer 0 that the matrix's columns stand for, if it has only some.
    """

    def __init__(
        self,
        structure: Structure,
        matrix: csr_array,
        keys: Array | None = None,
        inputs: Array | None = None,
    ) -> None:
        keys = (np.arange(matrix.shape[0]) if keys is None else keys).astype(np.uint64)
        parts = structure.input_parts()[slice(None) if inputs is None else inputs]
        offsets, columns, counts = sparse_arrays(matrix)
        if structure.kinds:
            weights = np.append(structure.kinds.weights, np.ones(len(structure.blocks), np.int64))
            counts = counts * weights[parts][columns]
        self.structure, blocks = structure, (parts, structure.likelihoods)
        self.native = _core.Rows(
            offsets, columns, counts, blocks, keys, structure.widths, structure.kernel
        )

    def collect(self, sweep: Sweep, statistics: Statistics, threads: int) -> None:
        """Advance the rows, and replace ``statistics`` by theirs."""
        statistics.log_likelihood = self.native.collect_statistics(
            *self._arguments(sweep, threads), statistics.counts, statistics.raw_sums, threads
        )

    def average(
        self, sweep: Sweep, layer: int, out: tuple[Array, Array, Array], scaled: bool, threads: int
    ) -> None:
        """Advance the rows, and write each one's rates, presence and total in one layer."""
        self.native.collect_averages(*self._arguments(sweep, threads), layer, *out, scaled, threads)

    def _arguments(self, sweep: Sweep, threads: int) -> tuple[_core.Globals, _core.Plan]:
        parameters = sweep.parameters
        native = _core.Globals(
            self.structure.link,
            sweep.loadings,
            parameters.dispersions,
            parameters.start_weights,
            parameters.backgrounds,
            self.structure.fixed_rates,
            parameters.top_rates,
            parameters.concentration,
            parameters.rate_prior,
            threads,
        )
        return native, _core.Plan(*sweep[2:])


def used_columns(matrix: csr_array) -> tuple[Array, csr_array]:
    """The columns that hold a count, and the matrix with those alone."""
    present = np.zeros(matrix.shape[1], bool)
    present[matrix.indices] = True
    used, places = np.flatnonzero(present).astype(np.int32), present.cumsum(dtype=np.int32) - 1
    entries = matrix.data, places[matrix.indices], matrix.indptr
    return used, csr_array(entries, shape=(matrix.shape[0], len(used)))
