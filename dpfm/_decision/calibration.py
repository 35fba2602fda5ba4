"""How sure the rule may be of a row of each length, learnt from rows and shortened copies."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from dpfm._decision.evidence import KNOTS, knot_weights
from dpfm._decision.softmax import Examples, Weights, chances_and_losses
from dpfm._support.arrays import Array

_MOST_STEPS = 60
_LEAST_GAIN = 1e-3
# The prior's precisions for the two curves, which are the log sharpness and the shift.
_VALUE_PRECISION = (3, 100)  # of a curve's value at the usual row's length
_STEP_PRECISION = (3, 30)  # of its change from one knot to the next
_ENOUGH_WHOLE = 30  # with this many whole rows near a length, shortened ones count half there


class Scores(NamedTuple):
    """The uncalibrated logits of rows whose labels the weights have not seen."""

    gains: Array  # their logits, less the base
    intercepts: Array  # the part of the gains that all rows share
    lengths: Array
    codes: Array  # their classes' numbers
    worth: Array  # how many rows each counts for

    @classmethod
    def of(cls, rows: Examples, lengths: Array, weights: Weights, base: Array) -> Self:
        intercepts = np.tile(weights.topics[-1] - base, (len(lengths), 1))
        return cls(weights.logits(rows) - base, intercepts, lengths, rows.codes, rows.worth)

    @classmethod
    def joined(cls, score_sets: Iterable[Self]) -> Self:
        """The rows of all the sets, one set after another."""
        return cls(*map(np.concatenate, zip(*score_sets, strict=True)))


class Calibration(NamedTuple):
    """Curves over length that turn logits into ``base + sharpness * (gains + shift * intercepts)``.

    The intercepts offset what a usual row says for every class. A short row says less of that.
    """

    curves: Array  # the log sharpness and the shift, at each of the `KNOTS`
    information: Array  # what the scored rows add to the curves' precision

    @classmethod
    def usual(cls) -> Self:
        """The calibration before any row is scored.

        It sharpens, because the penalties that predict best leave logits too small.
        """
        curves = np.outer([np.log(1.5), 0], np.ones(len(KNOTS)))
        return cls(curves, np.zeros((curves.size, curves.size)))

    def losses(self, scores: Scores, base: Array) -> Array:
        """Each row's log loss after calibration."""
        calibrated_gains = _slopes(self.curves, scores)[0]
        return chances_and_losses(base + calibrated_gains, scores.codes)[1]


def _slopes(curves: Array, scores: Scores) -> Array:
    """The logits' slopes in the two curves: the calibrated gains, and the sharpened intercepts."""
    log_sharpness, shift = (curves @ knot_weights(scores.lengths).T)[:, :, None]
    shifted_gains = scores.gains + shift * scores.intercepts
    return np.exp(log_sharpness) * (shifted_gains, scores.intercepts)


def shortened(matrix: csr_array, rng: np.random.Generator) -> csr_array:
    """The rows with only some of their tokens, at lengths spread evenly on a log scale.

    An entry that falls to zero is still stored.
    """
    shares = (2.0 * matrix.sum(axis=1) + 1) ** -rng.random(matrix.shape[0])
    kept = rng.binomial(matrix.data, np.repeat(shares, np.diff(matrix.indptr)))
    return csr_array((kept, matrix.indices, matrix.indptr), matrix.shape)


def calibrate(score_sets: list[Scores], base: Array, prior: Calibration) -> Calibration:
    """The calibration at the posterior's mode, found by Fisher scoring.

    The first set of scores is that of the whole rows. Any others are of shortened rows.
    """
    rows = Scores.joined(score_sets)
    whole_rows = score_sets[0]
    n_whole = len(whole_rows.codes)
    knots = knot_weights(rows.lengths)
    precision = _prior_precision(prior, usual_knots=knots[:n_whole].mean(axis=0))

    worth = rows.worth.astype(float)
    whole_rows_nearby = knots[n_whole:] @ (whole_rows.worth @ knots[:n_whole])
    worth[n_whole:] /= 1 + whole_rows_nearby / _ENOUGH_WHOLE

    def evaluate(curves: Array) -> _Evaluation:
        slopes = _slopes(curves, rows)  # curves by rows by classes
        chances, losses = chances_and_losses(base + slopes[0], rows.codes)
        slopes -= np.einsum("anc,nc->an", slopes, chances)[:, :, None]
        change = (curves - prior.curves).ravel()
        prior_gradient = precision @ change
        label_slopes = slopes[:, np.arange(len(worth)), rows.codes]
        gradient = prior_gradient - (label_slopes * worth @ knots).ravel()
        covariances = np.einsum("anc,bnc->abn", slopes * chances, slopes) * worth
        blocks = []
        for line in covariances:
            blocks.append([knots.T * by_row @ knots for by_row in line])
        value = worth @ losses + change @ prior_gradient / 2
        return _Evaluation(curves, value, gradient, np.block(blocks))

    best = evaluate(prior.curves)
    step_size = 1.0
    for _ in range(_MOST_STEPS):
        step = np.linalg.solve(precision + best.information, best.gradient)
        if step_size * step @ best.gradient < _LEAST_GAIN:
            break
        move = step_size * step.reshape(best.curves.shape) / max(1, abs(step).max())
        trial = evaluate(best.curves - move)
        if trial.value < best.value:
            best = trial
            step_size = min(1, 2 * step_size)
        else:
            step_size /= 3
    return Calibration(best.curves, prior.information + best.information)


class _Evaluation(NamedTuple):
    """The objective of `calibrate` at some curves."""

    curves: Array
    value: float
    gradient: Array
    information: Array  # the rows' Fisher information


def _prior_precision(prior: Calibration, usual_knots: Array) -> Array:
    """The curves' precision before the new rows. ``usual_knots`` is the usual row's weights."""
    steps = np.diff(np.eye(len(KNOTS)), axis=0)
    precision = prior.information + np.kron(np.diag(_STEP_PRECISION), steps.T @ steps)
    precision += np.kron(np.diag(_VALUE_PRECISION), np.outer(usual_knots, usual_knots))
    return precision
