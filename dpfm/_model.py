"""The model's structure and priors, and the two things that flow through a sweep."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np

from dpfm import _core
from dpfm._utils.native import Array, narrowed, stream_key


@dataclass(frozen=True)
class Structure:
    """All that defines the model, with the settings' defaults resolved."""

    n_features: int
    widths: tuple[int, ...]
    eta: tuple[float, ...]
    fixed_rates: tuple[float, ...]  # c of each layer, or 0 where each row learns its own
    link: str = "bernoulli"
    kernel: str = "auto"
    learns_eta: bool = False  # then `eta` is only where it starts
    n_classes: int = 0  # a label is a token from this many extra inputs of layer 0
    label_form: str = "exact"

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in tree.items()
        }
        return cls(**fields)

    @property
    def depth(self) -> int:
        return len(self.widths)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Inputs and factors of each layer."""
        return list(zip((self.n_features, *self.widths), self.widths, strict=False))

    @property
    def training_shapes(self) -> list[tuple[int, int]]:
        """The same, with the label's inputs."""
        return [(self.n_features + self.n_classes, self.widths[0]), *self.shapes[1:]]

    def blocks(self, eta: Sequence[float]) -> list[tuple[int, slice, float]]:
        """Layer, inputs and prior of each Dirichlet: every layer's Psi, then the label's B."""
        blocks = [(layer, slice(shape[0]), eta[layer]) for layer, shape in enumerate(self.shapes)]
        if self.n_classes:
            blocks.append((0, slice(self.n_features, None), 1 / self.n_classes))
        return blocks


def chain_seeds(seed: int, n_chains: int) -> list[int]:
    return [stream_key(seed, "chain", index) for index in range(n_chains)]


class Sum(IntEnum):
    """The rows of a layer's sums; csrc/statistics.hpp defines them."""

    ASSIGNED = 0
    TABLES = 1
    SENT = 2
    OPEN = 3
    SHARE = 4
    EXPOSURE = 5
    UNGATED_EXPOSURE = 6


_SUM_UNITS = np.where(np.arange(len(Sum)) >= Sum.SHARE, 1 / _core.FIXED_POINT, 1.0)[:, None]


class Statistics:
    """What the row kernel adds up over rows, as the integers that it writes."""

    def __init__(self, structure: Structure) -> None:
        self.counts = [np.zeros(shape, np.int64) for shape in structure.training_shapes]
        self.raw_sums = [np.zeros((len(Sum), width), np.int64) for width in structure.widths]
        self.log_likelihood = 0.0

    def collect(
        self, rows: _core.Rows, parameters: _core.Globals, plan: _core.Plan, threads: int
    ) -> None:
        """Advance ``rows`` and replace these statistics by theirs."""
        total = rows.collect_statistics(parameters, plan, self.counts, self.raw_sums, threads)
        self.log_likelihood = total / _core.LIKELIHOOD_POINT

    def sparse_counts(self) -> tuple[list[Array], list[Array]]:
        """Each layer's cells that hold a count, numbered row by row, and those counts."""
        cells = [np.flatnonzero(table != 0) for table in self.counts]
        counts = (table.ravel()[at] for table, at in zip(self.counts, cells, strict=True))
        return list(map(narrowed, cells)), list(map(narrowed, counts))

    def replace(self, cells: list[Array], counts: list[Array], sums: list[Array]) -> None:
        for layer, table in enumerate(self.counts):
            table.fill(0)
            table.ravel()[cells[layer]] = counts[layer]
            self.raw_sums[layer][:] = sums[layer]

    def sums(self) -> list[Array]:
        """Each layer's sums in their natural units, indexed by `Sum` and factor."""
        return [raw * _SUM_UNITS for raw in self.raw_sums]


@dataclass
class Parameters:
    """The globals other than Psi."""

    dispersions: list[Array]  # r
    start_weights: list[Array]  # each factor's prior weight in an ungated sweep
    top_rates: Array  # lambda above the top layer

    def native(self, structure: Structure, loadings: list[Array], threads: int) -> _core.Globals:
        return _core.Globals(
            structure.link,
            loadings,
            self.dispersions,
            self.start_weights,
            structure.fixed_rates,
            self.top_rates,
            structure.n_features + structure.n_classes * (structure.label_form != "exact"),
            threads,
        )


def starting_parameters(structure: Structure) -> Parameters:
    """Small weights, so that each row starts on few factors."""
    return Parameters(
        dispersions=[np.full(k, 1.0 if at else 0.1) for at, k in enumerate(structure.widths)],
        start_weights=[np.full(width, min(0.1, 10 / width)) for width in structure.widths],
        top_rates=np.full(structure.widths[-1], 0.5),
    )


def starting_counts(structure: Structure, dtype: type) -> list[Array]:
    """No counts, but that classes and topics are paired off in turn, so each class has its own."""
    counts: list[Array] = [np.zeros(shape, dtype) for shape in structure.training_shapes]
    if structure.n_classes:
        turns = np.arange(max(structure.n_classes, structure.widths[0]))
        counts[0][
            structure.n_features + turns % structure.n_classes, turns % structure.widths[0]
        ] = 100
    return counts


def start_weights(sums: Array) -> Array:
    """Weights under which an ungated layer opens as many tables as the real one did."""
    return (sums[Sum.TABLES] + 0.1) / (sums[Sum.UNGATED_EXPOSURE] + 1)


def as_shares(amounts: Array) -> Array:
    """Scale the last axis to sum to 1; all zeros become equal shares."""
    amounts = np.asarray(amounts, np.float64) + 1e-300
    return amounts / amounts.sum(axis=-1, keepdims=True)


def is_active(sums: Array, least: float = 0.1) -> Array:
    """Whether each factor has ``least`` of an even share, of all counts or of the typical row.

    The second keeps one huge count from making every other factor look idle.
    """
    shares = as_shares(sums[[Sum.ASSIGNED, Sum.SHARE]]).max(axis=0)
    return shares >= least / sums.shape[1]
