"""How a batch joins its rows: as a mark, in one of some further columns."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._counts import Columns, Counts, as_names
from dpfm._data.column_types import is_missing
from dpfm._data.matching import as_text
from dpfm._multipliers import PRIOR
from dpfm._native import unmarked
from dpfm._utils.native import Array
from dpfm._utils.notes import listed, note, quoted

FEWEST_ROWS = 10  # of a batch that a model keeps; a smaller one's multipliers would show its rows


def batch_names(counts: Counts, column: str) -> Array:
    """Each row's."""
    if column not in counts.metadata:
        raise ValueError(
            f"There is no column {quoted(column)} of batches; the rows' metadata has "
            f"{listed(counts.metadata.columns, 12) or 'none'}. Or give them with batches=."
        )
    codes, values = pd.factorize(counts.metadata[column], use_na_sentinel=False)
    names = as_names(as_text(own).strip() for own in values)
    if (is_blank := np.array([is_missing(own) for own in names], bool)[codes]).any():
        raise ValueError(f"Row {quoted(counts.metadata.index[is_blank.argmax()])} has no batch.")
    return names[codes]


def marks(numbers: Array, n_batches: int) -> csr_array:
    return csr_array(sparse.eye_array(n_batches, format="csr", dtype=np.int64)[numbers])


def marked(matrix: csr_array, columns: Columns, counts: Counts) -> csr_array:
    """``matrix`` has tokens of the rows of ``counts``. A model's own batches come first."""
    if columns.batches is None:
        return matrix
    if (column := str(columns.recipe.batch_column)) in counts.metadata or (
        column := counts._recipe.batch_column or ""
    ):
        names = batch_names(counts, column)
        if len(new := np.setdiff1d(names, columns.batches)):
            note(
                f"The model has no multipliers for {listed(new)}, new or of under {FEWEST_ROWS} "
                "rows. They are estimated from these rows, so pass all of a batch's rows together."
            )
    else:
        names, new = np.full(len(counts), "", object), as_names([""])
        note(
            "The model has batches, but these rows name none, so they are taken for one new "
            "batch. Name theirs with batch_column= or batches=, as they are read."
        )
    every = pd.Index([*columns.batches, *new])
    own = marks(every.get_indexer(names), len(every)) * (np.diff(matrix.indptr) > 0)[:, None]
    (own := csr_array(own)).eliminate_zeros()
    return sparse.hstack([matrix, own], format="csr")


def marginal_multipliers(totals: Array) -> Array:
    """From batches' totals by column: how much commoner each column is in a batch than in all."""
    expected = np.outer(totals.sum(axis=1), totals.sum(axis=0) / totals.sum())
    return (PRIOR + totals) / (PRIOR + expected)


def divided(rows: csr_array, numbers: Array, multipliers: Array) -> csr_array:
    """Each row over the multipliers of the batch that has its number."""
    values = rows.data / multipliers[numbers[rows.tocoo().row], rows.indices]
    return csr_array((values, rows.indices, rows.indptr), rows.shape)


def levelled(matrix: csr_array, n_columns: int) -> csr_array:
    """Marked rows, divided by their batches' marginal multipliers."""
    rows, numbers = unmarked(matrix, n_columns)
    totals = (matrix[:, n_columns:].T @ rows).toarray()
    return divided(rows, numbers, marginal_multipliers(totals))
