"""Turning what the user passes into a canonical matrix of counts."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NoReturn, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from scipy.sparse import csr_array
from sklearn.utils import check_array

from dpfm._model.columns import Columns, as_names
from dpfm._model.native import MAX_TOTAL, draw_binomial
from dpfm._model.recipe import Recipe
from dpfm._support.arrays import Array, stream_key
from dpfm._support.limits import require_memory
from dpfm._support.notes import listed, quoted
from dpfm._support.upgrade.reading import upgraded_counts


class Counts:
    """A matrix of counts with the names that belong to it, as `read` returns it.

    ``counts[rows]`` and ``counts[rows, columns]`` take positions, slices or masks.

    Parameters
    ----------
    matrix : array or sparse matrix of shape (rows, columns)
        Whole numbers, none negative.
    feature_names : sequence of str, optional
        One for each column.
    row_names, labels : sequence, optional
        One for each row.
    metadata : DataFrame, optional
        A line for each row, taken in order.
    feature_groups : sequence of str, optional
        Each column's kind, such as "diagnosis" or "drug".
    embeddings : array of shape (rows, dimensions), optional
        A vector for each row, which topics then follow too. Zeros mean that a row has none.

    Attributes
    ----------
    matrix : csr_array of shape (rows, columns)
    feature_names, feature_groups : ndarray of str, or None
    row_names : pandas.Index, or None
    labels : ndarray, or None
        One for each row, and None where a row has none.
    metadata : DataFrame
        Whatever else the input says of each row.
    embeddings : ndarray of shape (rows, dimensions), or None

    Examples
    --------
    >>> counts = Counts([[2, 0, 1], [0, 3, 0]], ["oak", "elm", "ash"], ["north", "south"])
    >>> counts[:1, [0, 2]]
    Counts(1 rows x 2 columns, 3 tokens)
    """

    # What reading with like= left out, as rows by the columns that it did not know.
    _unknown: "Counts | None" = None

    def __init__(
        self,
        matrix: Any,
        feature_names: Any = None,
        row_names: Any = None,
        labels: Any = None,
        metadata: pd.DataFrame | None = None,
        feature_groups: Any = None,
        *,
        embeddings: Any = None,
    ) -> None:
        self.matrix: csr_array = matrix if isinstance(matrix, csr_array) else as_counts(matrix)
        self.feature_names = None if feature_names is None else as_names(feature_names)
        self.feature_groups = as_groups(feature_groups, self.shape[1])
        self.row_names = None if row_names is None else pd.Index(row_names)
        if isinstance(row_names, pd.MultiIndex):
            self.row_names = row_names
        self.labels = None if labels is None else np.asarray(labels)
        self.embeddings = as_vectors(embeddings, self.shape[0])
        self._metadata = metadata
        self._recipe = Recipe()
        n_rows, n_columns = self.shape
        _require_length("feature_names", self.feature_names, n_columns, "columns")
        _require_length("row_names", self.row_names, n_rows, "rows")
        _require_length("labels", self.labels, n_rows, "rows")
        _require_length("metadata", metadata, n_rows, "rows")

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return int(self.matrix.shape[0]), int(self.matrix.shape[1])

    @property
    def metadata(self) -> pd.DataFrame:
        """Whatever else the input says of each row, indexed by the rows' names."""
        index = pd.RangeIndex(len(self)) if self.row_names is None else self.row_names
        if self._metadata is None:
            self._metadata = pd.DataFrame(index=index)
        elif not self._metadata.index.identical(index):
            self._metadata = self._metadata.set_axis(index)
        return self._metadata

    @property
    def _columns(self) -> Columns:
        return Columns(self.shape[1], self.feature_names, self._recipe, self.feature_groups)

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgraded_counts(state)
        vars(self).update(state, _recipe=Recipe.from_tree(state["_recipe"]))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Self:
        keys = key if isinstance(key, tuple) else (key, slice(None))
        rows, columns = (
            np.atleast_1d(np.arange(size)[chosen])
            for size, chosen in zip(self.shape, keys, strict=True)
        )
        matrix = self.matrix[rows]
        if not np.array_equal(columns, np.arange(self.shape[1])):
            matrix = matrix[:, columns]
        part = type(self)(
            matrix,
            None if self.feature_names is None else self.feature_names[columns],
            None if self.row_names is None else self.row_names[rows],
            None if self.labels is None else self.labels[rows],
            None if self._metadata is None else self._metadata.iloc[rows],
            None if self.feature_groups is None else self.feature_groups[columns],
            embeddings=None if self.embeddings is None else self.embeddings[rows],
        )
        part._recipe = self._recipe
        part._unknown = None if self._unknown is None else self._unknown[rows]
        return part

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("Counts are sparse. Use their .matrix, or .matrix.toarray().")

    def __repr__(self) -> str:
        sizes = f"{self.shape[0]:,} rows x {self.shape[1]:,} columns, {self.matrix.sum():,} tokens"
        return f"Counts({sizes})" if self.labels is None else f"Counts({sizes}, labelled)"

    def _with_unknown(self) -> "Counts":
        """The same rows, with the columns that reading with like= left out after the others."""
        unknown = self._unknown
        if unknown is None:
            return self
        names = np.append(np.asarray(self.feature_names), np.asarray(unknown.feature_names))
        groups = None
        if self.feature_groups is not None and unknown.feature_groups is not None:
            groups = np.append(self.feature_groups, unknown.feature_groups)
        matrix = sparse.hstack([self.matrix, unknown.matrix], format="csr")
        return self._with(matrix, Columns(len(names), names, self._recipe, groups))

    def _with(self, matrix: csr_array, columns: Columns) -> "Counts":
        """The same rows, in other columns."""
        rows = self.row_names, self.labels, self._metadata
        other = Counts(matrix, columns.names, *rows, columns.groups, embeddings=self.embeddings)
        other._recipe = columns.recipe
        return other


def _require_length(name: str, values: Any, size: int, axis: str) -> None:
    if values is not None and len(values) != size:
        raise ValueError(f"There are {len(values):,} {name} for {size:,} {axis}.")


def is_anndata(X: Any) -> bool:
    """Whether it is an AnnData, judged without importing that package."""
    return not isinstance(X, pd.DataFrame) and hasattr(X, "obs_names") and hasattr(X, "layers")


def anndata_layers(data: Any) -> list[str]:
    """The names of an AnnData's matrices."""
    names = ["X", *filter(None, data.layers)]
    return names if data.raw is None else [*names, "raw"]


def anndata_part(data: Any, name: str, layer: str = "X") -> tuple[Any, pd.DataFrame]:
    """The matrix of X, a layer or raw, and what is known of its columns."""
    if layer in data.layers:
        return data.layers[layer], data.var
    if layer == "raw" and data.raw is not None:
        return data.raw.X, data.raw.var
    if layer != "X":
        raise ValueError(
            f"{name} has no layer {quoted(layer)}, but {listed(anndata_layers(data), 40)}. Choose "
            "one with dpfm.read and variable=."
        )
    with suppress(KeyError):  # an AnnData that is backed by its file raises this, and gives no None
        if data.X is not None:
            return data.X, data.var
    raise ValueError(f"{name} has no matrix X. Choose a layer with dpfm.read and variable=.")


def as_pandas(X: Any) -> Any:
    """Another library's data frame or series as pandas's; anything else as it is."""
    if isinstance(X, pd.DataFrame | pd.Series):
        return X
    if isinstance(X, pa.RecordBatch):
        return X.to_pandas(integer_object_nulls=True)
    if hasattr(type(X), "npartitions") and hasattr(type(X), "index"):  # Dask's
        return X.compute()
    other = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(other, nw.LazyFrame):
        other = other.collect()
    if isinstance(other, nw.DataFrame | nw.Series):
        return other.to_arrow().to_pandas(integer_object_nulls=True)
    return X


def as_table(X: Any, name: str = "X", layer: str | None = None) -> Counts:
    """Check and copy ``X``, so that its entries are sorted, distinct, positive and int64."""
    if isinstance(X, Counts):
        return X._with(as_counts(X.matrix, name), X._columns)
    X = as_pandas(X)
    if isinstance(X, pd.DataFrame):
        is_numbered = isinstance(X.columns, pd.RangeIndex) and [*X] == [*range(X.shape[1])]
        return Counts(as_counts(X, name), None if is_numbered else X.columns, X.index)
    if is_anndata(X):
        matrix, columns = anndata_part(X, name, layer or "X")
        return Counts(as_counts(matrix, name), columns.index, X.obs_names)
    return Counts(as_counts(X, name))


def as_groups(groups: Any, n_columns: int) -> Array | None:
    """Check the columns' kinds, and give them as text."""
    if groups is None:
        return None
    groups = as_pandas(groups)
    if isinstance(groups, Mapping) or np.ndim(groups) != 1:
        raise ValueError("feature_groups must be a sequence with a kind for each column.")
    _require_length("feature_groups", groups, n_columns, "columns")
    cells = np.array(groups, object)
    kinds = as_names(cells)
    is_blank = pd.isna(cells) | (kinds == "")
    if is_blank.any():
        raise ValueError(f"feature_groups gives column {is_blank.argmax()} no kind.")
    return kinds


def as_vectors(vectors: Any, n_rows: int) -> Array | None:
    """Check the rows' embeddings, and give them as float32."""
    if vectors is None:
        return None
    try:
        found = check_array(vectors, dtype="f4", ensure_all_finite=False, ensure_min_samples=0)
    except (TypeError, ValueError) as error:
        raise ValueError("The embeddings must be a dense table of numbers, row by row.") from error
    _require_length("embeddings", found, n_rows, "rows")
    is_sound = np.isfinite(found).all(axis=1)
    if not is_sound.all():
        raise ValueError(
            f"The embedding of row {is_sound.argmin():,} has NaN or infinity. Give zeros for a row "
            "that has none."
        )
    return found


def as_counts(X: Any, name: str = "X") -> csr_array:
    """Check and copy the matrix of ``X``, as `as_table` does, and leave out its names."""
    if isinstance(X, Counts):
        X = X.matrix
    elif is_anndata(X):
        X, _ = anndata_part(X, name)
    if hasattr(type(X), "to_memory"):  # an AnnData that is backed by its file
        X = X.to_memory()
    if hasattr(type(X), "compute"):  # or by Dask
        X = X.compute()
    if isinstance(X, np.ma.MaskedArray):
        X = X.filled(0)
    if isinstance(X, list | tuple | pd.Series) and isinstance(next(iter(X), None), str):
        raise ValueError(f"{name} holds texts. Count their words with dpfm.read.")
    if sparse.issparse(X) and X.ndim == 2:
        if X.shape[1] >= 2**31:
            raise ValueError(f"{name} has {X.shape[1]:,} columns; the limit is {2**31 - 1:,}.")
        require_memory(8 * X.shape[0], f"Indexing {X.shape[0]:,} rows", "Use fewer rows.")
        X = _sound_copy(X, name)
    if isinstance(X, np.matrix):
        X = np.asarray(X)
    X = check_array(X, accept_sparse=["csr", "csc", "coo"], input_name=name)
    if not sparse.issparse(X):
        if X.dtype in (object, np.float16) or not X.dtype.isnative:  # which SciPy does not take
            X = X.astype(float)
        X = csr_array(X)
    check_values(X.data, name)
    # Widen first: duplicate entries could overflow a narrow type when they are summed.
    X.data = X.data.astype(np.int64, copy=False)
    matrix = csr_array(X)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _sound_copy(X: Any, name: str) -> Any:
    """A copy of a sparse matrix, with its indices checked. SciPy would crash on bad ones."""
    try:
        X = X.copy()
        if hasattr(X, "check_format"):
            X.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}") from error
    return X


def check_values(values: Array, name: str) -> None:
    """Raise an error unless the values are counts."""
    if not len(values):
        return
    if not np.isfinite(values).all():
        raise ValueError(f"{name} contains NaN or infinity, but counts must be whole numbers.")
    if values.min() < 0:
        raise ValueError(
            f"Negative values in data: {name} holds {values.min()}, but counts cannot be negative."
        )
    if values.dtype.kind == "f":
        is_fraction = values != np.floor(values)
        if is_fraction.any():
            raise ValueError(
                f"{name} holds fractional values such as {values[is_fraction.argmax()]}, but "
                "counts must be whole numbers. Pass raw counts, not tf-idf or normalised values."
            )
    total = values.sum(dtype=np.float64)
    if total > MAX_TOTAL:
        raise ValueError(f"The counts in {name} sum to {total:.3g}; the limit is {MAX_TOTAL:.0e}.")


def split_tokens(matrix: csr_array, held_out: float, seed: int) -> tuple[csr_array, csr_array]:
    """Hold out each token with the given probability; return the rest, and those."""
    hidden = draw_binomial(matrix.data.astype(float), held_out, stream_key(seed, "split"))
    return _with_values(matrix, matrix.data - hidden), _with_values(matrix, hidden)


def _with_values(matrix: csr_array, values: Array) -> csr_array:
    other = matrix.copy()
    other.data = values
    other.eliminate_zeros()
    return other
