"""Mean shares along numbers or dates, as smooth as each factor's own rows allow.

A curve is a mean with Gaussian weights, so it cannot overshoot the rows or peak away from them.
The rows, or their clusters, are dealt into folds. Leaving out each in turn chooses the width of
the weights, and gives the jackknife's errors.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from dpfm._results.estimates import Estimates
from dpfm._results.unmixing import Unmixing
from dpfm._utils.limits import require_memory
from dpfm._utils.native import Array

PERIOD_COLUMNS = ("period_start", "period_end", "period_mean")
_MOST_STEPS = 12  # a number or a date with no more values than this is shown as groups
_MOST_POINTS, _MOST_CELLS, _MOST_PERIODS = 256, 1024, 50
_FOLDS = 20
_WIDTHS = 2 ** (-np.arange(20) / 2)  # from the whole range to a third of a step between points
_HALF, _EIGHTFOLD = 2, -6  # the steps along that list to half a width, and to eight times it


def is_curve(column: pd.Series) -> bool:
    return not isinstance(column.dtype, pd.CategoricalDtype) and column.nunique() > _MOST_STEPS


def as_numbers(values: Any) -> Array:
    """Dates as seconds."""
    values = np.asarray(values)
    if values.dtype.kind == "M":
        return (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return values.astype(float)


class Scale:
    """Places from 0 to 1, half by value and half by rank.

    Neither a long tail nor a crowded stretch can then squeeze the rest into a few points.
    """

    def __init__(self, column: Any) -> None:
        self._values, counts = np.unique(np.asarray(column), return_counts=True)
        self._numbers, ranks = as_numbers(self._values), counts.cumsum() - counts / 2
        self._places = sum((own - own[0]) / np.ptp(own) for own in (self._numbers, ranks)) / 2

    def __call__(self, values: Any) -> Array:
        return np.interp(as_numbers(values), self._numbers, self._places)

    def points(self, most: int) -> Array:
        """All the values, or some at even steps."""
        if len(self._values) <= most:
            return self._values
        return self._values[np.unique(np.searchsorted(self._places, np.linspace(0, 1, most)))]


def points(frame: pd.DataFrame, name: str) -> Array:
    n_curves = sum(is_curve(frame[own]) for own in frame)
    return Scale(frame[name]).points(min(_MOST_POINTS, round(_MOST_CELLS ** (1 / n_curves))))


class Curves:
    """One for each factor and group. Each period, and each point, rests on ``fewest`` rows.

    The rows are summed in cells: those of one group that are nearest to the same point.
    """

    def __init__(
        self,
        unmixing: Unmixing,
        is_kept: Array,
        frame: pd.DataFrame,
        clusters: Array | None,
        fewest: int = 1,
    ) -> None:
        self._unmixing, self._fewest = unmixing, fewest
        self._scales = {name: Scale(frame[name]) for name in frame if is_curve(frame[name])}
        self._by, self._along = list(frame.columns.drop(self._scales)), next(iter(self._scales))
        self._keys = self._keys_of(frame).unique()
        groups, places = self._keys.get_indexer(self._keys_of(frame)), self._places_of(frame)
        cells = groups
        for (name, scale), own in zip(self._scales.items(), places.T, strict=True):
            marks = scale(points(frame, name))
            nearest = np.searchsorted((marks[1:] + marks[:-1]) / 2, own)
            cells = np.unique(cells * len(marks) + nearest, return_inverse=True)[1]
        n_cells, (n_columns, n_factors) = int(cells.max()) + 1, unmixing.matrix.shape
        require_memory(16 * _FOLDS * n_cells * n_factors, "These curves", "Use fewer groups.")
        self._groups = pd.Series(groups).groupby(cells).first().to_numpy()
        self._places = pd.DataFrame(places).groupby(cells).mean().to_numpy()

        folds, self._is_lone = np.zeros(len(frame), np.int64), np.zeros(len(self._keys), bool)
        shuffled = np.random.default_rng(0).permutation(len(frame))
        order = shuffled[np.argsort(cells[shuffled], kind="stable")]
        for group, own in enumerate(np.split(order, np.bincount(groups).cumsum()[:-1])):
            units = pd.factorize(own if clusters is None else clusters[own])[0]
            # One cluster gives no errors, but its rows can still choose a width.
            folds[own] = (units if units.any() else np.arange(len(own))) % _FOLDS
            self._is_lone[group] = not units.any()
        slots = cells * _FOLDS + folds
        self._counts = np.bincount(slots, minlength=n_cells * _FOLDS).reshape(n_cells, _FOLDS)

        self._cell_periods = self._periods_of_cells()
        periods = self._cell_periods[cells]
        self._periods = frame[self._along].groupby(periods).agg(["min", "max", "size"])
        self._periods["group"] = pd.Series(groups).groupby(periods).first()
        sums, sizes = np.zeros((n_cells * _FOLDS, n_factors)), self._periods["size"].to_numpy()
        means = csr_array((len(sizes), n_columns))
        for rows, frequencies in unmixing.frequencies(is_kept):
            np.add.at(sums, slots[rows], frequencies @ unmixing.matrix)
            entries = 1 / sizes[periods[rows]], (periods[rows], np.arange(frequencies.shape[0]))
            means += csr_array(entries, (len(sizes), frequencies.shape[0])) @ frequencies
        self._sums, self._frequencies = sums.reshape(n_cells, _FOLDS, n_factors), means

    def _keys_of(self, frame: pd.DataFrame) -> pd.Index:
        return pd.MultiIndex.from_arrays([np.zeros(len(frame)), *(frame[own] for own in self._by)])

    def _places_of(self, frame: pd.DataFrame) -> Array:
        return np.column_stack([scale(frame[name]) for name, scale in self._scales.items()])

    def _periods_of_cells(self) -> Array:
        """A period ends once it has its width and its rows, if enough are left for another."""
        is_first = np.zeros(len(self._groups), bool)
        for group in range(len(self._keys)):
            cells = np.flatnonzero(self._groups == group)
            start, n_rows, sizes = -1.0, self._fewest, self._counts[cells].sum(axis=1)
            for cell, size, left in zip(cells, sizes, sizes[::-1].cumsum()[::-1], strict=True):
                place = self._places[cell, 0]
                if place - start >= 1 / _MOST_PERIODS and min(n_rows, left) >= self._fewest:
                    is_first[cell], start, n_rows = True, place, 0
                n_rows += size
        return is_first.cumsum() - 1

    def _split(self, grid: pd.DataFrame) -> Iterator[tuple[int, Array]]:
        groups = self._keys.get_indexer(self._keys_of(grid))
        return ((own, np.flatnonzero(groups == own)) for own in np.unique(groups[groups >= 0]))

    def period_numbers(self, grid: pd.DataFrame) -> Array:
        """Of the last period to start by each line; -1 for a group without rows."""
        found, wanted = np.full(len(grid), -1), as_numbers(grid[self._along])
        for group, lines in self._split(grid):
            starts = self._periods["min"][self._periods.group == group]
            places = np.searchsorted(as_numbers(starts)[1:], wanted[lines], "right")
            found[lines] = starts.index[places]
        return found

    def periods(self, numbers: Array | None = None) -> dict[str, Array]:
        """The first and last values of these periods or of all, and their mean shares."""
        means = pd.DataFrame(self._frequencies @ self._unmixing.matrix).clip(0, 1)
        parts = self._periods[["min"]], self._periods[["max"]], means
        return {
            name: own.reindex(numbers).to_numpy()
            for name, own in zip(PERIOD_COLUMNS, parts, strict=True)
        }

    def shares(self, grid: pd.DataFrame, level: float) -> dict[str, Array]:
        """At each line of ``grid``, whose groups all have rows."""
        found, places = np.zeros((4, len(grid), self._sums.shape[2])), self._places_of(grid)
        doubts = self._unmixing.doubts(self._frequencies)
        for group, lines in self._split(grid):
            found[:, lines] = self._smooth(group, places[lines], doubts)
        values, variances, freedom, heaviest = found
        leaks = self._unmixing.leaks(heaviest.max(axis=1), np.ones(len(grid)))
        return Estimates(values, variances, freedom, leaks).as_shares(0, level)

    def _smooth(self, group: int, places: Array, doubts: Array) -> Any:
        cells = np.flatnonzero(self._groups == group)
        n_folds = int(self._counts[cells].any(axis=0).sum())
        counts, sums = self._counts[cells, :n_folds], self._sums[cells, :n_folds]
        sizes, totals = counts.sum(axis=1), sums.sum(axis=1)
        other_sizes, other_totals = sizes[:, None] - counts, totals[:, None] - sums

        def fits(at: Array) -> Iterator[tuple[Array, Array]]:
            """For each width, the cells' weights, and the curves without each fold."""
            distances = cdist(at, self._places[cells], "sqeuclidean")
            for width in _WIDTHS:
                weights = np.exp((-distances / (2 * width**2)).clip(-30))
                mass = (weights @ other_sizes).clip(1e-300)
                yield weights, np.tensordot(weights, other_totals, 1) / mass[:, :, None]

        losses, noises, ladder = [], [], []
        for _, without in fits(self._places[cells]):
            misses = (sums - counts[:, :, None] * without) ** 2
            losses.append(np.tensordot(1 / counts.clip(1), misses))
            noises.append(misses.sum(axis=1))
        best = np.argmin(losses, axis=0)
        noise = np.take_along_axis(np.array(noises), best[None, None], 0)[0]
        doubts = doubts[:, self._cell_periods[cells]] * sizes[:, None]
        for weights, without in fits(places):
            mass = (weights @ sizes)[:, None]
            weights /= mass
            own = {
                "mass": mass,
                "value": weights @ totals,
                "jackknife": without.var(axis=1) * (n_folds - 1),
                "squares": (weights**2 @ sizes)[:, None],
                "noise": weights @ noise,
                "doubt": ((weights @ doubts) ** 2).sum(axis=0),
            }
            ladder.append(own)
        narrowest = np.sum([own["mass"] >= self._fewest for own in ladder[1:]], axis=0)

        def chosen(name: str, steps: int = 0) -> Array:
            parts = np.array([own[name] for own in ladder])
            return np.take_along_axis(parts, (best + steps).clip(0, narrowest)[None], 0)[0]

        # Smoothing flattens peaks and ends, so errors are those of a sharper curve, and include
        # the gap to it. A few rows may be alike by chance, so their neighbours set a floor.
        floor = chosen("noise", _EIGHTFOLD) * chosen("squares", _HALF)
        variances = np.maximum(chosen("jackknife", _HALF), floor) + chosen("doubt")
        gaps = chosen("value", _HALF) - chosen("value")
        variances += np.nan if self._is_lone[group] else gaps**2
        freedom = max(1, n_folds - 1)
        return np.broadcast_arrays(chosen("value"), variances, freedom, 1 / chosen("mass"))
