"""Rows as unit vectors of damped counts times inverse document frequencies."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import boxcox

from dpfm._support.arrays import Array


def inverse_frequencies(n_rows_with: Array, n_rows: int) -> Array:
    """Each column's idf, from the number of rows that have it."""
    return 1 + np.log((1 + n_rows) / (1 + n_rows_with))


def damped_counts(matrix: csr_array, power: float) -> csr_array:
    """Each count as 1 + log(count) at a power of 0, and as itself at 1. Those below 1 stay."""
    damped = np.minimum(matrix.data, 1) + boxcox(np.maximum(matrix.data, 1.0), power)
    return csr_array((damped, matrix.indices, matrix.indptr), matrix.shape)


def token_weights(matrix: csr_array, idf: Array, power: float) -> csr_array:
    """Each row's tf-idf, as a unit vector."""
    weights = damped_counts(matrix, power).data * idf[matrix.indices]
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    weights /= np.sqrt(np.bincount(rows, weights**2).clip(1e-300))[rows]
    return csr_array((weights, matrix.indices, matrix.indptr), matrix.shape)
