"""What the evidence rule keeps of its rows, which is enough to learn from more. It holds no row."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from dpfm._evidence import EvidenceRule, evidence_table, one_blas_thread, token_weights
from dpfm._fit.decision.softmax import (
    Calibration,
    Examples,
    Precision,
    Weights,
    calibrate,
    curvature,
    fit_softmax,
    steadied,
)
from dpfm._fit.svi_chain import SviChain
from dpfm._model import Sum, as_shares, is_active
from dpfm._native import used_columns
from dpfm._utils.native import Array

USUAL_CALIBRATION = Calibration(1.5, 3)  # the penalties that predict best leave logits too small

_MOST_DIRECT_WEIGHTS = 1 << 24  # columns by classes; beyond, the rule has the topics alone
_STANDARD_WIDTH = 128  # the evidence is scaled to the variance of this many standardised topics
_INTERCEPT_PENALTY = 1e-3  # for a class without rows
_CALIBRATION_ROWS = 1000  # over which a stream's temperature forgets
_LEAST_SPREAD = 1e-8
_DRIFT = 3  # since topics move, a row counts for their weights by this power of how recent it is


class Penalties(NamedTuple):
    topics: float
    columns: float


USUAL_PENALTIES = Penalties(30, 0.2)


def spread_of(moments: Array) -> float:
    """The evidence's variance, from any weighted sum of the rows' outer products."""
    means, squares = moments[-1, :-1] / moments[-1, -1], moments.diagonal()[:-1] / moments[-1, -1]
    return max(float((squares - means**2).sum()) / _STANDARD_WIDTH, _LEAST_SPREAD)


def topic_prior(n_topics: int, penalty: float) -> Array:
    return np.diag(np.append(np.full(n_topics, penalty), _INTERCEPT_PENALTY))


def with_ones(evidence: Array) -> Array:
    return np.column_stack([evidence, np.ones(len(evidence))])


@dataclass(eq=False)
class Learner:
    weights: Weights  # without a line for any column if the rule has the topics alone
    curvature: Precision
    penalties: Penalties
    calibration: Calibration
    class_rows: Array
    column_rows: Array  # how many of the `n_rows` that were seen have each column
    n_rows: int = 0
    spread: float = 0  # of the evidence, by which the topics' penalty is scaled

    @classmethod
    def blank(cls, n_topics: int, n_columns: int, n_classes: int) -> Self:
        has_columns = n_columns * n_classes <= _MOST_DIRECT_WEIGHTS
        direct = np.zeros((n_columns * has_columns, n_classes), np.float32)
        return cls(
            Weights(np.zeros((n_topics + 1, n_classes)), direct),
            Precision(np.zeros((n_topics + 1, n_topics + 1)), direct.copy()),
            USUAL_PENALTIES,
            USUAL_CALIBRATION,
            np.zeros(n_classes, np.int64),
            np.zeros(n_columns, np.int64),
        )

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        """It shares no array with ``tree``, since `learn` changes them in place."""
        tree = deepcopy(tree)
        kinds = {
            "weights": Weights,
            "curvature": Precision,
            "penalties": Penalties,
            "calibration": Calibration,
        }
        return cls(**tree | {name: kind(*tree[name]) for name, kind in kinds.items()})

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

    def rule(self, evidence: Array) -> EvidenceRule:
        sharpness, (topics, columns) = self.calibration.sharpness, self.weights
        intercepts = sharpness * topics[-1] + (1 - sharpness) * self.base()
        direct = sharpness * columns if self.has_columns else None
        weights = np.ascontiguousarray(sharpness * topics[:-1].T)
        return EvidenceRule(evidence, weights, intercepts, self.idf(), direct)

    def learn(self, matrix: csr_array, codes: Array, evidence: Array, n_rows: int) -> None:
        """Take in a batch of a corpus of ``n_rows`` rows, by topics that have yet to learn from it.

        Earlier rows enter as a Gaussian, as in assumed density filtering. Beyond ``n_rows`` they
        must be coming again: their weight then fades, and the temperature stays as it is.
        """
        self.count(matrix)
        is_new, known = self.n_rows <= n_rows, codes >= 0
        if not known.any():
            return
        tokens = token_weights(matrix[known], self.idf())
        used, narrow = used_columns(tokens if self.has_columns else tokens[:, :0])
        rows = Examples(with_ones(tokens @ evidence), narrow.astype(np.float32), codes[known])
        before = Weights(self.weights.topics, self.weights.columns[used])
        if is_new and self.class_rows.any():
            self._calibrate(before.logits(rows), rows.codes)
        share = len(codes) / self.n_rows
        moments, kept = curvature(rows, before).topics, 1 if is_new else 1 - len(codes) / n_rows
        pull = self._fade_topics(min(kept, np.exp(-_DRIFT * share)), moments)
        if not is_new:
            self._fade_columns(kept)

        (topics, columns), held = self.weights, self.curvature
        centre = Weights(topics, columns[used])
        prior = Precision(pull + held.topics, self.penalties.columns + held.columns[used])
        after = fit_softmax(rows, centre, prior, centre)
        added = curvature(rows, after)
        topics[:], columns[used] = after
        held.topics[:] += added.topics
        held.columns[used] += added.columns
        self.class_rows = self.class_rows + np.bincount(rows.codes, minlength=len(self.class_rows))

    def _calibrate(self, logits: Array, codes: Array) -> None:
        certainty = np.exp(-len(codes) / _CALIBRATION_ROWS) * self.calibration.certainty
        prior = self.calibration._replace(certainty=max(certainty, USUAL_CALIBRATION.certainty))
        self.calibration = calibrate(logits, codes, self.base(), prior)

    def _fade_topics(self, kept: float, moments: Array) -> Array:
        """Weigh the earlier rows down, and return the prior for the evidence's present spread."""
        topics, held = self.weights.topics, self.curvature.topics
        spread = spread_of(kept * held + moments + 1e-12)
        pull, old_pull = (
            topic_prior(len(held) - 1, self.penalties.topics * own)
            for own in (spread, self.spread or spread)
        )
        topics[:] = np.linalg.solve(steadied(pull + kept * held), kept * (old_pull + held) @ topics)
        held *= kept
        self.spread = spread
        return pull

    def _fade_columns(self, kept: float) -> None:
        held, pull = self.curvature.columns, self.penalties.columns
        self.weights.columns[:] *= kept * (pull + held) / (pull + kept * held)
        held *= kept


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
