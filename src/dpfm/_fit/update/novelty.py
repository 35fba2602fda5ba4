"""Whether new rows hold themes that a model lacks, and a first guess at them.

A theme is new if its columns are commoner in the new rows than any use of the old topics would make
them. More rows of the old kind have no such columns, however few topics the model has.
"""

from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array
from scipy.special import kl_div

from dpfm._data.distinct_rows import distinct_rows
from dpfm._fit.signal import find_signal
from dpfm._fit.start import topics
from dpfm._fit.update.window import Window
from dpfm._model import as_shares, scale_within
from dpfm._native import Rows, Start, Statistics, Sweep, factor_table
from dpfm._state import State
from dpfm._utils.native import Array

_FALSE_ALARMS = 0.01  # the chance that any column seems to have risen, if none has
_MOST_TOPICS = 64  # that one update adds
_MOST_ENTRIES = 1_000_000  # of the sample by which they are counted
_ETA = 0.1
_SWEEPS = 2, 3, 1  # ungated, exact and recorded


class Surplus(NamedTuple):
    """Places in a window."""

    columns: Array  # that have risen
    rows: Array  # that have most of them


class Seeds(NamedTuple):
    counts: Array  # inputs by new topics
    parents: list[Array]  # from layer 1 up: which new factor each new one below belongs to

    @property
    def sizes(self) -> list[int]:
        return [self.counts.shape[1], *(int(own.max()) + 1 for own in self.parents)]


def _explained(window: Window, old: State, threads: int) -> Array:
    """The new rows' counts by input and topic, under the old topics."""
    structure, loadings = window.structure, []
    for layer, counts in enumerate(old.counts):
        loadings.append(factor_table(*counts.shape))
        means = counts + old.eta[layer]
        scale_within(means, [] if layer else structure.parts)
        loadings[layer][:, : counts.shape[1]] = means
    sweep = Sweep(old.parameters, loadings, 0, *_SWEEPS, Start.LIKELIEST)
    found = Statistics(structure)
    Rows(structure, window.matrix).collect(sweep, found, threads)
    return found.counts[0]


def _independent_counts(rows: csr_array) -> Array:
    """Each column's count, divided by how much more it varies among the rows than a Poisson."""
    rows = rows.astype(float)
    totals, lengths, n_rows = rows.sum(axis=0), rows.sum(axis=1), rows.shape[0]
    means = totals / max(1, lengths.sum())
    squares = (rows**2).sum(axis=0) - means * (2 * (lengths @ rows) - means * (lengths**2).sum())
    return totals / (squares / totals.clip(1) * n_rows / max(1, n_rows - 1)).clip(1)


def find_surplus(window: Window, old: State, unseen: Array, threads: int) -> Surplus:
    """``unseen`` is the most rows that each column may have had, without being counted.

    The old counts are weighed by how much the new rows use their topics. Then each column has a
    likelihood-ratio test of two counts, in which a row's repeats count as little as they tell.
    """
    size, new = window.structure.n_features, _explained(window, old, threads)
    found, expected, variances, independent = np.zeros((4, size))
    for block in window.structure.seen:
        at, own = block.inputs, old.counts[0][block.inputs] + old.eta[0]
        # What only a topic's prior explains is no sign of that topic, and is spread over all.
        known = (new[at] * (old.counts[0][at] / own)).sum(axis=0)
        weights = known / own.sum(axis=0) + (new[at].sum() - known.sum()) / own.sum()
        found[at], expected[at] = new[at].sum(axis=1), np.einsum("mk,k->m", own, weights)
        variances[at] = np.einsum("mk,k->m", own, weights**2)
        independent[at] = _independent_counts(window.matrix[:, at])
    ratios = (expected + 1e-30) / (variances + 1e-30)  # old tokens for each new one
    before = expected * ratios * independent / found.clip(1) + unseen[window.inputs[:size]]
    even = (independent + before) / (1 + ratios)
    deviances = 2 * (kl_div(independent, even) + kl_div(before, even * ratios))
    n_rows = np.count_nonzero(np.diff(window.matrix.indptr))
    limit = stats.f.isf(2 * _FALSE_ALARMS / size, 1, n_rows - 1) if n_rows > 1 else np.inf
    risen = np.flatnonzero((independent > even) & (deviances > limit))
    usual = (expected / found.clip(1))[risen] @ window.matrix[:, risen].sum(axis=0)
    return Surplus(risen, _densest(window.matrix, risen, usual))


def _densest(rows: csr_array, columns: Array, usual: float) -> Array:
    """The rows that in effect share the columns' surplus over their ``usual`` total."""
    own, lengths = rows[:, columns], rows.sum(axis=1)
    excess = (own.sum(axis=1) / lengths.clip(1) - usual / lengths.sum()).clip(0)
    excess *= np.diff(own.indptr) > 1  # one column is no theme
    size = round(excess.sum() ** 2 / max((excess**2).sum(), 1e-300))
    return np.sort(np.argsort(-excess, kind="stable")[:size])


def count_topics(window: Window, surplus: Surplus, fewest_rows: float, threads: int) -> int:
    """As many as the risen columns show, with no fewer than ``fewest_rows`` for each."""
    if len(surplus.rows) < 2:
        return 0
    most = min(_MOST_TOPICS, ceil(len(surplus.rows) / fewest_rows))
    rows = distinct_rows([window.matrix[surplus.rows][:, surplus.columns]], _MOST_ENTRIES)
    kinds = window.structure.block_numbers()[surplus.columns]
    return min(find_signal(rows, kinds, most, threads).n_topics, most)


def seeds(window: Window, surplus: Surplus, n_topics: int, key: int, threads: int) -> Seeds:
    """The start sorts the risen columns into topics. Each then begins as the sum of its rows."""
    rows = window.matrix[surplus.rows]
    sample = topics.Sample.plain(rows[:, surplus.columns], _ETA)
    sorted_rows = topics.Start(sample, n_topics, key, threads).rough_topics(n_topics)
    counts = below = rows.T @ as_shares(sorted_rows.by_row)
    frequencies, parents = as_shares(window.matrix.sum(axis=0) + 1), []
    for _ in window.structure.widths[1:]:
        parents.append(_groups(below, frequencies))
        below = below @ np.eye(parents[-1].max() + 1)[parents[-1]]
    return Seeds(counts, parents)


def _groups(counts: Array, frequencies: Array) -> Array:
    """A number for each factor. A group's factors depart from the rows in a like direction."""
    if counts.shape[1] == 1:
        return np.zeros(1, int)
    departures = (as_shares(counts.T) - frequencies) / np.sqrt(frequencies)
    return fcluster(linkage(departures, "average", "cosine"), 1, "distance") - 1
