"""How many topics a fit keeps.

The quick test of `signal` gives a first count, which stands on short rows. On long ones, and beside
known topics, it is moved to the number that best predicts held-out groups of rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dpfm._fit.held_out import HeldOutTest
from dpfm._fit.signal import FEWEST_ROWS, Guess, Signal, find_signal
from dpfm._fit.size_search import best_size
from dpfm._fit.start.inputs import sample_of, seeds_of_priors
from dpfm._fit.start.topics import Sample, Seeds
from dpfm._fit.survey.samples import Survey
from dpfm._model.size_scores import SizeScores
from dpfm._model.structure import Structure
from dpfm._rows.near_copies import without_copies
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array

_MOST_TOPICS = 256  # that the quick test can count
_LONG = 25  # tokens for each topic, from which a part of a row can tell its shares
_FEWEST_IN_PART = 100  # rows; with fewer, the counts of a part and its half agree by chance
_LEAST_AGREEMENT = 0.8  # the smaller of two counts over the larger


class Count(NamedTuple):
    """What the survey says of the number of topics."""

    n_supported: int | None = None  # the topics that the rows show, if they were tested
    n_kept: int | None = None  # None if there is no limit but the layer's width
    directions: Guess | None = None  # that the quick test found
    scores: SizeScores | None = None


def count_topics(survey: Survey, structure: Structure) -> Count:
    """Test the survey's rows for the topics that they show.

    Only the data's columns count. Embeddings come from those, and so predict them by any topics.
    """
    return _count_in(*without_copies(survey.distinct), survey, structure)


def count_first_part(survey: Survey, structure: Structure) -> Count:
    """The topics that a stream begins with, if half of its first part shows about as many as all.

    If not, the rows limit the count, and later ones will show more. Nor is a count that stands
    recorded as what the corpus shows, since later rows may bring further themes.
    """
    rows, groups = without_copies(survey.distinct)
    width = structure.widths[0]
    if rows.size < _FEWEST_IN_PART:
        return Count()
    is_in_half = np.unique(groups, return_inverse=True)[1] % 2 == 0
    n_in_half = _count_in(rows[is_in_half], groups[is_in_half], survey, structure).n_supported
    # A count of 1 is also what too few rows of many topics give.
    if n_in_half is None or not 1 < n_in_half < width:
        return Count()
    whole = _count_in(rows, groups, survey, structure)
    assert whole.n_supported is not None
    fewer, more = sorted([n_in_half, whole.n_supported])
    if fewer < _LEAST_AGREEMENT * more or more >= width:
        return Count()
    return Count(n_kept=whole.n_kept, directions=whole.directions)


def _count_in(rows: Rows, groups: Array, survey: Survey, structure: Structure) -> Count:
    width = structure.widths[0]
    has_theme = [prior.has_theme for prior in structure.priors]
    if rows.size < FEWEST_ROWS:
        return Count(n_kept=sum(has_theme)) if structure.n_frozen else Count()
    columns = np.arange(structure.n_features)
    seeds = Seeds.none(len(columns))
    if structure.n_frozen:
        seeds = Seeds(*(table[columns][:, has_theme] for table in seeds_of_priors(structure, 1)))
    sample = sample_of(structure, rows).of_columns(columns, rows)
    levelled = survey.levelled(rows, structure)  # or the batches would be counted as topics
    n_shown, directions, scores = count_shown(
        sample, levelled, groups, seeds, width, survey.threads
    )
    if structure.n_frozen:
        return Count(n_shown, min(width, n_shown), directions, scores)
    n_kept = _n_kept(structure, n_shown) if n_shown <= _MOST_TOPICS else None
    return Count(n_shown, n_kept, directions, scores)


def count_shown(
    sample: Sample, levelled: csr_array, groups: Array, seeds: Seeds, width: int, threads: int
) -> Signal:
    """The number of topics that a sample shows, with the ``seeds``. It may pass ``width``."""
    most = min(width, _MOST_TOPICS) + 1
    quick = find_signal(levelled, sample.blocks, most, threads, groups)
    is_long = _is_long(sample.rows.matrix, quick.n_topics)
    if not seeds.size and (not is_long or quick.n_topics == 1):
        return quick
    test = HeldOutTest(sample, groups, seeds, width + 1 - seeds.size, threads)
    first = min(max(0, quick.n_topics - seeds.size), test.most_free)
    # On short rows the held-out test finds too few, so there it may only add topics.
    fewest = first
    if is_long:
        n_sure = _shown_by_short_kinds(levelled, sample.blocks, groups, most, threads)
        fewest = min(first, max(0, n_sure - seeds.size))
    return Signal(seeds.size + best_size(test, first, fewest), quick.directions, test.scores())


def _is_long(rows: csr_array, n_topics: int) -> bool:
    return bool(np.median(rows.sum(axis=1)) >= _LONG * n_topics)


def _shown_by_short_kinds(
    rows: csr_array, blocks: Array, groups: Array, most: int, threads: int
) -> int:
    """The most topics that a short kind of long rows shows by itself, or else 1.

    The held-out test would miss them in the noise of the long kinds.
    """
    n_shown, kinds = 1, np.unique(blocks)
    if len(kinds) == 1:
        return n_shown
    for kind in kinds:
        of_kind = rows[:, blocks == kind]
        one_block = np.zeros(of_kind.shape[1], int)
        n_topics = find_signal(of_kind, one_block, most, threads, groups).n_topics
        if not _is_long(of_kind, n_topics):
            n_shown = max(n_shown, n_topics)
    return n_shown


def _n_kept(structure: Structure, n_shown: int) -> int:
    """Keep a topic for each class, and some free ones, or the named would have to take all rows."""
    n_named = sum(prior.has_theme for prior in structure.priors)
    n_classes = 0 if structure.label_block is None else structure.label_block.size
    return min(structure.widths[0], max(n_shown, n_classes, n_named + max(1, n_shown // 2)))
