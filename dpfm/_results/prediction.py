"""Inference for new rows: the row kernel, run over the stored draws."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from dpfm import _core
from dpfm._draws import Draw
from dpfm._model import Structure, Sum, as_shares
from dpfm._utils.limits import require_memory
from dpfm._utils.native import Array, factor_table, sparse_arrays, stream_key

START_SWEEPS = 3
SETTLING_SWEEPS = 10

_BATCH_CELLS = 1 << 20  # of rows x factors
_BATCH_ENTRIES = 1 << 20


@dataclass
class RowSums:
    """Sums over the sweeps at one draw, for one layer. The tables are padded."""

    draw: Draw
    rates: Array
    presence: Array
    totals: Array


@dataclass
class Predictor:
    structure: Structure
    chains: list[list[Draw]]
    seed: int
    sweeps: int
    threads: int

    def batches(self, matrix: csr_array) -> Iterator[slice]:
        """Ranges of rows that bound the memory in use, and the wait for a Ctrl-C."""
        most = max(1, _BATCH_CELLS // max(self.structure.widths))
        start, n_rows = 0, matrix.shape[0]
        while start < n_rows:
            full = np.searchsorted(matrix.indptr, int(matrix.indptr[start]) + _BATCH_ENTRIES)
            stop = min(n_rows, start + most, int(full))
            yield slice(start, stop)
            start = stop

    def visit(
        self, batch: csr_array, layer: int, pooled: bool, last_weights: bool = False
    ) -> Iterator[RowSums]:
        """Move the rows from draw to draw, of the first chain or of all. Arrays are reused.

        With ``last_weights``, only a draw's last sweep counts, and rates are multiplied by c + E.
        """
        structure, n_rows = self.structure, batch.shape[0]
        offsets, columns, counts = sparse_arrays(batch)
        keys = np.empty(n_rows, np.uint64)
        _core.hash_rows(offsets, columns, counts, keys)
        used, columns = used_columns(columns, structure.n_features)
        rows = _core.Rows(
            offsets, columns, counts, len(used), keys, structure.widths, structure.kernel
        )
        width, empty = structure.widths[layer], np.flatnonzero(np.diff(offsets) == 0)
        rates, presence = factor_table(n_rows, width), factor_table(n_rows, width)
        totals = np.zeros((n_rows, 1))
        recorded = 1 if last_weights else self.sweeps
        for chain, draws in enumerate(self.chains if pooled else self.chains[:1]):
            for index, draw in enumerate(draws):
                loadings = [
                    stored.mean(None if level else used, self.threads)
                    for level, stored in enumerate(draw.loadings)
                ]
                native = draw.parameters.native(structure, loadings, self.threads)
                restart = index == 0
                plan = _core.Plan(
                    stream_key(self.seed, "predict", chain, index),
                    restart=restart,
                    ungated=START_SWEEPS * restart,
                    exact=self.sweeps + SETTLING_SWEEPS * restart,
                    recorded=recorded,
                )
                rows.collect_averages(
                    native, plan, layer, rates, presence, totals, not last_weights, self.threads
                )
                if len(empty):
                    rates[empty, :width] = draw.mean_shares(layer)
                    presence[empty, :width] = draw.row_means[layer][Sum.OPEN] * recorded
                    totals[empty] = 0
                yield RowSums(draw, rates, presence, totals)

    def describe(self, matrix: csr_array, layer: int) -> tuple[Array, Array, Array]:
        """Each row's shares, its chances of open gates, and its expected count, in one layer."""
        n_rows, width = matrix.shape[0], self.structure.widths[layer]
        require_memory(16 * n_rows * width, f"A result for {n_rows:,} rows", "Pass fewer at once.")
        rates, presence = np.zeros((n_rows, width)), np.zeros((n_rows, width))
        totals = np.zeros((n_rows, 1))
        n_sweeps = self.sweeps * len(self.chains[0])
        for rows in self.batches(matrix):
            for sums in self.visit(matrix[rows], layer, pooled=False):
                rates[rows] += sums.rates[:, :width]
                presence[rows] += sums.presence[:, :width]
                totals[rows] += sums.totals
            rates[rows] = as_shares(rates[rows])
        presence /= n_sweeps
        return rates, presence.clip(0, 1, out=presence), totals / n_sweeps

    def distribution(self, matrix: csr_array, columns: Array) -> Array:
        """The chance of each of ``columns`` being each row's next token."""
        shape = matrix.shape[0], len(columns)
        require_memory(
            8 * shape[0] * shape[1],
            f"A result of {shape[0]:,} rows by {shape[1]:,} columns",
            "Pass fewer rows at once, or choose columns with columns=.",
        )
        result = np.zeros(shape)
        for rows in self.batches(matrix):
            totals = np.zeros(rows.stop - rows.start)
            for sums in self.visit(matrix[rows], 0, pooled=True):
                loadings = sums.draw.loadings[0].mean(columns, self.threads)
                _core.add_dense_rates(sums.rates, loadings, result[rows], self.threads)
                totals += sums.rates.sum(axis=1, dtype=np.float64)
            result[rows] /= totals[:, None]
        return result

    def class_chances(self, matrix: csr_array) -> Array:
        """B theta / sum(theta), averaged over the draws, from chains that see no label."""
        result = np.zeros((matrix.shape[0], self.structure.n_classes))
        for rows in self.batches(matrix):
            for sums in self.visit(matrix[rows], 0, pooled=True):
                assert sums.draw.labels is not None
                sums.rates /= sums.rates.sum(axis=1, keepdims=True)
                _core.add_dense_rates(
                    sums.rates, sums.draw.labels.mean(), result[rows], self.threads
                )
        return as_shares(result)

    def log_probability(self, observed: csr_array, held_out: csr_array) -> float:
        """The sum, over the tokens of ``held_out``, of the log chance of being its row's next."""
        result = 0.0
        for rows in self.batches(observed):
            offsets, columns, counts = sparse_arrays(held_out[rows])
            used, columns = used_columns(columns, self.structure.n_features)
            rates, totals = np.zeros(len(columns)), np.zeros(len(offsets) - 1)
            for sums in self.visit(observed[rows], 0, pooled=True):
                loadings = sums.draw.loadings[0].mean(used, self.threads)
                _core.add_sparse_rates(sums.rates, loadings, offsets, columns, rates, self.threads)
                totals += sums.rates.sum(axis=1, dtype=np.float64)
            result += (counts * np.log(rates / np.repeat(totals, np.diff(offsets)))).sum()
        return float(result)


def used_columns(columns: Array, n_columns: int) -> tuple[Array, Array]:
    """The distinct columns, and each entry's place among them."""
    present = np.zeros(n_columns, bool)
    present[columns] = True
    places = np.cumsum(present, dtype=np.int32) - np.int32(1)
    return np.flatnonzero(present).astype(np.int32), places[columns]
