"""matplotlib axes and text. A user's text is never read as mathematics, and is cut to fit."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from dpfm._utils.escaping import printable
from dpfm._utils.extras import require

BLUE, PALE, GREY = "#1b5fa8", "#8db8e6", "#566274"

# matplotlib's own font lacks these scripts.
_FALLBACKS = (
    *(f"Noto Sans {script}" for script in ("CJK SC", "CJK JP", "Arabic", "Devanagari", "Thai")),
    *("WenQuanYi Zen Hei", "PingFang SC", "Hiragino Sans GB", "Arial Unicode MS"),
)


def _matplotlib(part: str = "") -> Any:
    return require(f"matplotlib{part}", "plot", "Plotting")


@cache
def _installed_fallbacks() -> list[str]:
    installed = set(_matplotlib(".font_manager").get_font_names())
    return [family for family in _FALLBACKS if family in installed]


def plain() -> dict[str, Any]:
    families = [*_matplotlib().rcParams["font.family"], *_installed_fallbacks()]
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def axes(given: Any, width: float, height: float) -> Any:
    if given is not None:
        return given
    made = _matplotlib(".pyplot").subplots(figsize=(width, height), layout="constrained")[1]
    made.spines[["top", "right"]].set_visible(False)
    return made


def points(ax: Any) -> tuple[float, float]:
    """The width and height of the axes."""
    scale = 72 / ax.figure.dpi
    return ax.bbox.width * scale, ax.bbox.height * scale


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def write(
    ax: Any, x: float, y: float, text: str | list[str], size: float, width: float, **style: Any
) -> None:
    """One line or several, no wider than ``width`` of the axes."""
    lines = [printable(line) for line in ([text] if isinstance(text, str) else text)]
    label = ax.text(x, y, "", fontsize=size, **{"va": "center"} | plain() | style)
    for at, line in enumerate(lines):
        for length in range(min(len(line), 120), 0, -1):
            lines[at] = _cut(line, length)
            label.set_text(lines[at])
            if label.get_window_extent().width <= width * ax.bbox.width:
                break
    label.set_text("\n".join(lines))


def set_title(ax: Any, text: str) -> None:
    ax.set_title(
        _cut(printable(text[:1].upper() + text[1:]), 50), fontsize=11, loc="left", **plain()
    )


def set_ticks(axis: Any, labels: Iterable[object], length: int, **style: Any) -> None:
    texts = [_cut(printable(str(label)), length) for label in labels]
    axis.set_ticks(range(len(texts)), texts, fontsize=9, **plain(), **style)
