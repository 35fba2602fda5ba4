"""EM with momentum, which finds topics in long rows far sooner than sampling does."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from dpfm._counts import split_tokens
from dpfm._data.batches import marks
from dpfm._fit.burn_in.merging import joining, nearest
from dpfm._fit.burn_in.signal import Signal
from dpfm._model import as_shares, hold, scale_within
from dpfm._multipliers import PRIOR, rescale
from dpfm._native import add_sparse_rates, factor_table, product, sparse_matrix
from dpfm._state import BatchCounts
from dpfm._utils.native import Array

_MOMENTUM = 0.9
# Taken from each of a row's counts. Where topics overlap, many sets of them fit about as well, and
# this prefers the one in which rows have few topics each, as the model's prior does.
_ROW_PRIOR = -4
_WINDOW, _LEAST_GAIN = 10, 0.08  # passes, and their log likelihood for each number that is fitted
_COUNTING_PRIOR = 0.1
_STEP = 1.3  # from one number of topics that is tried to the next

DEEP = 25  # tokens that a row has for each topic, at which EM and sampling start equally well
PASSES = 1000


def deepness(length: float, n_topics: int) -> float:
    """From 0 for rows that have few tokens for each topic, to 1 for those that have many."""
    return 1 / (1 + (DEEP * n_topics / length) ** 4)


class Climb:
    """Some rows, and the expected counts of each topic in each row and in each column."""

    batches: BatchCounts | None = None

    def __init__(
        self,
        rows: csr_array,
        parts: Sequence[Array],
        threads: int,
        passes: int,
        fixed: Array | None = None,
    ) -> None:
        """Each topic sums to 1 within each of ``parts``. ``passes`` is the most in one run."""
        self.halves = sparse_matrix(rows), sparse_matrix(csr_array(rows.T))
        self.shape, self.parts, self.threads, self.passes = rows.shape, parts, threads, passes
        self.rows, self.fixed = rows, fixed  # the first topics, if they are known
        self.lengths, self.totals = (rows.sum(axis=axis).astype(float) for axis in (1, 0))

    def take_batches(self, numbers: Array, n_batches: int, eta: float | None) -> None:
        """Give each row's batch. ``eta`` is as for `rescale`."""
        self.numbers, self.eta = numbers, eta
        self.members = csr_array(marks(numbers, n_batches).T, dtype=np.float32)
        by_column = (self.members @ self.rows).T.toarray().astype(np.float32)
        self.batches = BatchCounts.blank(self.shape[1], 0, n_batches)._replace(by_column=by_column)

    def begin(self, topics: Array) -> None:
        """``topics`` is columns by topics, on any scale."""
        self.by_column, self.by_row = topics, np.outer(self.lengths, np.ones(topics.shape[1]))
        if self.batches:
            self.batches = self.batches._replace(multipliers=np.ones_like(self.batches.by_column))

    def scatter(self, start: Array, key: int) -> None:
        """Begin with topics that differ by chance, and by any counts that they ``start`` with."""
        even = self.totals[:, None] / self.totals.sum()
        noise = np.random.default_rng(key).gamma(4, size=start.shape)
        self.begin((even + start / start.sum(axis=0).clip(1e-9)) * noise)

    def run(
        self, prior: Array | float, passes: int = PASSES, row_prior: float = _ROW_PRIOR
    ) -> bool:
        """Return whether it has settled. ``prior`` is added to the topics' counts."""
        if self.fixed is not None:  # or new topics would take in a part of the known ones
            row_prior = _COUNTING_PRIOR
        width, logs = self.by_row.shape[1], [np.zeros(size) for size in self.shape]
        theta, by_row, psi, by_column = (
            factor_table(size, width) for size in np.repeat(self.shape, 2)
        )
        theta[:, :width] = by_row[:, :width] = self.by_row + 0.01
        psi[:, :width] = by_column[:, :width] = self.by_column + 1e-9
        self.by_row, self.by_column = by_row[:, :width], by_column[:, :width]
        trace, least = [-np.inf], _LEAST_GAIN * width * sum(self.shape)
        norms = np.ones((1, 1))
        for done in range(min(passes, self.passes)):
            psi[:, :width] += np.float32(prior) * bool(done)
            scale_within(psi[:, :width], self.parts)
            hold(psi, self.fixed)
            sizes = theta.sum(axis=1, dtype=float)
            if self.batches:
                norms, gain = self._rescale(theta[:, :width], psi[:, :width], norms)
                theta[:, :width] /= (row_norms := norms[self.numbers])
            # Momentum is dropped for a pass after one that has lost ground.
            push = _MOMENTUM * (done > 2 and trace[-1] > trace[-2])
            self.halves[0].climb(psi, width, row_prior, push, theta, by_row, logs[0], self.threads)
            if self.batches:
                theta[:, :width] /= row_norms
            self.halves[1].climb(theta, width, 1e-9, push, psi, by_column, logs[1], self.threads)
            trace.append(logs[0].sum() - (self.lengths * np.log(sizes)).sum())
            if self.batches:
                theta[:, :width] *= row_norms
                trace[-1] += gain
            if done > 2 * _WINDOW and max(trace[-_WINDOW:]) - max(trace[:-_WINDOW]) < least:
                return True
        return False

    def run_evenly(self, prior: float) -> None:
        """Climb to see how much each column varies, then anew with the columns divided by that.

        A few common columns vary far more than a Poisson does, and in each batch in its own way.
        They would else take the topics from the many columns that tell rows apart in all batches.
        """
        first = self.by_column
        self.run(prior)
        assert self.batches is not None
        topics, multipliers = as_shares(self.by_column.T + prior), self.batches.multipliers.T
        squares = (self.rows.astype(float) ** 2).sum(axis=0)
        members = np.split(self.members.indices, self.members.indptr[1:-1])
        for own, rows in zip(multipliers, members, strict=True):
            # The sum of (x - mean)^2 over a batch's rows, whose means are sizes @ weights.
            weights, sizes = as_shares(topics * own), self.by_row[rows].astype(float)
            sizes *= (self.lengths[rows] / sizes.sum(axis=1))[:, None]
            terms = product(product(sizes.T, sizes), weights) - 2 * sizes.T @ self.rows[rows]
            squares += (weights * terms).sum(axis=0)
        spreads = (squares / self.totals.clip(1)).clip(1)
        even = Climb(csr_array(self.rows / spreads), self.parts, self.threads, self.passes)
        even.take_batches(self.numbers, self.members.shape[0], self.eta)
        even.begin(first / spreads[:, None])
        even.run(prior)
        assert even.batches is not None
        self.by_column = even.by_column * spreads[:, None]
        self.by_row = even.by_row * (self.lengths / even.lengths.clip(1e-9))[:, None]
        self.batches = self.batches._replace(multipliers=even.batches.multipliers)

    def _rescale(self, theta: Array, psi: Array, norms: Array) -> tuple[Array, float]:
        """A step for the batches. It gives their new norms, and their part of the log posterior."""
        assert self.batches is not None
        by_topic = (self.members @ theta).T
        by_topic *= self.batches.by_column.sum(axis=0) / by_topic.sum(axis=0).clip(1e-9)
        counts = self.batches._replace(by_topic=by_topic, exposures=by_topic / np.float32(norms.T))
        multipliers, norms = rescale(psi, counts, self.eta, self.threads)
        self.batches = counts._replace(exposures=by_topic / norms.T, multipliers=multipliers.T)
        terms = (PRIOR + counts.by_column.T) * np.log(multipliers) - PRIOR * multipliers
        return norms, terms.sum(dtype=float)

    def predict(self, hidden: csr_array) -> Array:
        """Climb, and give the log probability of each entry of other tokens of the same rows."""
        self.run(_COUNTING_PRIOR, row_prior=_COUNTING_PRIOR)
        width = self.by_row.shape[1]
        theta, psi = (factor_table(size, width) for size in self.shape)
        theta[:, :width] = self.by_row / self.by_row.sum(axis=1, keepdims=True)
        psi[:, :width] = self.by_column + _COUNTING_PRIOR
        scale_within(psi[:, :width], self.parts)
        hold(psi, self.fixed)
        add_sparse_rates(theta, psi, hidden, rates := np.zeros(hidden.nnz), self.threads)
        return hidden.data * np.log(rates)

    def _signal(self) -> Signal:
        """The directions in which its topics differ, on the scale of a chi-square test."""
        scales = (self.totals[:, None] + self.totals.mean() / 10) ** -0.5
        with threadpool_limits(1):  # so that the result is the same on any machine size
            basis = np.linalg.qr(scales * self.by_column)[0]
        return Signal(1 + basis.shape[1], np.arange(len(scales)), scales * basis)

    def merge_to(self, width: int, n_kept: int = 0) -> None:
        """Join the nearest topics. The first ``n_kept`` stay where they are."""
        while (size := self.by_row.shape[1]) > width:
            pairs = nearest(self.by_column, np.ones(size, bool), self._signal(), n_kept)
            edit = np.eye(size)[joining(pairs, size, -(-(size - width) // 2))]
            edit = csr_array(edit[:, edit.any(axis=0)])
            self.by_row, self.by_column = self.by_row @ edit, self.by_column @ edit


def count_by_prediction(
    rows: csr_array, parts: Sequence[Array], fewest: int, most: int, threads: int
) -> int:
    """The number of topics, from ``fewest`` to ``most``, that best predicts each row's other half.

    A few long rows can hold topics that too few of them have for the signal's test. The topics
    are merged from the most downward, since EM often misses one if it has none to spare.
    """
    seen, hidden = split_tokens(rows, 0.5, 0)
    climb, scores, width = Climb(seen, parts, threads, PASSES // 5), {}, most
    climb.scatter(np.zeros((seen.shape[1], width)), 0)
    while width not in scores:
        climb.merge_to(width)
        scores[width] = climb.predict(hidden).sum()
        width = max(fewest, int(width / _STEP))
    return max(scores, key=scores.__getitem__)
