"""The suppliers that repeat another exactly. Together they would give it back, so they are one."""

import numpy as np
import pandas as pd

from dpfm._model.native import row_hashes
from dpfm._rows.near_copies import is_distinctive
from dpfm._rows.rows import Rows
from dpfm._rows.suppliers import supplier_numbers, supplier_sums
from dpfm._rows.tf_idf import inverse_frequencies


def find_copies(rows: Rows, n_corpus_rows: int) -> pd.Series | None:
    """By their numbers, a label for the rows of each group of copies; or None if there is none.

    Rows that chance could give twice are no copies. Nor are those of a common kind: a group of more
    than the root of the number of rows, or any group if most rows are in one.
    """
    suppliers = supplier_numbers(rows, by_text=True)
    matrix = supplier_sums(rows.matrix, suppliers).sorted_indices()
    _, groups, sizes = np.unique(row_hashes(matrix), return_inverse=True, return_counts=True)
    is_copy = sizes[groups] > 1
    if not 0 < is_copy.sum() < len(is_copy) / 2:
        return None
    n_rows_with = np.bincount(matrix.indices, minlength=matrix.shape[1])
    is_copy &= is_distinctive(matrix, inverse_frequencies(n_rows_with, len(groups)), n_corpus_rows)
    is_copy &= sizes[groups] ** 2 <= n_corpus_rows
    return pd.Series(groups[suppliers], rows.numbers)[is_copy[suppliers]]
