"""Reference profiles that a fit keeps as its first topics, as the setting gives them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dpfm._model.columns import Columns, as_names
from dpfm._rows.counts import as_pandas
from dpfm._rows.number_tables import named_weights
from dpfm._settings.declaring import Check
from dpfm._support.arrays import Array
from dpfm._support.notes import quoted


class KnownTopics(NamedTuple):
    """Topics by columns, with the names of both. It compares by value, as a setting has to."""

    names: tuple[str, ...]
    column_names: tuple[str, ...] | None
    groups: tuple[str, ...] | None
    cells: bytes  # of the weights

    @property
    def weights(self) -> Array:
        """Topics by columns."""
        return np.frombuffer(self.cells).reshape(len(self.names), -1)

    @property
    def columns(self) -> Columns:
        names = None if self.column_names is None else as_names(self.column_names)
        groups = None if self.groups is None else as_names(self.groups)
        return Columns(self.weights.shape[1], names, groups=groups)

    def transposed(self) -> "KnownTopics":
        """The table read the other way round, with its columns for the topics."""
        assert self.column_names is not None
        return KnownTopics(self.column_names, self.names, None, self.weights.T.tobytes())

    def tree(self) -> dict[str, Any]:
        return self._asdict() | {"cells": self.weights}


def _checked(name: str, value: Any) -> KnownTopics:
    """Take them from a frame of topics by columns, a fitted model, or a `KnownTopics.tree`."""
    if hasattr(type(value), "_posterior"):
        return _of_model(name, value._posterior)
    if isinstance(value, dict) and value.keys() == set(KnownTopics._fields):
        return _of_table(name, **value)
    frame = as_pandas(value)
    if isinstance(frame, pd.DataFrame):
        return _of_frame(name, frame)
    raise ValueError(
        f"{name} must be a data frame of topics by columns, or a fitted model; got a "
        f"{type(value).__name__}."
    )


def _of_model(name: str, posterior: Any) -> KnownTopics:
    columns, topics = posterior.columns, posterior.layers[0]
    active = np.flatnonzero(topics.active)
    names = [posterior.given_name(0, old) or f"topic{new}" for new, old in enumerate(active)]
    return _of_table(name, names, columns.names, columns.groups, topics.components[active])


def _of_frame(name: str, frame: pd.DataFrame) -> KnownTopics:
    if len(frame.select_dtypes(exclude="number").columns):
        frame = named_weights(frame, name, first_may_be_names=False)
    names = frame.index
    if names.equals(pd.RangeIndex(len(names))):
        names = [f"topic{number}" for number in names]
    has_column_names = not frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    cells = frame.to_numpy(float, na_value=np.nan)
    return _of_table(name, names, frame.columns if has_column_names else None, None, cells)


def _of_table(name: str, names: Any, column_names: Any, groups: Any, cells: Array) -> KnownTopics:
    faults = np.argwhere(~(np.isfinite(cells) & (cells >= 0)))
    if not cells.size or len(faults):
        message = f"{name} must hold numbers, with none missing or negative."
        for line, column in faults[:1]:
            title = column if column_names is None else column_names[column]
            message += f" It has {cells[line, column]} for {quoted(names[line])}, {quoted(title)}."
        raise ValueError(message)
    return KnownTopics(
        names=tuple(as_names(names)),
        column_names=None if column_names is None else tuple(as_names(column_names)),
        groups=None if groups is None else tuple(as_names(groups)),
        cells=np.asarray(cells, float).tobytes(),
    )


KNOWN_TOPICS = Check("DataFrame or fitted model", _checked)
