"""Results for new rows on a cluster. A row's result does not depend on its partition."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import dask
import dask.array
import numpy as np

from dpfm._counts import Counts
from dpfm._data.partitions import Partitions
from dpfm._fit.dask.resident import aligned
from dpfm._recipe import Recipe
from dpfm._utils.native import Array


def _on_workers(model: Any, client: Any) -> Any:
    """Dask runs a task on each of a worker's threads, so each task keeps to one."""
    return client.scatter([copy.copy(model).set_params(n_jobs=1)], broadcast=True, hash=False)[0]


def _apply(part: Counts, model: Any, function: Callable[..., Any], names: Any, recipe: Any) -> Any:
    if not len(part):
        return None
    part.feature_names, part._recipe = names, recipe or Recipe()
    return function(aligned(model), part)


def map_parts(
    model: Any, X: Any, client: Any, function: Callable[[Any, Counts], Any]
) -> Iterator[Any]:
    """``function(model, part)`` for each partition of ``X`` that has rows, in order."""
    parts = Partitions.of(X, client)
    shared = _on_workers(model, parts.client)
    results = parts.map(_apply, shared, function, parts.feature_names, parts.recipe)
    return (result for result in results if result is not None)


def _shares(model: Any, part: Counts) -> Array:
    if not len(part):
        return np.zeros((0, len(model.get_feature_names_out())))
    return aligned(model)._describe(part, model.output_layer, "shares")[0]


def transform(model: Any, X: Any, client: Any) -> Any:
    """A lazy Dask array for a Dask array, and else a NumPy one."""
    if not isinstance(X, dask.array.Array):
        return np.vstack(list(map_parts(model, X, client, _shares)))
    parts, width = Partitions.of(X, client), len(model.get_feature_names_out())
    if X.shape[1] != model.n_features_in_:
        raise ValueError(f"X has {X.shape[1]} columns, but the model has {model.n_features_in_}.")
    shared = _on_workers(model, parts.client)
    blocks = [
        dask.array.from_delayed(dask.delayed(_shares)(shared, part), (n_rows, width), float)
        for part, n_rows in zip(parts.parts, X.chunks[0], strict=True)
    ]
    return dask.array.concatenate(blocks)
