"""Labels, and how they join a row: as tokens in extra columns, one column for each class."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.utils import column_or_1d

from dpfm._counts import Counts
from dpfm._data.shards import Shards
from dpfm._data.sources import SideData
from dpfm._model import Block
from dpfm._utils.native import Array
from dpfm._utils.notes import listed

_HEAD_START = 100
_MOST_WITHHELD, _FEWEST_WITHHELD = 1500, 30
_WITHHELD_EVERY = 2


@dataclass(frozen=True, kw_only=True)
class Labels(SideData):
    codes: Array  # each row's place among the classes, or -1
    withheld: Array  # whether a row's label is kept from the topics


def own_labels(X: Any) -> Array | None:
    """The labels that came with counts, or with a folder of shards."""
    if not isinstance(X, str | os.PathLike):
        return X.labels if isinstance(X, Counts) else None
    shards = Shards.open(Path(X))
    parts = [shards.row_details(index)[1] for index in range(len(shards.paths))]
    known = [part for part in parts if part is not None]
    return np.concatenate(known) if len(known) == len(parts) else None


def split_labels(
    y: Any, unlabelled: Any, n_rows: int, may_lack: bool = False
) -> tuple[Array, Array]:
    """Which rows have a label, and those labels. With ``may_lack``, there need be none."""
    if y is None:
        raise ValueError("The classifier requires y to be passed, but the target y is None.")
    if isinstance(y, np.ndarray):
        values = y
    else:  # as objects, so that a NaN among strings does not become the string "nan"
        values = np.asarray(y).astype(object) if hasattr(y, "__array__") else np.array(y, object)
    if values.ndim != 1:
        values = column_or_1d(values, warn=True)
    if len(values) != n_rows:
        raise ValueError(f"y has {len(values):,} labels, but X has {n_rows:,} rows.")
    known = ~pd.isna(values)
    if unlabelled is not None:
        known[known] = values[known].astype(object) != unlabelled
    if not known.any() and may_lack:
        return known, values[known]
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


def find_classes(labels: Array, name: str = "y") -> Array:
    if len(classes := np.unique(labels)) < 2:
        raise ValueError(
            f"{name} has only one class, {classes[0]}; a classifier needs at least two."
        )
    return classes


def class_block(classes: Array, form: str, weight: int) -> Block:
    """It has an input for each class, in order, and ``weight`` tokens for each label."""
    likelihood = "multinomial" if form == "exact" else form
    return Block(len(classes), likelihood, 1 / len(classes), weight, False, _HEAD_START, classes)


def places_in_class(codes: Array) -> Array:
    """How many earlier rows have each row's class."""
    order, places = np.argsort(codes, kind="stable"), np.zeros(len(codes), np.int64)
    places[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return places


def _to_withhold(codes: Array) -> Array:
    """Where most rows lack a label, the topics grow around those that have one.

    Taking such a row's own counts out does not undo that, since other rows have followed it. So
    only labels that the topics never saw can tell how sure the decision should be.
    """
    labelled, withheld = np.flatnonzero(codes >= 0), np.zeros(len(codes), bool)
    if 2 * len(labelled) < len(codes):
        every = max(_WITHHELD_EVERY, len(labelled) // _MOST_WITHHELD)
        withheld[labelled] = places_in_class(codes[labelled]) % every == 1
    return withheld & (withheld.sum() >= _FEWEST_WITHHELD)


def encode_labels(known: Array, labels: Array, block: Block, withholds: bool = False) -> Labels:
    """Takes what `split_labels` gave."""
    codes = np.full(len(known), -1, np.int32)
    codes[known] = pd.Index(block.names).get_indexer(labels)
    if (strange := codes[known] < 0).any():
        raise ValueError(
            f"y has {listed(pd.unique(labels[strange]))}, but the classes are "
            f"{listed(np.asarray(block.names), 10)}."
        )
    withheld = _to_withhold(codes) & withholds
    shown = known & ~withheld
    entries = np.full(shown.sum(), block.weight), codes[shown], np.append(0, shown.cumsum())
    digest = f" {hashlib.sha256(codes.data).hexdigest()}" + " withheld" * bool(withheld.any())
    tokens = csr_array(entries, shape=(len(codes), block.size))
    whole = encode_labels(known, labels, block) if withheld.any() else None
    return Labels((block,), tokens, digest, whole, codes=codes, withheld=withheld)
