"""What the report says of covariates: means over many rows, and nothing of any one."""

from typing import Any

import numpy as np
import pandas as pd

from dpfm._evaluate.prediction import Predictor
from dpfm._support.arrays import Array
from dpfm._support.notes import listed, note
from dpfm._tools.effects.attribution import Attribution
from dpfm._tools.effects.covariates import as_labels
from dpfm._tools.effects.curves import Scale, as_numbers, is_curve
from dpfm._tools.effects.study import Study
from dpfm._tools.effects.tables import by_place, group_design
from dpfm._tools.effects.unmixing import Unmixing
from dpfm._tools.show.report import ShownRows
from dpfm._tools.show.wordings import add_wordings

_FEWEST_ROWS = 10  # behind each number that is shown; the passages of a text count as one
_MOST_GROUPS = 30
_MOST_POINTS = 100
_LEVEL = 0.95  # of the intervals
_DAY = 86400  # seconds


def summarise(
    predictor: Predictor,
    X: Any,
    by: Any,
    covariates: Any,
    cluster: Any,
    shown: ShownRows | None = None,
) -> list[dict[str, Any]]:
    """The report's comparison for each covariate of ``by``, or else for each that allows one.

    ``shown`` has the rows of ``X``, if the report has read them already.
    """
    if by is None and covariates is None:
        if cluster is not None:
            raise ValueError(
                "A cluster applies only to a comparison. Name covariates to compare by."
            )
        return []
    if X is None:
        raise ValueError("Covariates can be shown only if the data are given.")
    posterior = predictor.posterior
    study = Study(posterior, X, covariates, by, None, cluster)
    names = list(study.frame)
    if by is None:
        row_title = getattr(getattr(X, "row_names", None), "name", None)
        keys = [cluster if isinstance(cluster, str) else None, row_title]
        names = [name for name in names if name not in keys and not _names_rows(study.frame[name])]
    # Above a layer with one active factor, no share can differ.
    n_varying_layers = np.cumprod([layer.active.sum() > 1 for layer in posterior.layers]).sum()
    of_topics = study.unmixing(0)
    unmixings = [of_topics, *map(of_topics.for_layer, range(1, n_varying_layers))]
    comparisons = {}
    for name in names:
        comparison = _compare(study, name, unmixings)
        if comparison is not None:
            comparisons[name] = comparison | {"name": name}
    if skipped := [name for name in study.frame if name not in comparisons]:
        message = (
            f"The report cannot compare by {listed(skipped, 8)}: it needs two groups of "
            f"{_FEWEST_ROWS} rows, or a number or a date, and not the rows' names."
        )
        if study.texts is not None:  # the covariate may well be sound, so the rest is written
            note(f"{message} The passages of a text count as one row.")
        elif by is not None or not comparisons:
            raise ValueError(message)
        else:
            note(message)
    if comparisons:
        explained = None if shown is None else shown.explained
        attribution = Attribution(predictor, study.corpus.parts(), explained)
        add_wordings(comparisons, study, attribution, _FEWEST_ROWS)
    return list(comparisons.values())


def _names_rows(column: pd.Series) -> bool:
    """Whether the column is taken for identifiers: whole numbers that never repeat."""
    known = column.dropna()
    return known.dtype.kind == "f" and known.is_unique and bool((known % 1 == 0).all())


def _compare(study: Study, name: str, unmixings: list[Unmixing]) -> dict[str, Any] | None:
    """The comparison by one covariate, or None if it has too few rows, groups or values."""
    column = study.frame[name]
    if column.count() < 2 * _FEWEST_ROWS:
        return None
    column = column[study.usable([name], unmixings[0])]
    if is_curve(column):
        return _compare_along(study, column, unmixings)
    return _compare_groups(study, column, unmixings)


def _texts(study: Study, column: pd.Series) -> pd.Series:
    """The text of each of these rows. Rows that are not passages are each a text of their own."""
    numbers = np.arange(len(study.frame)) if study.texts is None else study.texts
    return pd.Series(numbers, study.frame.index)[column.index]


def _by_factor(unmixing: Unmixing, values: Array) -> dict[int, Any]:
    """Each factor's values as lists, from an array whose last axis is the factors."""
    rounded = values.round(5).astype(object)
    rounded[np.isnan(values)] = None  # JSON has no NaN
    return dict(zip(unmixing.factors.tolist(), rounded.T.tolist(), strict=True))


def _intervals_by_factor(unmixing: Unmixing, shares: dict[str, Array]) -> dict[int, Any]:
    """Each factor's lines of [estimate, lower, upper]."""
    return _by_factor(unmixing, np.array([shares["estimate"], shares["lower"], shares["upper"]]))


def _compare_groups(
    study: Study, column: pd.Series, unmixings: list[Unmixing]
) -> dict[str, Any] | None:
    """The mean shares of the largest groups, or None if fewer than two are large enough."""
    pairs = pd.DataFrame({"group": column, "text": _texts(study, column)})
    sizes = pairs.drop_duplicates().group.value_counts()
    large = sizes[sizes >= _FEWEST_ROWS].head(_MOST_GROUPS)
    if len(large) < 2:
        return None
    groups = large.index.to_series().sort_values()
    design = group_design(column[column.isin(large.index)].astype("category").to_frame())
    contrasts = design.evaluate(by_place(groups.to_frame()))
    layers = []
    for unmixing in unmixings:
        shares = study.regress(design, unmixing, contrasts).shares(_LEVEL)
        layers.append(_intervals_by_factor(unmixing, shares))
    return {
        "rows": len(design.frame),
        "hidden": int((sizes > 0).sum()) - len(large),
        "labels": as_labels(groups),
        "layers": layers,
    }


def _points(column: pd.Series) -> pd.Series:
    """Means of neighbouring values, spaced so that no single row's value can be worked out."""
    ordered = np.sort(as_numbers(column))
    windows = np.lib.stride_tricks.sliding_window_view(ordered, _FEWEST_ROWS)
    means = np.append(windows[:: _FEWEST_ROWS // 2].mean(axis=1), windows[-1].mean())
    is_date = column.dtype.kind == "M"
    if is_date and not (ordered % _DAY).any():
        means = (means / _DAY).round() * _DAY
    elif is_date or not (ordered % 1).any():
        means = means.round()
    points = Scale(means).points(_MOST_POINTS) if np.ptp(means) else means[:1]
    if is_date:
        points = points.astype(np.int64).astype("datetime64[s]")
    return pd.Series(points)


def _compare_along(
    study: Study, column: pd.Series, unmixings: list[Unmixing]
) -> dict[str, Any] | None:
    """The curves of shares along a number or a date, or None if it has too few rows or values."""
    texts = _texts(study, column)
    if texts.nunique() < 2 * _FEWEST_ROWS:
        return None
    # Any more rows than the longest few texts have must come from enough texts.
    fewest_rows = int(texts.value_counts().head(_FEWEST_ROWS - 1).sum()) + 1
    points = _points(column.groupby(texts).first())
    n_points = len(points)
    if n_points < 2:
        return None
    grid = points.to_frame(column.name)
    layers = []
    means = []
    for unmixing in unmixings:
        curves = study.curves(column.to_frame(), unmixing, fewest_rows)
        layers.append(_intervals_by_factor(unmixing, curves.shares(grid, _LEVEL)))
        starts, ends, period_means = curves.periods().values()
        means.append(_by_factor(unmixing, period_means))

    # The outermost values are single rows', so the first and last periods are left open.
    first, last = points.iloc[[0, -1]].to_numpy()
    edges = np.column_stack([starts, ends]).clip(first, last).ravel()
    points_and_edges = pd.Series(np.append(points, edges))
    positions = (as_numbers(points_and_edges) - as_numbers(first)) / np.ptp(as_numbers(points))
    labels = as_labels(points_and_edges, step=np.diff(as_numbers(points)).min())
    return {
        "rows": len(column),
        "places": positions[:n_points].round(4).tolist(),
        "labels": labels[:n_points],
        "periods": positions[n_points:].round(4).reshape(-1, 2).tolist(),
        "periodLabels": np.reshape(labels[n_points:], (-1, 2)).tolist(),
        "layers": layers,
        "means": means,
    }
