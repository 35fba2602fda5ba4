"""The structure plot: a stacked bar of shares for each row, with the rows in groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpfm._support.arrays import Array
from dpfm._tools.show import canvas

# Okabe and Ito's colours, which most colour-blind readers tell apart, and then some of Paul Tol's.
COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#f0e442",
    "#332288",
    "#882255",
    "#999933",
    "#aaddcc",
    "#000000",
)
_OTHERS = "0.85"  # the grey of all other topics
_MISSING = "(missing)"
_MOST_GROUPS = 60
_LONGEST_NAME = 24
_LONGEST_CAPTION = 40
_GAP = 0.008  # between groups, as a share of the plot
_LEAST_WIDTH = 0.03  # so that a rare group can be seen, and named


def as_groups(values: Any, n_rows: int) -> pd.Categorical:
    """Each row's group, with the groups in sorted order, or in that of their categories.

    Rows without a value make a last group.
    """
    if np.ndim(values) != 1 or len(values) != n_rows:
        raise ValueError(
            f"by must be a covariate's name, or a value for each of the {n_rows:,} rows; got "
            f"{type(values).__name__} of shape {np.shape(values)}."
        )
    groups = pd.Categorical(values).remove_unused_categories()
    if len(groups.categories) > _MOST_GROUPS:
        raise ValueError(
            f"by has {len(groups.categories):,} different values, and a structure plot has room "
            f"for {_MOST_GROUPS} groups. Put numbers into bins first, as with pandas.qcut."
        )
    if not groups.isna().any():
        return groups
    return groups.set_categories(groups.categories.union([_MISSING], sort=False)).fillna(_MISSING)


def choose_rows(groups: pd.Categorical, n_rows: int) -> list[Array]:
    """Each group's rows, or a fixed sample of as many as its width calls for."""
    members = [np.flatnonzero(groups.codes == code) for code in range(len(groups.categories))]
    if len(groups) <= n_rows:
        return members
    rng = np.random.default_rng(0)
    sizes = np.ceil(n_rows * widths(groups)).astype(int)
    return [rng.permutation(rows)[:size] for rows, size in zip(members, sizes, strict=True)]


def widths(groups: pd.Categorical) -> Array:
    """Each group's share of the plot's width: that of the rows, or more for a rare group."""
    sizes = np.bincount(groups.codes) / len(groups)
    sizes = np.maximum(sizes, min(_LEAST_WIDTH, 1 / len(sizes)))
    return sizes / sizes.sum()


def in_order(shares: Array) -> Array:
    """A group's rows sorted by their largest topic, main topics first, and then by its share."""
    largest = shares.argmax(axis=1)
    topic_ranks = np.argsort(np.argsort(-shares.sum(axis=0)))
    return shares[np.lexsort((-shares.max(axis=1), topic_ranks[largest]))]


def leading(group_shares: Sequence[Array], active: Array, n_topics: int) -> Array:
    """The active topics that are largest in any group, in order of number."""
    peaks = np.max([shares.mean(axis=0) for shares in group_shares], axis=0)
    order = np.argsort(-peaks, kind="stable")
    return np.sort(order[active[order]][:n_topics])


def draw(
    group_shares: Sequence[Array], groups: pd.Categorical, captions: dict[int, str], ax: Any
) -> Any:
    """Draw the plot from each group's rows' shares. Topics without a caption are drawn as one."""
    spans = widths(groups)
    starts = np.cumsum(spans + _GAP) - spans - _GAP
    edges, tops, is_row = _stacked_bars(group_shares, list(captions), starts, spans)
    bands = list(zip(tops, COLOURS, captions.values(), strict=False))
    if tops[-1][is_row].min() < 0.99:
        bands.append((is_row, _OTHERS, "others"))

    is_new_figure = ax is None
    ax = canvas.axes(ax, max(10, 3 + 0.22 * len(group_shares)), 3.6)
    handles = []
    labels = []
    for index, (heights, colour, caption) in enumerate(bands):
        # Each band reaches down behind those below it, which leaves no seams between them.
        style = {"color": colour, "linewidth": 0, "zorder": 1 - index / len(bands)}
        handles.append(ax.fill_between(edges, heights, step="post", **style))
        labels.append(canvas.cut(caption, _LONGEST_CAPTION))
    ax.set(xlim=(0, edges[-1]), ylim=(0, 1), ylabel="Share")
    placement = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    canvas.set_legend(ax, handles[::-1], labels[::-1], handlelength=1, **placement)

    middles = starts + spans / 2
    canvas.set_ticks(ax.xaxis, groups.categories, _LONGEST_NAME, middles)
    ax.tick_params("x", length=0)
    name_widths = np.array([label.get_window_extent().width for label in ax.get_xticklabels()])
    room = np.diff(middles) / edges[-1] * ax.bbox.width * 2 / 3  # the legend takes the rest
    if (name_widths[1:] + name_widths[:-1] > 2 * room).any():  # the groups' names would touch
        ax.tick_params("x", labelrotation=90)
        if is_new_figure:
            ax.figure.set_figheight(ax.figure.get_figheight() + name_widths.max() / ax.figure.dpi)
    return ax


def _stacked_bars(
    group_shares: Sequence[Array], topics: list[int], starts: Array, spans: Array
) -> tuple[Array, Array, Array]:
    """Each bar's left edge, the top of each topic in each bar, and whether the bar is a row.

    A bar that is no row is the empty one that follows each group.
    """
    edges = []
    heights = []
    is_row = []
    for shares, start, span in zip(group_shares, starts, spans, strict=True):
        group_edges = np.linspace(start, start + span, len(shares) + 1)
        edges.append(group_edges)
        heights += [in_order(shares)[:, topics], np.zeros((1, len(topics)))]
        is_row.append(group_edges < group_edges[-1])
    return np.concatenate(edges), np.vstack(heights).cumsum(axis=1).T, np.concatenate(is_row)
