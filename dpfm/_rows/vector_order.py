"""Noticing embeddings that do not belong to their rows.

Rows that share their rarer words have close vectors. If such rows' vectors are no closer than any
two, the vectors are probably in another order. That holds only if the words say enough, which shows
in whether rows that share one half of the columns share the other half too.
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
    matrix = matrix[rows]
    ranks = _ranks_of_like_rows(_word_cosines(matrix), _vector_cosines(vectors[rows]))
    rows, ranks = rows[~np.isnan(ranks)], ranks[~np.isnan(ranks)]
    n_stretches = int(np.clip(len(rows) // _STRETCH_ROWS, 1, _MOST_STRETCHES))
    stretches = np.array_split(np.arange(len(rows)), n_stretches)
    unrelated = [stretch for stretch in stretches if _is_chance(ranks[stretch])]
    if unrelated and _words_say_enough(matrix):
        where = (
            "" if len(unrelated) == n_stretches else f" from about row {rows[unrelated[0][0]]:,}"
        )
        note(
            f"The embeddings seem to be in another order than the rows{where}: rows with like "
            "words have no closer vectors than any others. Give them in the rows' order, or in "
            "a table with the rows' ids."
        )


def _margin(ranks: Array) -> float:
    """How far the mean of so many uniform ranks may stray."""
    return float(_STANDARD_ERRORS * np.sqrt(1 / 12 / len(ranks)))


def _is_chance(ranks: Array) -> bool:
    """Whether the ranks may be those of chance, and cannot be those of vectors in order."""
    if not len(ranks):
        return False
    return bool(ranks.mean() < min(_BY_CHANCE + _margin(ranks), _IF_IN_ORDER - _margin(ranks)))


def _words_say_enough(matrix: csr_array) -> bool:
    """Whether the rows that are alike in every second column are alike in the others too."""
    even, odd = _word_cosines(matrix[:, ::2]), _word_cosines(matrix[:, 1::2])
    ranks = np.append(_ranks_of_like_rows(even, odd), _ranks_of_like_rows(odd, even))
    ranks = ranks[~np.isnan(ranks)]
    return len(ranks) > 0 and bool(ranks.mean() > _BY_CHANCE + _margin(ranks))


def _word_cosines(matrix: csr_array) -> Array:
    n_rows_with = np.bincount(matrix.indices, minlength=matrix.shape[1])
    words = token_weights(matrix, inverse_frequencies(n_rows_with, matrix.shape[0]), 0.5)
    cosines: Array = (words @ words.T).toarray()
    np.fill_diagonal(cosines, 0)
    return cosines


def _vector_cosines(vectors: Array) -> Array:
    points = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)
    points = points - points.mean(axis=0)
    points /= np.linalg.norm(points, axis=1, keepdims=True).clip(1e-30)
    with one_blas_thread():
        return points @ points.T


def _ranks_of_like_rows(choosing: Array, judging: Array) -> Array:
    """For each row, the part of all rows that ``judging`` puts behind its likest by ``choosing``.

    Both are tables of cosines. The rank is NaN for a row that is no more like any other than like
    most.
    """
    with_likest = judging[np.arange(len(judging)), choosing.argmax(axis=1), None]
    ranks = ((judging < with_likest).mean(axis=1) + (judging <= with_likest).mean(axis=1)) / 2
    leads = choosing.max(axis=1) - np.median(choosing, axis=1)
    return np.where(leads > _LEAST_LEAD, ranks, np.nan)
