"""How the factors' shares differ with covariates: effects, and expected shares."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpfm._evaluate import stability
from dpfm._model.posterior import Posterior
from dpfm._rows.column_types import typed
from dpfm._rows.matching import as_text, group_key
from dpfm._support.arrays import Array
from dpfm._support.limits import require_memory
from dpfm._support.notes import listed, note, quoted
from dpfm._tools.effects import curves
from dpfm._tools.effects.curves import PERIOD_COLUMNS, is_curve
from dpfm._tools.effects.design import Design, Formula
from dpfm._tools.effects.estimates import checked_level
from dpfm._tools.effects.gaps import beyond_and_in_gaps
from dpfm._tools.effects.study import Study

_FORMULA_POINTS = 50
_AVERAGED_ROWS = 5000
RESULTS = ("factor", "name", "estimate", "std_error", "lower", "upper", *PERIOD_COLUMNS)


def effects(
    posterior: Posterior,
    X: Any,
    formula: str,
    covariates: Any,
    layer: int,
    level: Any,
    cluster: Any,
) -> pd.DataFrame:
    """The table that `BaseDPFM.effects` describes."""
    study = Study(posterior, X, covariates, None, "" if formula is None else formula, cluster)
    level = checked_level(level)
    unmixing = study.unmixing(layer)
    frame = study.frame[study.usable(list(study.frame), unmixing)]
    for name in frame:
        if frame[name].nunique() < 2:
            raise ValueError(f"The covariate {quoted(name)} is the same in every usable row.")
    assert study.formula is not None
    design = Design(study.formula, frame)
    design.require_distinct_terms()
    is_shown = np.array(design.terms) != "Intercept"
    results = study.regress(design, unmixing, np.eye(len(is_shown))[is_shown]).effects(level)
    terms = pd.DataFrame({"term": design.terms})[is_shown]
    table = _table(study, design.frame, layer, level, terms, results)
    scores = stability.across_chains(posterior, layer)
    is_stable = None if scores is None else scores[table.factor] >= stability.STABLE
    table["stable"] = pd.Series(is_stable, table.index, "boolean")
    table.attrs["comparisons"] = design.comparisons()
    return table


def expected_shares(
    posterior: Posterior,
    X: Any,
    by: str | Sequence[str] | pd.Series,
    formula: str | None,
    covariates: Any,
    layer: int,
    level: Any,
    cluster: Any,
    given_values: Mapping[str, Any] | None,
) -> pd.DataFrame:
    """The table that `BaseDPFM.expected_shares` describes. ``given_values`` is its ``at``."""
    study = Study(posterior, X, covariates, () if by is None else by, formula, cluster)
    level = checked_level(level)
    given_values = _checked_values(given_values, study.by)
    unmixing = study.unmixing(layer)
    frame = study.frame[study.usable(list(study.frame), unmixing)]
    design = None
    if study.formula is not None:
        design = Design(study.formula, frame)
        design.require_own_values()
        frame = design.frame
    shown = frame[study.by]
    along = [name for name in study.by if is_curve(shown[name])]
    if design is None:
        _require_few_groups(shown.drop(columns=along))
    grid = _grid(shown, given_values, design is not None, len(unmixing.factors))
    if design is None and not along:
        design = group_design(shown)
    is_blank = np.zeros(len(grid), bool)
    if design is None:
        is_beyond, is_blank = beyond_and_in_gaps(shown, grid, along, study.clusters_of(shown))
        is_known = ~is_beyond
    else:
        contrasts = _margins(design, grid if study.formula else by_place(grid))
        is_known = design.can_estimate(contrasts)
    grid, is_blank = grid[is_known], is_blank[is_known]
    if is_blank.all():
        raise ValueError(f"The data do not determine the shares by {listed(study.by)}.")
    results = {}
    if design is not None:
        results = study.regress(design, unmixing, contrasts[is_known]).shares(level)
    if along:
        smooth = study.curves(shown, unmixing)
        if design is None:
            results = smooth.shares(grid, level)
        if len(along) == 1:
            results |= smooth.periods(smooth.period_numbers(grid))
    table = _table(study, frame, layer, level, _as_lines(grid), results)
    # The lines of a gap stay, so that any plot of the table breaks its curve there.
    table[list(results)] = table[list(results)][~np.tile(is_blank, len(unmixing.factors))]
    return table


def group_design(frame: pd.DataFrame) -> Design:
    """The design with a mean for each combination of groups.

    Columns go by their places, since a name from a file must not become part of a formula.
    """
    renamed = by_place(frame)
    formula = " * ".join(f"C({name})" for name in renamed)
    return Design(Formula(formula, ()), renamed)


def by_place(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with its columns named x0, x1 and so on."""
    return frame.set_axis([f"x{place}" for place in range(frame.shape[1])], axis=1)


def _checked_values(given: Any, names: list[str]) -> Mapping[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not set(given) <= set(names):
        raise ValueError(f"at must be a dict of values for some of {listed(names)}; got {given!r}.")
    return given


def _require_few_groups(frame: pd.DataFrame) -> None:
    for name, n_groups in frame.nunique().items():
        if n_groups > len(frame) / 2:
            raise ValueError(
                f"The covariate {quoted(name)} has {n_groups:,} groups in {len(frame):,} rows, "
                "which are too many to compare."
            )


def _table(
    study: Study,
    frame: pd.DataFrame,
    layer: int,
    level: float,
    lines: pd.DataFrame,
    results: dict[str, Array],
) -> pd.DataFrame:
    """Each active factor with each of ``lines``, and then the ``results``, as lines by factors.

    ``frame`` has the covariates of the rows that were used.
    """
    is_lone = np.isnan(results["std_error"]).any(axis=1)
    if is_lone.any():
        unit = "row" if study.clusters_of(frame) is None else "cluster"
        names = (", ".join(map(str, line)) for line in lines[is_lone].to_numpy())
        note(
            f"There is no interval or test for {listed(names, 6)}: a single {unit} decides "
            f"the estimate, so nothing shows how much it varies from {unit} to {unit}."
        )
    factors = np.flatnonzero(study.posterior.layers[layer].active)
    heads = {"factor": factors, "name": study.posterior.factor_names(layer)[factors]}
    table = pd.DataFrame(heads).merge(lines, how="cross")
    for name, values in results.items():
        table[name] = np.broadcast_to(values, (len(lines), len(factors))).T.ravel()
    table.attrs = {"layer": int(layer), "level": level, "n_rows": len(frame)}
    return table


def _as_lines(grid: pd.DataFrame) -> pd.DataFrame:
    """The grid with whole numbers as integers, and under names that the results do not have."""
    lines = grid.rename(columns={name: f"{name}_" for name in RESULTS})
    for name in lines.select_dtypes(float):
        if ((lines[name] % 1 == 0) & (lines[name].abs() < 2**53)).all():
            lines[name] = lines[name].astype(np.int64)
    return lines


def _grid(
    frame: pd.DataFrame, given_values: Mapping[str, Any], has_formula: bool, n_factors: int
) -> pd.DataFrame:
    """Every combination of the covariates' values at which shares are to be given."""
    values = []
    for name in frame:
        if given_values.get(name) is None:
            values.append(_usual_values(frame, name, has_formula))
        else:
            values.append(_typed_values(frame[name], given_values[name], has_formula))
    n_lines = math.prod(map(len, values)) * n_factors
    require_memory(200 * n_lines, f"A table of {n_lines:,} lines", "Compare by fewer covariates.")
    return pd.MultiIndex.from_product(values, names=list(frame)).to_frame(index=False)


def _usual_values(frame: pd.DataFrame, name: str, has_formula: bool) -> pd.Series:
    """A covariate's groups, or points along it."""
    column = frame[name]
    if not is_curve(column):
        return column.drop_duplicates().sort_values()
    if has_formula:
        return _evenly_between(column.min(), column.max())
    return pd.Series(curves.points(frame, name))


def _evenly_between(first: Any, last: Any) -> pd.Series:
    if not isinstance(first, pd.Timestamp):
        return pd.Series(np.linspace(first, last, _FORMULA_POINTS))
    length = last.asm8 - first.asm8  # pandas 2 has no range of dates before 1677
    dates = pd.Series(first.asm8 + length * np.linspace(0, 1, _FORMULA_POINTS))
    is_long = length >= np.timedelta64(_FORMULA_POINTS, "D")
    return dates.dt.round("D" if is_long else "s").clip(first, last)


def _typed_values(column: pd.Series, given: Any, has_formula: bool) -> pd.Series:
    """The values that a user gave for a covariate, in that one's type.

    Only the user's own formula can say what lies beyond the data, or between their groups.
    """
    values = pd.Series(given if np.ndim(given) else [given], name=column.name)
    if isinstance(column.dtype, pd.CategoricalDtype):
        groups = {group_key(as_text(group)): group for group in column.unique()}
        values = values.map(lambda value: groups.get(group_key(as_text(value))))
        values = values.astype(column.dtype)
        are_possible = True
    else:
        values = typed(values)
        are_possible = values.dtype.kind == column.dtype.kind
        if are_possible and not has_formula:
            is_within = values.between(column.min(), column.max())
            are_possible = (is_within if is_curve(column) else values.isin(column)).all()
    if not are_possible or values.empty or values.isna().any():
        raise ValueError(f"at has {given!r} for {quoted(column.name)}, which takes no such values.")
    return values


def _margins(design: Design, grid: pd.DataFrame) -> Array:
    """For each line of the grid, the mean of the terms if every row had those values."""
    others = design.frame.drop(columns=grid.columns)
    if others.columns.empty:
        return design.evaluate(grid)
    cases = others.groupby(list(others), observed=True).size()
    if len(cases) > _AVERAGED_ROWS:
        sample = others.sample(_AVERAGED_ROWS, random_state=0)
        cases = sample.groupby(list(others), observed=True).size()
    distinct = cases.index.to_frame(index=False)
    weights = cases.to_numpy() / cases.sum()
    chunk_lines = max(1, 4 * _AVERAGED_ROWS // len(cases))
    means = []
    for begin in range(0, len(grid), chunk_lines):
        terms = design.evaluate(grid.iloc[begin : begin + chunk_lines].merge(distinct, how="cross"))
        means.append(weights @ terms.reshape(-1, len(cases), terms.shape[1]))
    return np.vstack(means)
