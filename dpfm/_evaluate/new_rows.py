"""New rows as a fitted model takes them, with their embeddings and their batches' multipliers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._evaluate.new_batches import in_batches, with_new_batches
from dpfm._model.columns import Columns
from dpfm._model.posterior import Posterior
from dpfm._rows.batches import new_batch_names
from dpfm._rows.counts import Counts
from dpfm._rows.embedding_block import embedding_tokens
from dpfm._rows.inputs import joined_names, new_parts
from dpfm._rows.rows import Rows
from dpfm._rows.sources import is_streamed
from dpfm._support.arrays import Array
from dpfm._support.notes import each_note_once, note


def all_tokens(posterior: Posterior, counts: Counts) -> csr_array:
    """The counts, and after them the tokens of any embeddings."""
    block = posterior.structure.embedding_block
    if block is None or counts.embeddings is None:
        return counts.matrix
    return sparse.hstack([counts.matrix, embedding_tokens(block, counts.embeddings)], format="csr")


def model_rows(posterior: Posterior, counts: Counts, threads: int) -> Rows:
    """Rows with all that they hold. ``counts`` are in the model's columns."""
    return rows_with_tokens(posterior, counts, all_tokens(posterior, counts), threads)


def rows_with_tokens(posterior: Posterior, counts: Counts, tokens: csr_array, threads: int) -> Rows:
    """The rows of ``counts``, in their batches, but with these tokens alone.

    Where some tokens are held out, so are the embeddings, which would give those away.
    """
    if posterior.batches is None:
        return Rows.numbered(tokens)
    names = new_batch_names(counts, posterior.columns.recipe)
    return in_batches(posterior, names, tokens, threads)[0]


def readable_twice(posterior: Posterior, X: Any) -> Any:
    """``X``, or a list of its parts if they come only once and the model has batches."""
    return list(X) if posterior.batches is not None and isinstance(X, Iterator) else X


def with_batches_of(posterior: Posterior, X: Any, threads: int) -> Posterior:
    """The model with multipliers for any new batches in ``X``, from all of their rows."""
    parts = ((part, all_tokens(posterior, part)) for part in new_parts(posterior.columns, X))
    return with_new_batches(posterior, parts, threads)


def map_new_parts(
    columns: Columns, X: Any, function: Callable[[Counts], Any], client: Any = None
) -> Iterator[Any]:
    """``function(part)`` for each part of ``X`` in these columns, here or on a cluster."""
    if client is None:
        return map(function, new_parts(columns, X))
    from dpfm._evaluate.cluster import map_parts

    return map_parts(X, client, columns, function)


def _part_result(
    posterior: Posterior, compute: Callable[[Rows], Array], threads: int, part: Counts
) -> tuple[Array, pd.Index | None, int]:
    """A part's result, its rows' names, and how many of those are empty."""
    rows = model_rows(posterior, part, threads)
    return compute(rows), part.row_names, int((np.diff(rows.matrix.indptr) == 0).sum())


def for_rows(
    posterior: Posterior,
    X: Any,
    compute: Callable[[Rows], Array],
    threads: int,
    fills_empty_rows: bool = True,
    client: Any = None,
) -> tuple[Array, pd.Index | None]:
    """A result for each row of ``X``, which is computed part by part, and the rows' names."""
    X = readable_twice(posterior, X)
    with each_note_once():
        if is_streamed(X) or client is not None:
            posterior = with_batches_of(posterior, X, threads)
        of_part = partial(_part_result, posterior, compute, threads)
        by_part = map_new_parts(posterior.columns, X, of_part, client)
        results, names, numbers_empty = zip(*by_part, strict=True)
    n_empty = sum(numbers_empty) if fills_empty_rows else 0
    if n_empty == 1:
        note("1 row is empty and gets the corpus's mean shares.")
    elif n_empty > 1:
        note(f"{n_empty} rows are empty and get the corpus's mean shares.")
    if len(results) == 1:
        return results[0], names[0]
    return np.vstack(results), joined_names(list(names))
