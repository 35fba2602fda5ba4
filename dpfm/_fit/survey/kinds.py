"""Kinds of columns, as the blocks of a fit."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._model.columns import Columns
from dpfm._model.structure import Block, as_shares
from dpfm._support.notes import listed, note

_MOST_KINDS = 64


def data_blocks(columns: Columns, sample: csr_array, weights: dict[str, int]) -> list[Block]:
    """A block for each kind of column, if there are two or more; or else one for all columns."""
    kinds = np.array([], object) if columns.groups is None else columns.groups
    codes, names = pd.factorize(kinds)
    unknown = [name for name in weights if name not in names]
    if unknown:
        known = f"the kinds are {listed(names, 10)}" if len(names) else "the columns have no kinds"
        raise ValueError(f"group_weights has {listed(unknown)}, but {known}.")
    if len(names) < 2:
        if weights:
            note("group_weights has no effect on columns that are all of one kind.")
        return [Block(np.arange(columns.size, dtype=np.int32))]
    if len(names) > _MOST_KINDS:
        raise ValueError(
            f"There are {len(names):,} kinds ({listed(names)}); the limit is {_MOST_KINDS}."
        )
    shares = as_shares(np.bincount(codes, sample.sum(axis=0)))
    return [
        Block(
            inputs=np.flatnonzero(codes == code),
            likelihood="multinomial",
            weight=int(weights.get(name, 1)),
            name=name,
            share=shares[code],
        )
        for code, name in enumerate(names)
    ]
