"""The columns of a long table whose items have kinds. One name in two kinds is two columns."""

import numpy as np
import pandas as pd

from dpfm._counts import as_names
from dpfm._read.cells import as_name, numbering, unify_spellings
from dpfm._utils.native import Array


class ItemKinds:
    def __init__(self) -> None:
        self._kinds, self.number = numbering(as_name)
        self.pairs: dict[int, int] = {}  # a kind's number above an item's, in order of appearance

    def pair(self, kinds: Array, items: Array) -> Array:
        """Each line's place among the pairs."""
        codes, keys = pd.factorize(kinds.astype(np.int64) << 32 | items)
        places = [self.pairs.setdefault(key, len(self.pairs)) for key in keys.tolist()]
        return np.array(places, np.int64)[codes]

    def columns(
        self, items: Array, uses: Array, merge: bool, what: str
    ) -> tuple[Array, Array, Array]:
        """Names and kinds, sorted kind by kind; and each pair's place among them."""
        kind, item = np.divmod(np.array(list(self.pairs), np.int64), 1 << 32)
        spellings = as_names(self._kinds)
        kinds, codes = unify_spellings(
            spellings, np.bincount(kind, uses, len(spellings)), merge, "the kinds"
        )
        names, places = unify_spellings(items, np.bincount(item, uses, len(items)), merge, what)
        keys, targets = np.unique(codes[kind] << 32 | places[item], return_inverse=True)
        return names[keys % (1 << 32)], kinds[keys >> 32], targets
