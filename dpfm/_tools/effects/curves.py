"""Mean shares along numbers or dates, as smooth as each factor's own rows allow.

A curve is a mean with Gaussian weights, so it cannot overshoot the rows or peak away from them.
The rows, or their clusters, are dealt into folds. Leaving out each in turn chooses the width of
the weights, and gives the jackknife's errors.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from dpfm._support.arrays import Array
from dpfm._support.limits import require_memory
from dpfm._tools.effects.estimates import Estimates, nearest_shares
from dpfm._tools.effects.unmixing import Unmixing

PERIOD_COLUMNS = ("period_start", "period_end", "period_mean")
_MOST_STEPS = 12  # a number or a date with no more values than this is shown as groups
_MOST_POINTS = 256  # along one covariate
_MOST_CELLS = 1024  # along all of them together
_MOST_PERIODS = 50
_FOLDS = 20
_WIDTHS = 2 ** (-np.arange(20) / 2)  # from the whole range to a third of a step between points
_HALF = 2  # the steps along `_WIDTHS` to half a width
_EIGHTFOLD = -6  # and to eight times a width


def is_curve(column: pd.Series) -> bool:
    """Whether a covariate is a number or a date with too many values to be shown as groups."""
    return not isinstance(column.dtype, pd.CategoricalDtype) and column.nunique() > _MOST_STEPS


def as_numbers(values: Any) -> Array:
    """The values as floats, with dates as seconds."""
    values = np.asarray(values)
    if values.dtype.kind == "M":
        return (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return values.astype(float)


def _from_0_to_1(rising: Array) -> Array:
    return (rising - rising[0]) / np.ptp(rising)


class Scale:
    """A map from a covariate's values to positions from 0 to 1, half by value and half by rank.

    Neither a long tail nor a crowded stretch can then squeeze the rest into a few points.
    """

    def __init__(self, column: Any) -> None:
        self._values, counts = np.unique(np.asarray(column), return_counts=True)
        self._numbers = as_numbers(self._values)
        ranks = counts.cumsum() - counts / 2
        self._positions = (_from_0_to_1(self._numbers) + _from_0_to_1(ranks)) / 2

    def __call__(self, values: Any) -> Array:
        return np.interp(as_numbers(values), self._numbers, self._positions)

    def points(self, most: int) -> Array:
        """All the distinct values, or up to ``most`` of them at even steps along the scale."""
        if len(self._values) <= most:
            return self._values
        return self._values[np.unique(np.searchsorted(self._positions, np.linspace(0, 1, most)))]


def points(frame: pd.DataFrame, name: str) -> Array:
    """The values of a covariate at which curves are given; fewer, if they run along others too."""
    n_axes = sum(is_curve(frame[covariate]) for covariate in frame)
    return Scale(frame[name]).points(min(_MOST_POINTS, round(_MOST_CELLS ** (1 / n_axes))))


def nearest_points(frame: pd.DataFrame, name: str) -> Array:
    """For each row, the place among a covariate's `points` of the one that is nearest."""
    scale = Scale(frame[name])
    positions = scale(points(frame, name))
    return np.searchsorted((positions[1:] + positions[:-1]) / 2, scale(frame[name]))


class _Smoothed(NamedTuple):
    """Weighted means and what their errors need, as points by factors, or points by 1."""

    mass: Array  # the sum of the rows' weights, before they are scaled to sum to 1
    value: Array
    jackknife_variance: Array
    squared_weights: Array  # summed over the rows
    row_variance: Array  # of a single row near the point
    topic_variance: Array  # what the uncertainty of the topics adds


class _GroupCells(NamedTuple):
    """The cells of one group."""

    positions: Array  # cells by covariates
    counts: Array  # of rows, as cells by folds
    sums: Array  # of the rows' shares, as cells by folds by factors

    def fits(self, positions: Array) -> Iterator[tuple[Array, Array]]:
        """For each width, the cells' weights at ``positions``, and the curves without each fold."""
        other_counts = self.counts.sum(axis=1)[:, None] - self.counts
        other_sums = self.sums.sum(axis=1)[:, None] - self.sums
        distances = cdist(positions, self.positions, "sqeuclidean")
        for width in _WIDTHS:
            weights = np.exp((-distances / (2 * width**2)).clip(-30))
            mass = (weights @ other_counts).clip(1e-300)
            yield weights, np.tensordot(weights, other_sums, 1) / mass[:, :, None]

    def cross_validate(self) -> tuple[Array, Array]:
        """The index of each factor's best width, and each cell's squared errors at that width."""
        losses = []
        errors_by_width = []
        for _, without_fold in self.fits(self.positions):
            squared_errors = (self.sums - self.counts[:, :, None] * without_fold) ** 2
            losses.append(np.tensordot(1 / self.counts.clip(1), squared_errors))
            errors_by_width.append(squared_errors.sum(axis=1))
        best = np.argmin(losses, axis=0)
        return best, np.take_along_axis(np.array(errors_by_width), best[None, None], 0)[0]

    def smooth(self, positions: Array, squared_errors: Array, doubts: Array) -> _Smoothed:
        """The curves at ``positions`` for every width, which is the first axis of each field.

        ``doubts`` has the moves of each cell's mean shares, as `Unmixing.doubts` gives them.
        """
        n_folds = self.counts.shape[1]
        sizes = self.counts.sum(axis=1)
        totals = self.sums.sum(axis=1)
        doubts_of_totals = doubts * sizes[:, None]
        by_width = []
        for weights, without_fold in self.fits(positions):
            mass = (weights @ sizes)[:, None]
            weights /= mass
            smoothed = _Smoothed(
                mass=mass,
                value=weights @ totals,
                jackknife_variance=without_fold.var(axis=1) * (n_folds - 1),
                squared_weights=(weights**2 @ sizes)[:, None],
                row_variance=weights @ squared_errors,
                topic_variance=((weights @ doubts_of_totals) ** 2).sum(axis=0),
            )
            by_width.append(smoothed)
        return _Smoothed(*map(np.array, zip(*by_width, strict=True)))


def _deal_into_folds(groups: Array, cells: Array, clusters: Array | None) -> tuple[Array, Array]:
    """Each row's fold, and whether each group is lone: made of a single row or cluster."""
    group_sizes = np.bincount(groups)
    folds = np.zeros(len(groups), np.int64)
    is_lone = np.zeros(len(group_sizes), bool)
    shuffled = np.random.default_rng(0).permutation(len(groups))
    order = shuffled[np.argsort(cells[shuffled], kind="stable")]
    for group, rows in enumerate(np.split(order, group_sizes.cumsum()[:-1])):
        units = pd.factorize(rows if clusters is None else clusters[rows])[0]
        is_lone[group] = not units.any()
        if is_lone[group]:  # one cluster gives no errors, but its rows can still choose a width
            units = np.arange(len(rows))
        folds[rows] = units % _FOLDS
    return folds, is_lone


class Curves:
    """A curve for each factor and group. Each period, and each point, rests on ``fewest`` rows.

    The rows are summed in cells: those of one group that are nearest to the same point. A period
    is a run of a group's cells along the first number or date.
    """

    def __init__(
        self,
        unmixing: Unmixing,
        is_kept: Array,
        frame: pd.DataFrame,
        clusters: Array | None,
        fewest: int = 1,
    ) -> None:
        self._unmixing = unmixing
        self._fewest = fewest
        self._scales = {name: Scale(frame[name]) for name in frame if is_curve(frame[name])}
        self._along = next(iter(self._scales))
        self._group_by = list(frame.columns.drop(self._scales))
        self._group_keys = self._keys_of(frame).unique()

        groups = self._group_keys.get_indexer(self._keys_of(frame))
        positions = self._positions_of(frame)
        cells = self._cells_of(frame, groups)
        n_cells = int(cells.max()) + 1
        n_factors = unmixing.matrix.shape[1]
        require_memory(16 * _FOLDS * n_cells * n_factors, "These curves", "Use fewer groups.")
        self._cell_groups = pd.Series(groups).groupby(cells).first().to_numpy()
        self._cell_positions = pd.DataFrame(positions).groupby(cells).mean().to_numpy()

        folds, self._is_lone = _deal_into_folds(groups, cells, clusters)
        slots = cells * _FOLDS + folds
        self._counts = np.bincount(slots, minlength=n_cells * _FOLDS).reshape(n_cells, _FOLDS)

        self._cell_periods = self._periods_of_cells()
        periods = self._cell_periods[cells]
        self._periods = frame[self._along].groupby(periods).agg(["min", "max", "size"])
        self._periods["group"] = pd.Series(groups).groupby(periods).first()
        self._sums, self._period_frequencies = self._sum_rows(is_kept, slots, periods)

    def _keys_of(self, frame: pd.DataFrame) -> pd.Index:
        """The key of each line's group. A leading 0 makes one group where nothing else groups."""
        columns = [frame[name] for name in self._group_by]
        return pd.MultiIndex.from_arrays([np.zeros(len(frame)), *columns])

    def _positions_of(self, frame: pd.DataFrame) -> Array:
        """Each line's position on the scale of each number or date."""
        return np.column_stack([scale(frame[name]) for name, scale in self._scales.items()])

    def _cells_of(self, frame: pd.DataFrame, groups: Array) -> Array:
        """Each row's cell. The cells are numbered by group, and then by their points."""
        cells = groups
        for name in self._scales:
            nearest = nearest_points(frame, name)
            cells = np.unique(cells * (nearest.max() + 1) + nearest, return_inverse=True)[1]
        return cells

    def _periods_of_cells(self) -> Array:
        """Each cell's period.

        A period ends once it has its width and its rows, if enough rows are left for another.
        """
        starts_period = np.zeros(len(self._cell_groups), bool)
        for group in range(len(self._group_keys)):
            cells = np.flatnonzero(self._cell_groups == group)
            sizes = self._counts[cells].sum(axis=1)
            rows_left = sizes[::-1].cumsum()[::-1]
            # The group opens as if a whole period had gone before it.
            start = -1.0
            n_rows = self._fewest
            for cell, size, n_left in zip(cells, sizes, rows_left, strict=True):
                position = self._cell_positions[cell, 0]
                if position - start >= 1 / _MOST_PERIODS and min(n_rows, n_left) >= self._fewest:
                    starts_period[cell] = True
                    start = position
                    n_rows = 0
                n_rows += size
        return starts_period.cumsum() - 1

    def _sum_rows(self, is_kept: Array, slots: Array, periods: Array) -> tuple[Array, csr_array]:
        """The sums of the rows' shares by cell and fold, and their mean frequencies by period."""
        n_columns, n_factors = self._unmixing.matrix.shape
        period_sizes = self._periods["size"].to_numpy()
        sums = np.zeros((self._counts.size, n_factors))
        means = csr_array((len(period_sizes), n_columns))
        for rows, frequencies in self._unmixing.frequencies(is_kept):
            np.add.at(sums, slots[rows], frequencies @ self._unmixing.matrix)
            n_rows = frequencies.shape[0]
            entries = (1 / period_sizes[periods[rows]], (periods[rows], np.arange(n_rows)))
            means += csr_array(entries, (len(period_sizes), n_rows)) @ frequencies
        return sums.reshape(*self._counts.shape, n_factors), means

    def _lines_by_group(self, grid: pd.DataFrame) -> Iterator[tuple[int, Array]]:
        """Each group of ``grid`` that has rows, with the numbers of its lines."""
        groups = self._group_keys.get_indexer(self._keys_of(grid))
        for group in np.unique(groups[groups >= 0]):
            yield group, np.flatnonzero(groups == group)

    def period_numbers(self, grid: pd.DataFrame) -> Array:
        """For each line, the last period to start by its value; -1 for a group without rows."""
        numbers = np.full(len(grid), -1)
        values = as_numbers(grid[self._along])
        for group, lines in self._lines_by_group(grid):
            starts = self._periods["min"][self._periods.group == group]
            within_group = np.searchsorted(as_numbers(starts)[1:], values[lines], "right")
            numbers[lines] = starts.index[within_group]
        return numbers

    def periods(self, numbers: Array | None = None) -> dict[str, Array]:
        """The first and last values of these periods or of all, and their mean shares."""
        means = pd.DataFrame(
            nearest_shares(
                self._period_frequencies @ self._unmixing.matrix, self._unmixing.is_whole
            )
        )
        tables = (self._periods[["min"]], self._periods[["max"]], means)
        return {
            name: table.reindex(numbers).to_numpy()
            for name, table in zip(PERIOD_COLUMNS, tables, strict=True)
        }

    def shares(self, grid: pd.DataFrame, level: float) -> dict[str, Array]:
        """The mean shares and their intervals at each line of ``grid``, whose groups have rows."""
        results = np.zeros((4, len(grid), self._sums.shape[2]))
        positions = self._positions_of(grid)
        doubts = self._unmixing.doubts(self._period_frequencies)
        for group, lines in self._lines_by_group(grid):
            results[:, lines] = self._estimate(group, positions[lines], doubts)
        values, variances, freedom, heaviest = results
        leaks = self._unmixing.leaks(heaviest.max(axis=1), np.ones(len(grid)))
        return Estimates(values, variances, freedom, leaks).as_shares(
            0, level, self._unmixing.is_whole
        )

    def _estimate(self, group: int, positions: Array, period_doubts: Array) -> Any:
        """A group's curves at ``positions``, each at its best width.

        Returns their values, their variances, the degrees of freedom of those, and the most weight
        that a single row can have. Each is points by factors.
        """
        members = np.flatnonzero(self._cell_groups == group)
        n_folds = int(self._counts[members].any(axis=0).sum())
        cells = _GroupCells(
            self._cell_positions[members],
            self._counts[members, :n_folds],
            self._sums[members, :n_folds],
        )
        best, squared_errors = cells.cross_validate()
        doubts = period_doubts[:, self._cell_periods[members]]
        smoothed = cells.smooth(positions, squared_errors, doubts)
        narrowest = np.sum(smoothed.mass[1:] >= self._fewest, axis=0)  # that rests on enough rows

        def at_best_width(by_width: Array, steps: int = 0) -> Array:
            return np.take_along_axis(by_width, (best + steps).clip(0, narrowest)[None], 0)[0]

        # Smoothing flattens peaks and ends, so errors are those of a sharper curve, and include
        # the gap to it. A few rows may be alike by chance, so their neighbours set a floor.
        values = at_best_width(smoothed.value)
        row_variances = at_best_width(smoothed.row_variance, _EIGHTFOLD)
        floor = row_variances * at_best_width(smoothed.squared_weights, _HALF)
        variances = np.maximum(at_best_width(smoothed.jackknife_variance, _HALF), floor)
        variances += at_best_width(smoothed.topic_variance)
        if self._is_lone[group]:
            variances[:] = np.nan
        else:
            variances += (at_best_width(smoothed.value, _HALF) - values) ** 2
        freedom = max(1, n_folds - 1)
        return np.broadcast_arrays(values, variances, freedom, 1 / at_best_width(smoothed.mass))
