"""The table inside the rows of a text file or a sheet, among titles, blank rows and totals."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from dpfm._data.matching import folded
from dpfm._read.cells import as_count, as_name, is_numeric
from dpfm._read.request import Request
from dpfm._read.table import HEAD_ROWS, PART_CELLS, Cells, Table
from dpfm._utils.native import Array
from dpfm._utils.notes import counted, note, quoted

Record = Sequence[Any]
Numbered = tuple[int, Record]  # with the line on which it starts
Chunk = tuple[Cells, Array]  # rows cut or padded to the table's width, and their own widths

TOTALS = {"total", "totals", "grand total", "sum", "all", "gesamt", "summe", "totale", "totaal"}


def find_header(records: Sequence[Record], wanted: Sequence[str]) -> tuple[int | None, bool]:
    """The header's place, and whether it has the wanted names.

    Without them, it is the first record that fills every column in use, except perhaps the first.
    """
    keys, name_of = {folded(name) for name in wanted}, cache(as_name)
    for at, record in enumerate(records if keys else []):
        if keys <= {folded(name_of(cell)) for cell in set(record)}:
            return at, True
    filled = [{at for at, cell in enumerate(record) if name_of(cell)} for record in records]
    widths = Counter(len(record) for record, own in zip(records, filled, strict=True) if own)
    if not widths:
        return None, False
    width = max(widths, key=lambda width: (widths[width], width))
    used = set().union(*(own for own in filled if max(own, default=0) < width))
    needed = used - {min(used)} if len(used) > 1 else used
    for at, own in enumerate(filled):
        # R leaves the corner out altogether.
        if own >= needed or (len(records[at]) == len(own) == width - 1 and len(own) > 1):
            return at, False
    return max(range(len(filled)), key=lambda at: len(filled[at])), False


def _rows_like(cells: Cells, names: Sequence[str], among: Array) -> Array:
    """Which of some rows have just these cells. One column usually rules out all of them."""
    is_like, at = among.copy(), len(names)
    while (at := at - 1) >= 0 and is_like.any():
        column = cells.take(columns=[at]).take(is_like)
        is_like[is_like] = column.coded(lambda cell: as_name(cell) == names[at], 0)
    return is_like


def _closing_name(record: Record) -> str | None:
    """The name of a row that looks like totals."""
    first, *rest = [folded(as_name(cell)).rstrip(":") for cell in record if as_name(cell)] or [""]
    return first if first in TOTALS and len(record) > 1 and all(map(is_numeric, rest)) else None


class GridTable(Table):
    def __init__(self, name: str, request: Request) -> None:
        self.name, self._options, header = name, request.options, request.options.header
        top = list(islice(self.records(), HEAD_ROWS))
        filled = {line: record for line, record in top if any(map(as_name, record))}
        lines, records = list(filled), list(filled.values())
        start, is_named = find_header(records, request.wanted_names())
        if start is None:
            raise ValueError(f"{name} is empty.")
        if start and header is not False:
            title = quoted(next(filter(as_name, records[0])))
            note(f"{name}: the table starts on {self.unit} {lines[start]}; {title} is left out.")
        self.header_is_guessed = header is None and not is_named
        names = [as_name(cell) for cell in records[start]]
        self.thousands = request.options.thousands
        below = (own for own in records[start + 1 :] if own != records[start])
        self._above = 0 if header is False else lines[start + self._further_headers(below)]
        if not (body := [own for own in filled.items() if own[0] > self._above]):
            raise ValueError(f"{name} has no rows below its header.")
        if all(len(row) == len(names) + 1 and as_name(row[-1]) for _, row in body[:20]):
            names.insert(0, "")
        self.columns = [str(at + 1) for at in range(len(names))] if header is False else names
        closes = len(body) > 1 and _closing_name(body[-1][1]) is not None
        self.head = self._chunk(body[:-1] if closes else body)[0].objects()

    @abstractmethod
    def records(self) -> Iterator[Numbered]:
        """One pass over the whole file."""

    def _chunks(self) -> Iterator[Chunk]:
        records = self.records()
        while part := list(islice(records, 1 + PART_CELLS // len(self.columns))):
            yield self._chunk(part)

    def _chunk(self, numbered: Iterable[Numbered]) -> Chunk:
        (lines, records), width = zip(*numbered, strict=True), len(self.columns)
        widths = np.fromiter(map(len, records), np.int64)
        for at in np.flatnonzero(widths > width):
            widths[at] = widths[at] if any(map(as_name, records[at][width:])) else width
        rows = (own if len(own) == width else [*own, *[""] * width][:width] for own in records)
        return Cells.of(lines, rows, width), widths

    def _body(self) -> Iterator[tuple[Cells, Array, Array]]:
        """The rows below the header, their widths, and which are blank."""
        width, is_worded = len(self.columns), not all(map(is_numeric, filter(None, self.columns)))
        for cells, widths in self._chunks():
            is_blank = _rows_like(cells, [""] * width, widths <= width)
            kept = ~is_blank | (self.keeps_blank_rows & (widths >= width * (width > 1)))
            kept &= cells.lines > self._above
            if width > 1 and is_worded:  # two files may have been joined
                kept &= ~_rows_like(cells, self.columns, kept)
            if width == 1 and self.unit == "line":  # a missing text that is written as ""
                is_blank &= widths == 0
            yield cells if kept.all() else cells.take(kept), widths[kept], is_blank[kept]

    def parts(self, columns: list[int]) -> Iterator[Cells]:
        """A part is held back until more rows follow: the last may end in totals or blanks."""
        width, n_named = len(self.columns), 1 + np.flatnonzero(self.columns).max(initial=0)
        held: list[Cells] = []
        short: list[int] = []
        blank: list[int] = []
        for cells, widths, is_blank in self._body():
            is_short = (widths < n_named) & ~is_blank
            for at in np.flatnonzero((widths > width) | (is_short & (widths <= max(columns)))):
                sizes = f"it has {counted(widths[at], 'field')}, but the table has {width}"
                cure = "It is truncated or is not data, or a field lacks its quotes"
                raise self.fault(cells.lines[at], f"{sizes}. {cure}.")
            short, blank = [*short, *cells.lines[is_short]][:2], [*blank, *cells.lines[is_blank]]
            if not is_blank.all():
                yield from (own.take(columns=columns) for own in held)
                held, last = [], cells.take(np.flatnonzero(~is_blank)[-1:])
            held.append(cells)
        if not any(len(own.lines) for own in held):
            return
        end = last.lines[0] - self._is_total(last)
        if short == [end]:
            raise self.fault(end, "it lacks fields. The file is truncated, or this is not data.")
        if short:
            note(f"{self.name}: lines such as {short[0]} lack their last, unused fields.")
        if inner := [line for line in blank if line < end]:
            note(f"{self.name}: blank {self.unit}s such as {inner[0]} are taken for missing texts.")
        if len(blank) > len(inner):
            note(f"{self.name}: the blank {self.unit}s after {end} are taken for no rows at all.")
        yield from (own.take(own.lines <= end, columns) for own in held)

    def _is_total(self, row: Cells) -> bool:
        """Its name must say so, and a second pass must find it the sum of the rows above."""
        line, name, stated = row.lines[0], _closing_name(row.objects()[0]), self._options.totals
        if name is None or stated is not None:
            return bool(name and stated)

        def counts(cells: Cells, columns: Any) -> Array:
            return cells.coded(lambda cell: as_count(cell, self._options.thousands or ","), columns)

        columns = np.flatnonzero((claimed := counts(row, slice(None))[0]) >= 0)
        sums, n_rows = np.zeros(len(columns), np.int64), 0
        for cells, *_ in self._body():
            above = counts(cells.take(cells.lines < line), columns).clip(0)
            sums, n_rows = sums + above.sum(axis=0), n_rows + len(above)
        if sums.any() and (sums == claimed[columns]).all() and (n_rows > 1 or name != "all"):
            note(f"{self.name}: {self.unit} {line} holds totals, and is left out.")
            return True
        if name != "all":
            cure = "Set totals=True to leave it out, or totals=False to keep it"
            raise self.fault(line, f"it is called {name!r}, but is not the sum above it. {cure}.")
        return False
