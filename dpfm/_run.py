"""A fit in progress: its chains, the draws kept so far, and its history."""

import time
from collections import deque
from collections.abc import Sequence
from typing import Any, Protocol

from dpfm._draws import Draw
from dpfm._history import History
from dpfm._model import Structure
from dpfm._native import Array
from dpfm._posterior import Posterior
from dpfm._timetable import Timetable


class Chain(Protocol):
    def step(self, iteration: int, threads: int) -> list[float]: ...
    def draw(self) -> Draw: ...
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any], iteration: int, threads: int) -> None: ...


class Run:
    def __init__(
        self,
        structure: Structure,
        timetable: Timetable,
        seed: int,
        chains: Sequence[Chain],
        row_lengths: Array,
        identity: dict[str, Any],
    ) -> None:
        self.structure = structure
        self.timetable = timetable
        self.seed = seed
        self.chains = chains
        self.row_lengths = row_lengths
        self.identity = identity  # what must be unchanged for a resume
        self.draws: list[deque[Draw]] = [deque(maxlen=timetable.n_draws) for _ in chains]
        self.history = History.for_depth(structure.depth)
        self.iteration = 0
        self.seconds = 0.0

    def step(self, threads: int) -> dict[str, float]:
        """Advance every chain once, and return the first one's line of the history."""
        iteration, records = self.iteration + 1, []
        for index, chain in enumerate(self.chains):
            started = time.perf_counter()
            line = chain.step(iteration, threads)
            if self.timetable.keeps(iteration):
                self.draws[index].append(chain.draw())
            self.seconds += time.perf_counter() - started
            records.append(self.history.append([iteration, index, self.seconds, *line]))
        self.iteration = iteration
        return records[0]

    def posterior(self) -> Posterior:
        """The draws so far; during burn-in, the current state stands in for them."""
        pairs = zip(self.draws, self.chains, strict=True)
        draws = [list(kept) or [chain.draw()] for kept, chain in pairs]
        return Posterior(
            self.structure, self.seed, draws, self.history, self.iteration, self.row_lengths
        )

    def state(self) -> dict[str, Any]:
        """What a checkpoint holds beside the posterior."""
        return {
            "identity": self.identity,
            "timetable": self.timetable,
            "n_kept": len(self.draws[0]),
            "seconds": self.seconds,
            "chains": [chain.state() for chain in self.chains],
        }

    def restore(self, state: dict[str, Any], posterior: Posterior, threads: int) -> None:
        self.iteration, self.history = posterior.n_iter, posterior.history
        self.seconds = state["seconds"]
        for index, chain in enumerate(self.chains):
            chain.restore(state["chains"][index], self.iteration, threads)
            self.draws[index].extend(posterior.chains[index][: state["n_kept"]])
