"""Kinds of columns, as the blocks of a fit."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._model import Block, as_shares
from dpfm._utils.native import Array
from dpfm._utils.notes import listed

_MOST_KINDS = 64


def find_kinds(groups: Array | None, sample: csr_array, given: dict[str, int]) -> list[Block]:
    """A block for each kind, if there are two or more."""
    codes, names = pd.factorize(np.array([], object) if groups is None else groups)
    if unknown := [name for name in given if name not in names]:
        known = f"the kinds are {listed(names, 10)}" if len(names) else "the columns have no kinds"
        raise ValueError(f"group_weights has {listed(unknown)}, but {known}.")
    if len(names) < 2:
        if given:
            raise ValueError("group_weights has no effect on columns that are all of one kind.")
        return []
    if len(names) > _MOST_KINDS:
        raise ValueError(
            f"There are {len(names):,} kinds ({listed(names)}); the limit is {_MOST_KINDS}."
        )
    members = [np.flatnonzero(codes == kind) for kind in range(len(names))]
    shares = as_shares(np.bincount(codes, sample.sum(axis=0)))
    return [
        Block(inputs, "multinomial", weight=int(given.get(name, 1)), name=name, share=share)
        for inputs, name, share in zip(members, names, shares, strict=True)
    ]
