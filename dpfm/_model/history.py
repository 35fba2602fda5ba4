"""The trace of a fit: one line for each iteration of each chain."""

import array
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from dpfm._model.structure import Sum, is_active
from dpfm._support.arrays import Array

_WHOLE_COLUMNS = ("iteration", "chain", "active_factors")


def summarise(log_likelihood: float, sums: list[Array], n_rows: float) -> list[float]:
    """A chain's line from the log likelihood on, in the order of `History.for_depth`."""
    line = [log_likelihood]
    for layer_sums in sums:
        n_active = float(is_active(layer_sums).sum())
        units_per_row = layer_sums[Sum.OPEN].sum() / n_rows
        line += [n_active, units_per_row]
    return line


@dataclass
class History:
    """The table of a fit's trace, kept as one flat array that is cheap to extend."""

    columns: list[str]
    values: Any = ()  # line after line
    validation: list[list[float]] = field(default_factory=list)  # iteration and perplexity

    def __post_init__(self) -> None:
        self.validation = list(self.validation)
        self.values = array.array("d", np.asarray(self.values, float).tobytes())

    @classmethod
    def for_depth(cls, depth: int) -> Self:
        """An empty history for a model with this many layers."""
        columns = ["iteration", "chain", "seconds", "log_likelihood"]
        for layer in range(depth):
            columns += [f"active_factors_{layer}", f"units_per_row_{layer}"]
        return cls(columns)

    def add(self, iteration: int, seconds: float, lines: list[list[float]]) -> dict[str, float]:
        """Add a line for each chain, and return the first chain's by its columns' names."""
        for chain, line in enumerate(lines):
            self.values.extend([iteration, chain, seconds, *line])
        first_line = [iteration, 0, seconds, *lines[0]]
        return {
            name: int(value) if name.startswith(_WHOLE_COLUMNS) else float(value)
            for name, value in zip(self.columns, first_line, strict=True)
        }

    def seconds(self) -> float:
        """The seconds of the last line, or 0 if there is none."""
        if not self.values:
            return 0
        last_line = self.values[-len(self.columns) :]
        return last_line[self.columns.index("seconds")]

    def mean_of(self, column: str) -> Array:
        """A column's mean over the chains, for each iteration."""
        values = np.array(self.values).reshape(-1, len(self.columns))
        n_chains = int(values[-1, self.columns.index("chain")]) + 1
        return values[:, self.columns.index(column)].reshape(-1, n_chains).mean(axis=1)

    def frame(self) -> pd.DataFrame:
        """The whole table, with the validation perplexity where it was measured."""
        values = np.array(self.values).reshape(-1, len(self.columns))
        dtypes = {name: int for name in self.columns if name.startswith(_WHOLE_COLUMNS)}
        frame = pd.DataFrame(values, columns=self.columns).astype(dtypes)
        if self.validation:
            iterations, scores = zip(*self.validation, strict=True)
            frame["validation_perplexity"] = frame.iteration.map(pd.Series(scores, iterations))
        return frame
