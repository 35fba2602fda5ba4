"""The edits that burn-in makes between exact steps: merging, retiring and regrouping factors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dpfm._fit.burn_in import grouping
from dpfm._fit.burn_in.merging import copies, joining, nearest
from dpfm._fit.burn_in.signal import Signal
from dpfm._fit.burn_in.start import FIRST_BACKGROUND
from dpfm._fit.chain import Chain
from dpfm._fit.phases import Place
from dpfm._model import Structure, Sum, as_shares, is_active
from dpfm._state import Edit, State
from dpfm._utils.native import stream_key

_LEAST_LINK = 0.08  # of a factor's use; with all links open, meta-topics drift into twins
_RETIRED_AT_ONCE = 0.25  # of the surplus, so that the other topics can settle in between


class Findings(NamedTuple):
    """What the survey has for the edits."""

    signal: Signal | None = None  # if it limits the number of topics
    sample: csr_array | None = None  # of the rows, to group the topics by
    has_structure: bool | None = None  # None if the rows were not tested


def prune(chain: Chain, place: Place, findings: Findings, threads: int) -> list[Edit]:
    """Edit the chain's state, and return the edits for its rows."""
    state, edits = chain.state, []
    for layer in range(chain.structure.depth):
        if layer == 0:
            for edit in _topic_edits(state, chain.structure, place, findings.signal):
                edit.apply(state)
                edits.append(edit)
        elif place.phase.edits == "all":
            pairs = copies(state.counts[layer], state.sums[layer][Sum.OPEN], state.eta[layer])
            targets = joining(pairs, chain.structure.widths[layer])
            edits.append(Edit(layer, targets, retires=findings.sample is not None))
            edits[-1].apply(state)
        close_hollow(state, layer)
    if place.phase.edits == "topics" and not place.left and findings.sample is not None:
        _regroup(chain, findings.sample, threads)
    return edits


def _topic_edits(
    state: State, structure: Structure, place: Place, signal: Signal | None
) -> Iterator[Edit]:
    """Each has to be applied before the next is asked for.

    A named topic is never given up. It takes over others only if the data support its name, in
    which case it has columns to start with.
    """
    counts, n_named, width = state.counts[0], len(structure.named), structure.widths[0]
    may_merge = state.alive[0].copy()
    may_merge[:n_named] = np.isin(np.arange(n_named), structure.start().topics)
    pulls = structure.pulls(state.n_rows)
    for topic in np.flatnonzero(may_merge[:n_named]):
        # A name that has settled on a neighbouring theme moves to the topic with most of its words.
        own = counts[pulls.inputs[pulls.topics == topic]]
        shares = (own / own.sum(axis=1, keepdims=True).clip(1e-9)).mean(axis=0)
        if shares.max() > 0.5 and (holder := shares.argmax()) >= n_named:
            targets = np.arange(width)
            targets[[topic, holder]] = holder, topic
            yield Edit(0, targets)
    pairs = copies(counts, state.sums[0][Sum.OPEN], state.eta[0])
    allowed = ((a, b) for a, b in pairs if b >= n_named and (a >= n_named or may_merge[a]))
    yield Edit(0, joining(allowed, width))
    if signal is None:
        return
    rounds_left = 1 + place.left // place.phase.every if place.phase.edits == "topics" else 1
    most = signal.most_topics  # some stay free, or the named would have to take all
    most = max(most, may_merge[:n_named].sum() + max(1, most // 2))
    wanted = int(np.ceil(max(0, may_merge.sum() - most) * max(_RETIRED_AT_ONCE, 1 / rounds_left)))
    while wanted:
        pairs = nearest(counts, may_merge & state.alive[0], signal, n_named)
        yield (edit := Edit(0, joining(pairs, width, wanted), retires=True))
        wanted -= len(edit.moved)


def close_hollow(state: State, layer: int) -> None:
    """An unused factor can stay switched on, with r near 0, and clutter the layer above."""
    sums, above = state.sums[layer], state.counts[layer + 1 : layer + 2]
    hollow = ~is_active(sums) & (10 * sums[Sum.TABLES] < sums[Sum.OPEN])
    # Tables without their exposure would give an r that grows with the number of rows.
    for by_factor in (sums[Sum.SENT], sums[Sum.TABLES], sums[Sum.EXPOSURE], *above):
        by_factor[hollow] = 0


def _regroup(chain: Chain, sample: csr_array, threads: int) -> None:
    """Replace the upper layers. The rows have to build theirs anew afterwards."""
    state, structure, key = chain.state, chain.structure, stream_key(chain.seed, "groups")
    used = grouping.topic_counts(structure, chain.draw(), sample, key, threads)
    for layer, parts in enumerate(grouping.groups(used, structure.widths), start=1):
        if not structure.learns_eta:  # whose step needs every cell
            parts = parts * (parts >= np.minimum(_LEAST_LINK, parts.max(axis=1, keepdims=True)))
            state.links.append(parts > 0)
        sent, counts = state.sums[layer - 1][Sum.SENT], state.counts[layer]
        counts[:] = (1 - FIRST_BACKGROUND) * parts * sent[:, None]
        own = state.sums[layer][: Sum.UNGATED_EXPOSURE]
        own[:] = np.outer(own.sum(axis=1), as_shares(counts.sum(axis=0)))
        state.alive[layer][:] = parts.any(axis=0)
