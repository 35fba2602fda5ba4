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
from dpfm._rows.matching import as_text, group_key, trimmed
from dpfm._rows.suppliers import FEWEST_SUPPLIERS, amounts_by_supplier
from dpfm._support.arrays import Array
from dpfm._support.notes import listed, note, quoted

_UNNAMED = ""  # the batch of rows that name none. It is never kept.


@dataclass(frozen=True, eq=False)
class RowBatches:
    """The batches of some rows. A model's own come first, and last those too small to keep."""

    numbers: Array  # each row's
    names: Array  # each batch's
    sizes: Array  # each batch's rows, with those that the model has seen before
    n_tokens: Array  # likewise
    n_kept: int
    is_swamped: Array  # whether one of these rows' suppliers has most of a batch's tokens

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.numbers.data).hexdigest()

    def kept(self, multipliers: Array, earlier: Batches | None = None) -> Batches:
        """What a model keeps of these batches, given the multipliers of all.

        An ``earlier`` batch stays as it was if these rows have none of it, or if one swamps it.
        """
        kept = slice(self.n_kept)
        multipliers, n_tokens = multipliers[kept].copy(), self.n_tokens[kept].copy()
        if earlier is not None:
            is_absent = np.bincount(self.numbers, minlength=len(self.names)) == 0
            stays = np.flatnonzero((is_absent | self.is_swamped)[: len(earlier.names)])
            multipliers[stays] = earlier.multipliers[stays]
            n_tokens[stays] = earlier.n_tokens[stays]
        return Batches(self.names[kept], self.sizes[kept], n_tokens, multipliers)


def batch_names(counts: Counts, column: str) -> Array:
    """The name of each row's batch, from this column of the metadata."""
    if column not in counts.metadata:
        raise ValueError(
            f"There is no column {quoted(column)} of batches; the rows' metadata has "
            f"{listed(counts.metadata.columns, 12) or 'none'}. Or give them with batches=."
        )
    codes, values = pd.factorize(counts.metadata[column], use_na_sentinel=False)
    names = as_names(trimmed(as_text(value)) for value in values)
    is_blank = np.array([is_missing(name) for name in names], bool)[codes]
    if is_blank.any():
        raise ValueError(f"Row {quoted(counts.metadata.index[is_blank.argmax()])} has no batch.")
    return names[codes]


def new_batch_names(counts: Counts, recipe: Recipe) -> Array:
    """The name of each new row's batch, for a model with batches that was read by this recipe."""
    column = counts._recipe.batch_column
    if column is None and recipe.batch_column in counts.metadata:
        column = recipe.batch_column
    if column is not None:
        return batch_names(counts, column)
    note(
        "The model has batches, but these rows name none, so they are taken for one new "
        "batch. Name theirs with batch_column= or batches=, as they are read."
    )
    return np.full(len(counts), _UNNAMED, object)


def in_one_spelling(row_names: Array, known: Array) -> Array:
    """The rows' batches, each under its ``known`` name, or else under its commonest spelling."""
    codes, spellings = pd.factorize(row_names)
    uses = np.bincount(codes, minlength=len(spellings))
    by_key: dict[str, str] = {}
    for name in (*known, *(spellings[np.lexsort([spellings, -uses])])):
        by_key.setdefault(group_key(name), name)
    exact = set(known)  # of which an earlier release may have kept two spellings
    return as_names(name if name in exact else by_key[group_key(name)] for name in spellings)[codes]


def number_batches(
    row_names: Array, lengths: Array, texts: Array | None = None, earlier: Batches | None = None
) -> RowBatches:
    """Number the batches with these names, after the ``earlier`` ones of a model.

    A new batch is kept only if it has enough suppliers, and none of them has most of its tokens.
    Else its multipliers would show their counts.
    """
    known = as_names([]) if earlier is None else earlier.names
    row_names = in_one_spelling(row_names, known)
    names = np.concatenate([known, np.unique(row_names[~pd.Index(row_names).isin(known)])])
    numbers = pd.Index(names).get_indexer(row_names)
    sizes = np.bincount(numbers, minlength=len(names))
    n_tokens = np.bincount(numbers, lengths, len(names))
    if earlier is not None:
        sizes[: len(known)] += earlier.sizes
        n_tokens[: len(known)] += earlier.n_tokens
    suppliers = np.arange(len(numbers)) if texts is None else texts
    supplies = amounts_by_supplier(numbers, suppliers, lengths).groupby(level=0)
    largest, n_suppliers = supplies.agg(["max", "size"]).reindex(range(len(names))).to_numpy().T
    is_swamped = 2 * largest > n_tokens
    is_kept = (n_suppliers >= FEWEST_SUPPLIERS) & ~is_swamped & (names != _UNNAMED)
    is_kept[: len(known)] = True
    order = np.argsort(~is_kept, kind="stable")
    return RowBatches(
        numbers=np.argsort(order)[numbers],
        names=names[order],
        sizes=sizes[order],
        n_tokens=n_tokens[order],
        n_kept=int(is_kept.sum()),
        is_swamped=is_swamped[order],
    )


def report_swamped(batches: RowBatches) -> None:
    """Name the batches that have rows enough to be kept, but of which one supplier has most."""
    is_notable = batches.is_swamped & (batches.sizes >= FEWEST_SUPPLIERS)
    names = batches.names[is_notable & (batches.names != _UNNAMED)]
    if len(names):
        note(
            f"One row or text has most of the counts in the batch {listed(names)}, and the batch's "
            "multipliers could give it back. So the model keeps none that are made from these rows."
        )


def report_new_batches(batches: RowBatches, model: Batches) -> None:
    """Say that results for these rows rest on multipliers that are estimated from them."""
    new = sorted(name for name in batches.names[len(model.names) :] if name != _UNNAMED)
    if new:
        note(
            f"The model has no multipliers for {listed(new)}: new, or with too few rows to hide "
            "any one. They are estimated from these rows, so pass all of a batch's rows at once."
        )
