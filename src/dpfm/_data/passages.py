"""Which text each row is a passage of. Its metadata say so, and go wherever the row goes."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpfm._counts import Counts
from dpfm._data.shards import Shards
from dpfm._utils.native import Array

TEXT, PLACE = "passage_of", "passage_number"


def text_numbers(rows: pd.DataFrame) -> Array | None:
    """From 0, in order of appearance. Names tell apart texts that were read separately."""
    if TEXT not in rows:
        return None
    return pd.factorize(pd.Series(zip(rows.index, rows[TEXT], strict=True)))[0]


def texts_of(X: Any) -> Array | None:
    """The `text_numbers` of counts, or of a folder of shards."""
    if not isinstance(X, str | os.PathLike):
        return text_numbers(X.metadata) if isinstance(X, Counts) else None
    shards, parts = Shards.open(Path(X)), []
    for names, _, metadata in map(shards.row_details, range(len(shards.paths))):
        if metadata is None or TEXT not in metadata:
            return None
        parts.append(metadata[[TEXT]].set_axis(names))
    return text_numbers(pd.concat(parts))


def first_passages(texts: Array) -> Array:
    return np.unique(texts, return_index=True)[1]
