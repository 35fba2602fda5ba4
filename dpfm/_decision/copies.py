"""Finding the rows that repeat others, exactly or nearly. A copy cannot test its original."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtr

from dpfm._decision.evidence import token_weights
from dpfm._support.arrays import Array

_BUCKETS, _DIRECTIONS = 4093, 128  # of a row's random sketch
_ROUNDS, _BITS = 48, 24  # how often rows are sorted by their sketches, and by how many signs
_LEAST_COSINE = 0.5  # of two sketches, for their rows to be compared
_MOST_DISTANCE = 0.5  # between copies, where 1 is that of two samples from one distribution
_CHUNK_PAIRS = 4096


def copy_groups(matrix: csr_array, idf: Array, rng: np.random.Generator) -> Array:
    """For each row, the first one that it is a copy of, which may be itself.

    A group of more than the root of the number of rows is a common kind of row, which new data will
    have too. Its rows count as independent.
    """
    n_rows = matrix.shape[0]
    idf = idf[: matrix.shape[1]]
    distinctive = np.flatnonzero(_is_distinctive(matrix, idf, n_rows))
    if len(distinctive) == 0:
        return np.arange(n_rows)
    pairs = distinctive[_alike_pairs(matrix[distinctive], idf, rng)]
    are_copies = np.zeros(pairs.shape[1], bool)
    for begin in range(0, pairs.shape[1], _CHUNK_PAIRS):
        chunk = slice(begin, begin + _CHUNK_PAIRS)
        left, right = (matrix[rows].astype(float) for rows in pairs[:, chunk])
        are_copies[chunk] = _are_copies(left, right, idf, n_rows)
    graph = csr_array((np.ones(are_copies.sum()), tuple(pairs[:, are_copies])), (n_rows, n_rows))
    groups = connected_components(graph, directed=False)[1]
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    return np.where(sizes[groups] ** 2 <= n_rows, firsts[groups], np.arange(n_rows))


def with_texts(groups: Array, texts: Array) -> Array:
    """For each passage, the first of its text, or of the texts that are mostly copies of it."""
    _, firsts, texts, sizes = np.unique(
        texts, return_index=True, return_inverse=True, return_counts=True
    )
    copied_parts = csr_array((1 / sizes[texts], (texts, texts[groups])), (len(sizes), len(sizes)))
    text_groups = connected_components(copied_parts > 0.5, directed=False)[1]
    first_texts = np.unique(text_groups, return_index=True)[1]
    return firsts[first_texts[text_groups[texts]]]


def _is_distinctive(matrix: csr_array, idf: Array, n_rows: int) -> Array:
    """Whether chance is unlikely to give each row twice among ``n_rows``, as it does short ones.

    Repeats of a column add little, since tokens come in bursts.
    """
    surprises = idf[matrix.indices] - 1 + np.log(matrix.data, dtype=float) / 2
    totals = csr_array((surprises, matrix.indices, matrix.indptr), matrix.shape).sum(axis=1)
    return totals > 2 * np.log(n_rows)


def _alike_pairs(matrix: csr_array, idf: Array, rng: np.random.Generator) -> Array:
    """The pairs of rows that fall side by side when sorted by the signs of random projections."""
    tokens = token_weights(matrix, idf, 0.5)
    shape = matrix.shape[0], _BUCKETS
    folded = csr_array((tokens.data, tokens.indices % _BUCKETS, tokens.indptr), shape)
    sketches = np.float32(folded @ rng.normal(size=(_BUCKETS, _DIRECTIONS)))
    sketches -= sketches.mean(axis=0)
    sketches /= np.linalg.norm(sketches, axis=1, keepdims=True) + 1e-30
    pairs = []
    for _ in range(_ROUNDS):
        signs = sketches[:, rng.permutation(_DIRECTIONS)[:_BITS]] > 0
        order = np.argsort(signs @ (1 << np.arange(_BITS)), kind="stable")
        in_order = sketches[order]
        is_close = np.einsum("nd,nd->n", in_order[:-1], in_order[1:]) > _LEAST_COSINE
        pairs.append(np.sort([order[:-1], order[1:]], axis=0)[:, is_close])
    return np.unique(np.hstack(pairs), axis=1)


def _are_copies(left: csr_array, right: csr_array, idf: Array, n_rows: int) -> Array:
    """Whether each row on the left is closer to the one on the right than chance would make it.

    Pearson's chi-square of two independent rows is at least about their number of columns.
    """
    both = left + right
    ratios = np.sqrt((right.sum(axis=1) / left.sum(axis=1))[:, None])
    distances = ((left * ratios - right / ratios).power(2) * both.power(-1.0)).sum(axis=1)
    n_columns = np.diff(both.indptr)
    shared = left.minimum(right)
    # How unlikely chance is to give two rows these columns, and then counts as close as theirs.
    surprises = shared.sign() @ (idf - 1) - np.log(chdtr(n_columns, distances) + 1e-300)
    is_close = (distances < _MOST_DISTANCE * n_columns) & (surprises > 2 * np.log(n_rows))
    return is_close & _is_distinctive(shared, idf, n_rows)
