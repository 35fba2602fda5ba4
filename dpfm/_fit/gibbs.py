"""Gibbs sampling as a run: how long it is, and where its chains get their rows."""

from collections.abc import Sequence

import numpy as np

from dpfm._data.sources import InMemory, RowBatch, Source
from dpfm._fit.gibbs_chain import GibbsChain, LocalChain
from dpfm._fit.run import Run, require_room
from dpfm._fit.schedule import SamplingSchedule
from dpfm._model import Structure
from dpfm._settings import Settings

_WARM_UP_SWEEPS = 50
_MERGE_EVERY = 10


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
        # A sweep of a large corpus teaches more, so fewer are needed. On a small one, the gamma
        # link's predictions go on improving for longer than the Bernoulli link's.
        side = source.side.tokens
        work = min(summary.n_tokens + side.sum(), 4 * (summary.n_entries + side.nnz))
        most = 2000 if settings.link == "gamma" and work <= 1e6 else 1000
        usual = int(np.clip(round(1e10 / work, -2), 300, most))
        self.max_iter = settings.max_iter or max(usual, 2 * (settings.burn_in or 0))

    def plan(self, rolling: bool) -> SamplingSchedule:
        spacing = _WARM_UP_SWEEPS, _MERGE_EVERY
        return SamplingSchedule.spread(self.max_iter, self.settings, *spacing, rolling)

    def advance(self, iteration: int, threads: int) -> list[list[float]]:
        return [chain.step(iteration, threads) for chain in self.chains]


class LocalGibbs(Gibbs):
    source: InMemory

    def new_chains(self, seeds: list[int]) -> list[LocalChain]:
        batch = RowBatch(self.source.matrix, np.arange(self.source.n_rows))
        return local_chains(self.structure, self.schedule, seeds, self.source.side.join(batch))
