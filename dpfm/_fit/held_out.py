"""Whether a further topic is real: does it predict groups of rows that had no part in making it?

The start fits topics to some groups. Each other row then takes its shares from three quarters of
the columns, and is scored on the rest. Whole groups are held out because copies and passages
predict each other, and whole columns because the tokens of one count share its overdispersion.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from dpfm._fit.start.expected_counts import ROW_PRIOR, ExpectedCounts
from dpfm._fit.start.topics import Sample, Seeds, Start
from dpfm._fit.start.widening import widen
from dpfm._model.native import SparseMatrix, product, used_columns
from dpfm._model.prior import OVERWHELMING
from dpfm._model.size_scores import SizeScores
from dpfm._support.arrays import Array
from dpfm._support.tasks import side_by_side

_FOLDS, _FEWEST_FOLDS = 4, 2  # of groups; a large sample holds out only some of them
_COLUMN_PARTS = 4
_MOST_ENTRIES = 300_000  # of the sample
_PASSES = 12  # between two reweighings of a fit, and for a held-out row's shares


class HeldOutTest:
    """The losses of held-out groups of rows, for any number of topics beside the ``seeds``.

    ``groups`` has a number for each row of the sample. It can be asked for up to ``most_free``.
    """

    def __init__(
        self, sample: Sample, groups: Array, seeds: Seeds, most_free: int, threads: int
    ) -> None:
        rows = sample.rows.head_of_entries(_MOST_ENTRIES)
        columns, matrix = used_columns(rows.matrix)
        sample = sample.of_columns(columns, rows.with_matrix(matrix))
        self.seeds = Seeds(seeds.profiles[columns], seeds.prior_counts[columns])
        self.threads = threads
        groups = np.unique(groups[: rows.size], return_inverse=True)[1]
        n_groups = int(groups.max()) + 1
        self.most_free = min(most_free, n_groups // 2)  # a topic needs more than one group
        fold_numbers = np.random.default_rng(0).permutation(n_groups)[groups] % _FOLDS
        n_folds = _FOLDS if 2 * matrix.nnz < _MOST_ENTRIES else _FEWEST_FOLDS
        held_out = [fold_numbers == fold for fold in range(n_folds)]
        self._folds = [_Fold(sample, is_held_out) for is_held_out in held_out]
        scored_groups = np.concatenate([groups[is_held_out] for is_held_out in held_out])
        self._groups = np.unique(scored_groups, return_inverse=True)[1]
        self.losses: dict[int, Array] = {}  # by the number of free topics, as far as asked for

    def losses_with(self, n_free: int) -> Array:
        """The logarithm of each held-out group's deviance, which no outlier can dominate."""
        if n_free not in self.losses:

            def deviances(fold: _Fold, threads: int) -> Array:
                return fold.deviances(self.seeds, self.seeds.size + n_free, threads)

            by_row = np.concatenate(side_by_side(deviances, self._folds, self.threads))
            sizes = np.bincount(self._groups)
            self.losses[n_free] = np.log1p(np.bincount(self._groups, by_row).clip(0) / sizes)
        return self.losses[n_free]

    def scores(self) -> SizeScores:
        """The record of the numbers of topics that have been tried."""
        tried = sorted(self.losses)
        losses = np.array([self.losses[n_free] for n_free in tried])
        return SizeScores(
            measure="Minus the log deviance",
            sizes=self.seeds.size + np.array(tried),
            scores=-losses.mean(axis=1),
            errors=losses.std(axis=1) / np.sqrt(losses.shape[1]),
        )


class _Fold:
    """One division of a sample into rows that are fitted and rows that are predicted."""

    def __init__(self, sample: Sample, is_held_out: Array) -> None:
        self.fitted = sample.of_rows(~is_held_out)
        self.held_out = sample.of_rows(is_held_out)
        self.start: Start | None = None
        # The first fit tells how much each column varies. All sizes are scored by its weights.
        self.divisors = np.ones(len(sample.blocks), np.float32)
        self.column_splits: list[_ColumnSplit] = []
        # It also tells whether to discount. Where that mixes the topics, spare ones would gain.
        self.discounts = True

    def deviances(self, seeds: Seeds, n_topics: int, threads: int) -> Array:
        """Each held-out row's deviance, under so many topics of the other rows."""
        if self.start is None or self.start.most_topics < n_topics:
            guess = None if self.start is None else self.start.found_directions()
            self.start = Start(self.fitted, 2 * n_topics, 0, threads, guess)
        expected = self.start.rough_topics(n_topics, seeds)
        is_first_fit = not self.column_splits
        if is_first_fit:
            self.discounts = widen(copy(expected)) is None
        multipliers, _ = self.start.reweigh(expected, _PASSES, self.discounts)
        if is_first_fit:
            self.divisors = expected.divisors
            self.column_splits = self._split_columns(threads)
        topics = expected.topics() * (expected.divisors / self.divisors)[:, None]
        if multipliers is None:
            multipliers = np.ones((1, len(topics)), np.float32)
        return np.sum([split.deviances(topics, multipliers) for split in self.column_splits], 0)

    def _split_columns(self, threads: int) -> list["_ColumnSplit"]:
        """Hide each part of the columns in turn. They are dealt in order of their frequency."""
        rows, blocks = self.held_out.rows, self.held_out.blocks
        counts = Start(self.held_out, 0, 0, threads).counts.scaled(columns=1 / self.divisors)
        matrix = counts.as_csr()
        ranks = np.argsort(np.argsort(-self.fitted.rows.matrix.sum(axis=0), kind="stable"))
        batches = np.zeros(rows.size, int) if rows.batches is None else rows.batches
        splits = []
        for part in range(_COLUMN_PARTS):
            is_hidden = ranks % _COLUMN_PARTS == part
            seen = SparseMatrix(matrix[:, ~is_hidden], threads)
            hidden = SparseMatrix(matrix[:, is_hidden], threads)
            splits.append(_ColumnSplit(is_hidden, seen, hidden, blocks, batches))
        return splits


class _ColumnSplit(NamedTuple):
    """Some rows, of which some columns are seen and the others have to be predicted."""

    is_hidden: Array
    seen: SparseMatrix
    hidden: SparseMatrix
    blocks: Array  # of all columns
    batches: Array

    def deviances(self, topics: Array, multipliers: Array) -> Array:
        """Each row's deviance in the hidden columns, given its total there in each block."""
        hidden, batches = self.hidden, self.batches
        if len(hidden.values) == 0:
            return np.zeros(len(batches))
        theta = self._weights(topics[~self.is_hidden], multipliers[:, ~self.is_hidden])
        psi, beta = topics[self.is_hidden], multipliers[:, self.is_hidden]
        blocks = np.unique(self.blocks[self.is_hidden], return_inverse=True)[1]
        members = np.eye(blocks.max() + 1, dtype=np.float32)[blocks]  # columns by blocks
        norms = [product(beta * is_member, psi) for is_member in members.T]
        total_rates = np.column_stack([(theta * norm[batches]).sum(axis=1) for norm in norms])
        scales = hidden.times(members) / total_rates.clip(1e-30)
        means = hidden.rates(theta, psi) * beta[batches[hidden.rows], hidden.columns]
        means *= scales[hidden.rows, blocks[hidden.columns]]
        terms = 2 * hidden.values * np.log(hidden.values / means.clip(1e-30))
        return np.bincount(hidden.rows, terms, len(batches))

    def _weights(self, psi: Array, beta: Array) -> Array:
        """Rows by topics: theta on any scale, from the seen columns' topics and multipliers."""
        seen = self.seen
        levelled = seen.with_values(seen.values / beta[self.batches[seen.rows], seen.columns])
        expected = ExpectedCounts(levelled, np.zeros(len(psi), np.uint8), 1, OVERWHELMING * psi)
        expected.relax(_PASSES, holds_topics=True, discounts=False)
        seen_weights = psi.sum(axis=0).clip(1e-12)
        return expected.by_row / seen_weights + ROW_PRIOR / seen_weights.mean()
