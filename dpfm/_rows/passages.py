"""Which text each row is a passage of. Its metadata say so, and go wherever the row goes."""

from typing import Any

import numpy as np
import pandas as pd

from dpfm._rows.shards import details_of
from dpfm._support.arrays import Array

TEXT, PLACE = "passage_of", "passage_number"


def text_numbers(rows: pd.DataFrame) -> Array | None:
    """Each row's text, numbered from 0. Rows' names tell apart texts that were read separately."""
    if TEXT not in rows:
        return None
    return pd.factorize(pd.Series(zip(rows.index, rows[TEXT], strict=True)))[0]


def texts_of(X: Any) -> Array | None:
    """The `text_numbers` of counts, or of a folder of shards."""
    parts = []
    for names, _, metadata in details_of(X):
        if metadata is None or TEXT not in metadata:
            return None
        parts.append(metadata[[TEXT]] if names is None else metadata[[TEXT]].set_axis(names))
    return text_numbers(pd.concat(parts))


def first_passages(texts: Array) -> Array:
    """The row of each text's first passage."""
    return np.unique(texts, return_index=True)[1]
