"""The structure plot: a stacked bar of shares for each row, with the rows in groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpfm._show import canvas
from dpfm._utils.native import Array

# Okabe and Ito's colours, which most colour-blind readers tell apart, and then some of Paul Tol's.
COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"),
    *("#332288", "#882255", "#999933", "#aaddcc", "#000000"),
)
_OTHERS = "0.85"
_MISSING = "(missing)"
_MOST_GROUPS = 60
_LONGEST_NAME, _LONGEST_CAPTION = 24, 40
_GAP = 0.008  # between groups, as a share of the plot
_LEAST_WIDTH = 0.03  # so that a rare group can be seen, and named


def as_groups(values: Any, n_rows: int) -> pd.Categorical:
    """In sorted order, or in that of their categories. Rows without a group come last."""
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
    rng, sizes = np.random.default_rng(0), np.ceil(n_rows * widths(groups)).astype(int)
    return [rng.permutation(own)[:size] for own, size in zip(members, sizes, strict=True)]


def widths(groups: pd.Categorical) -> Array:
    sizes = np.bincount(groups.codes) / len(groups)
    sizes = np.maximum(sizes, min(_LEAST_WIDTH, 1 / len(sizes)))
    return sizes / sizes.sum()


def in_order(shares: Array) -> Array:
    """Rows by their largest topic, the group's main topics first, and then by that one's share."""
    largest, ranks = shares.argmax(axis=1), np.argsort(np.argsort(-shares.sum(axis=0)))
    return shares[np.lexsort((-shares.max(axis=1), ranks[largest]))]


def leading(parts: Sequence[Array], active: Array, n_topics: int) -> Array:
    """The active topics that are largest in any group, in order of number."""
    peaks = np.max([shares.mean(axis=0) for shares in parts], axis=0)
    order = np.argsort(-peaks, kind="stable")
    return np.sort(order[active[order]][:n_topics])


def draw(parts: Sequence[Array], groups: pd.Categorical, captions: dict[int, str], ax: Any) -> Any:
    """``parts`` are each group's shares. Topics without a caption are drawn as one."""
    spans, shown = widths(groups), list(captions)
    starts = np.cumsum(spans + _GAP) - spans - _GAP
    edges, lines = [], []
    for shares, start, span in zip(parts, starts, spans, strict=True):
        edges.append(np.linspace(start, start + span, len(shares) + 1))
        lines += [in_order(shares)[:, shown], np.zeros((1, len(shown)))]
    steps, tops = np.concatenate(edges), np.vstack(lines).cumsum(axis=1).T
    is_row = np.concatenate([own < own[-1] for own in edges])
    bands = list(zip(tops, COLOURS, captions.values(), strict=False))
    if tops[-1][is_row].min() < 0.99:
        bands.append((is_row, _OTHERS, "others"))
    is_own = ax is None
    ax, handles = canvas.axes(ax, max(10, 3 + 0.22 * len(parts)), 3.6), []
    for at, (heights, colour, _) in enumerate(bands):
        # Each band reaches down behind those below it, which leaves no seams between them.
        style = {"color": colour, "linewidth": 0, "zorder": 1 - at / len(bands)}
        handles.append(ax.fill_between(steps, heights, step="post", **style))
    ax.set(xlim=(0, steps[-1]), ylim=(0, 1), ylabel="Share")
    labels = [canvas.cut(caption, _LONGEST_CAPTION) for *_, caption in bands]
    place = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    canvas.set_legend(ax, handles[::-1], labels[::-1], handlelength=1, **place)

    middles = starts + spans / 2
    canvas.set_ticks(ax.xaxis, groups.categories, _LONGEST_NAME, at=middles)
    ax.tick_params("x", length=0)
    sizes = np.array([label.get_window_extent().width for label in ax.get_xticklabels()])
    room = np.diff(middles) / steps[-1] * ax.bbox.width * 2 / 3  # the legend takes the rest
    if (sizes[1:] + sizes[:-1] > 2 * room).any():  # the groups' names would touch
        ax.tick_params("x", labelrotation=90)
        if is_own:
            ax.figure.set_figheight(ax.figure.get_figheight() + sizes.max() / ax.figure.dpi)
    return ax
