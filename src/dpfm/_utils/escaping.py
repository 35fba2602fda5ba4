"""Keeping users' text from being taken for anything else."""

import re
from typing import Any

import pandas as pd

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def printable(text: str, kept: str = "") -> str:
    """With control characters spelt out, so that a name cannot steer a terminal or break a line."""
    return _CONTROL.sub(lambda found: found[0] if found[0] in kept else ascii(found[0])[1:-1], text)


def inert(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from taking text for a formula."""
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\r\n", "\n").replace("\r", "\n")  # a lone one would not be quoted
    return f"'{cell}" if _FORMULA.match(cell) and not re.fullmatch(r"-[0-9]+", cell) else cell


def inert_frame(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.rename(columns=inert)
    for at, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            frame.isetitem(at, frame.iloc[:, at].astype(object).map(inert))
    return frame
