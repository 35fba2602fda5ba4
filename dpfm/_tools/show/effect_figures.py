"""Drawing tables of effects, of expected shares and of wording."""

from typing import Any

import numpy as np
import pandas as pd

from dpfm._support.notes import listed
from dpfm._tools.effects.covariates import as_labels
from dpfm._tools.effects.curves import PERIOD_COLUMNS, is_curve
from dpfm._tools.effects.tables import RESULTS
from dpfm._tools.show import canvas
from dpfm._tools.show.canvas import BLUE, GREY

_MOST_CURVES = 12
_NEEDED = {  # the columns of each method's table that its figure needs
    "effects": {"factor", "estimate", "lower", "upper", "q_value"},
    "expected_shares": {"factor", "estimate", "lower", "upper"},
    "wording": {"group", "feature", "ratio", "lower", "upper", "q_value"},
}


def _require_table_of(method: str, table: Any) -> None:
    """Raise unless the table holds lines of what the model's method of this name returns."""
    is_table = isinstance(table, pd.DataFrame) and _NEEDED[method] <= set(table.columns)
    if not is_table or table.empty or (method == "expected_shares" and "q_value" in table):
        raise ValueError(f"table must hold lines of what the model's {method} returns.")


def largest(table: pd.DataFrame, term: str | None, n: int) -> pd.DataFrame:
    """The lines of the ``n`` largest effects of a term, or else of the first, highest first."""
    _require_table_of("effects", table)
    if term is None:
        term = table.term.iloc[0]
    lines = table[table.term == term]
    if lines.empty:
        raise ValueError(f"There is no term {term!r}; there are {listed(table.term.unique(), 12)}.")
    chosen = lines.sort_values("estimate", key=abs, ascending=False)[:n]
    return chosen.sort_values("estimate", ascending=False)


def of_factors(table: pd.DataFrame, numbers: list[int]) -> pd.DataFrame:
    """Some factors' lines of a table of expected shares, in the order of the ``numbers``."""
    _require_table_of("expected_shares", table)
    for number in numbers:
        if number not in set(table.factor):
            raise ValueError(f"The table has no factor {number!r}; it has {table.factor.unique()}.")
    chosen = pd.concat([table[table.factor == number] for number in numbers], ignore_index=True)
    chosen.attrs = table.attrs
    return chosen


def _with_interval(text: str, lines: pd.DataFrame) -> str:
    """An axis's caption, which gives the intervals' level if the table still has it."""
    level = lines.attrs.get("level")
    if level:
        return f"{text}, with {100 * level:g}% interval"
    return f"{text}, with interval"


def _draw_intervals(
    values: pd.Series, lines: pd.DataFrame, labels: list[str], is_filled: Any, ax: Any
) -> Any:
    """Draw each line's value as a dot on its interval, one below another."""
    ax = canvas.axes(ax, 7.5, 1.2 + 0.26 * len(lines))
    rows = np.arange(len(lines))
    ax.hlines(rows, lines.lower, lines.upper, color=BLUE, linewidth=1.4)
    faces = np.where(is_filled, BLUE, "white")
    ax.scatter(values, rows, 28, faces.tolist(), edgecolors=BLUE, zorder=3)
    canvas.set_ticks(ax.yaxis, labels, 44)
    ax.set_ylim(len(lines) - 0.4, -0.6)
    return ax


def forest(lines: pd.DataFrame, captions: list[str], ax: Any) -> Any:
    """Draw the effects of one term as a forest plot."""
    ax = _draw_intervals(lines.estimate, lines, captions, lines.q_value < 0.05, ax)
    ax.axvline(0, color=GREY, linewidth=0.8)
    canvas.as_percentages(ax.xaxis, symbol="")
    caption = _with_interval("Change in share, in percentage points", lines)
    ax.set_xlabel(f"{caption}\nFilled where q < 0.05")
    term = lines.term.iloc[0]
    canvas.set_title(ax, lines.attrs.get("comparisons", {}).get(term, f"Effect of {term}"))
    return ax


def wording(table: pd.DataFrame, n_features: int, ax: Any) -> Any:
    """Draw, group after group, the features that it most surely uses more than the others do."""
    _require_table_of("wording", table)
    groups = table.group.unique()
    if len(groups) > _MOST_CURVES:
        raise ValueError(f"The table has {len(groups)} groups. Choose up to {_MOST_CURVES}.")
    favoured = table[table.ratio > 1].sort_values("lower", ascending=False)
    by_group = [favoured[favoured.group == group].head(n_features) for group in groups]
    lines = pd.concat(by_group)
    if lines.empty:
        raise ValueError("The table has no feature that a group uses more than the others do.")
    ax = _draw_intervals(lines.ratio, lines, list(lines.feature), lines.q_value < 0.05, ax)
    ax.axvline(1, color=GREY, linewidth=0.8)
    ax.set_xscale("log")
    ticker = canvas.matplotlib(".ticker")
    is_wide = lines.upper.max() > 100
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=[1] if is_wide else [1, 2, 3, 5]))
    ax.xaxis.set_major_formatter(lambda ratio, _: f"{ratio:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())
    caption = _with_interval("Times as often as in the other groups", table)
    ax.set_xlabel(f"{caption}\nFilled where q < 0.05")
    sizes = np.array([len(shown) for shown in by_group])
    ends = sizes.cumsum()[sizes > 0]
    for end in ends[:-1]:
        ax.axhline(end - 0.5, color="0.85", linewidth=0.8)
    side = ax.secondary_yaxis("right")
    canvas.set_ticks(side.yaxis, groups[sizes > 0], 24, ends - (sizes[sizes > 0] + 1) / 2)
    side.tick_params(length=0)
    side.spines[:].set_visible(False)
    return ax


def shares(lines: pd.DataFrame, captions: dict[int, str], ax: Any) -> Any:
    """Draw expected shares: as curves along a number or a date, or else by group.

    ``captions`` has one for each factor of the ``lines``.
    """
    covariates = lines.drop(columns=[*RESULTS, "features"], errors="ignore")
    along = _first_curve(covariates)
    group_by = [name for name in covariates if name != along]
    labels = _group_labels(covariates, group_by)
    if len(captions) > 1:
        pairs = zip(lines.factor.map(captions), labels, strict=True)
        labels = [", ".join(filter(None, pair)) for pair in pairs]
    caption = _with_interval("Share", lines)
    grouped_by = canvas.cut(", ".join(map(str, group_by)), 60)
    if along is None:
        ax = _draw_intervals(lines.estimate, lines, labels, np.ones(len(lines), bool), ax)
        ax.set_xlim(left=0)
        canvas.as_percentages(ax.xaxis)
        ax.set_xlabel(caption)
        ax.set_ylabel(grouped_by, **canvas.plain())
        return ax

    curves = lines.groupby(pd.Series(labels, lines.index), sort=False)
    if len(curves) > _MOST_CURVES:
        raise ValueError(f"The table has {len(curves)} curves. Choose up to {_MOST_CURVES}.")
    ax = canvas.axes(ax, 6.5, 3.6)
    has_periods = set(PERIOD_COLUMNS) <= set(lines) and len(captions) == 1
    handles = []
    for number, (_, curve) in enumerate(curves):
        style = canvas.line_style(number)
        colour = style["color"]
        curve = curve.sort_values(along)
        x = curve[along]
        ax.fill_between(x, curve.lower, curve.upper, color=colour, alpha=0.18, linewidth=0)
        handles += ax.plot(x, curve.estimate, **style)
        if has_periods:
            _draw_periods(curve.dropna(subset="period_mean"), along, colour, ax)
    if has_periods:
        caption += "\nDots: means of periods"
    ax.set_ylim(bottom=0)
    ax.margins(x=0)
    canvas.as_percentages(ax.yaxis)
    ax.set_ylabel(caption)
    ax.set_xlabel(canvas.cut(along, 60), **canvas.plain())
    if covariates[along].dtype.kind == "M":
        formatter = canvas.matplotlib(".dates").ConciseDateFormatter
        ax.xaxis.set_major_formatter(formatter(ax.xaxis.get_major_locator()))
    if any(labels):
        canvas.set_legend(ax, handles, [canvas.cut(label, 60) for label, _ in curves], fontsize=9)
        ax.get_legend().set_title(grouped_by)
        ax.get_legend().get_title().set(fontsize=9, **canvas.plain())
    return ax


def _first_curve(covariates: pd.DataFrame) -> Any:
    """The name of the first covariate that curves can run along, or None."""
    for name in covariates:
        if covariates[name].dtype.kind in "ifM" and is_curve(covariates[name]):
            return name
    return None


def _group_labels(covariates: pd.DataFrame, names: list[str]) -> list[str]:
    """Each line's values of the named covariates, such as "green, 2020"."""
    by_covariate = [as_labels(covariates[name]) for name in names]
    return [", ".join(values[line] for values in by_covariate) for line in range(len(covariates))]


def _draw_periods(curve: pd.DataFrame, along: str, colour: str, ax: Any) -> None:
    """Draw the mean of each of a curve's periods, as a dash with a dot in its middle."""
    periods = curve.drop_duplicates("period_start")
    starts, ends, means = (periods[name] for name in PERIOD_COLUMNS)
    if curve[along].dtype.kind == "M":  # a table from a file has these dates as text
        starts = pd.to_datetime(starts)
        ends = pd.to_datetime(ends)
    ax.hlines(means, starts, ends, color=colour, alpha=0.5, linewidth=1)
    ax.scatter(starts + (ends - starts) / 2, means, 9, colour, alpha=0.6, linewidths=0)
