"""A table of any origin: named columns, and cells that come in parts."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from dpfm._data.matching import folded, trimmed
from dpfm._utils.native import Array
from dpfm._utils.notes import listed, quoted

PART_CELLS = 1 << 17
HEAD_ROWS = 200

# Each row's number in the file, and its cells, as objects.
Part = tuple[Array, Array]


class Table(ABC):
    name: str
    columns: list[str]
    head: Array  # the first rows' cells
    unit = "line"
    header_is_guessed = False

    @abstractmethod
    def parts(self, columns: Sequence[int]) -> Iterator[Part]:
        """One pass over the cells of these columns."""

    def find_late_columns(self) -> None:
        """Add columns that the file's start does not show. The others keep their positions."""

    def fault(self, number: int, message: str, column: int | None = None) -> ValueError:
        place = "" if column is None else f", column {quoted(self.columns[column])}"
        return ValueError(f"{self.name}, {self.unit} {number}{place}: {message}")

    def matches(self, *names: Any) -> list[int]:
        """The columns with one of these names, in any case."""
        keys = {folded(str(name)) for name in names}
        return [at for at, column in enumerate(self.columns) if folded(column) in keys]

    def find(self, name: Any) -> int:
        found = self.matches(name)
        found = [at for at in found if self.columns[at] == trimmed(str(name))] or found
        if len(found) > 1:
            raise ValueError(f"{self.name} has {len(found)} columns named {quoted(name)}.")
        if not found:
            raise ValueError(f"{self.name} has no column {quoted(name)}. {self.describe()}")
        return found[0]

    def describe(self) -> str:
        return f"Its columns are {listed(filter(None, self.columns), 40)}."


def as_cells(rows: Sequence[Iterable[Any]], width: int) -> Array:
    return np.fromiter(chain.from_iterable(rows), object, len(rows) * width).reshape(-1, width)


class FrameTable(Table):
    """DataFrames with the same columns, one after the other. An index of names is a column too."""

    unit = "row"

    def __init__(self, name: str, frames: Iterable[pd.DataFrame]) -> None:
        rest = (self._with_index(frame) for frame in frames)
        first = next(rest, None)
        if first is None or first.empty:
            raise ValueError(f"{name} has no rows.")
        self.name = name
        self.columns = [trimmed(str(column)) for column in first.columns]
        self.head = self._cells(first.iloc[:HEAD_ROWS])
        self._frames = chain([first], rest)

    @staticmethod
    def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
        if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None:
            return frame
        names = ["" if name is None or name in frame else name for name in frame.index.names]
        return frame.reset_index(names=names, allow_duplicates=True)

    @staticmethod
    def _cells(frame: pd.DataFrame) -> Array:
        return np.where(frame.isna(), np.array(None), frame.astype(object).to_numpy())

    def parts(self, columns: Sequence[int]) -> Iterator[Part]:
        done, size = 0, 1 + PART_CELLS // len(columns)
        for frame in self._frames:
            for start in range(0, len(frame), size):
                cells = self._cells(frame.iloc[start : start + size, list(columns)])
                yield np.arange(len(cells)) + done + 1, cells
                done += len(cells)
