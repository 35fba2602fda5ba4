"""A fit in progress. Each inference method is a subclass."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any

from dpfm._fit import driver
from dpfm._fit.beginning import Beginner
from dpfm._fit.chain import Chain, Visit
from dpfm._fit.coherence import coherence
from dpfm._fit.phases import Phase, burn_in, locate
from dpfm._fit.plan import Plan, Workload
from dpfm._fit.privacy.guard import Guard
from dpfm._fit.privacy.messages import report_holders
from dpfm._fit.privacy.removal import Emptying
from dpfm._model.curation import UserEdits
from dpfm._model.draws import Draw, SparseLoadings
from dpfm._model.history import History
from dpfm._model.multipliers import Batches, multipliers_under
from dpfm._model.native import release_free_memory
from dpfm._model.posterior import Posterior
from dpfm._model.state import State
from dpfm._model.structure import is_active, with_tuples
from dpfm._rows.rows import Rows
from dpfm._rows.sources import Source
from dpfm._rows.suppliers import has_enough_texts
from dpfm._settings.checked import Settings
from dpfm._support.arrays import Array, stream_key
from dpfm._support.limits import require_memory

_GRADED_ENTRIES = 500_000  # non-zeros


def require_room(shape: Sequence[int], n_chains: int, n_rows: int = 0, n_entries: int = 0) -> None:
    """Refuse a fit that cannot fit in memory. ``shape`` has the inputs and each layer's width."""
    # A cell of Psi has a count (8 bytes) and a loading (4) per chain, and a summary (12).
    n_cells = sum(n_inputs * (width + 8) for n_inputs, width in pairwise(shape))
    row_bytes = (64 + 200 * len(shape[1:])) * n_rows + 2 * n_entries
    require_memory(
        n_chains * (12 * n_cells + row_bytes) + 12 * n_cells + 14 * n_entries,
        f"Fitting layers={tuple(shape[1:])} to {shape[0]:,} columns",
        "Use fewer factors, columns or rows.",
    )


class Run(ABC):
    """Chains that go through their phases, with their history and the draws that they store."""

    unit: str  # what the progress bar calls an iteration
    work: Workload
    row_lengths: Array  # quantiles
    chains: Sequence[Chain]

    def __init__(self, settings: Settings, source: Source) -> None:
        require_room((source.columns.size, *settings.layers), settings.n_chains or 1)
        self.settings = settings
        self.source = source
        self.columns = source.columns
        self.history = History.for_depth(len(settings.layers))
        self.iteration = 0
        self.edits = UserEdits()
        self.seconds_to_start = 0.0  # which the history counts with the first iteration
        self.holders: list[int] = []  # rows whose topics were given up, until that has been said
        self.coherence: Array | None = None
        self._emptyings: dict[int, Emptying] = {}  # by chain, once the run has finished

    @property
    @abstractmethod
    def n_steps(self) -> int:
        """The count of SVI's steps from which `partial_fit` would go on."""

    @abstractmethod
    def plan(self, may_stop_early: bool) -> Plan: ...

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
        """The iteration at which the run ends, as far as is known now."""
        if self.settings.max_iter:
            return self.settings.max_iter
        stops_by_itself = any(phase.longest for phase in self.phases)
        if stops_by_itself:
            return sum(phase.length for phase in self.phases)
        return max(self.work.most_iterations, 2 * (self.settings.burn_in or 0))

    def begin(
        self,
        keywords: Mapping[str, Array],
        threads: int,
        may_stop_early: bool = False,
        start: Posterior | None = None,
    ) -> None:
        """Start the chains, afresh or from a model's. ``keywords`` has such topics' columns."""
        began = time.perf_counter()
        beginner = Beginner(self.settings, self.source, self.work, threads, keywords, start)
        beginning = beginner.begin(self.plan(may_stop_early))
        self.holders = beginning.holders
        self.structure = beginning.structure
        self.seed = beginning.seed
        self.phases = beginning.plan.phases
        self.n_supported = beginning.n_supported
        self.size_scores = beginning.size_scores
        if start is not None:
            self.edits = start.edits
        self._make_chains(beginning.states)
        self.seconds_to_start = time.perf_counter() - began

    def go_on(
        self, posterior: Posterior, phases: list[Phase], states: list[State], n_kept: int
    ) -> None:
        """Take up where a model is, with chains in these states and the first of its draws."""
        self.structure = posterior.structure
        self.seed = posterior.seed
        self.phases = phases
        self.n_supported = posterior.n_supported
        self.size_scores = posterior.size_scores
        self.edits = posterior.edits
        self.iteration = posterior.n_iter
        self.history = replace(posterior.history)
        self._make_chains(states)
        for kept, draws in zip(self.draws, posterior.chains, strict=True):
            kept.extend(draws[:n_kept])

    def restore(self, tree: dict[str, Any], posterior: Posterior, threads: int) -> None:
        """Go on exactly from what `tree` and `posterior` gave."""
        phases = [Phase(**with_tuples(phase)) for phase in tree["phases"]]
        structure, saved_chains = posterior.structure, tree["chains"]
        if locate(phases, posterior.n_iter + 1).follows_start:
            beginner = Beginner(self.settings, self.source, self.work, threads)
            states, count = beginner.start_again(structure, posterior.seed, len(saved_chains))
            posterior = replace(posterior, n_supported=count.n_supported, size_scores=count.scores)
        else:
            states = [State.from_tree(saved["state"], structure) for saved in saved_chains]
        self.go_on(posterior, phases, states, tree["n_kept"])
        for chain, saved in zip(self.chains, saved_chains, strict=True):
            chain.restore(saved, threads)

    def _make_chains(self, states: list[State]) -> None:
        release_free_memory()
        seeds = [stream_key(self.seed, "chain", number) for number in range(len(states))]
        self.chains = self.new_chains(states, seeds)
        self.draws: list[deque[Draw]] = [deque(maxlen=self.phases[-1].n_draws) for _ in states]

    def advance(self, iteration: int, threads: int) -> None:
        """Make every chain's step."""
        driver.advance(self.chains, locate(self.phases, iteration), self.visit, self.edits, threads)

    def step(self, threads: int, waited: float = 0) -> dict[str, float]:
        """Make one iteration, and return the first chain's line of the history."""
        earlier_seconds = self.history.seconds() if self.iteration else self.seconds_to_start
        started = time.perf_counter() - waited - earlier_seconds
        self.advance(self.iteration + 1, threads)
        self.iteration += 1
        if locate(self.phases, self.iteration).is_kept:
            for draws, chain in zip(self.draws, self.chains, strict=True):
                draws.append(chain.draw())
        lines = [chain.summary() for chain in self.chains]
        return self.history.add(self.iteration, time.perf_counter() - started, lines)

    def finish(self, threads: int) -> None:
        """Make the last steps, which look at the rows and leave the chains as they are."""
        if self.settings.protects_rows(self.chains[0].state.n_rows):
            self._protect_rows(threads)
        if self.work.sees_all_rows:
            self.coherence = self._measure_coherence()

    def _measure_coherence(self) -> Array:
        """That of the first chain's topics, in rows that are free of batches."""
        rows = self.source.sample.head_of_entries(_GRADED_ENTRIES)
        row_batches, counts = self.source.annotations.batches, self.chains[0].state.batches
        if row_batches is not None and counts is not None:
            batches = row_batches.numbers[rows.numbers]
            rows = replace(rows, batches=batches, multipliers=counts.multipliers.T)
        topics = SparseLoadings.average([draw.loadings[0] for draw in self._draws_of(0)])
        return coherence(topics.counts(), rows.levelled())

    def _protect_rows(self, threads: int) -> None:
        """Deal with the topics that one supplier holds most of."""
        rows = self.source.annotations.attach(self.source.longest_rows)
        by_text = has_enough_texts(self.source.annotations.texts)
        is_shown = is_active(self.chains[0].state.sums[0])  # the loss of an idle topic is no news
        held_by_chain = []
        for number, chain in enumerate(self.chains):
            state = chain.state
            if state.batches is not None:
                rows = replace(rows, multipliers=state.batches.multipliers.T)
            guard = Guard(self.structure, rows, state.n_rows, by_text, self.source.copies, threads)
            held_by_chain.append(self.take_out_holders(number, guard))
        holders, self.holders = self.holders, []
        holders += [rows.numbers[0] for topic, rows in held_by_chain[0].items() if is_shown[topic]]
        self.report(holders)

    def take_out_holders(self, chain: int, guard: Guard) -> dict[int, Rows]:
        """Empty a chain's held topics in the posterior, and return each with its holder.

        The chain and its draws stay as they are, so that the fit can be resumed.
        """
        held = guard.held_topics(self._draws_of(chain))
        if held:
            edits = self.edits if chain == 0 else UserEdits()
            self._emptyings[chain] = Emptying(self.structure, held, edits)
        return held

    def report(self, holders: list[int]) -> None:
        """Say that these rows have held topics."""
        report_holders(holders, self.source)

    def _draws_of(self, chain: int) -> list[Draw]:
        """A chain's draws so far; during burn-in, its current state stands in for them."""
        draws = list(self.draws[chain]) or [self.chains[chain].draw()]
        if chain in self._emptyings:
            return self._emptyings[chain].applied(draws, self.chains[chain].state.n_rows)
        return draws

    def posterior(self) -> Posterior:
        """The model as it is now."""
        posterior = Posterior(
            structure=self.structure,
            columns=self.columns,
            seed=self.seed,
            chains=[self._draws_of(chain) for chain in range(len(self.chains))],
            history=self.history,
            n_iter=self.iteration,
            n_steps=self.n_steps,
            burn_in=burn_in(self.phases),
            n_rows=self.chains[0].state.n_rows,
            row_lengths=self.row_lengths,
            given_names=self.edits.given_names,
            n_supported=self.n_supported,
            size_scores=self.size_scores,
            coherence=self.coherence,
            curated=self.edits.curated,
        )
        posterior.batches = self.batches_of(posterior)
        return posterior

    def batches_of(self, posterior: Posterior) -> Batches | None:
        """What the model keeps of the rows' batches, if they have any."""
        row_batches, counts = self.source.annotations.batches, self.chains[0].state.batches
        if row_batches is None or counts is None:
            return None
        topics = posterior.mean_draw.all_topics()
        return row_batches.kept(multipliers_under(topics, counts, self.structure))

    def tree(self) -> dict[str, Any]:
        """What a checkpoint holds beside the posterior."""
        return {
            "phases": [asdict(phase) for phase in self.phases],
            "n_kept": len(self.draws[0]),
            "chains": [chain.tree() for chain in self.chains],
        }
