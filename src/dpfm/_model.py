"""The model's structure and priors, and its parameters other than Psi."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from dpfm._utils.native import Array

LOADING_FLOOR = 1e-15
_LONGEST_COLLAPSED = 64  # tokens for each topic; beyond, moving them one by one mixes no better


class Cells(NamedTuple):
    """An amount for each of some cells of layer 0's table of inputs by topics."""

    inputs: Array = np.zeros(0, np.int64)
    topics: Array = np.zeros(0, np.int64)
    amounts: Array = np.zeros(0)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def among(self, inputs: Array) -> Self:
        kept = np.isin(self.inputs, inputs)
        return type(self)(*(own[kept] for own in self))

    @contextmanager
    def added_to(self, table: Array) -> Iterator[None]:
        """The table is restored afterwards. That spares a copy of it."""
        before = table[self.inputs, self.topics]
        np.add.at(table, (self.inputs, self.topics), self.amounts.astype(table.dtype))
        try:
            yield
        finally:
            table[self.inputs, self.topics] = before


@dataclass(frozen=True, eq=False)
class Block:
    """A set of layer 0's inputs, over which each topic has a distribution of its own.

    The data's columns are one block, or one for each kind of column. Labels are another.
    """

    inputs: Array
    # Or "negative_binomial". If a row's total in the block is given, these two become
    # "multinomial" and "dirichlet_multinomial", and a row without any was not measured.
    likelihood: str = "poisson"
    prior: float | None = None  # of its Dirichlets; None is layer 0's eta
    weight: int = 1  # the tokens that one observation counts for
    is_seen: bool = True  # whether new rows have it too
    name: str | None = None  # of its kind of column
    share: float = 1.0  # of the observations in the data's columns
    labels: Array | None = None  # of its inputs, unless they are the data's columns
    pulls: Cells = Cells()  # further prior weight, for each row of the corpus, as on keywords
    start: Cells = Cells()  # the columns that a keyword topic starts from
    centres: Array | None = None  # of its inputs, if they are places among the rows' embeddings
    origin: Array | None = None  # the mean embedding, from which those are seen

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        cells: dict[str, Any] = {name: Cells(*tree[name]) for name in ("pulls", "start")}
        cells["labels"] = as_array(tree["labels"])
        return cls(**tree | cells)

    @property
    def size(self) -> int:
        return len(self.inputs)

    @property
    def has_repeats(self) -> bool:
        return self.likelihood in ("negative_binomial", "dirichlet_multinomial")


class Dirichlet(NamedTuple):
    """Consecutive inputs of a layer's Psi, over which each factor's weights sum to 1."""

    layer: int
    inputs: slice
    prior: float
    parts: Sequence[Array] = ()  # if there are several blocks in it, they do so within each


@dataclass(frozen=True, eq=False)
class Structure:
    """All that defines the model, with the settings' defaults resolved."""

    blocks: tuple[Block, ...]  # those of the data's columns come first
    widths: tuple[int, ...]
    eta: tuple[float, ...]
    fixed_rates: tuple[float, ...]  # c of each layer, or 0 where each row learns its own
    link: str = "bernoulli"
    kernel: str = "auto"
    learns_eta: bool = False  # then `eta` is only where it starts
    adapts: bool = False  # it has backgrounds, learns c's prior, and may lose factors in burn-in
    named: tuple[str, ...] = ()  # the first topics, which keep their places
    longest_collapsed: int = 2**22  # tokens; the "auto" kernel splits a longer row's counts whole
    fixed: Array | None = None  # the data's columns by the first topics, if those are known
    n_batches: int = 0  # a row's is marked by a 1 in one of so many columns after all the inputs

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        blocks = [Block.from_tree(block) for block in tree["blocks"]]
        return cls(**with_tuples(tree | {"blocks": blocks}))

    @property
    def depth(self) -> int:
        return len(self.widths)

    @property
    def n_fixed(self) -> int:
        return 0 if self.fixed is None else self.fixed.shape[1]

    @property
    def seen(self) -> list[Block]:
        """The blocks of the data's columns."""
        return [block for block in self.blocks if block.is_seen]

    @property
    def kinds(self) -> list[Block]:
        """The same, but none if the columns have no kinds."""
        return [block for block in self.blocks if block.name is not None]

    @property
    def parts(self) -> list[Array]:
        """Each block's inputs; none if there is only one block."""
        return [block.inputs for block in self.blocks] if len(self.blocks) > 1 else []

    @property
    def n_features(self) -> int:
        return sum(block.size for block in self.seen)

    @property
    def has_repeats(self) -> bool:
        return any(block.has_repeats for block in self.blocks)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Inputs and factors of each layer, with all blocks."""
        return list(pairwise((sum(block.size for block in self.blocks), *self.widths)))

    def block_numbers(self) -> Array:
        """Of each input of layer 0."""
        numbers = np.zeros(self.shapes[0][0], np.uint8)
        for number, block in enumerate(self.blocks[1:], start=1):
            numbers[block.inputs] = number
        return numbers

    def pulls(self, n_rows: int) -> Cells:
        """As whole numbers, so that they can be added to the counts from which Psi is drawn."""
        cells = Cells.joined([block.pulls for block in self.blocks])
        return cells._replace(amounts=np.ceil(cells.amounts * n_rows))

    @property
    def likelihood(self) -> str:
        """The data's, by the name that the setting gives it."""
        return "negative_binomial" if self.has_repeats else "poisson"

    def with_kernel_for(self, n_topics: int) -> Self:
        """The structure whose "auto" kernel suits so many topics."""
        return replace(self, longest_collapsed=_LONGEST_COLLAPSED * n_topics)

    def start(self) -> Cells:
        return Cells.joined([block.start for block in self.blocks])

    def dirichlets(self, eta: Sequence[float]) -> list[Dirichlet]:
        """One for the data's columns, one for each upper layer, and one for each other block."""
        parts = [block.inputs for block in self.kinds]
        upper = (Dirichlet(at, slice(self.widths[at - 1]), eta[at]) for at in range(1, self.depth))
        others = (
            Dirichlet(0, slice(block.inputs[0], block.inputs[-1] + 1), block.prior or eta[0])
            for block in self.blocks
            if not block.is_seen
        )
        return [Dirichlet(0, slice(self.n_features), eta[0], parts), *upper, *others]


def with_tuples(tree: dict[str, Any]) -> dict[str, Any]:
    """JSON gives tuples back as lists."""
    return {name: tuple(own) if isinstance(own, list) else own for name, own in tree.items()}


def as_array(names: Any) -> Array | None:
    """JSON gives arrays of text back as lists too."""
    return np.array(names, object) if isinstance(names, list) else names


class Sum(IntEnum):
    """The rows of a layer's sums; csrc/statistics.hpp defines them."""

    ASSIGNED = 0
    TABLES = 1
    SENT = 2
    OPEN = 3
    SHARE = 4
    EXPOSURE = 5
    UNGATED_EXPOSURE = 6
    SCALE = 7
    RATE = 8


@dataclass
class Parameters:
    """The globals other than Psi."""

    dispersions: list[Array]  # r
    start_weights: list[Array]  # each factor's prior weight in an ungated sweep
    top_rates: Array  # lambda above the top layer
    concentration: float = 1.0  # under the negative binomial; the larger, the fewer repeats
    backgrounds: list[Array] = field(default_factory=list)  # drives of their own, below the top
    rate_prior: float = 1.0  # the rate of the exponential prior of layer 0's c

    def within(self, alive: list[Array]) -> Self:
        """A copy in which the retired factors have no weight anywhere."""

        def masked(layers: list[Array]) -> list[Array]:
            return [np.where(kept, own, 0) for own, kept in zip(layers, alive, strict=False)]

        return replace(
            self,
            dispersions=masked(self.dispersions),
            start_weights=masked(self.start_weights),
            top_rates=np.where(alive[-1], self.top_rates, 0),
            backgrounds=masked(self.backgrounds),
        )


def first_weight(width: int) -> float:
    """The prior weight of each of a layer's factors in a row that knows nothing yet."""
    return min(0.1, 10 / width)


def as_shares(amounts: Array) -> Array:
    """Scale the last axis to sum to 1; all zeros become equal shares."""
    amounts = np.asarray(amounts, np.float64) + 1e-300
    return amounts / amounts.sum(axis=-1, keepdims=True)


def scale_within(table: Array, parts: Sequence[Array]) -> None:
    """In place, make each factor of a table of inputs by factors sum to 1, within each part."""
    for own in parts or (slice(None),):
        table[own] /= table[own].sum(axis=0)


def hold(table: Array, fixed: Array | None) -> None:
    """In place, give the known topics their weights."""
    if fixed is not None:
        table[: fixed.shape[0], : fixed.shape[1]] = np.maximum(fixed, LOADING_FLOOR)


def is_active(sums: Array, least: float = 0.1) -> Array:
    """Whether each factor has ``least`` of an even share, of all counts or of the typical row.

    The second keeps one huge count from making every other factor look idle.
    """
    shares = as_shares(sums[[Sum.ASSIGNED, Sum.SHARE]]).max(axis=0)
    return shares >= least / sums.shape[1]
