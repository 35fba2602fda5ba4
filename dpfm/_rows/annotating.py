"""Gathering what is known of the rows that are to be fitted, from the input that brought them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from dpfm._model.multipliers import Batches
from dpfm._model.structure import Structure
from dpfm._rows.annotations import Annotations
from dpfm._rows.batches import (
    RowBatches,
    batch_names,
    new_batch_names,
    number_batches,
    report_swamped,
)
from dpfm._rows.counts import Counts
from dpfm._rows.embedding_block import embeddings_of
from dpfm._rows.passages import texts_of
from dpfm._rows.sources import InMemory, Source
from dpfm._support.arrays import Array
from dpfm._support.limits import require_memory

_CELL_BYTES = 150  # of a batch's column, in three chains


def annotations_of_corpus(X: Any, source: Source, start: Structure | None) -> Annotations:
    """The annotations of a whole corpus. A fit that has a ``start`` keeps that one's centres."""
    texts = texts_of(X)
    return Annotations(
        embeddings=embeddings_of(X, source.n_rows, source.columns.size, start),
        batches=_batches_of_corpus(X, source, texts),
        texts=texts,
    )


def annotations_of_part(
    source: InMemory, structure: Structure | None, batches: Batches | None
) -> Annotations:
    """The annotations of further rows for a model with this structure and these batches.

    Without a structure, they are the first rows of a new model.
    """
    counts, recipe = source.counts, source.columns.recipe
    texts = texts_of(counts)
    row_batches = None
    if recipe.batch_column is not None:
        names = new_batch_names(counts, recipe)
        row_batches = number_batches(names, counts.matrix.sum(axis=1), texts, batches)
        _require_room(row_batches, source)
        report_swamped(row_batches)
    elif counts._recipe.batch_column is not None:
        raise ValueError(
            "These rows have batches, but the model was fitted without any. Read them without "
            "batches, or fit a new model to all rows."
        )
    return Annotations(
        embeddings=embeddings_of(counts, source.n_rows, source.columns.size, structure),
        batches=row_batches,
        texts=texts,
    )


def _batches_and_lengths(counts: Counts, column: str) -> tuple[Array, Array]:
    return batch_names(counts, column), counts.matrix.sum(axis=1)


def _batches_of_corpus(X: Any, source: Source, texts: Array | None) -> RowBatches | None:
    column = source.columns.recipe.batch_column
    if column is None:
        return None
    if isinstance(X, Iterator):
        raise ValueError(
            "A fit has to know all batches beforehand, but these rows come only once. Pass a list "
            "or a folder of shards, or give each part to partial_fit."
        )
    by_part = source.map_parts(partial(_batches_and_lengths, column=column))
    names, lengths = map(np.concatenate, zip(*by_part, strict=True))
    batches = number_batches(names, lengths, texts)
    if not 1 < len(batches.names) <= len(names) / 2:
        raise ValueError(
            f"The batches in {column!r} put {len(names):,} rows in {len(batches.names):,}. There "
            "must be at least two, with two rows each on average."
        )
    _require_room(batches, source)
    report_swamped(batches)
    return batches


def _require_room(batches: RowBatches, source: Source) -> None:
    n_batches = len(batches.names)
    n_bytes = _CELL_BYTES * n_batches * source.columns.size
    require_memory(n_bytes, f"Fitting {n_batches:,} batches", "Use fewer columns.")
