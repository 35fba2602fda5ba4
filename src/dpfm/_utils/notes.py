"""Telling the user what was decided for them."""

import inspect
import warnings
from collections.abc import Iterable
from itertools import islice

from dpfm._utils.escaping import printable


def note(message: str) -> None:
    """Warn, in the name of the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and str(frame.f_globals.get("__package__")).partition(".")[0] == "dpfm":
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), UserWarning, stacklevel=level)


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listed(values: Iterable[object], most: int = 3) -> str:
    first = [quoted(value) for value in islice(values, most + 1)]
    return ", ".join(first[:most] + ["..."] * (len(first) > most))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
