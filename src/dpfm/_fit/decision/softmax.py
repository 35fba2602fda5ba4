"""A softmax on rows' evidence for topics and on their columns, under a Gaussian prior."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array

from dpfm._utils.native import Array

_MOST_STEPS, _REMEMBERED_STEPS, _MOST_RETREATS = 300, 6, 20
_LEAST_GAIN = 2e-4  # of the objective, in two steps
_USUAL_DOUBT = 0.3  # a row's sum of p (1 - p) over the classes; only the speed depends on it
_LOG_SHARPNESS = -5, 3


class Examples(NamedTuple):
    """Labelled rows."""

    topics: Array  # their evidence, and a last column of ones for the intercepts
    columns: csr_array  # the weights of their tokens
    codes: Array

    def take(self, rows: Array) -> Self:
        return type(self)(self.topics[rows], self.columns[rows], self.codes[rows])


class Weights(NamedTuple):
    """For the two parts of `Examples`, each as inputs by classes."""

    topics: Array
    columns: Array

    def logits(self, rows: Examples) -> Array:
        return rows.topics @ self.topics + rows.columns @ self.columns


class Precision(NamedTuple):
    """Of `Weights`: one matrix that all classes share, and a number for each column and class."""

    topics: Array
    columns: Array


def _softmax(logits: Array, codes: Array) -> tuple[Array, Array]:
    """The probabilities, and each label's log loss."""
    logits = logits - logits.max(axis=1, keepdims=True)
    chances = np.exp(logits.clip(-60))  # smaller ones would slow float32 down
    totals = chances.sum(axis=1)
    losses = np.log(totals) - logits[np.arange(len(codes)), codes]
    return chances / totals[:, None], losses


def curvature(rows: Examples, weights: Weights) -> Precision:
    """What these rows add to the precision, by Laplace's approximation."""
    chances = _softmax(weights.logits(rows), rows.codes)[0]
    doubts = chances * (1 - chances)
    topics = (rows.topics.T * doubts.mean(axis=1)) @ rows.topics
    return Precision(topics, (rows.columns.power(2).T @ doubts).astype(np.float32))


def steadied(precision: Array) -> Array:
    """Topics may be copies of each other, and their penalty too small to outweigh rounding."""
    return precision + np.diag(1e-10 * precision.diagonal())


def fit_softmax(rows: Examples, centre: Weights, prior: Precision, start: Weights) -> Weights:
    """The posterior's mode. The search runs in units in which its curvature is about even."""
    n_topics, n_classes = centre.topics.shape
    doubt = _USUAL_DOUBT / n_classes
    root = np.linalg.cholesky(steadied(prior.topics + doubt * rows.topics.T @ rows.topics))
    basis = np.linalg.inv(root).T
    squares = np.bincount(rows.columns.indices, rows.columns.data**2, rows.columns.shape[1])
    units = (prior.columns + (doubt * squares).astype(np.float32)[:, None]) ** -0.5
    topics, offsets = np.float32(rows.topics @ basis), np.float32(centre.logits(rows))
    pull, column_pull = np.float32(basis.T @ prior.topics @ basis), prior.columns * units**2
    labels, transposed = (np.arange(len(rows.codes)), rows.codes), rows.columns.T

    def objective(point: Array) -> tuple[float, Array]:
        upper, lower = point[:n_topics], point[n_topics:]
        logits = offsets + topics @ upper + rows.columns @ (units * lower)
        errors, losses = _softmax(logits, rows.codes)
        errors[labels] -= 1
        gradient = np.concatenate([pull @ upper, column_pull * lower])
        value = losses.sum(dtype=float) + float(np.vdot(gradient, point)) / 2
        gradient[:n_topics] += topics.T @ errors
        gradient[n_topics:] += units * (transposed @ errors)
        return value, gradient

    first = root.T @ (start.topics - centre.topics), (start.columns - centre.columns) / units
    upper, lower = np.split(_descend(objective, np.concatenate(first, dtype="f4")), [n_topics])
    return Weights(centre.topics + basis @ upper, centre.columns + units * lower)


def _descend(objective: Callable[[Array], tuple[float, Array]], point: Array) -> Array:
    """L-BFGS (Nocedal 1980) in float32. SciPy's, in float64, would cost more than the objective."""
    value, gradient = objective(point)
    earlier = np.inf
    memory: deque[tuple[Array, Array, float]] = deque(maxlen=_REMEMBERED_STEPS)
    for _ in range(_MOST_STEPS):
        step, amounts = -gradient, []
        for moved, turned, product in reversed(memory):
            amounts.append(float(np.vdot(moved, step)) / product)
            step -= amounts[-1] * turned
        if memory:
            step *= memory[-1][2] / float(np.vdot(memory[-1][1], memory[-1][1]))
        for moved, turned, product in memory:
            step += (amounts.pop() - float(np.vdot(turned, step)) / product) * moved
        for _ in range(_MOST_RETREATS):
            new_value, new_gradient = objective(point + step)
            if new_value <= value + 1e-4 * float(np.vdot(gradient, step)):
                break
            step /= 3
        else:
            break
        point, turned = point + step, new_gradient - gradient
        if earlier - new_value <= _LEAST_GAIN * new_value:
            break
        if (product := float(np.vdot(step, turned))) > 0:
            memory.append((step, turned, product))
        earlier, value, gradient = value, new_value, new_gradient
    return point


class Calibration(NamedTuple):
    """Logits become ``base + sharpness * (logits - base)``; the sharpness is 1 / temperature."""

    sharpness: float
    certainty: float  # the precision of its logarithm

    def losses(self, logits: Array, codes: Array, base: Array) -> Array:
        return _softmax(base + self.sharpness * (logits - base), codes)[1]


def calibrate(logits: Array, codes: Array, base: Array, prior: Calibration) -> Calibration:
    """``logits`` are from weights that have not seen these labels."""
    gains, centre = logits - base, np.log(prior.sharpness)

    def loss(log_sharpness: float) -> float:
        own = _softmax(base + np.exp(log_sharpness) * gains, codes)[1].sum()
        return own + prior.certainty * (log_sharpness - centre) ** 2 / 2

    best = minimize_scalar(loss, bounds=_LOG_SHARPNESS, method="bounded", options={"xatol": 5e-3})
    gains *= np.exp(best.x)
    chances = _softmax(base + gains, codes)[0]
    information = (chances * gains**2).sum() - np.square((chances * gains).sum(axis=1)).sum()
    return Calibration(float(np.exp(best.x)), prior.certainty + float(information))
