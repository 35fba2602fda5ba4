"""Whether a factor is found again: in other chains, or later in its own."""

from functools import reduce
from operator import add

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from dpfm._draws import Draw
from dpfm._model import as_shares
from dpfm._posterior import Posterior
from dpfm._utils.native import Array

DOUBTFUL = 0.5
_LEAST_DEPARTURE = 1e-3  # a lone factor has none


def _directions(posterior: Posterior, draws: list[Draw], layer: int) -> Array:
    """How each factor's counts depart from its layer's mean, with a length of 1; or 0.

    The prior is left out, since it makes all small factors look alike. Columns are scaled by the
    inverse root of their frequency, as in a chi-square test.
    """
    counts = [
        reduce(add, (draw.loadings[level].counts() for draw in draws)).T.toarray().astype(float)
        for level in range(layer + 1)
    ]
    shares = (own / np.maximum(own.sum(axis=1, keepdims=True), 1e-9) for own in reversed(counts))
    profiles, roots = reduce(np.matmul, shares), np.sqrt(as_shares(counts[0].sum(axis=0)))
    departures = (profiles - as_shares(counts[-1].sum(axis=1)) @ profiles) / roots
    lengths = np.linalg.norm(departures, axis=1, keepdims=True)
    return departures / np.where(lengths > _LEAST_DEPARTURE, lengths, np.inf)


def _matched(own: Array, active: Array, other: Array) -> Array:
    cosines, result = own[active] @ other.T, np.zeros(len(active))
    rows, partners = linear_sum_assignment(cosines, maximize=True)
    result[np.flatnonzero(active)[rows]] = cosines[rows, partners]
    return result.clip(0, 1)


def across_chains(posterior: Posterior, layer: int) -> pd.Series:
    """For the first chain's factors, the mean cosine with their partners in the other chains."""
    layer = posterior.layer_number(layer)
    if len(posterior.chains) < 2:
        raise ValueError("Stability compares chains; fit with n_chains=2 or more.")
    own, *others = (_directions(posterior, draws, layer) for draws in posterior.chains)
    values = [
        _matched(own, posterior.layers[layer].active, other[posterior.summarise(at)[layer].active])
        for at, other in enumerate(others, start=1)
    ]
    return pd.Series(np.mean(values, axis=0), posterior.factor_names(layer), name="stability")


def within_chain(posterior: Posterior, layer: int) -> Array:
    """The same between the first and the last draws. Noise can last, so this is a milder test."""
    draws = posterior.chains[0]
    size = max(1, len(draws) // 4)
    early, late = (_directions(posterior, own, layer) for own in (draws[:size], draws[-size:]))
    return (early * late).sum(axis=1).clip(0, 1)
