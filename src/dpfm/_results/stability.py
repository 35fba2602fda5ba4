"""Whether a factor is found again: in other chains, or later in its own."""

import numpy as np
import pandas as pd

from dpfm._agreement import agreement, profiles
from dpfm._posterior import Posterior
from dpfm._utils.native import Array

STABLE = 0.5


def across_chains(posterior: Posterior, layer: int) -> Array | None:
    """For all of a layer's factors; None if there is only one chain."""
    own, *others = (profiles(draws, layer) for draws in posterior.chains)
    return agreement(own, others) * posterior.layers[layer].active if others else None


def within_chain(posterior: Posterior, layer: int) -> Array:
    """The same between the first and the last draws. Noise can last, so this is a milder test."""
    draws = posterior.chains[0]
    size = max(1, len(draws) // 4)
    return agreement(profiles(draws[:size], layer), [profiles(draws[-size:], layer)])


def as_series(posterior: Posterior, layer: int) -> pd.Series:
    if (values := across_chains(posterior, layer := posterior.layer_number(layer))) is None:
        raise ValueError(
            "Stability compares chains, and this model has one. Fit with n_chains=3, or by Gibbs "
            "sampling without max_iter."
        )
    series = pd.Series(np.asarray(values), posterior.factor_names(layer), name="stability")
    return series[posterior.living(layer)]
