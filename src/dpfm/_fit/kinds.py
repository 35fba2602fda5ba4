"""Kinds of columns in a fit: their weights, and how many topics they can support together."""

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from dpfm._counts import Counts
from dpfm._data.sources import InMemory, Source
from dpfm._fit.signal import Signal, find_signal
from dpfm._model import Kinds, Knowledge, as_shares, members
from dpfm._utils.native import Array
from dpfm._utils.notes import listed

_MOST_KINDS = 64
_MOST_ENTRIES = 500_000  # as for the signal of a corpus without kinds


def find_kinds(groups: Array | None, sample: csr_array, asked: Knowledge) -> Kinds | None:
    """None for under two. A weight not given is a root of how much shorter its kind is.

    The copies of an observation keep together, so with many of them a long chain splits topics by
    single columns. SVI sweeps a row only a few times, and needs more to notice the kind at all.
    """
    given, root = dict(asked.kind_weights), np.sqrt if asked.is_variational else np.cbrt
    codes, names = pd.factorize(np.array([], object) if groups is None else groups)
    if unknown := [name for name in given if name not in names]:
        known = f"the kinds are {listed(names, 10)}" if len(names) else "the columns have no kinds"
        raise ValueError(f"group_weights has {listed(unknown)}, but {known}.")
    if len(names) < 2:
        return None
    if len(names) > _MOST_KINDS:
        raise ValueError(
            f"There are {len(names):,} kinds ({listed(names)}); the limit is {_MOST_KINDS}."
        )
    lengths = np.array([sample[:, own].sum(axis=1) for own in members(codes)])
    totals = lengths.sum(axis=1)
    means = totals / np.count_nonzero(lengths, axis=1).clip(1)
    usual = root(means.max() / np.where(means, means, means.max())).astype(np.int64)
    weights = np.array([given.get(name, own) for name, own in zip(names, usual, strict=True)])
    return Kinds(list(names), codes.astype(np.uint8), weights, as_shares(totals))


def signal_by_kind(source: Source, kinds: Kinds | None) -> Signal | None:
    """Each kind is tested alone, so that a long one hides no other. Their directions add up."""
    if kinds is None:
        return find_signal(source)
    if (head := source.head(_MOST_ENTRIES)).nnz >= _MOST_ENTRIES:
        return None
    columns, directions, most_topics = [], [], 1
    for own in kinds.members():
        if not (part := head[:, own]).nnz:
            continue
        if (signal := find_signal(InMemory(Counts(part)))) is None:
            return None
        columns.append(own[signal.columns])
        directions.append(signal.directions)
        most_topics += signal.most_topics - 1
    return Signal(np.concatenate(columns), block_diag(*directions), most_topics)
