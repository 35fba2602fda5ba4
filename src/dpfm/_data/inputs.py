"""Opening whatever a user passes as X: as a source to fit, or as new rows in a model's columns."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._counts import Columns, Counts, as_groups, as_names, as_pandas, as_table, is_anndata
from dpfm._data import shards, sources
from dpfm._data.batches import marked
from dpfm._data.matching import in_columns, move_columns
from dpfm._data.vector_block import with_vectors
from dpfm._model import Structure
from dpfm._utils.native import Array
from dpfm._utils.notes import note


def open_source(X: Any, total_samples: int | None, client: Any) -> sources.Source:
    if client is not None or sources.is_dask_array(X):
        from dpfm._data.partitions import ClusterSource, Partitions

        return ClusterSource(Partitions.of(X, client))
    if isinstance(X, str | os.PathLike):
        return sources.ShardFolder(X)
    is_whole = not sources.is_streamed(X)
    return sources.InMemory(as_table(X)) if is_whole else sources.Batches(X, total_samples)


def named(columns: Columns, names: Any, groups: Any = None) -> Columns:
    if groups is not None:
        columns = replace(columns, groups=as_groups(groups, columns.size))
    if names is not None:
        columns = replace(columns, names=as_names(names))
    if columns.names is not None and len(columns.names) != columns.size:
        raise ValueError(
            f"There are {len(columns.names)} feature_names for {columns.size} columns."
        )
    return columns


def _in_columns(columns: Columns, X: Any, name: str = "X") -> Counts:
    if isinstance(X, Counts) and X.shape[1] < columns.size:  # the model may have been updated
        X = X._with_unknown()
    counts = as_table(X := as_pandas(X), name, columns.recipe.variable)
    if columns.batches is not None and is_anndata(X):
        counts._metadata = X.obs
    if isinstance(X, pd.DataFrame):  # pandas's 0, 1, 2 are names too, once one side reorders them
        numbers, given = as_names(range(counts.shape[1])), counts.feature_names
        if given is None and columns.names is not None and set(columns.names) == set(numbers):
            counts.feature_names = numbers
        elif columns.names is None and given is not None and set(given) == set(numbers):
            counts = counts._with(
                move_columns(counts.matrix, given.astype(int), len(given)), Columns(len(given))
            )
    counts = in_columns(counts, name, columns)
    if counts.shape[1] != columns.size:
        raise ValueError(
            f"{name} has {counts.shape[1]} features, but DPFM is expecting {columns.size} features "
            "as input."
        )
    return counts


def _parts(X: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(X, str | os.PathLike):
        return shards.read_parts(X)
    if sources.is_dask_array(X):
        from dpfm._data.partitions import delayed_blocks

        return ((own, block.compute()) for own, block in delayed_blocks(X).items())
    return sources.numbered_batches(X) if sources.is_streamed(X) else iter([(name, X)])


def new_parts(columns: Columns | None, X: Any, name: str = "X") -> Iterator[Counts]:
    """One pass over the rows in order, in these columns or else in those of the first part."""
    found = False
    for part_name, part in _parts(X, name):
        if part is X or getattr(part, "shape", (1,))[0]:
            found = True
            columns = columns or as_table(part, part_name)._columns
            yield _in_columns(columns, part, part_name)
    if not found:
        raise ValueError(f"{name} has no rows; an iterator may be spent.")


def all_rows(columns: Columns | None, X: Any, name: str = "X") -> Counts:
    """For results that need the rows side by side."""
    first, *rest = parts = list(new_parts(columns, X, name))
    if not rest:
        return first
    matrix = sparse.vstack([part.matrix for part in parts], format="csr")
    metadata = pd.concat([part.metadata for part in parts])
    names = _joined([part.row_names for part in parts])
    vectors = [part.embeddings for part in parts if part.embeddings is not None]
    whole = Counts(
        matrix, None, names, None, metadata, embeddings=np.vstack(vectors) if vectors else None
    )
    return whole._with(matrix, first._columns)


def _joined(names: list[pd.Index | None]) -> pd.Index | None:
    known = [index for index in names if index is not None]
    return known[0].append(known[1:]) if len(known) == len(names) else None


def for_rows(
    columns: Columns,
    X: Any,
    compute: Callable[[csr_array], Array],
    structure: Structure | None = None,
) -> tuple[Array, pd.Index | None]:
    """A result for each row, and the rows' names, from a matrix or from its parts.

    Given a model's ``structure``, the rows' embeddings count too.
    """
    results, names, n_empty = [], [], 0
    for part in new_parts(columns, X):
        matrix = part.matrix if structure is None else with_vectors(structure, part)
        results.append(compute(marked(matrix, columns, part)))
        names.append(part.row_names)
        n_empty += int((np.diff(matrix.indptr) == 0).sum())
    if n_empty:
        rows = "1 row is empty and gets" if n_empty == 1 else f"{n_empty} rows are empty and get"
        note(f"{rows} the corpus's mean shares.")
    if len(results) == 1:
        return results[0], names[0]
    return np.vstack(results), _joined(names)
