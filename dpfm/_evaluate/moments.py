"""Intervals for numbers between 0 and 1, from their means and variances."""

import numpy as np
from scipy.special import betaincinv

from dpfm._support.arrays import Array


def beta_quantiles(means: Array, variances: Array, chances: Array | float) -> Array:
    """The quantiles of the betas that have these moments."""
    means = means.clip(1e-300, 1 - 1e-12)
    sizes = (means * (1 - means) / variances.clip(1e-300) - 1).clip(1e-3, 1e12)
    return np.asarray(betaincinv(means * sizes, (1 - means) * sizes, chances))
