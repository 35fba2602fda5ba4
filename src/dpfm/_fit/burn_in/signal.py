"""The directions in which the rows differ more than those of a shuffled copy do.

This is parallel analysis (Horn 1965) of the counts' regularised correspondence analysis. A mixture
of K topics has K - 1 such directions, so their number bounds how many topics the data can support.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, eigsh
from threadpoolctl import threadpool_limits

from dpfm._data.sources import Source
from dpfm._native import MAX_WIDTH, used_columns
from dpfm._utils.native import Array

_MOST_ENTRIES = 500_000  # beyond, there are rows enough for merging copies alone
_MOST_TOKENS = 3_000_000
_MOST_DIRECTIONS = 45  # so many leave room for more topics than anyone sets by default
_SHUFFLES = 3
_MARGIN = 1.08  # over chance; shuffled copies differ from each other by 1 to 3%
_STRONG = 3
_TOLERANCE = 3e-3  # of the solver's residuals; the variances' error is about its square
_REGULARISER = 0.5  # of a mean total; without it, a rare column in a short row outweighs a topic


@dataclass(frozen=True)
class Signal:
    columns: Array  # those that hold a count
    directions: Array  # those columns by directions
    most_topics: int


def _most_topics(strengths: Array) -> int:
    """From the eigenvalues that stand out, as multiples of chance.

    The more of them are weak, the more factors will be too weak to show as one.
    """
    return len(strengths) + 2 + int((strengths < _STRONG).sum()) ** 2 // 20 if len(strengths) else 1


def thinned(matrix: csr_array, longest: float) -> csr_array:
    lengths = np.repeat(matrix.sum(axis=1), np.diff(matrix.indptr))
    kept = np.random.default_rng(0).binomial(matrix.data, np.minimum(1, longest / lengths))
    matrix = csr_array((kept, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)
    matrix.eliminate_zeros()
    return matrix


def find_signal(source: Source) -> Signal | None:
    """None if the corpus is too large for this test."""
    matrix = source.head(_MOST_ENTRIES)
    if matrix.nnz >= _MOST_ENTRIES:
        return None
    columns, matrix = used_columns(thinned(matrix, _MOST_TOKENS / matrix.shape[0]))
    rng, lengths = np.random.default_rng(0), matrix.sum(axis=1)
    rows, tokens = (
        np.repeat(np.arange(len(lengths)), lengths),
        np.repeat(matrix.indices, matrix.data),
    )
    copies = (
        csr_array((np.ones(len(rows)), (rows, rng.permutation(tokens))), matrix.shape)
        for _ in range(_SHUFFLES)
    )
    with threadpool_limits(1):  # so that the result is the same on any machine size
        chance = max(_spectrum(copy, 1)[0].max() for copy in copies)
        variances, directions = _spectrum(matrix, _MOST_DIRECTIONS)
    strengths = variances / (max(chance, 0) + 1e-9)
    if (is_real := strengths > _MARGIN).sum() >= _MOST_DIRECTIONS:
        return Signal(columns, directions[:, :0], MAX_WIDTH)
    return Signal(columns, directions[:, is_real], _most_topics(strengths[is_real]))


def _spectrum(matrix: csr_array, size: int) -> tuple[Array, Array]:
    """The largest variances of the scaled residuals from independence, and their directions."""
    lengths, totals = matrix.sum(axis=1).astype(float), matrix.sum(axis=0).astype(float)
    by_row, by_column = ((own + _REGULARISER * own.mean()) ** -0.5 for own in (lengths, totals))
    scaled = csr_array(matrix * by_row[:, None] * by_column)
    left, right, width = by_row * lengths / lengths.sum(), by_column * totals, matrix.shape[1]

    def covariance(vectors: Array) -> Array:
        images = scaled @ vectors - np.multiply.outer(left, right @ vectors)
        # The identity keeps the solver from stalling on a matrix of zeros.
        return scaled.T @ images - np.multiply.outer(right, left @ images) + vectors

    if width <= 2 * _MOST_DIRECTIONS + 1:
        gram, mean = (scaled.T @ scaled).toarray(), scaled.T @ left
        gram += np.outer((left @ left) * right - mean, right) - np.outer(right, mean)
        variances, vectors = np.linalg.eigh(gram)
    else:
        operator, start = (
            LinearOperator((width, width), covariance, dtype=float),
            np.random.default_rng(0).random(width),
        )
        variances, vectors = eigsh(operator, size, v0=start, tol=_TOLERANCE)
        variances -= 1
    return variances[-size:], vectors[:, -size:] * by_column[:, None]
