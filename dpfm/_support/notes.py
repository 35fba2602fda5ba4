"""Telling the user what was decided for them."""

import inspect
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice

from dpfm._support.escaping import printable

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


@contextmanager
def collected_notes() -> Iterator[list[str]]:
    """Gather this thread's notes in a list, in place of giving them."""
    notes: list[str] = []
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)


@contextmanager
def each_note_once() -> Iterator[None]:
    """Hold the notes back until the end, and leave out any repeats."""
    with collected_notes() as notes:
        yield
    for message in dict.fromkeys(notes):
        note(message)


def note(message: str) -> None:
    """Warn, in the name of the first caller outside this package."""
    collected = _collected.get()
    if collected is not None:
        collected.append(message)
        return
    frame = inspect.currentframe()
    stack_level = 1
    while frame and str(frame.f_globals.get("__package__")).partition(".")[0] == "dpfm":
        frame = frame.f_back
        stack_level += 1
    warnings.warn(printable(message), UserWarning, stacklevel=stack_level)


def quoted(value: object) -> str:
    """The value as text in quotation marks, cut to 60 characters."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listed(values: Iterable[object], most: int = 3) -> str:
    """The first ``most`` values, quoted, with dots after them if there are more."""
    texts = [quoted(value) for value in islice(values, most + 1)]
    if len(texts) > most:
        texts[most] = "..."
    return ", ".join(texts)


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as "1 row" or "1,200 rows"."""
    ending = "" if number == 1 else "s"
    return f"{number:,} {noun}{ending}"
