"""Excel workbooks."""

import re
import warnings
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

from dpfm._data.column_types import BARE_NA
from dpfm._data.matching import folded
from dpfm._read.cells import as_name
from dpfm._read.files import open_bytes
from dpfm._read.grid import GridTable, Numbered, find_header
from dpfm._read.request import Request
from dpfm._read.table import HEAD_ROWS
from dpfm._utils.extras import require
from dpfm._utils.files import reporting_damage
from dpfm._utils.notes import listed, note, quoted


class SheetTable(GridTable):
    unit = "row"

    def __init__(self, path: Path, request: Request) -> None:
        self._library, self.name = require("openpyxl", "tables", "Reading a workbook"), str(path)
        opener = self._library.reader.excel.ExcelReader
        with (
            open_bytes(path) as file,
            reporting_damage(path),
            warnings.catch_warnings(action="ignore"),
        ):
            (reader := opener(BytesIO(file.read()), read_only=True, data_only=True)).read()
        self._sheet = self._choose(reader.wb.worksheets, request)
        # openpyxl lists merged cells only when it holds every sheet whole, as objects.
        with reporting_damage(path):
            members = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
            contents = reader.archive.read(members[self._sheet.title])
        spans = re.findall(rb"<(?:\w+:)?mergeCell ref=.(\w+:\w+)", contents)
        bounds = (self._library.utils.range_boundaries(span.decode()) for span in spans)
        self._merged = {(top, left - 1): end for left, top, _, end in bounds if end > top}
        if self._merged:
            note(f"{path}: a cell that is merged down a column is repeated in each of its rows.")
        super().__init__(str(path), request)
        self.thousands = self.thousands or "either"  # of numbers that are stored as text

    def _choose(self, sheets: list[Any], request: Request) -> Any:
        """The named sheet; or the only one with the wanted columns, a table, or any cells."""
        titles, name = listed((own.title for own in sheets), 20), request.options.sheet

        def promise(sheet: Any) -> tuple[bool, bool, bool]:
            head = list(islice(self._rows(sheet), HEAD_ROWS))
            is_table = sum(sum(map(bool, map(as_name, row))) > 1 for row in head) > 1
            is_named = find_header(head, request.wanted_names())[1]
            return is_named, is_named or is_table, any(head)

        ranks = [folded(own.title) == folded(name) if name else promise(own) for own in sheets]
        if name and True not in ranks:
            raise ValueError(f"{self.name} has no sheet {quoted(name)}; it has {titles}.")
        if not ranks or ranks.count(max(ranks)) > 1:
            raise ValueError(f"{self.name} has the sheets {titles}. Choose one with sheet=.")
        return sheets[ranks.index(max(ranks))]

    def _shown(self, cell: Any) -> Any:
        """A code such as 007 or 250.00 is often a number with a format."""
        if (value := cell.value) == BARE_NA:  # a sheet has no quotes to tell the two apart
            return BARE_NA
        if type(value) in (int, float) and re.fullmatch(r"00+|0+\.00?", cell.number_format or ""):
            decimals = len(cell.number_format.partition(".")[2])
            text = f"{value:0{len(cell.number_format)}.{decimals}f}"
            return text if float(text) == value else value
        return self._library.utils.escape.unescape(value) if isinstance(value, str) else value

    def _rows(self, sheet: Any) -> Iterator[list[Any]]:
        sheet.reset_dimensions()  # some writers state a wrong size
        with reporting_damage(self.name):
            yield from ([self._shown(cell) for cell in row] for row in sheet.iter_rows())

    def records(self) -> Iterator[Numbered]:
        width = max(map(len, islice(self._rows(self._sheet), 2 * HEAD_ROWS)), default=0)
        spans: dict[int, tuple[int, Any]] = {}  # by column, a merged cell's last row and its value
        for line, row in enumerate(self._rows(self._sheet), start=1):
            row += [None] * (width - len(row))
            for at in range(width if self._merged else 0):
                if end := self._merged.get((line, at)):
                    spans[at] = end, row[at]
                elif at in spans and line <= spans[at][0]:
                    row[at] = spans[at][1]
            yield line, row[:width]
