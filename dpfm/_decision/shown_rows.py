"""Which labelled rows the direct weights may learn from. Those of a class can give its rows back.

Any other row still teaches the topics' weights.
"""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._rows.suppliers import FEWEST_SUPPLIERS
from dpfm._support.arrays import Array
from dpfm._support.notes import listed, note


def rows_to_show(
    codes: Array, suppliers: Array, worth: Array, shown_before: Array, n_rows: int
) -> Array:
    """Whether each row is shown. ``n_rows`` is the size of the whole corpus.

    A supplier's rows are shown until they are worth as much as all others of their class, which
    include those that were ``shown_before``.
    """
    if n_rows < FEWEST_SUPPLIERS:
        return np.ones(len(codes), bool)
    worth = np.where(codes >= 0, worth, 0)
    codes = codes.clip(0)
    by_supplier = pd.Series(worth, dtype=float).groupby([codes, suppliers])
    totals = shown_before + np.bincount(codes, worth, len(shown_before))
    others = totals[codes] - by_supplier.transform("sum").to_numpy()
    return by_supplier.cumsum().to_numpy() <= others + 1e-3


def report_unshown(codes: Array, is_shown: Array, classes: Array) -> None:
    """Say which classes have rows of which none is shown."""
    unshown = np.setdiff1d(codes[codes >= 0], codes[is_shown])
    if len(unshown):
        note(
            f"Only one row or text has the class {listed(classes[unshown])}, and direct weights "
            "would give it back. So such a class is learnt from the topics alone."
        )


def only_shown(matrix: csr_array, is_shown: Array) -> csr_array:
    """The matrix, with the other rows empty."""
    if is_shown.all():
        return matrix
    shown = csr_array(matrix * is_shown[:, None])
    shown.eliminate_zeros()
    return shown
