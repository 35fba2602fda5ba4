"""Credible intervals for rows' shares.

A share is 0 if its topic is off, and else is taken to follow the beta that has its first two
moments. The upper end is the one that holds if the topic is on. By the chances alone, a short row
would get 0 to 0 for each topic that it gives no sign of, although it has several of those.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dpfm._evaluate.ascent import ascend
from dpfm._evaluate.moments import beta_quantiles
from dpfm._evaluate.new_rows import for_rows
from dpfm._evaluate.prediction import Predictor
from dpfm._model.native import RowStart, row_hashes
from dpfm._model.posterior import Posterior
from dpfm._model.structure import as_shares
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array, stream_key
from dpfm._support.checks import real_number
from dpfm._support.tasks import side_by_side

_STATES = 20  # of a row
# The variance of a further state about the mean of so few, over the one that they show themselves
_FEW_STATES = (_STATES + 1) / (_STATES - 3)
_CHUNK_CELLS = 1 << 20  # of states x rows x topics


class _Moments(NamedTuple):
    """What is known of some shares. Each field is rows by factors."""

    chances: Array  # of being above 0
    means: Array  # given that
    variances: Array  # likewise

    def ends(self, level: float) -> Array:
        """Rows by (lower, upper) by factors."""
        tail = (1 - level) / 2
        lower = np.zeros_like(self.means)
        is_sure = self.chances > 1 - tail
        lower_tails = 1 - (1 - tail) / self.chances[is_sure]
        lower[is_sure] = beta_quantiles(self.means[is_sure], self.variances[is_sure], lower_tails)
        upper = beta_quantiles(self.means, self.variances, 1 - tail)
        # A very skewed beta has its mean beyond its quantile.
        overall = self.chances * self.means
        return np.stack([np.minimum(lower, overall), np.maximum(upper, overall)], axis=1)


def share_intervals(
    predictor: Predictor, X: Any, layer: int, level: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Frames of the lower and of the upper ends of each row's shares."""
    posterior = predictor.posterior
    level = real_number("level", level, 0, 1)
    compute = partial(_share_ends, predictor, posterior.layer_number(layer), level)
    ends, row_names = for_rows(posterior, X, compute, predictor.threads)
    factor_names = posterior.factor_names(layer)[posterior.is_listed(layer)]
    lower, upper = (pd.DataFrame(ends[:, end], row_names, factor_names) for end in (0, 1))
    return lower, upper


def _share_ends(predictor: Predictor, layer: int, level: float, rows: Rows) -> Array:
    """Rows by (lower, upper) by the listed factors."""
    posterior = predictor.posterior
    is_listed = posterior.is_listed(layer)

    def ends_of(states: tuple[Array, Array, Array], _: int) -> Array:
        weights, chances, keys = states
        if layer == 0:
            moments = _moments_of_topics(posterior, weights, chances)
        else:
            moments = _moments_above(posterior, layer, weights, chances, keys)
        return _Moments(*(table[:, is_listed] for table in moments)).ends(level)

    ends = np.zeros((rows.size, 2, is_listed.sum()))
    chunk_rows = max(1, _CHUNK_CELLS // (_STATES * posterior.structure.widths[0]))
    for begin in range(0, rows.size, chunk_rows):
        chunk = rows[begin : begin + chunk_rows]
        tables = *_row_states(predictor, chunk), row_hashes(chunk.matrix)
        n_tasks = min(chunk.size, predictor.threads)
        tasks = list(zip(*(np.array_split(table, n_tasks) for table in tables), strict=True))
        ends[begin : begin + chunk.size] = np.vstack(side_by_side(ends_of, tasks, n_tasks))
    ends[np.diff(rows.matrix.indptr) == 0] = [[0], [1]]
    return ends


def _row_states(predictor: Predictor, rows: Rows) -> tuple[Array, Array]:
    """Each topic's expected weight, and its chance of being on, as rows by states by topics.

    A long row hardly moves in a chain, so each state comes from a start of its own. Half of them
    have the mean topics and the kinds' weights, which `shares` speaks of. The others add the
    topics' own doubt, and count each observation once.
    """
    posterior = predictor.posterior
    structure, stored = posterior.structure, posterior.chains[0]
    blocks = tuple(replace(block, weight=1) for block in structure.blocks)
    unweighted = replace(posterior, structure=replace(structure, blocks=blocks))
    drawn_runs = [[stored[state * len(stored) // _STATES]] for state in range(0, _STATES, 2)]
    mean_runs = [[posterior.mean_draw]] * (_STATES // 2)
    weights, chances = [], []
    for model, runs in ((unweighted, drawn_runs), (posterior, mean_runs)):
        short = Predictor(model, predictor.sweeps, predictor.threads, settling=0)
        for _, sums in short.visit(rows, 0, runs, last_weights=True, start=RowStart.DRAWN):
            weights.append(sums.rates[:, : structure.widths[0]])
            chances.append(sums.presence[:, : structure.widths[0]])
    if structure.link == "gamma":  # which has no gates
        chances = [np.ones_like(weights[0])] * _STATES
    return np.stack(weights, axis=1, dtype=float), np.stack(chances, axis=1, dtype=float)


def _moments_of_topics(posterior: Posterior, weights: Array, chances: Array) -> _Moments:
    """In one state, the share of a topic that is on is a beta, of its weight and all others'."""
    totals = weights.sum(axis=2, keepdims=True)
    if posterior.curated is not None:  # a merged topic is on if any of its parts is
        merged, lines = posterior.curated.merged, (-1, weights.shape[2])
        log_absence = np.log1p(-chances.clip(max=1 - 1e-12)).reshape(lines)
        chances = -np.expm1(merged(log_absence)).reshape(weights.shape)
        weights = merged(weights.reshape(lines)).reshape(weights.shape)
    chances = chances.clip(1e-30, 1)
    weights_if_on = weights / chances
    sizes = (totals - weights + weights_if_on).clip(1e-30)
    means = weights_if_on / sizes
    parts = chances / chances.sum(axis=1, keepdims=True)  # of each state, if the topic is on
    overall = (parts * means).sum(axis=1)
    squares = means * (1 - means) / (sizes + 1) + _FEW_STATES * (means - overall[:, None]) ** 2
    return _Moments(chances.mean(axis=1), overall, (parts * squares).sum(axis=1))


def _moments_above(
    posterior: Posterior, layer: int, weights: Array, chances: Array, keys: Array
) -> _Moments:
    """The moments of an upper layer's shares, from a sample of the topics' at each state."""
    theta, shapes = np.zeros_like(weights), weights / chances.clip(1e-30)
    for row, key in enumerate(keys):
        rng = np.random.default_rng(stream_key(posterior.seed, "shares", int(key)))
        is_on = rng.random(theta.shape[1:]) < chances[row]
        theta[row][is_on] = rng.standard_gamma(shapes[row][is_on])
    samples = ascend(posterior, as_shares(theta.reshape(-1, theta.shape[2]) + 1e-300), layer)
    samples = samples.reshape(len(keys), _STATES, -1)
    means = samples.mean(axis=1)
    return _Moments(np.ones_like(means), means, _FEW_STATES * samples.var(axis=1))
