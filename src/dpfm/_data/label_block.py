"""How labels join a row: as tokens in extra columns, one column for each class."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._data.passages import first_passages
from dpfm._data.sources import SideData
from dpfm._model import Block
from dpfm._utils.native import Array
from dpfm._utils.notes import listed

_MOST_WITHHELD, _FEWEST_WITHHELD = 1500, 30
_WITHHELD_EVERY = 2


@dataclass(frozen=True, kw_only=True)
class Labels(SideData):
    codes: Array  # each row's place among the classes, or -1


def class_block(classes: Array, form: str, weight: int, n_columns: int) -> Block:
    """An input for each class, after the data's columns."""
    size = len(classes)
    inputs, likelihood = n_columns + np.arange(size), "multinomial" if form == "exact" else form
    return Block(inputs, likelihood, 1 / size, weight, is_seen=False, labels=classes)


def places_in_class(codes: Array) -> Array:
    """How many earlier rows have each row's class."""
    return pd.Series(codes).groupby(codes).cumcount().to_numpy(copy=True)


def _to_withhold(codes: Array, texts: Array | None) -> Array:
    """Where most rows lack a label, the topics grow around those that have one.

    Taking such a row's own counts out does not undo that, since other rows have followed it. So
    only labels that the topics never saw can tell how sure the decision should be.
    """
    if texts is not None:
        return np.flatnonzero(np.isin(texts, _to_withhold(codes[first_passages(texts)], None)))
    labelled, withheld = np.flatnonzero(codes >= 0), np.zeros(len(codes), bool)
    if 2 * len(labelled) < len(codes):
        every = max(_WITHHELD_EVERY, len(labelled) // _MOST_WITHHELD)
        withheld[labelled] = places_in_class(codes[labelled]) % every == 1
    return np.flatnonzero(withheld & (withheld.sum() >= _FEWEST_WITHHELD))


def encode_labels(
    known: Array, labels: Array, block: Block, withholds: bool = False, texts: Array | None = None
) -> Labels:
    """``known`` and ``labels`` come from `split_labels`."""
    codes = np.full(len(known), -1, np.int32)
    codes[known] = pd.Index(block.labels).get_indexer(labels)
    if (strange := codes[known] < 0).any():
        raise ValueError(
            f"y has {listed(pd.unique(labels[strange]))}, but the classes are "
            f"{listed(np.asarray(block.labels), 10)}."
        )
    entries = np.ones(known.sum(), np.int64), codes[known], np.append(0, known.cumsum())
    tokens, digest = csr_array(entries, (len(codes), block.size)), hashlib.sha256(codes.data)
    withheld = _to_withhold(codes, texts)[: None if withholds else 0]
    return Labels((block,), tokens, digest.hexdigest(), withheld, codes=codes)
