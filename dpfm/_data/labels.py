"""Labels, and how they join a row: as tokens in extra columns, one column for each class."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csr_array
from sklearn.utils import column_or_1d

from dpfm._counts import Counts
from dpfm._data.shards import Shards
from dpfm._data.sources import Piece, Source
from dpfm._utils.native import Array


def own_labels(X: Any) -> Array | None:
    """The labels that came with counts, or with a folder of shards."""
    if not isinstance(X, str | os.PathLike):
        return X.labels if isinstance(X, Counts) else None
    shards = Shards.open(Path(X))
    parts = [shards.row_details(index)[1] for index in range(len(shards.paths))]
    known = [part for part in parts if part is not None]
    return np.concatenate(known) if len(known) == len(parts) else None


def split_labels(y: Any, unlabelled: Any, n_rows: int) -> tuple[Array, Array]:
    """Which rows have a label, and those labels."""
    if y is None:
        raise ValueError("The classifier requires y to be passed, but the target y is None.")
    # As objects, so that a NaN among strings does not become the string "nan".
    is_typed = isinstance(y, np.ndarray)
    values = (
        y
        if is_typed
        else np.asarray(y).astype(object)
        if hasattr(y, "__array__")
        else np.array(y, object)
    )
    if values.ndim != 1:
        values = column_or_1d(values, warn=True)
    if len(values) != n_rows:
        raise ValueError(f"y has {len(values):,} labels, but X has {n_rows:,} rows.")
    known = ~pd.isna(values)
    if unlabelled is not None:
        known[known] = values[known].astype(object) != unlabelled
    if not known.any():
        raise ValueError("Input y contains NaN or other missing labels only.")
    labels = values[known]
    if labels.dtype == object:
        kind = pd.api.types.infer_dtype(labels)
        if kind in ("integer", "floating", "mixed-integer-float", "boolean"):
            labels = np.array(labels.tolist())
        elif kind != "string":
            raise ValueError(
                f"Unknown label type: {kind}. Labels must be all text or all integers."
            )
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise ValueError("Input y contains infinity or a value too large for a label.")
    if labels.dtype.kind == "f" and (labels % 1).any():
        raise ValueError("Unknown label type: continuous. Labels must be classes, not amounts.")
    return known, labels


def encode_labels(y: Any, unlabelled: Any, n_rows: int) -> tuple[Array, Array]:
    """The sorted classes, and each row's place among them, or -1."""
    known, labels = split_labels(y, unlabelled, n_rows)
    codes = np.full(n_rows, -1, np.int32)
    classes, codes[known] = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes[0]}; a classifier needs at least two.")
    return classes, codes


def with_label_tokens(matrix: csr_array, codes: Array, n_classes: int, weight: int) -> csr_array:
    known = np.flatnonzero(codes >= 0)
    entries = np.full(len(known), weight), (known, codes[known])
    tokens = csr_array(entries, shape=(len(codes), n_classes))
    return sparse.hstack([matrix, tokens], format="csr")


class Labelled(Source):
    def __init__(self, source: Source, codes: Array, n_classes: int, weight: int) -> None:
        self.source = source
        self.codes = codes
        self.n_classes = n_classes
        self.weight = weight
        self.is_distributed = source.is_distributed
        self.summary = source.summary  # of the rows without their labels
        self.n_rows, self.n_features = source.n_rows, source.n_features
        self.feature_names, self.recipe = source.feature_names, source.recipe
        self.digest = hashlib.sha256(codes.data).hexdigest()

    def fingerprint(self) -> str:
        return f"{self.source.fingerprint()} {self.digest}"

    def whole(self) -> csr_array:
        return self._extend(self.source.whole(), np.arange(self.n_rows))

    def windows(self, rng: np.random.Generator | None) -> Iterator[Iterable[Piece]]:
        for pieces in self.source.windows(rng):
            yield ((self._extend(matrix, rows), rows) for matrix, rows in pieces)

    def _extend(self, matrix: csr_array, rows: Array) -> csr_array:
        if len(rows) and rows.max() >= len(self.codes):
            raise ValueError(f"y has {len(self.codes):,} labels, but X has more rows.")
        return with_label_tokens(matrix, self.codes[rows], self.n_classes, self.weight)
