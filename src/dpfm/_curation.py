"""A user's merges and drops. They change how topics are told, and leave the draws whole.

Rows are still explained by the topics that were fitted. So a merged topic's share is exactly the
sum of its parts', and a dropped topic goes on holding its own words.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from dpfm._utils.native import Array


@dataclass(frozen=True, eq=False)
class Curation:
    targets: Array  # for each fitted topic, the one that it is told as; see `Edit`
    is_dropped: Array  # by those numbers

    @classmethod
    def none(cls, width: int) -> Self:
        return cls(np.arange(width), np.zeros(width, bool))

    @classmethod
    def from_tree(cls, tree: dict[str, Any], width: int) -> Self:
        own = cls(**tree)
        if own.is_dropped.shape != (width,) or (own.targets[own.targets] != own.targets).any():
            raise ValueError("the merges do not fit the topics")
        return own

    @property
    def is_shown(self) -> Array:
        return (self.targets == np.arange(len(self.targets))) & ~self.is_dropped

    def widened(self, width: int) -> Self:
        further = np.arange(len(self.targets), width)
        return type(self)(np.append(self.targets, further), np.append(self.is_dropped, further < 0))

    def merged(self, values: Array) -> Array:
        """Add up the parts along the last axis, which is by fitted topics."""
        width = len(self.targets)
        table = csr_array((np.ones(width), (np.arange(width), self.targets)), (width, width))
        return values @ table

    def told(self, values: Array) -> Array:
        """The same, with 0 for the dropped topics."""
        return values if self.is_shown.all() else self.merged(values) * ~self.is_dropped

    def mixing(self, prevalence: Array) -> csr_array:
        """Topics by fitted topics: each part's weight in its whole."""
        width, sizes = len(self.targets), prevalence + 1e-300
        weights = sizes / self.merged(sizes)[self.targets]
        table = csr_array((weights, (self.targets, np.arange(width))), (width, width))
        absorbed = np.flatnonzero(self.targets != np.arange(width))  # they keep their own words
        return table + csr_array((np.ones(len(absorbed)), (absorbed, absorbed)), table.shape)
