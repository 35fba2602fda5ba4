"""A softmax on rows' evidence for topics and on their columns, under a Gaussian prior."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from dpfm._support.arrays import Array

_MOST_STEPS = 300
_REMEMBERED_STEPS = 6
_MOST_BACKTRACKS = 20
_LEAST_GAIN = 2e-4  # of the objective, in two steps
_USUAL_VARIANCE = 0.3  # a row's sum of p (1 - p) over the classes; only the speed depends on it

Objective = Callable[[Array], tuple[float, Array]]  # from a point to the value and the gradient


class Examples(NamedTuple):
    """Labelled rows."""

    topics: Array  # their evidence, and a last column of ones for the intercepts
    columns: csr_array  # the weights of their tokens
    codes: Array  # their classes' numbers
    worth: Array  # how many rows each counts for

    def take(self, rows: Array) -> Self:
        return type(self)(*(field[rows] for field in self))


class Weights(NamedTuple):
    """The softmax's weights for the topics and the columns of `Examples`, as inputs by classes."""

    topics: Array
    columns: Array

    def logits(self, rows: Examples) -> Array:
        return rows.topics @ self.topics + rows.columns @ self.columns


class Precision(NamedTuple):
    """The precision of a Gaussian over `Weights`."""

    topics: Array  # one matrix that all classes share
    columns: Array  # a number for each column and class


def chances_and_losses(logits: Array, codes: Array) -> tuple[Array, Array]:
    """The softmax's probabilities, and each label's log loss."""
    logits = logits - logits.max(axis=1, keepdims=True)
    chances = np.exp(logits.clip(-60))  # smaller ones would slow float32 down
    totals = chances.sum(axis=1)
    losses = np.log(totals) - logits[np.arange(len(codes)), codes]
    return chances / totals[:, None], losses


def _squared_deviations(rows: Examples, means: Array, row_weights: Array) -> Array:
    """Each column's squared distances from its mean, summed by each column of ``row_weights``."""
    means = means[:, None].astype(float)
    sums = rows.columns.T @ row_weights
    squares = rows.columns.astype(float).power(2).T @ row_weights
    deviations = squares - means * (2 * sums - means * row_weights.sum(axis=0))
    return deviations.clip(0).astype(np.float32)


def curvature(rows: Examples, means: Array, weights: Weights) -> Precision:
    """What these rows add to the precision, by Laplace's approximation."""
    chances, _ = chances_and_losses(weights.logits(rows), rows.codes)
    variances = chances * (1 - chances) * rows.worth[:, None]
    topics = (rows.topics.T * variances.mean(axis=1)) @ rows.topics
    return Precision(topics, _squared_deviations(rows, means, variances))


def steadied(precision: Array) -> Array:
    """The precision with a slightly larger diagonal, so that it can be factorised.

    Topics may be copies of each other, and their penalty too small to outweigh rounding.
    """
    return precision + np.diag(1e-10 * precision.diagonal())


def fit_softmax(
    rows: Examples, means: Array, centre: Weights, prior: Precision, start: Weights
) -> Weights:
    """The weights at the posterior's mode, under a Gaussian prior around ``centre``.

    The search runs in units in which the curvature is about even. A point of the search is the
    change from ``centre`` in those units, with the topics' lines above the columns'. A column's
    weight takes the intercepts along, so that it acts on the column's distance from ``means``.
    """
    n_topics, n_classes = centre.topics.shape
    variances = _USUAL_VARIANCE / n_classes * rows.worth
    root = np.linalg.cholesky(steadied(prior.topics + (rows.topics.T * variances) @ rows.topics))
    topic_basis = np.linalg.inv(root).T
    column_units = (prior.columns + _squared_deviations(rows, means, variances[:, None])) ** -0.5

    # The topics' evidence and the prior's precision, in the units of the search.
    topics = np.float32(rows.topics @ topic_basis)
    topic_precision = np.float32(topic_basis.T @ prior.topics @ topic_basis)
    column_precision = prior.columns * column_units**2

    centre_logits = np.float32(centre.logits(rows))
    worth = np.float32(rows.worth[:, None])
    label_cells = (np.arange(len(rows.codes)), rows.codes)
    columns_by_rows = rows.columns.T

    def objective(point: Array) -> tuple[float, Array]:
        topic_point = point[:n_topics]
        column_point = point[n_topics:]
        column_change = column_units * column_point
        column_logits = rows.columns @ column_change - means @ column_change
        logits = centre_logits + topics @ topic_point + column_logits
        errors, losses = chances_and_losses(logits, rows.codes)
        errors[label_cells] -= 1
        errors *= worth
        # The gradient starts as the prior's alone, which also gives the prior's penalty.
        gradient = np.concatenate([topic_precision @ topic_point, column_precision * column_point])
        value = float(rows.worth @ losses) + float(np.vdot(gradient, point)) / 2
        gradient[:n_topics] += topics.T @ errors
        column_errors = columns_by_rows @ errors - np.outer(means, errors.sum(axis=0))
        gradient[n_topics:] += column_units * column_errors
        return value, gradient

    def as_point(weights: Weights) -> Array:
        topic_change = weights.topics - centre.topics
        column_change = weights.columns - centre.columns
        topic_change[-1] += means @ column_change
        return np.concatenate([root.T @ topic_change, column_change / column_units], dtype="f4")

    def as_weights(point: Array) -> Weights:
        topic_change = topic_basis @ point[:n_topics]
        column_change = column_units * point[n_topics:]
        topic_change[-1] -= means @ column_change
        return Weights(centre.topics + topic_change, centre.columns + column_change)

    return as_weights(_minimise(objective, as_point(start)))


class _PastStep(NamedTuple):
    """What L-BFGS remembers of a step."""

    step: Array
    gradient_change: Array
    product: float  # of those two


def _minimise(objective: Objective, point: Array) -> Array:
    """The point that L-BFGS (Nocedal 1980) reaches from this one, in float32.

    With many columns, SciPy's L-BFGS takes nearly twice as long.
    """
    value, gradient = objective(point)
    previous_value = np.inf
    memory: deque[_PastStep] = deque(maxlen=_REMEMBERED_STEPS)
    for _ in range(_MOST_STEPS):
        step = _quasi_newton_step(gradient, memory)
        for _ in range(_MOST_BACKTRACKS):
            new_value, new_gradient = objective(point + step)
            if new_value <= value + 1e-4 * float(np.vdot(gradient, step)):
                break
            step /= 3
        else:
            return point  # no step in this direction gains enough
        point = point + step
        if previous_value - new_value <= _LEAST_GAIN * new_value:
            break
        gradient_change = new_gradient - gradient
        product = float(np.vdot(step, gradient_change))
        if product > 0:
            memory.append(_PastStep(step, gradient_change, product))
        previous_value = value
        value = new_value
        gradient = new_gradient
    return point


def _quasi_newton_step(gradient: Array, memory: deque[_PastStep]) -> Array:
    """Minus the gradient, times the inverse Hessian that the past steps imply, in two loops."""
    step = -gradient
    coefficients = []
    for past in reversed(memory):
        coefficient = float(np.vdot(past.step, step)) / past.product
        step -= coefficient * past.gradient_change
        coefficients.append(coefficient)
    if memory:
        latest = memory[-1]
        step *= latest.product / float(np.vdot(latest.gradient_change, latest.gradient_change))
    for past, coefficient in zip(memory, reversed(coefficients), strict=True):
        correction = float(np.vdot(past.gradient_change, step)) / past.product
        step += (coefficient - correction) * past.step
    return step
