"""Rough topics from the directions in which columns occur together (Rohe and Zeng 2023).

The leading directions hardly depend on the sample, so neither do the topics. They are turned so
that each row lies along few of them, and each then points at one group of rows.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.sparse import csr_array

from dpfm._fit.signal import Guess
from dpfm._fit.start.weights import damped
from dpfm._model.native import SparseMatrix
from dpfm._support.arrays import Array
from dpfm._support.blas import one_blas_thread, orthonormal

_MOST_COLUMNS = 10_000  # the commonest; the passes bring in the others
_SPARE_DIRECTIONS = 20  # without which the last wanted ones would converge slowly
_ROUNDS, _REFINING_ROUNDS = 12, 4  # of subspace iteration: from noise, and from a guess
_NOISE = 0.01  # of the length of a guessed direction
_MOST_TURNS, _MOST_TURNED_ROWS = 22, 30_000
_LEAST_TURN_GAIN = 1e-4  # of varimax's criterion, relative
_ROWS_PER_TASK = 1024


def _scaled(
    rows: csr_array, blocks: Array, weights: Array, threads: int
) -> tuple[SparseMatrix, Array]:
    """The damped counts, scaled so that rare columns and short rows count; and columns' scales."""
    matrix = SparseMatrix(rows, threads)
    matrix = matrix.with_values(damped(matrix.values))
    totals = matrix.column_sums()
    block_means = np.bincount(blocks, totals) / np.bincount(blocks, totals > 0).clip(1)
    scales = np.sqrt(weights / (totals + block_means[blocks] + 1e-9)).astype(np.float32)
    matrix = matrix.scaled(columns=scales)
    squares = matrix.squared().row_sums()
    return matrix.scaled(rows=(squares + np.median(squares) + 1e-20) ** -0.5), scales


class _Cooccurrences:
    """The products of a matrix's columns, less what all its rows have in common.

    The diagonal is left out, since it holds counting noise and repeats, and no sign of topics.
    """

    def __init__(self, matrix: SparseMatrix) -> None:
        self.matrix = matrix
        common = matrix.times(matrix.column_sums()[:, None])
        self.common_by_row = common / (np.linalg.norm(common) + np.float32(1e-20))
        self.common_by_column = matrix.transposed_times(self.common_by_row)
        self.diagonal = matrix.squared().column_sums()[:, None] - self.common_by_column**2

    def coordinates(self, vectors: Array) -> Array:
        """Each row's place along the vectors, apart from the common direction."""
        places = self.matrix.times(vectors)
        places -= self.common_by_row * (self.common_by_column.T @ vectors)
        return places

    def times(self, vectors: Array) -> Array:
        images = self.matrix.transposed_times(self.coordinates(vectors))
        images -= self.diagonal * vectors
        return images

    def leading(self, vectors: Array, n_rounds: int) -> Array:
        """The eigenvectors that subspace iteration reaches from these, the strongest first."""
        images = self.times(vectors)
        for _ in range(n_rounds):
            vectors = orthonormal(images)
            images = self.times(vectors)
        values, turn = np.linalg.eigh(vectors.T @ images)
        values[np.linalg.norm(vectors @ turn, axis=0) < 0.5] = -np.inf  # those that span nothing
        return vectors @ turn[:, np.argsort(-values, kind="stable")]


class Directions:
    """The leading directions of some rows, from which up to ``most_topics`` can be turned."""

    def __init__(
        self,
        rows: csr_array,
        blocks: Array,
        column_weights: Array,
        most_topics: int,
        guess: Guess | None,
        key: int,
        threads: int,
    ) -> None:
        # A weighty column, such as a class, stays even if few rows have it.
        n_rows = np.bincount(rows.indices, minlength=rows.shape[1])
        self.columns = np.sort(np.lexsort((-n_rows, -column_weights))[:_MOST_COLUMNS])
        if len(self.columns) < rows.shape[1]:
            rows = rows[:, self.columns]
        kept = blocks[self.columns], column_weights[self.columns]
        matrix, self.scales = _scaled(rows, *kept, threads)
        size = min(most_topics + _SPARE_DIRECTIONS, *matrix.shape)
        vectors = np.random.default_rng(key).standard_normal((len(self.columns), size), np.float32)
        n_rounds = _ROUNDS
        if guess is not None:
            self._put_in(guess, vectors)
            n_rounds = _REFINING_ROUNDS
        with one_blas_thread():
            cooccurrences = _Cooccurrences(matrix)
            self.vectors = cooccurrences.leading(vectors, n_rounds)
            self.places = cooccurrences.coordinates(self.vectors[:, : most_topics - 1])
            self.common_by_row = cooccurrences.common_by_row

    def _put_in(self, guess: Guess, noise: Array) -> None:
        """Add the guess to the noise, in place. Some stays, in case the guess spans too little."""
        _, here, there = np.intersect1d(self.columns, guess.columns, return_indices=True)
        guessed = guess.vectors[there, : noise.shape[1]] / self.scales[here, None]
        noise *= np.float32(_NOISE / np.sqrt(len(noise)))
        noise[here, : guessed.shape[1]] += guessed / (np.linalg.norm(guessed, axis=0) + 1e-20)

    def as_guess(self) -> Guess:
        return Guess(self.columns, self.vectors * self.scales[:, None])

    def memberships(self, n_topics: int, threads: int) -> Array:
        """Rows by topics: how far each row lies along each turned direction, squared.

        There are fewer than ``n_topics`` if the rows span fewer directions.
        """
        with one_blas_thread():
            places = self.places[:, : n_topics - 1]
            # What is left of a direction that the rows do not span is rounding.
            is_spanned = np.linalg.norm(places, axis=0) > 1e-4
            axes = orthonormal(np.hstack([self.common_by_row, places[:, is_spanned]]))
            axes = axes[:, axes.any(axis=0)]
            turned = axes @ _varimax(axes[:_MOST_TURNED_ROWS], threads)
        turned *= np.where(np.einsum("nk,nk,nk->k", turned, turned, turned) < 0, -1, 1)
        return turned.clip(0) ** 2


def _varimax(axes: Array, threads: int) -> Array:
    """The rotation T that maximises the variance of the squares in each column of Z = axes T."""
    n_rows, size = axes.shape
    parts = np.array_split(axes, math.ceil(n_rows / _ROWS_PER_TASK))
    products = axes.T @ axes
    turn = np.eye(size, dtype=np.float32)
    criterion, earlier_gradient, has_overshot = 0.0, np.zeros_like(turn), False

    def cubes_along_axes(part: Array) -> Array:
        turned = part @ turn
        turned *= turned * turned
        return part.T @ turned

    with ThreadPoolExecutor(threads) as pool:
        for n_turns in range(_MOST_TURNS):
            # The gradient is axes' (Z^3 - Z mean(Z^2)), and T becomes the nearest rotation to it.
            along = products @ turn
            mean_squares = (turn * along).sum(axis=0) / n_rows
            gradient = sum(pool.map(cubes_along_axes, parts)) - along * mean_squares
            earlier, criterion = criterion, (turn * gradient).sum()
            if abs(criterion - earlier) < _LEAST_TURN_GAIN * criterion:
                break
            # Nesterov's momentum halves the turns that many directions need. A few do not need it.
            has_overshot = has_overshot or criterion < earlier
            momentum = 0 if has_overshot else n_turns / (n_turns + 3)
            left, _, right = np.linalg.svd(gradient + momentum * (gradient - earlier_gradient))
            turn, earlier_gradient = left @ right, gradient
    return turn
