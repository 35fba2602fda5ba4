"""Tests and intervals that hold for few rows, whose shares are skewed.

A few rows often lack a topic by chance. Their own variance is then near 0, and too small. So each
estimate has a second variance: the one that it would have if the value in question were true.
That one alone would be too small where a few rows are rich in the topic. A value is ruled out only
if both rule it out.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from dpfm._support.arrays import Array
from dpfm._support.checks import real_number


def checked_level(level: Any) -> float:
    return real_number("level", level, 0.01, 0.999999)


def wilson_interval(parts: Array, spread: Array | float) -> tuple[Array, Array]:
    """The ends of Wilson's interval. ``spread`` is the squared quantile over the sample's size."""
    centres = (parts + spread / 2) / (1 + spread)
    margins = np.sqrt(spread * parts * (1 - parts) + spread**2 / 4) / (1 + spread)
    return centres - margins, centres + margins


def nearest_shares(values: Array, are_whole: bool) -> Array:
    """The shares that are nearest to unbiased estimates, of which some may be negative.

    Those become 0, and the same amount is taken from all others of their line, so that it adds up
    to 1; or, unless the shares ``are_whole``, to no more than it did.
    """
    totals = np.ones(len(values)) if are_whole else values.sum(axis=1).clip(0, 1)
    ordered = -np.sort(-values, axis=1)
    excesses = (ordered.cumsum(axis=1) - totals[:, None]) / np.arange(1, values.shape[1] + 1)
    return (values - excesses.max(axis=1, keepdims=True)).clip(0, 1)


@dataclass
class Estimates:
    """Estimates and what is known of their errors. Each field is lines by factors."""

    values: Array
    variances: Array  # as the rows themselves show; NaN if one row or cluster decides the value
    freedom: Array  # the degrees of freedom of the variances
    leaks: Array  # the most that a classifier's labels can have added

    def as_effects(self, null_variances: Array, level: float) -> dict[str, Array]:
        """The columns of a table of effects: estimates, errors, intervals and tests.

        ``null_variances`` are those that the estimates would have without any effect.
        """
        errors, null_errors = np.sqrt([self.variances, null_variances]).clip(1e-150)
        student = stats.t(self.freedom)
        quantile = (1 + level) / 2
        margins = self.leaks + np.maximum(
            student.ppf(quantile) * errors, stats.norm.ppf(quantile) * null_errors
        )
        excess = (np.abs(self.values) - self.leaks).clip(0)
        p_values = 2 * np.maximum(student.sf(excess / errors), stats.norm.sf(excess / null_errors))
        q_values = np.full_like(p_values, np.nan)
        is_tested = ~np.isnan(p_values).any(axis=1)
        if is_tested.any():
            q_values[is_tested] = stats.false_discovery_control(p_values[is_tested], axis=1)
        return {
            "estimate": self.values,
            "std_error": np.maximum(errors, null_errors),
            "lower": self.values - margins,
            "upper": self.values + margins,
            "p_value": p_values,
            "q_value": q_values,
        }

    def as_shares(
        self, dispersions: Array | float, level: float, are_whole: bool
    ) -> dict[str, Array]:
        """The columns of a table of mean shares: estimates, errors and intervals.

        A mean share s has the variance ``dispersions`` s (1 - s), as in Wilson's interval.
        """
        shares = self.values.clip(0, 1)
        errors = np.sqrt(self.variances)
        quantile = (1 + level) / 2
        margins = stats.t.ppf(quantile, self.freedom) * errors
        spread = stats.norm.ppf(quantile) ** 2 * dispersions
        wilson_lower, wilson_upper = wilson_interval(shares, spread)
        lower = np.minimum(shares - margins, wilson_lower) - self.leaks
        upper = np.maximum(shares + margins, wilson_upper) + self.leaks
        estimates = nearest_shares(self.values, are_whole)
        moves = estimates - shares  # by which an interval is widened on that side
        return {
            "estimate": estimates,
            "std_error": errors,
            "lower": (lower + moves.clip(max=0)).clip(0, estimates),
            "upper": (upper + moves.clip(0)).clip(estimates, 1),
        }
