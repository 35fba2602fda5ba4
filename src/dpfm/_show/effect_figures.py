"""Drawing tables of effects and of expected shares."""

from typing import Any

import numpy as np
import pandas as pd

from dpfm._data.matching import as_text
from dpfm._results.curves import PERIOD_COLUMNS, is_curve
from dpfm._results.effects import RESULTS
from dpfm._show import canvas
from dpfm._show.canvas import BLUE, GREY
from dpfm._utils.notes import listed

_MOST_CURVES = 12


def as_labels(values: pd.Series, step: float = 0) -> list[str]:
    """The points of a curve need only the digits that show the smallest ``step`` between them."""
    if values.dtype.kind == "M":
        return list(values.astype(str))
    if step:
        digits = max(0, -int(np.floor(np.log10(step))))
        return [f"{value:.{digits}f}" for value in values]
    return [as_text(value)[:240] for value in values]


def _require(table: Any, method: str) -> None:
    needed = {"factor", "estimate", "lower", "upper"}
    if (
        not isinstance(table, pd.DataFrame)
        or not needed <= set(table.columns)
        or ("q_value" in table) != (method == "effects")
        or table.empty
    ):
        raise ValueError(f"table must hold lines of what the model's {method} returns.")


def largest(table: pd.DataFrame, term: str | None, n: int) -> pd.DataFrame:
    _require(table, "effects")
    term = table.term.iloc[0] if term is None else term
    if (lines := table[table.term == term]).empty:
        raise ValueError(f"There is no term {term!r}; there are {listed(table.term.unique(), 12)}.")
    chosen = lines.sort_values("estimate", key=abs, ascending=False)[:n]
    return chosen.sort_values("estimate", ascending=False)


def of_factor(table: pd.DataFrame, number: int) -> pd.DataFrame:
    _require(table, "expected_shares")
    if (lines := table[table.factor == number]).empty:
        raise ValueError(f"The table has no factor {number!r}; it has {table.factor.unique()}.")
    return lines


def _with_interval(text: str, lines: pd.DataFrame) -> str:
    level = lines.attrs.get("level")
    return f"{text}, with {f'{100 * level:g}% ' if level else ''}interval"


def _points(lines: pd.DataFrame, labels: list[str], is_filled: Any, ax: Any) -> Any:
    ax, rows = canvas.axes(ax, 7.5, 1.2 + 0.26 * len(lines)), np.arange(len(lines))
    ax.hlines(rows, lines.lower, lines.upper, color=BLUE, linewidth=1.4)
    faces = np.where(is_filled, BLUE, "white")
    ax.scatter(lines.estimate, rows, 28, faces.tolist(), edgecolors=BLUE, zorder=3)
    ax.axvline(0, color=GREY, linewidth=0.8)
    canvas.set_ticks(ax.yaxis, labels, 44)
    ax.set_ylim(len(lines) - 0.4, -0.6)
    ax.locator_params("x", nbins=6)
    return ax


def forest(lines: pd.DataFrame, captions: list[str], ax: Any) -> Any:
    ax = _points(lines, captions, lines.q_value < 0.05, ax)
    ax.set_xlabel(_with_interval("Change in share", lines) + "; filled where q < 0.05")
    canvas.set_title(ax, f"Effect of {lines.term.iloc[0]}")
    return ax


def shares(lines: pd.DataFrame, ax: Any) -> Any:
    by = lines.drop(columns=[*RESULTS, "features"], errors="ignore")
    along = next((name for name in by if by[name].dtype.kind in "ifM" and is_curve(by[name])), None)
    groups = [[f"{name} = {own}" for own in as_labels(by[name])] for name in by if name != along]
    labels = [", ".join(own) for own in zip(*groups, strict=True)] or [""] * len(lines)
    caption = _with_interval("Share", lines)
    if along is None:
        ax = _points(lines, labels, np.ones(len(lines), bool), ax)
        ax.set_xlabel(caption)
        return ax
    curves = lines.sort_values(along).groupby(pd.Series(labels, lines.index))
    if len(curves) > _MOST_CURVES:
        raise ValueError(f"The table has {len(curves)} curves. Choose up to {_MOST_CURVES}.")
    ax, drawn, has_periods = canvas.axes(ax, 6.5, 3.6), [], set(PERIOD_COLUMNS) <= set(lines)
    for at, (_, own) in enumerate(curves):
        colour = canvas.line_style(at)["color"]
        ax.fill_between(own[along], own.lower, own.upper, color=colour, alpha=0.18, linewidth=0)
        drawn += ax.plot(own[along], own.estimate, **canvas.line_style(at))
        if has_periods:
            periods = own.drop_duplicates("period_start")
            starts, ends, means = (periods[name] for name in PERIOD_COLUMNS)
            if own[along].dtype.kind == "M":  # a table from a file has them as text
                starts, ends = pd.to_datetime(starts), pd.to_datetime(ends)
            ax.hlines(means, starts, ends, color=colour, alpha=0.5, linewidth=1)
            ax.scatter(starts + (ends - starts) / 2, means, 9, colour, alpha=0.6, linewidths=0)
    ax.set_ylim(bottom=0)
    ax.margins(x=0)
    ax.set_ylabel(caption + "\nDots: means of periods" * has_periods)
    ax.set_xlabel(canvas.cut(along, 60), **canvas.plain())
    if by[along].dtype.kind == "M":
        formatter = canvas.matplotlib(".dates").ConciseDateFormatter
        ax.xaxis.set_major_formatter(formatter(ax.xaxis.get_major_locator()))
    if groups:
        canvas.set_legend(ax, drawn, [canvas.cut(label, 60) for label, _ in curves], fontsize=9)
    return ax
