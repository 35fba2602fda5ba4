"""Excel workbooks."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from dpfm._data.matching import folded
from dpfm._read.cells import is_blank
from dpfm._read.files import open_seekable
from dpfm._read.grid import Chunk, Record, SheetTable, find_named_header
from dpfm._read.options import Options
from dpfm._read.table import HEAD_ROWS, Table
from dpfm._utils.extras import require
from dpfm._utils.files import reporting_damage
from dpfm._utils.notes import listed, quoted

_CHUNK_ROWS = 2 * HEAD_ROWS


def _shown(cell: Any) -> Any:
    """A code such as 007 or 250.00 is often a number with a format."""
    value = cell.value
    if type(value) in (int, float) and re.fullmatch(r"00+|0+\.00?", cell.number_format or ""):
        decimals = len(cell.number_format.partition(".")[2])
        text = f"{value:0{len(cell.number_format)}.{decimals}f}"
        return text if float(text) == value else value
    return value


def _chunks(path: Path, sheet: Any) -> Iterator[Chunk]:
    sheet.reset_dimensions()  # some writers state a wrong size
    rows = sheet.iter_rows()
    for first in count(1, _CHUNK_ROWS):
        with reporting_damage(path):
            records = [[_shown(cell) for cell in row] for row in islice(rows, _CHUNK_ROWS)]
        if not records:
            return
        width = max(map(len, records))
        yield first + np.arange(len(records)), [(*r, *[None] * (width - len(r))) for r in records]


def _is_tabular(records: list[Record]) -> bool:
    return sum(sum(not is_blank(cell) for cell in record) > 1 for record in records) > 1


def _choose_sheet(path: Path, sheets: list[Any], wanted: Sequence[str], name: str | None) -> Any:
    titles = [sheet.title for sheet in sheets]
    if name is not None:
        for sheet in sheets:
            if folded(sheet.title) == folded(name):
                return sheet
        raise ValueError(f"{path} has no sheet {quoted(name)}; it has {listed(titles, 20)}.")
    heads = {sheet: next(_chunks(path, sheet), (None, []))[1] for sheet in sheets}
    likely = (
        [sheet for sheet in sheets if find_named_header(heads[sheet], wanted) is not None]
        or [sheet for sheet in sheets if _is_tabular(heads[sheet])]
        or [sheet for sheet in sheets if heads[sheet]]
        or sheets[:1]
    )
    if len(likely) != 1:
        raise ValueError(f"{path} has the sheets {listed(titles, 20)}. Choose one with sheet=.")
    return likely[0]


@contextmanager
def open_workbook(path: Path, wanted: Sequence[str], options: Options) -> Iterator[Table]:
    openpyxl = require("openpyxl", "tables", "Reading a workbook")
    with open_seekable(path) as file:
        with reporting_damage(path), warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with closing(book):
            sheet = _choose_sheet(path, book.worksheets, wanted, options.sheet)
            yield SheetTable(str(path), _chunks(path, sheet), wanted, options.header)
