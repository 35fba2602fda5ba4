"""Turning what the user passes into a canonical matrix of counts."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csr_array
from sklearn.utils import check_array

from dpfm import _core
from dpfm._limits import require_memory
from dpfm._native import Array, sparse_arrays, stream_key


@dataclass
class Table:
    """Counts with sorted, distinct, positive int64 entries, and any names that came with them."""

    matrix: csr_array
    feature_names: Array | None = None
    row_names: pd.Index | None = None


def as_table(X: Any, name: str = "X") -> Table:
    """Check and copy ``X``; the caller's data are never changed."""
    if isinstance(X, pd.DataFrame):
        named = not isinstance(X.columns, pd.RangeIndex)
        return Table(as_counts(X, name), as_names(X.columns) if named else None, X.index)
    return Table(as_counts(X, name))


def as_names(names: Any) -> Array:
    return np.array([str(name) for name in names], dtype=object)


def as_counts(X: Any, name: str = "X") -> csr_array:
    if sparse.issparse(X) and X.ndim == 2:
        if X.shape[1] >= 2**31:
            raise ValueError(f"{name} has {X.shape[1]:,} columns; the limit is {2**31 - 1:,}.")
        require_memory(8 * X.shape[0], f"Indexing {X.shape[0]:,} rows", "Use fewer rows.")
        X = _sound_copy(X, name)
    if isinstance(X, np.matrix):
        X = np.asarray(X)
    X = check_array(X, accept_sparse=["csr", "csc", "coo"], input_name=name)
    if not sparse.issparse(X):
        unusual = X.dtype in (object, np.float16) or not X.dtype.isnative
        X = csr_array(X.astype(float) if unusual else X)
    _check_values(X.data, name)
    # Widen first: duplicate entries could overflow a narrow type when they are summed.
    X.data = X.data.astype(np.int64, copy=False)
    matrix = csr_array(X)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _sound_copy(X: Any, name: str) -> Any:
    """SciPy trusts a matrix's indices, and would crash on bad ones."""
    try:
        X = X.copy()
        if hasattr(X, "check_format"):
            X.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}") from error
    return X


def _check_values(values: Array, name: str) -> None:
    if not len(values):
        return
    if not np.isfinite(values).all():
        raise ValueError(f"{name} contains NaN or infinity, but counts must be whole numbers.")
    if values.min() < 0:
        raise ValueError(
            f"Negative values in data: {name} holds {values.min()}, but counts cannot be negative."
        )
    if values.dtype.kind == "f" and (fractional := values != np.floor(values)).any():
        raise ValueError(
            f"{name} holds fractional values such as {values[fractional.argmax()]}, but counts "
            "must be whole numbers. Pass raw counts, not tf-idf or normalised values."
        )
    if (total := values.sum(dtype=np.float64)) > _core.MAX_TOTAL:
        raise ValueError(
            f"The counts in {name} sum to {total:.3g}; the limit is {_core.MAX_TOTAL:.0e}."
        )


def fingerprint(matrix: csr_array) -> str:
    digest = hashlib.sha256(str(tuple(map(int, matrix.shape))).encode())
    for array in sparse_arrays(matrix):
        digest.update(array.data)
    return digest.hexdigest()


def split_tokens(matrix: csr_array, held_out: float, seed: int) -> tuple[csr_array, csr_array]:
    """Hold out each token with the given probability; return the rest, and those."""
    hidden = _core.draw_binomial(matrix.data.astype(float), held_out, stream_key(seed, "split"))
    parts = matrix.copy(), matrix.copy()
    parts[0].data, parts[1].data = matrix.data - hidden, hidden
    for part in parts:
        part.eliminate_zeros()
    return parts


def length_quantiles(matrix: csr_array) -> Array:
    lengths = matrix.sum(axis=1)
    if not lengths.any():
        return np.ones(1)
    return np.quantile(lengths[lengths > 0], np.linspace(0.005, 0.995, 100))
