"""Which columns a user's keywords stand for."""

from collections.abc import Sequence

import numpy as np

from dpfm._counts import Columns
from dpfm._read.words import as_columns
from dpfm._utils.native import Array
from dpfm._utils.notes import counted, listed, note

Codebook = Sequence[tuple[str, Sequence[str]]]


def keyword_columns(codebook: Codebook, columns: Columns) -> list[Array]:
    """Each topic's columns. A keyword stands for all that have its name."""
    if (names := columns.names) is None:
        raise ValueError(
            "keywords need named columns, but these have no names. Read the data with vocab=, or "
            "pass feature_names."
        )
    words = np.array([word for _, own in codebook for word in own], object)
    places = as_columns(words, columns)
    if (places < 0).all():
        raise ValueError(
            f"No keyword is a column: they are {listed(words)}, and the columns {listed(names)}."
        )
    if len(missing := list(dict.fromkeys(words[places < 0]))):
        note(
            f"No column matches {counted(len(missing), 'keyword')}: {listed(missing, 30)}. Stop "
            "words, words beyond min_df= or max_df=, and phrases not in phrases= are not columns."
        )
    by_topic = np.split(places, np.cumsum([len(own) for _, own in codebook])[:-1])
    texts = names.astype(str)
    return [np.flatnonzero(np.isin(texts, texts[own[own >= 0]])) for own in by_topic]
