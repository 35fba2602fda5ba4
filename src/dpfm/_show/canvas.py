"""matplotlib axes and text. A user's text is never read as mathematics, and is cut to fit."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from dpfm._utils.escaping import printable
from dpfm._utils.extras import require

BLUE, PALE, GREY = "#1b5fa8", "#8db8e6", "#566274"
_LINE_COLOURS, _DASHES = (BLUE, "#d97706", "black", GREY, "#0f766e"), ("-", "--", ":", "-.")

# matplotlib's own font lacks these scripts.
_FALLBACKS = (
    *(f"Noto Sans {script}" for script in ("CJK SC", "CJK JP", "Arabic", "Devanagari", "Thai")),
    *("WenQuanYi Zen Hei", "PingFang SC", "Hiragino Sans GB", "Arial Unicode MS"),
)


def matplotlib(part: str = "") -> Any:
    return require(f"matplotlib{part}", "plot", "Plotting")


@cache
def _installed_fallbacks() -> list[str]:
    installed = set(matplotlib(".font_manager").get_font_names())
    return [family for family in _FALLBACKS if family in installed]


def plain() -> dict[str, Any]:
    """The style of a user's text."""
    families = [*matplotlib().rcParams["font.family"], *_installed_fallbacks()]
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def axes(given: Any, width: float, height: float) -> Any:
    if given is not None:
        return given
    made = matplotlib(".pyplot").subplots(figsize=(width, height), layout="constrained")[1]
    made.spines[["top", "right"]].set_visible(False)
    return made


def points(ax: Any) -> tuple[float, float]:
    """The width and height of the axes."""
    scale = 72 / ax.figure.dpi
    return ax.bbox.width * scale, ax.bbox.height * scale


def line_style(number: int) -> dict[str, str]:
    colour, dashes = _LINE_COLOURS[number % len(_LINE_COLOURS)], _DASHES[number % len(_DASHES)]
    return {"color": colour, "linestyle": dashes}


def cut(value: object, length: int) -> str:
    text = printable(str(value))
    return text if len(text) <= length else f"{text[: length - 1]}…"


def write(
    ax: Any, x: float, y: float, text: str | list[str], size: float, width: float, **style: Any
) -> None:
    """One line or several, no wider than ``width`` of the axes."""
    lines = [printable(line) for line in ([text] if isinstance(text, str) else text)]
    label = ax.text(x, y, "", fontsize=size, **{"va": "center"} | plain() | style)
    for at, line in enumerate(lines):
        for length in range(min(len(line), 120), 0, -1):
            lines[at] = cut(line, length)
            label.set_text(lines[at])
            if label.get_window_extent().width <= width * ax.bbox.width:
                break
    label.set_text("\n".join(lines))


def set_title(ax: Any, text: str) -> None:
    ax.set_title(cut(text[:1].upper() + text[1:], 50), fontsize=11, loc="left", **plain())


def set_ticks(axis: Any, labels: Iterable[object], length: int, at: Any = None) -> None:
    """``at`` these places, or else at 0, 1 and so on."""
    texts = [cut(label, length) for label in labels]
    axis.set_ticks(range(len(texts)) if at is None else at, texts, fontsize=9, **plain())


def set_legend(ax: Any, handles: Sequence[Any], labels: Iterable[str], **style: Any) -> None:
    """The labels are set afterwards, since matplotlib hides one that starts with an underscore."""
    legend = ax.legend(handles, ["label"] * len(handles), frameon=False, **style)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, fontsize=9, **plain())
