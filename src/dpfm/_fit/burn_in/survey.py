"""What a fit learns from samples of its rows before it starts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpfm._data.sources import Source
from dpfm._fit.burn_in.keywords import with_keywords
from dpfm._fit.burn_in.kinds import find_kinds, signal_by_kind
from dpfm._fit.burn_in.likelihood import has_repeats
from dpfm._fit.burn_in.pruning import Findings
from dpfm._fit.phases import Phase
from dpfm._model import Block, Structure
from dpfm._settings import Settings

_KNOWLEDGE_SAMPLE = 50_000, 1_000_000  # rows and non-zeros, for keywords and kinds
_GROUPING_CELLS, _GROUPING_ENTRIES = 4_000_000, 500_000  # rows by topics, and non-zeros


def structure_for(
    settings: Settings, source: Source, is_variational: bool, threads: int
) -> Structure:
    """Settle what the settings leave to the data: the blocks, their pulls and their likelihoods."""
    columns, blocks = source.columns, [Block(np.arange(source.columns.size, dtype=np.int32))]
    if is_informed := settings.keywords or settings.group_weights or columns.groups is not None:
        sample = source.spread(*_KNOWLEDGE_SAMPLE)
        sample = sample if sample.nnz else source.head(_KNOWLEDGE_SAMPLE[1])
        weights = dict(settings.group_weights or ())
        blocks = find_kinds(columns.groups, sample, weights, is_variational) or blocks
    if settings.eta == "learn" and is_variational:  # averaged counts are too smooth, and inflate it
        raise ValueError('eta="learn" needs Gibbs sampling; give SVI a number.')
    if settings.eta == "learn" and (len(blocks) > 1 or settings.keywords):
        raise ValueError(
            'eta="learn" does not go with keywords or kinds of columns; give a number.'
        )
    structure = settings.structure([*blocks, *source.side.blocks])
    if is_informed and settings.keywords:
        structure = with_keywords(
            structure, source.keywords, settings.keyword_weight or 1, sample, source.n_rows
        )
    likelihood = settings.likelihood
    may_repeat = any(block.weight == 1 for block in blocks)
    if likelihood == "negative_binomial" and not may_repeat:
        raise ValueError(
            'likelihood="negative_binomial" needs a kind with a weight of 1, since the copies that '
            "a weight makes would pass for repeats. Lower one of group_weights."
        )
    if likelihood == "auto":
        is_bursty = structure.adapts and may_repeat and has_repeats(source, threads)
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


def findings_for(structure: Structure, source: Source, phases: Sequence[Phase]) -> Findings:
    if not (structure.adapts and any(phase.edits for phase in phases)):
        return Findings()
    signal, n_rows = (
        signal_by_kind(source, structure.kinds),
        _GROUPING_CELLS // max(128, *structure.widths),
    )
    sample = source.spread(n_rows, _GROUPING_ENTRIES) if structure.depth > 1 else None
    return Findings(signal, sample, None if signal is None else signal.most_topics > 1)
