"""What the evidence rule keeps of its rows, which is enough to learn from more. It holds no row."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._evidence import EvidenceRule, evidence_table, row_lengths, token_weights
from dpfm._fit.decision.calibration import Calibration, Scores, calibrate, shortened
from dpfm._fit.decision.copies import note_rows
from dpfm._fit.decision.rehearsal import lacking, rehearsed, updated_mix
from dpfm._fit.decision.softmax import (
    Examples,
    Precision,
    Weights,
    curvature,
    fit_softmax,
    steadied,
)
from dpfm._fit.svi_chain import SviChain
from dpfm._model import Sum, as_shares, is_active
from dpfm._native import used_columns
from dpfm._utils.blas import one_blas_thread
from dpfm._utils.native import Array, stream_key

_MOST_DIRECT_WEIGHTS = 1 << 24  # columns by classes; beyond, the rule has the topics alone
_STANDARD_WIDTH = 128  # the evidence is scaled to the variance of this many standardised topics
_INTERCEPT_PENALTY = 1e-3  # for a class without rows
_CALIBRATION_ROWS = 1000  # over which a stream's temperature forgets
_SORTED_PENALTY = 10  # topics swing toward the classes of late, so their weights are held back
_LEAST_SPREAD, _LEAST_VARIANCE = 1e-8, 1e-5
_DRIFT = 3  # since topics move, a row counts for their weights by this power of how recent it is


class Penalties(NamedTuple):
    """In units of their inputs' variance."""

    topics: float = 60
    columns: float = 0.4


def _spread_of(moments: Array) -> float:
    """The evidence's variance, from any weighted sum of the rows' outer products."""
    means, squares = moments[-1, :-1] / moments[-1, -1], moments.diagonal()[:-1] / moments[-1, -1]
    return max(float((squares - means**2).sum()) / _STANDARD_WIDTH, _LEAST_SPREAD)


def _mean_row(tokens: csr_array) -> Array:
    """Of those that are not empty."""
    n_rows = max(int(np.count_nonzero(np.diff(tokens.indptr))), 1)
    return (np.bincount(tokens.indices, tokens.data, tokens.shape[1]) / n_rows).astype(np.float32)


def _variance_of(means: Array) -> float:
    """Of unit rows: near 1 for texts, but far less for large counts, whose rows are all alike."""
    return max(1 - float(np.square(means, dtype=float).sum()), _LEAST_VARIANCE)


def _topic_prior(n_topics: int, penalty: float) -> Array:
    return np.diag(np.append(np.full(n_topics, penalty), _INTERCEPT_PENALTY))


def with_ones(evidence: Array) -> Array:
    return np.column_stack([evidence, np.ones(len(evidence))])


def fit_afresh(
    rows: Examples, n_classes: int, penalties: Penalties, start: Weights | None
) -> Weights:
    """The weights that these rows alone call for."""
    zero = Weights(
        np.zeros((rows.topics.shape[1], n_classes)),
        np.zeros((rows.columns.shape[1], n_classes), np.float32),
    )
    spread, means = _spread_of(rows.topics.T @ rows.topics), _mean_row(rows.columns)
    topics = _topic_prior(rows.topics.shape[1] - 1, penalties.topics * spread)
    columns = np.full((1, 1), penalties.columns * _variance_of(means), np.float32)
    return fit_softmax(rows, means, zero, Precision(topics, columns), start or zero)


@dataclass(eq=False)
class Learner:
    weights: Weights  # without a line for any column if the rule has the topics alone
    curvature: Precision
    penalties: Penalties
    calibration: Calibration
    class_rows: Array
    recent: Array  # the same of the last rows
    class_columns: Array  # the sum of each class's rows as proportions; columns by classes
    means: Array  # of the labelled rows' weights, for each column with direct weights
    mean_evidence: Array  # that of `means`, by the topics that the weights were last fitted to
    seen: Array  # checksums, by which rows that come again are known
    column_rows: Array  # how many of the `n_rows` that were seen have each column
    n_rows: int = 0
    power: float = 0.5  # by which counts are damped; this one suits texts and large counts alike
    spread: float = 0  # of the evidence, by which the topics' penalty is scaled

    @classmethod
    def blank(cls, n_topics: int, n_columns: int, n_classes: int) -> Self:
        has_columns = n_columns * n_classes <= _MOST_DIRECT_WEIGHTS
        direct = np.zeros((n_columns * has_columns, n_classes), np.float32)
        return cls(
            Weights(np.zeros((n_topics + 1, n_classes)), direct),
            Precision(np.zeros((n_topics + 1, n_topics + 1)), direct.copy()),
            Penalties(),
            Calibration.usual(),
            np.zeros(n_classes),
            np.zeros(n_classes),
            direct.copy(),
            np.zeros(len(direct), np.float32),
            np.zeros(n_topics),
            np.zeros(0, np.uint32),
            np.zeros(n_columns, np.int64),
        )

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        """It shares no array with ``tree``, since `learn` changes them in place."""
        own = cls(**deepcopy(tree))
        own.weights, own.curvature = Weights(*own.weights), Precision(*own.curvature)
        own.penalties, own.calibration = Penalties(*own.penalties), Calibration(*own.calibration)
        return own

    @property
    def has_columns(self) -> bool:
        return len(self.weights.columns) > 0

    def base(self) -> Array:
        """The logits of a row of which nothing is known."""
        logs = np.log(self.class_rows + 0.5)
        return logs - logs.mean()

    def idf(self) -> Array:
        return 1 + np.log((1 + self.n_rows) / (1 + self.column_rows))

    def count(self, matrix: csr_array) -> None:
        seen = np.bincount(matrix.indices, minlength=len(self.column_rows))
        self.column_rows, self.n_rows = self.column_rows + seen, self.n_rows + matrix.shape[0]

    def remember(self, matrix: csr_array, codes: Array, worth: Array) -> None:
        shape, shares = (len(self.class_rows), len(codes)), worth / matrix.sum(axis=1).clip(1)
        self.class_rows = self.class_rows + np.bincount(codes, worth, shape[0])
        if self.has_columns:
            added = (csr_array((shares, (codes, np.arange(len(codes)))), shape) @ matrix).tocoo()
            self.class_columns[added.col, added.row] += added.data

    def _evidence_of_means(self, evidence: Array) -> Array:
        return np.einsum("m,mk->k", self.means, evidence[: len(self.means)], dtype=float)

    def rule(self, evidence: Array) -> EvidenceRule:
        curves, (topics, columns), base = self.calibration.curves, self.weights, self.base()
        sharpness, curves = float(np.exp(curves[0, -1])), curves - [[curves[0, -1]], [0]]
        drift = (self._evidence_of_means(evidence) - self.mean_evidence) @ topics[:-1]
        intercepts = topics[-1] - base - drift
        weights = np.ascontiguousarray(sharpness * topics[:-1].T), sharpness * intercepts
        direct = sharpness * columns if self.has_columns else None
        return EvidenceRule(evidence, *weights, base, self.idf(), self.power, direct, curves)

    def fit(self, rows: Examples, used: Array, evidence: Array, start: Weights | None) -> None:
        """Take the weights from a whole corpus, whose ``rows`` have only the ``used`` columns."""
        self.means[used] = _mean_row(rows.columns)
        self.mean_evidence = self._evidence_of_means(evidence)
        self.spread = _spread_of(rows.topics.T @ rows.topics)
        weights = fit_afresh(rows, len(self.class_rows), self.penalties, start)
        self.weights.topics[:], self.weights.columns[used] = weights
        held = curvature(rows, self.means[used], weights)
        self.curvature.topics[:], self.curvature.columns[used] = held

    def learn(self, matrix: csr_array, codes: Array, evidence: Array, n_rows: int) -> None:
        """Take in a batch of a corpus of ``n_rows`` rows, by topics that have yet to learn from it.

        Earlier rows enter as a Gaussian, as in assumed density filtering. Their weight fades as
        rows come again, which all must beyond ``n_rows``. Only new rows set the temperature.
        """
        self.count(matrix)
        if not (known := codes >= 0).any():
            return
        share, matrix, codes = len(codes) / self.n_rows, matrix[known], codes[known]
        rng = np.random.default_rng(stream_key("stream", self.n_rows))
        self.seen, is_new, n_repeats = note_rows(self.seen, matrix, self.idf(), self.n_rows)
        if self.n_rows > n_rows:
            is_new, n_repeats = is_new & False, len(codes)
        self._follow(evidence)
        present = np.bincount(codes, minlength=len(self.recent))
        self.recent = updated_mix(self.recent, present)
        mix = as_shares(self.recent + as_shares(self.class_rows + present))
        if is_new.any() and self.class_rows.any():
            # A row counts as far as its class was learnt before this batch.
            worth = (1 - present[codes] / (self.class_rows + present)[codes])[is_new]
            versions = matrix[is_new], shortened(matrix[is_new], rng)
            parts = [self._scores(own, codes[is_new], worth, evidence) for own in versions]
            self.calibration.information[:] *= np.exp(-worth.sum() / _CALIBRATION_ROWS)
            self.calibration = calibrate(parts, np.log(mix + 1e-9), self.calibration)

        lack = lacking(self.class_rows, self.recent) * self.class_columns.any(axis=0)
        numbers, lengths = rng.poisson(len(codes) * lack), matrix.sum(axis=1)
        extra = [rehearsed(self.class_columns, numbers, lengths, rng)] if numbers.any() else []
        all_codes = np.append(codes, np.repeat(np.arange(len(numbers)), numbers))
        used, rows = self._examples(sparse.vstack([matrix, *extra]), all_codes, evidence)
        kept = float(np.exp(-n_repeats / max(self.class_rows.sum(), 1)))
        if kept < 1:
            self._fade_columns(kept)
        self.remember(matrix, codes, np.ones(len(codes)))
        step = len(codes) / self.class_rows.sum()
        self.means *= 1 - step
        self.means[used] += step * _mean_row(rows.columns[: len(codes)])
        self.mean_evidence = self._evidence_of_means(evidence)
        offsets = np.log((mix + lack + 1e-9) / (as_shares(self.class_rows) + 1e-9))
        moments = curvature(rows, self.means[used], self._weights_of(used)).topics
        doubt = 1 + _SORTED_PENALTY * lack.sum()
        pull = self._fade_topics(min(kept, np.exp(-_DRIFT * share)), moments, doubt)
        self._update(rows, used, offsets - offsets.mean(), pull)

    def _follow(self, evidence: Array) -> None:
        """The topics have moved. Let the intercepts take up what that does to the mean row."""
        drift = self._evidence_of_means(evidence) - self.mean_evidence
        topics, held = self.weights.topics, self.curvature.topics
        topics[-1] -= drift @ topics[:-1]
        held[:-1] += np.outer(drift, held[-1])
        held[:, :-1] += np.outer(held[:, -1], drift)

    def _examples(self, matrix: csr_array, codes: Array, evidence: Array) -> tuple[Array, Examples]:
        """The columns that these rows use, and the rows with only those."""
        tokens = token_weights(matrix, self.idf(), self.power)
        used, narrow = used_columns(tokens if self.has_columns else tokens[:, :0])
        topics = with_ones(tokens @ evidence)
        return used, Examples(topics, narrow.astype(np.float32), codes, np.ones(len(codes)))

    def _scores(self, matrix: csr_array, codes: Array, worth: Array, evidence: Array) -> Scores:
        used, rows = self._examples(matrix, codes, evidence)
        lengths = row_lengths(matrix, self.power)
        return Scores.of(rows._replace(worth=worth), lengths, self._weights_of(used), self.base())

    def _weights_of(self, used: Array) -> Weights:
        return Weights(self.weights.topics, self.weights.columns[used])

    def _update(self, rows: Examples, used: Array, offsets: Array, pull: Array) -> None:
        """``offsets`` are the logits that tell these rows' mix of classes from the corpus's."""
        (topics, columns), held, means = self.weights, self.curvature, self.means[used]
        centre = self._weights_of(used)
        prior = Precision(pull + held.topics, self._column_pull() + held.columns[used])
        topics[-1] += offsets
        after = fit_softmax(rows, means, centre, prior, centre)
        added = curvature(rows, means, after)
        topics[:], columns[used] = after
        topics[-1] -= offsets
        held.topics[:] += added.topics
        held.columns[used] += added.columns

    def _fade_topics(self, kept: float, moments: Array, doubt: float) -> Array:
        """Weigh the earlier rows down, and return the prior for the evidence's present spread."""
        topics, held = self.weights.topics, self.curvature.topics
        spread = doubt * _spread_of(kept * held + moments + 1e-12)
        pull, old_pull = (
            _topic_prior(len(held) - 1, self.penalties.topics * own)
            for own in (spread, self.spread or spread)
        )
        topics[:] = np.linalg.solve(steadied(pull + kept * held), kept * (old_pull + held) @ topics)
        held *= kept
        self.spread = spread
        return pull

    def _column_pull(self) -> float:
        return self.penalties.columns * _variance_of(self.means)

    def _fade_columns(self, kept: float) -> None:
        (topics, columns), held, pull = self.weights, self.curvature.columns, self._column_pull()
        lost = columns * ((1 - kept) * pull / (pull + kept * held))
        columns -= lost
        topics[-1] += self.means @ lost
        for own in (held, self.class_rows, self.class_columns):
            own *= kept


def teach(
    learners: Sequence[Learner], chains: Sequence[SviChain], matrix: csr_array, codes: Array
) -> None:
    """Give each chain's learner a minibatch that the chain is about to learn from."""
    with one_blas_thread():
        for learner, chain in zip(learners, chains, strict=True):
            psi = chain.loadings[0][: matrix.shape[1], : chain.structure.widths[0]]
            prevalence = as_shares(chain.state.sums[0][Sum.ASSIGNED]).astype(np.float32)
            evidence = evidence_table(psi, prevalence, is_active(chain.state.sums[0]))
            learner.learn(matrix, codes, evidence, chain.state.n_rows)
