"""What every reader is given, and what it gives back."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from dpfm._model.columns import Columns, as_names
from dpfm._model.recipe import Recipe
from dpfm._support.arrays import Array
from dpfm._tools.read.entries import Entries
from dpfm._tools.read.files import find_encoding
from dpfm._tools.read.options import BATCHES, COMMON, ROLES, Options


@dataclass
class Request:
    """What a reader is given: the user's options, a model's recipe, and a place for the counts."""

    options: Options
    entries: Entries  # where the counts go
    recipe: Recipe  # how a model's input was read
    expected_width: int | None = None  # how many columns the model's input had
    is_table: bool = False  # whether the input must be a table
    texts: list[str] | None = None  # gets each row's text, if the texts are wanted
    _encoding: str | None = None

    def settle_options(self, usable: Collection[str], what: str) -> None:
        """Take up those of the model's options that are ``usable`` with this input.

        An option of the user's that would have no effect is refused: it shows that the input is
        not what they think.
        """
        usable = {*COMMON, *BATCHES, *usable}
        stated = self.options.stated()
        for name in stated:
            if name not in usable:
                raise ValueError(f"{name}= does not apply to {what}.")
        saved = self.recipe.options or {}
        inherited = {name: value for name, value in saved.items() if name in usable}
        self.options = Options.checked(inherited | stated)
        self.entries.transposed = bool(self.options.transpose)

    def encoding_of(self, path: Path) -> str:
        """The encoding of the one text file that is read. It is worked out only once."""
        stated = self.options.encoding or (self.recipe.options or {}).get("encoding")
        self._encoding = self._encoding or stated or find_encoding(path)
        return self._encoding

    def setting(self, name: str, default: Any = None) -> Any:
        """An option's value: the user's choice, or else what was settled for the model."""
        stated = getattr(self.options, name)
        if stated is not None:
            return stated
        saved = getattr(self.recipe, name)
        return default if saved is None else saved

    def wanted_names(self) -> list[str]:
        """Names that a table's header must hold, which tell it from a title."""
        stated = [getattr(self.options, role) for role in ROLES]
        names = [str(name) for name in stated if name is not None and name is not False]
        if names:
            return names
        return [name for name in (self.recipe.text_column, self.recipe.item_column) if name]


@dataclass
class ReadResult:
    """All that a reader found beside the counts."""

    shape: tuple[int, int]
    kind: str = "columns"  # or "words" or "items", whose columns are whatever occurs
    feature_names: Array | None = None
    row_names: pd.Index | None = None
    labels: Array | None = None
    metadata: pd.DataFrame | None = None
    targets: Array | None = None  # for each column of the entries, its final column, or -1
    recipe: dict[str, Any] = field(default_factory=dict)  # the fields that the reader settled
    feature_groups: Array | None = None
    embeddings: Array | None = None
    # If texts were cut, a line for each passage. The shape, names, labels and metadata are then
    # those of the whole texts.
    passages: pd.DataFrame | None = None
    is_wide_table: bool = False  # which, unlike a matrix's format, may be either way round

    @property
    def columns(self) -> Columns:
        return Columns(self.shape[1], self.feature_names, groups=self.feature_groups)

    def rows(self) -> pd.DataFrame:
        """The metadata under the rows' names, which is what a side table is joined to."""
        rows = pd.DataFrame(index=range(self.shape[0])) if self.metadata is None else self.metadata
        return rows if self.row_names is None else rows.set_axis(self.row_names)

    def transposed(self) -> "ReadResult":
        """A result with rows and columns swapped, which keeps only their names and the recipe."""
        feature_names = None if self.row_names is None else as_names(self.row_names)
        row_names = None if self.feature_names is None else pd.Index(self.feature_names)
        return ReadResult(self.shape[::-1], self.kind, feature_names, row_names, recipe=self.recipe)
