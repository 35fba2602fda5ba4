"""Cutting and joining the state of consecutive rows, as `Rows.state` gives it, by partition."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from dpfm._support.arrays import Array

RowState = dict[str, Array]
Pieces = dict[int, list[RowState]]  # by partition and chain


def cut(states: list[RowState], sizes: dict[int, tuple[int, int]]) -> Pieces:
    """Cut each chain's state into one for each partition.

    ``sizes`` has each partition's number of rows, and of tokens that keep a factor.
    """
    bounds = np.cumsum([(0, 0), *sizes.values()], axis=0)
    saved_sizes = {(len(state["holding_offsets"]) - 1, len(state["tokens"])) for state in states}
    if saved_sizes != {tuple(bounds[-1])}:
        raise ValueError("The saved state belongs to other rows.")
    pieces = {}
    for partition, (starts, stops) in zip(sizes, pairwise(bounds), strict=True):
        pieces[partition] = [_between(state, *starts, *stops) for state in states]
    return pieces


def _between(
    state: RowState, start_row: int, start_token: int, stop_row: int, stop_token: int
) -> RowState:
    """The state of the rows and tokens from the starts up to, but without, the stops."""
    offsets = state["holding_offsets"]
    return {
        "tokens": state["tokens"][start_token:stop_token],
        "holding_offsets": offsets[start_row : stop_row + 1] - offsets[start_row],
        "holdings": state["holdings"][3 * offsets[start_row] : 3 * offsets[stop_row]],
        "scales": state["scales"].reshape(len(offsets) - 1, -1)[start_row:stop_row].ravel(),
    }


def only(pieces: Pieces, indices: set[int]) -> Pieces:
    """The pieces of the partitions with these indices."""
    return {partition: pieces[partition] for partition in indices}


def join(piece_sets: Iterable[Pieces], chain: int) -> RowState:
    """One chain's state of all these partitions, in their order."""
    by_partition = {}
    for pieces in piece_sets:
        for partition, by_chain in pieces.items():
            by_partition[partition] = by_chain[chain]
    states = [by_partition[partition] for partition in sorted(by_partition)]
    joined = {}
    for name in states[0]:
        joined[name] = np.concatenate([state[name] for state in states])
    n_holdings = np.concatenate([np.diff(state["holding_offsets"]) for state in states])
    joined["holding_offsets"] = np.append(0, n_holdings.cumsum())
    return joined
