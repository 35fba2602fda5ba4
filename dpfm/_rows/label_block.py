"""How labels join a row: as tokens in a further block, which has an input for each class."""

import hashlib
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._model.structure import Block
from dpfm._rows.annotations import Labels
from dpfm._rows.passages import first_passages
from dpfm._support.arrays import Array
from dpfm._support.notes import listed

_MOST_WITHHELD, _FEWEST_WITHHELD = 1500, 30
_WITHHELD_EVERY = 2


def class_block(classes: Array, form: str, weight: int, first_input: int) -> Block:
    """The block of these classes, which comes after all other inputs."""
    return Block(
        inputs=first_input + np.arange(len(classes)),
        likelihood="multinomial" if form == "exact" else form,
        prior=1 / len(classes),
        weight=weight,
        is_data=False,
        labels=classes,
    )


def places_in_class(codes: Array) -> Array:
    """How many earlier rows have each row's class."""
    return pd.Series(codes).groupby(codes).cumcount().to_numpy(copy=True)


def encode_labels(is_labelled: Array, labels: Array, block: Block) -> Labels:
    """Turn what `split_labels` gives into tokens of the block."""
    codes = np.full(len(is_labelled), -1, np.int32)
    codes[is_labelled] = pd.Index(block.labels).get_indexer(labels)
    is_strange = codes[is_labelled] < 0
    if is_strange.any():
        raise ValueError(
            f"y has {listed(pd.unique(labels[is_strange]))}, but the classes are "
            f"{listed(np.asarray(block.labels), 10)}."
        )
    offsets = np.append(0, is_labelled.cumsum())
    entries = np.ones(len(labels), np.int64), codes[is_labelled], offsets
    tokens = csr_array(entries, (len(codes), block.size))
    digest = hashlib.sha256(codes.data).hexdigest()
    return Labels(block, tokens, digest, codes, withheld=np.zeros(0, np.int64))


def with_some_withheld(labels: Labels, texts: Array | None) -> Labels:
    """Hide some labels from the topics, if most rows lack one.

    The topics then grow around the rows that have a label. Taking such a row's own counts out does
    not undo that, since other rows have followed it. So only labels that the topics never saw can
    tell how sure the decision should be. The passages of one of the ``texts`` are hidden together.
    """
    if texts is None:
        withheld = _rows_to_withhold(labels.codes)
    else:
        withheld_texts = _rows_to_withhold(labels.codes[first_passages(texts)])
        withheld = np.flatnonzero(np.isin(texts, withheld_texts))
    return replace(labels, withheld=withheld)


def _rows_to_withhold(codes: Array) -> Array:
    labelled = np.flatnonzero(codes >= 0)
    every = max(_WITHHELD_EVERY, len(labelled) // _MOST_WITHHELD)
    withheld = labelled[places_in_class(codes[labelled]) % every == 1]
    if 2 * len(labelled) >= len(codes) or len(withheld) < _FEWEST_WITHHELD:
        return np.zeros(0, np.int64)
    return withheld
