"""SVI on a cluster. Every minibatch has rows of all partitions, which stay on their workers.

With S minibatches in an epoch, minibatch s takes the rows whose place is s modulo S, after each
partition has shuffled its own. That depends on the partitions, but not on the workers.
"""

from typing import Any

import numpy as np

from dpfm._data.sources import RowBatch, Source
from dpfm._fit.dask.pool import ClusterRun, WorkerPool
from dpfm._fit.dask.worker import Assignment
from dpfm._fit.svi import Svi
from dpfm._native import Rows, Statistics, Sweep
from dpfm._settings import Settings
from dpfm._utils.native import Array, stream_key


class SviWorker:
    def __init__(self, rows: RowBatch, given: Assignment, n_steps: int, seed: int | None) -> None:
        self.matrix, self.numbers = rows
        self.partitions, self.threads, self.structure = given
        self.n_steps, self.seed = n_steps, seed  # of an epoch; None for no shuffling
        self.statistics = Statistics(self.structure)
        self.by_slot = np.argsort(self.numbers % n_steps, kind="stable")
        self.slots = (self.numbers % n_steps)[self.by_slot]
        self.epoch, self.order = -1, np.arange(len(self.numbers))

    def minibatch(self, step: int) -> Array:
        """This worker's rows in it."""
        (epoch, slot), start = divmod(step - 1, self.n_steps), 0
        if self.seed is not None and epoch != self.epoch:
            for own in self.partitions:
                rng = np.random.default_rng(stream_key(self.seed, "epoch", epoch, own.index))
                self.order[start : start + own.n_rows] = start + rng.permutation(own.n_rows)
                start += own.n_rows
        self.epoch = epoch
        return self.order[self.by_slot[slice(*np.searchsorted(self.slots, [slot, slot + 1]))]]

    def learn(self, order: tuple[int, Sweep]) -> dict[str, Any]:
        chosen = self.minibatch(order[0])
        rows = Rows(self.structure, self.matrix[chosen], self.numbers[chosen])
        rows.collect(order[1], self.statistics, self.threads)
        return self.statistics.tree()


class ClusterSvi(Svi, ClusterRun):
    """Rows keep no state, so a lost worker costs only the loading of the partitions."""

    def __init__(self, settings: Settings, source: Source) -> None:
        super().__init__(settings, source)
        self.row_lengths = self.source.summary.length_quantiles()

    def fingerprints(self) -> dict[str, str]:
        """The partitions decide the minibatches, so they have to stay as they are too."""
        cuts = stream_key(*self.source.starts.tolist())
        return super().fingerprints() | {"partitions": str(cuts)}

    def form_pool(self) -> WorkerPool:
        seed = self.seed if self.settings.shuffle else None
        return WorkerPool(self, SviWorker, self.epoch_steps, seed)

    def minibatch_size(self) -> tuple[int, float]:
        n_rows, n_tokens = self.source.n_rows, self.source.summary.n_tokens
        size = len(range(self.iteration % self.epoch_steps, n_rows, self.epoch_steps))
        return size, n_tokens / n_rows

    def collect(self, sweeps: list[Sweep], threads: int) -> None:
        def collect(pool: WorkerPool) -> None:
            for chain, sweep in zip(self.chains, sweeps, strict=True):
                chain.statistics.replace(*pool.total(SviWorker.learn, (self.iteration + 1, sweep)))

        self.with_pool(collect)

    def close(self) -> None:
        self.pool = None
