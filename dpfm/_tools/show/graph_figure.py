"""Meta-topics as circles, joined by curves to their topics, which are boxes of words."""

import textwrap
from typing import Any

import numpy as np

from dpfm._tools.show import canvas
from dpfm._tools.show.canvas import BLUE, GREY, PALE
from dpfm._tools.show.exports import percent
from dpfm._tools.show.hierarchy import Factor, Link

_LABELS, _CIRCLES, _BOXES = 0.2, 0.245, 0.4  # places along the figure's width
_BOX = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": GREY, "linewidth": 0.6}


def draw(parents: list[Factor], links: list[Link], captions: dict[Factor, str], ax: Any) -> Any:
    """Draw the graph. A shared topic stands once, beside the meta-topic in which it is heaviest."""
    homes = {link.child: link.parent for link in sorted(links, key=lambda link: link.weight)}
    heights, n_lines = _heights(
        parents, [link for link in links if homes[link.child] is link.parent]
    )
    ax = canvas.axes(ax, 8.5, 0.3 * n_lines + 0.3)
    ax.set(xlim=(0, 1), ylim=(n_lines - 0.8, -0.8))
    ax.set_axis_off()
    font_size = min(9, 0.5 * canvas.points(ax)[1] / n_lines)
    along = np.linspace(0, 1, 30)
    for link in links:
        start, end = heights[link.parent], heights[link.child]
        curve = (
            _CIRCLES + (_BOXES - _CIRCLES) * along,
            start + (end - start) * along**2 * (3 - 2 * along),
        )
        colour, order = (PALE, 2) if homes[link.child] is link.parent else ("0.85", 1)
        ax.plot(*curve, color=colour, zorder=order, lw=0.7 + 8 * link.weight, solid_capstyle="butt")
    largest = max(parent.prevalence for parent in parents)
    for parent in parents:
        centre = _CIRCLES, heights[parent]
        diameter = font_size * max(2.8, 4 * np.sqrt(parent.prevalence / largest))
        ax.scatter(*centre, diameter**2, BLUE, zorder=3, clip_on=False)
        size = percent(parent.prevalence)
        canvas.write(ax, *centre, size, 0.85 * font_size, 1, color="white", ha="center", zorder=4)
        label = textwrap.wrap(captions[parent], 18, max_lines=3, placeholder="…")
        canvas.write(ax, _LABELS, centre[1], label, font_size, _LABELS, ha="right")
    for child in homes:
        canvas.write(
            ax, _BOXES, heights[child], captions[child], font_size, 0.98 - _BOXES, bbox=_BOX
        )
    return ax


def _heights(parents: list[Factor], home_links: list[Link]) -> tuple[dict[Factor, float], float]:
    """The line on which each factor stands, and the number of lines in all."""
    heights: dict[Factor, float] = {}
    line = 0.0
    for parent in parents:
        children = [link.child for link in home_links if link.parent is parent]
        span = max(len(children), 2)
        for place, child in enumerate(children):
            heights[child] = line + (span - len(children)) / 2 + place
        heights[parent] = line + (span - 1) / 2
        line += span + 0.6
    return heights, line
