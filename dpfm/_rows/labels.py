"""The labels that a user gives, checked and lined up with the rows."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from dpfm._rows.joining import in_row_order
from dpfm._rows.shards import details_of
from dpfm._support.arrays import Array


def labels_of(X: Any) -> Array | None:
    """The labels that came with counts, or with a folder of shards."""
    parts = [labels for _, labels, _ in details_of(X)]
    known = [labels for labels in parts if labels is not None]
    return np.concatenate(known) if len(known) == len(parts) else None


def given_labels(X: Any, y: Any) -> Any:
    """``y`` in the order of the rows of ``X``; without it, the labels that came with ``X``."""
    return labels_of(X) if y is None else in_row_order(X, y, "labels")


def split_labels(
    y: Any, unlabelled: Any, n_rows: int, may_lack: bool = False
) -> tuple[Array, Array]:
    """Which rows have a label, and those labels. With ``may_lack``, there need be none."""
    if y is None:
        raise ValueError("The classifier requires y to be passed, but the target y is None.")
    values = _as_column(y)
    if len(values) != n_rows:
        raise ValueError(f"y has {len(values):,} labels, but X has {n_rows:,} rows.")
    is_labelled = ~pd.isna(values)
    if unlabelled is not None:
        is_labelled[is_labelled] = values[is_labelled].astype(object) != unlabelled
    if not is_labelled.any() and not may_lack:
        raise ValueError("Input y contains NaN or other missing labels only.")
    return is_labelled, _as_classes(values[is_labelled])


def _as_column(y: Any) -> Array:
    """The labels as an array, in which a NaN among strings has not become the string "nan"."""
    if isinstance(y, np.ndarray):
        values = y
    elif hasattr(y, "__array__"):
        values = np.asarray(y).astype(object)
    else:
        values = np.array(y, object)
    return values if values.ndim == 1 else column_or_1d(values, warn=True)


def _as_classes(labels: Array) -> Array:
    """Check that labels are all text or all whole numbers, and give numbers their own type."""
    if labels.dtype == object and len(labels):
        found_type = pd.api.types.infer_dtype(labels)
        if found_type in ("integer", "floating", "mixed-integer-float", "boolean"):
            labels = np.array(labels.tolist())
        elif found_type != "string":
            raise ValueError(
                f"Unknown label type: {found_type}. Labels must be all text or all integers."
            )
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise ValueError("Input y contains infinity or a value too large for a label.")
    if labels.dtype.kind == "f" and (labels % 1).any():
        raise ValueError("Unknown label type: continuous. Labels must be classes, not amounts.")
    return labels


def find_classes(labels: Array, name: str = "y") -> Array:
    """The distinct labels in order, of which there must be two or more."""
    classes = np.unique(labels)
    if len(classes) < 2:
        raise ValueError(
            f"{name} has only one class, {classes[0]}; a classifier needs at least two."
        )
    return classes
