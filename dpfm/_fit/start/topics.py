"""The start itself. It knows rows, weights and seed topics, and none of the model's features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from dpfm._fit.signal import Guess
from dpfm._fit.start.expected_counts import MOST_PASSES, ExpectedCounts
from dpfm._fit.start.floors import narrow
from dpfm._fit.start.levels import Levels
from dpfm._fit.start.recutting import ALIKE, likenesses_of, recut
from dpfm._fit.start.rotation import Directions
from dpfm._fit.start.weights import dispersion_of, row_weights, without_repeats
from dpfm._fit.start.widening import widen
from dpfm._model.native import SparseMatrix
from dpfm._model.prior import OVERWHELMING
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array

_FOLD_IN_PASSES, _EARLY_PASSES = 3, 12
_MOST_REWEIGHINGS = 12
_SETTLED_WEIGHTS = 0.03  # a token's mean change of its log weight


class Sample(NamedTuple):
    """The rows that a start is made on, and how their columns count."""

    rows: Rows
    blocks: Array  # each column's number of its block
    column_weights: Array  # the tokens that one observation counts for
    has_repeats: Array  # for each column: whether the model expects rows to repeat it
    eta: float
    biased_blocks: Sequence[Array] = ()  # the columns of each block that a batch may bias

    @classmethod
    def plain(cls, matrix: csr_array, eta: float, blocks: Array | None = None) -> "Sample":
        """Poisson counts, all of the same weight."""
        n_columns = matrix.shape[1]
        if blocks is None:
            blocks = np.zeros(n_columns, np.uint8)
        return cls(
            Rows.numbered(matrix), blocks, np.ones(n_columns), np.zeros(n_columns, bool), eta
        )

    def of_rows(self, is_used: Array) -> "Sample":
        return self._replace(rows=self.rows[is_used])

    def of_columns(self, columns: Array, rows: Rows) -> "Sample":
        """The sample of other ``rows``, which have only these of its columns."""
        biased_blocks = [np.flatnonzero(np.isin(columns, block)) for block in self.biased_blocks]
        return Sample(
            rows=rows,
            blocks=self.blocks[columns],
            column_weights=self.column_weights[columns],
            has_repeats=self.has_repeats[columns],
            eta=self.eta,
            biased_blocks=[block for block in biased_blocks if len(block)],
        )


class Seeds(NamedTuple):
    """The first topics. Both tables are columns by those topics."""

    profiles: Array  # where each begins, on any scale; all zeros if it stands for no theme
    prior_counts: Array  # what stays added to its counts; the last seeds may be left out

    @classmethod
    def none(cls, n_columns: int) -> "Seeds":
        return cls(np.zeros((n_columns, 0)), np.zeros((n_columns, 0)))

    @property
    def size(self) -> int:
        return self.profiles.shape[1]

    @property
    def is_frozen(self) -> Array:
        """Whether each one's prior counts are so many that no rows can move it."""
        totals = np.pad(self.prior_counts.sum(axis=0), (0, self.size - self.prior_counts.shape[1]))
        return totals > np.sqrt(OVERWHELMING)


class Topics(NamedTuple):
    """What a start has found, in the sample's own counts."""

    by_column: Array  # columns by topics, as if all batches' multipliers were 1
    by_row: Array  # rows by topics
    multipliers: Array | None  # batches by columns, if the rows have batches
    has_settled: bool
    row_prior: float | None  # each topic's prior count in a row, if the rows have many topics each


class Start:
    """One sample, in which any number of topics up to ``most_topics`` can be found."""

    def __init__(
        self, sample: Sample, most_topics: int, key: int, threads: int, guess: Guess | None = None
    ) -> None:
        self.sample = sample
        self.most_topics = most_topics
        self.key = key
        self.guess = guess
        counts = without_repeats(SparseMatrix(sample.rows.matrix, threads), sample.has_repeats)
        counts = counts.scaled(columns=sample.column_weights)
        self.row_weights = row_weights(counts.row_sums())
        self.counts = counts.scaled(rows=self.row_weights)
        self.levels = None
        if sample.rows.batches is not None:
            levels = Levels.even(self.counts, sample.rows, list(sample.biased_blocks))
            if sample.rows.multipliers is None:
                self.levels = levels.of_margins()
            else:
                self.levels = replace(levels, multipliers=sample.rows.multipliers)
        self._directions: Directions | None = None

    def found_directions(self) -> Guess | None:
        """The directions, as a guess for similar rows. Seeds need none, so there may be none."""
        return self._directions.as_guess() if self._directions else self.guess

    def _leading_directions(self) -> Directions:
        if self._directions is None:
            sample, rows = self.sample, self.sample.rows
            if self.levels is not None:
                rows = replace(rows, multipliers=self.levels.multipliers)
            self._directions = Directions(
                rows.levelled(),
                sample.blocks,
                sample.column_weights,
                self.most_topics,
                self.guess,
                self.key,
                self.counts.threads,
            )
        return self._directions

    def rough_topics(self, n_topics: int, seeds: Seeds | None = None) -> ExpectedCounts:
        """Rotate, relax and recut. It may find fewer topics than are asked for."""
        sample = self.sample
        seeds = seeds or Seeds.none(len(sample.blocks))
        matrix = self.levels.levelled(self.counts) if self.levels else self.counts
        profiles = seeds.profiles * sample.column_weights[:, None]
        if n_topics > seeds.size:
            profiles = np.hstack([profiles, self._free_topics(matrix, n_topics, seeds, profiles)])
        even_size = matrix.values.sum(dtype=float) / profiles.shape[1]
        by_column = profiles * (even_size / profiles.sum(axis=0).clip(1e-30))
        prior_counts = seeds.prior_counts * sample.column_weights[:, None]
        expected = ExpectedCounts(matrix, sample.blocks, sample.eta, by_column, prior_counts)
        expected.relax(_FOLD_IN_PASSES, holds_topics=True)
        expected.relax(_EARLY_PASSES)
        recut(expected, seeds.size, np.random.default_rng(self.key))
        return expected

    def _free_topics(
        self, matrix: SparseMatrix, n_topics: int, seeds: Seeds, seeded: Array
    ) -> Array:
        """Columns by the rotation's topics, less the one that each seed takes the place of.

        A frozen seed cannot move to a theme, so it takes no place unless it is like one already.
        """
        n_free = n_topics - seeds.size
        takes_place = seeded.any(axis=0)
        rotated, likenesses = self._rotated(matrix, n_free + takes_place.sum(), seeded)
        is_unused = seeds.is_frozen & (likenesses.max(axis=1, initial=0) < ALIKE)
        if is_unused.any():
            takes_place &= ~is_unused
            rotated, likenesses = self._rotated(matrix, n_free + takes_place.sum(), seeded)
        taken = linear_sum_assignment(likenesses[takes_place], maximize=True)[1]
        return np.delete(rotated, taken, axis=1)

    def _rotated(self, matrix: SparseMatrix, n_topics: int, seeded: Array) -> tuple[Array, Array]:
        """Columns by so many topics of the rotation, and each seed's likeness to each of them."""
        memberships = self._leading_directions().memberships(n_topics, matrix.threads)
        memberships /= np.sqrt(matrix.row_sums().clip(1))[:, None]
        rotated, corpus = matrix.transposed_times(memberships), matrix.column_sums()
        return rotated, likenesses_of(seeded, rotated, corpus)

    def set_aside(self, is_set_aside: Array, rough: ExpectedCounts) -> None:
        """Leave some rows out of this start from now on, and out of its rough topics."""
        is_used = (~is_set_aside).astype(np.float32)
        self.counts = self.counts.scaled(rows=is_used)
        rough.replace_matrix(rough.matrix.scaled(is_used, rough.divisors), rough.divisors)
        rough.relax(_FOLD_IN_PASSES)

    def reweigh(
        self, expected: ExpectedCounts, most_passes: int = MOST_PASSES, discounts: bool = True
    ) -> tuple[Array | None, bool]:
        """Relax rough topics in turn with the weights that their fit implies.

        A few common columns vary far more than Poisson counts do, and would take the topics from
        the many that tell rows apart. So such a column is divided by its excess variance.
        Returns the batches' multipliers, and whether the last passes have settled.
        """
        levels = self.levels
        column_weights, totals = self.sample.column_weights, self.counts.column_sums()
        for n_reweighings in range(_MOST_REWEIGHINGS):
            divisors, is_general = dispersion_of(expected, totals, column_weights)
            change = np.average(abs(np.log(divisors / expected.divisors)), weights=totals)
            if levels and n_reweighings > 0:
                earlier, levels = levels, levels.refitted(*_undivided(expected))
                change += levels.change_from(earlier)
            if n_reweighings > 0 and change < _SETTLED_WEIGHTS:
                break
            matrix = levels.levelled(self.counts) if levels else self.counts
            expected.replace_matrix(matrix, divisors)
            # Where all counts have been divided, a discount would outweigh too many of them.
            has_settled = expected.relax(most_passes, discounts=discounts and not is_general)
        return None if levels is None else levels.multipliers, has_settled

    def finished(self, expected: ExpectedCounts) -> Topics:
        """Reweigh rough topics, and settle how far apart they are, which the fit leaves open."""
        multipliers, has_settled = self.reweigh(expected)
        row_prior = widen(expected)
        excess = np.average(expected.divisors, weights=self.counts.column_sums()) - 1
        # A floor cannot be told from the noise of counts that vary more than Poisson ones do.
        if row_prior is None and excess < _SETTLED_WEIGHTS:
            narrow(expected)
        topics, by_row = _undivided(expected)
        by_row /= self.row_weights[:, None]
        column_weights = self.sample.column_weights[:, None].astype(np.float32)
        by_column = topics * by_row.sum(axis=0) / column_weights
        return Topics(by_column, by_row, multipliers, has_settled, row_prior)


def _undivided(expected: ExpectedCounts) -> tuple[Array, Array]:
    """The topics as distributions over all columns, and the rows' counts, without the divisors."""
    by_column = expected.by_column * expected.divisors[:, None]
    sizes = by_column.sum(axis=0) + np.float32(1e-20)
    return by_column / sizes, expected.by_row * (sizes / expected.by_column.sum(axis=0).clip(1e-20))
