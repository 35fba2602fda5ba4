"""Results for new rows on a cluster. A row's result does not depend on its partition.

Dask runs a task on each of a worker's threads, so the functions given here should keep to one.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dpfm._model.columns import Columns
from dpfm._rows.counts import Counts
from dpfm._rows.partitions import Partitions, dask, share
from dpfm._rows.sources import is_dask_array
from dpfm._support.arrays import aligned


def _apply(part: Counts, function: Callable[[Counts], Any], columns: Columns) -> Any:
    """The function's result for a part that is given these columns, or None if it has no rows."""
    if not len(part):
        return None
    return aligned(function)(part._with(part.matrix, columns))


def _block(part: Counts, function: Callable[[Counts], Any], width: int) -> Any:
    """The function's result for a part, as a block of a Dask array. It may have no rows."""
    if not len(part):
        return np.empty((0, width))
    return aligned(function)(part)


def map_parts(X: Any, client: Any, function: Callable[[Counts], Any]) -> Iterator[Any]:
    """``function(part)`` for each partition of ``X`` that has rows, in order."""
    partitions = Partitions.of(X, client)
    results = partitions.map(_apply, share(partitions.client, function), partitions.columns)
    return (result for result in results if result is not None)


def stack(X: Any, client: Any, function: Callable[[Counts], Any], sizes: tuple[int, int]) -> Any:
    """The function's results for all rows as one array, which is lazy if ``X`` is a Dask array.

    ``sizes`` has the numbers of columns that the function takes and gives.
    """
    if not is_dask_array(X):
        return np.vstack(list(map_parts(X, client, function)))
    partitions = Partitions.of(X, client)
    n_columns, width = sizes
    if X.shape[1] != n_columns and not np.isnan(X.shape[1]):  # if unknown, each block is checked
        raise ValueError(f"X has {X.shape[1]} columns, but the model has {n_columns}.")
    # A future keeps the model out of the graph, but a bare compute() needs its client as default.
    default_client = getattr(dask.base.get_scheduler(), "__self__", None)
    if default_client is partitions.client:
        shared_function = share(partitions.client, function)
    else:
        shared_function = dask.delayed(function, pure=False)
    blocks = []
    for part, n_rows in zip(partitions.parts, X.chunks[0], strict=True):
        block = dask.delayed(_block)(part, shared_function, width)
        blocks.append(dask.array.from_delayed(block, (n_rows, width), float))
    return dask.array.concatenate(blocks)
