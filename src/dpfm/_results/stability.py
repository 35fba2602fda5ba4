"""Whether a factor is found again: in other chains, or later in its own."""

import numpy as np
import pandas as pd

from dpfm._agreement import agreement, profiles
from dpfm._draws import Draw
from dpfm._posterior import Posterior
from dpfm._utils.native import Array

STABLE = 0.5


def _found(posterior: Posterior, layer: int, own: list[Draw], others: list[list[Draw]]) -> Array:
    """A merged topic may be found whole, or part by part."""
    theirs = [profiles(draws, layer) for draws in others]
    scores = agreement(profiles(own, layer), theirs)
    if posterior.curated and not layer:
        mixing = posterior.curated.mixing(posterior.fitted_layers[0].prevalence)
        scores = np.maximum(mixing @ scores, agreement(profiles(own, 0, mixing), theirs))
    return scores * posterior.layers[layer].active


def across_chains(posterior: Posterior, layer: int) -> Array | None:
    """For all of a layer's factors; None if there is only one chain."""
    first, *others = posterior.chains
    return _found(posterior, layer, first, others) if others else None


def within_chain(posterior: Posterior, layer: int) -> Array:
    """The same between the first and the last draws. Noise can last, so this is a milder test."""
    draws = posterior.chains[0]
    size = max(1, len(draws) // 4)
    return _found(posterior, layer, draws[:size], [draws[-size:]])


def as_series(posterior: Posterior, layer: int) -> pd.Series:
    if (values := across_chains(posterior, layer := posterior.layer_number(layer))) is None:
        raise ValueError(
            "Stability compares chains, and this model has one. Fit with n_chains=3, or by Gibbs "
            "sampling without max_iter."
        )
    series = pd.Series(np.asarray(values), posterior.factor_names(layer), name="stability")
    return series[posterior.living(layer)]
