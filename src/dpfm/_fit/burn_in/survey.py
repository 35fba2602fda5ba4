"""What a fit learns from samples of its rows before it starts."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._data.batches import levelled
from dpfm._data.distinct_rows import distinct_rows
from dpfm._data.sources import RowBatch, Source, first_rows
from dpfm._fit.burn_in import climb
from dpfm._fit.burn_in.findings import Findings
from dpfm._fit.burn_in.keywords import with_keywords
from dpfm._fit.burn_in.kinds import find_kinds
from dpfm._fit.burn_in.known import count_new, with_known
from dpfm._fit.burn_in.likelihood import has_repeats
from dpfm._fit.burn_in.signal import FEWEST_ROWS, Signal, find_signal
from dpfm._model import Block, Structure
from dpfm._native import row_hashes
from dpfm._settings import Settings
from dpfm._utils.native import Array

# In non-zeros: the sample that a fit starts on, the one that is tested, and that for EM's count.
_START_SAMPLE, _TEST_SAMPLE, _COUNT_SAMPLE = 3_000_000, 1_000_000, 200_000
_MOST_TOPICS = 256  # that the test can count
_LONGEST_COLLAPSED = 64  # tokens for each topic; beyond, moving them one by one mixes no better


class Survey:
    """The samples. Each takes a pass over the source."""

    def __init__(self, source: Source, threads: int) -> None:
        self.source, self.threads = source, threads
        self.sample = source.spread(_START_SAMPLE)

    def _glance(self) -> Iterator[RowBatch]:
        """A row in another batch is another row, so rows come with their batches' marks."""
        parts = self.source.glance(_TEST_SAMPLE)
        return parts if self.source.columns.batches is None else map(self.source.side.join, parts)

    @cached_property
    def distinct(self) -> csr_array:
        return distinct_rows((own.matrix for own in self._glance()), _TEST_SAMPLE)

    @cached_property
    def numbers(self) -> Array:
        """Of the distinct rows, in the corpus."""
        wanted, numbers = row_hashes(self.distinct), dict[int, int]()
        for matrix, own in self._glance():
            is_wanted = np.isin(hashes := row_hashes(matrix), wanted)
            numbers.update(zip(hashes[is_wanted], own[is_wanted], strict=True))
        return np.array([numbers[key] for key in wanted])


def with_kernel(structure: Structure, findings: Findings) -> Structure:
    n_topics = findings.n_topics or structure.widths[0]
    return replace(structure, longest_collapsed=_LONGEST_COLLAPSED * n_topics)


def structure_for(settings: Settings, survey: Survey, is_variational: bool) -> Structure:
    """Settle what the settings leave to the data: the blocks, their pulls and their likelihoods."""
    source, sample = survey.source, first_rows(survey.sample.matrix, _TEST_SAMPLE)
    columns, weights = source.columns, dict(settings.group_weights or ())
    blocks = find_kinds(columns.groups, sample, weights)
    blocks = blocks or [Block(np.arange(columns.size, dtype=np.int32))]
    if settings.eta == "learn" and is_variational:  # averaged counts are too smooth, and inflate it
        raise ValueError('eta="learn" needs Gibbs sampling; give SVI a number.')
    if settings.eta == "learn" and (len(blocks) > 1 or settings.keywords):
        raise ValueError(
            'eta="learn" does not go with keywords or kinds of columns; give a number.'
        )
    structure = settings.structure([*blocks, *source.side.blocks])
    if settings.keywords:
        structure = with_keywords(
            structure, source.keywords, settings.keyword_weight or 1, sample, source.n_rows
        )
    if settings.fixed_topics:
        structure = with_known(structure, settings.fixed_topics, columns, sample)
    if columns.batches is not None:
        if len(structure.blocks) > 1 or structure.named or structure.learns_eta:
            raise ValueError(
                "Batches cannot be combined with a classifier, kinds of columns, embeddings, "
                'keywords, fixed_topics or eta="learn". Read the rows without one of the two.'
            )
        structure = replace(structure, n_batches=source.side.tokens.shape[1])
    likelihood = settings.likelihood
    may_repeat = any(block.weight == 1 for block in blocks)
    if likelihood == "negative_binomial" and not may_repeat:
        raise ValueError(
            'likelihood="negative_binomial" needs a kind with a weight of 1, since the copies that '
            "a weight makes would pass for repeats. Lower one of group_weights."
        )
    if likelihood == "auto":
        is_bursty = (
            structure.adapts
            and may_repeat
            and has_repeats(survey.distinct[:, : columns.size], survey.threads)
        )
        likelihood = "negative_binomial" if is_bursty else "poisson"
    if likelihood == "poisson":
        return structure
    return replace(structure, blocks=tuple(map(_with_repeats, structure.blocks)))


def _with_repeats(block: Block) -> Block:
    """A weight copies tokens, and the copies would pass for repeats. So such a block has none."""
    if not block.is_seen or block.weight > 1:
        return block
    is_whole = block.likelihood == "poisson"
    return replace(block, likelihood="negative_binomial" if is_whole else "dirichlet_multinomial")


def _tested(survey: Survey, structure: Structure) -> tuple[csr_array, Signal]:
    """The rows by which the topics are counted, and what the test finds in them."""
    rows, width, source = survey.distinct, structure.widths[0], survey.source
    if structure.n_batches:  # whose differences would be counted as topics
        rows = levelled(rows, structure.n_features)
    texts = None if source.texts is None else source.texts[survey.numbers]
    test = partial(
        find_signal, blocks=structure.block_numbers(), threads=survey.threads, texts=texts
    )
    signal = test(rows, most=min(width, _MOST_TOPICS) + 1)
    if source.side.tested is None or signal.n_topics == 1:
        return rows, signal
    # Embeddings come from the words, and so go with them even where those show no structure.
    rows = sparse.hstack([rows, source.side.tested[survey.numbers]], format="csr")
    joint = test(rows, most=min(2 * width, _MOST_TOPICS))  # two blocks add negative directions
    return rows, joint if joint.n_topics > signal.n_topics else signal


def _count_with_known(
    rows: csr_array, structure: Structure, found: int, length: float, threads: int
) -> int:
    n_known = structure.n_fixed
    most = min(structure.widths[0] - n_known, found * (rows.shape[0] >= FEWEST_ROWS))
    # On short rows EM finds too few, and the signal knows better.
    fewest = max(0, found - n_known) * (climb.deepness(length, found) < 0.5)
    return n_known + count_new(first_rows(rows, _COUNT_SAMPLE), structure, fewest, most, threads)


def _count_in_long_rows(
    rows: csr_array, structure: Structure, found: int, length: float, threads: int
) -> int:
    """The longer the rows, the more topics EM tries beyond those that the signal has ``found``."""
    width = structure.widths[0]
    most = min(2 * width + 1, found + int(climb.deepness(length, found) * (found + 20)))
    if not 1 < found < min(most, width) or structure.has_repeats or structure.n_batches:
        return found
    parts = [own for own in structure.parts if own[0] < rows.shape[1]]
    few, parts = first_rows(rows, _COUNT_SAMPLE), parts if len(parts) > 1 else []
    return climb.count_by_prediction(few, parts, found, most, threads)


def _n_kept(structure: Structure, found: int) -> int:
    """Each class has a topic. Some topics stay free, or the named would have to take all rows."""
    n_named = int((np.unique(structure.start().topics) < len(structure.named)).sum())
    n_classes = sum(block.size for block in structure.blocks if block.labels is not None)
    return min(structure.widths[0], max(found, n_classes, n_named + max(1, found // 2)))


def findings_for(survey: Survey, structure: Structure, merges: bool) -> Findings:
    """Count the topics, if the fit is to drop the surplus."""
    width, lengths = structure.widths[0], survey.sample.matrix.sum(axis=1)
    length, sample = float(np.median(lengths[lengths > 0])), survey.source.side.join(survey.sample)
    if not (merges and structure.adapts):
        return Findings(sample, deepness=climb.deepness(length, width))
    (rows, signal), n_topics = _tested(survey, structure), 0
    is_tested = rows.shape[0] >= FEWEST_ROWS
    evidence = rows, structure, signal.n_topics, length, survey.threads
    if structure.n_fixed:
        n_topics = _count_with_known(*evidence)
    elif is_tested and signal.n_topics <= _MOST_TOPICS:
        signal = signal._replace(n_topics=_count_in_long_rows(*evidence))
        n_topics = _n_kept(structure, signal.n_topics)
    deepness = climb.deepness(length, n_topics or width)
    return Findings(sample, signal if is_tested else None, n_topics, structure.depth > 1, deepness)
