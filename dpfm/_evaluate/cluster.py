"""Results for new rows on a cluster. A row's result does not depend on its partition.

Dask runs a task on each of a worker's threads, so the functions given here should keep to one.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dpfm._model.columns import Columns
from dpfm._rows.counts import Counts
from dpfm._rows.inputs import in_model_columns
from dpfm._rows.partitions import Partitions, dask, distributed, share
from dpfm._rows.sources import is_streamed
from dpfm._support.arrays import aligned
from dpfm._support.notes import collected_notes, note


def _apply(
    part: Counts, name: str, function: Callable[[Counts], Any], given: Columns, wanted: Columns
) -> tuple[Any, list[str]]:
    """The function's result for a part, or None if that has no rows; and the notes for the user.

    The part has the ``given`` columns, and the function takes the ``wanted`` ones.
    """
    if not len(part):
        return None, []
    with collected_notes() as notes:
        counts = in_model_columns(wanted, part._with(part.matrix, given), name)
        return aligned(function)(counts), notes


def _block(part: Counts, function: Callable[[Counts], Any], width: int) -> Any:
    """The function's result for a part, as a block of a Dask array. It may have no rows."""
    if not len(part):
        return np.empty((0, width))
    with collected_notes() as notes:
        block = aligned(function)(part)
    for message in notes:
        distributed.warn(message)  # which reaches the client
    return block


def map_parts(
    X: Any, client: Any, columns: Columns, function: Callable[[Counts], Any]
) -> Iterator[Any]:
    """``function(part)`` for each partition of ``X`` that has rows, in these columns."""
    if not is_streamed(X):
        X = in_model_columns(columns, X, "X")
    partitions = Partitions.of(X, client)
    shared_function = share(partitions.client, function)
    for result, notes in partitions.map_named(_apply, shared_function, partitions.columns, columns):
        for message in notes:
            note(message)
        if result is not None:
            yield result


def lazy_results(
    X: Any, client: Any, function: Callable[[Counts], Any], sizes: tuple[int, int]
) -> Any:
    """The function's results for the rows of a Dask array, as another.

    ``sizes`` has the numbers of columns that the function takes and gives.
    """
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
