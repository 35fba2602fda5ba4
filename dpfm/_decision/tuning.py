"""The evidence rule of a whole corpus, whose penalties and temperature are cross-fitted."""

import math
from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dpfm._decision.calibration import Calibration, Scores, calibrate, shortened
from dpfm._decision.evidence import row_lengths, topic_evidence
from dpfm._decision.learner import Learner, Penalties, fit_afresh
from dpfm._decision.shown_rows import only_shown
from dpfm._decision.softmax import Examples, Weights
from dpfm._decision.training_set import TrainingSet
from dpfm._model.posterior import Posterior
from dpfm._rows.sources import Source
from dpfm._support.arrays import Array, stream_key
from dpfm._support.blas import one_blas_thread

_FEWEST_SCORES = 50  # to choose penalties by
_SHORTENED_ROWS, _MOST_SHORTENINGS = 4000, 8  # in all, and of one row
_POWERS = 0.0, 0.5, 1.0
_STRIDE, _MOST_STRIDES = 4.0, 5  # a penalty's factor in one move, and its moves in one direction
_NO_TOPICS = 1e12  # a penalty that leaves the topics without weights


def fit_learners(posterior: Posterior, source: Source, threads: int) -> list[Learner]:
    """A learner for each chain. The first chain's choices serve for all."""
    rng = np.random.default_rng(stream_key(posterior.seed, "decision"))
    tuned = Learner.blank(posterior.structure)
    learners = []
    with one_blas_thread():
        training = TrainingSet(posterior, source, tuned, rng, threads)
        tuned.remember(
            only_shown(training.matrix, training.is_shown), training.codes, training.worth
        )
        examples, start = _tune(training, tuned, rng)
        all_rows = np.arange(len(training.codes))
        for chain in range(len(posterior.chains)):
            if chain > 0:
                (examples,) = training.examples(chain, all_rows, [(training.matrix, tuned.power)])
                start = None
            learner = deepcopy(tuned)
            learner.fit(examples, training.used, topic_evidence(posterior, chain), start)
            learners.append(learner)
    return learners


def _tune(
    training: TrainingSet, learner: Learner, rng: np.random.Generator
) -> tuple[Examples, Weights | None]:
    """Set the learner's power, penalties and calibration. Returns its examples, and a start."""
    can_choose = sum(training.worth[fold].sum() for fold in training.folds) >= _FEWEST_SCORES
    powers = _POWERS if can_choose else _POWERS[:1]
    all_rows = np.arange(len(training.codes))
    versions = training.examples(0, all_rows, [(training.matrix, power) for power in powers])
    examples = dict(zip(powers, versions, strict=True))
    if not training.folds:  # each class has one row
        learner.power = powers[0]
        if training.is_shown.all():  # in so small a corpus, the topics know nothing without it
            learner.penalties = learner.penalties._replace(topics=_NO_TOPICS)
        return versions[0], None
    folds = _CrossFitting(training, examples, learner)
    best = folds.attempt(powers[0], learner.penalties, [None] * len(training.folds))
    for power in powers[1:]:
        tried = folds.attempt(power, best.penalties, best.fits)
        if tried.beats(best):
            best = tried
    if can_choose:
        best = folds.with_best_penalty(best, "topics")
        if learner.has_columns:
            best = folds.with_best_penalty(best, "columns")
    learner.calibration = folds.calibration(best, rng)
    learner.power = best.power
    learner.penalties = best.penalties
    return examples[best.power], best.fits[0]


class _Attempt(NamedTuple):
    """One choice of the power and the penalties, with how it did."""

    power: float
    penalties: Penalties
    fits: list[Weights]  # one for each fold
    scores: Scores
    losses: Array  # of the scored rows, once calibrated

    def beats(self, other: "_Attempt") -> bool:
        """Whether it gains 1 in log likelihood, and also one standard error."""
        gains, worth = other.losses - self.losses, self.scores.worth
        error = np.sqrt(worth @ (gains - np.average(gains, weights=worth)) ** 2)
        return bool(worth @ gains >= max(1, error))


class _CrossFitting:
    """Scores of each fold's rows, by the weights that were fitted without them."""

    def __init__(
        self, training: TrainingSet, examples: dict[float, Examples], learner: Learner
    ) -> None:
        self.training = training
        self.examples = examples  # of all rows, for each power
        self.base = learner.base()
        self.usual_calibration = learner.calibration
        self.scored = np.concatenate(training.folds)
        self.scored_counts = training.matrix[self.scored]
        fold_ends = np.cumsum([len(fold) for fold in training.folds])
        self.places = np.split(np.arange(len(self.scored)), fold_ends[:-1])  # among the scored

    def attempt(
        self, power: float, penalties: Penalties, starts: Sequence[Weights | None]
    ) -> _Attempt:
        """Fit and score every fold. Each fold's weights begin at its one of ``starts``."""
        examples = self.examples[power]
        all_rows = np.arange(len(examples.codes))
        fits = [
            fit_afresh(examples.take(np.delete(all_rows, fold)), len(self.base), penalties, start)
            for fold, start in zip(self.training.folds, starts, strict=True)
        ]
        scores = self._scores(fits, examples.take(self.scored), self.scored_counts, power)
        losses = calibrate([scores], self.base, self.usual_calibration).losses(scores, self.base)
        return _Attempt(power, penalties, fits, scores, losses)

    def with_best_penalty(self, first: _Attempt, name: str) -> _Attempt:
        """Raise one of the penalties while that helps; if it does not help at all, lower it."""
        raised = self._moved(first, name, _STRIDE)
        return self._moved(first, name, 1 / _STRIDE) if raised is first else raised

    def _moved(self, best: _Attempt, name: str, factor: float) -> _Attempt:
        for _ in range(_MOST_STRIDES):
            penalties = best.penalties._replace(**{name: getattr(best.penalties, name) * factor})
            tried = self.attempt(best.power, penalties, best.fits)
            if not tried.beats(best):
                break
            best = tried
        return best

    def calibration(self, best: _Attempt, rng: np.random.Generator) -> Calibration:
        """The temperature for each length, from the scored rows and from shortened copies."""
        n_copies = min(math.ceil(_SHORTENED_ROWS / len(self.scored)), _MOST_SHORTENINGS)
        versions = [(shortened(self.scored_counts, rng), best.power) for _ in range(n_copies)]
        all_examples = self.training.examples(0, self.scored, versions)
        scores = [best.scores]
        for examples, (counts, power) in zip(all_examples, versions, strict=True):
            scores.append(self._scores(best.fits, examples, counts, power))
        return calibrate(scores, self.base, self.usual_calibration)

    def _scores(
        self, fits: list[Weights], examples: Examples, counts: csr_array, power: float
    ) -> Scores:
        lengths = row_lengths(counts, power)
        return Scores.joined(
            Scores.of(examples.take(places), lengths[places], weights, self.base)
            for places, weights in zip(self.places, fits, strict=True)
        )
