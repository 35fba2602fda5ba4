"""Cutting and joining the state of consecutive rows, as `Rows.state` gives it, by partition."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from dpfm._utils.native import Array

RowState = dict[str, Array]
Pieces = dict[int, list[RowState]]  # by partition and chain


def cut(states: list[RowState], sizes: dict[int, tuple[int, int]]) -> Pieces:
    """``sizes`` has each partition's number of rows, and of tokens that keep a factor."""
    ends = np.cumsum([(0, 0), *sizes.values()], axis=0)
    found = {(len(own["holding_offsets"]) - 1, len(own["tokens"])) for own in states}
    if found != {tuple(ends[-1])}:
        raise ValueError("The saved state belongs to other rows.")
    return {
        index: [_between(state, *starts, *stops) for state in states]
        for index, (starts, stops) in zip(sizes, pairwise(ends), strict=True)
    }


def _between(state: RowState, first: int, first_token: int, last: int, last_token: int) -> RowState:
    offsets = state["holding_offsets"]
    return {
        "tokens": state["tokens"][first_token:last_token],
        "holding_offsets": offsets[first : last + 1] - offsets[first],
        "holdings": state["holdings"][3 * offsets[first] : 3 * offsets[last]],
        "scales": state["scales"].reshape(len(offsets) - 1, -1)[first:last].ravel(),
    }


def only(pieces: Pieces, indices: set[int]) -> Pieces:
    return {index: pieces[index] for index in indices}


def join(given: Iterable[Pieces], chain: int) -> RowState:
    """One chain's state of all these partitions, in their order."""
    pieces = {index: own[chain] for some in given for index, own in some.items()}
    parts = [pieces[index] for index in sorted(pieces)]
    joined = {name: np.concatenate([own[name] for own in parts]) for name in parts[0]}
    sizes = np.concatenate([np.diff(own["holding_offsets"]) for own in parts])
    return joined | {"holding_offsets": np.append(0, sizes.cumsum())}
