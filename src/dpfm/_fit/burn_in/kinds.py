"""Kinds of columns in a fit: their weights."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._model import Block, as_shares
from dpfm._utils.native import Array
from dpfm._utils.notes import listed

_MOST_KINDS = 64


def find_kinds(
    groups: Array | None, sample: csr_array, given: dict[str, int], is_variational: bool
) -> list[Block]:
    """A block for each kind, if there are two or more.

    A weight that is not ``given`` is a root of how much shorter its kind is. The copies of an
    observation keep together, so with many of them a long chain splits topics by single columns.
    SVI sweeps a row only a few times, and needs more to notice the kind at all.
    """
    root = np.sqrt if is_variational else np.cbrt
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
    lengths = np.array([sample[:, own].sum(axis=1) for own in members])
    totals = lengths.sum(axis=1)
    means = totals / np.count_nonzero(lengths, axis=1).clip(1)
    usual = root(means.max() / np.where(means, means, means.max())).astype(np.int64)
    return [
        Block(inputs, "multinomial", weight=int(given.get(name, weight)), name=name, share=share)
        for inputs, name, weight, share in zip(
            members, names, usual, as_shares(totals), strict=True
        )
    ]
