"""The trace of a fit: one line for each iteration of each chain."""

import array
from typing import Any, Self

import numpy as np
import pandas as pd

from dpfm._model import Sum, is_active
from dpfm._utils.native import Array

_WHOLE_COLUMNS = ("iteration", "chain", "active_factors")


def summarise(log_likelihood: float, sums: list[Array], n_rows: float) -> list[float]:
    """A chain's part of a line, in the order of `History.for_depth`."""
    line = [log_likelihood]
    for layer in sums:
        line += [float(is_active(layer).sum()), layer[Sum.OPEN].sum() / n_rows]
    return line


class History:
    def __init__(self, columns: list[str], values: Any = (), validation: Any = ()) -> None:
        self.columns = columns
        self.validation: list[list[float]] = list(validation)  # iteration and perplexity
        self._values = array.array("d", np.asarray(values, float).tobytes())

    @classmethod
    def for_depth(cls, depth: int) -> Self:
        columns = ["iteration", "chain", "seconds", "log_likelihood"]
        for layer in range(depth):
            columns += [f"active_factors_{layer}", f"units_per_row_{layer}"]
        return cls(columns)

    def append(self, line: list[float]) -> dict[str, float]:
        self._values.extend(line)
        return {
            name: int(value) if name.startswith(_WHOLE_COLUMNS) else float(value)
            for name, value in zip(self.columns, line, strict=True)
        }

    def extended(self, lines: list[list[float]]) -> Self:
        return type(self)(self.columns, np.append(self._values, lines), self.validation)

    def seconds(self) -> float:
        return (
            self._values[self.columns.index("seconds") - len(self.columns)] if self._values else 0
        )

    def tree(self) -> dict[str, Any]:
        return {
            "columns": self.columns,
            "values": np.array(self._values),
            "validation": self.validation,
        }

    def frame(self) -> pd.DataFrame:
        values = np.array(self._values).reshape(-1, len(self.columns))
        whole = {name: int for name in self.columns if name.startswith(_WHOLE_COLUMNS)}
        frame = pd.DataFrame(values, columns=self.columns).astype(whole)
        if self.validation:
            iterations, scores = zip(*self.validation, strict=True)
            frame["validation_perplexity"] = frame.iteration.map(pd.Series(scores, iterations))
        return frame
