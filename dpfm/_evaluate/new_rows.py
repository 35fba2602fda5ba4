"""New rows as a fitted model takes them, with their embeddings and their batches' multipliers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._fit.start.levels import with_multipliers_of
from dpfm._model.posterior import Posterior
from dpfm._rows.batches import new_batch_names, number_batches, report_new_batches
from dpfm._rows.counts import Counts
from dpfm._rows.embedding_block import embedding_tokens
from dpfm._rows.inputs import joined_names, new_parts
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array
from dpfm._support.notes import note


def model_rows(posterior: Posterior, counts: Counts, threads: int) -> Rows:
    """Rows with all that they hold. ``counts`` are in the model's columns."""
    matrix, block = counts.matrix, posterior.structure.embedding_block
    if block is not None and counts.embeddings is not None:
        matrix = sparse.hstack([matrix, embedding_tokens(block, counts.embeddings)], format="csr")
    return rows_with_tokens(posterior, counts, matrix, threads)


def rows_with_tokens(posterior: Posterior, counts: Counts, tokens: csr_array, threads: int) -> Rows:
    """The rows of ``counts``, in their batches, but with these tokens alone.

    Where some tokens are held out, so are the embeddings, which would give those away.
    """
    rows = Rows.numbered(tokens)
    if posterior.batches is None:
        return rows
    names = new_batch_names(counts, posterior.columns.recipe)
    batches = number_batches(names, tokens.sum(axis=1), earlier=posterior.batches)
    report_new_batches(batches, posterior.batches)
    rows = replace(rows, batches=batches.numbers, n_batches=len(batches.names))
    return with_multipliers_of(posterior, rows, threads)


def for_rows(
    posterior: Posterior,
    X: Any,
    compute: Callable[[Rows], Array],
    threads: int,
    fills_empty_rows: bool = True,
) -> tuple[Array, pd.Index | None]:
    """A result for each row of ``X``, which is computed part by part, and the rows' names."""
    results, names = [], []
    n_empty = 0
    for part in new_parts(posterior.columns, X):
        rows = model_rows(posterior, part, threads)
        results.append(compute(rows))
        names.append(part.row_names)
        if fills_empty_rows:
            n_empty += int((np.diff(rows.matrix.indptr) == 0).sum())
    if n_empty == 1:
        note("1 row is empty and gets the corpus's mean shares.")
    elif n_empty > 1:
        note(f"{n_empty} rows are empty and get the corpus's mean shares.")
    if len(results) == 1:
        return results[0], names[0]
    return np.vstack(results), joined_names(names)
