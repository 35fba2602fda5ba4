"""Reference profiles that a fit keeps as its first topics, as the setting gives them."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dpfm._counts import Columns, as_names, as_pandas
from dpfm._utils.native import Array
from dpfm._utils.notes import listed


class KnownTopics(NamedTuple):
    """It compares by value, as a setting has to."""

    names: tuple[str, ...]
    column_names: tuple[str, ...] | None
    groups: tuple[str, ...] | None
    cells: bytes

    @property
    def weights(self) -> Array:
        """Topics by columns."""
        return np.frombuffer(self.cells).reshape(len(self.names), -1)

    @property
    def columns(self) -> Columns:
        names, groups = (None if own is None else as_names(own) for own in self[1:3])
        return Columns(self.weights.shape[1], names, groups=groups)

    def tree(self) -> dict[str, Any]:
        return self._asdict() | {"cells": self.weights}


def known_topics(name: str, given: Any) -> KnownTopics:
    """From a frame of topics by columns, a fitted model, or what `KnownTopics.tree` gave."""
    if hasattr(type(given), "_posterior"):
        posterior = given._posterior
        columns, topics = posterior.columns, posterior.layers[0]
        kept = np.flatnonzero(topics.active)
        names = [posterior.given_name(0, old) or f"topic{new}" for new, old in enumerate(kept)]
        parts: list[Any] = [names, columns.names, columns.groups, topics.components[kept]]
    elif isinstance(given, dict) and given.keys() == set(KnownTopics._fields):
        parts = [given[own] for own in KnownTopics._fields]
    elif isinstance(frame := as_pandas(given), pd.DataFrame):
        if words := [*frame.select_dtypes(exclude="number")]:
            raise ValueError(f"{name} has text in {listed(words)}. Put the names in its index.")
        is_bare = [own.equals(pd.RangeIndex(len(own))) for own in frame.axes]
        names = [f"topic{own}" if is_bare[0] else own for own in frame.index]
        cells = frame.to_numpy(float, na_value=np.nan)
        parts = [names, None if is_bare[1] else frame.columns, None, cells]
    else:
        raise ValueError(
            f"{name} must be a data frame of topics by columns, or a fitted model; got a "
            f"{type(given).__name__}."
        )
    *labels, cells = parts
    if not cells.size or not (np.isfinite(cells) & (cells >= 0)).all():
        raise ValueError(f"{name} must hold numbers, with none missing or negative.")
    texts: list[Any] = [None if own is None else tuple(as_names(own)) for own in labels]
    return KnownTopics._make([*texts, np.asarray(cells, float).tobytes()])


def require_names(names: tuple[str, ...]) -> None:
    for at, own in enumerate(names):
        if own in names[:at] or re.fullmatch(rf"topic(?!{at}$)(0|[1-9]\d*)", own):
            raise ValueError(
                f"fixed_topics cannot call its topic {at} {own!r}, which is another's name."
            )
