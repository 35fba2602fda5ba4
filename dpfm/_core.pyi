"""The native sampler. Arrays must be contiguous and of exactly the type named here."""

from collections.abc import Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]
_Doubles = NDArray[np.float64]
_Longs = NDArray[np.int64]
_Ints = NDArray[np.int32]
_Units = NDArray[np.uint16]
_Keys = NDArray[np.uint64]

PADDING: int
MAX_WIDTH: int
MAX_TOTAL: int
ROW_COST: int
FIXED_POINT: float
LIKELIHOOD_POINT: float

def has_openmp() -> bool: ...
def thread_limit() -> int: ...
def release_free_memory() -> None: ...
def instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def use_instruction_set(name: str, /) -> None: ...
def draw_gamma(shapes: _Doubles, key: int, /) -> _Doubles: ...
def draw_log_gamma(shapes: _Doubles, key: int, /) -> _Doubles: ...
def draw_poisson(means: _Doubles, key: int, /) -> _Longs: ...
def draw_positive_poisson(means: _Doubles, key: int, /) -> _Longs: ...
def draw_binomial(trials: _Doubles, chance: float, key: int, /) -> _Longs: ...
def draw_tables(customers: _Doubles, r: float, key: int, /) -> _Longs: ...
def hash_rows(offsets: _Longs, columns: _Ints, counts: _Longs, out: _Keys, /) -> None: ...
def draw_loadings(
    counts: _Longs, prior: float, key: int, out: _Floats, threads: int, /
) -> None: ...
def sum_tables(counts: _Longs, prior: float, key: int, totals: _Longs, threads: int, /) -> int: ...
def blend_loadings(
    average: _Floats,
    counts: _Longs,
    keep: float,
    gain: float,
    prior: float,
    out: _Floats,
    threads: int,
    /,
) -> None: ...
def expand_loadings(
    offsets: _Longs,
    units: _Units,
    values: _Floats,
    totals: _Doubles,
    prior: float,
    inputs: _Ints,
    out: _Floats,
    threads: int,
    /,
) -> None: ...
def multiply_dense(left: _Floats, table: _Floats, out: _Floats, threads: int, /) -> None: ...
def add_dense_rates(rates: _Floats, loadings: _Floats, out: _Doubles, threads: int, /) -> None: ...
def add_sparse_rates(
    rates: _Floats,
    loadings: _Floats,
    offsets: _Longs,
    columns: _Ints,
    out: _Doubles,
    threads: int,
    /,
) -> None: ...
def push_counts(
    counts: _Floats,
    shifts: _Floats,
    least: float,
    momentum: float,
    width: int,
    before: _Floats,
    weights: _Floats,
    threads: int,
    /,
) -> None: ...

@final
class SparsePattern:
    """Where a matrix has its entries. csrc/sparse_pattern.hpp describes the methods."""

    def __init__(
        self, offsets: _Longs, columns: _Ints, n_columns: int, sources: _Longs, /
    ) -> None: ...
    def rows(self) -> _Ints: ...
    def columns(self) -> _Ints: ...
    def multiply(
        self, values: _Floats, transposed: bool, table: _Floats, out: _Floats, threads: int, /
    ) -> None: ...
    def rates(self, left: _Floats, right: _Floats, out: _Floats, threads: int, /) -> None: ...
    def divide(
        self,
        values: _Floats,
        width: int,
        row_weights: _Floats,
        column_weights: _Floats,
        blocks: NDArray[np.uint8],
        inverse_totals: _Floats,
        least_row_weight: float,
        least_column_weight: float,
        by_row: _Floats,
        by_column: _Floats,
        threads: int,
        /,
    ) -> float: ...

@final
class Globals:
    def __init__(
        self,
        link: str,
        loadings: Sequence[_Floats],
        dispersions: Sequence[_Doubles],
        start_weights: Sequence[_Doubles],
        backgrounds: Sequence[_Doubles],
        fixed_rates: Sequence[float],
        top_rates: _Doubles,
        concentration: float,
        rate_prior: float,
        batches: Sequence[_Floats],  # their multipliers and scales, or nothing
        threads: int,
        /,
    ) -> None: ...

@final
class Plan:
    def __init__(
        self, key: int, ungated: int, exact: int, recorded: int, start: int, /
    ) -> None: ...

@final
class Rows:
    """A copy of some rows, with their state. The collect methods change that state in place."""

    def __init__(
        self,
        offsets: _Longs,
        columns: _Ints,
        counts: _Longs,
        blocks: tuple[NDArray[np.uint8], Sequence[str]],  # each column's, and their likelihoods
        keys: _Keys,
        widths: Sequence[int],
        kernel: str,
        longest: int,  # the most tokens of a row that "auto" moves one by one
        batches: _Ints,  # each row's, or empty
        /,
    ) -> None: ...
    def sibling(self) -> Rows: ...
    def state(self) -> dict[str, NDArray[Any]]: ...
    def restore(
        self, tokens: _Units, holding_offsets: _Longs, holdings: _Longs, scales: _Doubles
    ) -> None: ...
    def token_offsets(self) -> _Longs: ...
    def relabel(self, layer: int, targets: _Longs, /) -> None: ...
    def collect_statistics(
        self,
        parameters: Globals,
        plan: Plan,
        counts: Sequence[_Longs],
        sums: Sequence[_Longs],
        by_batch: _Longs,
        threads: int,
        /,
    ) -> int: ...
    def collect_averages(
        self,
        parameters: Globals,
        plan: Plan,
        layer: int,
        rates: _Floats,
        presence: _Floats,
        totals: _Doubles,
        scaled: bool,
        threads: int,
        /,
    ) -> None: ...
