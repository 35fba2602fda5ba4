"""Finding the columns that a user's keywords stand for."""

import re
from collections.abc import Sequence

import numpy as np

from dpfm._model.columns import Columns
from dpfm._rows.matching import folded
from dpfm._rows.word_columns import word_positions
from dpfm._support.arrays import Array
from dpfm._support.notes import counted, listed, note


def keyword_columns(
    keywords: Sequence[tuple[str, Sequence[str]]] | None, columns: Columns
) -> dict[str, Array]:
    """Each topic's columns. A keyword stands for all that have its name, or fit its * and ?."""
    if not keywords:
        return {}
    if columns.names is None:
        raise ValueError(
            "keywords need named columns, but these have no names. Read the data with vocab=, or "
            "pass feature_names."
        )
    all_words = list(dict.fromkeys(word for _, words in keywords for word in words))
    names = columns.names.astype(str)
    matches = {
        word: _matches(word, place, names)
        for word, place in zip(all_words, word_positions(all_words, columns), strict=True)
    }
    missing = [word for word in all_words if not matches[word]]
    if len(missing) == len(all_words):
        raise ValueError(
            f"No keyword is a column: they are {listed(all_words)}, and the columns "
            f"{listed(columns.names)}."
        )
    if missing:
        note(
            f"No column matches {counted(len(missing), 'keyword')}: {listed(missing, 30)}. Stop "
            "words, words beyond min_df= or max_df=, and phrases not in phrases= are not columns."
        )
    return {
        topic: np.array(sorted({column for word in words for column in matches[word]}), int)
        for topic, words in keywords
    }


def _matches(word: str, place: int, names: Array) -> list[int]:
    """The columns that one keyword stands for, given the ``place`` of the word as it is."""
    if word not in names and re.search("[*?]", word):  # "HLA-A*02" may be a column's name
        pattern = re.escape(folded(word)).replace(r"\*", r"\S*").replace(r"\?", r"\S")
        return [column for column, name in enumerate(names) if re.fullmatch(pattern, folded(name))]
    if place < 0:
        return []
    return np.flatnonzero(names == names[place]).tolist()
