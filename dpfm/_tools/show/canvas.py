"""matplotlib axes and text. A user's text is never read as mathematics, and is cut to fit."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from dpfm._support.escaping import printable
from dpfm._support.extras import require

BLUE = "#1b5fa8"
PALE = "#8db8e6"
GREY = "#566274"
_LINE_COLOURS = (BLUE, "#d97706", "black", GREY, "#0f766e")
_DASHES = ("-", "--", ":", "-.")

# Fonts for the scripts that matplotlib's own font lacks.
_FALLBACKS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Noto Sans Arabic",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
    "WenQuanYi Zen Hei",
    "PingFang SC",
    "Hiragino Sans GB",
    "Arial Unicode MS",
)


def matplotlib(submodule: str = "") -> Any:
    """Import matplotlib, or a submodule such as ".pyplot"."""
    return require(f"matplotlib{submodule}", "plot", "Plotting")


@cache
def _installed_fallbacks() -> list[str]:
    installed = set(matplotlib(".font_manager").get_font_names())
    return [family for family in _FALLBACKS if family in installed]


def plain() -> dict[str, Any]:
    """The style of a user's text."""
    families = [*matplotlib().rcParams["font.family"], *_installed_fallbacks()]
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def axes(ax: Any, width: float, height: float) -> Any:
    """The axes that the user gave, or else those of a new figure of this size in inches."""
    if ax is not None:
        return ax
    _, ax = matplotlib(".pyplot").subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def points(ax: Any) -> tuple[float, float]:
    """The width and height of the axes, in points."""
    scale = 72 / ax.figure.dpi
    return ax.bbox.width * scale, ax.bbox.height * scale


def line_style(number: int) -> dict[str, str]:
    """The colour and dashes of a plot's line of this number."""
    return {
        "color": _LINE_COLOURS[number % len(_LINE_COLOURS)],
        "linestyle": _DASHES[number % len(_DASHES)],
    }


def cut(value: object, length: int) -> str:
    """The value as printable text of at most ``length`` characters."""
    text = printable(str(value))
    return text if len(text) <= length else f"{text[: length - 1]}…"


def write(
    ax: Any, x: float, y: float, text: str | list[str], size: float, width: float, **style: Any
) -> None:
    """Write one line or several, each cut to the share ``width`` of the axes' width."""
    label = ax.text(x, y, "", fontsize=size, **{"va": "center"} | plain() | style)
    lines = [text] if isinstance(text, str) else text
    fitted = [_cut_to_width(printable(line), label, width * ax.bbox.width) for line in lines]
    label.set_text("\n".join(fitted))


def _cut_to_width(line: str, label: Any, pixels: float) -> str:
    """The longest start of the line that fits, which is found by trying each in ``label``."""
    shortened = line
    for length in range(min(len(line), 120), 0, -1):
        shortened = cut(line, length)
        label.set_text(shortened)
        if label.get_window_extent().width <= pixels:
            break
    return shortened


def set_title(ax: Any, text: str) -> None:
    ax.set_title(cut(text, 60), fontsize=11, loc="left", **plain())


def as_percentages(axis: Any, symbol: str = "%") -> None:
    """Label an axis of shares in hundredths, with as many decimals as its ticks need."""
    ticker = matplotlib(".ticker")
    axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(
        lambda share, _: f"{round(100 * share, 8):g}{symbol}".replace("-", "\u2212")
    )


def set_ticks(axis: Any, labels: Iterable[object], length: int, positions: Any = None) -> None:
    """Put the labels, cut to ``length``, at ``positions``, or else at 0, 1 and so on."""
    texts = [cut(label, length) for label in labels]
    if positions is None:
        positions = range(len(texts))
    axis.set_ticks(positions, texts, fontsize=9, **plain())


def set_legend(ax: Any, handles: Sequence[Any], labels: Iterable[str], **style: Any) -> None:
    """Add a legend that shows each label as it is written."""
    # The labels are set afterwards, since matplotlib hides one that starts with an underscore.
    legend = ax.legend(handles, ["label"] * len(handles), frameon=False, **style)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, fontsize=9, **plain())
