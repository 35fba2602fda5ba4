"""How sure the rule may be of a row of each length, learnt from rows and shortened copies."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from dpfm._evidence import KNOTS, knot_weights
from dpfm._fit.decision.softmax import Examples, Weights, chances_and_losses
from dpfm._utils.native import Array

_MOST_STEPS, _LEAST_GAIN = 60, 1e-3
_LEVEL_CERTAINTY = 3, 100  # the prior's precision for each curve at the usual row's length
_STEP_CERTAINTY = 3, 30  # and for its change from one knot to the next
_ENOUGH_WHOLE = 30  # rows near a length, at which shortened ones count half there


class Scores(NamedTuple):
    """Of rows whose labels the weights have not seen."""

    gains: Array  # their logits, less the base
    intercepts: Array  # the part of the gains that all rows share
    lengths: Array
    codes: Array
    worth: Array  # how many rows each counts for

    @classmethod
    def of(cls, rows: Examples, lengths: Array, weights: Weights, base: Array) -> Self:
        intercepts = np.tile(weights.topics[-1] - base, (len(lengths), 1))
        return cls(weights.logits(rows) - base, intercepts, lengths, rows.codes, rows.worth)

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Calibration(NamedTuple):
    """Logits become ``base + sharpness * (gains + shift * intercepts)``.

    The intercepts offset what a usual row says for every class. A short row says less of that.
    """

    curves: Array  # the log sharpness and the shift, at each of the `KNOTS`
    information: Array  # what the scored rows add to their precision

    @classmethod
    def usual(cls) -> Self:
        """It sharpens, because the penalties that predict best leave logits too small."""
        curves = np.outer([np.log(1.5), 0], np.ones(len(KNOTS)))
        return cls(curves, np.zeros((curves.size, curves.size)))

    def losses(self, scores: Scores, base: Array) -> Array:
        return chances_and_losses(base + _parts(self.curves, scores)[0], scores.codes)[1]


def _parts(curves: Array, scores: Scores) -> Array:
    """The calibrated gains and the sharpened intercepts: the logits' slopes in the two curves."""
    log_sharpness, shift = (curves @ knot_weights(scores.lengths).T)[:, :, None]
    parts = scores.gains + shift * scores.intercepts, scores.intercepts
    return np.exp(log_sharpness) * parts


def shortened(matrix: csr_array, rng: np.random.Generator) -> csr_array:
    """Some of each row's tokens, at lengths spread evenly on a log scale. It keeps the zeros."""
    shares = (2.0 * matrix.sum(axis=1) + 1) ** -rng.random(matrix.shape[0])
    kept = rng.binomial(matrix.data, np.repeat(shares, np.diff(matrix.indptr)))
    return csr_array((kept, matrix.indices, matrix.indptr), matrix.shape)


def calibrate(parts: list[Scores], base: Array, prior: Calibration) -> Calibration:
    """The posterior's mode. The first part has the whole rows, and any others shortened ones."""
    rows, n_whole = Scores.joined(parts), len(parts[0].codes)
    knots, steps = knot_weights(rows.lengths), np.diff(np.eye(len(KNOTS)), axis=0)
    usual, worth = knots[:n_whole].mean(axis=0), rows.worth.astype(float)
    worth[n_whole:] /= 1 + knots[n_whole:] @ (parts[0].worth @ knots[:n_whole]) / _ENOUGH_WHOLE
    precision = prior.information + np.kron(np.diag(_STEP_CERTAINTY), steps.T @ steps)
    precision += np.kron(np.diag(_LEVEL_CERTAINTY), np.outer(usual, usual))

    def examine(curves: Array) -> tuple[float, Array, Array]:
        """The objective, its gradient, and the rows' Fisher information."""
        slopes = _parts(curves, rows)
        chances, losses = chances_and_losses(base + slopes[0], rows.codes)
        slopes -= np.einsum("anc,nc->an", slopes, chances)[:, :, None]
        pull = precision @ (moved := (curves - prior.curves).ravel())
        gradient = pull - (slopes[:, np.arange(len(worth)), rows.codes] * worth @ knots).ravel()
        products = np.einsum("anc,bnc->abn", slopes * chances, slopes) * worth
        information = np.block([[knots.T * own @ knots for own in line] for line in products])
        return worth @ losses + moved @ pull / 2, gradient, information

    curves, (value, gradient, information) = prior.curves, examine(prior.curves)
    size = 1.0
    for _ in range(_MOST_STEPS):  # Fisher scoring
        step = np.linalg.solve(precision + information, gradient)
        if size * step @ gradient < _LEAST_GAIN:
            break
        moved = curves - size * step.reshape(curves.shape) / max(1, abs(step).max())
        if (tried := examine(moved))[0] < value:
            curves, (value, gradient, information), size = moved, tried, min(1, 2 * size)
        else:
            size /= 3
    return Calibration(curves, prior.information + information)
