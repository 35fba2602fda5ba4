"""One state of a model's globals, and the edits that merge, swap and retire its factors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from dpfm._model.structure import Parameters, Structure, Sum
from dpfm._support.arrays import Array, narrowed


def packed(table: Array) -> dict[str, Any]:
    """A table of counts, without its zeros if they are most of it."""
    cells = np.flatnonzero(table != 0)
    if 2 * len(cells) > table.size:
        return {"cells": None, "values": table.ravel().copy()}
    values = table.ravel()[cells]
    is_whole = values.dtype.kind == "i"
    return {"cells": narrowed(cells), "values": narrowed(values) if is_whole else values}


def add_packed(table: Array, cells: Array | None, values: Array) -> None:
    """Add to a table what `packed` has made of another."""
    table.ravel()[slice(None) if cells is None else cells] += values.astype(table.dtype)


def copied(arrays: Sequence[Array]) -> list[Array]:
    return [np.array(array) for array in arrays]


class BatchCounts(NamedTuple):
    """The counts of a model with batches, by batch. `_multipliers` has the formulas."""

    by_input: Array  # n_mb
    by_topic: Array  # n_kgb, as topics by blocks by batches
    exposures: Array  # n_kgb / Z_kgb
    multipliers: Array  # the beta_mb under which those were counted
    eta: float  # layer 0's at that time

    def scaled(self, ratio: float) -> Self:
        """A copy with so many times the counts."""
        factor = np.float32(ratio)
        return self._replace(
            by_input=self.by_input * factor,
            by_topic=self.by_topic * factor,
            exposures=self.exposures * factor,
        )

    def plus(self, earlier: Self) -> Self:
        """The sum of these counts and some earlier ones."""
        return self._replace(
            by_input=earlier.by_input + self.by_input,
            by_topic=earlier.by_topic + self.by_topic,
            exposures=earlier.exposures + self.exposures,
        )


@dataclass(eq=False)
class State:
    """All that a chain needs, apart from its rows. Psi is not in it, but follows from the counts.

    Each list has an item for each layer. A retired factor has left the model: it has no counts,
    and its parameters are 0.
    """

    counts: list[Array]  # inputs by factors: whole numbers, or running averages under SVI
    sums: list[Array]  # over the rows, indexed by `Sum` and factor
    parameters: Parameters
    eta: list[float]
    n_rows: int  # of the whole corpus
    alive: list[Array]  # False for the retired factors
    links: list[Array]  # from layer 1 up, the cells of Psi that may be above 0; empty if all may
    batches: BatchCounts | None = None

    def tree(self) -> dict[str, Any]:
        """A copy, for a file or a message."""
        return {
            "sums": copied(self.sums),
            "alive": copied(self.alive),
            "links": copied(self.links),
            "counts": [packed(counts) for counts in self.counts],
            "parameters": vars(self.parameters.within(self.alive)),
            "eta": list(self.eta),
            "n_rows": self.n_rows,
            "batches": None if self.batches is None else list(self.batches.scaled(1)),
        }

    @classmethod
    def from_tree(cls, tree: dict[str, Any], structure: Structure) -> Self:
        counts = []
        for saved, shape in zip(tree["counts"], structure.shapes, strict=True):
            are_averages = saved["values"].dtype.kind == "f"
            counts.append(np.zeros(shape, np.float32 if are_averages else np.int64))
            add_packed(counts[-1], **saved)
        batches = None
        if tree["batches"] is not None:
            *tables, eta = tree["batches"]
            batches = BatchCounts._make([*copied(tables), eta])
        alive = copied(tree["alive"])
        return cls(
            counts=counts,
            sums=copied(tree["sums"]),
            parameters=Parameters(**tree["parameters"]).within(alive),
            eta=list(tree["eta"]),
            n_rows=tree["n_rows"],
            alive=alive,
            links=copied(tree["links"]),
            batches=batches,
        )

    def for_rows(self, n_rows: int) -> Self:
        """The state that so many rows of the same kind would have."""
        ratio = n_rows / self.n_rows
        return replace(
            self,
            counts=[(counts * ratio).astype(np.float32) for counts in self.counts],
            sums=[sums * ratio for sums in self.sums],
            batches=None if self.batches is None else self.batches.scaled(ratio),
            n_rows=n_rows,
        )


@dataclass(frozen=True, eq=False)
class Edit:
    """A change that gives all that factor k of a layer holds to factor ``targets[k]``.

    A `State` and the rows behind it take the same edit.
    """

    layer: int
    targets: Array

    @property
    def moved(self) -> Array:
        """The factors that give up what they hold."""
        return np.flatnonzero(self.targets != np.arange(len(self.targets)))

    def apply(self, state: State) -> None:
        """Change the state in place."""
        moved = self.moved
        for table in _amounts(state, self.layer):
            held = table[moved]
            table[moved] = 0
            np.add.at(table, self.targets[moved], held)
        # A factor gains the links of those that it takes over.
        for links in self._links(state):
            np.logical_or.at(links, self.targets[moved], links[moved])

    def _links(self, state: State) -> list[Array]:
        """Views of the links to the layers above and below, with this layer's factors first."""
        tables = []
        if self.layer < len(state.links):
            tables.append(state.links[self.layer])
        if self.layer > 0 and state.links:
            tables.append(state.links[self.layer - 1].T)
        return tables


def _amounts(state: State, layer: int) -> list[Array]:
    """Views of all that adds up over a layer's factors, with the factors first."""
    parameters = state.parameters
    tables = [
        state.counts[layer].T,
        state.sums[layer][: Sum.UNGATED_EXPOSURE].T,  # the later sums are the whole layer's
        parameters.dispersions[layer],
        parameters.start_weights[layer],
    ]
    if layer < len(parameters.backgrounds):
        tables.append(parameters.backgrounds[layer])
    is_top = layer == len(state.counts) - 1
    tables.append(parameters.top_rates if is_top else state.counts[layer + 1])
    if layer == 0 and state.batches is not None:
        tables += [state.batches.by_topic, state.batches.exposures]
    return tables


def empty_topics(state: State, topics: Sequence[int]) -> None:
    """Take all that these topics hold out of a state, in place."""
    for table in _amounts(state, 0):
        table[topics] = 0
