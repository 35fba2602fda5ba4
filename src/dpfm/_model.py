"""The model's structure and priors, and its parameters other than Psi."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from dpfm._utils.native import Array

WITH_REPEATS = frozenset(["negative_binomial", "dirichlet_multinomial"])


@dataclass(frozen=True, eq=False)
class Kinds:
    """A division of a block's inputs. Each topic has a distribution over each kind.

    A row's total in a kind is given, so a kind that it lacks was not measured.
    """

    names: Sequence[str]
    codes: Array  # each input's kind
    weights: Array  # the tokens that one observation of each kind counts for
    shares: Array  # of the corpus's observations

    def members(self) -> list[Array]:
        return members(self.codes)

    def likelihoods(self, of_block: str) -> list[str]:
        """A weight repeats tokens, which would pass for repeats. So those kinds allow none."""
        repeats = (self.weights == 1) & (of_block == "negative_binomial")
        return ["dirichlet_multinomial" if own else "multinomial" for own in repeats]


def members(codes: Array) -> list[Array]:
    """The inputs of each kind."""
    return [np.flatnonzero(codes == kind) for kind in range(int(codes.max()) + 1)]


@dataclass(frozen=True, eq=False)
class Keywords:
    """Extra prior weight on some cells of Psi, in the first topics."""

    names: Sequence[str]  # of those topics
    cells: Array  # a line of inputs, and one of their topics
    pulls: Array  # each cell's weight, for each row of the corpus
    n_rows: int  # that the corpus had when the fit began
    start_cells: Array  # the inputs that go with each topic's keywords, if any do
    start_shares: Array

    def counts(self, n_rows: int) -> Array:
        """Whole numbers, so that they can be added to the counts from which Psi is drawn."""
        return np.ceil(self.pulls * n_rows).astype(np.int64)

    @property
    def has_company(self) -> Array:
        return np.isin(np.arange(len(self.names)), self.start_cells[1])


class Knowledge(NamedTuple):
    """The settings from which a fit makes `Keywords` and `Kinds`, once it has the data."""

    codebook: Sequence[tuple[str, Sequence[str]]]
    keyword_weight: float
    kind_weights: Sequence[tuple[str, int]]
    is_variational: bool


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive inputs of layer 0, over which each topic has a distribution of its own."""

    size: int
    # Or "negative_binomial"; or "multinomial", if a row's total in the block is given.
    likelihood: str = "poisson"
    prior: float | None = None  # of its Dirichlets; None is layer 0's eta
    weight: int = 1  # the tokens that one observation counts for
    is_seen: bool = True  # in new rows too
    head_start: int = 0  # the count with which inputs and topics are paired off when a fit starts
    names: Array | None = None  # of its inputs, unless they are the data's columns
    kinds: Kinds | None = None  # only the data's block has these two
    keywords: Keywords | None = None

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        kinds, keywords = tree.get("kinds"), tree.get("keywords")
        parts: dict[str, Any] = {
            "names": as_array(tree["names"]),
            "kinds": kinds and Kinds(**kinds),
            "keywords": keywords and Keywords(**keywords),
        }
        return cls(**tree | parts)


class Dirichlet(NamedTuple):
    """The part of a layer's Psi in which each factor's weights sum to 1."""

    layer: int
    inputs: slice
    prior: float
    kinds: Kinds | None = None  # then they do so within each kind


@dataclass(frozen=True, eq=False)
class Structure:
    """All that defines the model, with the settings' defaults resolved."""

    blocks: tuple[Block, ...]  # the data's columns come first
    widths: tuple[int, ...]
    eta: tuple[float, ...]
    fixed_rates: tuple[float, ...]  # c of each layer, or 0 where each row learns its own
    link: str = "bernoulli"
    kernel: str = "auto"
    learns_eta: bool = False  # then `eta` is only where it starts
    adapts: bool = False  # it has backgrounds, learns c's prior, and may lose factors in burn-in
    knowledge: Knowledge | None = None  # until a fit has put it into the first block

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        blocks = [Block.from_tree(block) for block in tree["blocks"]]
        return cls(**with_tuples(tree | {"blocks": blocks}))

    @property
    def depth(self) -> int:
        return len(self.widths)

    @property
    def n_features(self) -> int:
        return sum(block.size for block in self.blocks if block.is_seen)

    @property
    def likelihood(self) -> str:
        """The data's. It is "auto" until a fit has chosen."""
        return self.blocks[0].likelihood

    @property
    def kinds(self) -> Kinds | None:
        return self.blocks[0].kinds

    @property
    def keywords(self) -> Keywords | None:
        return self.blocks[0].keywords

    @property
    def likelihoods(self) -> list[str]:
        """That of each part of layer 0's inputs, which is a kind or else a block."""
        first, *others = (block.likelihood for block in self.blocks)
        return (self.kinds.likelihoods(first) if self.kinds else [first]) + others

    def input_parts(self) -> Array:
        """Each input's place among those."""
        n_parts, sizes = len(self.likelihoods), [block.size for block in self.blocks]
        parts = np.arange(n_parts - len(sizes), n_parts, dtype=np.uint8).repeat(sizes)
        if self.kinds:
            parts[: sizes[0]] = self.kinds.codes
        return parts

    @property
    def has_repeats(self) -> bool:
        return not WITH_REPEATS.isdisjoint(self.likelihoods)

    @property
    def ends(self) -> list[int]:
        return list(accumulate(block.size for block in self.blocks))

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Inputs and factors of each layer, with all blocks."""
        return list(pairwise((self.ends[-1], *self.widths)))

    def dirichlets(self, eta: Sequence[float]) -> list[Dirichlet]:
        """One for each layer, and then one for each block after the first."""
        first, *others = (
            Dirichlet(0, slice(end - block.size, end), block.prior or eta[0], block.kinds)
            for block, end in zip(self.blocks, self.ends, strict=True)
        )
        upper = (Dirichlet(at, slice(self.widths[at - 1]), eta[at]) for at in range(1, self.depth))
        return [first, *upper, *others]


def with_tuples(tree: dict[str, Any]) -> dict[str, Any]:
    """JSON gives tuples back as lists."""
    return {name: tuple(own) if isinstance(own, list) else own for name, own in tree.items()}


def as_array(names: Any) -> Array | None:
    """And arrays of text."""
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
    links: list[Array] = field(default_factory=list)  # the upper Psi's cells that may be above 0
    rate_prior: float = 1.0  # the rate of the exponential prior of layer 0's c

    def without(self, retired: list[Array]) -> Self:
        """A factor that has left the model has an r of 0, and no weight anywhere."""

        def zeroed(layers: list[Array]) -> list[Array]:
            return [np.where(gone, 0, own) for own, gone in zip(layers, retired, strict=False)]

        return replace(
            self,
            dispersions=zeroed(self.dispersions),
            start_weights=zeroed(self.start_weights),
            top_rates=np.where(retired[-1], 0, self.top_rates),
            backgrounds=zeroed(self.backgrounds),
        )

    @property
    def retired(self) -> list[Array]:
        return [own == 0 for own in self.dispersions]


def as_shares(amounts: Array) -> Array:
    """Scale the last axis to sum to 1; all zeros become equal shares."""
    amounts = np.asarray(amounts, np.float64) + 1e-300
    return amounts / amounts.sum(axis=-1, keepdims=True)


def scale_within(table: Array, kinds: Kinds | None) -> None:
    """In place, make each factor of a table of inputs by factors sum to 1 within each kind."""
    for own in kinds.members() if kinds else [slice(None)]:
        table[own] /= table[own].sum(axis=0)


def is_active(sums: Array, least: float = 0.1) -> Array:
    """Whether each factor has ``least`` of an even share, of all counts or of the typical row.

    The second keeps one huge count from making every other factor look idle.
    """
    shares = as_shares(sums[[Sum.ASSIGNED, Sum.SHARE]]).max(axis=0)
    return shares >= least / sums.shape[1]
