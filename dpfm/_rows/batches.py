"""Which batch each row is in."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpfm._model.columns import as_names
from dpfm._model.multipliers import Batches
from dpfm._model.recipe import Recipe
from dpfm._rows.column_types import is_missing
from dpfm._rows.counts import Counts
from dpfm._rows.matching import as_text
from dpfm._support.arrays import Array
from dpfm._support.notes import listed, note, quoted

FEWEST_ROWS = 10  # of a batch that a model keeps; a smaller one's multipliers would show its rows
_UNNAMED = ""  # the batch of rows that name none. It is never kept.


@dataclass(frozen=True, eq=False)
class RowBatches:
    """The batches of some rows. A model's own come first, and last those too small to keep."""

    numbers: Array  # each row's
    names: Array  # each batch's
    sizes: Array  # each batch's rows, with those that the model has seen before
    n_kept: int

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.numbers.data).hexdigest()

    def kept(self, multipliers: Array) -> Batches:
        """What a model keeps of these batches, given the multipliers of all."""
        kept = slice(self.n_kept)
        return Batches(self.names[kept], self.sizes[kept], multipliers[kept].copy())


def batch_names(counts: Counts, column: str) -> Array:
    """The name of each row's batch, from this column of the metadata."""
    if column not in counts.metadata:
        raise ValueError(
            f"There is no column {quoted(column)} of batches; the rows' metadata has "
            f"{listed(counts.metadata.columns, 12) or 'none'}. Or give them with batches=."
        )
    codes, values = pd.factorize(counts.metadata[column], use_na_sentinel=False)
    names = as_names(as_text(value).strip() for value in values)
    is_blank = np.array([is_missing(name) for name in names], bool)[codes]
    if is_blank.any():
        raise ValueError(f"Row {quoted(counts.metadata.index[is_blank.argmax()])} has no batch.")
    return names[codes]


def new_batch_names(counts: Counts, recipe: Recipe) -> Array:
    """The name of each new row's batch, for a model with batches that was read by this recipe."""
    column = recipe.batch_column
    if column not in counts.metadata:
        column = counts._recipe.batch_column
    if column is not None:
        return batch_names(counts, column)
    note(
        "The model has batches, but these rows name none, so they are taken for one new "
        "batch. Name theirs with batch_column= or batches=, as they are read."
    )
    return np.full(len(counts), _UNNAMED, object)


def number_batches(row_names: Array, earlier: Batches | None = None) -> RowBatches:
    """Number the batches with these names, after the ``earlier`` ones of a model."""
    known = as_names([]) if earlier is None else earlier.names
    new, new_sizes = np.unique(row_names[~pd.Index(row_names).isin(known)], return_counts=True)
    is_kept = (new_sizes >= FEWEST_ROWS) & (new != _UNNAMED)
    names = np.concatenate([known, new[is_kept], new[~is_kept]])
    numbers = pd.Index(names).get_indexer(row_names)
    sizes = np.bincount(numbers, minlength=len(names))
    if earlier is not None:
        sizes[: len(known)] += earlier.sizes
    return RowBatches(numbers, names, sizes, len(known) + int(is_kept.sum()))


def report_new_batches(batches: RowBatches, model: Batches) -> None:
    """Say that results for these rows rest on multipliers that are estimated from them."""
    new = sorted(name for name in batches.names[len(model.names) :] if name != _UNNAMED)
    if new:
        note(
            f"The model has no multipliers for {listed(new)}, new or of under {FEWEST_ROWS} "
            "rows. They are estimated from these rows, so pass all of a batch's rows together."
        )
