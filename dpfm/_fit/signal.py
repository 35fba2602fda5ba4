"""How many topics some rows show: the directions in which different columns occur together.

Repeats and counting noise lie on the diagonal of the co-occurrences, so that is left out. Leading
eigenvectors are found on three folds of the rows, and scored on the fourth. A mixture of K topics
has K - 1 that score above chance.

Rows are scaled by their lengths and columns by their spreads. A direction u is centred under the
columns' frequencies f. A held-out row x with P pairs of tokens in different columns then scores

    (x . u)^2 - sum_m x_m^2 u_m^2 + P / (1 - sum f^2) sum_m f_m^2 u_m^2,

which has a mean of 0 if there is no structure.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dpfm._model.native import SparseMatrix
from dpfm._model.size_scores import SizeScores
from dpfm._support.arrays import Array
from dpfm._support.blas import orthonormal
from dpfm._support.tasks import side_by_side

FEWEST_ROWS = 25  # a mean over n rows cannot be much more than sqrt(n) standard errors
_MOST_COLUMNS = 8000
_FOLDS = 4
_ROUNDS = 5  # of subspace iteration
_MOST_DEALS = 4  # times that the rows are dealt into folds
_REPEATED_ENTRIES = 100_000  # non-zeros, in all deals together
_REGULARISER = 0.3  # of a mean column's counting noise; without it, a rare column outweighs a topic
_LEAST_Z = 3  # standard errors that a direction needs
_LEAST_JOINT_Z = 4  # standard errors that all the counted directions need together


class Guess(NamedTuple):
    """Directions that were found in other rows, or by another measure. They save some rounds."""

    columns: Array  # those that have a part in the directions
    vectors: Array  # those columns by directions, to be multiplied by counts


class Signal(NamedTuple):
    """The number of topics that some rows show, and the directions that were counted."""

    n_topics: int
    directions: Guess | None = None  # of some of the rows
    scores: SizeScores | None = None


def find_signal(
    rows: csr_array,
    blocks: Array,
    most: int,
    threads: int,
    groups: Array | None = None,
) -> Signal:
    """Count the topics in ``rows``. The count is good up to ``most``.

    ``blocks`` has the number of each column's kind. The rows of one of the ``groups`` are one
    piece of evidence, unless the groups are too few.
    """
    columns = _commonest_columns(rows)
    rows = rows[:, columns]
    has_pairs = np.diff(rows.indptr) > 1
    rows = rows[has_pairs]
    if rows.shape[0] < _FOLDS:
        return Signal(1)

    units = np.arange(rows.shape[0])  # the piece of evidence that each row belongs to
    if groups is not None and len(np.unique(groups[has_pairs])) >= FEWEST_ROWS:
        units = np.unique(groups[has_pairs], return_inverse=True)[1]
    n_units = units.max() + 1
    unit_rows = csr_array((np.ones(len(units), np.float32), (units, np.arange(len(units)))))

    pairs = _Pairs(rows, blocks[columns])
    # The iteration's last vectors converge slowly, so it has some to spare.
    # No more directions can be found than the rows of the other folds span.
    n_directions = min(
        8 + 17 * most // 16, len(columns) - 1, rows.shape[0] * (_FOLDS - 1) // _FOLDS
    )
    rng = np.random.default_rng(0)
    z_by_deal = []
    # Where the count is in doubt, a small sample is dealt into folds several times.
    for _ in range(np.clip(_REPEATED_ENTRIES // rows.nnz, 1, _MOST_DEALS)):
        folds = rng.permutation(n_units)[units] % _FOLDS
        directions, row_scores = _cross_validate(pairs, folds, n_directions, threads)
        scores = unit_rows @ row_scores
        z_by_deal.append(scores.mean(axis=0) / (scores.std(axis=0) + 1e-12) * np.sqrt(n_units))
        z_scores = np.mean(z_by_deal, axis=0)
        if _count_directions(z_scores, _LEAST_Z - 1) == _count_directions(z_scores, _LEAST_Z + 1):
            break
    n_topics = 1 + _count_directions(z_scores, _LEAST_Z)
    return Signal(n_topics, Guess(columns, directions), _size_scores(scores[:, : 2 * n_topics + 5]))


def _size_scores(scores: Array) -> SizeScores:
    """The record of held-out groups' scores along each direction. K topics have the first K - 1."""
    means, errors = [0.0], [0.0]
    sums = np.zeros(len(scores))
    for along_direction in scores.T:  # one at a time, since a table of all sums would be large
        sums += along_direction
        means.append(sums.mean())
        errors.append(sums.std() / np.sqrt(len(sums)))
    return SizeScores(
        measure="Co-occurrence explained",
        sizes=1 + np.arange(len(means)),
        scores=np.array(means),
        errors=np.array(errors),
    )


def _commonest_columns(rows: csr_array) -> Array:
    """The columns that occur in the most rows, and in at least two, in order of number."""
    rows_by_column = np.bincount(rows.indices, minlength=rows.shape[1])
    n_kept = min(_MOST_COLUMNS, (rows_by_column > 1).sum())
    return np.sort(np.argsort(-rows_by_column, kind="stable")[:n_kept])


def _cross_validate(
    pairs: "_Pairs", folds: Array, n_directions: int, threads: int
) -> tuple[Array, Array]:
    """The directions found without the first fold, and each row's scores when it is held out."""
    held_out_masks = [folds == fold for fold in range(_FOLDS)]
    tested = side_by_side(partial(pairs.test, n_directions), held_out_masks, threads)
    directions_by_fold, scores_by_fold = zip(*tested, strict=True)
    scores = np.zeros((len(folds), n_directions), np.float32)
    for is_held_out, fold_scores in zip(held_out_masks, scores_by_fold, strict=True):
        scores[is_held_out] = fold_scores
    return directions_by_fold[0], scores


def _count_directions(z_scores: Array, threshold: float) -> int:
    """The length of the leading run of directions that is, in sum, furthest above the threshold.

    One weak direction therefore does not end the run. Where even the best direction is weak, the
    threshold is half of its score.
    """
    threshold = min(threshold, z_scores.max() / 2)
    length = int(np.append(0, np.cumsum(z_scores - threshold)).argmax())
    if z_scores[:length].sum() > _LEAST_JOINT_Z * np.sqrt(length):
        return length
    return 0


class _Pairs:
    """The rows' pairs of tokens in different columns, beside those that chance would give."""

    def __init__(self, rows: csr_array, column_kinds: Array) -> None:
        lengths = rows.sum(axis=1)
        # No row counts for more than one of the median length.
        weights = 1 / (lengths * np.maximum(1, lengths / np.median(lengths)))
        self.rows = rows.astype(np.float32)
        self.rows.data *= np.repeat(np.sqrt(weights), np.diff(rows.indptr))
        squares = self.rows**2

        # Columns by kinds: 1 where the column is of the kind, and its frequency within that kind.
        self.in_kind = np.equal.outer(column_kinds, np.unique(column_kinds)).astype(np.float32)
        totals = (weights * lengths) @ rows + 1e-12
        self.frequencies = np.float32(self.in_kind * totals[:, None] / (totals @ self.in_kind))

        # Columns are scaled by their spread, so that a long kind or a bursty word hides no other.
        kind_lengths = self.rows @ self.in_kind
        expected = self.frequencies * (
            2 * self.rows.T @ kind_lengths - self.frequencies * (kind_lengths**2).sum(axis=0)
        )
        variances = (squares.sum(axis=0) - expected.sum(axis=1)).clip(0)
        noise = self.in_kind @ (np.sqrt(weights) @ kind_lengths / self.in_kind.sum(axis=0))
        self.scales = ((variances + _REGULARISER * noise) ** -0.5).astype("f4")[:, None]

        # Rows by kinds: all the pairs that chance would give, from those in different columns.
        off_diagonal = kind_lengths**2 - squares @ self.in_kind
        self.n_pairs = off_diagonal / (1 - (self.frequencies**2).sum(axis=0)).clip(1e-6)

    def test(self, n_directions: int, is_held_out: Array, threads: int) -> tuple[Array, Array]:
        """The directions of the rows that are not held out, and the others' scores along them."""
        directions = self._directions(~is_held_out, n_directions, threads)
        return directions, self._scores(is_held_out, directions, threads)

    def _directions(self, is_chosen: Array, n_directions: int, threads: int) -> Array:
        """The leading eigenvectors of the chosen rows' co-occurrences, by subspace iteration.

        The diagonal is replaced by that of chance, plus what the directions imply for it.
        """
        rows = SparseMatrix(self.rows[is_chosen], threads)
        chance_diagonal = self.frequencies**2 @ self.n_pairs[is_chosen].sum(axis=0)
        correction = (chance_diagonal - rows.squared().column_sums()).astype("f4")[:, None]
        images = np.random.default_rng(0).standard_normal((rows.shape[1], n_directions), np.float32)
        implied_diagonal = np.zeros_like(correction)
        shift = 0.0
        for _ in range(_ROUNDS):
            vectors = orthonormal(images)
            centred = self._centred(vectors)
            images = rows.transposed_times(rows.times(centred))
            images += (correction + implied_diagonal / self.scales**2) * centred
            images -= self.frequencies @ (self.in_kind.T @ images)
            images *= self.scales
            eigenvalues, rotation = np.linalg.eigh(vectors.T @ images)
            # Without a diagonal, half of the large eigenvalues are negative, and would take as many
            # of the vectors. Raising all of them leaves the eigenvectors as they are.
            shift = max(shift, -eigenvalues[0] / 2)
            images += shift * vectors
            vectors = vectors @ rotation
            implied_diagonal = vectors**2 @ eigenvalues.clip(0)[:, None]
        return self._centred(vectors[:, ::-1])

    def _scores(self, is_chosen: Array, directions: Array, threads: int) -> Array:
        """Each chosen row's score along each direction. Without structure, their mean is 0."""
        rows = SparseMatrix(self.rows[is_chosen], threads)
        squares = directions**2
        products = rows.times(directions) ** 2 - rows.squared().times(squares)
        return products + self.n_pairs[is_chosen] @ ((self.frequencies**2).T @ squares)

    def _centred(self, vectors: Array) -> Array:
        """The vectors on the scale of counts, and with a mean of 0 in each kind."""
        scaled = vectors * self.scales
        return scaled - self.in_kind @ (self.frequencies.T @ scaled)
