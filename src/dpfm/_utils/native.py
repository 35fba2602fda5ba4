"""Set-up of the native core, and the array layouts that it expects."""

import copy
import hashlib
import os
from functools import cache
from typing import Any

import joblib
import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array

from dpfm import _core

Array = NDArray[Any]

_CACHE_LINE = 64

# On macOS our wheel and scikit-learn's each bring a libomp, and the second to start would abort.
os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "True")


def _choose_instruction_set() -> None:
    wanted = os.environ.get("DPFM_ISA", "").strip().lower()
    if not wanted:
        return
    if wanted not in _core.instruction_sets():
        offered = " and ".join(_core.instruction_sets())
        raise ImportError(f"DPFM_ISA is {wanted!r}, but this machine offers only {offered}.")
    _core.use_instruction_set(wanted)


_choose_instruction_set()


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


def stream_key(*parts: int | str) -> int:
    """The key of the random stream that these parts name, such as (seed, "rows", sweep)."""
    name = "/".join(map(str, parts)).encode()
    return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest(), "little")


def factor_table(n_rows: int, width: int, dtype: DTypeLike = np.float32) -> Array:
    """Zeros with a column for each factor, padded so that every row starts on a cache line."""
    stride = -(-width // _core.PADDING) * _core.PADDING
    size = n_rows * stride * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(n_rows, stride)


def sparse_arrays(matrix: csr_array) -> tuple[Array, Array, Array]:
    """Offsets, columns and counts, in the core's types."""
    return (
        np.require(matrix.indptr, np.int64, ["C", "A"]),
        np.require(matrix.indices, np.int32, ["C", "A"]),
        np.require(matrix.data, np.int64, ["C", "A"]),
    )


def aligned(value: Any) -> Any:
    """Dask delivers arrays as views of a message, at addresses that the core does not take."""
    return copy.deepcopy(value)


def narrowed(values: Array) -> Array:
    """Whole numbers from 0, in the smallest type that holds them."""
    return values.astype(np.min_scalar_type(values.max(initial=0)))


def row_hashes(matrix: csr_array) -> Array:
    """A key for each row that depends on its entries alone."""
    hashes = np.empty(matrix.shape[0], np.uint64)
    _core.hash_rows(*sparse_arrays(matrix), hashes)
    return hashes
