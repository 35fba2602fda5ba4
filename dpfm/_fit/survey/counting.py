"""How many topics a fit keeps."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dpfm._fit.signal import FEWEST_ROWS, Guess, Signal, find_signal
from dpfm._fit.start.expected_counts import ExpectedCounts
from dpfm._fit.start.inputs import seeds_of_priors
from dpfm._fit.start.levels import relax_with_levels
from dpfm._fit.start.recutting import join_to
from dpfm._fit.start.topics import Sample, Seeds, Start
from dpfm._fit.survey.samples import Survey
from dpfm._model.native import used_columns
from dpfm._model.structure import Structure
from dpfm._rows.counts import split_tokens
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array

_MOST_TOPICS = 256  # that the signal's test can count
_SAMPLE = 200_000  # non-zeros, of the rows whose other half is predicted
_LONG = 25  # tokens for each topic, from which half a row can tell its own shares
_ETA, _PASSES = 0.1, 200
_STEP = 1.3  # from one number of topics that is tried to the next
_STANDARD_ERRORS = 3
_MISSES = 2  # further topics in a row that gain nothing, after which the search ends


class Count(NamedTuple):
    """What the survey says of the number of topics."""

    n_supported: int | None = None  # the topics that the rows show, if they were tested
    n_kept: int | None = None  # None if there is no limit but the layer's width
    directions: Guess | None = None  # that the test found


class _Halves:
    """Some rows, of which half of the tokens are fitted and the other half is predicted."""

    def __init__(self, rows: Rows, structure: Structure, most_topics: int, threads: int) -> None:
        rows = rows.head_of_entries(_SAMPLE)
        self.columns, matrix = used_columns(rows.matrix)
        seen, self.hidden = split_tokens(matrix, 0.5, 0)
        blocks = structure.block_numbers()[self.columns]
        sample = Sample.plain(seen, _ETA, blocks)._replace(
            rows=rows.with_matrix(seen),
            biased_blocks=[np.flatnonzero(blocks == block) for block in np.unique(blocks)],
        )
        self.start = Start(sample, most_topics, 0, threads)

    def scores(self, expected: ExpectedCounts) -> Array:
        """Relax the topics, and give each row's log probability of its hidden tokens."""
        start, hidden = self.start, self.hidden
        rows = hidden.tocoo().row
        if start.levels is None:
            expected.relax(_PASSES, discounts=False)
            chances = expected.probabilities(hidden)
        else:
            levels = relax_with_levels(expected, start.counts, start.levels, holds_topics=False)
            norms = expected.shares() * (levels.multipliers @ expected.topics())[levels.batches]
            multipliers = levels.multipliers[levels.batches[rows], hidden.indices]
            chances = expected.probabilities(hidden) * multipliers / norms.sum(axis=1)[rows]
        return np.bincount(rows, hidden.data * np.log(chances), hidden.shape[0])


def _tested(survey: Survey, structure: Structure) -> tuple[Rows, Signal]:
    """The rows by which the topics are counted, and the number that the signal's test finds."""
    rows, width = survey.distinct, structure.widths[0]
    levelled = survey.levelled(rows, structure)  # or the batches would be counted as topics
    test = partial(
        find_signal, blocks=structure.block_numbers(), threads=survey.threads, texts=rows.texts
    )
    in_columns = test(levelled, most=min(width, _MOST_TOPICS) + 1)
    embeddings = survey.source.annotations.embeddings
    # Embeddings come from the words, and so go with them even where those show no structure.
    if embeddings is None or in_columns.n_topics == 1:
        return rows, in_columns
    nearest = embeddings.nearest[rows.numbers]
    rows = replace(rows, matrix=sparse.hstack([rows.matrix, nearest], format="csr"))
    most = min(2 * width, _MOST_TOPICS)  # two blocks add negative directions
    joint = test(survey.levelled(rows, structure), most=most)
    return rows, Signal(max(joint.n_topics, in_columns.n_topics))


def _count_with_known(
    rows: Rows, structure: Structure, n_shown: int, is_long: bool, threads: int
) -> int:
    """Add topics to those that have priors, while they help to predict each row's other half."""
    has_theme = [prior.has_theme for prior in structure.priors]
    n_named = sum(has_theme)
    most = min(structure.widths[0], n_named + n_shown) if rows.size >= FEWEST_ROWS else n_named
    # On short rows that finds too few, and the signal knows better.
    fewest = n_named if is_long else max(n_named, n_shown)
    if fewest >= most:
        return most
    halves = _Halves(rows, structure, most, threads)
    seeds = Seeds(*(table[halves.columns][:, has_theme] for table in seeds_of_priors(structure, 1)))
    best = fewest
    best_scores = halves.scores(halves.start.rough_topics(fewest, seeds))
    size, n_misses = fewest + 1, 0
    while size <= most and n_misses < _MISSES:
        scores = halves.scores(halves.start.rough_topics(size, seeds))
        gains = scores - best_scores
        if gains.mean() * len(gains) ** 0.5 > _STANDARD_ERRORS * gains.std():
            best, best_scores = size, scores
            n_misses = 0
        else:
            n_misses += 1
        size += 1 + (size - fewest) // 4
    return best


def _count_in_long_rows(rows: Rows, structure: Structure, n_shown: int, threads: int) -> int:
    """The number, from the signal's upward, that best predicts each row's other half.

    A few long rows can hold topics that too few of them have for the signal's test. The topics are
    joined from the most downward.
    """
    size = min(2 * structure.widths[0] + 1, 2 * n_shown + 20)
    halves = _Halves(rows, structure, size, threads)
    expected = halves.start.rough_topics(size)
    scores: dict[int, float] = {}
    while size not in scores:
        join_to(expected, size)
        scores[size] = halves.scores(expected).sum()
        size = max(n_shown, int(size / _STEP))
    return max(sorted(scores), key=scores.__getitem__)


def _n_kept(structure: Structure, n_shown: int) -> int:
    """Keep a topic for each class, and some free ones, or the named would have to take all rows."""
    n_named = sum(prior.has_theme for prior in structure.priors)
    n_classes = 0 if structure.label_block is None else structure.label_block.size
    return min(structure.widths[0], max(n_shown, n_classes, n_named + max(1, n_shown // 2)))


def count_topics(survey: Survey, structure: Structure) -> Count:
    """Test the survey's rows for the topics that they show."""
    rows, (n_shown, directions) = _tested(survey, structure)
    is_tested = rows.size >= FEWEST_ROWS
    is_long = np.median(survey.sample.matrix.sum(axis=1)) >= _LONG * n_shown
    if structure.n_frozen:
        n_kept = _count_with_known(rows, structure, n_shown, is_long, survey.threads)
        return Count(n_shown if is_tested else None, n_kept, directions)
    if not is_tested:
        return Count()
    if n_shown > _MOST_TOPICS:
        return Count(n_shown, None, directions)
    is_poisson = not structure.has_repeats and rows.batches is None
    if is_long and is_poisson and 1 < n_shown < structure.widths[0]:
        n_shown = _count_in_long_rows(rows, structure, n_shown, survey.threads)
    return Count(n_shown, _n_kept(structure, n_shown), directions)
