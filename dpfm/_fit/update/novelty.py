"""The themes that new rows hold and a model lacks.

The rows that have most of the risen inputs are started by themselves. A topic that they give is new
if it has some of those inputs, is no copy of an old topic, and predicts rows that did not make it.
"""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import linear_sum_assignment

from dpfm._fit.start.expected_counts import ExpectedCounts
from dpfm._fit.start.inputs import sample_of
from dpfm._fit.start.recutting import likenesses_of
from dpfm._fit.start.topics import Seeds, Start
from dpfm._fit.survey.counting import count_shown
from dpfm._fit.update.admission import gains_enough
from dpfm._fit.update.left_out import left_out_columns
from dpfm._fit.update.risen import Risen, find_risen
from dpfm._fit.update.window import Window
from dpfm._model.posterior import Posterior
from dpfm._model.prior import prior_counts_added
from dpfm._model.structure import as_shares
from dpfm._rows.near_copies import without_copies
from dpfm._rows.rows import Rows
from dpfm._rows.suppliers import supplier_numbers
from dpfm._support.arrays import Array

_MOST_TOPICS = 64  # that one update adds
_MOST_ENTRIES = 1_000_000  # of the rows that are looked at
_COPY = 0.8  # a likeness


class Themes(NamedTuple):
    """A first guess at new topics, and at the new factors above them."""

    counts: Array  # the whole model's inputs by new topics
    parents: list[Array]  # from layer 1 up: which new factor each new one below belongs to

    @property
    def sizes(self) -> list[int]:
        """The number of new factors in each layer."""
        return [self.counts.shape[1], *(int(numbers.max()) + 1 for numbers in self.parents)]


def new_themes(
    mean: Posterior, most_unseen: Array, rows: Rows, keys: list[int], threads: int
) -> list[Themes]:
    """Each chain's first guess at the new themes; or an empty list, if the rows hold none.

    ``mean`` has the old model's mean draw, in the rows' inputs, each of which may have had
    ``most_unseen`` uncounted tokens. As in a fit, the later chains start from halves of the rows.
    """
    rng = np.random.default_rng(keys[0])
    sample = _independent_rows(rows, mean.columns.size, rng)
    window = Window(mean.structure, sample, left_out_columns(mean, sample, threads))
    state = window.state(mean.chains[0][0], mean.n_rows)
    with prior_counts_added(state.counts[0], window.structure.priors, state.n_rows):
        risen = find_risen(window, state, most_unseen, threads)
        old_counts = state.counts[0][:, state.alive[0]]
    densest = risen.densest_rows(window.rows.matrix)
    if not len(densest):
        return []
    # A model that has fewer topics than its rows showed gets new ones that are as broad as those.
    is_broad = mean.n_supported is None or mean.n_supported > mean.structure.widths[0]
    fewest_rows = mean.n_rows / old_counts.shape[1] if is_broad else 1
    search = _Search(window, window.rows[densest], fewest_rows, threads)
    admitted = search.admitted(risen, old_counts, keys[0])
    if not admitted.size:
        # A theme that its rows all have beside old ones shows only against rows that lack it.
        others = rng.permutation(np.setdiff1d(np.arange(window.rows.size), densest))
        contrasted = np.union1d(densest, others[: len(densest)])
        search = _Search(window, window.rows[contrasted], fewest_rows, threads)
        admitted = search.admitted(risen, old_counts, keys[0])
    if not admitted.size:
        return []
    by_chain = [admitted]
    for sibling, key in enumerate(keys[1:]):
        if sibling % 2 == 0:
            halves = rng.permutation(search.groups.max() + 1)[search.groups] % 2
        by_chain.append(search.most_alike(admitted, halves == sibling % 2, key))
    return [_with_parents(window, counts / search.weights[:, None]) for counts in by_chain]


def _independent_rows(rows: Rows, n_columns: int, rng: np.random.Generator) -> Rows:
    """A sample of the rows, free of batches and of copies. Each one's text is its group."""
    levelled = Rows(rows.levelled_counts(rng), np.arange(rows.size), texts=rows.texts)
    data = levelled.with_matrix(levelled.matrix[:, :n_columns])
    sample = data[rng.permutation(np.flatnonzero(np.diff(data.matrix.indptr)))]
    originals, groups = without_copies(sample.head_of_entries(_MOST_ENTRIES))
    return replace(levelled[originals.numbers], texts=groups)


class _Search:
    """The candidates that some of a window's rows give: at most one for every ``fewest_rows``.

    Tables are inputs by topics.
    """

    def __init__(self, window: Window, chosen: Rows, fewest_rows: float, threads: int) -> None:
        most_topics = min(_MOST_TOPICS, ceil(chosen.size / fewest_rows))
        structure = window.structure
        data = chosen.with_matrix(chosen.matrix[:, : structure.n_features])
        self.groups = supplier_numbers(chosen, by_text=True)
        self.content_blocks = [
            block.inputs
            for block in structure.blocks
            if block.is_content and chosen.matrix[:, block.inputs].nnz
        ]
        self.threads = threads
        self.sample = sample_of(structure, chosen)
        # What a stored count weighs in a start.
        self.weights = self.sample.column_weights / structure.input_weights()
        self.corpus = self.sample.rows.matrix.sum(axis=0) * self.sample.column_weights
        of_data = self.sample.of_columns(np.arange(structure.n_features), data)
        seeds = Seeds.none(structure.n_features)
        count = count_shown(of_data, data.matrix, self.groups, seeds, most_topics, threads)
        self.n_topics = min(count.n_topics, most_topics)

    def _candidates(self, is_used: Array, key: int) -> ExpectedCounts:
        start = Start(self.sample.of_rows(is_used), self.n_topics, key, self.threads)
        return start.rough_topics(self.n_topics)

    def admitted(self, risen: Risen, old_counts: Array, key: int) -> Array:
        """The counts of the candidates that are new themes."""
        candidates = self._candidates(np.ones(len(self.groups), bool), key)
        counts, old_counts = candidates.by_column, old_counts * self.weights[:, None]
        is_new = risen.is_in(counts)
        is_new &= self._likenesses(counts, old_counts).max(axis=1) < _COPY
        if is_new.any():
            is_new &= gains_enough(candidates, old_counts, risen, self.groups)
        return counts[:, is_new]

    def _likenesses(self, counts: Array, old_counts: Array) -> Array:
        """Candidates by old topics: how alike they are in the block where they differ most."""
        by_block = []
        for inputs in self.content_blocks:  # a class in common makes no copy
            old_corpus = as_shares(old_counts[inputs].T).sum(axis=0)
            by_block.append(likenesses_of(counts[inputs], old_counts[inputs], old_corpus))
        return np.min(by_block, axis=0)

    def most_alike(self, admitted: Array, is_used: Array, key: int) -> Array:
        """The counts of those candidates of some rows that are most like the admitted ones."""
        counts = self._candidates(is_used, key).by_column
        likenesses = likenesses_of(admitted, counts, self.corpus)
        return counts[:, linear_sum_assignment(likenesses, maximize=True)[1]]


def _with_parents(window: Window, counts: Array) -> Themes:
    """The themes that have these counts in a window."""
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
