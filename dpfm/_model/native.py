"""The one module that computes with the core, whose main operation is `CoreRows.collect`.

That is: given the globals, advance these rows and return their summed statistics.
"""

import math
import os
from copy import copy
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple, Self

import joblib
import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from dpfm import _core
from dpfm._model.state import BatchCounts, Edit, add_packed, copied, packed
from dpfm._model.structure import Parameters, Structure, Sum
from dpfm._support.arrays import Array

# These need no wrapping; _core.pyi describes them.
MAX_TOTAL, MAX_WIDTH, ROW_COST = _core.MAX_TOTAL, _core.MAX_WIDTH, _core.ROW_COST
has_openmp, instruction_set = _core.has_openmp, _core.instruction_set
draw_gamma, draw_log_gamma = _core.draw_gamma, _core.draw_log_gamma
draw_binomial, sum_tables = _core.draw_binomial, _core.sum_tables
draw_loadings, push_counts = _core.draw_loadings, _core.push_counts
blend_loadings, expand_loadings = _core.blend_loadings, _core.expand_loadings
add_dense_rates, release_free_memory = _core.add_dense_rates, _core.release_free_memory

_SUM_UNITS = np.where(np.arange(len(Sum)) >= Sum.SHARE, 1 / _core.FIXED_POINT, 1.0)[:, None]
_CACHE_LINE = 64


@cache
def _usable_cores() -> int:
    return joblib.cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """Resolve ``n_jobs`` now, so that threadpoolctl's limits apply."""
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), 1024)
    available = _core.thread_limit()
    if not os.environ.get("OMP_NUM_THREADS"):
        available = min(available, _usable_cores())
    return available if n_jobs is None else max(1, available + 1 + int(n_jobs))


def factor_table(n_rows: int, width: int, dtype: DTypeLike = np.float32) -> Array:
    """Zeros with a column for each factor, padded so that every row starts on a cache line."""
    stride = math.ceil(width / _core.PADDING) * _core.PADDING
    size = n_rows * stride * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(n_rows, stride)


def padded_table(values: Array) -> Array:
    """A `factor_table` that holds a copy of these values."""
    table = factor_table(*values.shape)
    table[:, : values.shape[1]] = values
    return table


def sparse_arrays(matrix: csr_array) -> tuple[Array, Array, Array]:
    """Offsets, columns and counts, in the core's types."""
    return (
        np.require(matrix.indptr, np.int64, ["C", "A"]),
        np.require(matrix.indices, np.int32, ["C", "A"]),
        np.require(matrix.data, np.int64, ["C", "A"]),
    )


def row_hashes(matrix: csr_array) -> Array:
    """A key for each row that depends on its entries alone."""
    hashes = np.empty(matrix.shape[0], np.uint64)
    _core.hash_rows(*sparse_arrays(matrix), hashes)
    return hashes


def add_sparse_rates(
    rates: Array, loadings: Array, pattern: csr_array, out: Array, threads: int
) -> None:
    """For each entry of ``pattern``, add its row's rates times its column's loadings."""
    _core.add_sparse_rates(rates, loadings, *sparse_arrays(pattern)[:2], out, threads)


class SparseMatrix:
    """A matrix of float32 in the core, whose products have the same bits on any number of threads.

    ``rows``, ``columns`` and ``values`` list its entries, in the core's own order.
    """

    def __init__(self, matrix: csr_array, threads: int) -> None:
        offsets = np.require(matrix.indptr, np.int64, ["C", "A"])
        columns = np.require(matrix.indices, np.int32, ["C", "A"])
        sources = np.empty(len(columns), np.int64)
        self._pattern = _core.SparsePattern(offsets, columns, matrix.shape[1], sources)
        self.rows, self.columns = self._pattern.rows(), self._pattern.columns()
        self.values: Array = matrix.data.astype(np.float32)[sources]
        self.shape: tuple[int, int] = matrix.shape
        self.threads = threads

    def with_values(self, values: Array) -> Self:
        """The matrix that has these values in the same entries."""
        other = copy(self)
        other.values = np.asarray(values, np.float32)
        return other

    def scaled(self, rows: Array | None = None, columns: Array | None = None) -> Self:
        """The matrix with each row, or each column, multiplied by its own number."""
        values = self.values
        for multipliers, places in ((rows, self.rows), (columns, self.columns)):
            if multipliers is not None and (multipliers != 1).any():
                values = values * multipliers.astype(np.float32)[places]
        return self.with_values(values)

    def as_csr(self) -> csr_array:
        return csr_array((self.values, (self.rows, self.columns)), self.shape)

    def squared(self) -> Self:
        return self.with_values(np.square(self.values))

    def times(self, table: Array) -> Array:
        return self._multiply(table, False, self.shape[0])

    def transposed_times(self, table: Array) -> Array:
        return self._multiply(table, True, self.shape[1])

    def row_sums(self) -> Array:
        return self.times(np.ones((self.shape[1], 1)))[:, 0].copy()

    def column_sums(self) -> Array:
        return self.transposed_times(np.ones((self.shape[0], 1)))[:, 0].copy()

    def rates(self, by_row: Array, by_column: Array) -> Array:
        """For each entry, its row of the one table times its column's row of the other."""
        out = np.empty_like(self.values)
        self._pattern.rates(padded_table(by_row), padded_table(by_column), out, self.threads)
        return out

    def divide(
        self,
        weights: tuple[Array, Array],
        least_weights: tuple[float, float],
        blocks: Array,
        inverse_totals: Array,
        out: tuple[Array, Array],
    ) -> float:
        """Make a pass of expected counts, as `Pass` in csrc/sparse_pattern.hpp describes it.

        Each pair is the rows' and then the columns'. ``weights`` and ``out`` are padded tables.
        """
        totals = inverse_totals.shape[1], *weights, blocks, padded_table(inverse_totals)
        return self._pattern.divide(self.values, *totals, *least_weights, *out, self.threads)

    def _multiply(self, table: Array, transposed: bool, n_rows: int) -> Array:
        width = table.shape[1]
        out = factor_table(n_rows, width)
        if width:
            self._pattern.multiply(self.values, transposed, padded_table(table), out, self.threads)
        return out[:, :width]


def product(left: Array, right: Array, threads: int = 1) -> Array:
    """Multiply two dense matrices. Unlike BLAS, this gives the same bits on every worker."""
    width = right.shape[1]
    is_padded = (
        right.dtype == np.float32 and right.flags.c_contiguous and width % _core.PADDING == 0
    )
    table = right if is_padded else padded_table(right)
    out = factor_table(len(left), width)
    _core.multiply_dense(np.ascontiguousarray(left, np.float32), table, out, threads)
    return out[:, :width]


class Scaling(NamedTuple):
    """In batch b, topic k has the weights Psi_mk multipliers_bm / norms_bgk in block g."""

    multipliers: Array
    norms: Array


class RowStart(IntEnum):
    """How rows begin a `Sweep`; csrc/sweep.hpp defines them."""

    CONTINUED = 0
    SCATTERED = 1
    LIKELIEST = 2
    DRAWN = 3


class Sweep(NamedTuple):
    """The globals, and the sweeps that each row makes under them; see csrc/sweep.hpp."""

    parameters: Parameters
    loadings: list[Array]
    key: int
    ungated: int = 0
    exact: int = 1
    recorded: int = 1
    start: RowStart = RowStart.CONTINUED
    scaling: Scaling | None = None


class Statistics:
    """What the row kernel adds up over rows, as the integers that it writes."""

    def __init__(self, structure: Structure) -> None:
        self.counts = [np.zeros(shape, np.int64) for shape in structure.shapes]
        self.raw_sums = [np.zeros((len(Sum), width), np.int64) for width in structure.widths]
        self.log_likelihood = 0  # in fixed point
        self._n_blocks = len(structure.blocks)
        self.follow(None)

    def follow(self, scaling: Scaling | None) -> None:
        """Note the scaling of a sweep, and make room for the counts of its batches."""
        self.scaling = scaling
        n_batches = 0 if scaling is None else len(scaling.multipliers)
        n_inputs, width = self.counts[0].shape
        self.by_batch = np.zeros((n_batches, n_inputs + self._n_blocks * width), np.int64)

    def batches(self, eta: float) -> BatchCounts | None:
        """The counts by batch, if the rows had batches. ``eta`` is layer 0's in their sweep."""
        if self.scaling is None:
            return None
        multipliers, norms = self.scaling
        by_input, by_topic = np.hsplit(self.by_batch.astype(np.float32), [len(self.counts[0])])
        by_topic = by_topic.reshape(norms.shape).T
        return BatchCounts(by_input.T, by_topic, by_topic / norms.T, multipliers.T, eta)

    def tree(self) -> dict[str, Any]:
        """A copy, for a message."""
        return {
            "counts": [packed(counts) for counts in self.counts],
            "sums": copied(self.raw_sums),
            "log_likelihood": self.log_likelihood,
            "by_batch": packed(self.by_batch),
            "scaling": self.scaling,
        }

    def replace(self, *parts: dict[str, Any]) -> None:
        """Become the sum of some trees. In integers, the order does not matter."""
        self.log_likelihood = sum(part["log_likelihood"] for part in parts)
        self.follow(parts[0]["scaling"])
        for part in parts:
            add_packed(self.by_batch, **part["by_batch"])
        for layer, counts in enumerate(self.counts):
            self.raw_sums[layer][:] = sum(part["sums"][layer] for part in parts)
            counts.fill(0)
            for part in parts:
                add_packed(counts, **part["counts"][layer])

    def sums(self) -> list[Array]:
        """Each layer's sums in their natural units, indexed by `Sum` and factor."""
        return [raw * _SUM_UNITS for raw in self.raw_sums]

    def mean_log_likelihood(self) -> float:
        n_tokens = max(1, int(self.raw_sums[0][Sum.ASSIGNED].sum()))
        return self.log_likelihood / _core.LIKELIHOOD_POINT / n_tokens


class RowSums(NamedTuple):
    """Each row's sums over sweeps, as csrc/sweep.hpp defines them. The first two are padded."""

    rates: Array
    presence: Array
    totals: Array


class CoreRows:
    """Rows in the core, with the state that they keep between sweeps.

    ``keys`` name their random streams, and are by default their places. ``batches`` has each one's
    number of its batch. ``inputs`` are those of layer 0 that the matrix's columns stand for, if it
    has only some.
    """

    def __init__(
        self,
        structure: Structure,
        matrix: csr_array,
        keys: Array | None = None,
        batches: Array | None = None,
        inputs: Array | None = None,
    ) -> None:
        self.structure = structure
        self.size = matrix.shape[0]
        block_numbers = structure.block_numbers()
        if inputs is not None:
            block_numbers = block_numbers[inputs]
        offsets, columns, counts = sparse_arrays(matrix)
        weights = np.array([block.weight for block in structure.blocks])
        if weights.max() > 1:
            counts = counts * weights[block_numbers][columns]
        self._native = _core.Rows(
            offsets,
            columns,
            counts,
            (block_numbers, [block.likelihood for block in structure.blocks]),
            (np.arange(self.size) if keys is None else keys).astype(np.uint64),
            structure.widths,
            structure.kernel,
            structure.longest_collapsed,
            np.array([] if batches is None else batches, np.int32),
        )

    def sibling(self) -> Self:
        """The same rows for another chain. Only their state takes further memory."""
        other = copy(self)
        other._native = self._native.sibling()
        return other

    def collect(self, sweep: Sweep, statistics: Statistics, threads: int) -> None:
        """Advance the rows, and replace ``statistics`` by theirs."""
        statistics.follow(sweep.scaling)
        native, plan = self._arguments(sweep, threads)
        statistics.log_likelihood = self._native.collect_statistics(
            native, plan, statistics.counts, statistics.raw_sums, statistics.by_batch, threads
        )

    def average(self, sweep: Sweep, layer: int, scaled: bool, threads: int) -> RowSums:
        """Advance the rows, and sum each one's variables in a layer over the recorded sweeps."""
        shape = self.size, self.structure.widths[layer]
        out = RowSums(factor_table(*shape), factor_table(*shape), np.zeros((self.size, 1)))
        self._native.collect_averages(
            *self._arguments(sweep, threads), layer, *out, scaled, threads
        )
        return out

    def follow(self, edit: Edit) -> None:
        if len(edit.moved):
            self._native.relabel(edit.layer, edit.targets)

    def state(self) -> dict[str, Array]:
        return self._native.state()

    def restore(self, state: dict[str, Array]) -> None:
        self._native.restore(**state)

    def token_offsets(self) -> Array:
        """Where each row's tokens begin in `state`."""
        return self._native.token_offsets()

    def _arguments(self, sweep: Sweep, threads: int) -> tuple[_core.Globals, _core.Plan]:
        parameters = sweep.parameters
        batches = []
        if sweep.scaling is not None:
            multipliers, norms = sweep.scaling
            scales = padded_table(1 / norms.reshape(-1, norms.shape[2]))
            batches = [np.ascontiguousarray(multipliers, np.float32), scales]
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
            batches,
            threads,
        )
        plan = _core.Plan(sweep.key, sweep.ungated, sweep.exact, sweep.recorded, sweep.start)
        return native, plan


def used_columns(matrix: csr_array) -> tuple[Array, csr_array]:
    """The columns that hold a count, and the matrix with those alone."""
    present = np.zeros(matrix.shape[1], bool)
    present[matrix.indices] = True
    used = np.flatnonzero(present).astype(np.int32)
    places = present.cumsum(dtype=np.int32) - 1
    entries = matrix.data, places[matrix.indices], matrix.indptr
    return used, csr_array(entries, shape=(matrix.shape[0], len(used)))
