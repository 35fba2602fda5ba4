"""The SVI run that `partial_fit` drives: it is handed its corpus one part at a time."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from dpfm._fit.phases import Phase, locate
from dpfm._fit.plan import Plan, Workload, stream_plan, stream_sampling
from dpfm._fit.privacy.guard import Guard
from dpfm._fit.privacy.messages import report_later_parts
from dpfm._fit.privacy.removal import Subtraction
from dpfm._fit.privacy.weighing import Thinner
from dpfm._fit.start.levels import with_multipliers
from dpfm._fit.svi import Svi
from dpfm._fit.svi_chain import SviChain
from dpfm._model.multipliers import (
    Batches,
    mean_topics,
    multipliers_under,
    with_batches,
    without_batches,
)
from dpfm._model.posterior import Posterior
from dpfm._model.structure import Sum, is_active
from dpfm._rows.rows import Rows
from dpfm._rows.sources import InMemory
from dpfm._settings.arguments import MAX_ROWS
from dpfm._settings.checked import Settings
from dpfm._support.arrays import Array, stream_key
from dpfm._support.checks import whole_number

# It is shown the chains, and the rows that they are about to learn from.
Watcher = Callable[[Sequence[SviChain], Rows], None]


class Stream(Svi):
    """Between calls it holds no rows, and its chains are free of batches.

    Their counts by batch would show the rows of a small batch, and would fade for one that has not
    come for a while. So only the multipliers are kept, and each call deals the counts out anew.
    """

    source: InMemory
    watch: Watcher | None = None
    has_reported = False

    def __init__(self, settings: Settings, source: InMemory) -> None:
        super().__init__(settings, source)
        self.work = Workload(sees_all_rows=False)
        self.n_rows = 0  # of the corpus
        self.kept_batches: Batches | None = None
        self.waiting: deque[Array] = deque()  # the rows of each minibatch that is still to come

    @classmethod
    def new(
        cls, settings: Settings, source: InMemory, keywords: Mapping[str, Array], threads: int
    ) -> Self:
        """Start a model on its first part."""
        source.summary.require_tokens()
        stream = cls(settings, source)
        stream.row_lengths = source.summary.length_quantiles()
        stream.begin(keywords, threads)
        return stream

    @classmethod
    def after(
        cls, posterior: Posterior, settings: Settings, source: InMemory, threads: int
    ) -> Self:
        """Go on from an earlier stream exactly, or else from a finished fit's last draws."""
        stream = cls(settings, source)
        stream.earlier_steps = posterior.n_steps - posterior.n_iter
        stream.n_rows = posterior.n_rows
        stream.row_lengths = posterior.row_lengths
        stream.kept_batches = posterior.batches
        stream.coherence = posterior.coherence
        if posterior.stream is None:
            stream._follow_fit(posterior, threads)
        else:
            stream.restore(posterior.stream, posterior, threads)
        return stream

    def _follow_fit(self, posterior: Posterior, threads: int) -> None:
        settings, n_rows = self.settings, posterior.n_rows
        burn_in = Phase("settle", min(posterior.burn_in, posterior.n_iter))
        states = [draws[-1].state(posterior.structure, n_rows) for draws in posterior.chains]
        phases = [burn_in, stream_sampling(settings)]
        self.go_on(posterior, phases, states, n_kept=len(posterior.chains[0]))
        step_size = settings.step_size(posterior.n_steps)
        for chain in self.chains:
            chain.token_weight = step_size * n_rows / min(settings.batch_size, n_rows)
            chain.follow([], threads)

    def plan(self, may_stop_early: bool) -> Plan:
        return stream_plan(self.settings)

    def feed(
        self, settings: Settings, source: InMemory, total_samples: int | None, threads: int
    ) -> None:
        """Queue one pass over a part. Without a total, the rows seen so far are counted."""
        if total_samples is None:
            total_samples = settings.total_samples or self.n_rows + source.n_rows
        self.coming_rows = whole_number("total_samples", total_samples, source.n_rows, MAX_ROWS)
        self.settings = settings
        self.source = source
        order = np.arange(source.n_rows)
        if settings.shuffle:
            np.random.default_rng(stream_key(self.seed, "batch", self.iteration)).shuffle(order)
        self.waiting = deque(np.array_split(order, math.ceil(len(order) / settings.batch_size)))
        self.has_earlier_rows = self.n_rows > 0
        self.row_weight = self._row_weight()
        if self.has_earlier_rows and settings.protects_rows(self.n_rows):
            self._thin(threads)
        self.rows = source.annotated()

    def _row_weight(self) -> float:
        """What a token of the queued part adds to a count, with any earlier passes over it."""
        size, n_rows = len(self.waiting[0]), self.coming_rows
        rate = self.rate_for(size, min(self.settings.batch_size, n_rows))
        of_one_visit = rate * n_rows / size
        n_passes = (self.iteration + len(self.waiting)) * size / n_rows
        return max(of_one_visit, min(1, n_passes * of_one_visit))

    def _thin(self, threads: int) -> None:
        """Thin those of a later part's suppliers that would swamp a topic of the first chain."""
        chain = self.chains[0]
        sums = chain.state.sums[0]
        sizes = np.where(is_active(sums), sums[Sum.ASSIGNED] / self.row_weight, 0)
        thinner = Thinner.for_further_rows(self.structure, sizes, self.row_lengths)
        replace(thinner, may_gather_rows=False).thin(self.source, chain.draw, threads)

    def take_out_holders(self, chain: int, guard: Guard) -> dict[int, Rows]:
        """Subtract the holders' counts, but keep their topics, which later rows may fill."""
        if self.has_earlier_rows:
            return self._subtract(chain, replace(guard, by_text=True, row_weight=self.row_weight))
        # The first part's rows are also in the start's counts, where they stand for all rows.
        start_weight = self.n_rows / self.source.n_rows
        held = self._subtract(chain, replace(guard, row_weight=start_weight))
        return self._subtract(chain, replace(guard, row_weight=self.row_weight)) | held

    def _subtract(self, number: int, guard: Guard) -> dict[int, Rows]:
        """Edit a chain as well as its draws, since a saved stream holds its state.

        Only that state is examined, as the stored draws were with their own rows. Without its first
        holder, a topic may have a second.
        """
        chain, draws = self.chains[number], self.draws[number]
        all_held: dict[int, Rows] = {}
        while held := guard.held_topics([chain.draw()]):
            subtraction = Subtraction(self.structure, held, guard.row_weight)
            draws = deque(subtraction.applied(draws, self.n_rows), draws.maxlen)
            subtraction.apply(chain.state)
            chain.follow([], guard.threads)
            all_held = held | all_held
            guard = guard.without(held.values())
        self.draws[number] = draws
        return all_held

    def report(self, holders: list[int]) -> None:
        """Name the first part's rows. Of later parts speak only once, since they may be many."""
        if not self.has_earlier_rows:
            super().report(holders)
        elif (holders or self.source.annotations.thinning) and not self.has_reported:
            self.has_reported = True
            report_later_parts()

    @property
    def max_iter(self) -> int:
        return self.iteration + len(self.waiting)

    def prepare(self) -> None:
        self.settings.step_size(self.n_steps + 1)  # a bad one is refused before anything changes
        self.minibatch = self.rows[self.waiting[0]]

    def advance(self, iteration: int, threads: int) -> None:
        self.n_rows = self.coming_rows
        self.columns = self.source.columns
        if self.rows.batches is not None and self.chains[0].state.batches is None:
            self._deal_to_batches(threads)
        for chain in self.chains:
            # A state stands for the whole corpus, as a minibatch does, so it grows with the corpus.
            if chain.state.n_rows != self.n_rows:
                chain.state = chain.state.for_rows(self.n_rows)
                chain.follow([], threads)
        if self.watch is not None:
            self.watch(self.chains, self.minibatch)
        super().advance(iteration, threads)
        self.waiting.popleft()

    def _deal_to_batches(self, threads: int) -> None:
        """Give the chains counts by batch, for the model's batches and any new ones."""
        row_batches, first = self.source.annotations.batches, self.chains[0].state
        assert row_batches is not None and self.kept_batches is not None
        topics = mean_topics(first, self.structure)[:, first.alive[0]]
        known = self.kept_batches.multipliers
        multipliers = with_multipliers(
            self.rows, known, topics, self.structure, threads
        ).multipliers
        assert multipliers is not None
        for chain in self.chains:
            chain.state = with_batches(chain.state, self.structure, multipliers, row_batches.sizes)
            chain.follow([], threads)

    def _gather_from_batches(self) -> None:
        """Keep the multipliers of the batches that the part has, and free the chains of batches."""
        row_batches, first = self.source.annotations.batches, self.chains[0].state
        assert row_batches is not None and first.batches is not None
        topics = mean_topics(without_batches(first, self.structure), self.structure)
        multipliers = multipliers_under(topics, first.batches, self.structure)
        self.kept_batches = row_batches.kept(multipliers, self.kept_batches)
        for chain in self.chains:
            chain.state = without_batches(chain.state, self.structure)

    def close(self) -> None:
        """Let go of the caller's rows. The chains stay for the next call."""
        if self.chains[0].state.batches is not None:
            self._gather_from_batches()
        for name in ("source", "rows", "minibatch", "watch"):
            vars(self).pop(name, None)

    def batches_of(self, posterior: Posterior) -> Batches | None:
        return self.kept_batches

    def posterior(self) -> Posterior:
        """The stored draws, of which the current state is always the last, so that a call shows."""
        posterior, tree = super().posterior(), self.tree()
        if self.draws[0] and not locate(self.phases, self.iteration).is_kept:
            for draws, chain in zip(posterior.chains, self.chains, strict=True):
                draws[:] = [*draws, chain.draw()][-self.phases[-1].n_draws :]
            tree["n_kept"] = len(posterior.chains[0]) - 1
        return replace(posterior, history=replace(self.history), stream=tree)
