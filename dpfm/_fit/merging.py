"""Letting surplus factors fall idle during burn-in. Gibbs sampling alone would keep them."""

import numpy as np
from scipy.sparse import csr_array

from dpfm._model import Sum, is_active
from dpfm._utils.native import Array

SIMILARITY = 0.65


def merge_targets(counts: Array) -> Array:
    """For each factor, the one that should take over its counts: itself, unless it is a copy.

    Copies have a cosine above `SIMILARITY`. Each input is scaled by its total's inverse square
    root first, or else common inputs such as stop words would make all factors look alike.
    """
    cells = np.flatnonzero(counts >= 0.5)
    inputs, units = np.divmod(cells, counts.shape[1])
    values = counts[inputs, units].astype(np.float64)
    values /= np.sqrt(np.bincount(inputs, values))[inputs]
    values /= np.sqrt(np.bincount(units, values**2))[units]
    scaled = csr_array((values, (inputs, units)), shape=counts.shape)
    # SciPy's sparse product is serial, so its rounding does not depend on a thread count.
    cosines = (scaled.T @ scaled).tocoo()
    alike = np.flatnonzero((cosines.data > SIMILARITY) & (cosines.row < cosines.col))

    targets = np.arange(counts.shape[1], dtype=np.int64)
    merged: set[int] = set()
    for pair in alike[np.argsort(-cosines.data[alike], kind="stable")]:
        kept, copy = int(cosines.row[pair]), int(cosines.col[pair])
        if merged.isdisjoint((kept, copy)):
            merged.update((kept, copy))
            targets[copy] = kept
    return targets


def retire_surplus(counts: list[Array], sums: list[Array]) -> list[Array]:
    """Merge copies in every layer's statistics, in place, and return each layer's targets."""
    all_targets = []
    for layer, own in enumerate(sums):
        targets = merge_targets(counts[layer])
        above = counts[layer + 1 : layer + 2]
        for copy in np.flatnonzero(targets != np.arange(len(targets))):
            for table in (counts[layer].T, own[: Sum.UNGATED_EXPOSURE].T, *above):
                table[targets[copy]] += table[copy]
                table[copy] = 0
        # An unused factor can also stay switched on, with r near 0, and clutter the layer above.
        hollow = ~is_active(own) & (10 * own[Sum.TABLES] < own[Sum.OPEN])
        for table in (own[Sum.SENT], own[Sum.EXPOSURE], *above):
            table[hollow] = 0
        all_targets.append(targets)
    return all_targets
