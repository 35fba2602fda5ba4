"""The small files that come beside an input: covariates, labels, kinds and lists of words."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpfm._model.recipe import Recipe
from dpfm._rows.column_types import is_missing
from dpfm._rows.joining import UNTITLED, key_columns, lines_for_rows
from dpfm._rows.matching import as_text, folded, group_key
from dpfm._support.notes import listed, note, quoted
from dpfm._tools.read.cells import as_name, is_fraction, is_numeric
from dpfm._tools.read.delimited import SEPARATORS, SPACED, DelimitedTable, Dialect
from dpfm._tools.read.entries import Entries
from dpfm._tools.read.files import open_bytes, open_text, read_lines, report_latin, suffix
from dpfm._tools.read.grid import GridTable, Record, has_cells
from dpfm._tools.read.options import Options
from dpfm._tools.read.recognise import recognise
from dpfm._tools.read.records import JsonTable, read_parquet
from dpfm._tools.read.request import Request
from dpfm._tools.read.table import Table
from dpfm._tools.read.workbooks import SheetTable

_TABLE_READERS: dict[str, Any] = {
    "csv": DelimitedTable,
    "json": JsonTable,
    "parquet": read_parquet,
    "xlsx": SheetTable,
}
_DELIMITED = (".csv", ".tsv", ".tab", ".psv")
# The titles of a column of labels, of batches, and of a list's entries
_LABEL = re.compile("(label|class|categor(y|ie)|target|kind|type|group)(e?s)?")
_BATCH = re.compile("batch(es)?")
_ENTRY = re.compile("(stop[ _]?)?words?|(phrase|term|token|feature|name)s?|vocab(ulary)?")


def _recognise_table(path: Path, **options: Any) -> tuple[str, Request]:
    """The name of a table's format, and a request for its reader."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    request = Request(Options.checked(options), Entries(), Recipe(), is_table=True)
    format_name = recognise(path, request)
    if format_name not in _TABLE_READERS:
        raise ValueError(f"{path} is not a table. Give a CSV, JSON, Parquet or Excel file.")
    if format_name in ("csv", "json"):
        report_latin(path, request.encoding_of(path))
    return format_name, request


def _as_frame(table: Table) -> pd.DataFrame:
    """All of a table as a data frame, with its blank rows."""
    table.find_late_columns()
    table.keeps_blank_rows = True
    columns = list(range(len(table.columns)))
    cells = np.vstack([chunk.objects() for chunk in table.chunks(columns)])
    return table.frame(columns, cells.T)


def read_frame(path: Path, **options: Any) -> pd.DataFrame:
    """Read a table with a header as a data frame. A saved index is a column."""
    format_name, request = _recognise_table(path, **options)
    return _as_frame(_TABLE_READERS[format_name](path, request))


def read_numbers(path: Path, **options: Any) -> pd.DataFrame:
    """Read a table that is mostly numbers, without its blank lines and columns.

    A first line with a fraction below 1 is no header. The columns are then numbered from 0.
    """
    format_name, request = _recognise_table(path, **options)
    table = _TABLE_READERS[format_name](path, request)
    if isinstance(table, GridTable) and any(map(is_fraction, table.columns)):
        frame = read_frame(path, **options, header=False)
        frame.columns = pd.RangeIndex(frame.shape[1])
    else:
        frame = _as_frame(table)
    is_filled = (frame.notna() & (frame != "")).to_numpy()
    return frame.loc[is_filled.any(axis=1), is_filled.any(axis=0)].reset_index(drop=True)


def is_text(path: Path) -> bool:
    """Whether a file is not a zip archive, a Parquet file or an old Office file."""
    with open_bytes(path) as file:
        return file.read(4) not in (b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0")


def read_rows(path: Path) -> list[Record]:
    """Every row of a table, whether it is a header, blank or of another width."""
    format_name, request = _recognise_table(path, header=False)
    if format_name == "csv":
        return _delimited_rows(path, request.encoding_of(path))
    table = _TABLE_READERS[format_name](path, request)
    if isinstance(table, GridTable):
        return [record for _, record in table.records()]
    # JSON's bare strings are read as a column called "text", but the file has no such header.
    header: list[Record] = [] if table.columns == ["text"] else [table.columns]
    return header + _as_frame(table).to_numpy().tolist()


def _split(text: str, separator: str) -> list[Record]:
    """The records in a text. If its quotes are not in order, they are taken as plain text."""
    quoted_dialect = Dialect(separator, quoting=True)
    whole, rest = quoted_dialect.whole_records(text)
    if rest:
        numbered = Dialect(separator, quoting=False).records(text)
    else:
        numbered = quoted_dialect.records(whole)
    return [record for _, record in numbered]


def _n_with_several_fields(rows: list[Record]) -> int:
    return sum(len(row) > 1 for row in rows)


def _delimited_rows(path: Path, encoding: str) -> list[Record]:
    """The rows of a text file, split by the separator that most of them have, if there is one."""
    with open_text(path, encoding) as file:
        text = file.read().removesuffix("\n") + "\n"
    if text.startswith('"') and SPACED.match(text):
        separators = " "
    elif suffix(path) not in _DELIMITED and 2 * text.count(", ") > text.count(","):
        # In a plain list, a comma before a space is part of a name.
        separators = SEPARATORS.replace(",", "")
    else:
        separators = SEPARATORS
    rows = max((_split(text, separator) for separator in separators), key=_n_with_several_fields)
    n_not_blank = sum(len(row) > 0 for row in rows)
    if 2 * _n_with_several_fields(rows) > n_not_blank:
        return rows
    return _split(text, "\x1f")  # a character that no text has, so that each line is one field


def _columns_in_use(rows: list[Record]) -> list[int]:
    """The positions of the columns that are not blank throughout."""
    return sorted({column for row in rows for column, cell in enumerate(row) if as_name(cell)})


def read_list(path: Path) -> list[str]:
    """Read words or names: the lines of a text, or a table's column of them.

    If no column has a title such as "word", each row's cells are joined by tabs.
    """
    if is_text(path) and suffix(path) not in (*_DELIMITED, ".json"):
        return list(read_lines(path))
    rows = [row for row in read_rows(path) if has_cells(row)]
    if not rows:
        return []
    for column, title in enumerate(rows[0]):
        if _ENTRY.fullmatch(folded(as_text(title))):
            return [as_name(row[column]) for row in rows[1:] if len(row) > column]
    return ["\t".join(filter(None, map(as_name, row))) for row in rows]


def _only_column(path: Path, rows: list[Record], what: str) -> list[Any]:
    """The cells of a table's one column.

    A blank line, which may or may not be a missing value, gives None. A pair of quotes is
    certainly one, and gives "".
    """
    columns = _columns_in_use(rows)
    if len(columns) != 1:
        raise ValueError(
            f"{path} has {len(columns)} columns. Give one, with a line for each of the {what}."
        )
    cells: list[Any] = []
    for row in rows:
        if has_cells(row):
            cells.append(row[columns[0]])
        elif row == ("",):
            cells.append("")
        else:
            cells.append(None)
    return cells


def _possible_starts(cells: list[Any], top: int) -> list[int]:
    """Where the values may start: at 0 without a header, or below a header at ``top``."""
    uses = Counter(group_key(as_text(cell)) for cell in cells if not is_missing(cell))
    first = group_key(as_text(cells[top]))
    n_uses_of_first = uses.pop(first, 0)
    if n_uses_of_first != 1 or not uses:
        # A value that comes again is no header, but pandas heads a column that has no name with 0.
        return [0, top + 1] if first == "0" else [0]
    is_of_other_type = all(map(is_numeric, uses)) != is_numeric(first)
    are_others_common = min(uses.values()) >= 10
    if is_of_other_type or are_others_common or _LABEL.fullmatch(first) or _BATCH.fullmatch(first):
        return [top + 1]
    return [0, top + 1]


def _values_if_fitting(cells: list[Any], size: int) -> list[Any] | None:
    """Just ``size`` values, with blank lines as missing ones or else left out; or None."""
    if len(cells) >= size and not has_cells(cells[size:]):
        return cells[:size]
    filled = [cell for cell in cells if cell is not None]
    return filled if len(filled) == size else None


def _one_each(path: Path, rows: list[Record], size: int, what: str) -> list[Any]:
    """The values in a table of one column, one for each of ``size`` rows or columns.

    That number settles whether there is a header, and whether blank lines are missing values.
    """
    cells = _only_column(path, rows, what)
    top = next(line for line, cell in enumerate(cells) if as_name(cell))
    starts = _possible_starts(cells, top)
    values_by_start = {}
    for start in starts:
        values = _values_if_fitting(cells[start:], size)
        if values is not None:
            values_by_start[start] = values
    if len(values_by_start) != 1:
        if values_by_start:
            fault = "It may or may not have a header"
        else:
            n_values = sum(cell is not None for cell in cells[starts[0] :])
            fault = f"It has {n_values:,} values"
        raise ValueError(
            f"{path} needs a line for each of {size:,} {what}. {fault}. Start it with a header "
            f'such as "label", unless {quoted(cells[top])} is one. Write a missing value as NA.'
        )
    start, values = values_by_start.popitem()
    if start > 0 and 0 in starts:  # only the number of lines shows that there is a header
        note(f"{path}: {quoted(cells[top])} is taken for a header.")
    return values


def read_kinds(path: Path, n_columns: int) -> list[Any]:
    """Read a file with a line for each column's kind."""
    return _one_each(path, read_rows(path), n_columns, "columns")


def read_column(path: Path, rows: pd.DataFrame, what: str) -> list[Any]:
    """The "labels" or "batches" of the ``rows``: one a line, or a table's column beside a key."""
    title, titles = ("label", _LABEL) if what == "labels" else ("batch", _BATCH)
    records = read_rows(path)
    if len(_columns_in_use(records)) < 2:
        return _one_each(path, records, len(rows), "rows")

    first_cells = pd.Index([as_name(record[0]) for record in records if has_cells(record)])
    if len(first_cells) == len(rows) and first_cells[0] in {"0", *rows.index.map(as_name)}:
        # There is no header, so the first column must be the key, like a saved index.
        if not first_cells.is_unique:
            cure = f'Call one of them "{title}"'
            raise ValueError(f"{path} has several columns and no header. {cure}.")
        table = read_frame(path, header=False).rename(columns={"1": ""})
    else:
        table = read_frame(path, header=True)
    repeated = table.columns[table.columns.duplicated() & (table.columns != "")]
    if len(repeated):
        raise ValueError(f"{path} has two columns named {quoted(repeated[0])}. Rename one.")
    lines = lines_for_rows(rows, table, what)
    candidates = _value_columns(table, key_columns(rows, table), titles)
    if len(candidates) != 1:
        raise ValueError(f'{path} has the columns {listed(table, 12)}. Call one of them "{title}".')
    return list(table[candidates[0]].iloc[lines])


def _value_columns(table: pd.DataFrame, keys: set[Any], titles: re.Pattern[str]) -> list[str]:
    """The columns that may hold a table's values, by their titles or else by their repeats."""
    free = [name for name in table if name not in keys and not UNTITLED.fullmatch(name)]
    candidates = [name for name in free if titles.fullmatch(folded(name))] or free
    if len(candidates) != 1:
        candidates = [name for name in candidates if not table[name].is_unique]
    return candidates or [name for name in table if name == "x"]  # R's title for a vector
