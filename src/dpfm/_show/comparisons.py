"""What the report says of covariates: means over many rows, and nothing of any one."""

from typing import Any

import numpy as np
import pandas as pd

from dpfm._posterior import Posterior
from dpfm._results.curves import Scale, as_numbers, is_curve
from dpfm._results.effects import by_place, group_design
from dpfm._results.study import Study
from dpfm._results.unmixing import Unmixing
from dpfm._show.effect_figures import as_labels
from dpfm._utils.native import Array
from dpfm._utils.notes import listed, note

_FEWEST_ROWS = 10  # behind each number that is shown
_MOST_GROUPS, _MOST_POINTS = 30, 100


def summarise(
    posterior: Posterior, X: Any, by: Any, covariates: Any, cluster: Any
) -> list[dict[str, Any]]:
    if by is None and covariates is None:
        if cluster is not None:
            raise ValueError(
                "A cluster applies only to a comparison. Name covariates to compare by."
            )
        return []
    if X is None:
        raise ValueError("Covariates can be shown only if the data are given.")
    study = Study(posterior, X, covariates, by, None, cluster)
    names = list(study.frame)
    if by is None:
        row_title = getattr(getattr(X, "row_names", None), "name", None)
        keys = [cluster if isinstance(cluster, str) else None, row_title]
        names = [name for name in names if name not in keys and not _names_rows(study.frame[name])]
    # Above a layer with one active factor, no share can differ.
    varied = np.cumprod([layer.active.sum() > 1 for layer in posterior.layers]).sum()
    unmixings = [study.unmixing(layer) for layer in range(max(1, varied))]
    found = {name: _compare(study, name, unmixings) for name in names}
    shown = [own for own in found.values() if own]
    if skipped := [name for name in study.frame if not found.get(name)]:
        message = (
            f"The report cannot compare by {listed(skipped, 8)}: it needs two groups of "
            f"{_FEWEST_ROWS} rows, or a number or a date, and not the rows' names."
        )
        if by is not None or not shown:
            raise ValueError(message)
        note(message)
    return shown


def _names_rows(column: pd.Series) -> bool:
    """Whole numbers that never repeat are taken for identifiers."""
    known = column.dropna()
    return known.dtype.kind == "f" and known.is_unique and bool((known % 1 == 0).all())


def _compare(study: Study, name: str, unmixings: list[Unmixing]) -> dict[str, Any] | None:
    column = study.frame[name]
    if column.count() < 2 * _FEWEST_ROWS:
        return None
    column = column[study.usable([name], unmixings[0])]
    found = (_along if is_curve(column) else _by_group)(study, column, unmixings)
    return found and found | {"name": name}


def _by_factor(unmixing: Unmixing, values: Array) -> dict[int, Any]:
    """``values`` has the factors last. JSON has no NaN."""
    plain = values.round(5).astype(object)
    plain[np.isnan(values)] = None
    return dict(zip(unmixing.factors.tolist(), plain.T.tolist(), strict=True))


def _lines(unmixing: Unmixing, found: dict[str, Array]) -> dict[int, Any]:
    return _by_factor(unmixing, np.array([found[own] for own in ("estimate", "lower", "upper")]))


def _by_group(study: Study, column: pd.Series, unmixings: list[Unmixing]) -> dict[str, Any] | None:
    sizes = column.value_counts()
    large = sizes[sizes >= _FEWEST_ROWS].head(_MOST_GROUPS)
    if len(large) < 2:
        return None
    values = large.index.to_series().sort_values()
    design = group_design(column[column.isin(large.index)].astype("category").to_frame())
    sums = design.evaluate(by_place(values.to_frame()))
    return {
        "rows": len(design.frame),
        "hidden": int((sizes > 0).sum()) - len(large),
        "labels": as_labels(values),
        "layers": [_lines(own, study.regress(design, own, sums).shares(0.95)) for own in unmixings],
    }


def _points(column: pd.Series) -> pd.Series:
    """Means of neighbouring values, spaced so that no single row's value can be worked out."""
    ordered = np.sort(as_numbers(column))
    windows = np.lib.stride_tricks.sliding_window_view(ordered, _FEWEST_ROWS)
    means = np.append(windows[:: _FEWEST_ROWS // 2].mean(axis=1), windows[-1].mean())
    is_date = column.dtype.kind == "M"
    unit = 86400 if is_date and not (ordered % 86400).any() else 1
    if is_date or not (ordered % 1).any():
        means = (means / unit).round() * unit
    means = Scale(means).points(_MOST_POINTS) if np.ptp(means) else means[:1]
    return pd.Series(means.astype(np.int64).astype("datetime64[s]") if is_date else means)


def _along(study: Study, column: pd.Series, unmixings: list[Unmixing]) -> dict[str, Any] | None:
    if len(column) < 2 * _FEWEST_ROWS or len(points := _points(column)) < 2:
        return None
    layers, means, grid = [], [], points.to_frame(column.name)
    for unmixing in unmixings:
        curves = study.curves(column.to_frame(), unmixing, _FEWEST_ROWS)
        layers.append(_lines(unmixing, curves.shares(grid, 0.95)))
        starts, ends, own = curves.periods().values()
        means.append(_by_factor(unmixing, own))
    # The outermost values are single rows', so the first and last periods are left open.
    first, last = points.iloc[[0, -1]].to_numpy()
    edges = np.column_stack([starts, ends]).clip(first, last).ravel()
    values = pd.Series(np.append(points, edges))
    places = (as_numbers(values) - as_numbers(first)) / np.ptp(as_numbers(points))
    labels, size = as_labels(values, np.diff(as_numbers(points)).min()), len(points)
    return {
        "rows": len(column),
        "places": places[:size].round(4).tolist(),
        "labels": labels[:size],
        "periods": places[size:].round(4).reshape(-1, 2).tolist(),
        "periodLabels": np.reshape(labels[size:], (-1, 2)).tolist(),
        "layers": layers,
        "means": means,
    }
