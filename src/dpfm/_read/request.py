"""What every reader is given, and what it gives back."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from dpfm._counts import Columns
from dpfm._read.entries import Entries
from dpfm._read.files import find_encoding
from dpfm._read.options import BATCHES, COMMON, LAYOUT, Options
from dpfm._recipe import Recipe
from dpfm._utils.native import Array


@dataclass
class Request:
    options: Options
    entries: Entries  # where the counts go
    recipe: Recipe  # how a model's input was read
    expected_width: int | None = None  # that input's columns
    is_table: bool = False  # whether nothing else will do
    texts: list[str] | None = None  # gets each row's text, if they are wanted
    _encoding: str | None = None

    def heed(self, usable: Collection[str], what: str) -> None:
        """Take up those of the model's options that apply to this kind of input.

        One of the user's that would have no effect shows that the input is not what they think.
        """
        given, usable = self.options.given(), {*COMMON, *BATCHES, *usable}
        if surplus := [name for name in given if name not in usable]:
            raise ValueError(f"{surplus[0]}= does not apply to {what}.")
        saved = {name: own for name, own in (self.recipe.options or {}).items() if name in usable}
        self.options = Options.checked(saved | given)
        self.entries.transposed = bool(self.options.transpose)

    def encoding_of(self, path: Path) -> str:
        """Of the one file of text that is read."""
        stated = self.options.encoding or (self.recipe.options or {}).get("encoding")
        self._encoding = self._encoding or stated or find_encoding(path)
        return self._encoding

    def setting(self, name: str, default: Any = None) -> Any:
        """The user's choice, or else what was settled for the model."""
        given, saved = getattr(self.options, name), getattr(self.recipe, name)
        return given if given is not None else default if saved is None else saved

    def wanted_names(self) -> list[str]:
        """Names that a table's header must hold, which tell it from a title."""
        given = [getattr(self.options, name) for name in LAYOUT]
        names = [str(name) for name in given if name is not None and name is not False]
        return names or [own for own in (self.recipe.text_column, self.recipe.item_column) if own]


@dataclass
class ReadResult:
    """All that a reader found beside the counts."""

    shape: tuple[int, int]
    kind: str = "columns"  # or "words" or "items", whose columns are whatever occurs
    feature_names: Array | None = None
    row_names: pd.Index | None = None
    labels: Array | None = None
    metadata: pd.DataFrame | None = None
    targets: Array | None = None  # for each column of the entries, its real column, or -1
    recipe: dict[str, Any] = field(default_factory=dict)
    feature_groups: Array | None = None
    embeddings: Array | None = None
    # A line for each row, if texts were cut. Names, labels and metadata are then the texts'.
    passages: pd.DataFrame | None = None

    @property
    def columns(self) -> Columns:
        return Columns(self.shape[1], self.feature_names, groups=self.feature_groups)

    def rows(self) -> pd.DataFrame:
        """The metadata under the rows' names, which is what a side table is joined to."""
        rows = pd.DataFrame(index=range(self.shape[0])) if self.metadata is None else self.metadata
        return rows if self.row_names is None else rows.set_axis(self.row_names)

    def transposed(self) -> "ReadResult":
        names = None if self.row_names is None else self.row_names.to_numpy(object)
        rows = None if self.feature_names is None else pd.Index(self.feature_names)
        return ReadResult(self.shape[::-1], self.kind, names, rows, recipe=self.recipe)
