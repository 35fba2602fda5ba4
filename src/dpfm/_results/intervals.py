"""Credible intervals for topics' weights and rows' shares."""

from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._data.inputs import for_rows
from dpfm._draws import Draw
from dpfm._native import Start, row_hashes
from dpfm._posterior import Posterior
from dpfm._results.ascent import ascend
from dpfm._results.factors import column_positions, top_by_kind
from dpfm._results.prediction import Predictor
from dpfm._utils.checks import real_number, whole_number
from dpfm._utils.native import Array, stream_key

_SAMPLES = 2000  # behind each interval, over all stored draws
_STATES = 50  # of a row
_HELD_CELLS = 1 << 22


def _ends(samples: Array, level: float) -> Array:
    return np.quantile(samples, [(1 - level) / 2, (1 + level) / 2], axis=0)


def weight_intervals(posterior: Posterior, topics: Array, columns: Array, level: float) -> Array:
    """Lower and upper ends for each topic and column in turn.

    Given a draw's counts, one weight of a Dirichlet is a beta. The copies that a kind's weight
    makes of an observation tell no more than the one. A merged topic is a mixture of its parts.
    """
    ends = np.zeros((2, len(columns)))
    if not len(columns):
        return ends
    parts = posterior.curation.mixing(posterior.fitted_layers[0].prevalence)[topics]
    topics, columns = parts.indices, np.repeat(columns, np.diff(parts.indptr))

    def sides(draws: list[Draw], numbers: Array) -> Array:
        stored = [draw.loadings[0] for draw in draws]
        own = np.array([d.counts()[columns, numbers] + d.prior for d in stored], float)
        sizes = [d.sizes()[0 if d.kinds is None else d.kinds[columns], numbers] for d in stored]
        return np.stack([own, np.maximum(sizes - own, 1e-12)])

    # A short chain sees only a part of the doubt, so others that have the same topic join in.
    first, *others = posterior.chains
    each = [sides(first, topics)]
    for draws, twins in zip(others, posterior.twins, strict=True):
        each.append(np.where(twins[topics] >= 0, sides(draws, twins[topics].clip(0)), each[0]))
    own, rest = np.concatenate(each, axis=1)
    structure = posterior.structure
    copies = np.array([block.weight for block in structure.blocks])[
        structure.block_numbers()[columns]
    ]
    prior = first[0].loadings[0].prior
    own = prior + (own - prior).clip(0) / copies
    rest = np.maximum(rest / copies, np.minimum(rest, prior))
    size = -(-_SAMPLES // len(own)), len(own)

    def sample(at: int) -> Array:
        key = stream_key(posterior.seed, "weights", int(topics[at]), int(columns[at]))
        return np.random.default_rng(key).beta(own[:, at], rest[:, at], size).ravel()

    for line, places in enumerate(pairwise(parts.indptr)):
        mixed = np.sum([parts.data[at] * sample(at) for at in range(*places)], axis=0)
        ends[:, line] = _ends(mixed, level)
    return ends


def feature_intervals(
    posterior: Posterior, topic: int, n: int, level: float, columns: Any
) -> pd.DataFrame:
    topics, level = posterior.layers[0].components, real_number("level", level, 0, 1)
    weights = topics[whole_number("topic", topic, 0, len(topics) - 1)]
    chosen = (
        top_by_kind(weights, whole_number("n", n, 1), posterior.kind_columns().values())
        if columns is None
        else column_positions(posterior, columns)
    )
    lower, upper = weight_intervals(posterior, np.full(len(chosen), topic), chosen, level)
    ends = {"weight": weights[chosen], "lower": lower, "upper": upper}
    return pd.DataFrame(ends, index=posterior.column_names()[chosen])


def share_intervals(
    predictor: Predictor, X: Any, layer: int, level: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    posterior, level = predictor.posterior, real_number("level", level, 0, 1)
    compute = partial(_share_ends, predictor, posterior.layer_number(layer), level)
    ends, rows = for_rows(posterior.columns, X, compute, posterior.structure)
    kept = posterior.living(layer)
    ends, names = ends[:, :, kept], posterior.factor_names(layer)[kept]
    return pd.DataFrame(ends[:, 0], rows, names), pd.DataFrame(ends[:, 1], rows, names)


def _share_ends(predictor: Predictor, layer: int, level: float, matrix: csr_array) -> Array:
    """Rows by (lower, upper) by factors, from many draws of theta and h at each of some states.

    A long row hardly moves in a chain, so each state comes from a start of its own.
    """
    posterior, predictor = predictor.posterior, predictor.for_batches(matrix)
    width, n_draws, stored = posterior.structure.widths[0], _STATES, posterior.chains[0]
    # Half have the mean topics and the kinds' weights, which `shares` speaks of. The others add the
    # topics' own doubt, and count each observation once.
    blocks = tuple(replace(block, weight=1) for block in posterior.structure.blocks)
    plain = replace(posterior, structure=replace(posterior.structure, blocks=blocks))
    halves = {
        plain: [[stored[at * len(stored) // n_draws]] for at in range(0, n_draws, 2)],
        posterior: [[posterior.mean_draw]] * (n_draws // 2),
    }
    predictor = replace(predictor, sweeps=-(-predictor.sweeps // 2), settling=0)
    ends = np.zeros((matrix.shape[0], 2, posterior.structure.widths[layer]))
    step = max(1, _HELD_CELLS // (n_draws * width))
    for start in range(0, matrix.shape[0], step):
        batch = matrix[start : start + step]
        visited = chain.from_iterable(
            replace(predictor, posterior=own).visit(batch, 0, runs, True, start=Start.DRAWN)
            for own, runs in halves.items()
        )
        states = np.array(
            [(sums.rates[:, :width], sums.presence[:, :width]) for _, sums in visited]
        )
        for row, key in enumerate(row_hashes(batch)):
            weights, chances = states[:, 0, row], states[:, 1, row]
            if posterior.structure.link == "gamma":
                chances = np.ones_like(chances)
            rng = np.random.default_rng(stream_key(posterior.seed, "shares", int(key)))
            is_on = rng.random((-(-_SAMPLES // n_draws), n_draws, width), np.float32) < chances
            shapes = np.broadcast_to(weights / np.maximum(chances, 1e-30), is_on.shape)
            theta = np.zeros(is_on.shape)
            theta[is_on] = rng.gamma(shapes[is_on])
            shares = theta / np.maximum(theta.sum(axis=2, keepdims=True), 1e-300)
            ends[start + row] = _ends(ascend(posterior, shares.reshape(-1, width), layer), level)
    ends[np.diff(matrix.indptr) == 0] = [[0], [1]]
    return ends
