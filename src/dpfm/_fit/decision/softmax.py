"""A softmax on rows' evidence for topics and on their columns, under a Gaussian prior."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from dpfm._utils.native import Array

_MOST_STEPS, _REMEMBERED_STEPS, _MOST_RETREATS = 300, 6, 20
_LEAST_GAIN = 2e-4  # of the objective, in two steps
_USUAL_DOUBT = 0.3  # a row's sum of p (1 - p) over the classes; only the speed depends on it


class Examples(NamedTuple):
    """Labelled rows."""

    topics: Array  # their evidence, and a last column of ones for the intercepts
    columns: csr_array  # the weights of their tokens
    codes: Array
    worth: Array  # how many rows each counts for

    def take(self, rows: Array) -> Self:
        return type(self)(*(own[rows] for own in self))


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


def chances_and_losses(logits: Array, codes: Array) -> tuple[Array, Array]:
    """The softmax's probabilities, and each label's log loss."""
    logits = logits - logits.max(axis=1, keepdims=True)
    chances = np.exp(logits.clip(-60))  # smaller ones would slow float32 down
    totals = chances.sum(axis=1)
    losses = np.log(totals) - logits[np.arange(len(codes)), codes]
    return chances / totals[:, None], losses


def _squares(rows: Examples, means: Array, doubts: Array) -> Array:
    """Each column's squared distances from its mean, summed by each column of ``doubts``."""
    sums, means = rows.columns.T @ doubts, means[:, None].astype(float)
    squares = rows.columns.astype(float).power(2).T @ doubts
    return (squares - means * (2 * sums - means * doubts.sum(axis=0))).clip(0).astype(np.float32)


def curvature(rows: Examples, means: Array, weights: Weights) -> Precision:
    """What these rows add to the precision, by Laplace's approximation."""
    chances = chances_and_losses(weights.logits(rows), rows.codes)[0]
    doubts = chances * (1 - chances) * rows.worth[:, None]
    topics = (rows.topics.T * doubts.mean(axis=1)) @ rows.topics
    return Precision(topics, _squares(rows, means, doubts))


def steadied(precision: Array) -> Array:
    """Topics may be copies of each other, and their penalty too small to outweigh rounding."""
    return precision + np.diag(1e-10 * precision.diagonal())


def fit_softmax(
    rows: Examples, means: Array, centre: Weights, prior: Precision, start: Weights
) -> Weights:
    """The posterior's mode. The search runs in units in which its curvature is about even.

    A column's weight takes the intercepts along, so that it acts on the distance from ``means``.
    """
    n_topics, n_classes = centre.topics.shape
    doubts, worth = _USUAL_DOUBT / n_classes * rows.worth, np.float32(rows.worth[:, None])
    root = np.linalg.cholesky(steadied(prior.topics + (rows.topics.T * doubts) @ rows.topics))
    basis = np.linalg.inv(root).T
    units = (prior.columns + _squares(rows, means, doubts[:, None])) ** -0.5
    topics, offsets = np.float32(rows.topics @ basis), np.float32(centre.logits(rows))
    pull, column_pull = np.float32(basis.T @ prior.topics @ basis), prior.columns * units**2
    labels, transposed = (np.arange(len(rows.codes)), rows.codes), rows.columns.T

    def objective(point: Array) -> tuple[float, Array]:
        upper, lower = point[:n_topics], point[n_topics:]
        direct = units * lower
        logits = offsets + topics @ upper + (rows.columns @ direct - means @ direct)
        errors, losses = chances_and_losses(logits, rows.codes)
        errors[labels] -= 1
        errors *= worth
        gradient = np.concatenate([pull @ upper, column_pull * lower])
        value = float(rows.worth @ losses) + float(np.vdot(gradient, point)) / 2
        gradient[:n_topics] += topics.T @ errors
        gradient[n_topics:] += units * (transposed @ errors - np.outer(means, errors.sum(axis=0)))
        return value, gradient

    upper, direct = start.topics - centre.topics, start.columns - centre.columns
    upper[-1] += means @ direct
    point = _descend(objective, np.concatenate([root.T @ upper, direct / units], dtype="f4"))
    upper, direct = basis @ point[:n_topics], units * point[n_topics:]
    upper[-1] -= means @ direct
    return Weights(centre.topics + upper, centre.columns + direct)


def _descend(objective: Callable[[Array], tuple[float, Array]], point: Array) -> Array:
    """L-BFGS (Nocedal 1980) in float32. With many columns, SciPy's takes nearly twice as long."""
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
