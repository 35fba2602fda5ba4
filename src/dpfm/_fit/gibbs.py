"""Gibbs sampling as a run: how long it is, and where its chains get their rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpfm._data.sources import InMemory, RowBatch, Source
from dpfm._fit.gibbs_chain import GibbsChain, LocalChain
from dpfm._fit.run import Run, require_room
from dpfm._fit.schedule import SamplingSchedule
from dpfm._model import Structure
from dpfm._settings import Settings

_MERGE_EVERY = 5
_LONGEST_WARM_UP = 300

# The sweeps of a fit that stops by itself. A small corpus, whose sweeps are cheap, has a multiple.
_WARM_UP, _REGROUPING, _FIRST_CHECK, _SAMPLING = 130, 155, 175, 90
_AFTER_MERGES = 10  # from the check that ends the burn-in to its end
_WINDOW = 10  # between checks, which compare the last such mean with that of three checks before
_SETTLED = 0.1  # a gain in log likelihood per token, times the root of the mean row's length


def local_chains(
    structure: Structure, schedule: SamplingSchedule, seeds: list[int], batch: RowBatch
) -> list[LocalChain]:
    require_room(structure, len(seeds), len(batch.numbers), batch.matrix.nnz)
    return [LocalChain(structure, schedule, seed, batch) for seed in seeds]


class Gibbs(Run):
    unit = "sweep"
    chains: Sequence[GibbsChain]

    def __init__(self, settings: Settings, source: Source) -> None:
        if (summary := source.summary) is None:
            raise ValueError(
                "Gibbs sampling needs one matrix in memory. For a folder of shards or an iterable "
                'of batches, set inference="svi"; or pass a cluster\'s client.'
            )
        super().__init__(settings, source)
        self.row_lengths = summary.length_quantiles()
        # Unlike the source's own, this fingerprint is the same on a cluster and off it.
        self.fingerprint = summary.fingerprint + source.side.digest
        side = source.side.tokens
        work = min(summary.n_tokens + side.sum(), 4 * (summary.n_entries + side.nnz))
        self.pace = float(np.clip(1e6 / work, 1, 3))
        self.least_gain = _SETTLED / np.sqrt(summary.n_tokens / source.n_rows)
        # A sweep of a large corpus teaches more, so fewer are needed.
        most = int(np.clip(round(1e10 / work, -2), 300, 1000))
        self.max_iter = settings.max_iter or max(most, 2 * (settings.burn_in or 0))

    def plan(self, rolling: bool) -> SamplingSchedule:
        settings = self.settings
        if rolling or settings.max_iter or settings.burn_in is not None:
            schedule = SamplingSchedule.spread(self.max_iter, settings, _MERGE_EVERY, rolling)
            warm_up = min(_LONGEST_WARM_UP, 3 * schedule.burn_in // 5)
            schedule = schedule.staged(warm_up, 0, (warm_up + schedule.merge_until) / 2)
            return replace(schedule, is_hot=True)
        warm_up, regrouping, check, sampling = (
            _MERGE_EVERY * round(self.pace * sweeps / _MERGE_EVERY)
            for sweeps in (_WARM_UP, _REGROUPING, _FIRST_CHECK, _SAMPLING)
        )
        return SamplingSchedule(
            warm_up=warm_up,
            merge_until=check * settings.merge_duplicates,
            merge_every=_MERGE_EVERY,
            burn_in=check + _AFTER_MERGES,
            thinning=max(1, round(sampling / settings.n_draws)),
            n_draws=settings.n_draws,
            regrouping=regrouping,
            is_hot=True,
            longest_burn_in=self.max_iter - sampling,
        )

    def follow(self, schedule: SamplingSchedule) -> None:
        super().follow(schedule)
        if schedule.longest_burn_in and not self.settings.max_iter:
            self.max_iter = schedule.last_draw

    def step(self, threads: int, waited: float = 0) -> dict[str, float]:
        record, schedule = super().step(threads, waited), self.schedule
        if schedule.longest_burn_in and self.iteration == schedule.burn_in - _AFTER_MERGES:
            trace = self.history.first_chain("log_likelihood")
            gain = trace[-_WINDOW:].mean() - trace[-4 * _WINDOW : -3 * _WINDOW].mean()
            if gain > self.least_gain:
                self.follow(schedule.prolonged(_WINDOW))
        return record

    def advance(self, iteration: int, threads: int) -> list[list[float]]:
        return [chain.step(iteration, threads) for chain in self.chains]


class LocalGibbs(Gibbs):
    source: InMemory

    def new_chains(self, seeds: list[int]) -> list[LocalChain]:
        batch = RowBatch(self.source.matrix, np.arange(self.source.n_rows))
        return local_chains(self.structure, self.schedule, seeds, self.source.side.join(batch))
