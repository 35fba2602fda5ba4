"""A table of any origin: named columns, and cells that come in parts."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from dpfm._data.column_types import BARE_NA
from dpfm._data.matching import folded, trimmed
from dpfm._read.cells import as_name
from dpfm._utils.native import Array
from dpfm._utils.notes import listed, note, quoted

PART_CELLS = 1 << 17
HEAD_ROWS = 200
# A cell of the further header rows of Qualtrics and SurveyMonkey
_SURVEY = re.compile(r"""\{["']ImportId["']|(Response ?ID|Open-Ended Response)$""", re.IGNORECASE)


@dataclass
class Cells:
    """Rows of a table. Each cell is a place among ``values``, so that repeats cost little."""

    lines: Array  # each row's number in the file
    places: Array
    values: Array

    @classmethod
    def of(cls, lines: Sequence[int], rows: Iterable[Iterable[Any]], width: int) -> "Cells":
        values = np.fromiter(chain.from_iterable(rows), object, len(lines) * width)
        return cls(np.array(lines, np.int64), np.arange(len(values)).reshape(-1, width), values)

    def take(self, rows: Any = slice(None), columns: Any = slice(None)) -> "Cells":
        return Cells(self.lines[rows], self.places[rows][:, columns], self.values)

    def objects(self) -> Array:
        return self.values[self.places]

    def coded(self, code: Callable[[Any], int], columns: Any) -> Array:
        """A number for each cell of these columns. ``code`` meets the values in their order."""
        repeats, used = pd.factorize((places := self.places[:, columns]).ravel())
        try:
            codes = np.fromiter(map(code, self.values[used]), np.int64)
        except TypeError as error:
            raise ValueError(f"A name or count cannot be a list or an object ({error}).") from None
        return codes[repeats].reshape(places.shape)


class Table(ABC):
    name: str
    columns: list[str]
    head: Array  # the first rows' cells
    unit = "line"
    header_is_guessed = False
    has_index = False  # whether the first column is known to name the rows
    keeps_blank_rows = False  # if they may stand for missing texts
    thousands: str | None = None  # the mark between them, as `typed` takes it

    @abstractmethod
    def parts(self, columns: list[int]) -> Iterator[Cells]:
        """One pass over the cells of these columns."""

    def find_late_columns(self) -> None:
        """Add columns that the file's start does not show. The others keep their positions."""

    def category(self, column: int) -> pd.CategoricalDtype | None:
        """The type of a column that its source calls a category, as far as that has been read."""
        return None

    def frame(self, columns: list[int], cells: Iterable[Array]) -> pd.DataFrame:
        """These columns' cells, with their categories and missing values."""
        found = {}
        for at, own in zip(columns, cells, strict=True):
            values, kind = [None if cell is BARE_NA else cell for cell in own], self.category(at)
            is_whole = pd.api.types.infer_dtype(values) == "integer" and None in values
            found[at] = pd.Series(values, dtype=kind or (object if is_whole else None))
        frame = pd.DataFrame(found).set_axis([self.columns[at] for at in found], axis=1)
        frame.attrs["thousands"] = self.thousands
        return frame

    def _further_headers(self, rows: Iterable[Sequence[Any]]) -> int:
        """How many of the first rows are a survey's questions and tags, and not respondents."""
        marks = [any(_SURVEY.match(as_name(cell)) for cell in row) for row in islice(rows, 2)]
        if size := 2 if marks[1:] == [True] else sum(marks):
            note(f"{self.name}: a survey's questions below the header are not taken for rows.")
        return size

    def sample(self, column: int, size: int = HEAD_ROWS) -> list[str]:
        """The first cells that are not blank."""
        return list(islice(filter(None, map(as_name, self.head[:, column])), size))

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
