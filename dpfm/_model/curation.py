"""A user's merges and drops. They change how topics are shown, and leave the draws whole.

Rows are still explained by the topics that were fitted. So a merged topic's share is exactly the
sum of its parts', and a dropped topic goes on holding its own words.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from dpfm._support.arrays import Array


@dataclass(frozen=True, eq=False)
class Curation:
    """The merges and drops of a model's topics."""

    targets: Array  # for each fitted topic, the one that it is shown as; see `Edit`
    is_dropped: Array  # by those numbers

    @classmethod
    def none(cls, width: int) -> Self:
        """The curation that changes nothing."""
        return cls(np.arange(width), np.zeros(width, bool))

    @classmethod
    def from_tree(cls, tree: dict[str, Any], width: int) -> Self:
        curation = cls(**tree)
        targets = curation.targets
        if curation.is_dropped.shape != (width,) or (targets[targets] != targets).any():
            raise ValueError("the merges do not fit the topics")
        return curation

    @property
    def is_shown(self) -> Array:
        """Whether each topic is neither dropped nor merged into another."""
        return (self.targets == np.arange(len(self.targets))) & ~self.is_dropped

    def widened(self, width: int) -> Self:
        """The same edits, for a first layer that has grown to this width."""
        further = np.arange(len(self.targets), width)
        is_dropped = np.pad(self.is_dropped, (0, len(further)))
        return type(self)(np.append(self.targets, further), is_dropped)

    def merged(self, values: Array) -> Array:
        """Add up the parts along the last axis, which is by fitted topics."""
        width = len(self.targets)
        table = csr_array((np.ones(width), (np.arange(width), self.targets)), (width, width))
        return values @ table

    def after_edits(self, values: Array) -> Array:
        """Values by fitted topics, with the parts added up, and with 0 for the dropped topics."""
        return values if self.is_shown.all() else self.merged(values) * ~self.is_dropped

    def mixing(self, prevalence: Array) -> csr_array:
        """Topics by fitted topics: each part's weight in its whole."""
        width = len(self.targets)
        sizes = prevalence + 1e-300
        weights = sizes / self.merged(sizes)[self.targets]
        table = csr_array((weights, (self.targets, np.arange(width))), (width, width))
        absorbed = np.flatnonzero(self.targets != np.arange(width))  # they keep their own words
        return table + csr_array((np.ones(len(absorbed)), (absorbed, absorbed)), table.shape)


class UserEdits(NamedTuple):
    """All that a user has said of a model's factors. It lasts while the model goes on learning."""

    given_names: Sequence[Sequence[str | None]] = ()  # by layer and factor, once any is named
    curated: Curation | None = None  # once a topic has been merged or dropped

    def is_shown(self, layer: int, width: int) -> Array:
        """Whether each of a layer's factors is neither dropped nor merged into another."""
        if layer > 0 or self.curated is None:
            return np.ones(width, bool)
        return self.curated.is_shown

    def is_touched(self, layer: int, width: int) -> Array:
        """Whether each of a layer's factors has a name, or a part in a merge or a drop."""
        is_touched = ~self.is_shown(layer, width)
        if layer == 0 and self.curated is not None:
            is_touched[self.curated.targets[is_touched]] = True
        if self.given_names:
            is_touched |= [name is not None for name in self.given_names[layer]]
        return is_touched
