"""Tests and intervals that hold for few rows, whose shares are skewed.

A few rows often lack a topic by chance. Their own variance is then near 0, and too small. So each
estimate has a second variance: the one that it would have if the value in question were true.
That one alone would be too small where a few rows are rich in the topic. A value is ruled out only
if both rule it out.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from dpfm._utils.native import Array


@dataclass
class Estimates:
    """Each field is lines by factors."""

    values: Array
    variances: Array  # as the rows themselves show; NaN if one row or cluster decides the value
    freedom: Array  # the degrees of freedom of those
    leaks: Array  # the most that a classifier's labels can have added

    def as_effects(self, null_variances: Array, level: float) -> dict[str, Array]:
        """``null_variances`` are those that the estimates would have without any effect."""
        errors = np.sqrt([self.variances, null_variances]).clip(1e-150)
        laws = list(zip((stats.t(self.freedom), stats.norm()), errors, strict=True))
        reach = self.leaks + np.maximum(*(law.ppf((1 + level) / 2) * own for law, own in laws))
        excess = (np.abs(self.values) - self.leaks).clip(0)
        p_values = 2 * np.maximum(*(law.sf(excess / own) for law, own in laws))
        q_values, is_tested = np.full_like(p_values, np.nan), ~np.isnan(p_values).any(axis=1)
        if is_tested.any():
            q_values[is_tested] = stats.false_discovery_control(p_values[is_tested], axis=1)
        return {
            "estimate": self.values,
            "std_error": errors.max(axis=0),
            "lower": self.values - reach,
            "upper": self.values + reach,
            "p_value": p_values,
            "q_value": q_values,
        }

    def as_shares(self, dispersions: Array | float, level: float) -> dict[str, Array]:
        """A mean share s has the variance ``dispersions`` s (1 - s), as in Wilson's interval."""
        shares, errors = self.values.clip(0, 1), np.sqrt(self.variances)
        reach = stats.t.ppf((1 + level) / 2, self.freedom) * errors
        width = stats.norm.ppf((1 + level) / 2) ** 2 * dispersions
        middle = (shares + width / 2) / (1 + width)
        half = np.sqrt(width * shares * (1 - shares) + width**2 / 4) / (1 + width)
        return {
            "estimate": shares,
            "std_error": errors,
            "lower": (np.minimum(shares - reach, middle - half) - self.leaks).clip(0, 1),
            "upper": (np.maximum(shares + reach, middle + half) + self.leaks).clip(0, 1),
        }
