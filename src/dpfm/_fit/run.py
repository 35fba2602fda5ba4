"""A fit in progress. Each inference method is a subclass."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any

from dpfm._agreement import most_typical
from dpfm._curation import Curation
from dpfm._data.sources import Source
from dpfm._draws import Draw
from dpfm._fit import phases
from dpfm._fit.burn_in import samples, steps
from dpfm._fit.burn_in.findings import Findings
from dpfm._fit.burn_in.start import blank_state, states_of
from dpfm._fit.burn_in.survey import Survey, findings_for, structure_for, with_kernel
from dpfm._fit.chain import Chain, Visit
from dpfm._fit.phases import Phase
from dpfm._fit.plan import Workload, n_chains, plan
from dpfm._history import History
from dpfm._model import with_tuples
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
    findings = Findings()
    given_names: Sequence[Sequence[str | None]] = ()
    curated: Curation | None = None
    shown: int | None = None  # the chain that comes first in the posterior, once that is settled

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
    def visit(self, visits: list[Visit], threads: int) -> None:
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
        """Survey the rows, plan the phases, and make the chains, blank or from a model's draws."""
        settings, source, method = self.settings, self.source, self.work.method
        plan(settings, self.work, is_rolling)  # a mistake in the lengths is refused at once
        self.seed, survey = resolve_seed(settings.random_state), Survey(source, threads)
        self.structure = structure_for(settings, survey, method != "gibbs")
        if method != "stream":
            self.findings = findings_for(survey, self.structure, settings.merge_duplicates)
            self.structure = with_kernel(self.structure, self.findings)
            sizes = samples.sizes(self.findings, self.structure, source.n_rows, method == "gibbs")
            self.work = self.work._replace(deepness=self.findings.deepness, sizes=sizes)
        self.n_supported = self.findings.signal.n_topics if self.findings.signal else None
        size, stages, self.phases = plan(settings, self.work, is_rolling, start is not None)
        seeds = self._seeds(size)
        if start is not None:
            self.given_names, self.n_supported = start.given_names, start.n_supported
            self.curated, self.shown = start.curated, 0  # whose factors keep their numbers
            states = states_of(start, self.structure, source, size)
            states = samples.climbed_from(self.structure, self.findings, states, threads)
        elif method == "stream":
            states = [blank_state(self.structure, source.n_rows) for _ in seeds]
        else:
            states = samples.start_on(self.structure, self.findings, stages, seeds, threads)
            states = [samples.for_rows(own, source.n_rows) for own in states]
        self._start(states)

    def restore(self, tree: dict[str, Any], posterior: Posterior, threads: int) -> None:
        """Go on from what `tree` and `posterior` gave."""
        self.phases = [Phase(**with_tuples(own)) for own in tree["phases"]]
        self.seed = posterior.seed
        self.structure, self.given_names = posterior.structure, posterior.given_names
        self.iteration, self.history = posterior.n_iter, replace(posterior.history)
        self.n_supported, self.curated = posterior.n_supported, posterior.curated
        if self.work.method != "stream" and self.iteration < phases.burn_in(self.phases):
            survey = Survey(self.source, threads)
            self.findings = findings_for(survey, self.structure, self.settings.merge_duplicates)
        self._start([State.from_tree(own["state"], self.structure) for own in tree["chains"]])
        self.shown = tree.get("shown")
        for at, draws in enumerate(self._swapped(posterior.chains)):
            self.chains[at].restore(tree["chains"][at], threads)
            self.draws[at].extend(draws[: tree["n_kept"]])

    def _seeds(self, size: int) -> list[int]:
        return [stream_key(self.seed, "chain", index) for index in range(size)]

    def _start(self, states: list[State]) -> None:
        self.chains = self.new_chains(states, self._seeds(len(states)))
        self.draws: list[deque[Draw]] = [deque(maxlen=self.phases[-1].n_draws) for _ in states]

    def advance(self, iteration: int, threads: int) -> None:
        """Make every chain's step, as the iteration's phase has it."""
        place = phases.locate(self.phases, iteration)
        self.visit([steps.visit_at(place, chain) for chain in self.chains], threads)
        steps.conclude(place, self.chains, self.findings, threads)

    def step(self, threads: int, waited: float = 0) -> dict[str, float]:
        """Make one iteration, and return the first chain's line of the history."""
        started = time.perf_counter() - waited - self.history.seconds()
        self.advance(self.iteration + 1, threads)
        self.iteration, self._posterior = self.iteration + 1, None
        if phases.locate(self.phases, self.iteration).is_kept:
            for draws, chain in zip(self.draws, self.chains, strict=True):
                draws.append(chain.draw())
        lines = [chain.summary() for chain in self.chains]
        return self.history.add(self.iteration, time.perf_counter() - started, lines)

    def choose_shown(self) -> None:
        """Factors that a user has named on the way keep their numbers, and so their chain."""
        chains = self.posterior().chains
        n_names = sum(name is not None for names in self.given_names for name in names)
        if self.shown is None and len(chains) > 1 and n_names == len(self.structure.named):
            self.shown, self._posterior = most_typical(chains), None

    def _swapped(self, chains: list[list[Draw]]) -> list[list[Draw]]:
        chains, shown = list(chains), self.shown or 0
        chains[0], chains[shown] = chains[shown], chains[0]
        return chains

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
            chains=self._swapped([list(kept) or [chain.draw()] for kept, chain in pairs]),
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
        return self.chains[self.shown or 0].mean_multipliers()[: len(self.columns.batches)].copy()

    def tree(self) -> dict[str, Any]:
        """What a checkpoint holds beside the posterior."""
        chains, listed = [own.tree() for own in self.chains], list(map(asdict, self.phases))
        return {
            "phases": listed,
            "n_kept": len(self.draws[0]),
            "chains": chains,
            "shown": self.shown,
        }
