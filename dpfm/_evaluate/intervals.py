"""Credible intervals for topics' weights and rows' shares."""

import math
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from dpfm._evaluate.ascent import ascend
from dpfm._evaluate.editing import factor_number
from dpfm._evaluate.factors import column_positions, top_by_kind
from dpfm._evaluate.new_rows import for_rows
from dpfm._evaluate.prediction import Predictor
from dpfm._model.draws import Draw
from dpfm._model.native import RowStart, row_hashes
from dpfm._model.posterior import Posterior
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array, stream_key
from dpfm._support.checks import real_number, whole_number

_SAMPLES = 2000  # behind each interval, over all stored draws
_STATES = 50  # of a row
_CHUNK_CELLS = 1 << 22  # of states x rows x topics


def _ends(samples: Array, level: float) -> Array:
    return np.quantile(samples, [(1 - level) / 2, (1 + level) / 2], axis=0)


def _beta_parameters(draws: list[Draw], topics: Array, columns: Array) -> Array:
    """The two parameters of each cell's beta, as 2 by draws by cells."""
    of_cell, of_whole = [], []
    for draw in draws:
        stored = draw.loadings[0]
        kinds = 0 if stored.kinds is None else stored.kinds[columns]
        of_cell.append(stored.counts()[columns, topics] + stored.prior)
        of_whole.append(stored.sizes()[kinds, topics])
    first = np.array(of_cell, float)
    return np.stack([first, np.maximum(of_whole - first, 1e-12)])


def _pooled_beta_parameters(posterior: Posterior, topics: Array, columns: Array) -> Array:
    """`_beta_parameters` of all chains' draws, for fitted topics of the first chain.

    A short chain sees only a part of the doubt, so others that have the same topic join in. The
    copies that a kind's weight makes of an observation tell no more than the one.
    """
    first_chain, *other_chains = posterior.chains
    by_chain = [_beta_parameters(first_chain, topics, columns)]
    for draws, twins in zip(other_chains, posterior.twins, strict=True):
        of_twins = _beta_parameters(draws, twins[topics].clip(0), columns)
        by_chain.append(np.where(twins[topics] >= 0, of_twins, by_chain[0]))
    of_cell, of_rest = np.concatenate(by_chain, axis=1)
    structure = posterior.structure
    block_weights = np.array([block.weight for block in structure.blocks])
    n_copies = block_weights[structure.block_numbers()[columns]]
    prior = first_chain[0].loadings[0].prior
    of_cell = prior + (of_cell - prior).clip(0) / n_copies
    of_rest = np.maximum(of_rest / n_copies, np.minimum(of_rest, prior))
    return np.stack([of_cell, of_rest])


def weight_intervals(posterior: Posterior, topics: Array, columns: Array, level: float) -> Array:
    """Lower and upper ends for each topic and column in turn.

    Given a draw's counts, one weight of a Dirichlet is a beta. A merged topic is a mixture of its
    parts.
    """
    ends = np.zeros((2, len(columns)))
    if len(columns) == 0:
        return ends
    parts = posterior.curation.mixing(posterior.fitted_layers[0].prevalence)[topics]
    cell_topics = parts.indices
    cell_columns = np.repeat(columns, np.diff(parts.indptr))
    of_cell, of_rest = _pooled_beta_parameters(posterior, cell_topics, cell_columns)
    n_draws = len(of_cell)
    shape = math.ceil(_SAMPLES / n_draws), n_draws

    def samples_of(cell: int) -> Array:
        key = stream_key(posterior.seed, "weights", int(cell_topics[cell]), int(cell_columns[cell]))
        return np.random.default_rng(key).beta(of_cell[:, cell], of_rest[:, cell], shape).ravel()

    for line, (begin, end) in enumerate(pairwise(parts.indptr)):
        mixed = np.sum([parts.data[cell] * samples_of(cell) for cell in range(begin, end)], axis=0)
        ends[:, line] = _ends(mixed, level)
    return ends


def feature_intervals(
    posterior: Posterior, topic: Any, n: int, level: float, columns: Any
) -> pd.DataFrame:
    """A frame of a topic's weights and intervals, for these columns or its ``n`` heaviest."""
    topics = posterior.layers[0].components
    level = real_number("level", level, 0, 1)
    topic = factor_number(posterior, topic)
    weights = topics[topic]
    if columns is None:
        chosen = top_by_kind(weights, whole_number("n", n, 1), posterior.kind_columns().values())
    else:
        chosen = column_positions(posterior, columns)
    lower, upper = weight_intervals(posterior, np.full(len(chosen), topic), chosen, level)
    ends = {"weight": weights[chosen], "lower": lower, "upper": upper}
    return pd.DataFrame(ends, index=posterior.column_names()[chosen])


def share_intervals(
    predictor: Predictor, X: Any, layer: int, level: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Frames of the lower and of the upper ends of each row's shares."""
    posterior = predictor.posterior
    level = real_number("level", level, 0, 1)
    compute = partial(_share_ends, predictor, posterior.layer_number(layer), level)
    ends, row_names = for_rows(posterior, X, compute, predictor.threads)
    is_listed = posterior.is_listed(layer)
    factor_names = posterior.factor_names(layer)[is_listed]
    lower = pd.DataFrame(ends[:, 0, is_listed], row_names, factor_names)
    upper = pd.DataFrame(ends[:, 1, is_listed], row_names, factor_names)
    return lower, upper


def _share_ends(predictor: Predictor, layer: int, level: float, rows: Rows) -> Array:
    """Rows by (lower, upper) by factors, from many draws of theta and h at each of some states."""
    posterior = predictor.posterior
    widths = posterior.structure.widths
    ends = np.zeros((rows.size, 2, widths[layer]))
    chunk_rows = max(1, _CHUNK_CELLS // (_STATES * widths[0]))
    for begin in range(0, rows.size, chunk_rows):
        chunk = rows[begin : begin + chunk_rows]
        weights, chances = _row_states(predictor, chunk)
        for row, key in enumerate(row_hashes(chunk.matrix)):
            rng = np.random.default_rng(stream_key(posterior.seed, "shares", int(key)))
            shares = _sampled_shares(weights[:, row], chances[:, row], rng)
            ends[begin + row] = _ends(ascend(posterior, shares, layer), level)
    ends[np.diff(rows.matrix.indptr) == 0] = [[0], [1]]
    return ends


def _row_states(predictor: Predictor, rows: Rows) -> tuple[Array, Array]:
    """Each topic's expected weight, and its chance of being on, as states by rows by topics.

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
        short = Predictor(model, math.ceil(predictor.sweeps / 2), predictor.threads, settling=0)
        for _, sums in short.visit(rows, 0, runs, last_weights=True, start=RowStart.DRAWN):
            weights.append(sums.rates[:, : structure.widths[0]])
            chances.append(sums.presence[:, : structure.widths[0]])
    if structure.link == "gamma":  # which has no gates
        return np.array(weights), np.ones_like(chances)
    return np.array(weights), np.array(chances)


def _sampled_shares(weights: Array, chances: Array, rng: np.random.Generator) -> Array:
    """Samples by topics, from one row's states by topics."""
    is_on = rng.random((math.ceil(_SAMPLES / _STATES), *chances.shape), np.float32) < chances
    shapes = np.broadcast_to(weights / np.maximum(chances, 1e-30), is_on.shape)
    theta = np.zeros(is_on.shape)
    theta[is_on] = rng.gamma(shapes[is_on])
    shares = theta / np.maximum(theta.sum(axis=2, keepdims=True), 1e-300)
    return shares.reshape(-1, chances.shape[1])
