"""Whether a factor is found again by the chains that started from other rows."""

import numpy as np
import pandas as pd

from dpfm._agreement import agreement, profiles
from dpfm._posterior import Posterior
from dpfm._utils.native import Array

STABLE = 0.5


def across_chains(posterior: Posterior, layer: int) -> Array | None:
    """For all of a layer's factors; None if there is only one chain.

    A merged topic may be found whole, or part by part.
    """
    first, *others = posterior.chains
    if not others:
        return None
    theirs = [profiles(draws, layer) for draws in others]
    scores = agreement(profiles(first, layer), theirs)
    if posterior.curated and not layer:
        mixing = posterior.curated.mixing(posterior.fitted_layers[0].prevalence)
        scores = np.maximum(mixing @ scores, agreement(profiles(first, 0, mixing), theirs))
    return scores * posterior.layers[layer].active


def why_unknown(posterior: Posterior) -> str | None:
    """Without it, a reader would take the lack of marks for a sign that all topics are stable."""
    if len(posterior.chains) > 1:
        return None
    return (
        "This model has one chain, so it cannot tell which topics are stable. "
        "A fit with n_chains=3 (--n-chains 3) can."
    )


def as_series(posterior: Posterior, layer: int) -> pd.Series:
    if (values := across_chains(posterior, layer := posterior.layer_number(layer))) is None:
        raise ValueError(why_unknown(posterior))
    series = pd.Series(np.asarray(values), posterior.factor_names(layer), name="stability")
    return series[posterior.living(layer)]
