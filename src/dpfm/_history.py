"""The trace of a fit: one line for each iteration of each chain."""

import array
from dataclasses import dataclass, field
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


@dataclass
class History:
    columns: list[str]
    values: Any = ()  # line after line
    validation: list[list[float]] = field(default_factory=list)  # iteration and perplexity

    def __post_init__(self) -> None:
        self.validation = list(self.validation)
        self.values = array.array("d", np.asarray(self.values, float).tobytes())

    @classmethod
    def for_depth(cls, depth: int) -> Self:
        columns = ["iteration", "chain", "seconds", "log_likelihood"]
        for layer in range(depth):
            columns += [f"active_factors_{layer}", f"units_per_row_{layer}"]
        return cls(columns)

    def add(self, iteration: int, seconds: float, lines: list[list[float]]) -> dict[str, float]:
        """Add a line for each chain, and return the first's."""
        for chain, line in enumerate(lines):
            self.values.extend([iteration, chain, seconds, *line])
        return {
            name: int(value) if name.startswith(_WHOLE_COLUMNS) else float(value)
            for name, value in zip(self.columns, [iteration, 0, seconds, *lines[0]], strict=True)
        }

    def seconds(self) -> float:
        return self.values[self.columns.index("seconds") - len(self.columns)] if self.values else 0

    def mean_of(self, column: str) -> Array:
        """For each iteration, over the chains."""
        values = np.array(self.values).reshape(-1, len(self.columns))
        n_chains = int(values[-1, self.columns.index("chain")]) + 1
        return values[:, self.columns.index(column)].reshape(-1, n_chains).mean(axis=1)

    def frame(self) -> pd.DataFrame:
        values = np.array(self.values).reshape(-1, len(self.columns))
        whole = {name: int for name in self.columns if name.startswith(_WHOLE_COLUMNS)}
        frame = pd.DataFrame(values, columns=self.columns).astype(whole)
        if self.validation:
            iterations, scores = zip(*self.validation, strict=True)
            frame["validation_perplexity"] = frame.iteration.map(pd.Series(scores, iterations))
        return frame
