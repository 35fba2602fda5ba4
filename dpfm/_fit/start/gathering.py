"""Giving a keyword topic the whole of its theme.

A wide layer divides a theme among several topics, and a seed takes the place of only one. The
others would then hold some of the keywords, and the named topic would have too small a share.
"""

import numpy as np

from dpfm._fit.start.expected_counts import ExpectedCounts
from dpfm._fit.start.recutting import likenesses_of
from dpfm._fit.start.topics import Seeds
from dpfm._support.arrays import Array

# The keywords' weight in a free topic, as a part of their weight in the topic that they name
_LEAST_WEIGHT = 0.3


def gather_themes(expected: ExpectedCounts, seeds: Seeds, column_weights: Array) -> None:
    """Join free topics to those that have keywords, while that makes one more like its seed."""
    named = np.flatnonzero(seeds.prior_counts.any(axis=0))
    named = named[~seeds.is_frozen[named] & seeds.profiles[:, named].any(axis=0)]
    if not len(named):
        return
    profiles = seeds.profiles * column_weights[:, None]
    is_seeded = np.arange(expected.n_topics) < seeds.size
    is_free = ~is_seeded
    gains = np.array([_gains(expected, topic, profiles, is_free) for topic in named.tolist()])
    while gains.max() > 0:
        place, given_up = divmod(int(gains.argmax()), expected.n_topics)
        expected.join(named[place], given_up)
        is_free[given_up] = False
        gains[:, given_up] = 0
        gains[place] = _gains(expected, named[place], profiles, is_free)
    expected.keep(is_seeded | is_free)


def _gains(expected: ExpectedCounts, topic: int, profiles: Array, is_free: Array) -> Array:
    """How much more like its seed a named topic would be with each free topic of its theme."""
    counts, corpus = expected.by_column, expected.by_column.sum(axis=1)
    is_keyword = expected.prior_counts[:, topic] > 0
    keyword_weights = counts[is_keyword].sum(axis=0) / counts.sum(axis=0).clip(1e-20)
    has_keywords = keyword_weights > _LEAST_WEIGHT * keyword_weights[topic]
    # Two topics that rows do not use together would part again, and one would spoil a third.
    uses = np.sqrt(expected.shares())
    goes_with = np.einsum("n,nk->k", uses[:, topic] - uses[:, topic].mean(), uses) > 0
    is_of_theme = is_free & has_keywords & goes_with

    seed, own = profiles[:, [topic]], counts[:, [topic]]
    gains = np.zeros(expected.n_topics)
    gains[is_of_theme] = likenesses_of(seed, own + counts[:, is_of_theme], corpus)[0]
    gains[is_of_theme] -= likenesses_of(seed, own, corpus).item()
    return gains
