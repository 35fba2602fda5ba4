"""Intervals for numbers between 0 and 1, from their means and variances."""

import numpy as np
from scipy.special import betaincinv

from dpfm._support.arrays import Array

_SINGLE_SIZE = 1e4  # up to which single precision is exact enough; it is nearly three times as fast


def beta_quantiles(means: Array, variances: Array, chances: Array | float) -> Array:
    """The quantiles of the betas that have these moments."""
    means = means.clip(1e-30, 1 - 1e-12)
    sizes = (means * (1 - means) / variances.clip(1e-300) - 1).clip(1e-3, 1e12)
    arguments = np.broadcast_arrays(means * sizes, (1 - means) * sizes, chances)
    quantiles, is_small = np.zeros_like(sizes), sizes <= _SINGLE_SIZE
    for is_chosen, precision in ((is_small, np.float32), (~is_small, np.float64)):
        quantiles[is_chosen] = betaincinv(*(own[is_chosen].astype(precision) for own in arguments))
    return quantiles
