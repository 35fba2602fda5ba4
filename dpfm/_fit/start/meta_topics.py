"""Starting the upper layers, from the way in which rows use the topics together.

From noise, meta-topics grow into copies of each other, and each keeps a part of every common topic.
So they begin by the topics' rotation, and a least-squares factorisation then gives a common topic a
factor of its own. Sampling stays in that arrangement.
"""

import numpy as np
from scipy.sparse import csr_array
from sklearn.decomposition import non_negative_factorization

from dpfm._fit.signal import find_signal
from dpfm._fit.start.rotation import Directions
from dpfm._model.structure import as_shares
from dpfm._support.arrays import Array
from dpfm._support.blas import one_blas_thread

_MOST_CELLS = 1_500_000  # rows by factors, of the rows that are looked at
_LEAST_SHARE = 0.01  # of a row; a smaller one is no sign that the row has the factor
_ROUNDS = 20  # of the factorisation


def _first_rows(by_row: Array) -> Array:
    return by_row[: _MOST_CELLS // max(128, by_row.shape[1])]


def count_groups(by_row: Array, most: int, threads: int) -> int:
    """The number of groups that rows show among some factors, by the survey's test."""
    counts = csr_array(np.floor(_first_rows(by_row) + 0.5))
    return min(most, find_signal(counts, np.zeros(counts.shape[1], int), most, threads).n_topics)


def find_groups(by_row: Array, n_groups: int, key: int, threads: int) -> tuple[Array, Array]:
    """Each factor's part in each of at most so many groups, and the rows' counts of the groups."""
    by_row = _first_rows(by_row[by_row.any(axis=1)])
    shares = as_shares(by_row).astype(np.float32)
    is_notable = shares > _LEAST_SHARE * shares.max(axis=1, keepdims=True)
    roots, blocks = np.sqrt(shares), np.zeros(shares.shape[1], np.uint8)
    directions = Directions(
        csr_array(roots * is_notable), blocks, np.ones(len(blocks)), n_groups, None, key, threads
    )
    uses = np.sqrt(directions.memberships(n_groups, threads))
    with one_blas_thread():
        weights = uses.T @ roots / (uses**2).sum(axis=0).clip(1e-20)[:, None]
        uses, weights, _ = non_negative_factorization(
            roots, uses, weights, len(weights), init="custom", tol=0, max_iter=_ROUNDS
        )
    amounts = weights.T * uses.sum(axis=0)
    parts = as_shares(amounts[:, amounts.any(axis=0)])
    return parts, np.einsum("nk,kg->ng", by_row, parts.astype(np.float32))
