"""The model's structure, and its parameters other than Psi."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from dpfm._model.prior import TopicPrior
from dpfm._support.arrays import Array

LOADING_FLOOR = 1e-15
_LONGEST_COLLAPSED = 64  # tokens for each topic; beyond, moving them one by one mixes no better


@dataclass(frozen=True, eq=False)
class Block:
    """A set of layer 0's inputs, over which each topic has a distribution of its own.

    The data's columns are one block, or one for each kind of column. After them may come a block
    for the rows' embeddings, and last of all one for their labels.
    """

    inputs: Array
    # Or "negative_binomial". If a row's total in the block is given, these two become
    # "multinomial" and "dirichlet_multinomial", and a row without any was not measured.
    likelihood: str = "poisson"
    prior: float | None = None  # of its Dirichlets; None is layer 0's eta
    weight: int = 1  # the tokens that one observation counts for
    is_data: bool = True  # whether its inputs are columns of the data
    name: str | None = None  # of its kind of column
    share: float = 1.0  # of the observations in the data's columns
    labels: Array | None = None  # of its inputs, if they are classes
    centres: Array | None = None  # of its inputs, if they are places among the rows' embeddings
    origin: Array | None = None  # the mean embedding, from which the centres are seen

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        block = cls(**tree)
        return replace(block, labels=as_array(block.labels))

    @property
    def size(self) -> int:
        return len(self.inputs)

    @property
    def has_repeats(self) -> bool:
        return self.likelihood in ("negative_binomial", "dirichlet_multinomial")

    @property
    def is_content(self) -> bool:
        """Whether it is a part of what a row holds, and not a label that was given to the row.

        New rows may have tokens in such a block, and a batch may bias them.
        """
        return self.labels is None


class Dirichlet(NamedTuple):
    """Consecutive inputs of a layer's Psi, over which each factor's weights sum to 1."""

    layer: int
    inputs: slice
    prior: float
    kinds: Sequence[Array] = ()  # if the inputs are of several kinds, they do so within each

    @property
    def size(self) -> int:
        return self.inputs.stop - self.inputs.start


@dataclass(frozen=True, eq=False)
class Structure:
    """All that defines the model, with the settings' defaults resolved."""

    blocks: tuple[Block, ...]
    widths: tuple[int, ...]
    eta: tuple[float, ...]
    fixed_rates: tuple[float, ...]  # c of each layer, or 0 where each row learns its own
    link: str = "bernoulli"
    kernel: str = "auto"
    learns_eta: bool = False  # then `eta` is only where it starts
    adapts: bool = False  # it has backgrounds, learns c's prior, and may lose factors in burn-in
    longest_collapsed: int = 2**22  # tokens; the "auto" kernel splits a longer row's counts whole
    priors: tuple[TopicPrior, ...] = ()  # of the first topics, which keep their places

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        blocks = [Block.from_tree(block) for block in tree["blocks"]]
        priors = [TopicPrior(**prior) for prior in tree["priors"]]
        return cls(**with_tuples(tree | {"blocks": blocks, "priors": priors}))

    @property
    def depth(self) -> int:
        return len(self.widths)

    @property
    def n_frozen(self) -> int:
        """The number of known topics. They come before the keywords' topics."""
        return sum(prior.is_frozen for prior in self.priors)

    @property
    def data_blocks(self) -> list[Block]:
        """The blocks of the data's columns."""
        return [block for block in self.blocks if block.is_data]

    @property
    def kinds(self) -> list[Block]:
        """The blocks of the kinds of columns; none if the columns have no kinds."""
        return [block for block in self.blocks if block.name is not None]

    @property
    def embedding_block(self) -> Block | None:
        return next((block for block in self.blocks if block.centres is not None), None)

    @property
    def label_block(self) -> Block | None:
        return next((block for block in self.blocks if block.labels is not None), None)

    @property
    def n_features(self) -> int:
        """The number of the data's columns."""
        return sum(block.size for block in self.data_blocks)

    @property
    def n_content_inputs(self) -> int:
        """The number of inputs that new rows may have, which is all but the labels."""
        return sum(block.size for block in self.blocks if block.is_content)

    @property
    def n_inputs(self) -> int:
        """The number of layer 0's inputs, in all blocks."""
        return sum(block.size for block in self.blocks)

    @property
    def has_repeats(self) -> bool:
        return any(block.has_repeats for block in self.blocks)

    @property
    def likelihood(self) -> str:
        """The data's likelihood, by the name that the setting gives it."""
        return "negative_binomial" if self.has_repeats else "poisson"

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """The numbers of inputs and of factors, for each layer."""
        return list(pairwise((self.n_inputs, *self.widths)))

    def block_numbers(self) -> Array:
        """The number of the block that each input of layer 0 is in."""
        numbers = np.zeros(self.n_inputs, np.uint8)
        for number, block in enumerate(self.blocks[1:], start=1):
            numbers[block.inputs] = number
        return numbers

    def input_weights(self) -> Array:
        """The tokens that the core makes of one observation of each input."""
        return np.array([block.weight for block in self.blocks])[self.block_numbers()]

    def with_kernel_for(self, n_topics: int) -> Self:
        """The structure whose "auto" kernel suits so many topics."""
        return replace(self, longest_collapsed=_LONGEST_COLLAPSED * n_topics)

    def dirichlets(self, eta: Sequence[float]) -> list[Dirichlet]:
        """The parts of Psi: the data's columns, each upper layer, and each further block."""
        kinds = [block.inputs for block in self.kinds]
        dirichlets = [Dirichlet(0, slice(0, self.n_features), eta[0], kinds)]
        for layer in range(1, self.depth):
            dirichlets.append(Dirichlet(layer, slice(0, self.widths[layer - 1]), eta[layer]))
        for block in self.blocks:
            if not block.is_data:
                inputs = slice(block.inputs[0], block.inputs[-1] + 1)
                dirichlets.append(Dirichlet(0, inputs, block.prior or eta[0]))
        return dirichlets


def with_tuples(tree: dict[str, Any]) -> dict[str, Any]:
    """Turn a tree's lists into the tuples that they were before JSON held them."""
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in tree.items()
    }


def as_array(names: Any) -> Array | None:
    """Turn a list into the array of text that it was before JSON held it."""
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
            pairs = zip(layers, alive, strict=False)
            return [np.where(is_alive, values, 0) for values, is_alive in pairs]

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
    """In place, make each factor of a table of inputs by factors sum to 1, within each part.

    Without any parts, it does so over all inputs.
    """
    if not parts:
        table /= table.sum(axis=0)
    for inputs in parts:
        table[inputs] /= table[inputs].sum(axis=0)


def is_active(sums: Array, least: float = 0.1) -> Array:
    """Whether each factor has ``least`` of an even share, of all counts or of the typical row.

    The second keeps one huge count from making every other factor look idle.
    """
    shares = as_shares(sums[[Sum.ASSIGNED, Sum.SHARE]]).max(axis=0)
    return shares >= least / sums.shape[1]
