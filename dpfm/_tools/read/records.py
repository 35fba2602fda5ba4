"""Tables whose cells have types: data frames, Parquet and JSON."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
from pyarrow import parquet

from dpfm._support.files import reporting_damage
from dpfm._tools.read.cells import as_name
from dpfm._tools.read.files import files_under, open_bytes, open_text
from dpfm._tools.read.request import Request
from dpfm._tools.read.table import CHUNK_CELLS, HEAD_ROWS, Cells, Table

_CHUNK_RECORDS = 4096


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with its index as its first columns, unless that only numbers the rows."""
    if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None:
        return frame
    names = ["" if name is None or name in frame else name for name in frame.index.names]
    return frame.reset_index(names=names, allow_duplicates=True)


def _as_objects(frame: pd.DataFrame) -> Any:
    """A frame's cells as an array of objects, with None for the missing ones."""
    return np.where(frame.isna(), np.array(None), frame.astype(object).to_numpy())


def _column_names(frame: pd.DataFrame) -> list[str]:
    return [as_name(str(name)) for name in frame.columns]


class FrameTable(Table):
    """DataFrames with the same columns, one after the other. An index of names is a column too."""

    unit = "row"

    def __init__(self, name: str, frames: Iterable[pd.DataFrame]) -> None:
        rest = (frame for frame in frames if not frame.empty)
        first = next(rest, None)
        if first is None:
            raise ValueError(f"{name} has no rows.")
        self.name = name
        n_headers = self._count_survey_headers(_as_objects(first.iloc[:2]))
        first = first.iloc[n_headers:]
        head = _with_index(first.iloc[:HEAD_ROWS])
        self.columns = _column_names(head)
        self.has_index = head.shape[1] == first.shape[1] + 1 and first.index.is_unique
        self.head = _as_objects(head)
        self._dtypes = list(head.dtypes)
        self._frames = map(_with_index, chain([first], rest))

    def category(self, column: int) -> pd.CategoricalDtype | None:
        dtype = self._dtypes[column]
        return dtype if isinstance(dtype, pd.CategoricalDtype) else None

    def chunks(self, columns: list[int]) -> Iterator[Cells]:
        chunk_rows = 1 + CHUNK_CELLS // len(columns)
        next_line = 1
        for frame in self._frames:
            if _column_names(frame) != self.columns:
                raise self.fault(next_line, "this part has other columns than the first.")
            self._extend_categories(frame, columns)
            for start in range(0, len(frame), chunk_rows):
                rows = _as_objects(frame.iloc[start : start + chunk_rows, columns])
                lines = range(next_line, next_line + len(rows))
                next_line += len(rows)
                yield Cells.of(lines, [rows.ravel()], len(columns))

    def _extend_categories(self, frame: pd.DataFrame, columns: list[int]) -> None:
        """Take up a frame's categories, since each part of a file may list only those it has."""
        for column in columns:
            known = self.category(column)
            if known is not None:
                in_frame = frame.iloc[:, column].astype("category").cat.categories
                categories = known.categories.append(in_frame).unique()
                self._dtypes[column] = pd.CategoricalDtype(categories, known.ordered)


def read_parquet(path: Path, _: Request) -> FrameTable:
    return FrameTable(str(path), _parquet_frames(path))


def _parquet_frames(path: Path) -> Iterator[pd.DataFrame]:
    """Yield the rows of a Parquet file, or of a folder of parts, as data frames."""
    if not path.is_dir():
        yield from _frames_of_part(path, {})
        return
    for part in files_under(path):
        relative = part.relative_to(path)
        if "/_" not in f"/{relative}":
            yield from _frames_of_part(part, _partition_values(relative))


def _partition_values(relative: Path) -> dict[str, str]:
    """The columns that a part's subfolders, such as ``year=2020``, stand for."""
    values = {}
    for folder in relative.parts[:-1]:
        name, _, value = unquote(folder).partition("=")
        if value:
            values[name] = value.replace("__HIVE_DEFAULT_PARTITION__", "")
    return values


def _frames_of_part(path: Path, constant_columns: dict[str, str]) -> Iterator[pd.DataFrame]:
    """Yield the rows of one Parquet file in chunks, with some columns of one value added."""
    with open_bytes(path, seekable=True) as file, reporting_damage(path):
        source = parquet.ParquetFile(file)
        # An index that is a range is stored only as its ends, which a chunk does not fit.
        index = source.read([], use_pandas_metadata=True).to_pandas().index
        # Parquet keeps categories of text. Of others, only pandas's description tells.
        described = (source.schema_arrow.pandas_metadata or {}).get("columns", ())
        categorical = {
            column["name"] for column in described if column["pandas_type"] == "categorical"
        }
        chunk_rows = 1 + (1 << 21) // max(32, len(source.schema))
        start = 0
        for chunk in source.iter_batches(chunk_rows):
            frame = chunk.to_pandas(integer_object_nulls=True).assign(**constant_columns)
            frame = frame.astype(dict.fromkeys(categorical & set(frame), "category"))
            stop = start + len(frame)
            yield frame.set_axis(index[start:stop])
            start = stop


class _Number(str):
    """A number as it was written, so that the code 250.00 is not 250.0."""


class JsonTable(Table):
    """The table in JSON: an object a line, or one array of them. A string or null is a text."""

    def __init__(self, path: Path, request: Request) -> None:
        self.name = str(path)
        self._path = path
        self._encoding = request.encoding_of(path)
        self._first_records = [record for _, record in islice(self._records(), _CHUNK_RECORDS)]
        self._set_columns(self._first_records)
        is_nested = all(isinstance(cell, list | dict) for cell in self._first_records[0].values())
        if is_nested and len(self._first_records) == 1 and self._keys != ["tokens"]:
            cure = 'Save an object for each row, as orient="records" does'
            raise ValueError(f"{path} holds columns or nested objects, not rows. {cure}.")

    def _set_columns(self, records: Iterable[dict[str, Any]]) -> None:
        """Make a column of each key that these records have, and fill the head."""
        self._keys = list(dict.fromkeys(chain.from_iterable(records)))
        if not self._keys:
            raise ValueError(f"{self.name} is empty.")
        self.columns = [as_name(key) for key in self._keys]
        rows = [map(record.get, self._keys) for record in self._first_records[:HEAD_ROWS]]
        self.head = Cells.of(range(len(rows)), rows, len(self._keys)).objects()

    def find_late_columns(self) -> None:
        self._set_columns(record for _, record in self._records())

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield each record with its number: that of its line, or its place in the array."""
        with open_text(self._path, self._encoding) as file:
            for line, text in enumerate(file, start=1):
                if not text.strip():
                    continue
                is_array = text.lstrip().startswith("[")
                try:
                    text = text + file.read() if is_array else text.rstrip()
                    parsed = json.loads(text, parse_float=_Number, strict=False)
                except (ValueError, RecursionError) as error:
                    line += getattr(error, "lineno", 1) - 1
                    fault = f"this is not JSON Lines or an array ({getattr(error, 'msg', error)})."
                    raise ValueError(f"{self.name}, line {line}: {fault}") from None
                if is_array:
                    self.unit = "record"
                    for number, value in enumerate(parsed, start=1):
                        yield number, self._as_record(value, number)
                else:
                    self.unit = "line"
                    yield line, self._as_record(parsed, line)

    def _as_record(self, value: Any, number: int) -> dict[str, Any]:
        if isinstance(value, dict):
            return value
        if not isinstance(value, str) and as_name(value):
            raise self.fault(number, "this is neither an object nor a text.")
        return {"text": value}

    def chunks(self, columns: list[int]) -> Iterator[Cells]:
        keys = [self._keys[column] for column in columns]
        chunk_rows = min(_CHUNK_RECORDS, 1 + CHUNK_CELLS // len(keys))
        records = self._records()
        while chunk := dict(islice(records, chunk_rows)):
            rows = (map(record.get, keys) for record in chunk.values())
            yield Cells.of(list(chunk), rows, len(keys))
