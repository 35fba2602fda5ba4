"""The batches of a corpus that is to be fitted, as its rows' side data."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dpfm._counts import Counts
from dpfm._data.batches import FEWEST_ROWS, batch_names, marks
from dpfm._data.inputs import new_parts
from dpfm._data.sources import SideData
from dpfm._utils.limits import require_memory

_CELL_BYTES = 150  # of a batch's column, in three chains


def add_batches(source: Any, X: Any) -> None:
    if (column := source.columns.recipe.batch_column) is None:
        return
    if isinstance(X, Iterator) or source.side.blocks:
        what = "a classifier or embeddings" if source.side.blocks else "rows that come only once"
        raise ValueError(f"Batches cannot be combined with {what}. Read the rows without them.")
    name = partial(batch_names, column=column)
    parts = [X] if isinstance(X, Counts) else new_parts(None, X)
    is_remote = source.is_distributed and not isinstance(X, Counts)
    each = np.concatenate([*source.partitions.map(name)] if is_remote else [*map(name, parts)])
    names, numbers, sizes = np.unique(each, return_inverse=True, return_counts=True)
    if not 1 < len(names) <= len(each) / 2:
        raise ValueError(
            f"The batches in {column!r} put {len(each):,} rows in {len(names):,}. There must be at "
            "least two, with two rows each on average."
        )
    what = f"Fitting {len(names):,} batches"
    require_memory(_CELL_BYTES * len(names) * source.columns.size, what, "Use fewer columns.")
    places = np.argsort(np.argsort(sizes < FEWEST_ROWS, kind="stable"))[numbers]
    source.columns = replace(source.columns, batches=names[sizes >= FEWEST_ROWS])
    source.side = SideData((), marks(places, len(names)), hashlib.sha256(places.data).hexdigest())
