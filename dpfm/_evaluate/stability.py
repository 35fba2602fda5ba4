"""Whether a factor is found again by the chains that started from other rows."""

import numpy as np
import pandas as pd

from dpfm._model.agreement import agreement, profiles
from dpfm._model.posterior import Posterior
from dpfm._support.arrays import Array

STABLE = 0.5


def across_chains(posterior: Posterior, layer: int) -> Array | None:
    """The stability of each of a layer's factors, or None if there is only one chain.

    A merged topic may be found whole, or as the topics that it was made of.
    """
    if len(posterior.chains) == 1:
        return None
    if layer == 0:
        first_profiles, *other_profiles = posterior.topic_profiles
    else:
        first_profiles, *other_profiles = (profiles(mean, layer) for mean in posterior.mean_draws)
    scores = agreement(first_profiles, other_profiles)
    if posterior.curated and layer == 0:
        mixing = posterior.curated.mixing(posterior.fitted_layers[0].prevalence)
        scores_as_wholes = agreement(posterior.edited_profiles, other_profiles)
        scores = np.maximum(mixing @ scores, scores_as_wholes)
    return scores * posterior.layers[layer].active


def why_unknown(posterior: Posterior) -> str | None:
    """A note on why stability is unknown, or None if it is known.

    Without it, a reader would take the lack of marks for a sign that all topics are stable.
    """
    if len(posterior.chains) > 1:
        return None
    return (
        "This model has one chain, so it cannot tell which topics are stable. "
        "A fit with n_chains=3 (--n-chains 3) can."
    )


def as_series(posterior: Posterior, layer: int) -> pd.Series:
    """The stability of a layer's factors, by their names."""
    layer = posterior.layer_number(layer)
    scores = across_chains(posterior, layer)
    if scores is None:
        raise ValueError(why_unknown(posterior))
    series = pd.Series(np.asarray(scores), posterior.factor_names(layer), name="stability")
    return series[posterior.is_listed(layer)]
