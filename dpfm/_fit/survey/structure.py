"""The structure of a fit: what the settings leave to the data."""

from collections.abc import Mapping
from dataclasses import replace

from dpfm._fit.survey.keywords import keyword_priors
from dpfm._fit.survey.kinds import data_blocks
from dpfm._fit.survey.known import known_priors
from dpfm._fit.survey.likelihood import has_repeats
from dpfm._fit.survey.samples import TEST_SAMPLE, Survey
from dpfm._model.prior import TopicPrior
from dpfm._model.structure import Block, Structure
from dpfm._rows.rows import Rows
from dpfm._settings.checked import Settings
from dpfm._settings.checks import is_anothers_name
from dpfm._support.arrays import Array


def structure_for(
    settings: Settings, survey: Survey, keywords: Mapping[str, Array], draws_counts: bool
) -> Structure:
    """Settle the blocks, their likelihoods and the topics' priors.

    ``keywords`` has the columns of each topic of that setting.
    """
    source = survey.source
    sample = survey.sample.head_of_entries(TEST_SAMPLE)
    blocks = data_blocks(source.columns, sample.matrix, dict(settings.group_weights or ()))
    blocks += [further.block for further in source.annotations.further_tokens]
    structure = settings.structure(blocks, draws_counts)
    priors = _priors(settings, survey, keywords, sample, structure)
    if _expects_repeats(settings, survey, structure):
        blocks = [_with_repeats(block) for block in blocks]
    return replace(structure, blocks=tuple(blocks), priors=tuple(priors))


def _priors(
    settings: Settings,
    survey: Survey,
    keywords: Mapping[str, Array],
    sample: Rows,
    structure: Structure,
) -> list[TopicPrior]:
    """The known topics' priors, and then those of the keywords' topics."""
    source = survey.source
    priors = []
    if settings.fixed_topics is not None:
        priors += known_priors(settings.fixed_topics, source.columns, sample.matrix, structure)
    if keywords:
        _require_room_after(priors, list(keywords), structure.widths[0])
        levelled = survey.levelled(sample, structure)
        priors += keyword_priors(
            keywords, settings.keyword_weight, levelled, structure, source.n_rows
        )
    return priors


def _require_room_after(known: list[TopicPrior], names: list[str], width: int) -> None:
    """Check that topics with these names can follow the known ones."""
    if len(known) + len(names) > width:
        raise ValueError(
            f"fixed_topics and keywords have {len(known) + len(names)} topics, but the first layer "
            f"has room for {width}. Widen it with layers=."
        )
    known_names = [prior.name for prior in known]
    for topic, name in enumerate(names, start=len(known)):
        if name in known_names or is_anothers_name(name, topic):
            raise ValueError(f"keywords cannot call a topic {name!r}, which is another's name.")


def _expects_repeats(settings: Settings, survey: Survey, structure: Structure) -> bool:
    """Whether the likelihood is the negative binomial."""
    may_repeat = any(block.weight == 1 for block in structure.data_blocks)
    if settings.likelihood == "auto":
        if not structure.adapts or not may_repeat:
            return False
        return has_repeats(survey.distinct.matrix, survey.threads)
    if settings.likelihood == "negative_binomial" and not may_repeat:
        raise ValueError(
            'likelihood="negative_binomial" needs a kind with a weight of 1, since the copies that '
            "a weight makes would pass for repeats. Lower one of group_weights."
        )
    return settings.likelihood == "negative_binomial"


def _with_repeats(block: Block) -> Block:
    """The block with repeats, unless it has a weight, whose copies would pass for repeats."""
    if not block.is_data or block.weight > 1:
        return block
    is_whole = block.likelihood == "poisson"
    return replace(block, likelihood="negative_binomial" if is_whole else "dirichlet_multinomial")
