"""A fit in progress. Each inference method is a subclass."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from typing import Any

from dpfm._data.sources import Source
from dpfm._draws import Draw
from dpfm._fit.chain import Chain
from dpfm._fit.kinds import signal_by_kind
from dpfm._fit.likelihood import with_likelihood
from dpfm._fit.schedule import SamplingSchedule
from dpfm._fit.signal import Signal
from dpfm._history import History
from dpfm._model import Structure
from dpfm._posterior import Posterior
from dpfm._settings import Settings
from dpfm._utils.limits import require_memory
from dpfm._utils.native import Array, stream_key, thread_count

# SVI that goes on from a Gibbs fit counts it as this many steps, and so starts with small ones.
_STEPS_LIKE_GIBBS = 1000
_SAMPLE_CELLS = 4_000_000  # of rows by topics
_SAMPLE_ENTRIES = 500_000


def chain_seeds(seed: int, n_chains: int) -> list[int]:
    return [stream_key(seed, "chain", index) for index in range(n_chains)]


def require_room(structure: Structure, n_chains: int, n_rows: int = 0, n_entries: int = 0) -> None:
    # A cell of Psi has a count (8 bytes) and a loading (4) per chain, and a summary (12).
    cells = sum(n_inputs * (width + 8) for n_inputs, width in structure.shapes)
    rows = (64 + 200 * structure.depth) * n_rows + 16 * n_entries
    require_memory(
        n_chains * (12 * cells + rows) + 12 * cells,
        f"Fitting layers={structure.widths} to {structure.n_features:,} columns",
        "Use fewer factors, columns or rows.",
    )


class Run(ABC):
    unit: str
    max_iter: int
    fingerprint: str  # of the data
    row_lengths: Array
    chains: Sequence[Chain]
    signal: Signal | None = None

    def __init__(self, settings: Settings, source: Source) -> None:
        self.settings, self.source = settings, source
        self.structure = settings.structure(source.columns.size, *source.side.blocks)
        require_room(self.structure, settings.n_chains)
        self.history = History.for_depth(self.structure.depth)
        self.iteration = 0

    @abstractmethod
    def plan(self, rolling: bool) -> SamplingSchedule: ...

    @abstractmethod
    def new_chains(self, seeds: list[int]) -> Sequence[Chain]: ...

    @abstractmethod
    def advance(self, iteration: int, threads: int) -> list[list[float]]:
        """Advance every chain, and return each one's part of its line of the history."""

    def prepare(self) -> None:
        """Wait for the next iteration's data. Unlike `step`, it may be interrupted."""

    def close(self) -> None:
        """Stop reading."""

    def start(self, schedule: SamplingSchedule, seed: int) -> None:
        self.schedule, self.seed = schedule, seed
        threads = thread_count(self.settings.n_jobs)
        self.structure = with_likelihood(self.structure, self.source, threads)
        self.chains = self.new_chains(chain_seeds(seed, self.settings.n_chains))
        self.follow(schedule)
        if schedule.merge_until and self.structure.adapts:
            self.signal = signal_by_kind(self.source, self.structure.kinds)
            n_rows = _SAMPLE_CELLS // max(128, *self.structure.widths)
            is_deep = self.structure.depth > 1
            sample = self.source.spread(n_rows, _SAMPLE_ENTRIES) if is_deep else None
            for chain in self.chains:
                chain.signal, chain.sample = self.signal, sample
        self.draws: list[deque[Draw]] = [deque(maxlen=schedule.n_draws) for _ in self.chains]

    def follow(self, schedule: SamplingSchedule) -> None:
        self.schedule = schedule
        for chain in self.chains:
            chain.schedule = schedule

    def step(self, threads: int, waited: float = 0) -> dict[str, float]:
        """Make one iteration, and return the first chain's line of the history."""
        started = time.perf_counter() - waited - self.history.seconds()
        lines = self.advance(self.iteration + 1, threads)
        self.iteration += 1
        if self.schedule.keeps(self.iteration):
            for draws, chain in zip(self.draws, self.chains, strict=True):
                draws.append(chain.draw())
        return self.history.add(self.iteration, time.perf_counter() - started, lines)

    def posterior(self) -> Posterior:
        """The draws so far; during burn-in, the current state stands in for them."""
        pairs = zip(self.draws, self.chains, strict=True)
        return Posterior(
            structure=self.structure,
            columns=self.source.columns,
            seed=self.seed,
            chains=[list(kept) or [chain.draw()] for kept, chain in pairs],
            history=self.history,
            n_iter=self.iteration,
            n_steps=self.iteration if self.unit == "step" else _STEPS_LIKE_GIBBS,
            burn_in=self.schedule.burn_in,
            n_rows=self.source.n_rows,
            row_lengths=self.row_lengths,
            has_structure=self.signal is None or self.signal.most_topics > 1,
        )

    def state(self) -> dict[str, Any]:
        """What a checkpoint holds beside the posterior."""
        chains = [chain.state() for chain in self.chains]
        return {"timetable": vars(self.schedule), "n_kept": len(self.draws[0]), "chains": chains}

    def restore(self, state: dict[str, Any], posterior: Posterior, threads: int) -> None:
        self.structure = posterior.structure
        self.start(SamplingSchedule(**state["timetable"]), posterior.seed)
        self.iteration, self.history = posterior.n_iter, posterior.history
        for index, chain in enumerate(self.chains):
            chain.restore(state["chains"][index], self.iteration, threads)
            self.draws[index].extend(posterior.chains[index][: state["n_kept"]])
