"""Noticing embeddings that do not belong to their rows.

Rows that share their rarer words have close vectors. If such rows' vectors are no closer than any
two, the vectors are probably in another order.
"""

import numpy as np
from scipy.sparse import csr_array

from dpfm._rows.tf_idf import inverse_frequencies, token_weights
from dpfm._support.arrays import Array
from dpfm._support.blas import one_blas_thread
from dpfm._support.notes import note

_MOST_ROWS = 1000  # that are looked at, evenly spread
_MOST_STRETCHES, _STRETCH_ROWS = 4, 100  # a slip may begin halfway, so stretches are judged apart
# The part of all pairs of rows whose vectors are further apart than those of rows with like words
_BY_CHANCE, _IF_IN_ORDER = 0.5, 0.7
_STANDARD_ERRORS = 3
_LEAST_LEAD = 0.01  # a cosine


def report_unrelated_vectors(matrix: csr_array, vectors: Array) -> None:
    """Warn if the vectors of all rows, or of a stretch of them, do not follow the counts."""
    usable = np.flatnonzero(vectors.any(axis=1) & (np.diff(matrix.indptr) > 0))
    rows = usable[:: 1 + len(usable) // (_MOST_ROWS + 1)]
    if len(rows) < 2:
        return
    ranks = _ranks_of_like_rows(matrix[rows], vectors[rows])
    rows, ranks = rows[~np.isnan(ranks)], ranks[~np.isnan(ranks)]
    n_stretches = int(np.clip(len(rows) // _STRETCH_ROWS, 1, _MOST_STRETCHES))
    stretches = np.array_split(np.arange(len(rows)), n_stretches)
    unrelated = [stretch for stretch in stretches if _is_chance(ranks[stretch])]
    if unrelated:
        where = (
            "" if len(unrelated) == n_stretches else f" from about row {rows[unrelated[0][0]]:,}"
        )
        note(
            f"The embeddings seem to be in another order than the rows{where}: rows with like "
            "words have no closer vectors than any others. Give them in the rows' order, or in "
            "a table with the rows' ids."
        )


def _is_chance(ranks: Array) -> bool:
    """Whether the ranks may be those of chance, and cannot be those of vectors in order."""
    if not len(ranks):
        return False
    margin = _STANDARD_ERRORS * np.sqrt(1 / 12 / len(ranks))  # that of uniform ranks
    return bool(ranks.mean() < min(_BY_CHANCE + margin, _IF_IN_ORDER - margin))


def _ranks_of_like_rows(matrix: csr_array, vectors: Array) -> Array:
    """For each row, the part of the others whose vectors are further than that of its likest row.

    It is NaN for a row that is no more like any other row than like most.
    """
    n_rows_with = np.bincount(matrix.indices, minlength=matrix.shape[1])
    words = token_weights(matrix, inverse_frequencies(n_rows_with, matrix.shape[0]), 0.5)
    word_cosines = (words @ words.T).toarray()
    np.fill_diagonal(word_cosines, 0)
    points = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)
    points = points - points.mean(axis=0)
    points /= np.linalg.norm(points, axis=1, keepdims=True).clip(1e-30)
    with one_blas_thread():
        cosines = points @ points.T
    with_likest = cosines[np.arange(len(points)), word_cosines.argmax(axis=1), None]
    ranks = ((cosines <= with_likest).sum(axis=1) - 0.5) / (len(points) - 1)
    leads = word_cosines.max(axis=1) - np.median(word_cosines, axis=1)
    return np.where(leads > _LEAST_LEAD, ranks, np.nan)
