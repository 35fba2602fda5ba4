"""All that comes before a fit's first iteration: the survey, the plan and the chains' starts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dpfm._fit.plan import Plan, Workload
from dpfm._fit.privacy.messages import report_thinning
from dpfm._fit.privacy.weighing import Thinner
from dpfm._fit.start.chains import ChainStarter, Needs
from dpfm._fit.start.states import states_of
from dpfm._fit.start.weights import usual_length
from dpfm._fit.survey.counting import Count, count_first_part, count_topics
from dpfm._fit.survey.samples import Survey
from dpfm._fit.survey.structure import structure_for
from dpfm._model.draws import Draw
from dpfm._model.posterior import Posterior
from dpfm._model.size_scores import SizeScores
from dpfm._model.state import State
from dpfm._model.structure import Structure
from dpfm._rows.sources import Source
from dpfm._settings.checked import Settings, resolve_seed
from dpfm._support.arrays import Array

_NOTABLE_THINNING = 0.1  # of the sample's tokens


class Beginning(NamedTuple):
    """What the chains of a new fit begin with."""

    structure: Structure
    seed: int
    plan: Plan
    states: list[State]
    n_supported: int | None  # the topics that the rows show, if they were counted
    size_scores: SizeScores | None
    holders: list[int]  # rows whose topics the start has given up


@dataclass
class Beginner:
    """The maker of a fit's `Beginning`."""

    settings: Settings
    source: Source
    work: Workload
    threads: int
    keywords: Mapping[str, Array] = field(default_factory=dict)  # each such topic's columns
    start: Posterior | None = None  # a model whose chains go on

    def begin(self, plan: Plan) -> Beginning:
        seed = resolve_seed(self.settings.random_state)
        survey = Survey(self.source, self.threads)
        structure = structure_for(self.settings, survey, self.keywords, self.work.draws_counts)
        earlier = []
        if self.start is not None:
            earlier = states_of(self.start, structure, self.source)[: plan.n_chains]
        count = self._count(survey, structure) if len(earlier) < plan.n_chains else Count()
        states, holders = self._first_states(survey, structure, seed, count, earlier, plan.n_chains)
        structure = structure.with_kernel_for(int(states[0].alive[0].sum()))
        if self.start is None:
            plan = plan.merging(self._uncounted_layers(structure, count))
            n_supported, size_scores = count.n_supported, count.scores
        else:  # its factors keep their numbers, so none is merged
            n_supported, size_scores = self.start.n_supported, self.start.size_scores
        return Beginning(structure, seed, plan, states, n_supported, size_scores, holders)

    def start_again(
        self, structure: Structure, seed: int, n_chains: int
    ) -> tuple[list[State], Count]:
        """New first states for a fit that has its structure, and the topics that the rows show."""
        survey = Survey(self.source, self.threads)
        count = self._count(survey, structure)
        states, _ = self._first_states(survey, structure, seed, count, [], n_chains)
        return states, count

    def _may_count(self, structure: Structure) -> bool:
        return self.settings.merge_duplicates and structure.adapts

    def _chooses_sizes(self, structure: Structure) -> bool:
        """Whether the rows decide how many factors are kept."""
        return self._may_count(structure) and self.work.sees_all_rows

    def _count(self, survey: Survey, structure: Structure) -> Count:
        if not self._may_count(structure):
            return Count()
        if self.work.sees_all_rows:
            return count_topics(survey, structure)
        return count_first_part(survey, structure)

    def _uncounted_layers(self, structure: Structure, count: Count) -> tuple[int, ...]:
        """The layers that keep all their factors, and so may have copies."""
        if not self._chooses_sizes(structure):
            return tuple(range(structure.depth))
        return (0,) if count.n_kept is None else ()

    def _first_states(
        self,
        survey: Survey,
        structure: Structure,
        seed: int,
        count: Count,
        earlier: list[State],
        n_chains: int,
    ) -> tuple[list[State], list[int]]:
        """The chains' states, and the rows whose topics were given up.

        Any rows that need it are thinned, and the chains start again if that changes much.
        """
        source = self.source
        source.annotations = replace(source.annotations, thinning=None)
        protects = self.settings.protects_rows(source.n_rows)
        copies = source.copies if protects else None
        needs = Needs(count.n_kept, self._chooses_sizes(structure), protects, copies)
        starter = ChainStarter(structure, source.annotations.attach(survey.sample), needs, seed)
        states = starter.states(earlier, n_chains, count.directions, self.threads)
        if protects:
            self._thinner(starter).thin(
                source, partial(Draw.of, states[0], structure), self.threads
            )
        if source.annotations.thinning is not None:
            report_thinning(source)
            rows = source.annotations.attach(survey.sample)
            if rows.matrix.sum() < (1 - _NOTABLE_THINNING) * starter.rows.matrix.sum():
                starter = ChainStarter(structure, rows, needs, seed)
                states = starter.states(earlier, n_chains, count.directions, self.threads)
        return [state.for_rows(source.n_rows) for state in states], starter.holders.tolist()

    def _thinner(self, starter: ChainStarter) -> Thinner:
        """With the sizes that the first chain's start has found, as the whole corpus has them."""
        structure, sample, by_text = starter.structure, starter.rows, starter.by_text
        row_lengths = sample.matrix[:, : structure.n_features].sum(axis=1)
        usual_row_length = usual_length(row_lengths)
        scale = self.source.n_rows / sample.size
        usual = usual_row_length
        if by_text:  # of which the sample has only some passages
            usual = scale * usual_length(np.bincount(starter.suppliers, row_lengths))
        return Thinner(structure, scale * starter.ordinary_sizes, usual, usual_row_length, by_text)
