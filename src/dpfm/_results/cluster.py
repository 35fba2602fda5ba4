"""Results for new rows on a cluster. A row's result does not depend on its partition.

Dask runs a task on each of a worker's threads, so the functions given here should keep to one.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dpfm._counts import Columns, Counts
from dpfm._data.partitions import Partitions, dask, share
from dpfm._data.sources import is_dask_array
from dpfm._utils.native import aligned


def _apply(part: Counts, function: Callable[[Counts], Any], columns: Columns) -> Any:
    return aligned(function)(part._with(part.matrix, columns)) if len(part) else None


def _block(part: Counts, function: Callable[[Counts], Any], width: int) -> Any:
    return aligned(function)(part) if len(part) else np.empty((0, width))


def map_parts(X: Any, client: Any, function: Callable[[Counts], Any]) -> Iterator[Any]:
    """``function(part)`` for each partition of ``X`` that has rows, in order."""
    parts = Partitions.of(X, client)
    results = parts.map(_apply, share(parts.client, function), parts.columns)
    return (own for own in results if own is not None)


def stack(X: Any, client: Any, function: Callable[[Counts], Any], sizes: tuple[int, int]) -> Any:
    """A lazy Dask array for a Dask array. ``function`` takes and gives ``sizes`` columns."""
    if not is_dask_array(X):
        return np.vstack(list(map_parts(X, client, function)))
    parts, (n_columns, width) = Partitions.of(X, client), sizes
    if X.shape[1] != n_columns and not np.isnan(X.shape[1]):  # else each block is checked
        raise ValueError(f"X has {X.shape[1]} columns, but the model has {n_columns}.")
    # A future keeps the model out of the graph, but a bare compute() needs its client as default.
    is_default = getattr(dask.base.get_scheduler(), "__self__", None) is parts.client
    shared = share(parts.client, function) if is_default else dask.delayed(function, pure=False)
    blocks = [
        dask.array.from_delayed(dask.delayed(_block)(part, shared, width), (n_rows, width), float)
        for part, n_rows in zip(parts.parts, X.chunks[0], strict=True)
    ]
    return dask.array.concatenate(blocks)
