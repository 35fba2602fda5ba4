"""Weighing rows down, by leaving out an even part of their tokens."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._support.arrays import GOLDEN, Array


class Thinning(NamedTuple):
    """The rows of a corpus that are weighed down, and the part of its tokens that each keeps."""

    numbers: Array
    kept_parts: Array

    def of_rows(self, numbers: Array) -> Array:
        """The part that each of these rows keeps, which is 1 for most."""
        return pd.Series(self.kept_parts, self.numbers).reindex(numbers, fill_value=1).to_numpy()


def thinned_evenly(matrix: csr_array, kept_parts: Array, numbers: Array) -> csr_array:
    """Keep tokens at even steps through each row. Its number says where the first step falls."""
    if (kept_parts == 1).all():
        return matrix
    matrix = matrix.copy()
    for row in np.flatnonzero(kept_parts < 1):
        counts = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        kept_so_far = np.floor(kept_parts[row] * counts.cumsum() + numbers[row] * GOLDEN % 1)
        counts[:] = np.diff(kept_so_far, prepend=0)
    matrix.eliminate_zeros()
    return matrix
