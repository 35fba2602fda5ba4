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

from dpfm._read.cells import as_name
from dpfm._read.files import files_under, open_bytes, open_text
from dpfm._read.request import Request
from dpfm._read.table import HEAD_ROWS, PART_CELLS, Cells, Table
from dpfm._utils.files import reporting_damage

_PART_RECORDS = 4096


class FrameTable(Table):
    """DataFrames with the same columns, one after the other. An index of names is a column too."""

    unit = "row"

    def __init__(self, name: str, frames: Iterable[pd.DataFrame]) -> None:
        rest = (frame for frame in frames if not frame.empty)
        if (first := next(rest, None)) is None:
            raise ValueError(f"{name} has no rows.")
        self.name = name
        first = first.iloc[self._further_headers(self._objects(first.iloc[:2])) :]
        head = self._with_index(first.iloc[:HEAD_ROWS])
        self.columns, self._types = [as_name(str(own)) for own in head.columns], list(head.dtypes)
        self.has_index = head.shape[1] == first.shape[1] + 1 and first.index.is_unique
        self.head, self._frames = self._objects(head), map(self._with_index, chain([first], rest))

    @staticmethod
    def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
        if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None:
            return frame
        names = ["" if name is None or name in frame else name for name in frame.index.names]
        return frame.reset_index(names=names, allow_duplicates=True)

    @staticmethod
    def _objects(frame: pd.DataFrame) -> Any:
        return np.where(frame.isna(), np.array(None), frame.astype(object).to_numpy())

    def category(self, column: int) -> pd.CategoricalDtype | None:
        return own if isinstance(own := self._types[column], pd.CategoricalDtype) else None

    def parts(self, columns: list[int]) -> Iterator[Cells]:
        done, size = 0, 1 + PART_CELLS // len(columns)
        for frame in self._frames:
            if [as_name(str(column)) for column in frame.columns] != self.columns:
                raise self.fault(done + 1, "this part has other columns than the first.")
            for at in columns:  # each part of a file may list only the groups that it has
                if (known := self.category(at)) is not None:
                    own = frame.iloc[:, at].astype("category").cat.categories
                    groups = known.categories.append(own).unique()
                    self._types[at] = pd.CategoricalDtype(groups, known.ordered)
            for start in range(0, len(frame), size):
                rows = self._objects(frame.iloc[start : start + size, columns])
                lines = range(done + 1, (done := done + len(rows)) + 1)
                yield Cells.of(lines, [rows.ravel()], len(columns))


def read_parquet(path: Path, _: Request) -> FrameTable:
    return FrameTable(str(path), _parquet_frames(path))


def _parquet_frames(path: Path) -> Iterator[pd.DataFrame]:
    """Of a file, or of a folder of parts, whose subfolders such as ``year=2020`` are columns."""
    parts = (own for own in files_under(path) if "/_" not in f"/{own.relative_to(path)}")
    for part in parts if path.is_dir() else [path]:
        keys = [unquote(own).partition("=") for own in part.relative_to(path).parts[:-1]]
        values = {key: own.replace("__HIVE_DEFAULT_PARTITION__", "") for key, _, own in keys if own}
        with open_bytes(part, seekable=True) as file, reporting_damage(part):
            source, done = parquet.ParquetFile(file), 0
            # An index that is a range is stored only as its ends, which a batch does not fit.
            index = source.read([], use_pandas_metadata=True).to_pandas().index
            # Parquet keeps categories of text. Of others, only pandas's description tells.
            described = (source.schema_arrow.pandas_metadata or {}).get("columns", ())
            coded = {own["name"] for own in described if own["pandas_type"] == "categorical"}
            for batch in source.iter_batches(1 + (1 << 21) // max(32, len(source.schema))):
                frame = batch.to_pandas(integer_object_nulls=True).assign(**values)
                frame = frame.astype(dict.fromkeys(coded & set(frame), "category"))
                yield frame.set_axis(index[done : (done := done + len(frame))])


class _Number(str):
    """A number as it was written, so that the code 250.00 is not 250.0."""


class JsonTable(Table):
    """One object a line, or one array of objects. A bare string or null is a text."""

    def __init__(self, path: Path, request: Request) -> None:
        self.name, self._path = str(path), path
        self._encoding = request.encoding_of(path)
        self._first = [record for _, record in islice(self._records(), _PART_RECORDS)]
        self._take_keys(self._first)
        is_nested = all(isinstance(cell, list | dict) for cell in self._first[0].values())
        if is_nested and len(self._first) == 1 and self._keys != ["tokens"]:
            cure = 'Save an object for each row, as orient="records" does'
            raise ValueError(f"{path} holds columns or nested objects, not rows. {cure}.")

    def _take_keys(self, records: Iterable[dict[str, Any]]) -> None:
        self._keys = list(dict.fromkeys(chain.from_iterable(records)))
        if not self._keys:
            raise ValueError(f"{self.name} is empty.")
        self.columns = [as_name(key) for key in self._keys]
        rows = [map(record.get, self._keys) for record in self._first[:HEAD_ROWS]]
        self.head = Cells.of(range(len(rows)), rows, len(self._keys)).objects()

    def find_late_columns(self) -> None:
        self._take_keys(record for _, record in self._records())

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        with open_text(self._path, self._encoding) as file:
            for number, line in (own for own in enumerate(file, start=1) if own[1].strip()):
                is_array = line.lstrip().startswith("[")
                try:
                    text = line + file.read() if is_array else line.rstrip()
                    parsed = json.loads(text, parse_float=_Number, strict=False)
                except (ValueError, RecursionError) as error:
                    number += getattr(error, "lineno", 1) - 1
                    fault = f"this is not JSON Lines or an array ({getattr(error, 'msg', error)})."
                    raise ValueError(f"{self.name}, line {number}: {fault}") from None
                self.unit = "record" if is_array else "line"
                for place, value in enumerate(parsed, start=1) if is_array else [(number, parsed)]:
                    if not isinstance(value, dict | str) and as_name(value):
                        raise self.fault(place, "this is neither an object nor a text.")
                    yield place, value if isinstance(value, dict) else {"text": value}

    def parts(self, columns: list[int]) -> Iterator[Cells]:
        keys, records = [self._keys[at] for at in columns], self._records()
        while part := dict(islice(records, min(_PART_RECORDS, 1 + PART_CELLS // len(keys)))):
            yield Cells.of(list(part), (map(own.get, keys) for own in part.values()), len(keys))
