"""All that comes before a fit's first iteration: the survey, the plan and the chains' starts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from dpfm._fit.plan import Plan, Workload
from dpfm._fit.start.chains import ChainStarter
from dpfm._fit.start.states import states_of
from dpfm._fit.survey.counting import Count, count_topics
from dpfm._fit.survey.samples import Survey
from dpfm._fit.survey.structure import structure_for
from dpfm._model.posterior import Posterior
from dpfm._model.size_scores import SizeScores
from dpfm._model.state import State
from dpfm._model.structure import Structure
from dpfm._rows.sources import Source
from dpfm._settings.checked import Settings, resolve_seed
from dpfm._support.arrays import Array


class Beginning(NamedTuple):
    """What the chains of a new fit begin with."""

    structure: Structure
    seed: int
    plan: Plan
    states: list[State]
    n_supported: int | None  # the topics that the rows show, if they were counted
    size_scores: SizeScores | None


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
        states = self._first_states(survey, structure, seed, count, earlier, plan.n_chains)
        structure = structure.with_kernel_for(int(states[0].alive[0].sum()))
        if self.start is not None:  # whose factors keep their numbers, so none is merged
            return Beginning(
                structure, seed, plan, states, self.start.n_supported, self.start.size_scores
            )
        plan = plan.merging(self._uncounted_layers(structure, count))
        return Beginning(structure, seed, plan, states, count.n_supported, count.scores)

    def start_again(
        self, structure: Structure, seed: int, n_chains: int
    ) -> tuple[list[State], Count]:
        """New first states for a fit that has its structure, and the topics that the rows show."""
        survey = Survey(self.source, self.threads)
        count = self._count(survey, structure)
        return self._first_states(survey, structure, seed, count, [], n_chains), count

    def _chooses_sizes(self, structure: Structure) -> bool:
        """Whether the rows decide how many factors are kept."""
        return self.settings.merge_duplicates and structure.adapts and self.work.sees_all_rows

    def _count(self, survey: Survey, structure: Structure) -> Count:
        return count_topics(survey, structure) if self._chooses_sizes(structure) else Count()

    def _uncounted_layers(self, structure: Structure, count: Count) -> tuple[int, ...]:
        """The layers that start with all their factors, and so may have copies."""
        layers = []
        if count.n_kept is None:
            layers.append(0)
        if not self._chooses_sizes(structure):
            layers.extend(range(1, structure.depth))
        return tuple(layers)

    def _first_states(
        self,
        survey: Survey,
        structure: Structure,
        seed: int,
        count: Count,
        earlier: list[State],
        n_chains: int,
    ) -> list[State]:
        """The first chains go on from the ``earlier`` states, and the others start afresh."""
        rows = self.source.annotations.attach(survey.sample)
        starter = ChainStarter(structure, rows, count.n_kept, self._chooses_sizes(structure), seed)
        states = [
            starter.continued(chain, state, self.threads) for chain, state in enumerate(earlier)
        ]
        if len(earlier) < n_chains:
            states += starter.fresh(range(len(earlier), n_chains), count.directions, self.threads)
        return [state.for_rows(self.source.n_rows) for state in states]
