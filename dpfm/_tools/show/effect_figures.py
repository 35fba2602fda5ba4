"""Drawing tables of effects and of expected shares."""

from typing import Any

import numpy as np
import pandas as pd

from dpfm._rows.matching import as_text
from dpfm._support.notes import listed
from dpfm._tools.effects.curves import PERIOD_COLUMNS, is_curve
from dpfm._tools.effects.tables import RESULTS
from dpfm._tools.show import canvas
from dpfm._tools.show.canvas import BLUE, GREY

_MOST_CURVES = 12


def as_labels(values: pd.Series, step: float = 0) -> list[str]:
    """A covariate's values as text.

    The points of a curve get only the digits that show the smallest ``step`` between them.
    """
    if values.dtype.kind == "M":
        return list(values.astype(str))
    if step:
        digits = max(0, -int(np.floor(np.log10(step))))
        return [f"{value:.{digits}f}" for value in values]
    return [as_text(value)[:240] for value in values]


def _require_table_of(method: str, table: Any) -> None:
    """Raise unless the table holds lines of what the model's method of this name returns."""
    needed = {"factor", "estimate", "lower", "upper"}
    if (
        not isinstance(table, pd.DataFrame)
        or not needed <= set(table.columns)
        or ("q_value" in table) != (method == "effects")
        or table.empty
    ):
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


def of_factor(table: pd.DataFrame, number: int) -> pd.DataFrame:
    """One factor's lines of a table of expected shares."""
    _require_table_of("expected_shares", table)
    lines = table[table.factor == number]
    if lines.empty:
        raise ValueError(f"The table has no factor {number!r}; it has {table.factor.unique()}.")
    return lines


def _with_interval(text: str, lines: pd.DataFrame) -> str:
    """An axis's caption, which gives the intervals' level if the table still has it."""
    level = lines.attrs.get("level")
    if level:
        return f"{text}, with {100 * level:g}% interval"
    return f"{text}, with interval"


def _draw_intervals(lines: pd.DataFrame, labels: list[str], is_filled: Any, ax: Any) -> Any:
    """Draw each line's estimate as a dot on its interval, one below another."""
    ax = canvas.axes(ax, 7.5, 1.2 + 0.26 * len(lines))
    rows = np.arange(len(lines))
    ax.hlines(rows, lines.lower, lines.upper, color=BLUE, linewidth=1.4)
    faces = np.where(is_filled, BLUE, "white")
    ax.scatter(lines.estimate, rows, 28, faces.tolist(), edgecolors=BLUE, zorder=3)
    ax.axvline(0, color=GREY, linewidth=0.8)
    canvas.set_ticks(ax.yaxis, labels, 44)
    ax.set_ylim(len(lines) - 0.4, -0.6)
    ax.locator_params("x", nbins=6)
    return ax


def forest(lines: pd.DataFrame, captions: list[str], ax: Any) -> Any:
    """Draw the effects of one term as a forest plot."""
    ax = _draw_intervals(lines, captions, lines.q_value < 0.05, ax)
    ax.set_xlabel(_with_interval("Change in share", lines) + "; filled where q < 0.05")
    canvas.set_title(ax, f"Effect of {lines.term.iloc[0]}")
    return ax


def shares(lines: pd.DataFrame, ax: Any) -> Any:
    """Draw one factor's expected shares: as curves along a number or a date, or else by group."""
    covariates = lines.drop(columns=[*RESULTS, "features"], errors="ignore")
    along = _first_curve(covariates)
    group_by = [name for name in covariates if name != along]
    labels = _group_labels(covariates, group_by)
    caption = _with_interval("Share", lines)
    if along is None:
        ax = _draw_intervals(lines, labels, np.ones(len(lines), bool), ax)
        ax.set_xlabel(caption)
        return ax

    curves = lines.sort_values(along).groupby(pd.Series(labels, lines.index))
    if len(curves) > _MOST_CURVES:
        raise ValueError(f"The table has {len(curves)} curves. Choose up to {_MOST_CURVES}.")
    ax = canvas.axes(ax, 6.5, 3.6)
    has_periods = set(PERIOD_COLUMNS) <= set(lines)
    handles = []
    for number, (_, curve) in enumerate(curves):
        style = canvas.line_style(number)
        colour = style["color"]
        x = curve[along]
        ax.fill_between(x, curve.lower, curve.upper, color=colour, alpha=0.18, linewidth=0)
        handles += ax.plot(x, curve.estimate, **style)
        if has_periods:
            _draw_periods(curve, along, colour, ax)
    if has_periods:
        caption += "\nDots: means of periods"
    ax.set_ylim(bottom=0)
    ax.margins(x=0)
    ax.set_ylabel(caption)
    ax.set_xlabel(canvas.cut(along, 60), **canvas.plain())
    if covariates[along].dtype.kind == "M":
        formatter = canvas.matplotlib(".dates").ConciseDateFormatter
        ax.xaxis.set_major_formatter(formatter(ax.xaxis.get_major_locator()))
    if group_by:
        canvas.set_legend(ax, handles, [canvas.cut(label, 60) for label, _ in curves], fontsize=9)
    return ax


def _first_curve(covariates: pd.DataFrame) -> Any:
    """The name of the first covariate that curves can run along, or None."""
    for name in covariates:
        if covariates[name].dtype.kind in "ifM" and is_curve(covariates[name]):
            return name
    return None


def _group_labels(covariates: pd.DataFrame, names: list[str]) -> list[str]:
    """Each line's values of the named covariates, such as "party = green, year = 2020"."""
    by_line: list[list[str]] = [[] for _ in range(len(covariates))]
    for name in names:
        for phrases, value in zip(by_line, as_labels(covariates[name]), strict=True):
            phrases.append(f"{name} = {value}")
    return [", ".join(phrases) for phrases in by_line]


def _draw_periods(curve: pd.DataFrame, along: str, colour: str, ax: Any) -> None:
    """Draw the mean of each of a curve's periods, as a dash with a dot in its middle."""
    periods = curve.drop_duplicates("period_start")
    starts, ends, means = (periods[name] for name in PERIOD_COLUMNS)
    if curve[along].dtype.kind == "M":  # a table from a file has these dates as text
        starts = pd.to_datetime(starts)
        ends = pd.to_datetime(ends)
    ax.hlines(means, starts, ends, color=colour, alpha=0.5, linewidth=1)
    ax.scatter(starts + (ends - starts) / 2, means, 9, colour, alpha=0.6, linewidths=0)
