"""Where along a number or a date a group has no rows, so that it can have no curve."""

import numpy as np
import pandas as pd

from dpfm._support.arrays import Array
from dpfm._tools.effects.curves import as_numbers, nearest_points

_LEAST_CHANCE = 0.003  # that a stretch is empty only by luck, for a curve to be drawn across it


def beyond_and_in_gaps(
    frame: pd.DataFrame, grid: pd.DataFrame, along: list[str], clusters: Array | None
) -> tuple[Array, Array]:
    """Whether each line of the grid is beyond its group's rows, and whether it is in a gap.

    The groups are those of the covariates of ``frame`` that no curve runs ``along``.
    """
    both = pd.concat([frame, grid], ignore_index=True).drop(columns=along)
    groups = np.zeros(len(both), int)
    if not both.columns.empty:
        groups = both.groupby(list(both), observed=True).ngroup().to_numpy()
    row_groups, line_groups = np.split(groups, [len(frame)])
    units = np.arange(len(frame)) if clusters is None else clusters
    is_beyond = ~np.isin(line_groups, row_groups)
    is_in_gap = np.zeros(len(grid), bool)
    for name in along:
        values, line_values = as_numbers(frame[name]), as_numbers(grid[name])
        points = nearest_points(frame, name)
        for group in np.unique(row_groups):
            is_own, lines = row_groups == group, np.flatnonzero(line_groups == group)
            ends = pd.Series(values[is_own]).groupby(points[is_own]).agg(["min", "max"])
            firsts, lasts = ends.to_numpy().T
            at = line_values[lines]
            is_beyond[lines] |= (at < firsts[0]) | (at > lasts[-1])
            for step in np.flatnonzero(_chances_of_steps(points, units, is_own) < _LEAST_CHANCE):
                is_in_gap[lines] |= (lasts[step] < at) & (at < firsts[step + 1])
    return is_beyond, is_in_gap


def _chances_of_steps(points: Array, units: Array, is_own: Array) -> Array:
    """For each step from one of a group's points to its next, the chance of skipping so much.

    A stretch is not empty by luck if the group seldom skips a point, or if many rows or clusters of
    other groups lie in it.
    """
    own_points = np.unique(points[is_own])
    n_skipped = np.diff(own_points) - 1
    if not len(n_skipped):
        return np.ones(0)
    by_points = np.mean(n_skipped > 0) ** n_skipped
    visits = pd.DataFrame({"point": points, "unit": units, "is_own": is_own}).drop_duplicates()
    n_up_to = np.bincount(visits.point).cumsum()
    n_between = n_up_to[own_points[1:] - 1] - n_up_to[own_points[:-1]]
    return np.minimum(by_points, (1 - visits.is_own.mean()) ** n_between)
