"""Finding words among a model's columns."""

from collections.abc import Iterable

import numpy as np

from dpfm._model.columns import Columns, as_names
from dpfm._rows.matching import match_names
from dpfm._support.arrays import Array


def word_positions(words: Iterable[str], columns: Columns) -> Array:
    """Each word's column, or -1. If the columns came from texts, it goes through their rules."""
    assert columns.names is not None
    recipe = columns.recipe
    if recipe.kind == "words" or recipe.stemmer:
        from dpfm._tools.read.words import find_columns

        return find_columns(words, columns)
    distinct, places = np.unique(as_names(words), return_inverse=True)
    return match_names(distinct, columns.names, recipe.merge_spellings is not False)[places]
