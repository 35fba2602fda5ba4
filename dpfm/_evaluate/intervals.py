"""Credible intervals for topics' weights."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._evaluate.editing import factor_number
from dpfm._evaluate.factors import column_positions, top_by_kind
from dpfm._evaluate.moments import beta_quantiles
from dpfm._model.draws import Draw
from dpfm._model.posterior import Posterior
from dpfm._support.arrays import Array
from dpfm._support.checks import real_number, whole_number


def _moments_in(draw: Draw, topics: Array, columns: Array, n_copies: Array) -> Array:
    """Each weight's mean and variance, which are a beta's, and what one observation adds to it.

    The copies that a kind's weight makes of an observation tell no more than the one.
    """
    stored = draw.loadings[0]
    kinds = 0 if stored.kinds is None else stored.kinds[columns]
    sizes = stored.sizes()[kinds, topics]
    means = (stored.counts()[columns, topics] + stored.prior) / sizes
    steps = (1 - means).clip(0) / (sizes / n_copies + 1)
    return np.array([means, means * steps, steps])


def weight_intervals(posterior: Posterior, topics: Array, columns: Array, level: float) -> Array:
    """Lower and upper ends for each topic and column in turn.

    A short chain sees only a part of the doubt. The rest shows in how far the other chains' nearest
    topics are from it. A merged topic is a mixture of its parts.
    """
    if len(columns) == 0:
        return np.zeros((2, 0))
    parts = posterior.curation.mixing(posterior.fitted_layers[0].prevalence)[topics]
    mixing = csr_array((parts.data, np.arange(parts.nnz), parts.indptr))  # weights by their parts
    part_columns = np.repeat(columns, np.diff(parts.indptr))
    structure = posterior.structure
    block_weights = np.array([block.weight for block in structure.blocks])
    n_copies = block_weights[structure.block_numbers()[part_columns]]
    numberings = [parts.indices, *(nearest.numbers[parts.indices] for nearest in posterior.nearest)]
    chain_means, chain_variances, chain_steps = [], [], []
    for draws, numbers in zip(posterior.chains, numberings, strict=True):
        moments = [_moments_in(draw, numbers, part_columns, n_copies) for draw in draws]
        part_means, part_variances, part_steps = np.transpose(moments, (1, 2, 0))  # parts by draws
        means = mixing @ part_means
        chain_means.append(means.mean(axis=1))
        chain_variances.append(means.var(axis=1) + mixing.power(2) @ part_variances.mean(axis=1))
        chain_steps.append(mixing @ part_steps.mean(axis=1))
    means, variances = np.mean(chain_means, axis=0), np.mean(chain_variances, axis=0)
    steps, n_chains = np.median(chain_steps, axis=0), len(posterior.chains)
    if n_chains > 1:  # the truth is as far from the chains' mean as a further chain would be
        variances += (1 + 1 / n_chains) * np.var(chain_means, axis=0, ddof=1)
        noise = np.mean([nearest.noise[parts.indices] for nearest in posterior.nearest], axis=0)
        steps = np.maximum(steps, (1 - means) * (mixing @ noise))
    lower = beta_quantiles(means, variances, (1 - level) / 2)
    # A sparse prior is sure that an unseen column has no weight, which the rows do not show. So the
    # upper end allows for one more observation, as Clopper and Pearson's does.
    upper = beta_quantiles(means + steps, variances + (1 - means) * steps**2, (1 + level) / 2)
    shown = posterior.layers[0].components[topics, columns]
    return np.array([np.minimum(lower, shown), np.maximum(upper, shown)])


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
