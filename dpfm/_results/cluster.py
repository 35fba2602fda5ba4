"""Results for new rows on a cluster. A row's result does not depend on its partition.

Dask runs a task on each of a worker's threads, so the functions given here should keep to one.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dpfm._counts import Counts
from dpfm._data.partitions import Partitions, dask
from dpfm._data.sources import is_dask_array
from dpfm._utils.native import aligned


def _apply(part: Counts, function: Callable[[Counts], Any], names: Any, recipe: Any) -> Any:
    part.feature_names, part._recipe = names, recipe
    return aligned(function)(part) if len(part) else None


def _arguments(parts: Partitions, function: Callable[[Counts], Any]) -> tuple[Any, ...]:
    shared = parts.client.scatter([function], broadcast=True, hash=False)[0]
    return shared, parts.feature_names, parts.recipe


def map_parts(X: Any, client: Any, function: Callable[[Counts], Any]) -> Iterator[Any]:
    """``function(part)`` for each partition of ``X`` that has rows, in order."""
    parts = Partitions.of(X, client)
    return (own for own in parts.map(_apply, *_arguments(parts, function)) if own is not None)


def stack(X: Any, client: Any, function: Callable[[Counts], Any], sizes: tuple[int, int]) -> Any:
    """A lazy Dask array for a Dask array. ``function`` takes and gives ``sizes`` columns."""
    if not is_dask_array(X):
        return np.vstack(list(map_parts(X, client, function)))
    parts = Partitions.of(X, client)
    if X.shape[1] != sizes[0]:
        raise ValueError(f"X has {X.shape[1]} columns, but the model has {sizes[0]}.")
    arguments = _arguments(parts, function)
    blocks = [
        dask.array.from_delayed(dask.delayed(_apply)(part, *arguments), (n_rows, sizes[1]), float)
        for part, n_rows in zip(parts.parts, X.chunks[0], strict=True)
        if n_rows
    ]
    return dask.array.concatenate(blocks)
