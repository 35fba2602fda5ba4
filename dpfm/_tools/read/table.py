"""A table of any origin: named columns, and cells that come in chunks."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from dpfm._rows.column_types import BARE_NA
from dpfm._rows.matching import folded, trimmed
from dpfm._support.arrays import Array
from dpfm._support.notes import listed, note, quoted
from dpfm._tools.read.cells import as_name

CHUNK_CELLS = 1 << 17
HEAD_ROWS = 200  # how many rows are looked at to guess what a table is
# A cell of the further header rows of Qualtrics and SurveyMonkey
_SURVEY = re.compile(r"""\{["']ImportId["']|(Response ?ID|Open-Ended Response)$""", re.IGNORECASE)


@dataclass
class Cells:
    """Some rows of a table. Each cell is a position in ``values``, so that repeats cost little."""

    lines: Array  # each row's number in the file
    codes: Array  # of shape (rows, columns): each cell's position in ``values``
    values: Array

    @classmethod
    def of(cls, lines: Sequence[int], rows: Iterable[Iterable[Any]], width: int) -> "Cells":
        """Cells from rows of objects, without looking for repeats."""
        values = np.fromiter(chain.from_iterable(rows), object, len(lines) * width)
        return cls(np.array(lines, np.int64), np.arange(len(values)).reshape(-1, width), values)

    def take(self, rows: Any = slice(None), columns: Any = slice(None)) -> "Cells":
        return Cells(self.lines[rows], self.codes[rows][:, columns], self.values)

    def objects(self) -> Array:
        """The cells' values, as an array of rows by columns."""
        return self.values[self.codes]

    def coded(self, number_of: Callable[[Any], int], columns: Any) -> Array:
        """A number for each cell of these columns. ``number_of`` meets values in their order."""
        codes = self.codes[:, columns]
        positions, distinct = pd.factorize(codes.ravel())
        try:
            numbers = np.fromiter(map(number_of, self.values[distinct]), np.int64)
        except TypeError as error:
            raise ValueError(f"A name or count cannot be a list or an object ({error}).") from None
        return numbers[positions].reshape(codes.shape)


class Table(ABC):
    """A table whose first rows are at hand, and whose cells can be read in chunks."""

    name: str
    columns: list[str]
    head: Array  # the first rows' cells
    unit = "line"  # what messages call a row
    header_is_guessed = False
    has_index = False  # whether the first column is known to name the rows
    keeps_blank_rows = False  # set where blank rows may stand for missing texts
    thousands: str | None = None  # the mark between thousands, as `typed` takes it

    @abstractmethod
    def chunks(self, columns: list[int]) -> Iterator[Cells]:
        """Yield the cells of these columns, in one pass over the table."""

    def find_late_columns(self) -> None:
        """Add columns that the file's start does not show. The others keep their positions."""

    def category(self, column: int) -> pd.CategoricalDtype | None:
        """The type of a column that its source calls a category, as far as that has been read."""
        return None

    def frame(self, columns: list[int], cells: Iterable[Array]) -> pd.DataFrame:
        """A data frame of these columns' cells, with their categories and missing values."""
        series = {}
        for column, column_cells in zip(columns, cells, strict=True):
            values = [None if cell is BARE_NA else cell for cell in column_cells]
            dtype = self.category(column)
            if dtype is None and pd.api.types.infer_dtype(values) == "integer" and None in values:
                dtype = object  # or else pandas would make floats of the integers
            series[column] = pd.Series(values, dtype=dtype)
        frame = pd.DataFrame(series).set_axis([self.columns[column] for column in series], axis=1)
        frame.attrs["thousands"] = self.thousands
        return frame

    def _count_survey_headers(self, rows: Iterable[Sequence[Any]]) -> int:
        """How many of the first two rows are a survey's questions and tags, not respondents."""
        n_headers = 0
        for number, row in enumerate(islice(rows, 2), start=1):
            if any(_SURVEY.match(as_name(cell)) for cell in row):
                n_headers = number
        if n_headers:
            note(f"{self.name}: a survey's questions below the header are not taken for rows.")
        return n_headers

    def sample(self, column: int, size: int = HEAD_ROWS) -> list[str]:
        """A column's first cells that are not blank."""
        return list(islice(filter(None, map(as_name, self.head[:, column])), size))

    def fault(self, line: int, message: str, column: int | None = None) -> ValueError:
        """An error that says where in the table it is."""
        in_column = "" if column is None else f", column {quoted(self.columns[column])}"
        return ValueError(f"{self.name}, {self.unit} {line}{in_column}: {message}")

    def matches(self, *names: Any) -> list[int]:
        """The columns with one of these names, in any case."""
        keys = {folded(str(name)) for name in names}
        return [column for column, name in enumerate(self.columns) if folded(name) in keys]

    def find(self, name: Any) -> int:
        """The one column with this name. An exact match goes before one in another case."""
        loose = self.matches(name)
        exact = [column for column in loose if self.columns[column] == trimmed(str(name))]
        columns = exact or loose
        if len(columns) > 1:
            raise ValueError(f"{self.name} has {len(columns)} columns named {quoted(name)}.")
        if not columns:
            raise ValueError(f"{self.name} has no column {quoted(name)}. {self.describe()}")
        return columns[0]

    def describe(self) -> str:
        """A sentence that lists the columns, for a message."""
        return f"Its columns are {listed(filter(None, self.columns), 40)}."
