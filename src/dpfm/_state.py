"""One state of a model's globals, and the edits that merge, swap and retire its factors."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from dpfm._model import Parameters, Structure, Sum
from dpfm._utils.native import Array, narrowed


def packed(table: Array) -> dict[str, Any]:
    """A table of counts, without its zeros if they are most of it."""
    cells = np.flatnonzero(table != 0)
    if 2 * len(cells) > table.size:
        return {"cells": None, "values": table.ravel().copy()}
    values = table.ravel()[cells]
    is_whole = values.dtype.kind == "i"
    return {"cells": narrowed(cells), "values": narrowed(values) if is_whole else values}


def add_packed(table: Array, cells: Array | None, values: Array) -> None:
    table.ravel()[slice(None) if cells is None else cells] += values.astype(table.dtype)


class BatchCounts(NamedTuple):
    """Each has a column for each batch. _multipliers.py has the formulas."""

    by_column: Array  # n_mb
    by_topic: Array  # n_kb
    exposures: Array  # n_kb / Z_kb
    multipliers: Array  # the beta_mb under which those were counted

    @classmethod
    def blank(cls, n_columns: int, width: int, n_batches: int) -> Self:
        zeros = (np.zeros((size, n_batches), np.float32) for size in (n_columns, width, width))
        return cls._make([*zeros, np.ones((n_columns, n_batches), np.float32)])

    def scaled(self, ratio: float) -> Self:
        return type(self)._make([*(own * np.float32(ratio) for own in self[:-1]), self[-1]])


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
        lists = {"sums": self.sums, "alive": self.alive, "links": self.links}
        return {name: [own.copy() for own in arrays] for name, arrays in lists.items()} | {
            "counts": list(map(packed, self.counts)),
            "parameters": vars(self.parameters.within(self.alive)),
            "eta": list(self.eta),
            "n_rows": self.n_rows,
            "batches": self.batches and list(self.batches.scaled(1)),
        }

    @classmethod
    def from_tree(cls, tree: dict[str, Any], structure: Structure) -> Self:
        counts = []
        for own, shape in zip(tree["counts"], structure.shapes, strict=True):
            counts.append(np.zeros(shape, "f4" if own["values"].dtype.kind == "f" else "i8"))
            add_packed(counts[-1], **own)
        sums, alive, links = ([*map(np.array, tree[name])] for name in ("sums", "alive", "links"))
        parameters = Parameters(**tree["parameters"]).within(alive)
        batches = BatchCounts(*map(np.array, tree["batches"])) if tree.get("batches") else None
        return cls(counts, sums, parameters, [*tree["eta"]], tree["n_rows"], alive, links, batches)


@dataclass(frozen=True, eq=False)
class Edit:
    """Gives all that factor k of a layer holds to factor ``targets[k]``.

    A `State` and the rows behind it take the same edit.
    """

    layer: int
    targets: Array

    @property
    def moved(self) -> Array:
        return np.flatnonzero(self.targets != np.arange(len(self.targets)))

    def apply(self, state: State) -> None:
        """Change the state in place."""
        layer, moved, parameters = self.layer, self.moved, state.parameters
        tables = [
            state.counts[layer].T,
            state.sums[layer][: Sum.UNGATED_EXPOSURE].T,  # the later sums are the whole layer's
            parameters.dispersions[layer],
            parameters.start_weights[layer],
            *parameters.backgrounds[layer : layer + 1],
            *(state.counts[layer + 1 : layer + 2] or [parameters.top_rates]),
            *(state.batches[1:3] if state.batches and not layer else ()),
        ]
        for by_factor in tables:
            held, by_factor[moved] = by_factor[moved], 0
            np.add.at(by_factor, self.targets[moved], held)
        # A factor gains the links of those that it takes over.
        parents, children = state.links[layer : layer + 1], state.links[max(layer - 1, 0) : layer]
        for by_factor in (*parents, *(own.T for own in children)):
            np.logical_or.at(by_factor, self.targets[moved], by_factor[moved])
