"""How the factors' shares differ with covariates: effects, and expected shares."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from dpfm._data.column_types import as_groups, typed
from dpfm._data.joining import in_row_order
from dpfm._data.matching import as_text, group_key
from dpfm._posterior import Posterior
from dpfm._results import decisions
from dpfm._results.covariates import covariate_names, gather
from dpfm._results.design import Design, Formula
from dpfm._results.regression import Corpus, Regression, regress
from dpfm._results.unmixing import Unmixing
from dpfm._utils.checks import real_number
from dpfm._utils.native import Array
from dpfm._utils.notes import counted, listed, note, quoted

MOST_STEPS = 12  # a number or a date with no more values than this is shown as groups
CURVE_POINTS = 50
_AVERAGED_ROWS = 5000
_RESULTS = ("factor", "name", "estimate", "std_error", "lower", "upper")


class Study:
    """Rows with their covariates, typed, and perhaps their clusters."""

    def __init__(
        self, posterior: Posterior, X: Any, covariates: Any, by: Any, formula: Any, cluster: Any
    ) -> None:
        """The covariates are those of ``formula``, or else of ``by``, or else all."""
        self.posterior, self.corpus = posterior, Corpus(posterior.columns, X)
        X, self.by, self.formula = self.corpus.X, [] if by is None else _as_names(by), None
        if formula is not None:
            self.formula = Formula(formula, self.by + covariate_names(X, covariates))
        names = self.formula.names if self.formula else self.by
        if self.formula and not names:
            raise ValueError(f"The formula {quoted(formula)} names no covariate.")
        if absent := [name for name in self.by if name not in names]:
            raise ValueError(f"The formula {quoted(formula)} does not use {listed(absent)}.")
        own = self.by if isinstance(by, pd.Series) else []  # which is joined by itself
        wanted = [name for name in [*names, cluster] if isinstance(name, str) and name not in own]
        found = pd.DataFrame() if own and not wanted else gather(X, covariates, names and wanted)
        for name in own:
            found[name] = gather(X, by.rename(name))[name]
        if isinstance(cluster, str):
            cluster = (found if cluster in found else gather(X, covariates, [cluster]))[cluster]
        else:
            cluster = in_row_order(X, cluster, "clusters")
        self.clusters = None if cluster is None else _cluster_numbers(cluster, len(found))
        columns, codes = {}, self.formula.codes if self.formula else ()
        for name in names or found:
            try:
                columns[name] = typed(found[name], found.attrs.get("thousands"), name in codes)
            except ValueError as error:
                if names:
                    raise
                note(f"{error} It is left out.")
        self.frame = pd.DataFrame(columns, found.index)
        if len(decisions.classes(posterior)):
            note(
                "A classifier's topics have seen its labels, so an effect of those labels, or of "
                "anything that goes with them, is inflated. Fit a model without labels."
            )

    def usable(self, names: list[str]) -> Array:
        """Which rows have counts and all these covariates. The others are counted in a note."""
        gaps = self.frame[names].isna()
        causes = [quoted(name) for name in names if gaps[name].any()]
        is_missing = gaps.any(axis=1).to_numpy()
        if self.clusters is not None and (self.clusters < 0).any():
            is_missing, causes = is_missing | (self.clusters < 0), [*causes, "their cluster"]
        is_empty = ~self.corpus.is_filled & ~is_missing
        reasons = [f"{is_missing.sum():,} without {' or '.join(causes)}"] * bool(causes)
        reasons += [f"{is_empty.sum():,} without counts"] * bool(is_empty.any())
        is_kept = ~is_missing & ~is_empty
        if not is_kept.any():
            raise ValueError(f"No row can be used: there are {' and '.join(reasons)}.")
        if reasons:
            note(f"Of {counted(len(is_kept), 'row')}, these are left out: {'; '.join(reasons)}.")
        return is_kept

    def unmixing(self, layer: Any) -> Unmixing:
        layer = self.posterior.layer_number(layer)
        if min(own.active.sum() for own in self.posterior.layers[: layer + 1]) < 2:
            raise ValueError(
                f"Layer {layer} has, or rests on, only one active factor, so no share can differ."
            )
        return Unmixing(self.posterior, layer)

    def design(self, frame: pd.DataFrame) -> Design:
        return Design(self.formula, frame) if self.formula else plain_design(frame)

    def regress(self, design: Design, unmixing: Unmixing) -> Regression:
        is_kept = self.frame.index.isin(design.frame.index)
        clusters = None if self.clusters is None else pd.factorize(self.clusters[is_kept])[0]
        return regress(self.corpus, is_kept, design, unmixing, clusters)


def _cluster_numbers(cluster: Any, n_rows: int) -> Array:
    """-1 where there is none. Names stay text, since 007 and 7 may be two patients."""
    if np.shape(cluster) != (n_rows,):
        raise ValueError(
            f"cluster must be a covariate's name, or a value for each of {counted(n_rows, 'row')}."
        )
    return as_groups(pd.Series(np.asarray(cluster, object))).cat.codes.to_numpy()


def _labelled(
    posterior: Posterior,
    layer: int,
    level: float,
    fit: Regression,
    lines: pd.DataFrame,
    sums: Array,
) -> pd.DataFrame:
    """``lines`` say what each of the ``sums`` of coefficients stands for."""
    factors = np.repeat(fit.factors, len(lines))
    heads = pd.DataFrame({"factor": factors, "name": posterior.factor_names(layer)[factors]})
    lines = lines.iloc[np.tile(np.arange(len(lines)), len(fit.factors))].reset_index(drop=True)
    table = pd.concat([heads, lines, fit.estimate(sums, level)], axis=1)
    table.attrs = {"layer": int(layer), "level": level, "n_rows": len(fit.design.frame)}
    return table


def _level(level: Any) -> float:
    return real_number("level", level, 0.01, 0.999999)


def effects(
    posterior: Posterior,
    X: Any,
    formula: str,
    covariates: Any,
    layer: int,
    level: Any,
    cluster: Any,
) -> pd.DataFrame:
    study = Study(posterior, X, covariates, None, "" if formula is None else formula, cluster)
    level, names, unmixing = _level(level), list(study.frame), study.unmixing(layer)
    frame = study.frame[study.usable(names)]
    if constant := [name for name in names if frame[name].nunique() < 2]:
        raise ValueError(f"The covariate {quoted(constant[0])} is the same in every usable row.")
    design = study.design(frame)
    design.require_distinct_terms()
    fit, terms = study.regress(design, unmixing), pd.DataFrame({"term": design.terms})
    is_shown = (terms.term != "Intercept").to_numpy()
    table = _labelled(posterior, layer, level, fit, terms[is_shown], np.eye(len(terms))[is_shown])
    ratios = table.estimate.abs() / np.maximum(table.std_error, 1e-12)
    table["p_value"] = 2 * stats.t.sf(ratios, fit.freedom)
    by_term = table.p_value.to_numpy().reshape(len(fit.factors), -1)
    table["q_value"] = stats.false_discovery_control(by_term, axis=0).ravel()
    return table


def _as_names(by: Any) -> list[str]:
    if isinstance(by, pd.Series):
        return ["by" if by.name is None else str(by.name)]
    names = [by] if isinstance(by, str) else list(by) if np.iterable(by) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"by must be the name of a covariate, or several; got {by!r}.")
    return list(dict.fromkeys(names))


def is_curve(column: pd.Series) -> bool:
    return not isinstance(column.dtype, pd.CategoricalDtype) and column.nunique() > MOST_STEPS


def plain_design(frame: pd.DataFrame) -> Design:
    """A mean for each group, and a spline along each number or date, all crossed.

    Columns go by their places, since a name from a file must not become part of a formula.
    """
    freedom = int(np.clip(round(len(frame) ** 0.25) + 1, 3, 10))
    parts = [
        f"bs(x{at}, df={freedom})" if is_curve(frame[name]) else f"C(x{at})"
        for at, name in enumerate(frame)
    ]
    for name in frame:
        if not is_curve(frame[name]) and (n_groups := frame[name].nunique()) > len(frame) / 2:
            raise ValueError(
                f"The covariate {quoted(name)} has {n_groups:,} groups in {len(frame):,} rows, "
                "which are too many to compare."
            )
    return Design(Formula(" * ".join(parts), ()), by_place(frame))


def by_place(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis([f"x{at}" for at in range(frame.shape[1])], axis=1)


def between(first: Any, last: Any) -> pd.Series:
    if not isinstance(first, pd.Timestamp):
        return pd.Series(np.linspace(first, last, CURVE_POINTS))
    start, length = first.asm8, last.asm8 - first.asm8  # pandas 2 has no range before 1677
    dates = pd.Series(start + length * np.linspace(0, 1, CURVE_POINTS))
    is_long = length >= np.timedelta64(CURVE_POINTS, "D")
    return dates.dt.round("D" if is_long else "s").clip(first, last)


def _values(column: pd.Series, given: Any, has_formula: bool) -> pd.Series:
    """Only the user's own formula can say what lies beyond the data, or between their groups."""
    if given is None:
        if is_curve(column):
            return between(column.min(), column.max())
        return column.drop_duplicates().sort_values()
    values = pd.Series(given if np.ndim(given) else [given], name=column.name)
    if isinstance(column.dtype, pd.CategoricalDtype):
        groups = {group_key(as_text(group)): group for group in column.unique()}
        values = values.map(lambda value: groups.get(group_key(as_text(value)))).astype(
            column.dtype
        )
    elif (values := typed(values)).dtype.kind != column.dtype.kind:
        values = values[:0]
    elif not has_formula:
        is_within = values.between(column.min(), column.max())
        values = values.where(is_within if is_curve(column) else values.isin(column))
    if values.empty or values.isna().any():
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
    distinct, weights = cases.index.to_frame(index=False), cases.to_numpy() / cases.sum()
    step, means = max(1, 4 * _AVERAGED_ROWS // len(cases)), []
    for start in range(0, len(grid), step):
        values = design.evaluate(grid.iloc[start : start + step].merge(distinct, how="cross"))
        means.append(weights @ values.reshape(-1, len(cases), values.shape[1]))
    return np.vstack(means)


def expected_shares(
    posterior: Posterior,
    X: Any,
    by: str | Sequence[str] | pd.Series,
    formula: str | None,
    covariates: Any,
    layer: int,
    level: Any,
    cluster: Any,
    at: Mapping[str, Any] | None,
) -> pd.DataFrame:
    study = Study(posterior, X, covariates, () if by is None else by, formula, cluster)
    level, shown, at = _level(level), study.by, {} if at is None else at
    if not isinstance(at, Mapping) or not set(at) <= set(shown):
        raise ValueError(f"at must be a dict of values for some of {listed(shown)}; got {at!r}.")
    unmixing, frame = study.unmixing(layer), study.frame[study.usable(list(study.frame))]
    design = study.design(frame)
    design.require_own_values()
    frame = frame.loc[design.frame.index]
    values = [_values(frame[name], at.get(name), formula is not None) for name in shown]
    grid = pd.MultiIndex.from_product(values, names=shown).to_frame(index=False)
    if formula is None:
        grid = grid[_is_seen(frame, grid, at)]
    sums = _margins(design, by_place(grid) if formula is None else grid)
    if not (is_known := design.can_estimate(sums)).any():
        raise ValueError(f"The data do not determine the shares by {listed(shown)}.")
    lines = grid[is_known].rename(columns=lambda name: name + "_" * (name in _RESULTS))
    for name in lines.select_dtypes(float):
        if ((lines[name] % 1 == 0) & (lines[name].abs() < 2**53)).all():
            lines[name] = lines[name].astype(np.int64)
    fit = study.regress(design, unmixing)
    return _labelled(posterior, layer, level, fit, lines, sums[is_known])


def _is_seen(frame: pd.DataFrame, grid: pd.DataFrame, at: Mapping[str, Any]) -> Array:
    """A group's curve goes only as far as its own rows do."""
    curves = [name for name in frame if is_curve(frame[name])]
    groups, is_seen = [name for name in frame if name not in curves], np.ones(len(grid), bool)
    for name in set(curves) - set(at) if groups else ():
        ranges = frame.groupby(groups, observed=True)[name].agg(["min", "max"])
        own = ranges.reindex(grid.set_index(groups).index)
        is_seen &= grid[name].between(own["min"].to_numpy(), own["max"].to_numpy()).to_numpy()
    return is_seen
