"""The small files that come beside an input: covariates, labels, kinds and lists of words."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpfm._data.column_types import is_missing
from dpfm._data.joining import UNTITLED, key_columns, line_up
from dpfm._data.matching import as_text, folded, group_key
from dpfm._read.cells import as_name, is_numeric
from dpfm._read.delimited import SEPARATORS, SPACED, DelimitedTable, Dialect
from dpfm._read.entries import Entries
from dpfm._read.files import open_bytes, open_text, read_lines, report_latin, suffix
from dpfm._read.grid import GridTable, Record
from dpfm._read.options import Options
from dpfm._read.recognise import recognise
from dpfm._read.records import JsonTable, read_parquet
from dpfm._read.request import Request
from dpfm._read.table import Table
from dpfm._read.workbooks import SheetTable
from dpfm._recipe import Recipe
from dpfm._utils.notes import listed, note, quoted

_TABLES: dict[str, Any] = {
    "csv": DelimitedTable,
    "json": JsonTable,
    "parquet": read_parquet,
    "xlsx": SheetTable,
}
_DELIMITED = (".csv", ".tsv", ".tab", ".psv")
_LABEL = re.compile("(label|class|categor(y|ie)|target|kind|type|group)(e?s)?")
_BATCH = re.compile("batch(es)?")
_ENTRY = re.compile("(stop[ _]?)?words?|(phrase|term|token|feature|name)s?|vocab(ulary)?")


def _format(path: Path, **options: Any) -> tuple[str, Request]:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    request = Request(Options.checked(options), Entries(), Recipe(), is_table=True)
    if (name := recognise(path, request)) not in _TABLES:
        raise ValueError(f"{path} is not a table. Give a CSV, JSON, Parquet or Excel file.")
    if name in ("csv", "json"):
        report_latin(path, request.encoding_of(path))
    return name, request


def _as_frame(table: Table) -> pd.DataFrame:
    table.find_late_columns()
    table.keeps_blank_rows = True
    columns = list(range(len(table.columns)))
    return table.frame(columns, np.vstack([own.objects() for own in table.parts(columns)]).T)


def read_frame(path: Path, **options: Any) -> pd.DataFrame:
    """A table with a header. A saved index is a column."""
    name, request = _format(path, **options)
    return _as_frame(_TABLES[name](path, request))


def is_text(path: Path) -> bool:
    with open_bytes(path) as file:
        return file.read(4) not in (b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0")


def read_rows(path: Path) -> list[Record]:
    """Every row, whether it is a header, blank or of another width."""
    name, request = _format(path, header=False)
    if name != "csv":
        if isinstance(table := _TABLES[name](path, request), GridTable):
            return [record for _, record in table.records()]
        return [table.columns] * (table.columns != ["text"]) + _as_frame(table).to_numpy().tolist()
    with open_text(path, request.encoding_of(path)) as file:
        text = file.read().removesuffix("\n") + "\n"

    def split(mark: str) -> list[Record]:
        whole, rest = Dialect(mark, True).whole_records(text)
        return [own for _, own in Dialect(mark, not rest).records(text if rest else whole)]

    # In a plain list, a comma before a space is part of a name.
    is_list = suffix(path) not in _DELIMITED and 2 * text.count(", ") > text.count(",")
    marks = " " if text.startswith('"') and SPACED.match(text) else SEPARATORS[is_list:]
    rows = max(map(split, marks), key=lambda own: sum(len(row) > 1 for row in own))
    return rows if 2 * sum(len(row) > 1 for row in rows) > sum(map(bool, rows)) else split("\x1f")


def _columns_in_use(rows: list[Record]) -> list[int]:
    return sorted({at for row in rows for at, cell in enumerate(row) if as_name(cell)})


def read_list(path: Path) -> list[str]:
    """Words or names: the lines of a text, or a table's column of them."""
    if is_text(path) and suffix(path) not in (*_DELIMITED, ".json"):
        return list(read_lines(path))
    if not (rows := [row for row in read_rows(path) if any(map(as_name, row))]):
        return []
    if named := [at for at, cell in enumerate(rows[0]) if _ENTRY.fullmatch(folded(as_text(cell)))]:
        return [as_name(row[named[0]]) for row in rows[1:] if len(row) > named[0]]
    return ["\t".join(filter(None, map(as_name, row))) for row in rows]


def _one_each(path: Path, rows: list[Record], size: int, what: str) -> list[Any]:
    """``size`` settles whether there is a header, and whether blank lines are missing values."""
    if len(used := _columns_in_use(rows)) != 1:
        raise ValueError(
            f"{path} has {len(used)} columns. Give one, with a line for each of the {what}."
        )
    # None marks a blank line, which may or may not be a missing value. A pair of quotes is one.
    cells = [
        row[used[0]] if any(map(as_name, row)) else "" if row == ("",) else None for row in rows
    ]
    top = next(at for at, cell in enumerate(cells) if as_name(cell))
    uses = Counter(group_key(as_text(cell)) for cell in cells if not is_missing(cell))
    is_lone = uses.pop(first := group_key(as_text(cells[top])), 0) == 1 and bool(uses)
    is_unlike = (
        all(map(is_numeric, uses)) != is_numeric(first) or min(uses.values(), default=0) >= 10
    )
    is_header = is_lone and bool(is_unlike or _LABEL.fullmatch(first) or _BATCH.fullmatch(first))
    # The lines on which the values may start. pandas heads a column that has no name with 0.
    starts = [0] * (not is_header) + [top + 1] * (is_lone or first == "0")
    found: dict[int, list[Any]] = {}
    for start in starts:
        filled = [cell for cell in cells[start:] if cell is not None]
        if len(cells) - start >= size and not any(map(as_name, cells[start + size :])):
            found[start] = cells[start : start + size]
        elif len(filled) == size:
            found[start] = filled
    if len(found) != 1:
        n_values = sum(cell is not None for cell in cells[starts[0] :])
        fault = "It may or may not have a header" if found else f"It has {n_values:,} values"
        raise ValueError(
            f"{path} needs a line for each of {size:,} {what}. {fault}. Start it with a header "
            f'such as "label", unless {quoted(cells[top])} is one. Write a missing value as NA.'
        )
    if 0 not in found and not is_header:
        note(f"{path}: {quoted(cells[top])} is taken for a header.")
    return found.popitem()[1]


def read_kinds(path: Path, n_columns: int) -> list[Any]:
    return _one_each(path, read_rows(path), n_columns, "columns")


def read_column(path: Path, rows: pd.DataFrame, what: str) -> list[Any]:
    """The "labels" or "batches" of the ``rows``: one a line, or a table's column beside a key."""
    title, titles = ("label", _LABEL) if what == "labels" else ("batch", _BATCH)
    if len(_columns_in_use(lines := read_rows(path))) < 2:
        return _one_each(path, lines, len(rows), "rows")
    firsts = pd.Index([as_name(row[0]) for row in lines if any(map(as_name, row))])
    is_bare = len(firsts) == len(rows) and firsts[0] in {"0", *rows.index.map(as_name)}
    if is_bare and not firsts.is_unique:
        raise ValueError(f'{path} has several columns and no header. Call one of them "{title}".')
    table = read_frame(path, header=not is_bare).rename(columns={"1": ""} if is_bare else {})
    places, keys = line_up(rows, table, what), key_columns(rows, table)
    free = [name for name in table if name not in keys and not UNTITLED.fullmatch(name)]
    named = [name for name in free if titles.fullmatch(folded(name))] or free
    named = named if len(named) == 1 else [own for own in named if not table[own].is_unique]
    if (
        len(named := named or [name for name in table if name == "x"]) != 1
    ):  # R's title for a vector
        raise ValueError(f'{path} has the columns {listed(table, 12)}. Call one of them "{title}".')
    return list(table[named[0]].iloc[places])
