"""A row's shares of the meta-topics: the part of its tokens that each accounts for."""

import numpy as np

from dpfm._model.native import product
from dpfm._model.posterior import ASCENT_STEPS, Posterior
from dpfm._model.structure import as_shares
from dpfm._support.arrays import Array


def ascend(posterior: Posterior, shares: Array, layer: int) -> Array:
    """Turn shares of the fitted topics into those of a layer, after the user's merges and drops.

    Each factor k's share goes to its parents j, by Psi_kj times the row's share of j. Those start
    at the prevalences, so these are steps of EM. BLAS would not give a row the same bits in any
    chunk.
    """
    shares = posterior.curation.after_edits(shares)
    if layer == 0:
        return shares
    undropped_share = shares.sum(axis=1, keepdims=True) if posterior.dropped else 1
    for parents in posterior.layers[1 : layer + 1]:
        child_shares = shares
        shares = np.tile(parents.prevalence * parents.active, (len(child_shares), 1))
        for _ in range(ASCENT_STEPS):
            ratios = child_shares / product(shares, parents.components).clip(1e-30)
            shares = as_shares(shares * product(ratios, parents.components.T))
    return shares * undropped_share
