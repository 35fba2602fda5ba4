"""How many topics a fit keeps."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._counts import split_tokens
from dpfm._data.batches import levelled
from dpfm._data.sources import first_rows
from dpfm._fit.signal import FEWEST_ROWS, Guess, Signal, find_signal
from dpfm._fit.start.expected_counts import ExpectedCounts
from dpfm._fit.start.inputs import named_seeds
from dpfm._fit.start.recutting import join_to
from dpfm._fit.start.topics import Sample, Seeds, Start
from dpfm._fit.survey.samples import Survey
from dpfm._model import Structure
from dpfm._native import used_columns
from dpfm._utils.native import Array

_MOST_TOPICS = 256  # that the signal's test can count
_SAMPLE = 200_000  # non-zeros, of the rows whose other half is predicted
_LONG = 25  # tokens for each topic, from which half a row can tell its own shares
_ETA, _PASSES = 0.1, 200
_STEP = 1.3  # from one number of topics that is tried to the next
_STANDARD_ERRORS = 3
_MISSES = 2  # further topics in a row that gain nothing, after which the search ends


class Count(NamedTuple):
    n_supported: int | None = None  # the topics that the rows show, if they were tested
    n_kept: int | None = None  # None if there is no limit but the layer's width
    directions: Guess | None = None  # that the test found


class _Halves:
    """Half of each row's tokens are fitted, and the other half is predicted."""

    def __init__(self, rows: csr_array, structure: Structure, most: int, threads: int) -> None:
        self.columns, sample = used_columns(first_rows(rows, _SAMPLE))
        seen, self.hidden = split_tokens(sample, 0.5, 0)
        blocks = structure.block_numbers()[self.columns]
        self.start = Start(Sample.plain(seen, _ETA, blocks), most, 0, threads)

    def scores(self, expected: ExpectedCounts) -> Array:
        """Relax the topics, and give each row's log probability of its hidden tokens."""
        expected.relax(_PASSES, discounts=False)
        logs = self.hidden.data * np.log(expected.probabilities(self.hidden))
        return np.bincount(self.hidden.tocoo().row, logs, self.hidden.shape[0])


def _tested(survey: Survey, structure: Structure) -> tuple[csr_array, Signal]:
    """The rows by which the topics are counted, and the number that the signal's test finds."""
    rows, width, source = survey.distinct, structure.widths[0], survey.source
    if structure.n_batches:  # whose differences would be counted as topics
        rows = levelled(rows, structure.n_features)
    texts = None if source.texts is None else source.texts[survey.numbers]
    test = partial(
        find_signal, blocks=structure.block_numbers(), threads=survey.threads, texts=texts
    )
    found = test(rows, most=min(width, _MOST_TOPICS) + 1)
    if source.side.tested is None or found.n_topics == 1:
        return rows, found
    # Embeddings come from the words, and so go with them even where those show no structure.
    rows = sparse.hstack([rows, source.side.tested[survey.numbers]], format="csr")
    joint = test(rows, most=min(2 * width, _MOST_TOPICS))  # two blocks add negative directions
    return rows, Signal(max(joint.n_topics, found.n_topics))


def _count_with_known(
    rows: csr_array, structure: Structure, found: int, is_long: bool, threads: int
) -> int:
    """Topics are added to the known ones while they help to predict each row's other half."""
    n_known = structure.n_fixed
    most = min(structure.widths[0], n_known + found) if rows.shape[0] >= FEWEST_ROWS else n_known
    # On short rows that finds too few, and the signal knows better.
    fewest = n_known if is_long else max(n_known, found)
    if fewest >= most:
        return most
    halves = _Halves(rows, structure, most, threads)
    seeds = Seeds(*(table[halves.columns] for table in named_seeds(structure, 1)))
    best, best_scores = fewest, halves.scores(halves.start.rough_topics(fewest, seeds))
    size, misses = fewest + 1, 0
    while size <= most and misses < _MISSES:
        scores = halves.scores(halves.start.rough_topics(size, seeds))
        gains, misses = scores - best_scores, misses + 1
        if gains.mean() * len(gains) ** 0.5 > _STANDARD_ERRORS * gains.std():
            best, best_scores, misses = size, scores, 0
        size += 1 + (size - fewest) // 4
    return best


def _count_in_long_rows(rows: csr_array, structure: Structure, found: int, threads: int) -> int:
    """The number, from the signal's upward, that best predicts each row's other half.

    A few long rows can hold topics that too few of them have for the signal's test. The topics are
    joined from the most downward.
    """
    size = min(2 * structure.widths[0] + 1, 2 * found + 20)
    halves, scores = _Halves(rows, structure, size, threads), dict[int, float]()
    expected = halves.start.rough_topics(size)
    while size not in scores:
        join_to(expected, size)
        scores[size] = halves.scores(expected).sum()
        size = max(found, int(size / _STEP))
    return max(sorted(scores), key=scores.__getitem__)


def _n_kept(structure: Structure, found: int) -> int:
    """Each class has a topic. Some topics stay free, or the named would have to take all rows."""
    n_named = len(np.unique(structure.start().topics))
    n_classes = sum(block.size for block in structure.blocks if block.labels is not None)
    return min(structure.widths[0], max(found, n_classes, n_named + max(1, found // 2)))


def count_topics(survey: Survey, structure: Structure) -> Count:
    """Test the survey's rows for the topics that they show."""
    rows, (found, directions) = _tested(survey, structure)
    is_tested = rows.shape[0] >= FEWEST_ROWS
    is_long = np.median(survey.sample.matrix.sum(axis=1)) >= _LONG * found
    if structure.n_fixed:
        n_kept = _count_with_known(rows, structure, found, is_long, survey.threads)
        return Count(found if is_tested else None, n_kept, directions)
    if not is_tested:
        return Count()
    if found > _MOST_TOPICS:
        return Count(found, None, directions)
    is_poisson = not (structure.has_repeats or structure.n_batches)
    if is_long and is_poisson and 1 < found < structure.widths[0]:
        found = _count_in_long_rows(rows, structure, found, survey.threads)
    return Count(found, _n_kept(structure, found), directions)
