"""A fit in progress. Each inference method is a subclass."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any

from dpfm._data.sources import Source
from dpfm._draws import Draw
from dpfm._fit import phases
from dpfm._fit.burn_in import steps, survey
from dpfm._fit.burn_in.pruning import Findings
from dpfm._fit.burn_in.start import blank_state, states_of
from dpfm._fit.chain import Chain, Visit
from dpfm._fit.phases import Phase
from dpfm._fit.plan import Workload, plan
from dpfm._history import History
from dpfm._posterior import Posterior
from dpfm._settings import Settings, resolve_seed
from dpfm._state import State
from dpfm._utils.limits import require_memory
from dpfm._utils.native import Array, stream_key


def require_room(shape: Sequence[int], n_chains: int, n_rows: int = 0, n_entries: int = 0) -> None:
    """``shape`` has the number of inputs, and then each layer's width."""
    # A cell of Psi has a count (8 bytes) and a loading (4) per chain, and a summary (12).
    cells = sum(n_inputs * (width + 8) for n_inputs, width in pairwise(shape))
    rows = (64 + 200 * len(shape[1:])) * n_rows + 16 * n_entries
    require_memory(
        n_chains * (12 * cells + rows) + 12 * cells,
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

    def __init__(self, settings: Settings, source: Source) -> None:
        require_room((source.columns.size, *settings.layers), settings.n_chains)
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
        self.phases = plan(settings, self.work, is_rolling, is_started=start is not None)
        self.seed = resolve_seed(settings.random_state)
        self.structure = survey.structure_for(settings, source, method != "gibbs", threads)
        if method != "stream":
            self.findings = survey.findings_for(self.structure, source, self.phases)
        if start is None:
            self._start(
                [blank_state(self.structure, source.n_rows) for _ in range(settings.n_chains)]
            )
        else:
            self.given_names = start.given_names
            self._start(states_of(start, self.structure, source, settings.n_chains))

    def restore(self, tree: dict[str, Any], posterior: Posterior, threads: int) -> None:
        """Go on from what `tree` and `posterior` gave."""
        self.phases, self.seed = [Phase(**own) for own in tree["phases"]], posterior.seed
        self.structure, self.given_names = posterior.structure, posterior.given_names
        self.iteration, self.history = posterior.n_iter, replace(posterior.history)
        if self.work.method != "stream":
            self.findings = survey.findings_for(self.structure, self.source, self.phases)
        self._start([State.from_tree(own["state"], self.structure) for own in tree["chains"]])
        for at, chain in enumerate(self.chains):
            chain.restore(tree["chains"][at], threads)
            self.draws[at].extend(posterior.chains[at][: tree["n_kept"]])

    def _start(self, states: list[State]) -> None:
        seeds = [stream_key(self.seed, "chain", index) for index in range(len(states))]
        self.chains = self.new_chains(states, seeds)
        self.draws: list[deque[Draw]] = [deque(maxlen=self.phases[-1].n_draws) for _ in states]

    def advance(self, iteration: int, threads: int) -> None:
        """Make every chain's step, as the iteration's phase has it."""
        place = phases.locate(self.phases, iteration)
        self.visit([steps.visit_at(place, chain) for chain in self.chains], threads)
        for chain in self.chains:
            steps.conclude(place, chain, self.findings, threads)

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
            has_structure=self.findings.has_structure,
        )

    def tree(self) -> dict[str, Any]:
        """What a checkpoint holds beside the posterior."""
        chains, listed = [own.tree() for own in self.chains], list(map(asdict, self.phases))
        return {"phases": listed, "n_kept": len(self.draws[0]), "chains": chains}
