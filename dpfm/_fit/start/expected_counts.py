"""Topics as expected counts, and the passes that relax them toward a good fit."""

import numpy as np
from scipy.sparse import csr_array

from dpfm._model.native import (
    SparseMatrix,
    add_sparse_rates,
    factor_table,
    padded_table,
    product,
    push_counts,
)
from dpfm._support.arrays import Array

MOST_PASSES = 1000
ROW_PRIOR = 0.1

_MOMENTUM = 0.9
_WINDOW = 4  # passes over which the gain is judged; in a long climb, the last third of them
_LEAST_GAIN = 0.003  # in those, of the log likelihood, for each number that is fitted
# A long row's count of each topic is lowered by a discount. Where topics
# overlap, many sets of them fit about as well, and this prefers the one in which rows have few
# topics each, as the model's prior does.
LONG_ROW = 10  # counts for each topic, beyond which the discount grows by 1 for each further 10
_MOST_DISCOUNT = 1


class _Side:
    """The rows' or the columns' tables in a run of passes."""

    def __init__(self, counts: Array, shifts: Array, least: float, threads: int) -> None:
        self.width, self.least, self.threads = counts.shape[1], least, threads
        self.shifts = shifts.astype(np.float32)
        self.counts = padded_table(counts)
        self.before, self.weights = factor_table(*counts.shape), factor_table(*counts.shape)

    def push(self, momentum: float) -> None:
        """Set the weights for the next pass from the counts of the last."""
        tables = self.before, self.weights
        push_counts(
            self.counts, self.shifts, self.least, momentum, self.width, *tables, self.threads
        )


class ExpectedCounts:
    """How much of each row and of each column of a matrix each topic is expected to hold.

    ``blocks`` has each column's number of its block, within which a topic's weights sum to 1. Every
    column has the prior count ``eta``. ``prior_counts`` has more for the first topics, as a table
    of columns by those topics. Nothing here calls BLAS, so workers get the same bits as a client.
    """

    def __init__(
        self,
        matrix: SparseMatrix,
        blocks: Array,
        eta: float,
        by_column: Array,
        prior_counts: Array | None = None,
    ) -> None:
        """Begin with these topics, and with rows that have all of them alike."""
        self.matrix, self.blocks, self.eta = matrix, blocks, eta
        self.lengths = matrix.row_sums()
        self.by_column: Array = by_column.astype(np.float32)
        self.by_row = np.repeat(self.lengths[:, None] / self.n_topics, self.n_topics, axis=1)
        self.prior_counts = np.zeros((len(blocks), 0)) if prior_counts is None else prior_counts
        self.divisors: Array = np.ones(len(blocks), np.float32)  # of the matrix's columns
        self._members = np.equal.outer(np.arange(blocks.max() + 1), blocks).astype(np.float32)

    @property
    def n_topics(self) -> int:
        return self.by_column.shape[1]

    def with_prior_counts(self) -> Array:
        """Columns by topics: the expected counts, plus the first topics' prior counts."""
        counts = self.by_column.copy()
        counts[:, : self.prior_counts.shape[1]] += self.prior_counts
        return counts

    def topics(self) -> Array:
        """Columns by topics: each one's weights, which sum to 1 in each block."""
        counts = self.with_prior_counts() + np.float32(self.eta)
        return counts / product(self._members, counts)[self.blocks]

    def shares(self) -> Array:
        """Rows by topics: each row's shares, smoothed by its prior."""
        counts = self.by_row + np.float32(ROW_PRIOR)
        return counts / counts.sum(axis=1, keepdims=True)

    def counts_of(self, is_used: Array) -> Array:
        """Columns by topics: the expected counts of only some rows."""
        shares, topics, matrix = self.shares(), self.topics(), self.matrix
        ratios = matrix.with_values(matrix.values / matrix.rates(shares, topics).clip(1e-15))
        return topics * ratios.transposed_times(shares * is_used[:, None])

    def probabilities(self, others: csr_array) -> Array:
        """For each entry of other counts of the same rows, the chance that a token falls on it."""
        shares, topics = padded_table(self.shares()), padded_table(self.topics())
        chances = np.zeros(others.nnz)
        add_sparse_rates(shares, topics, others, chances, self.matrix.threads)
        return chances

    def replace_matrix(self, matrix: SparseMatrix, divisors: Array) -> None:
        """Go on with other values, of which each column is divided by its divisor."""
        column_changes = self.divisors / divisors
        self.divisors = divisors
        self.matrix = matrix.scaled(columns=1 / divisors)
        self.lengths = self.matrix.row_sums()
        self.by_column = self.by_column * column_changes[:, None]
        self.prior_counts = self.prior_counts * column_changes[:, None]
        counts = self.by_row + np.float32(1e-9)
        self.by_row = counts * (self.lengths / counts.sum(axis=1))[:, None]

    def relax(
        self, most_passes: int = MOST_PASSES, holds_topics: bool = False, discounts: bool = True
    ) -> bool:
        """Make passes until they gain little, and return whether that was within the limit.

        With ``holds_topics``, only the rows change.
        """
        discounts_by_row = self.discounts() if discounts else np.zeros_like(self.lengths)
        rows, columns = self._sides(ROW_PRIOR, discounts_by_row)
        least_gain = _LEAST_GAIN * self.n_topics * sum(self.matrix.shape)
        scores: list[float] = []
        has_settled = False
        while len(scores) < most_passes and not has_settled:
            # Momentum is dropped for a pass after one that has lost ground.
            momentum = _MOMENTUM if len(scores) > 1 and scores[-1] > scores[-2] else 0
            rows.push(momentum)
            if not scores or not holds_topics:
                self._push_columns(columns, momentum)
            scores.append(self._divide(rows, columns))
            window = max(_WINDOW, len(scores) // 3)
            if len(scores) > window + 1:
                has_settled = max(scores[-window:]) - max(scores[1:-window]) < least_gain
        if not holds_topics:
            self.by_column = columns.counts[:, : self.n_topics]
        self.by_row = rows.counts[:, : self.n_topics]
        return has_settled

    def drift(self, n_passes: int, row_prior: float) -> None:
        """Make passes under another prior, and without discounts.

        They keep their momentum, since it is the prior that moves them, and not a better fit.
        """
        rows, columns = self._sides(row_prior, np.zeros_like(self.lengths))
        for n_done in range(n_passes):
            momentum = _MOMENTUM if n_done > 0 else 0
            rows.push(momentum)
            self._push_columns(columns, momentum)
            self._divide(rows, columns)
        self.by_row = rows.counts[:, : self.n_topics]
        self.by_column = columns.counts[:, : self.n_topics]

    def discounts(self) -> Array:
        """By how much the passes lower each row's count of every topic."""
        return np.clip(self.lengths / (LONG_ROW * self.n_topics) - 1, 0, _MOST_DISCOUNT)

    def _sides(self, row_prior: float, discounts: Array) -> tuple[_Side, _Side]:
        threads = self.matrix.threads
        rows = _Side(self.by_row, row_prior - discounts, row_prior, threads)
        return rows, _Side(self.by_column, np.full(len(self.blocks), self.eta), self.eta, threads)

    def _push_columns(self, columns: _Side, momentum: float) -> None:
        columns.counts[:, : self.prior_counts.shape[1]] += self.prior_counts
        columns.push(momentum)

    def _divide(self, rows: _Side, columns: _Side) -> float:
        """Make one pass, and return the log likelihood of the tokens that it leaves out."""
        totals = product(self._members, columns.weights)[:, : self.n_topics]
        log_rates = self.matrix.divide(
            (rows.weights, columns.weights),
            (rows.least, columns.least),
            self.blocks,
            1 / totals,
            (rows.counts, columns.counts),
        )
        sizes = np.einsum("nk->n", rows.weights)
        return log_rates - float(np.sum(self.lengths * np.log(sizes), dtype=float))

    def join(self, kept: int, given_up: int) -> None:
        """Give all that one topic holds to another. It stays in its place, empty."""
        for table in (self.by_row, self.by_column):
            table[:, kept] += table[:, given_up]
            table[:, given_up] = 0

    def keep(self, is_kept: Array) -> None:
        """Remove the other topics, none of which may have prior counts."""
        self.by_row, self.by_column = self.by_row[:, is_kept], self.by_column[:, is_kept]
