"""The edits that burn-in makes between exact steps: merging and retiring factors."""

from collections.abc import Iterator

import numpy as np

from dpfm._fit.burn_in.findings import Findings
from dpfm._fit.burn_in.merging import copies, joining, nearest
from dpfm._fit.chain import Chain
from dpfm._fit.phases import Place
from dpfm._model import Structure, Sum, as_shares, is_active
from dpfm._state import Edit, State

_OUTSIZE = 10  # a topic's share of all counts, over its mean share of a row


def prune(chain: Chain, place: Place, findings: Findings) -> list[Edit]:
    """Edit the chain's state, and return the edits for its rows."""
    state, edits = chain.state, []
    for layer in range(chain.structure.depth):
        if layer == 0 and (place.phase.edits == "topics" or not findings.n_topics):
            for edit in _topic_edits(state, chain.structure, place, findings):
                edit.apply(state)
                edits.append(edit)
        elif layer and place.phase.edits == "all" and not findings.regroups:
            pairs = copies(state.counts[layer], state.sums[layer][Sum.OPEN], state.eta[layer])
            edits.append(Edit(layer, joining(pairs, chain.structure.widths[layer])))
            edits[-1].apply(state)
        close_hollow(state, layer)
    return edits


def _topic_edits(
    state: State, structure: Structure, place: Place, findings: Findings
) -> Iterator[Edit]:
    """Each has to be applied before the next is asked for.

    A named topic is never given up. It takes over others only if the data support its name, in
    which case it has columns to start with. A known topic takes over only its copies.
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
    kinds = [block.inputs for block in structure.kinds]
    pairs = copies(counts, state.sums[0][Sum.OPEN], state.eta[0], kinds)
    takes_over = may_merge | (np.arange(width) < structure.n_fixed)
    allowed = ((a, b) for a, b in pairs if b >= n_named and (a >= n_named or takes_over[a]))
    yield Edit(0, joining(allowed, width))
    if not (findings.signal and findings.n_topics):
        return
    # The surplus goes a part at a time, so that the other topics can settle in between.
    by_counts, by_rows = as_shares(state.sums[0][[Sum.ASSIGNED, Sum.SHARE]])
    # One outsize row takes a topic for itself, which the survey has not counted.
    is_counted = may_merge & state.alive[0] & (by_counts < _OUTSIZE * by_rows + 1 / width)
    surplus = is_counted.sum() - findings.n_topics
    if not place.left:  # and at the end so does any topic that is left with little but its prior
        is_small = state.sums[0][Sum.ASSIGNED] < state.eta[0] * structure.n_features
        surplus = max(
            surplus, (is_small & ~is_active(state.sums[0]) & state.alive[0])[n_named:].sum()
        )
    wanted = -(-surplus // (1 + place.left // place.phase.every))
    while wanted > 0:
        pairs = nearest(counts, may_merge & state.alive[0], findings.signal, n_named)
        yield (edit := Edit(0, joining(pairs, width, wanted), retires=True))
        wanted -= len(edit.moved) or wanted
    if not place.left:  # the living come first, so that their numbers have no gaps
        order = np.argsort(~state.alive[0] & (np.arange(width) >= n_named), kind="stable")
        yield Edit(0, np.argsort(order), retires=True)


def close_hollow(state: State, layer: int) -> None:
    """An unused factor can stay switched on, with r near 0, and clutter the layer above."""
    sums, above = state.sums[layer], state.counts[layer + 1 : layer + 2]
    hollow = ~is_active(sums) & (10 * sums[Sum.TABLES] < sums[Sum.OPEN])
    # Tables without their exposure would give an r that grows with the number of rows.
    for by_factor in (sums[Sum.SENT], sums[Sum.TABLES], sums[Sum.EXPOSURE], *above):
        by_factor[hollow] = 0
