"""How the factors' shares differ with covariates: effects, and expected shares."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpfm._data.column_types import as_groups, typed
from dpfm._data.joining import in_row_order, row_details
from dpfm._data.matching import as_text, group_key
from dpfm._data.passages import TEXT, text_numbers
from dpfm._posterior import Posterior
from dpfm._results import curves, stability
from dpfm._results.corpus import Corpus
from dpfm._results.covariates import covariate_names, gather
from dpfm._results.curves import PERIOD_COLUMNS, Curves, is_curve
from dpfm._results.design import Design, Formula
from dpfm._results.regression import Regression
from dpfm._results.unmixing import Unmixing
from dpfm._utils.checks import real_number
from dpfm._utils.limits import require_memory
from dpfm._utils.native import Array
from dpfm._utils.notes import counted, listed, note, quoted

_FORMULA_POINTS = 50
_AVERAGED_ROWS = 5000
RESULTS = ("factor", "name", "estimate", "std_error", "lower", "upper", *PERIOD_COLUMNS)


class Study:
    """Rows with their covariates, typed, and perhaps their clusters."""

    def __init__(
        self, posterior: Posterior, X: Any, covariates: Any, by: Any, formula: Any, cluster: Any
    ) -> None:
        """The covariates are those of ``formula``, or else of ``by``, or else all."""
        self.posterior, self.corpus = posterior, Corpus(posterior, X)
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
        elif cluster is None and TEXT in next(row_details(X)):
            cluster = text_numbers(pd.concat(own[[TEXT]] for own in row_details(X)))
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

    def usable(self, names: list[str], unmixing: Unmixing) -> Array:
        """Which rows have counts and all these covariates. The others are counted in a note."""
        gaps = self.frame[names].isna()
        causes = [quoted(name) for name in names if gaps[name].any()]
        is_missing = gaps.any(axis=1).to_numpy()
        if self.clusters is not None and (self.clusters < 0).any():
            is_missing, causes = is_missing | (self.clusters < 0), [*causes, "their cluster"]
        is_kept, reasons = np.ones(len(gaps), bool), []
        for cause, lacks in [
            (" or ".join(causes), is_missing),
            ("counts", self.corpus.patterns == 0),
            ("the kinds of columns that tell the topics apart", unmixing.is_blind()),
        ]:
            if n_rows := (is_kept & lacks).sum():
                reasons.append(f"{n_rows:,} without {cause}")
            is_kept &= ~lacks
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
        return Unmixing(self.posterior, layer, self.corpus)

    def _rows(self, frame: pd.DataFrame) -> tuple[Array, Array | None]:
        is_kept = self.frame.index.isin(frame.index)
        return is_kept, None if self.clusters is None else pd.factorize(self.clusters[is_kept])[0]

    def regress(self, design: Design, unmixing: Unmixing, contrasts: Array) -> Regression:
        is_kept, clusters = self._rows(design.frame)
        return Regression(unmixing, is_kept, design, clusters, contrasts)

    def curves(self, frame: pd.DataFrame, unmixing: Unmixing, fewest: int = 1) -> Curves:
        is_kept, clusters = self._rows(frame)
        return Curves(unmixing, is_kept, frame, clusters, fewest)

    def table(
        self, layer: int, level: float, lines: pd.DataFrame, found: dict[str, Array], n_rows: int
    ) -> pd.DataFrame:
        """``found`` has each further column, as ``lines`` by factors."""
        if (is_lone := np.isnan(found["std_error"]).any(axis=1)).any():
            unit = "row" if self.clusters is None else "cluster"
            names = (", ".join(map(str, own)) for own in lines[is_lone].to_numpy())
            note(
                f"There is no interval or test for {listed(names, 6)}: a single {unit} decides "
                f"the estimate, so nothing shows how much it varies from {unit} to {unit}."
            )
        factors = np.flatnonzero(self.posterior.layers[layer].active)
        heads = {"factor": factors, "name": self.posterior.factor_names(layer)[factors]}
        table = pd.DataFrame(heads).merge(lines, how="cross")
        for name, values in found.items():
            table[name] = np.broadcast_to(values, (len(lines), len(factors))).T.ravel()
        table.attrs = {"layer": int(layer), "level": level, "n_rows": n_rows}
        return table


def _cluster_numbers(cluster: Any, n_rows: int) -> Array:
    """-1 where there is none. Names stay text, since 007 and 7 may be two patients."""
    if np.shape(cluster) != (n_rows,):
        raise ValueError(
            f"cluster must be a covariate's name, or a value for each of {counted(n_rows, 'row')}."
        )
    return as_groups(pd.Series(np.asarray(cluster, object))).cat.codes.to_numpy()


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
    frame = study.frame[study.usable(names, unmixing)]
    if constant := [name for name in names if frame[name].nunique() < 2]:
        raise ValueError(f"The covariate {quoted(constant[0])} is the same in every usable row.")
    assert study.formula
    design = Design(study.formula, frame)
    design.require_distinct_terms()
    is_shown = np.array(design.terms) != "Intercept"
    found = study.regress(design, unmixing, np.eye(len(is_shown))[is_shown]).effects(level)
    terms = pd.DataFrame({"term": design.terms})[is_shown]
    table = study.table(layer, level, terms, found, len(design.frame))
    scores = stability.across_chains(posterior, layer)
    is_stable = None if scores is None else scores[table.factor] >= stability.STABLE
    table["stable"] = pd.Series(is_stable, table.index, "boolean")
    return table


def _as_names(by: Any) -> list[str]:
    if isinstance(by, pd.Series):
        return ["by" if by.name is None else str(by.name)]
    names = [by] if isinstance(by, str) else list(by) if np.iterable(by) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"by must be the name of a covariate, or several; got {by!r}.")
    return list(dict.fromkeys(names))


def group_design(frame: pd.DataFrame) -> Design:
    """A mean for each combination of groups.

    Columns go by their places, since a name from a file must not become part of a formula.
    """
    formula = " * ".join(f"C(x{at})" for at in range(frame.shape[1]))
    return Design(Formula(formula, ()), by_place(frame))


def by_place(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis([f"x{at}" for at in range(frame.shape[1])], axis=1)


def _between(first: Any, last: Any) -> pd.Series:
    if not isinstance(first, pd.Timestamp):
        return pd.Series(np.linspace(first, last, _FORMULA_POINTS))
    start, length = first.asm8, last.asm8 - first.asm8  # pandas 2 has no range before 1677
    dates = pd.Series(start + length * np.linspace(0, 1, _FORMULA_POINTS))
    is_long = length >= np.timedelta64(_FORMULA_POINTS, "D")
    return dates.dt.round("D" if is_long else "s").clip(first, last)


def _values(frame: pd.DataFrame, name: str, given: Any, has_formula: bool) -> pd.Series:
    """Only the user's own formula can say what lies beyond the data, or between their groups."""
    column = frame[name]
    if given is None:
        if not is_curve(column):
            return column.drop_duplicates().sort_values()
        if has_formula:
            return _between(column.min(), column.max())
        return pd.Series(curves.points(frame, name))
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
    unmixing, design = study.unmixing(layer), None
    frame = study.frame[study.usable(list(study.frame), unmixing)]
    if study.formula:
        design = Design(study.formula, frame)
        design.require_own_values()
        frame = design.frame
    frame, along = frame[shown], [name for name in shown if is_curve(frame[name])]
    for name in frame.columns.drop(along) if design is None else ():
        if (n_groups := frame[name].nunique()) > len(frame) / 2:
            raise ValueError(
                f"The covariate {quoted(name)} has {n_groups:,} groups in {len(frame):,} rows, "
                "which are too many to compare."
            )
    values = [_values(frame, name, at.get(name), formula is not None) for name in shown]
    n_lines = math.prod(map(len, values)) * len(unmixing.factors)
    require_memory(200 * n_lines, f"A table of {n_lines:,} lines", "Compare by fewer covariates.")
    if design is None and not along:
        design = group_design(frame)
    grid = pd.MultiIndex.from_product(values, names=shown).to_frame(index=False)
    if design is None:
        is_known = _is_seen(frame, grid, along, at)
    else:
        sums = _margins(design, grid if study.formula else by_place(grid))
        is_known = design.can_estimate(sums)
    if (grid := grid[is_known]).empty:
        raise ValueError(f"The data do not determine the shares by {listed(shown)}.")
    found = study.regress(design, unmixing, sums[is_known]).shares(level) if design else {}
    if along:
        smooth = study.curves(frame, unmixing)
        found = found or smooth.shares(grid, level)
        found |= smooth.periods(smooth.period_numbers(grid)) if len(along) == 1 else {}
    lines = grid.rename(columns=lambda name: name + "_" * (name in RESULTS))
    for name in lines.select_dtypes(float):
        if ((lines[name] % 1 == 0) & (lines[name].abs() < 2**53)).all():
            lines[name] = lines[name].astype(np.int64)
    return study.table(layer, level, lines, found, len(frame))


def _is_seen(
    frame: pd.DataFrame, grid: pd.DataFrame, along: list[str], at: Mapping[str, Any]
) -> Array:
    """A group's curve goes only as far as its own rows do, unless ``at`` asks for more."""
    groups, is_seen = list(frame.columns.drop(along)), np.ones(len(grid), bool)
    for name in along if groups else ():
        ranges = frame.groupby(groups, observed=True)[name].agg(["min", "max"])
        own = ranges.reindex(grid.set_index(groups).index)
        is_within = grid[name].between(own["min"].to_numpy(), own["max"].to_numpy())
        is_seen &= (own["min"].notna() if name in at else is_within).to_numpy()
    return is_seen
