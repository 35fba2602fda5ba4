"""What the chains of Gibbs sampling and of SVI have in common."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from dpfm._draws import Draw, SparseLoadings
from dpfm._fit.schedule import SamplingSchedule
from dpfm._model import Parameters, Structure, Sum
from dpfm._sweep import Statistics
from dpfm._utils.native import Array, factor_table


class Chain(ABC):
    """One state of the globals. It starts with small weights, so that rows start on few factors."""

    def __init__(
        self, structure: Structure, schedule: SamplingSchedule, seed: int, n_rows: int
    ) -> None:
        self.structure, self.schedule, self.seed, self.n_rows = structure, schedule, seed, n_rows
        self.eta, widths = list(structure.eta), structure.widths
        self.statistics = Statistics(structure)
        self.loadings = [factor_table(*shape) for shape in structure.shapes]
        self.parameters = Parameters(
            dispersions=[np.full(width, 1.0 if at else 0.1) for at, width in enumerate(widths)],
            start_weights=[np.full(width, min(0.1, 10 / width)) for width in widths],
            top_rates=np.full(widths[-1], 0.5),
        )

    @abstractmethod
    def draw(self) -> Draw: ...

    @abstractmethod
    def state(self) -> dict[str, Any]: ...

    @abstractmethod
    def restore(self, state: dict[str, Any], iteration: int, threads: int) -> None: ...

    def as_draw(self, counts: list[Array], sums: list[Array], smallest: float = 0) -> Draw:
        """Keep the counts above ``smallest`` times their prior, or times 1 if that is less."""
        loadings = [
            SparseLoadings.from_counts(counts[layer][inputs], prior, smallest * min(prior, 1))
            for layer, inputs, prior in self.structure.dirichlets(self.eta)
        ]
        return Draw(loadings, self.parameters, [own / self.n_rows for own in sums])


def starting_counts(structure: Structure) -> list[Array]:
    """None, but for a block's head start: so each class, say, has topics of its own."""
    counts: list[Array] = [np.zeros(shape, np.float32) for shape in structure.shapes]
    width = structure.widths[0]
    for block, end in zip(structure.blocks, structure.ends, strict=True):
        turns = np.arange(max(block.size, width))
        counts[0][end - block.size + turns % block.size, turns % width] = block.head_start
    return counts


def concentration_posterior(structure: Structure, sums: Array, n_rows: int) -> tuple[float, float]:
    """Its gamma's shape and rate, from the rows' E and, unless that is fixed, their c."""
    return 1 + n_rows * (1 + (not structure.fixed_rates[0])), 1 + float(sums[Sum.SCALE, 0])


def start_weights(sums: Array) -> Array:
    """Weights under which an ungated layer opens as many tables as the real one did."""
    return (sums[Sum.TABLES] + 0.1) / (sums[Sum.UNGATED_EXPOSURE] + 1)
