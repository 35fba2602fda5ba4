"""How many topics some rows show: the directions in which different columns occur together.

Repeats and counting noise lie on the diagonal of the co-occurrences, so that is left out. Leading
eigenvectors are found on three folds of the rows, and scored on the fourth. A mixture of K topics
has K - 1 that score above chance. docs/model.md gives the formulas.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dpfm._native import SparseMatrix
from dpfm._utils.blas import orthonormal
from dpfm._utils.native import Array
from dpfm._utils.tasks import side_by_side

FEWEST_ROWS = 25  # a mean over n rows cannot be much more than sqrt(n) standard errors
_MOST_COLUMNS = 8000
_FOLDS, _ROUNDS = 4, 5
_MOST_DEALS, _REPEATED_ENTRIES = 4, 100_000  # non-zeros, in all deals together
_REGULARISER = 0.3  # of a mean column's counting noise; without it, a rare column outweighs a topic
_EACH, _TOGETHER = 3, 4  # standard errors that a direction needs, and that all need together


class Guess(NamedTuple):
    """Directions that were found in other rows, or by another measure. They save some rounds."""

    columns: Array  # those that have a part in them
    vectors: Array  # those columns by directions, to be multiplied by counts


class Signal(NamedTuple):
    n_topics: int
    directions: Guess | None = None  # of some of the rows


def find_signal(
    rows: csr_array,
    blocks: Array,
    most: int,
    threads: int,
    texts: Array | None = None,
) -> Signal:
    """The number of topics, which is good up to ``most``.

    ``blocks`` has each column's number of its kind. The passages of one of ``texts`` are one piece
    of evidence, unless the texts are too few.
    """
    n_rows = np.bincount(rows.indices, minlength=rows.shape[1])
    columns = np.sort(np.argsort(-n_rows, kind="stable")[: min(_MOST_COLUMNS, (n_rows > 1).sum())])
    rows = rows[:, columns]
    rows = rows[has_pairs := np.diff(rows.indptr) > 1]
    units = np.arange(rows.shape[0])
    if texts is not None and len(np.unique(texts[has_pairs])) >= FEWEST_ROWS:
        units = np.unique(texts[has_pairs], return_inverse=True)[1]
    if rows.shape[0] < _FOLDS:
        return Signal(1)
    # Some of the iteration's vectors go to large negative eigenvalues, so it has some to spare.
    pairs, size = _Pairs(rows, blocks[columns]), min(8 + 17 * most // 16, len(columns) - 1)
    rng, n_units = np.random.default_rng(0), units.max() + 1
    members, found = csr_array((np.ones(len(units)), (units, np.arange(len(units))))), []
    # Where the count is in doubt, a small sample is dealt into folds several times.
    for _ in range(np.clip(_REPEATED_ENTRIES // rows.nnz, 1, _MOST_DEALS)):
        folds, scores = rng.permutation(n_units)[units] % _FOLDS, np.zeros((len(units), size))
        are_held_out = [folds == fold for fold in range(_FOLDS)]
        tested = side_by_side(partial(pairs.test, size), are_held_out, threads)
        directions_by_fold, scores_by_fold = zip(*tested, strict=True)
        for is_held_out, fold_scores in zip(are_held_out, scores_by_fold, strict=True):
            scores[is_held_out] = fold_scores
        scores = members @ scores
        found.append(scores.mean(axis=0) / (scores.std(axis=0) + 1e-12) * np.sqrt(n_units))
        z = np.mean(found, axis=0)
        if _count(z, _EACH - 1) == _count(z, _EACH + 1):
            break
    return Signal(1 + _count(z, _EACH), Guess(columns, directions_by_fold[0]))


def _count(z: Array, mark: float) -> int:
    """The leading run of directions that is furthest above the mark, so that one weak one does
    not end it. Where even the best is weak, the mark is half of that."""
    size = int(np.append(0, np.cumsum(z - min(mark, z.max() / 2))).argmax())
    if z[:size].sum() > _TOGETHER * np.sqrt(size):
        return size
    return 0


class _Pairs:
    """The rows' pairs of tokens in different columns, beside those that chance would give."""

    def __init__(self, rows: csr_array, blocks: Array) -> None:
        lengths = rows.sum(axis=1)
        # No row counts for more than one of the median length.
        weights = 1 / (lengths * np.maximum(1, lengths / np.median(lengths)))
        self.rows = rows.astype(np.float32)
        self.rows.data *= np.repeat(np.sqrt(weights), np.diff(rows.indptr))
        squares = self.rows**2
        self.members = np.equal.outer(blocks, np.unique(blocks)).astype(np.float32)
        totals = (weights * lengths) @ rows + 1e-12
        # Columns by kinds: each one's frequency within its kind.
        self.frequencies = np.float32(self.members * totals[:, None] / (totals @ self.members))
        # Columns are scaled by their spread, so that a long kind or a bursty word hides no other.
        sizes = self.rows @ self.members
        expected = self.frequencies * (
            2 * self.rows.T @ sizes - self.frequencies * (sizes**2).sum(axis=0)
        )
        variances = (squares.sum(axis=0) - expected.sum(axis=1)).clip(0)
        noise = self.members @ (np.sqrt(weights) @ sizes / self.members.sum(axis=0))
        self.scales = ((variances + _REGULARISER * noise) ** -0.5).astype("f4")[:, None]
        # Rows by kinds: all the pairs that chance would give, from those in different columns.
        different = sizes**2 - squares @ self.members
        self.n_pairs = different / (1 - (self.frequencies**2).sum(axis=0)).clip(1e-6)

    def test(self, size: int, is_held_out: Array, threads: int) -> tuple[Array, Array]:
        """The other rows' directions, and the held-out rows' scores along them."""
        directions = self._directions(~is_held_out, size, threads)
        return directions, self._scores(is_held_out, directions, threads)

    def _directions(self, chosen: Array, size: int, threads: int) -> Array:
        """By subspace iteration. The diagonal is chance's, and what the directions imply for it."""
        rows = SparseMatrix(self.rows[chosen], threads)
        by_chance = self.frequencies**2 @ self.n_pairs[chosen].sum(axis=0)
        change = (by_chance - rows.squared().column_sums()).astype("f4")[:, None]
        images = np.random.default_rng(0).standard_normal((rows.shape[1], size), np.float32)
        implied = np.zeros_like(change)
        for _ in range(_ROUNDS):
            vectors = orthonormal(images)
            centred = self._centred(vectors)
            images = rows.transposed_times(rows.times(centred))
            images += (change + implied / self.scales**2) * centred
            images -= self.frequencies @ (self.members.T @ images)
            images *= self.scales
            values, turn = np.linalg.eigh(vectors.T @ images)
            vectors = vectors @ turn
            implied = vectors**2 @ values.clip(0)[:, None]
        return self._centred(vectors[:, ::-1])

    def _scores(self, chosen: Array, directions: Array, threads: int) -> Array:
        """Rows by directions. Without structure, each has a mean of 0."""
        rows, squared = SparseMatrix(self.rows[chosen], threads), directions**2
        products = rows.times(directions) ** 2 - rows.squared().times(squared)
        return products + self.n_pairs[chosen] @ ((self.frequencies**2).T @ squared)

    def _centred(self, vectors: Array) -> Array:
        """On the scale of counts, and with a mean of 0 in each kind."""
        scaled = vectors * self.scales
        return scaled - self.members @ (self.frequencies.T @ scaled)
