"""Tables whose cells have types: JSON and Parquet."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from dpfm._data.matching import trimmed
from dpfm._read.files import find_encoding, open_seekable, open_text
from dpfm._read.options import Options
from dpfm._read.table import HEAD_ROWS, PART_CELLS, FrameTable, Part, Table, as_cells
from dpfm._utils.extras import require
from dpfm._utils.files import reporting_damage

_PART_RECORDS = 4096


class _Number(str):
    """A number as it was written, so that the code 250.00 is not 250.0."""


def _parse(name: str, text: str, first_line: int) -> Any:
    try:
        return json.loads(text, parse_float=_Number, strict=False)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise ValueError(f"{name}, line {line}: this is not valid JSON ({error.msg}).") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name}, line {first_line}: this is not valid JSON ({error}).") from None


class JsonTable(Table):
    """One object a line, or one array of objects. A bare string is a text."""

    def __init__(self, name: str, file: IO[str]) -> None:
        self.name, self._file = name, file
        objects = self._objects(file)
        self._first = list(islice(objects, _PART_RECORDS))
        self._take_keys(self._first)
        self._records: Iterator[Any] = chain(self._first, objects)

    def _take_keys(self, records: Iterable[tuple[int, dict[str, Any]]]) -> None:
        self._keys = list(dict.fromkeys(key for _, record in records for key in record))
        if not self._keys:
            raise ValueError(f"{self.name} is empty.")
        self.columns = [trimmed(key) for key in self._keys]
        self.head = self._cells(self._first[:HEAD_ROWS], self._keys)

    def find_late_columns(self) -> None:
        self._take_keys(self._records)
        self._file.seek(0)
        self._records = self._objects(self._file)

    def _objects(self, file: IO[str]) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in enumerate(file, start=1):
            if not line.strip():
                continue
            if line.lstrip().startswith("["):
                self.unit = "record"
                values = list(enumerate(_parse(self.name, line + file.read(), number), start=1))
            else:
                values = [(number, _parse(self.name, line.rstrip(), number))]
            for place, value in values:
                if not isinstance(value, dict | str):
                    raise self.fault(place, "this is neither an object nor a text.")
                yield place, value if isinstance(value, dict) else {"text": value}

    @staticmethod
    def _cells(records: list[tuple[int, dict[str, Any]]], keys: list[str]) -> Any:
        return as_cells([map(record.get, keys) for _, record in records], len(keys))

    def parts(self, columns: Sequence[int]) -> Iterator[Part]:
        keys = [self._keys[at] for at in columns]
        size = min(_PART_RECORDS, 1 + PART_CELLS // len(keys))
        while records := list(islice(self._records, size)):
            yield np.array([number for number, _ in records]), self._cells(records, keys)


@contextmanager
def open_json(path: Path, wanted: Sequence[str], options: Options) -> Iterator[Table]:
    with open_text(path, find_encoding(path, options.encoding)) as file:
        yield JsonTable(str(path), file)


@contextmanager
def open_parquet(path: Path, wanted: Sequence[str], options: Options) -> Iterator[Table]:
    parquet = require("pyarrow.parquet", "tables", "Reading Parquet")

    def frames(file: IO[bytes]) -> Iterator[pd.DataFrame]:
        with reporting_damage(path):
            source = parquet.ParquetFile(file)
            size = 1 + (1 << 21) // max(32, source.metadata.num_columns)
            for batch in source.iter_batches(size):
                yield batch.to_pandas(integer_object_nulls=True)

    with open_seekable(path) as file:
        yield FrameTable(str(path), frames(file))
