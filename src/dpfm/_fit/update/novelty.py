"""Whether new rows hold themes that a model lacks, and a first guess at them.

A theme is new if its columns are commoner in the new rows than any use of the old topics would make
them. More rows of the old kind have no such columns, however few topics the model has.
"""

from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import kl_div

from dpfm._data.distinct_rows import distinct_rows
from dpfm._fit.burn_in.climb import PASSES, Climb
from dpfm._fit.burn_in.signal import find_signal
from dpfm._fit.update.window import Window
from dpfm._model import as_shares, scale_within
from dpfm._native import Rows, Start, Statistics, Sweep, factor_table
from dpfm._state import State
from dpfm._utils.native import Array

_FALSE_ALARMS = 0.01  # the chance that any column seems to have risen, if none has
_MOST_TOPICS = 64  # that one update adds
_MOST_ENTRIES = 1_000_000  # of the sample by which they are counted
_SWEEPS = 2, 3, 1  # ungated, exact and recorded


class Surplus(NamedTuple):
    """For each of the data's columns in a window."""

    has_risen: Array
    part: Array  # of its count in the new rows, which the old topics do not account for

    def densities(self, rows: csr_array) -> Array:
        """The part of each row that is in risen columns, beyond what the old topics give them."""
        risen, lengths = rows[:, np.flatnonzero(self.has_risen)], rows.sum(axis=1)
        usual = risen.sum(axis=0) @ (1 - self.part[self.has_risen]) / lengths.sum()
        return (risen.sum(axis=1) / lengths.clip(1) - usual).clip(0)


class Seeds(NamedTuple):
    counts: Array  # columns by new topics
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
    sweep, found = (
        Sweep(old.parameters, loadings, 0, *_SWEEPS, Start.LIKELIEST),
        Statistics(structure),
    )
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
    return Surplus((independent > even) & (deviances > limit), 1 - expected / found.clip(expected))


def count_topics(window: Window, surplus: Surplus, fewest_rows: float, threads: int) -> int:
    """Risen columns make a topic only if rows have them together, and ``fewest_rows`` for each."""
    risen = window.matrix[:, np.flatnonzero(surplus.has_risen)]
    if (np.diff(risen.indptr) > 1).sum() < 2:
        return 0
    densities = surplus.densities(window.matrix) + 1e-12
    most = min(_MOST_TOPICS, ceil(densities.sum() ** 2 / (densities**2).sum() / fewest_rows))
    kinds = window.structure.block_numbers()[np.flatnonzero(surplus.has_risen)]
    found = find_signal(distinct_rows([risen], _MOST_ENTRIES), kinds, most, threads)
    return min(found.n_topics, most)


def seeds(window: Window, surplus: Surplus, n_topics: int, key: int, threads: int) -> Seeds:
    """EM sorts the risen columns into topics. Each then begins as the sum of its rows."""
    rows = window.matrix[:, : window.structure.n_features]
    climb = Climb(rows[:, np.flatnonzero(surplus.has_risen)], [], threads, PASSES // 10)
    climb.scatter(np.zeros((climb.shape[1], n_topics)), key)
    climb.run(0.1, row_prior=1e-3)
    totals = surplus.densities(window.matrix) + 1e-12
    uses = as_shares(climb.by_row) * totals[:, None]
    weights = uses / np.maximum(totals, (totals**2).sum() / totals.sum())[:, None]
    parents = []
    for _ in window.structure.widths[1:]:  # factors that rows use together get one parent
        parents.append(connected_components(np.atleast_2d(np.cov(np.sqrt(uses).T)) > 0)[1])
        uses = uses @ np.eye(parents[-1].max() + 1)[parents[-1]]
    return Seeds(rows.T @ weights, parents)
