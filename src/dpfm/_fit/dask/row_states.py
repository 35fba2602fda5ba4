"""Cutting and joining the state of consecutive rows, as `Rows.state` gives it."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dpfm._utils.native import Array

RowState = dict[str, Array]


def cut(state: RowState, sizes: Sequence[tuple[int, int]]) -> list[RowState]:
    """``sizes`` has each piece's number of rows, and of tokens that keep a factor."""
    ends = np.cumsum([(0, 0), *sizes], axis=0)
    offsets = state["holding_offsets"]
    if (len(offsets) - 1, len(state["tokens"])) != tuple(ends[-1]):
        raise ValueError("The saved state belongs to other rows.")
    scales = state["scales"].reshape(len(offsets) - 1, -1)
    return [
        {
            "tokens": state["tokens"][first_token:last_token],
            "holding_offsets": offsets[first : last + 1] - offsets[first],
            "holdings": state["holdings"][3 * offsets[first] : 3 * offsets[last]],
            "scales": scales[first:last].ravel(),
        }
        for (first, first_token), (last, last_token) in pairwise(ends)
    ]


def join(pieces: Sequence[RowState]) -> RowState:
    joined = {name: np.concatenate([own[name] for own in pieces]) for name in pieces[0]}
    sizes = np.concatenate([np.diff(own["holding_offsets"]) for own in pieces])
    return joined | {"holding_offsets": np.append(0, sizes.cumsum())}
