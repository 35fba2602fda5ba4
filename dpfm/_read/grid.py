"""The table inside the rows of a text file or a sheet, among titles, blank rows and totals."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from dpfm._data.matching import folded, trimmed
from dpfm._read.cells import as_text, is_blank, is_numeric
from dpfm._read.table import HEAD_ROWS, Part, Table, as_cells
from dpfm._utils.native import Array
from dpfm._utils.notes import counted, note, quoted

Record = tuple[Any, ...]
Chunk = tuple[Array, list[Record]]  # records, and the line on which each starts

TOTALS = {"total", "totals", "grand total", "sum", "all", "gesamt", "summe", "totale", "totaal"}


def _is_empty(record: Record) -> bool:
    return all(map(is_blank, record))


def find_named_header(records: list[Record], wanted: Sequence[str]) -> int | None:
    keys = {folded(name) for name in wanted}
    for at, record in enumerate(records[:HEAD_ROWS] if keys else []):
        if keys <= {folded(as_text(cell)) for cell in record}:
            return at
    return None


def guess_header(records: list[Record]) -> int | None:
    """The first record that has a cell over every column in use, but perhaps for the corner."""
    filled = [
        {at for at, cell in enumerate(record) if not is_blank(cell)}
        for record in records[:HEAD_ROWS]
    ]
    widths = Counter(len(record) for record, own in zip(records, filled, strict=False) if own)
    if not widths:
        return None
    width = max(widths, key=lambda width: (widths[width], width))
    used = set().union(*(own for own in filled if max(own, default=0) < width))
    needed = used - {min(used)} if len(used) > 1 else used
    for at, own in enumerate(filled):
        # R leaves the corner out altogether.
        if own >= needed or (len(records[at]) == len(own) == width - 1 and len(own) > 1):
            return at
    return max(range(len(filled)), key=lambda at: len(filled[at]))


class GridTable(Table):
    def __init__(
        self, name: str, chunks: Iterator[Chunk], wanted: Sequence[str], header: bool | None
    ) -> None:
        self.name = name
        numbers, records = next(chunks, (np.zeros(0), []))
        named = find_named_header(records, wanted if header is not False else [])
        start = guess_header(records) if named is None else named
        if start is None:
            raise ValueError(f"{name} is empty.")
        if header is False:
            start = next(at for at, record in enumerate(records) if not _is_empty(record))
        elif titles := [record for record in records[:start] if not _is_empty(record)]:
            first = next(cell for cell in titles[0] if not is_blank(cell))
            note(
                f"{name}: the table starts on {self.unit} {numbers[start]}, so what is above it "
                f"({quoted(first)}) is left out."
            )
        self.header_is_guessed = header is None and named is None
        self._header = records[start]
        start += header is not False
        body = [record for record in records[start : start + HEAD_ROWS] if not _is_empty(record)]
        if not body:
            raise ValueError(f"{name} has no rows below its header.")
        if all(len(row) == len(self._header) + 1 and not is_blank(row[-1]) for row in body[:20]):
            self._header = ("", *self._header)
        self._width = len(self._header)
        self.columns = [trimmed(as_text(cell)) for cell in self._header]
        if header is False:
            self.columns, self._header = [str(at + 1) for at in range(self._width)], ()
        body = body[:-1] if len(body) > 1 and _is_total(body[-1]) else body
        self.head = as_cells([self._fitted(record) for record in body], self._width)
        self._chunks = chain([(numbers[start:], records[start:])], chunks)
        self._short: list[int] = []  # the first two short lines

    def _fitted(self, record: Record) -> Record:
        return record[: self._width] + ("",) * (self._width - len(record))

    def parts(self, columns: Sequence[int]) -> Iterator[Part]:
        for numbers, records, is_last in self._without_totals():
            is_regular = set(map(len, records)) == {self._width}
            for at in () if is_regular else range(len(records)):
                if len(records[at]) == self._width:
                    continue
                ends_file = is_last and at == len(records) - 1
                self._check_width(numbers[at], records[at], max(columns), ends_file)
                records[at] = self._fitted(records[at])
            if records:
                yield numbers, as_cells(records, self._width)[:, columns]
        if self._short:
            note(f"{self.name}: lines such as {self._short[0]} lack their last, unused fields.")

    def _without_totals(self) -> Iterator[tuple[Array, list[Record], bool]]:
        """Chunks without blank rows, repeated headers or closing totals; and which is last."""
        held: Chunk | None = None
        telling = {"", self.columns[0]}  # first cells that call for a closer look
        for numbers, records in self._chunks:
            suspects = self._suspects(records, telling)
            dropped = [
                at for at in suspects if records[at] == self._header or _is_empty(records[at])
            ]
            if dropped:
                kept = np.setdiff1d(np.arange(len(records)), dropped)
                numbers, records = numbers[kept], [records[at] for at in kept]
            if records:
                if held:
                    yield *held, False
                held = numbers, records
        if held and _is_total(held[1][-1]):
            note(f"{self.name}: {self.unit} {held[0][-1]} holds totals, and is left out.")
            held = held[0][:-1], held[1][:-1]
        if held:
            yield *held, True

    def _suspects(self, records: list[Record], telling: set[str]) -> list[int]:
        text_of = str.strip if self.unit == "line" else lambda cell: as_text(cell).strip()
        if all(records) and telling.isdisjoint(map(text_of, map(itemgetter(0), records))):
            return []  # the usual case, without a loop in Python
        return [at for at, own in enumerate(records) if not own or text_of(own[0]) in telling]

    def _check_width(self, number: int, record: Record, needed: int, is_last: bool) -> None:
        if self.unit != "line" or (len(record) > self._width and _is_empty(record[self._width :])):
            return
        if len(record) < self._width and not any(self.columns[len(record) :]):
            return
        sizes = f"it has {counted(len(record), 'field')}, but the table has {self._width}"
        if len(record) > self._width:
            raise self.fault(
                number, f"{sizes}. Put quotes around a field that holds the separator."
            )
        if is_last and not self._short:
            raise self.fault(
                number, f"{sizes}. The file is truncated, or {quoted(record[0])} is not data."
            )
        if len(record) <= needed:
            raise self.fault(number, f"{sizes}. Put quotes around a field with a line break.")
        self._short = self._short or [number]


def _is_total(record: Record) -> bool:
    cells = [cell for cell in record if not is_blank(cell)]
    is_named = folded(as_text(cells[0])).rstrip(":") in TOTALS
    return is_named and len(record) > 1 and all(map(is_numeric, cells[1:]))


class SheetTable(GridTable):
    unit = "row"
