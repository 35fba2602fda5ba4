"""Opening whatever a user passes as X: as a source to fit, or as new rows in a model's columns."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from dpfm._model.columns import Columns, as_names
from dpfm._model.recipe import Recipe
from dpfm._rows import shards, sources
from dpfm._rows.counts import Counts, as_groups, as_pandas, as_table, is_anndata
from dpfm._rows.matching import in_columns, move_columns


def open_source(X: Any, total_samples: int | None, client: Any) -> sources.Source:
    """Open a whole corpus for a fit."""
    if client is not None or sources.is_dask_array(X):
        from dpfm._rows.partitions import ClusterSource, Partitions

        return ClusterSource(Partitions.of(X, client))
    if isinstance(X, str | os.PathLike):
        return sources.ShardFolder(X)
    if sources.is_streamed(X):
        return sources.IteratedParts(X, total_samples)
    source = sources.InMemory(as_table(X))
    source.summary.require_tokens()
    return source


def named(columns: Columns, names: Any, groups: Any = None) -> Columns:
    """The columns with these names and kinds, where any are given."""
    if groups is not None:
        columns = replace(columns, groups=as_groups(groups, columns.size))
    if names is not None:
        columns = replace(columns, names=as_names(names))
    if columns.names is not None and len(columns.names) != columns.size:
        raise ValueError(
            f"There are {len(columns.names)} feature_names for {columns.size} columns."
        )
    return columns


def _with_numbers_as_names(counts: Counts, wanted: Columns) -> Counts:
    """Take a data frame's columns 0, 1, 2 for names too, once one side has reordered them."""
    numbers = as_names(range(counts.shape[1]))
    names = counts.feature_names
    if names is None and wanted.names is not None and set(wanted.names) == set(numbers):
        counts.feature_names = numbers
    elif wanted.names is None and names is not None and set(names) == set(numbers):
        matrix = move_columns(counts.matrix, names.astype(int), len(names))
        return counts._with(matrix, Columns(len(names)))
    return counts


def _require_same_encoder(given: Recipe, wanted: Recipe, name: str) -> None:
    digests = {(recipe.encoder_rules or {}).get("digest") for recipe in (given, wanted)} - {None}
    if len(digests) > 1:
        raise ValueError(
            f"The embeddings of {name} are by {given.encoder!r}, whose files differ from those of "
            f"the model's encoder, {wanted.encoder!r}. Read the texts with like=."
        )


def in_model_columns(columns: Columns, X: Any, name: str) -> Counts:
    """Check one part of ``X``, and bring it into these columns."""
    if isinstance(X, Counts) and X.shape[1] < columns.size:  # the model may have been updated
        X = X._with_unknown()
    if isinstance(X, Counts) and X.embeddings is not None:
        _require_same_encoder(X._recipe, columns.recipe, name)
    X = as_pandas(X)
    counts = as_table(X, name, columns.recipe.variable)
    if columns.recipe.batch_column is not None and is_anndata(X):
        counts._metadata = X.obs
    if isinstance(X, pd.DataFrame):
        counts = _with_numbers_as_names(counts, columns)
    counts = in_columns(counts, name, columns)
    if counts.shape[1] != columns.size:
        raise ValueError(
            f"{name} has {counts.shape[1]} features, but DPFM is expecting {columns.size} features "
            "as input."
        )
    return counts


def _named_parts(X: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Each part of ``X``, with its name for messages."""
    if isinstance(X, str | os.PathLike):
        return shards.read_parts(X)
    if sources.is_dask_array(X):
        from dpfm._rows.partitions import delayed_blocks

        return ((block_name, block.compute()) for block_name, block in delayed_blocks(X).items())
    return sources.numbered_parts(X) if sources.is_streamed(X) else iter([(name, X)])


def new_parts(columns: Columns | None, X: Any, name: str = "X") -> Iterator[Counts]:
    """One pass over the rows in order, in these columns or else in those of the first part."""
    has_any = False
    for part_name, part in _named_parts(X, name):
        if part is X or sources.has_rows(part):
            has_any = True
            if columns is None:
                columns = as_table(part, part_name)._columns
            yield in_model_columns(columns, part, part_name)
    if not has_any:
        raise ValueError(f"{name} has no rows; an iterator may be spent.")


def all_rows(columns: Columns | None, X: Any, name: str = "X") -> Counts:
    """Join all of `new_parts`, for results that need the rows side by side."""
    parts = list(new_parts(columns, X, name))
    if len(parts) == 1:
        return parts[0]
    labels = [part.labels for part in parts if part.labels is not None]
    vectors = [part.embeddings for part in parts if part.embeddings is not None]
    whole = Counts(
        sparse.vstack([part.matrix for part in parts], format="csr"),
        row_names=joined_names([part.row_names for part in parts]),
        labels=np.concatenate(labels) if len(labels) == len(parts) else None,
        metadata=pd.concat([part.metadata for part in parts]),
        embeddings=np.vstack(vectors) if vectors else None,
    )
    return whole._with(whole.matrix, parts[0]._columns)


def joined_names(names: list[pd.Index | None]) -> pd.Index | None:
    """The rows' names of several parts, if all of those have names."""
    known = [index for index in names if index is not None]
    return known[0].append(known[1:]) if len(known) == len(names) else None
