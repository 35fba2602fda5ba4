"""The columns of some counts or of a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dpfm._model.recipe import Recipe
from dpfm._support.arrays import Array


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns' number and names, and how they were read."""

    size: int
    names: Array | None = None
    recipe: Recipe = Recipe()  # noqa: RUF009, since it is frozen
    groups: Array | None = None  # each one's kind
    n_first: int | None = None  # how many the first fit had, if updates have added others


def as_names(names: Any) -> Array:
    """Any names as an array of text."""
    texts = [
        name.decode(errors="backslashreplace") if isinstance(name, bytes) else str(name)
        for name in names
    ]
    return np.array(texts, dtype=object)
