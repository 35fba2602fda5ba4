"""The table inside the rows of a text file or a sheet, among titles, blank rows and totals."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from dpfm._rows.matching import folded
from dpfm._support.arrays import Array
from dpfm._support.notes import counted, note, quoted
from dpfm._tools.read.cells import as_count, as_name, is_numeric
from dpfm._tools.read.request import Request
from dpfm._tools.read.table import CHUNK_CELLS, HEAD_ROWS, Cells, Table

Record = Sequence[Any]
NumberedRecord = tuple[int, Record]  # with the line on which it starts
GridChunk = tuple[Cells, Array]  # rows cut or padded to the table's width, and their former widths

TOTALS = {"total", "totals", "grand total", "sum", "all", "gesamt", "summe", "totale", "totaal"}


def has_cells(record: Record) -> bool:
    """Whether any cell of a record is not blank."""
    return any(map(as_name, record))


def find_header(records: Sequence[Record], wanted_names: Sequence[str]) -> tuple[int | None, bool]:
    """The header's position among the records, and whether it has the wanted names.

    Without them, it is the first record that fills every column in use, except perhaps the first.
    """
    name_of = cache(as_name)
    wanted = {folded(name) for name in wanted_names}
    if wanted:
        for position, record in enumerate(records):
            if wanted <= {folded(name_of(cell)) for cell in set(record)}:
                return position, True

    filled_columns = []
    widths: Counter[int] = Counter()
    for record in records:
        filled = {column for column, cell in enumerate(record) if name_of(cell)}
        filled_columns.append(filled)
        if filled:
            widths[len(record)] += 1
    if not widths:
        return None, False
    usual_width = max(widths, key=lambda width: (widths[width], width))
    used: set[int] = set()
    for filled in filled_columns:
        if max(filled, default=0) < usual_width:
            used |= filled
    needed = used - {min(used)} if len(used) > 1 else used
    for position, filled in enumerate(filled_columns):
        # R leaves the corner above the rows' names out altogether.
        lacks_corner = len(records[position]) == len(filled) == usual_width - 1 and len(filled) > 1
        if filled >= needed or lacks_corner:
            return position, False
    fullest = max(range(len(records)), key=lambda position: len(filled_columns[position]))
    return fullest, False


def _rows_like(cells: Cells, names: Sequence[str], is_candidate: Array) -> Array:
    """A mask of the candidate rows whose cells are exactly these names."""
    is_like = is_candidate.copy()
    column = len(names) - 1
    while column >= 0 and is_like.any():  # one column usually rules out all of them
        candidates = cells.take(columns=[column]).take(is_like)
        is_like[is_like] = _cells_named(candidates, names[column])
        column -= 1
    return is_like


def _cells_named(column: Cells, name: str) -> Array:
    """For each cell of one column, whether it holds this name."""
    return column.coded(lambda cell: as_name(cell) == name, 0)


def _name_of_totals(record: Record) -> str | None:
    """A record's name, such as "total", if the record looks like a row of totals."""
    texts = [folded(as_name(cell)).rstrip(":") for cell in record if as_name(cell)]
    if texts and texts[0] in TOTALS and len(record) > 1 and all(map(is_numeric, texts[1:])):
        return texts[0]
    return None


class GridTable(Table):
    """A table that has to be found among records of any width, which a subclass supplies."""

    def __init__(self, name: str, request: Request) -> None:
        self.name = name
        self._options = request.options
        self.thousands = request.options.thousands
        has_header = request.options.header is not False

        top = list(islice(self.records(), HEAD_ROWS))
        filled = {line: record for line, record in top if has_cells(record)}
        lines = list(filled)
        records = list(filled.values())
        start, is_named = find_header(records, request.wanted_names())
        if start is None:
            raise ValueError(f"{name} is empty.")
        if start and has_header:
            title = quoted(next(filter(as_name, records[0])))
            note(f"{name}: the table starts on {self.unit} {lines[start]}; {title} is left out.")
        self.header_is_guessed = request.options.header is None and not is_named
        self._last_header_line = 0
        if has_header:
            below = (record for record in records[start + 1 :] if record != records[start])
            self._last_header_line = lines[start + self._count_survey_headers(below)]

        body = [(line, record) for line, record in filled.items() if line > self._last_header_line]
        if not body:
            raise ValueError(f"{name} has no rows below its header.")
        names = [as_name(cell) for cell in records[start]]
        if all(len(record) == len(names) + 1 and as_name(record[-1]) for _, record in body[:20]):
            names.insert(0, "")  # the header lacks the corner above the rows' names
        self.columns = names if has_header else [str(column + 1) for column in range(len(names))]
        _, last_record = body[-1]
        if len(body) > 1 and _name_of_totals(last_record) is not None:
            body.pop()
        head, _ = self._as_chunk(body)
        self.head = head.objects()

    @abstractmethod
    def records(self) -> Iterator[NumberedRecord]:
        """Yield every record of the file, whether or not it belongs to the table."""

    def _grid_chunks(self) -> Iterator[GridChunk]:
        """Yield every record of the file, in chunks of the table's width."""
        records = self.records()
        while chunk := list(islice(records, 1 + CHUNK_CELLS // len(self.columns))):
            yield self._as_chunk(chunk)

    def _as_chunk(self, numbered: Iterable[NumberedRecord]) -> GridChunk:
        """Cut or pad records to the table's width. Blank cells past it do not widen a record."""
        lines, records = zip(*numbered, strict=True)
        width = len(self.columns)
        widths = np.fromiter(map(len, records), np.int64)
        for row in np.flatnonzero(widths > width):
            if not has_cells(records[row][width:]):
                widths[row] = width
        padding = [""] * width
        rows = (
            record if len(record) == width else [*record, *padding][:width] for record in records
        )
        return Cells.of(lines, rows, width), widths

    def _body(self) -> Iterator[tuple[Cells, Array, Array]]:
        """Yield chunks of the rows below the header, with their widths and which are blank."""
        width = len(self.columns)
        header_has_words = not all(map(is_numeric, filter(None, self.columns)))
        for cells, widths in self._grid_chunks():
            is_blank = _rows_like(cells, [""] * width, widths <= width)
            is_kept = ~is_blank
            if self.keeps_blank_rows:
                # Among several columns, a blank row must still have all its fields.
                fewest_fields = width if width > 1 else 0
                is_kept |= widths >= fewest_fields
            is_kept &= cells.lines > self._last_header_line
            if width > 1 and header_has_words:  # it comes again where two files were joined
                is_kept &= ~_rows_like(cells, self.columns, is_kept)
            if width == 1 and self.unit == "line":  # a line of "" is a missing text, not a blank
                is_blank &= widths == 0
            kept = cells if is_kept.all() else cells.take(is_kept)
            yield kept, widths[is_kept], is_blank[is_kept]

    def chunks(self, columns: list[int]) -> Iterator[Cells]:
        """Yield the cells of these columns, without any totals or blank rows at the table's end.

        A chunk is held back until more rows follow, since it may turn out to be the last.
        """
        width = len(self.columns)
        named_width = 1 + np.flatnonzero(self.columns).max(initial=0)
        held: list[Cells] = []
        short_lines: list[int] = []  # only the first two
        blank_lines: list[int] = []
        for cells, widths, is_blank in self._body():
            is_short = (widths < named_width) & ~is_blank
            is_faulty = (widths > width) | (is_short & (widths <= max(columns)))
            if is_faulty.any():
                row = is_faulty.argmax()
                sizes = f"it has {counted(widths[row], 'field')}, but the table has {width}"
                cure = "It is truncated or is not data, or a field lacks its quotes"
                raise self.fault(cells.lines[row], f"{sizes}. {cure}.")
            short_lines = [*short_lines, *cells.lines[is_short]][:2]
            blank_lines.extend(cells.lines[is_blank])
            if not is_blank.all():
                for chunk in held:
                    yield chunk.take(columns=columns)
                held = []
                last_filled_row = cells.take(np.flatnonzero(~is_blank)[-1:])
            held.append(cells)
        if not any(len(chunk.lines) for chunk in held):
            return
        last_line = last_filled_row.lines[0]
        if self._is_totals(last_filled_row):
            last_line -= 1
        self._report_odd_lines(short_lines, blank_lines, last_line)
        for chunk in held:
            yield chunk.take(chunk.lines <= last_line, columns)

    def _report_odd_lines(self, short_lines: list[int], blank_lines: list[int], end: int) -> None:
        """Tell the user how short and blank lines were taken. ``end`` is the last line of data."""
        if short_lines == [end]:
            raise self.fault(end, "it lacks fields. The file is truncated, or this is not data.")
        if short_lines:
            note(f"{self.name}: lines such as {short_lines[0]} lack their last, unused fields.")
        inner = [line for line in blank_lines if line < end]
        if inner:
            note(f"{self.name}: blank {self.unit}s such as {inner[0]} are taken for missing texts.")
        if len(blank_lines) > len(inner):
            note(f"{self.name}: the blank {self.unit}s after {end} are taken for no rows at all.")

    def _is_totals(self, row: Cells) -> bool:
        """Whether the last row holds totals.

        Its name must say so. Unless the user has too, a second pass must find it to be the sum of
        the rows above.
        """
        name = _name_of_totals(row.objects()[0])
        if name is None:
            return False
        if self._options.totals is not None:
            return self._options.totals

        def count_of(cell: Any) -> int:
            return as_count(cell, self._options.thousands or ",")

        line = row.lines[0]
        claimed = row.coded(count_of, slice(None))[0]
        columns = np.flatnonzero(claimed >= 0)
        sums = np.zeros(len(columns), np.int64)
        n_rows = 0
        for cells, _, _ in self._body():
            above = cells.take(cells.lines < line).coded(count_of, columns).clip(0)
            sums += above.sum(axis=0)
            n_rows += len(above)
        if sums.any() and (sums == claimed[columns]).all() and (n_rows > 1 or name != "all"):
            note(f"{self.name}: {self.unit} {line} holds totals, and is left out.")
            return True
        if name != "all":
            cure = "Set totals=True to leave it out, or totals=False to keep it"
            raise self.fault(line, f"it is called {name!r}, but is not the sum above it. {cure}.")
        return False
