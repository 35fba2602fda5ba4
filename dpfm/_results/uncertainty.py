"""How far a fit can be trusted: agreement between chains, and credible intervals."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from dpfm import _core
from dpfm._posterior import Posterior, project
from dpfm._results.prediction import Predictor
from dpfm._utils.native import Array, sparse_arrays, stream_key

_SAMPLES = 2000  # behind each interval, over all stored draws
_HELD_CELLS = 1 << 22


def stability(posterior: Posterior, level: int) -> Array:
    """For the first chain's factors, the mean cosine with their partners in the other chains.

    Columns are scaled as for merging, so that common ones do not make all factors look alike.
    """
    topics = posterior.layers[0]
    scale = 1 / np.sqrt(topics.prevalence @ topics.components)

    def directions(chain: int) -> tuple[Array, Array]:
        layers = posterior.summarise(chain)
        scaled = project(layers, level)[layers[level].active] * scale
        return scaled / np.linalg.norm(scaled, axis=1, keepdims=True), layers[level].active

    own, active = directions(0)
    totals = np.zeros(len(active))
    for chain in range(1, len(posterior.chains)):
        cosines = own @ directions(chain)[0].T
        rows, partners = linear_sum_assignment(cosines, maximize=True)
        totals[np.flatnonzero(active)[rows]] += cosines[rows, partners]
    return (totals / (len(posterior.chains) - 1)).clip(0, 1)


def _ends(samples: Array, level: float) -> Array:
    return np.quantile(samples, [(1 - level) / 2, (1 + level) / 2], axis=0)


def weight_intervals(posterior: Posterior, topics: Array, columns: Array, level: float) -> Array:
    """Lower and upper ends for each topic and column in turn.

    Given a draw's counts, one weight of a Dirichlet is a beta.
    """
    draws = [draw.loadings[0] for draw in posterior.chains[0]]
    ends = np.zeros((2, len(columns)))
    if not len(columns):
        return ends
    own = np.array([d.counts()[columns, topics] + d.prior for d in draws], float)
    totals = np.array([d.totals[topics] + d.prior * d.n_inputs for d in draws])
    rest = np.maximum(totals - own, 1e-12)
    size = -(-_SAMPLES // len(draws)), len(draws)
    for at, (topic, column) in enumerate(zip(topics, columns, strict=True)):
        rng = np.random.default_rng(stream_key(posterior.seed, "weights", int(topic), int(column)))
        ends[:, at] = _ends(rng.beta(own[:, at], rest[:, at], size).ravel(), level)
    return ends


def share_intervals(predictor: Predictor, matrix: csr_array, layer: int, level: float) -> Array:
    """Rows by (lower, upper) by factors, from many draws of theta and h at each stored draw."""
    width, n_draws = predictor.structure.widths[layer], len(predictor.chains[0])
    ends = np.zeros((matrix.shape[0], 2, width))
    step = max(1, _HELD_CELLS // (n_draws * width))
    for start in range(0, matrix.shape[0], step):
        batch = matrix[start : start + step]
        keys = np.empty(batch.shape[0], np.uint64)
        _core.hash_rows(*sparse_arrays(batch), keys)
        visited = predictor.visit(batch, layer, pooled=False, last_weights=True)
        states = np.array(
            [(sums.rates[:, :width].copy(), sums.presence[:, :width].copy()) for sums in visited]
        )
        for row, key in enumerate(keys):
            weights, chances = states[:, 0, row], states[:, 1, row]
            if predictor.structure.link == "gamma":
                chances = np.ones_like(chances)
            rng = np.random.default_rng(stream_key(predictor.seed, "shares", int(key)))
            is_on = rng.random((-(-_SAMPLES // n_draws), n_draws, width), np.float32) < chances
            shapes = np.broadcast_to(weights / np.maximum(chances, 1e-30), is_on.shape)
            theta = np.zeros(is_on.shape)
            theta[is_on] = rng.gamma(shapes[is_on])
            shares = theta / np.maximum(theta.sum(axis=2, keepdims=True), 1e-300)
            ends[start + row] = _ends(shares.reshape(-1, width), level)
    ends[np.diff(matrix.indptr) == 0] = [[0], [1]]
    return ends
