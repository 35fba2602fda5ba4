"""The edits that burn-in makes between exact steps: merging copies, and closing unused factors."""

from collections.abc import Collection

from dpfm._fit.chain import Chain
from dpfm._fit.copies import copies, joining
from dpfm._model.curation import UserEdits
from dpfm._model.state import Edit, State
from dpfm._model.structure import Structure, Sum, is_active


def prune(chain: Chain, merged_layers: Collection[int], user_edits: UserEdits) -> list[Edit]:
    """Edit the chain's state, and return the edits for its rows."""
    edits = []
    for layer in range(chain.structure.depth):
        if layer in merged_layers:
            edits.append(_merge_of_copies(chain.state, chain.structure, layer, user_edits))
            edits[-1].apply(chain.state)
        close_unused(chain.state, layer)
    return edits


def _merge_of_copies(state: State, structure: Structure, layer: int, user_edits: UserEdits) -> Edit:
    """The edit that merges a layer's copies, but gives up no factor that a user has spoken of.

    Such a factor takes over its copies, unless it is not shown, or its keywords have no theme.
    """
    width = structure.widths[layer]
    must_stay = user_edits.is_touched(layer, width)
    may_take_over = user_edits.is_shown(layer, width)
    kinds = []
    if layer == 0:
        kinds = [block.inputs for block in structure.kinds]
        for topic, prior in enumerate(structure.priors):
            must_stay[topic] = True
            may_take_over[topic] &= prior.has_theme
    n_using_rows = state.sums[layer][Sum.OPEN]
    allowed = []
    for first, second in copies(state.counts[layer], n_using_rows, state.eta[layer], kinds):
        kept, given_up = (second, first) if must_stay[second] else (first, second)
        if may_take_over[kept] and not must_stay[given_up]:
            allowed.append((kept, given_up))
    return Edit(layer, joining(allowed, width))


def close_unused(state: State, layer: int) -> None:
    """Switch off the factors that are on in many rows, with r near 0, but explain nothing.

    They would clutter the layer above.
    """
    sums = state.sums[layer]
    is_unused = ~is_active(sums) & (10 * sums[Sum.TABLES] < sums[Sum.OPEN])
    # Tables without their exposure would give an r that grows with the number of rows.
    for line in (Sum.SENT, Sum.TABLES, Sum.EXPOSURE):
        sums[line, is_unused] = 0
    if layer + 1 < len(state.counts):
        state.counts[layer + 1][is_unused] = 0
