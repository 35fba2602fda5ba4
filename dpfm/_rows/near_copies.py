"""Finding the rows that repeat others, exactly or nearly. A copy cannot test its original."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtr

from dpfm._rows.rows import Rows
from dpfm._rows.tf_idf import inverse_frequencies, token_weights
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
    distinctive = np.flatnonzero(is_distinctive(matrix, idf, n_rows))
    if len(distinctive) == 0:
        return np.arange(n_rows)
    pairs, closeness = _alike_pairs(matrix[distinctive], idf, rng)
    pairs = _copies_among(distinctive[pairs[:, np.argsort(-closeness, kind="stable")]], matrix, idf)
    graph = csr_array((np.ones(pairs.shape[1]), tuple(pairs)), (n_rows, n_rows))
    groups = connected_components(graph, directed=False)[1]
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    return np.where(sizes[groups] ** 2 <= n_rows, firsts[groups], np.arange(n_rows))


def without_copies(rows: Rows) -> tuple[Rows, Array]:
    """The first row of each group of copies, and a number for each one's group of passages."""
    n_rows_with = np.bincount(rows.matrix.indices, minlength=rows.matrix.shape[1])
    idf = inverse_frequencies(n_rows_with, rows.size)
    originals = copy_groups(rows.matrix, idf, np.random.default_rng(0))
    is_original = originals == np.arange(rows.size)
    groups = originals if rows.texts is None else with_texts(originals, rows.texts)
    return rows[is_original], groups[is_original]


def with_texts(groups: Array, texts: Array) -> Array:
    """For each passage, the first of its text, or of the texts that are mostly copies of it."""
    _, firsts, texts, sizes = np.unique(
        texts, return_index=True, return_inverse=True, return_counts=True
    )
    copied_parts = csr_array((1 / sizes[texts], (texts, texts[groups])), (len(sizes), len(sizes)))
    text_groups = connected_components(copied_parts > 0.5, directed=False)[1]
    first_texts = np.unique(text_groups, return_index=True)[1]
    return firsts[first_texts[text_groups[texts]]]


def is_distinctive(matrix: csr_array, idf: Array, n_rows: int) -> Array:
    """Whether chance is unlikely to give each row twice among ``n_rows``, as it does short ones.

    Repeats of a column add little, since tokens come in bursts.
    """
    surprises = idf[matrix.indices] - 1 + np.log(matrix.data, dtype=float) / 2
    totals = csr_array((surprises, matrix.indices, matrix.indptr), matrix.shape).sum(axis=1)
    return totals > 2 * np.log(n_rows)


def _alike_pairs(matrix: csr_array, idf: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The pairs of rows that fall side by side when sorted by the signs of random projections.

    The second result has the cosine of each pair's projections.
    """
    tokens = token_weights(matrix, idf, 0.5)
    shape = matrix.shape[0], _BUCKETS
    folded = csr_array((tokens.data, tokens.indices % _BUCKETS, tokens.indptr), shape)
    sketches = np.float32(folded @ rng.normal(size=(_BUCKETS, _DIRECTIONS)))
    sketches -= sketches.mean(axis=0)
    sketches /= np.linalg.norm(sketches, axis=1, keepdims=True) + 1e-30
    pairs, cosines = [], []
    signs = np.ascontiguousarray(sketches.T > 0)
    for _ in range(_ROUNDS):
        chosen_signs = signs[rng.permutation(_DIRECTIONS)[:_BITS]]
        order = np.lexsort(np.packbits(chosen_signs, axis=0, bitorder="little"))
        in_order = sketches[order]
        of_neighbours = np.einsum("nd,nd->n", in_order[:-1], in_order[1:])
        is_close = of_neighbours > _LEAST_COSINE
        cosines.append(of_neighbours[is_close])
        pairs.append(np.sort([order[:-1], order[1:]], axis=0)[:, is_close])
    all_pairs = np.hstack(pairs)
    distinct = np.unique(all_pairs[0] * matrix.shape[0] + all_pairs[1], return_index=True)[1]
    return all_pairs[:, distinct], np.concatenate(cosines)[distinct]


def _copies_among(candidates: Array, matrix: csr_array, idf: Array) -> Array:
    """The pairs of rows that are copies. The ``candidates`` come with the closest first.

    Rows of one narrow topic share their columns too, and some are close by chance. So either the
    counts alone must rule chance out, or a row has to be a copy of most rows that are like it.
    """
    n_rows = matrix.shape[0]
    # Most rows have no copy, which their closest pair shows. The others' pairs are all compared.
    closest = candidates[:, np.unique(np.unique(candidates.T, return_index=True)[1] // 2)]
    suspects = closest[:, _compare(matrix, closest, idf)[0]]
    pairs = candidates[:, np.isin(candidates, suspects).all(axis=0)]
    is_close, chances = _compare(matrix, pairs, idf)
    n_close = np.bincount(pairs[:, is_close].ravel(), minlength=n_rows)
    is_mostly_close = 2 * n_close > np.bincount(candidates.ravel(), minlength=n_rows)
    return pairs[:, is_close & ((chances < 1 / n_rows) | is_mostly_close[pairs].all(axis=0))]


def _compare(matrix: csr_array, pairs: Array, idf: Array) -> tuple[Array, Array]:
    """What `_closeness` gives for these pairs of rows, worked out chunk by chunk."""
    is_close, chances = np.zeros(pairs.shape[1], bool), np.ones(pairs.shape[1])
    for begin in range(0, pairs.shape[1], _CHUNK_PAIRS):
        chunk = slice(begin, begin + _CHUNK_PAIRS)
        left, right = (matrix[rows].astype(float) for rows in pairs[:, chunk])
        is_close[chunk], chances[chunk] = _closeness(left, right, idf, matrix.shape[0])
    return is_close, chances


def _closeness(left: csr_array, right: csr_array, idf: Array, n_rows: int) -> tuple[Array, Array]:
    """Whether each left row is as close to the right one as a copy, and the chance of its counts.

    Pearson's chi-square of two independent rows is at least about their number of columns.
    """
    both = left + right
    ratios = np.sqrt((right.sum(axis=1) / left.sum(axis=1))[:, None])
    distances = ((left * ratios - right / ratios).power(2) * both.power(-1.0)).sum(axis=1)
    n_columns = np.diff(both.indptr)
    shared = left.minimum(right)
    # How unlikely chance is to give two rows these columns, and then counts as close as theirs.
    chances = chdtr(n_columns, distances)
    surprises = shared.sign() @ (idf - 1) - np.log(chances + 1e-300)
    is_close = (distances < _MOST_DISTANCE * n_columns) & (surprises > 2 * np.log(n_rows))
    return is_close & is_distinctive(shared, idf, n_rows), chances
