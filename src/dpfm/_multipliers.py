"""Batches: the topics are shared, and each batch has its own multiplier for each column.

Batch b has the topics phi_mk beta_mb / Z_kb, where Z_kb = sum_m phi_mk beta_mb. With the priors
phi_mk ~ Gamma(eta, 1) and beta_mb ~ Gamma(a, a), and the counts n, a step draws

    S_k     ~ Gamma(M eta, 1), the sum of phi_k, on which the data have no bearing
    u_kb    ~ Gamma(n_kb, Z_kb)
    phi_mk  ~ Gamma(eta + n_mk, 1 + sum_b u_kb beta_mb)
    beta_mb ~ Gamma(a + n_mb, a + sum_k u_kb phi_mk)

Below, phi is divided by S and u multiplied by it.
"""

import numpy as np

from dpfm._model import LOADING_FLOOR
from dpfm._native import Scaling, draw_gamma, draw_loadings, factor_table, product
from dpfm._state import BatchCounts
from dpfm._utils.native import Array, stream_key

PRIOR = 20.0  # a: the counts that a batch needs in a column to move its multiplier half way


def _gamma(shapes: Array, key: int | None, name: str) -> Array:
    """At a rate of 1: draws, or without a key the means."""
    if key is not None:
        shapes = draw_gamma(shapes.astype(float).ravel(), stream_key(key, name)).reshape(
            shapes.shape
        )
    return shapes.astype(np.float32)


def _gamma_table(counts: Array, key: int | None, threads: int) -> Array:
    """The same for PRIOR + counts. A Dirichlet times its sum is the faster way to draw many."""
    if key is None:
        return counts + np.float32(PRIOR)
    whole, out = np.ascontiguousarray(counts.round(), np.int64), factor_table(*counts.shape)
    draw_loadings(whole, PRIOR, stream_key(key, "multipliers"), out, threads)
    return out[:, : whole.shape[1]] * _gamma(PRIOR * len(whole) + whole.sum(axis=0), key, "sums")


def rescale(
    topics: Array, counts: BatchCounts, eta: float, threads: int, key: int | None = None
) -> Scaling:
    """Make that step, by its means if there is no key.

    ``topics`` is columns by topics: Dirichlet(eta + n_mk), as if there were no batches. It is freed
    of them in place.
    """
    width = 1 + int(np.flatnonzero(counts.by_topic.any(axis=1)).max(initial=0))
    own, by_topic = topics[:, :width], counts.by_topic[:width]
    shapes = by_topic.clip(1)
    u = counts.exposures[:width] * _gamma(shapes, key, "u") / shapes
    mass = np.full(width, eta * len(topics))
    rates = _gamma(mass, key, "S").clip(1e-10) + product(counts.multipliers, u.T, threads)
    phi = own * _gamma(mass + by_topic.sum(axis=1), key, "phi").clip(1e-10) / rates
    np.maximum(phi / phi.sum(axis=0), LOADING_FLOOR, out=own)
    beta = _gamma_table(counts.by_column, key, threads) / (PRIOR + product(phi, u, threads))
    multipliers = np.ascontiguousarray(beta.T)
    return Scaling(multipliers, product(multipliers, topics, threads))


def without_batches(table: Array, counts: BatchCounts, eta: float) -> Array:
    """Counts of columns by topics, as they would be if all multipliers were 1."""
    mass, exposures = np.float32(eta * len(table)), counts.exposures
    return (
        table * (mass + exposures.sum(axis=1)) / (mass + product(counts.multipliers, exposures.T))
    )
