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

from dpfm._fit.signal import find_signal
from dpfm._fit.start.topics import Sample, Start
from dpfm._fit.update.window import Window
from dpfm._model.native import CoreRows, RowStart, Statistics, Sweep, padded_table
from dpfm._model.state import State
from dpfm._model.structure import as_shares, scale_within
from dpfm._rows.distinct_rows import distinct_rows
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array

_FALSE_ALARMS = 0.01  # the chance that any column seems to have risen, if none has
_MOST_TOPICS = 64  # that one update adds
_MOST_ENTRIES = 1_000_000  # of the sample by which they are counted
_ETA = 0.1


class Surplus(NamedTuple):
    """What the old topics do not explain, as places in a window."""

    columns: Array  # that have risen
    rows: Array  # that have most of them


class Themes(NamedTuple):
    """A first guess at new topics, and at the new factors above them."""

    counts: Array  # the whole model's inputs by new topics
    parents: list[Array]  # from layer 1 up: which new factor each new one below belongs to

    @property
    def sizes(self) -> list[int]:
        """The number of new factors in each layer."""
        return [self.counts.shape[1], *(int(numbers.max()) + 1 for numbers in self.parents)]


def _explained(window: Window, old: State, threads: int) -> Array:
    """The new rows' counts by input and topic, under the old topics."""
    structure = window.structure
    means = [counts + eta for counts, eta in zip(old.counts, old.eta, strict=True)]
    scale_within(means[0], [block.inputs for block in structure.blocks])
    for upper in means[1:]:
        scale_within(upper, [])
    loadings = [padded_table(table) for table in means]
    sweep = Sweep(old.parameters, loadings, key=0, ungated=2, exact=3, start=RowStart.LIKELIEST)
    statistics = Statistics(structure)
    CoreRows(structure, window.rows.matrix).collect(sweep, statistics, threads)
    return statistics.counts[0]


def _independent_counts(rows: csr_array) -> Array:
    """Each column's count, divided by how much more it varies among the rows than a Poisson."""
    rows = rows.astype(float)
    n_rows = rows.shape[0]
    totals, lengths = rows.sum(axis=0), rows.sum(axis=1)
    means = totals / max(1, lengths.sum())
    squares = (rows**2).sum(axis=0) - means * (2 * (lengths @ rows) - means * (lengths**2).sum())
    return totals / (squares / totals.clip(1) * n_rows / max(1, n_rows - 1)).clip(1)


def find_surplus(window: Window, old: State, most_unseen_rows: Array, threads: int) -> Surplus:
    """Find the columns that have risen. Each may have had ``most_unseen_rows`` uncounted.

    The ``old`` state's counts include any prior counts.

    The old counts are weighed by how much the new rows use their topics. Then each column has a
    likelihood-ratio test of two counts, in which a row's repeats count as little as they tell.
    """
    matrix, n_columns = window.rows.matrix, window.structure.n_features
    explained = _explained(window, old, threads)
    found, expected, variances, independent = np.zeros((4, n_columns))
    for block in window.structure.data_blocks:
        columns = block.inputs
        old_counts, new_counts = old.counts[0][columns], explained[columns]
        smoothed = old_counts + old.eta[0]
        # What only a topic's prior explains is no sign of that topic, and is spread over all.
        known = (new_counts * (old_counts / smoothed)).sum(axis=0)
        weights = known / smoothed.sum(axis=0) + (new_counts.sum() - known.sum()) / smoothed.sum()
        found[columns] = new_counts.sum(axis=1)
        expected[columns] = np.einsum("mk,k->m", smoothed, weights)
        variances[columns] = np.einsum("mk,k->m", smoothed, weights**2)
        independent[columns] = _independent_counts(matrix[:, columns])
    ratios = (expected + 1e-30) / (variances + 1e-30)  # old tokens for each new one
    before = expected * ratios * independent / found.clip(1)
    before += most_unseen_rows[window.inputs[:n_columns]]
    if_unchanged = (independent + before) / (1 + ratios)
    deviances = 2 * (kl_div(independent, if_unchanged) + kl_div(before, if_unchanged * ratios))
    n_rows = np.count_nonzero(np.diff(matrix.indptr))
    limit = stats.f.isf(2 * _FALSE_ALARMS / n_columns, 1, n_rows - 1) if n_rows > 1 else np.inf
    risen = np.flatnonzero((independent > if_unchanged) & (deviances > limit))
    usual_total = (expected / found.clip(1))[risen] @ matrix[:, risen].sum(axis=0)
    return Surplus(risen, _densest_rows(matrix, risen, usual_total))


def _densest_rows(matrix: csr_array, columns: Array, usual_total: float) -> Array:
    """The rows that in effect share the columns' surplus over their usual total."""
    in_columns, lengths = matrix[:, columns], matrix.sum(axis=1)
    excess = (in_columns.sum(axis=1) / lengths.clip(1) - usual_total / lengths.sum()).clip(0)
    excess[np.diff(in_columns.indptr) < 2] = 0  # one column is no theme
    n_rows = round(excess.sum() ** 2 / max((excess**2).sum(), 1e-300))
    return np.sort(np.argsort(-excess, kind="stable")[:n_rows])


def count_topics(window: Window, surplus: Surplus, fewest_rows: float, threads: int) -> int:
    """The number of topics that the risen columns show, with ``fewest_rows`` or more for each."""
    if len(surplus.rows) < 2:
        return 0
    most = min(_MOST_TOPICS, ceil(len(surplus.rows) / fewest_rows))
    risen = Rows.numbered(window.rows.matrix[surplus.rows][:, surplus.columns])
    kinds = window.structure.block_numbers()[surplus.columns]
    signal = find_signal(distinct_rows([risen], _MOST_ENTRIES).matrix, kinds, most, threads)
    return min(signal.n_topics, most)


def guess_themes(window: Window, surplus: Surplus, n_topics: int, key: int, threads: int) -> Themes:
    """Let the start sort the risen columns into topics. Each begins as the sum of its rows."""
    matrix = window.rows.matrix[surplus.rows]
    sample = Sample.plain(matrix[:, surplus.columns], _ETA)
    rough = Start(sample, n_topics, key, threads).rough_topics(n_topics)
    counts = matrix.T @ as_shares(rough.by_row)
    frequencies = as_shares(window.rows.matrix.sum(axis=0) + 1)
    parents = []
    counts_below = counts
    for _ in window.structure.widths[1:]:
        groups = _groups(counts_below, frequencies)
        counts_below = counts_below @ np.eye(groups.max() + 1)[groups]
        parents.append(groups)
    whole_counts = np.zeros((window.whole.n_inputs, counts.shape[1]))
    whole_counts[window.inputs] = counts
    return Themes(whole_counts, parents)


def _groups(counts: Array, frequencies: Array) -> Array:
    """A number for each factor. A group's factors depart from the rows in a like direction."""
    if counts.shape[1] == 1:
        return np.zeros(1, int)
    departures = (as_shares(counts.T) - frequencies) / np.sqrt(frequencies)
    return fcluster(linkage(departures, "average", "cosine"), 1, "distance") - 1
