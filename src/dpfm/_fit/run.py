"""A fit in progress. Each inference method is a subclass."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any

from dpfm._curation import Curation
from dpfm._data.sources import Source
from dpfm._draws import Draw
from dpfm._fit import phases
from dpfm._fit.chain import Chain, Visit
from dpfm._fit.phases import Phase
from dpfm._fit.plan import Workload, n_chains, plan
from dpfm._fit.pruning import prune
from dpfm._fit.start.chains import ChainStarter
from dpfm._fit.start.states import for_rows, states_of
from dpfm._fit.survey.counting import Count, count_topics
from dpfm._fit.survey.samples import Survey
from dpfm._fit.survey.structure import structure_for
from dpfm._history import History
from dpfm._model import with_tuples
from dpfm._native import release_free_memory
from dpfm._posterior import Posterior
from dpfm._settings import Settings, resolve_seed
from dpfm._state import State
from dpfm._utils.limits import require_memory
from dpfm._utils.native import Array, stream_key


def require_room(shape: Sequence[int], n_chains: int, n_rows: int = 0, n_entries: int = 0) -> None:
    """``shape`` has the number of inputs, and then each layer's width."""
    # A cell of Psi has a count (8 bytes) and a loading (4) per chain, and a summary (12).
    cells = sum(n_inputs * (width + 8) for n_inputs, width in pairwise(shape))
    rows = (64 + 200 * len(shape[1:])) * n_rows + 2 * n_entries
    require_memory(
        n_chains * (12 * cells + rows) + 12 * cells + 14 * n_entries,
        f"Fitting layers={tuple(shape[1:])} to {shape[0]:,} columns",
        "Use fewer factors, columns or rows.",
    )


class Run(ABC):
    unit: str
    work: Workload
    row_lengths: Array
    chains: Sequence[Chain]
    given_names: Sequence[Sequence[str | None]] = ()
    curated: Curation | None = None
    seconds_to_start = 0.0  # which the history counts with the first iteration

    def __init__(self, settings: Settings, source: Source) -> None:
        require_room((source.columns.size, *settings.layers), n_chains(settings))
        self.settings, self.source, self.columns = settings, source, source.columns
        self.history, self.iteration = History.for_depth(len(settings.layers)), 0
        self._posterior: Posterior | None = None

    @property
    @abstractmethod
    def n_steps(self) -> int:
        """The count of SVI's steps from which `partial_fit` would go on."""

    @abstractmethod
    def fingerprints(self) -> dict[str, str]:
        """What tells its corpus from another, in a checkpoint."""

    @abstractmethod
    def new_chains(self, states: list[State], seeds: list[int]) -> Sequence[Chain]: ...

    @abstractmethod
    def visit(self, visit: Visit, threads: int) -> None:
        """Make the first half of each chain's step."""

    def prepare(self) -> None:
        """Wait for the next iteration's data. Unlike `step`, it may be interrupted."""

    def close(self) -> None:
        """Stop reading."""

    @property
    def max_iter(self) -> int:
        if self.settings.max_iter:
            return self.settings.max_iter
        planned = sum(phase.length for phase in self.phases)
        stops_by_itself = any(phase.longest for phase in self.phases)
        return planned if stops_by_itself else max(self.work.most, 2 * (self.settings.burn_in or 0))

    def begin(self, threads: int, is_rolling: bool = False, start: Posterior | None = None) -> None:
        """Survey the rows, plan the phases, and start the chains, afresh or from a model's."""
        settings, source, began = self.settings, self.source, time.perf_counter()
        size = plan(settings, self.work, is_rolling).n_chains  # a bad length is refused at once
        self.seed, survey = resolve_seed(settings.random_state), Survey(source, threads)
        self.structure = structure_for(settings, survey, self.work.method != "gibbs")
        earlier = [] if start is None else states_of(start, self.structure, source)[:size]
        count = self._count(survey) if len(earlier) < size else Count()
        merged_layers: list[int] = []
        if start is None:
            self.n_supported = count.n_supported
            if count.n_kept is None:
                merged_layers.append(0)
            if not self._chooses_sizes():
                merged_layers.extend(range(1, self.structure.depth))
        else:  # whose factors keep their numbers, so none is merged
            self.given_names, self.curated = start.given_names, start.curated
            self.n_supported = start.n_supported
        self.phases = plan(settings, self.work, is_rolling, tuple(merged_layers)).phases
        states = self._first_states(survey, count, earlier, size)
        self.structure = self.structure.with_kernel_for(int(states[0].alive[0].sum()))
        del survey  # to make room for the chains' rows
        self._start(states)
        self.seconds_to_start = time.perf_counter() - began

    def _chooses_sizes(self) -> bool:
        """Whether the rows decide how many factors are kept. A stream never sees them all."""
        is_allowed = self.settings.merge_duplicates and self.structure.adapts
        return is_allowed and self.work.method != "stream"

    def _count(self, survey: Survey) -> Count:
        return count_topics(survey, self.structure) if self._chooses_sizes() else Count()

    def _first_states(
        self, survey: Survey, count: Count, earlier: list[State], n_chains: int
    ) -> list[State]:
        """The first chains go on from the ``earlier`` states, and the others start afresh."""
        source, threads = self.source, survey.threads
        sample, sizes = source.side.join(survey.sample), (count.n_kept, self._chooses_sizes())
        starter = ChainStarter(self.structure, sample, source.texts, *sizes, self.seed)
        states = [starter.continued(chain, state, threads) for chain, state in enumerate(earlier)]
        if others := range(len(earlier), n_chains):
            states.extend(starter.fresh(others, count.directions, threads))
        return [for_rows(state, source.n_rows) for state in states]

    def restore(self, tree: dict[str, Any], posterior: Posterior, threads: int) -> None:
        """Go on from what `tree` and `posterior` gave."""
        self.phases = [Phase(**with_tuples(own)) for own in tree["phases"]]
        self.seed = posterior.seed
        self.structure, self.given_names = posterior.structure, posterior.given_names
        self.iteration, self.history = posterior.n_iter, replace(posterior.history)
        self.n_supported, self.curated = posterior.n_supported, posterior.curated
        if phases.locate(self.phases, self.iteration + 1).follows_start:
            survey = Survey(self.source, threads)
            count = self._count(survey)
            self.n_supported = count.n_supported
            states = self._first_states(survey, count, [], len(tree["chains"]))
        else:
            states = [State.from_tree(own["state"], self.structure) for own in tree["chains"]]
        self._start(states)
        for at, draws in enumerate(posterior.chains):
            self.chains[at].restore(tree["chains"][at], threads)
            self.draws[at].extend(draws[: tree["n_kept"]])

    def _seeds(self, size: int) -> list[int]:
        return [stream_key(self.seed, "chain", index) for index in range(size)]

    def _start(self, states: list[State]) -> None:
        release_free_memory()
        self.chains = self.new_chains(states, self._seeds(len(states)))
        self.draws: list[deque[Draw]] = [deque(maxlen=self.phases[-1].n_draws) for _ in states]

    def advance(self, iteration: int, threads: int) -> None:
        """Make every chain's step, as the iteration's phase has it."""
        place = phases.locate(self.phases, iteration)
        self.visit(Visit(iteration, place.follows_start), threads)
        for chain in self.chains:
            if place.is_edited:
                chain.follow(prune(chain, place.phase.merged_layers), threads)
            chain.update(iteration, threads)

    def step(self, threads: int, waited: float = 0) -> dict[str, float]:
        """Make one iteration, and return the first chain's line of the history."""
        before = self.history.seconds() if self.iteration else self.seconds_to_start
        started = time.perf_counter() - waited - before
        self.advance(self.iteration + 1, threads)
        self.iteration, self._posterior = self.iteration + 1, None
        if phases.locate(self.phases, self.iteration).is_kept:
            for draws, chain in zip(self.draws, self.chains, strict=True):
                draws.append(chain.draw())
        lines = [chain.summary() for chain in self.chains]
        return self.history.add(self.iteration, time.perf_counter() - started, lines)

    def posterior(self) -> Posterior:
        if self._posterior is None or self._posterior.given_names is not self.given_names:
            self._posterior = self._new_posterior()
            self.given_names = self._posterior.given_names
        return self._posterior

    def _new_posterior(self) -> Posterior:
        """The draws so far; during burn-in, the current state stands in for them."""
        pairs = zip(self.draws, self.chains, strict=True)
        return Posterior(
            structure=self.structure,
            columns=self.columns,
            seed=self.seed,
            chains=[list(kept) or [chain.draw()] for kept, chain in pairs],
            history=self.history,
            n_iter=self.iteration,
            n_steps=self.n_steps,
            burn_in=phases.burn_in(self.phases),
            n_rows=self.chains[0].state.n_rows,
            row_lengths=self.row_lengths,
            given_names=self.given_names,
            n_supported=self.n_supported,
            multipliers=self._saved_multipliers(),
            curated=self.curated,
        )

    def _saved_multipliers(self) -> Array | None:
        if self.columns.batches is None:
            return None
        return self.chains[0].mean_multipliers()[: len(self.columns.batches)].copy()

    def tree(self) -> dict[str, Any]:
        """What a checkpoint holds beside the posterior."""
        chains, listed = [own.tree() for own in self.chains], list(map(asdict, self.phases))
        return {
            "phases": listed,
            "n_kept": len(self.draws[0]),
            "chains": chains,
        }
