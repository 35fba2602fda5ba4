"""A fit in progress: its method, the draws kept so far, and its history."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from typing import Any, Protocol

from dpfm._data.sources import Source
from dpfm._draws import Draw
from dpfm._history import History
from dpfm._model import Structure
from dpfm._posterior import Posterior
from dpfm._timetable import Timetable
from dpfm._utils.native import Array

# SVI that goes on from a Gibbs fit counts it as this many steps, and so starts with small ones.
_STEPS_LIKE_GIBBS = 1000


class Chain(Protocol):
    def draw(self) -> Draw: ...
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any], iteration: int, threads: int) -> None: ...


class Method(ABC):
    """An inference method, bound to its data and settings."""

    structure: Structure
    source: Source
    max_iter: int
    n_rows: int
    fingerprint: str
    unit: str
    chains: Sequence[Chain]

    @abstractmethod
    def plan(self, rolling: bool) -> Timetable: ...

    @abstractmethod
    def start(self, timetable: Timetable, seed: int) -> None: ...

    @abstractmethod
    def step(self, iteration: int, threads: int) -> list[list[float]]:
        """Advance every chain, and return each one's part of its line of the history."""

    @abstractmethod
    def row_lengths(self) -> Array: ...

    def prepare(self) -> None:
        """Wait for the next iteration's data. Unlike `step`, it may be interrupted."""

    def state(self) -> dict[str, Any]:
        """What a resume needs beside the chains' own states."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""

    def close(self) -> None:
        """Stop reading."""


class Run:
    def __init__(
        self, method: Method, timetable: Timetable, seed: int, identity: dict[str, Any]
    ) -> None:
        method.start(timetable, seed)
        self.method = method
        self.timetable = timetable
        self.seed = seed
        self.identity = identity  # what must be unchanged for a resume
        self.draws: list[deque[Draw]] = [deque(maxlen=timetable.n_draws) for _ in method.chains]
        self.history = History.for_depth(method.structure.depth)
        self.iteration = 0

    def step(self, threads: int, waited: float) -> dict[str, float]:
        """Make one iteration, and return the first chain's line of the history."""
        started = time.perf_counter() - waited - self.history.seconds()
        lines = self.method.step(self.iteration + 1, threads)
        self.iteration += 1
        if self.timetable.keeps(self.iteration):
            for draws, chain in zip(self.draws, self.method.chains, strict=True):
                draws.append(chain.draw())
        seconds = time.perf_counter() - started
        records = [
            self.history.append([self.iteration, index, seconds, *line])
            for index, line in enumerate(lines)
        ]
        return records[0]

    def posterior(self) -> Posterior:
        """The draws so far; during burn-in, the current state stands in for them."""
        method = self.method
        pairs = zip(self.draws, method.chains, strict=True)
        return Posterior(
            structure=method.structure,
            seed=self.seed,
            chains=[list(kept) or [chain.draw()] for kept, chain in pairs],
            history=self.history,
            n_iter=self.iteration,
            n_steps=self.iteration if method.unit == "step" else _STEPS_LIKE_GIBBS,
            burn_in=self.timetable.burn_in,
            n_rows=method.n_rows,
            row_lengths=method.row_lengths(),
        )

    def state(self) -> dict[str, Any]:
        """What a checkpoint holds beside the posterior."""
        return {
            "identity": self.identity,
            "timetable": self.timetable,
            "n_kept": len(self.draws[0]),
            "method": self.method.state(),
            "chains": [chain.state() for chain in self.method.chains],
        }

    def restore(self, state: dict[str, Any], posterior: Posterior, threads: int) -> None:
        self.iteration, self.history = posterior.n_iter, posterior.history
        self.method.restore(state["method"])
        for index, chain in enumerate(self.method.chains):
            chain.restore(state["chains"][index], self.iteration, threads)
            self.draws[index].extend(posterior.chains[index][: state["n_kept"]])
