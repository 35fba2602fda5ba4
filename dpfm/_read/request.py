"""What every reader is given, and what it gives back."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from dpfm._read.entries import Entries
from dpfm._read.options import Options
from dpfm._recipe import Recipe
from dpfm._utils.native import Array


@dataclass
class Request:
    options: Options
    entries: Entries  # where the counts go
    recipe: Recipe  # the options that a model was read with
    expected_width: int | None = None  # that model's columns

    def setting(self, name: str, default: Any = None) -> Any:
        """The user's choice, or else the model's."""
        given = getattr(self.options, name)
        saved = getattr(self.recipe, name, None)
        return given if given is not None else default if saved is None else saved


@dataclass
class Found:
    """All that a reader found beside the counts."""

    shape: tuple[int, int]
    kind: str = "columns"  # or "words" or "items", whose columns are whatever occurs
    feature_names: Array | None = None
    row_names: pd.Index | None = None
    labels: Array | None = None
    metadata: pd.DataFrame | None = None
    vocabulary_file: str | None = None  # if the reader has taken the names from one
    targets: Array | None = None  # for each column of the entries, its real column, or -1
    recipe: dict[str, Any] = field(default_factory=dict)

    def transposed(self) -> Self:
        return replace(
            self,
            shape=self.shape[::-1],
            feature_names=None if self.row_names is None else self.row_names.to_numpy(object),
            row_names=None if self.feature_names is None else pd.Index(self.feature_names),
            labels=None,
            metadata=None,
        )
