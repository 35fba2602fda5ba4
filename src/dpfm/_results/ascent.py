"""A row's shares of the meta-topics: the part of its tokens that each accounts for."""

import numpy as np

from dpfm._model import as_shares
from dpfm._posterior import Posterior
from dpfm._utils.native import Array

# With more, a few meta-topics that together fit the row displace the one that is most like it.
_STEPS = 2


def ascend(posterior: Posterior, shares: Array, layer: int) -> Array:
    """From shares of the fitted topics to those of a layer, as it is told.

    Each factor's share goes to its parents j, by Psi_kj times the row's share of j. Those start at
    the prevalences, so these are steps of EM. einsum, unlike BLAS, gives a row the same bits in any
    batch.
    """
    shares = posterior.curation.told(shares)
    kept = shares.sum(axis=1, keepdims=True) if posterior.dropped else 1
    for above in posterior.layers[1 : layer + 1]:
        below, shares = shares, np.tile(above.prevalence * above.active, (len(shares), 1))
        for _ in range(_STEPS):
            ratios = below / np.einsum("nj,jk->nk", shares, above.components)
            shares = as_shares(shares * np.einsum("nk,jk->nj", ratios, above.components))
    return shares * kept if layer else shares
