"""Sampling each layer's eta ~ Gamma(1, 1), with Psi integrated out (Zhou, Cong and Chen 2015).

For a Dirichlet over M inputs with the prior counts w and the counts n,

    t_mk ~ the tables of CRT(n_mk, eta + w_mk) that eta opens
    p_k  ~ Beta(M eta + sum_m w_mk, sum_m n_mk)
    eta  ~ Gamma(1 + sum t, 1 - sum M log p_k)

The sums go over all of the layer's Dirichlets that have eta for their prior.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dpfm._model import native
from dpfm._model.multipliers import exposure_of_eta
from dpfm._model.state import State
from dpfm._model.structure import Structure
from dpfm._settings.checks import ETA_RANGE
from dpfm._support.arrays import Array, stream_key


class _Dirichlets(NamedTuple):
    """Those of one block, or of an upper layer. Both tables are inputs by factors."""

    counts: Array
    prior_counts: Array  # of the first factors


def _dirichlets(state: State, structure: Structure, layer: int) -> Iterator[_Dirichlets]:
    counts = state.counts[layer]
    if layer > 0:
        counts = counts[state.alive[layer - 1]]
        yield _Dirichlets(counts, np.zeros((len(counts), 0)))
        return
    prior_counts = np.zeros((len(counts), len(structure.priors)))
    for topic, prior in enumerate(structure.priors):
        prior_counts[prior.columns, topic] = prior.counts(state.n_rows)
    for block in structure.blocks:
        if block.prior is None:
            first_free = structure.n_frozen if block.is_data else 0
            free = block.inputs, slice(first_free, None)
            yield _Dirichlets(counts[free], prior_counts[free])


def _draw_tables(dirichlets: _Dirichlets, eta: float, key: int, threads: int) -> int:
    """Draw sum t."""
    counts = np.array(dirichlets.counts, order="C")
    n_tables = 0
    for cell in zip(*np.nonzero(dirichlets.prior_counts), strict=True):
        shape, cell_key = eta + dirichlets.prior_counts[cell], stream_key(key, *cell)
        one_count = np.array([[counts[cell]]])
        of_both = native.sum_tables(one_count, shape, cell_key, np.zeros(1, np.int64), 1)
        n_tables += native.draw_binomial(
            np.array([float(of_both)]), eta / shape, stream_key(cell_key)
        )[0]
        counts[cell] = 0
    totals = np.zeros(counts.shape[1], np.int64)
    return n_tables + native.sum_tables(counts, eta, key, totals, threads)


def _draw_exposure(dirichlets: _Dirichlets, eta: float, key: int) -> float:
    """Draw -sum M log p_k."""
    counts, prior_counts = dirichlets
    prior_totals = np.full(counts.shape[1], len(counts) * eta)
    prior_totals[: prior_counts.shape[1]] += prior_counts.sum(axis=0)
    totals = counts.sum(axis=0).astype(float)
    of_prior = native.draw_log_gamma(prior_totals[totals > 0], stream_key(key, "prior"))
    of_counts = native.draw_log_gamma(totals[totals > 0], stream_key(key, "rest"))
    return -len(counts) * (of_prior - np.logaddexp(of_prior, of_counts)).sum()


def draw_eta(
    state: State, structure: Structure, layer: int, key: int, batches_key: int, threads: int
) -> float:
    """Draw a layer's eta. ``batches_key`` is that of the next step of the batches' multipliers."""
    eta = state.eta[layer]
    n_tables, exposure = 0, 0.0
    for number, dirichlets in enumerate(_dirichlets(state, structure, layer)):
        if dirichlets.counts.size:
            block_key = key if number == 0 else stream_key(key, "block", number)
            n_tables += _draw_tables(dirichlets, eta, block_key, threads)
            exposure += _draw_exposure(dirichlets, eta, block_key)
    if layer == 0 and state.batches is not None:  # whose step has variables of its own for p
        exposure = exposure_of_eta(state, structure, batches_key, threads)
    drawn = native.draw_gamma(np.array([1.0 + n_tables]), stream_key(key, "eta"))[0]
    return float(np.clip(drawn / (1 + exposure), *ETA_RANGE))
