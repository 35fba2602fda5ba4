"""The edits that burn-in makes between exact steps: merging copies, and closing unused factors."""

from collections.abc import Collection

import numpy as np

from dpfm._fit.chain import Chain
from dpfm._fit.copies import copies, joining
from dpfm._model import Structure, Sum, is_active
from dpfm._state import Edit, State


def prune(chain: Chain, merged_layers: Collection[int]) -> list[Edit]:
    """Edit the chain's state, and return the edits for its rows."""
    state, structure, edits = chain.state, chain.structure, []
    for layer in range(structure.depth):
        if layer in merged_layers:
            edits.append(_merge_of_copies(state, structure, layer))
            edits[-1].apply(state)
        close_hollow(state, layer)
    return edits


def _merge_of_copies(state: State, structure: Structure, layer: int) -> Edit:
    """A named topic is never given up, and takes over a copy only if the data support its name."""
    evidence = state.counts[layer], state.sums[layer][Sum.OPEN], state.eta[layer]
    width = structure.widths[layer]
    if layer:
        return Edit(layer, joining(copies(*evidence), width))
    n_named, may_take_over = len(structure.named), np.ones(width, bool)
    may_take_over[structure.n_fixed : n_named] = False
    may_take_over[structure.start().topics] = True
    pairs = copies(*evidence, [block.inputs for block in structure.kinds])
    allowed = ((kept, copy) for kept, copy in pairs if copy >= n_named and may_take_over[kept])
    return Edit(0, joining(allowed, width))


def close_hollow(state: State, layer: int) -> None:
    """An unused factor can stay switched on, with r near 0, and clutter the layer above."""
    sums, above = state.sums[layer], state.counts[layer + 1 : layer + 2]
    hollow = ~is_active(sums) & (10 * sums[Sum.TABLES] < sums[Sum.OPEN])
    # Tables without their exposure would give an r that grows with the number of rows.
    for by_factor in (sums[Sum.SENT], sums[Sum.TABLES], sums[Sum.EXPOSURE], *above):
        by_factor[hollow] = 0
