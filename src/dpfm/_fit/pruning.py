"""The steps of burn-in that are not Gibbs steps: merging, retiring and regrouping factors."""

from dataclasses import replace

import numpy as np

from dpfm._fit import grouping
from dpfm._fit.chain import FIRST_BACKGROUND, Chain
from dpfm._fit.merging import Merger, copies, nearest
from dpfm._model import Keywords, Sum, as_shares
from dpfm._utils.native import Array, stream_key

_LEAST_LINK = 0.08  # of a factor's use; with all links open, meta-topics drift into twins
_RETIRED_AT_ONCE = 0.25  # of the surplus, so that the other topics can settle in between


def _follow_keywords(merger: Merger, keywords: Keywords) -> None:
    """A name that has settled on a neighbouring theme moves to the topic with most of its words."""
    (inputs, topics), n_named = keywords.cells, len(keywords.names)
    for topic in np.flatnonzero(keywords.has_company):
        own = merger.counts[inputs[topics == topic]]
        shares = (own / own.sum(axis=1, keepdims=True).clip(1e-9)).mean(axis=0)
        if shares.max() > 0.5 and shares.argmax() >= n_named:
            merger.swap([int(topic), int(shares.argmax())])


def _prune_topics(chain: Chain, merger: Merger, retired: Array, iteration: int) -> None:
    """A keyword topic is never given up. It takes over others only if the data support it."""
    counts, schedule, keywords = merger.counts, chain.schedule, chain.structure.keywords
    n_named, may_merge = len(keywords.names) if keywords else 0, ~retired
    may_merge[:n_named] = keywords.has_company if keywords else True
    if keywords:
        _follow_keywords(merger, keywords)
    pairs = copies(counts, merger.sums[Sum.OPEN], chain.eta[0])
    merger.join(
        (kept, copy)
        for kept, copy in pairs
        if copy >= n_named and (kept >= n_named or may_merge[kept])
    )
    if chain.signal:
        n_left = max(1, 1 + (schedule.regrouping - iteration) // schedule.merge_every)
        most = chain.signal.most_topics  # some stay free, or the named would have to take all
        most = max(most, may_merge[:n_named].sum() + max(1, most // 2))
        wanted = int(np.ceil(max(0, may_merge.sum() - most) * max(_RETIRED_AT_ONCE, 1 / n_left)))
        while wanted:
            gone = merger.join(nearest(counts, may_merge & ~retired, chain.signal, n_named), wanted)
            retired[gone], wanted = True, wanted - len(gone)


def prune(
    chain: Chain, counts: list[Array], sums: list[Array], iteration: int, threads: int
) -> list[Array]:
    """In place. Returns, for each factor of each layer, the one that has taken it over."""
    retired, schedule = chain.parameters.retired, chain.schedule
    mergers = [Merger(counts, sums, layer) for layer in range(len(sums))]
    _prune_topics(chain, mergers[0], retired[0], iteration)
    for layer, merger in enumerate(mergers):
        if layer and iteration > schedule.regrouping:
            gone = merger.join(copies(counts[layer], sums[layer][Sum.OPEN], chain.eta[layer]))
            retired[layer][gone] = chain.sample is not None
        merger.close_hollow()
    merged = zip(chain.parameters.links, counts[1:], strict=False)
    links = [own | (held >= 0.5) for own, held in merged]
    if chain.sample is not None and chain.regroups(iteration):
        key = stream_key(chain.seed, "groups")
        used = grouping.topic_counts(chain.structure, chain.draw(), chain.sample, key, threads)
        for layer, parts in enumerate(grouping.groups(used, chain.structure.widths), start=1):
            if not chain.structure.learns_eta:  # whose step needs every cell
                parts = parts * (parts >= np.minimum(_LEAST_LINK, parts.max(axis=1, keepdims=True)))
                links.append(parts > 0)
            counts[layer][:] = (1 - FIRST_BACKGROUND) * parts * sums[layer - 1][Sum.SENT][:, None]
            own = sums[layer][: Sum.UNGATED_EXPOSURE]
            own[:] = np.outer(own.sum(axis=1), as_shares(counts[layer].sum(axis=0)))
            retired[layer][:] = ~parts.any(axis=0)
    chain.parameters = replace(chain.parameters.without(retired), links=links)
    return [merger.targets for merger in mergers]
