"""Which columns a user's keywords stand for."""

import re
from collections.abc import Sequence

import numpy as np

from dpfm._counts import Columns
from dpfm._data.matching import folded
from dpfm._read.words import as_columns
from dpfm._utils.native import Array
from dpfm._utils.notes import counted, listed, note

Codebook = Sequence[tuple[str, Sequence[str]]]


def keyword_columns(codebook: Codebook, columns: Columns) -> list[Array]:
    """Each topic's columns. A keyword stands for all that have its name, or fit its * and ?."""
    if (names := columns.names) is None:
        raise ValueError(
            "keywords need named columns, but these have no names. Read the data with vocab=, or "
            "pass feature_names."
        )
    words = list(dict.fromkeys(word for _, own in codebook for word in own))
    texts = names.astype(str)
    found = {}
    for word, place in zip(words, as_columns(words, columns), strict=True):
        if word not in texts and re.search("[*?]", word):  # "HLA-A*02" may be a column's name
            pattern = re.escape(folded(word)).replace(r"\*", r"\S*").replace(r"\?", r"\S")
            found[word] = [at for at, own in enumerate(texts) if re.fullmatch(pattern, folded(own))]
        else:
            found[word] = np.flatnonzero((texts == texts[place]) & (place >= 0)).tolist()
    if len(missing := [word for word in words if not found[word]]) == len(words):
        raise ValueError(
            f"No keyword is a column: they are {listed(words)}, and the columns {listed(names)}."
        )
    if missing:
        note(
            f"No column matches {counted(len(missing), 'keyword')}: {listed(missing, 30)}. Stop "
            "words, words beyond min_df= or max_df=, and phrases not in phrases= are not columns."
        )
    return [
        np.array(sorted({at for word in own for at in found[word]}), int) for _, own in codebook
    ]
