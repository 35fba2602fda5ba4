"""Keeping users' text from being taken for anything else."""

import re
from typing import Any

import pandas as pd

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def printable(text: str, kept: str = "") -> str:
    """The text with its control characters spelt out, but for the ``kept`` ones.

    A name then cannot steer a terminal or break a line.
    """

    def spell_out(match: re.Match[str]) -> str:
        character = match[0]
        return character if character in kept else ascii(character)[1:-1]

    return _CONTROL.sub(spell_out, text)


def inert(cell: Any) -> Any:
    """The cell, with a leading apostrophe if a spreadsheet would take it for a formula."""
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\r\n", "\n").replace("\r", "\n")  # a lone \r would not be quoted
    if _FORMULA.match(cell) and not re.fullmatch(r"-[0-9]+", cell):
        return f"'{cell}"
    return cell


def inert_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """A copy of the table in which no title or cell could be taken for a formula."""
    frame = frame.rename(columns=inert)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            frame.isetitem(position, frame.iloc[:, position].astype(object).map(inert))
    return frame
