"""Excel workbooks."""

import re
import warnings
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

from dpfm._rows.column_types import BARE_NA
from dpfm._rows.matching import folded
from dpfm._support.extras import require
from dpfm._support.files import reporting_damage
from dpfm._support.notes import listed, note, quoted
from dpfm._tools.read.cells import as_name
from dpfm._tools.read.files import open_bytes
from dpfm._tools.read.grid import GridTable, NumberedRecord, find_header
from dpfm._tools.read.request import Request
from dpfm._tools.read.table import HEAD_ROWS


class SheetTable(GridTable):
    """The table in one sheet of a workbook."""

    unit = "row"

    def __init__(self, path: Path, request: Request) -> None:
        self._openpyxl = require("openpyxl", "tables", "Reading a workbook")
        self.name = str(path)
        reader_class = self._openpyxl.reader.excel.ExcelReader
        with (
            open_bytes(path) as file,
            reporting_damage(path),
            warnings.catch_warnings(action="ignore"),
        ):
            reader = reader_class(BytesIO(file.read()), read_only=True, data_only=True)
            reader.read()
        self._sheet = self._choose_sheet(reader.wb.worksheets, request)
        self._merge_ends = self._find_merged_cells(path, reader)
        if self._merge_ends:
            note(f"{path}: a cell that is merged down a column is repeated in each of its rows.")
        super().__init__(str(path), request)
        self.thousands = self.thousands or "either"  # for numbers that are stored as text

    def _find_merged_cells(self, path: Path, reader: Any) -> dict[tuple[int, int], int]:
        """The last row of each cell that is merged down a column, by its first row and column."""
        # openpyxl lists merged cells only when it holds every sheet whole, as objects.
        with reporting_damage(path):
            members = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
            contents = reader.archive.read(members[self._sheet.title])
        ends = {}
        for span in re.findall(rb"<(?:\w+:)?mergeCell ref=.(\w+:\w+)", contents):
            left, top, _, bottom = self._openpyxl.utils.range_boundaries(span.decode())
            if bottom > top:
                ends[top, left - 1] = bottom
        return ends

    def _choose_sheet(self, sheets: list[Any], request: Request) -> Any:
        """The named sheet; or the only one with the wanted columns, a table, or any cells."""
        titles = listed((sheet.title for sheet in sheets), 20)
        name = request.options.sheet
        if name:
            candidates = [sheet for sheet in sheets if folded(sheet.title) == folded(name)]
            if not candidates:
                raise ValueError(f"{self.name} has no sheet {quoted(name)}; it has {titles}.")
        else:
            ranks = [self._rank(sheet, request) for sheet in sheets]
            best = max(ranks, default=None)
            candidates = [sheet for sheet, rank in zip(sheets, ranks, strict=True) if rank == best]
        if len(candidates) != 1:
            raise ValueError(f"{self.name} has the sheets {titles}. Choose one with sheet=.")
        return candidates[0]

    def _rank(self, sheet: Any, request: Request) -> tuple[bool, bool, bool]:
        """Whether a sheet has the wanted columns, a table, and any cells."""
        head = list(islice(self._rows(sheet), HEAD_ROWS))
        n_filled = [sum(bool(as_name(cell)) for cell in row) for row in head]
        is_table = sum(n_cells > 1 for n_cells in n_filled) > 1
        _, is_named = find_header(head, request.wanted_names())
        return is_named, is_named or is_table, any(head)

    def _shown(self, cell: Any) -> Any:
        """A cell's value as Excel shows it. A code like 007 or 250.00 is often a padded number."""
        value = cell.value
        if value == BARE_NA:  # a sheet has no quotes to tell a missing value from the name "NA"
            return BARE_NA
        if type(value) in (int, float) and re.fullmatch(r"00+|0+\.00?", cell.number_format or ""):
            decimals = len(cell.number_format.partition(".")[2])
            text = f"{value:0{len(cell.number_format)}.{decimals}f}"
            return text if float(text) == value else value
        return self._openpyxl.utils.escape.unescape(value) if isinstance(value, str) else value

    def _rows(self, sheet: Any) -> Iterator[list[Any]]:
        sheet.reset_dimensions()  # some writers state a wrong size
        with reporting_damage(self.name):
            for row in sheet.iter_rows():
                yield [self._shown(cell) for cell in row]

    def records(self) -> Iterator[NumberedRecord]:
        width = max(map(len, islice(self._rows(self._sheet), 2 * HEAD_ROWS)), default=0)
        latest_merged: dict[int, tuple[int, Any]] = {}  # by column: its last row and its value
        for line, row in enumerate(self._rows(self._sheet), start=1):
            row += [None] * (width - len(row))
            if self._merge_ends:
                for column in range(width):
                    if (line, column) in self._merge_ends:
                        latest_merged[column] = self._merge_ends[line, column], row[column]
                    elif column in latest_merged:
                        last_line, value = latest_merged[column]
                        if line <= last_line:
                            row[column] = value
            yield line, row[:width]
