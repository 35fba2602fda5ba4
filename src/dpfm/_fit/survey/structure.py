"""The structure of a fit: what the settings leave to the data."""

from dataclasses import replace

import numpy as np

from dpfm._data.sources import first_rows
from dpfm._fit.survey.keywords import with_keywords
from dpfm._fit.survey.kinds import find_kinds
from dpfm._fit.survey.known import with_known
from dpfm._fit.survey.likelihood import has_repeats
from dpfm._fit.survey.samples import TEST_SAMPLE, Survey
from dpfm._model import Block, Structure
from dpfm._settings import Settings


def structure_for(settings: Settings, survey: Survey, is_variational: bool) -> Structure:
    """Settle what the settings leave to the data: the blocks, their pulls and their likelihoods."""
    source, sample = survey.source, first_rows(survey.sample.matrix, TEST_SAMPLE)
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
