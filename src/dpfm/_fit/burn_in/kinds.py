"""Kinds of columns in a fit: their weights, and how many topics they can support together."""

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from dpfm._counts import Counts
from dpfm._data.sources import InMemory, Source
from dpfm._fit.burn_in.signal import Signal, find_signal
from dpfm._model import Block, as_shares
from dpfm._utils.native import Array
from dpfm._utils.notes import listed

_MOST_KINDS = 64
_MOST_ENTRIES = 500_000  # as for the signal of a corpus without kinds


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


def signal_by_kind(source: Source, kinds: list[Block]) -> Signal | None:
    """Each kind is tested alone, so that a long one hides no other. Their directions add up."""
    if not kinds:
        return find_signal(source)
    if (head := source.head(_MOST_ENTRIES)).nnz >= _MOST_ENTRIES:
        return None
    columns, directions, most_topics = [], [], 1
    for own in (block.inputs for block in kinds):
        if not (part := head[:, own]).nnz:
            continue
        if (signal := find_signal(InMemory(Counts(part)))) is None:
            return None
        columns.append(own[signal.columns])
        directions.append(signal.directions)
        most_topics += signal.most_topics - 1
    return Signal(np.concatenate(columns), block_diag(*directions), most_topics)
