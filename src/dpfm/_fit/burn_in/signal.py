"""How many topics some rows show: the directions in which different columns occur together.

Repeats and counting noise lie on the diagonal of the co-occurrences, so that is left out. Leading
eigenvectors are found on three folds of the rows, and scored on the fourth. A mixture of K topics
has K - 1 that score above chance. docs/model.md gives the formulas.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from dpfm._native import SparseMatrix, factor_table, sparse_matrix
from dpfm._utils.native import Array

FEWEST_ROWS = 25  # a mean over n rows cannot be much more than sqrt(n) standard errors
_MOST_COLUMNS = 8000
_FOLDS, _ROUNDS = 4, 5
_MOST_DEALS, _REPEATED_ENTRIES = 4, 100_000  # non-zeros, in all deals together
_REGULARISER = 0.3  # of a mean column's counting noise; without it, a rare column outweighs a topic
_EACH, _TOGETHER = 3, 4  # standard errors that a direction needs, and that all need together


class Signal(NamedTuple):
    n_topics: int
    columns: Array  # those that were looked at
    directions: Array  # those columns by directions, the strongest first


def find_signal(
    rows: csr_array,
    blocks: Array,
    most: int,
    threads: int,
    texts: Array | None = None,
) -> Signal:
    """The count is good up to ``most``. ``blocks`` has each column's number of its kind.

    The passages of one of ``texts`` are one piece of evidence, unless the texts are too few.
    """
    n_rows = np.bincount(rows.indices, minlength=rows.shape[1])
    columns = np.sort(np.argsort(-n_rows, kind="stable")[: min(_MOST_COLUMNS, (n_rows > 1).sum())])
    rows = rows[:, columns].astype(float)
    rows = rows[has_pairs := np.diff(rows.indptr) > 1]
    units = np.arange(rows.shape[0])
    if texts is not None and len(np.unique(texts[has_pairs])) >= FEWEST_ROWS:
        units = np.unique(texts[has_pairs], return_inverse=True)[1]
    if rows.shape[0] < _FOLDS:
        return Signal(1, columns, np.zeros((len(columns), 0)))
    # Some of the iteration's vectors go to large negative eigenvalues, so it has some to spare.
    pairs, size = _Pairs(rows, blocks[columns], threads), min(8 + 17 * most // 16, len(columns) - 1)
    rng, n_units = np.random.default_rng(0), units.max() + 1
    members, found = csr_array((np.ones(len(units)), (units, np.arange(len(units))))), []
    with threadpool_limits(1):  # so that the result is the same on any machine size
        # Where the count is in doubt, a small sample is dealt into folds several times.
        for _ in range(np.clip(_REPEATED_ENTRIES // rows.nnz, 1, _MOST_DEALS)):
            folds, scores = rng.permutation(n_units)[units] % _FOLDS, np.zeros((len(units), size))
            for fold in range(_FOLDS):
                directions = pairs.directions(folds != fold, size)
                scores[folds == fold] = pairs.scores(folds == fold, directions)
            scores = members @ scores
            found.append(scores.mean(axis=0) / (scores.std(axis=0) + 1e-12) * np.sqrt(n_units))
            z = np.mean(found, axis=0)
            if _count(z, _EACH - 1) == _count(z, _EACH + 1):
                break
    return Signal(1 + _count(z, _EACH), columns, directions)


def _count(z: Array, mark: float) -> int:
    """The leading run of directions that is furthest above the mark, so that one weak one does
    not end it. Where even the best is weak, the mark is half of that."""
    size = int(np.append(0, np.cumsum(z - min(mark, z.max() / 2))).argmax())
    return size * bool(z[:size].sum() > _TOGETHER * np.sqrt(size))


class _Pairs:
    """The rows' pairs of tokens in different columns, beside those that chance would give."""

    def __init__(self, rows: csr_array, blocks: Array, threads: int) -> None:
        lengths, self.threads = rows.sum(axis=1), threads
        # No row counts for more than one of the median length.
        weights = 1 / (lengths * np.maximum(1, lengths / np.median(lengths)))
        self.rows = csr_array(rows * np.sqrt(weights)[:, None])
        self.squares = self.rows**2
        self.members = np.equal.outer(blocks, np.unique(blocks)).astype(np.float32)
        totals = (weights * lengths) @ rows + 1e-12
        # Columns by kinds: each one's frequency within its kind.
        self.frequencies = np.float32(self.members * totals[:, None] / (totals @ self.members))
        # Columns are scaled by their spread, so that a long kind or a bursty word hides no other.
        sizes = self.rows @ self.members
        expected = self.frequencies * (
            2 * self.rows.T @ sizes - self.frequencies * (sizes**2).sum(axis=0)
        )
        variances = (self.squares.sum(axis=0) - expected.sum(axis=1)).clip(0)
        noise = self.members @ (np.sqrt(weights) @ sizes / self.members.sum(axis=0))
        self.scales = ((variances + _REGULARISER * noise) ** -0.5).astype("f4")[:, None]
        # Rows by kinds: all the pairs that chance would give, from those in different columns.
        different = sizes**2 - self.squares @ self.members
        self.n_pairs = different / (1 - (self.frequencies**2).sum(axis=0)).clip(1e-6)

    def directions(self, chosen: Array, size: int) -> Array:
        """By subspace iteration. The diagonal is chance's, and what the directions imply for it."""
        rows = self.rows[chosen]
        forward, back = sparse_matrix(rows), sparse_matrix(csr_array(rows.T))
        by_chance = self.frequencies**2 @ self.n_pairs[chosen].sum(axis=0)
        change = (by_chance - self.squares[chosen].sum(axis=0)).astype("f4")[:, None]
        images = np.random.default_rng(0).standard_normal((rows.shape[1], size), np.float32)
        implied = np.zeros_like(change)
        for _ in range(_ROUNDS):
            vectors = _orthonormal(images)
            centred = self._centred(vectors)
            images = self._times(back, self._times(forward, centred, rows.shape[0]), len(change))
            images += change * centred
            images -= self.frequencies @ (self.members.T @ images)
            images = images * self.scales + implied * vectors
            values, turn = np.linalg.eigh(vectors.T @ images)
            vectors = vectors @ turn
            implied = vectors**2 @ values.clip(0)[:, None]
        return self._centred(vectors[:, ::-1])

    def scores(self, chosen: Array, directions: Array) -> Array:
        """Rows by directions. Without structure, each has a mean of 0."""
        size, squared = int(chosen.sum()), directions**2
        products = self._times(sparse_matrix(self.rows[chosen]), directions, size) ** 2
        products -= self._times(sparse_matrix(self.squares[chosen]), squared, size)
        return products + self.n_pairs[chosen] @ ((self.frequencies**2).T @ squared)

    def _centred(self, vectors: Array) -> Array:
        """On the scale of counts, and with a mean of 0 in each kind."""
        scaled = vectors * self.scales
        return scaled - self.members @ (self.frequencies.T @ scaled)

    def _times(self, matrix: SparseMatrix, values: Array, n_rows: int) -> Array:
        size = values.shape[1]
        table, out = factor_table(*values.shape), factor_table(n_rows, size)
        table[:, :size] = values
        matrix.multiply(table, out, self.threads)
        return out[:, :size]


def _orthonormal(vectors: Array) -> Array:
    """Much faster than a QR decomposition. What the vectors do not span comes out as 0."""
    vectors = vectors / (np.linalg.norm(vectors, axis=0) + 1e-20).astype(float)
    values, turn = np.linalg.eigh(vectors.T @ vectors)
    return (vectors @ (turn / np.sqrt(np.where(values > 1e-10, values, np.inf)))).astype("f4")
