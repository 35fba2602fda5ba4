"""Finding the rows that repeat others, exactly or nearly. A copy cannot test its original."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtr

from dpfm._evidence import token_weights
from dpfm._utils.native import Array

_BUCKETS, _DIRECTIONS = 4093, 128  # of a row's random sketch
_ROUNDS, _BITS = 48, 24  # how often rows are sorted by their sketches, and by how many signs
_LEAST_COSINE = 0.5  # of two sketches, for their rows to be compared
_MOST_DISTANCE = 0.5  # between copies, where 1 is that of two samples from one distribution
_BATCH_PAIRS = 4096
_MOST_CHECKSUMS = 1 << 14


def _is_distinctive(matrix: csr_array, idf: Array, n_rows: int) -> Array:
    """Whether chance is unlikely to give each row twice among ``n_rows``, as it does short ones.

    Repeats of a column add little, since tokens come in bursts.
    """
    surprises = idf[matrix.indices] - 1 + np.log(matrix.data, dtype=float) / 2
    totals = csr_array((surprises, matrix.indices, matrix.indptr), matrix.shape).sum(axis=1)
    return totals > 2 * np.log(n_rows)


def _alike_pairs(matrix: csr_array, idf: Array, rng: np.random.Generator) -> Array:
    """Rows that fall side by side when sorted by the signs of random projections."""
    tokens, n_rows = token_weights(matrix, idf, 0.5), matrix.shape[0]
    folded = csr_array((tokens.data, tokens.indices % _BUCKETS, tokens.indptr), (n_rows, _BUCKETS))
    sketches = np.float32(folded @ rng.normal(size=(_BUCKETS, _DIRECTIONS)))
    sketches -= sketches.mean(axis=0)
    sketches /= np.linalg.norm(sketches, axis=1, keepdims=True) + 1e-30
    pairs = []
    for _ in range(_ROUNDS):
        signs = sketches[:, rng.permutation(_DIRECTIONS)[:_BITS]] > 0
        order = np.argsort(signs @ (1 << np.arange(_BITS)), kind="stable")
        own = sketches[order]
        is_close = np.einsum("nd,nd->n", own[:-1], own[1:]) > _LEAST_COSINE
        pairs.append(np.sort([order[:-1], order[1:]], axis=0)[:, is_close])
    return np.unique(np.hstack(pairs), axis=1)


def _are_copies(left: csr_array, right: csr_array, idf: Array, n_rows: int) -> Array:
    """Pearson's chi-square of two independent rows is at least about their number of columns."""
    both, ratios = left + right, np.sqrt((right.sum(axis=1) / left.sum(axis=1))[:, None])
    distances = ((left * ratios - right / ratios).power(2) * both.power(-1.0)).sum(axis=1)
    sizes, shared = np.diff(both.indptr), left.minimum(right)
    # How unlikely chance is to give two rows these columns, and then counts as close as theirs.
    surprises = shared.sign() @ (idf - 1) - np.log(chdtr(sizes, distances) + 1e-300)
    is_close = (distances < _MOST_DISTANCE * sizes) & (surprises > 2 * np.log(n_rows))
    return is_close & _is_distinctive(shared, idf, n_rows)


def with_texts(groups: Array, texts: Array) -> Array:
    """For each passage, the first of its text, or of the texts that are mostly copies of it."""
    _, firsts, texts, sizes = np.unique(texts, True, True, True)
    shared = csr_array((1 / sizes[texts], (texts, texts[groups])), (len(sizes),) * 2)
    joined = connected_components(shared > 0.5, directed=False)[1]
    return firsts[np.unique(joined, return_index=True)[1]][joined][texts]


def copy_groups(matrix: csr_array, idf: Array, rng: np.random.Generator) -> Array:
    """For each row, the first one that it is a copy of, which may be itself.

    A group of more than the root of the number of rows is a common kind of row, which new data will
    have too. Its rows count as independent.
    """
    n_rows = matrix.shape[0]
    rows: Array = np.flatnonzero(_is_distinctive(matrix, idf, n_rows))
    links: list[Array] = [np.zeros((2, 0), int)]
    pairs: Array = rows[_alike_pairs(matrix[rows], idf, rng)] if len(rows) else links[0]
    for start in range(0, pairs.shape[1], _BATCH_PAIRS):
        own = pairs[:, start : start + _BATCH_PAIRS]
        left, right = (matrix[at].astype(float) for at in own)
        links.append(own[:, _are_copies(left, right, idf, n_rows)])
    ends = np.hstack(links)
    graph = csr_array((np.ones(ends.shape[1]), tuple(ends)), (n_rows, n_rows))
    groups = connected_components(graph, directed=False)[1]
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    return np.where(sizes[groups] ** 2 <= n_rows, firsts[groups], np.arange(n_rows))


def note_rows(
    seen: Array, matrix: csr_array, idf: Array, n_rows: int
) -> tuple[Array, Array, float]:
    """Returns ``seen`` with these rows, which of them are surely new, and about how many are not.

    ``seen`` has the smallest checksums of a stream's rows, so it knows a random sample of them.
    """
    keys = np.random.default_rng(0).integers(2**32, size=matrix.shape[1], dtype=np.uint32)
    sums, can_tell = matrix.astype(np.uint32) @ keys, _is_distinctive(matrix, idf, n_rows)
    limit = int(seen[-1]) + 1 if len(seen) == _MOST_CHECKSUMS else 2**32
    sampled = np.flatnonzero(can_tell & (sums.astype(np.int64) < limit))
    found, firsts = np.unique(sums[sampled], return_index=True)
    new, is_new = sampled[firsts[~np.isin(found, seen)]], ~can_tell
    is_new[new] = True
    n_repeats = (len(sampled) - len(new)) * 2**32 / limit
    return np.union1d(seen, found)[:_MOST_CHECKSUMS], is_new, n_repeats
