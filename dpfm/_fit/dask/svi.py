"""SVI on a cluster. Every minibatch has rows of all partitions, which stay on their workers.

With S minibatches in an epoch, minibatch s takes the rows whose place is s modulo S, after each
partition has shuffled its own. That depends on the partitions, but not on the workers.
"""

from functools import cached_property
from typing import Any

import numpy as np

from dpfm._fit.dask.pool import ClusterRun, WorkerPool
from dpfm._fit.dask.worker import Assignment
from dpfm._fit.svi import Svi
from dpfm._model.native import CoreRows, Statistics, Sweep
from dpfm._rows.rows import Rows
from dpfm._rows.sources import Source
from dpfm._settings.checked import Settings
from dpfm._support.arrays import Array, stream_key


class SviWorker:
    """One worker's rows, and which of them are in each minibatch."""

    def __init__(self, rows: Rows, assignment: Assignment, n_steps: int, seed: int | None) -> None:
        self.rows = rows
        self.partitions, self.threads, self.structure = assignment
        self.n_steps = n_steps  # of an epoch
        self.seed = seed  # None for no shuffling
        self.statistics = Statistics(self.structure)
        self.by_slot = np.argsort(rows.numbers % n_steps, kind="stable")
        self.slots = (rows.numbers % n_steps)[self.by_slot]
        self.epoch = -1
        self.order = np.arange(rows.size)

    def _shuffle(self, seed: int, epoch: int) -> None:
        first = 0
        for partition in self.partitions:
            rng = np.random.default_rng(stream_key(seed, "epoch", epoch, partition.index))
            self.order[first : first + partition.n_rows] = first + rng.permutation(partition.n_rows)
            first += partition.n_rows

    def minibatch(self, step: int) -> Array:
        """The places of this worker's rows that are in a step's minibatch."""
        epoch, slot = divmod(step - 1, self.n_steps)
        if self.seed is not None and epoch != self.epoch:
            self._shuffle(self.seed, epoch)
        self.epoch = epoch
        begin, end = np.searchsorted(self.slots, [slot, slot + 1])
        return self.order[self.by_slot[begin:end]]

    def learn(self, order: tuple[int, Sweep]) -> dict[str, Any]:
        """Sweep the rows of a step's minibatch, and return their statistics."""
        step, sweep = order
        rows = self.rows[self.minibatch(step)]
        core_rows = CoreRows(self.structure, rows.matrix, rows.numbers, rows.batches)
        core_rows.collect(sweep, self.statistics, self.threads)
        return self.statistics.tree()


class ClusterSvi(Svi, ClusterRun):
    """SVI on a cluster. Rows keep no state, so a lost worker costs only their loading."""

    def __init__(self, settings: Settings, source: Source) -> None:
        super().__init__(settings, source)
        self.row_lengths = self.source.summary.length_quantiles()

    def fingerprints(self) -> dict[str, str]:
        """The source's fingerprint, and that of the partitions, which decide the minibatches."""
        cuts = stream_key(*self.source.first_rows.tolist())
        return super().fingerprints() | {"partitions": str(cuts)}

    def form_pool(self) -> WorkerPool:
        seed = self.seed if self.settings.shuffle else None
        return WorkerPool(self, SviWorker, self.epoch_steps, seed)

    def minibatch_size(self) -> tuple[int, float]:
        n_rows = self.source.n_rows
        size = len(range(self.iteration % self.epoch_steps, n_rows, self.epoch_steps))
        return size, self.n_tokens / n_rows

    @cached_property
    def n_tokens(self) -> int:
        """The tokens in the data's columns, after any thinning."""
        source = self.source
        whole = source.longest_rows
        thinned = source.annotations.attach(whole).matrix[:, : source.columns.size]
        return source.summary.n_tokens - int(whole.matrix.sum() - thinned.sum())

    def collect(self, sweeps: list[Sweep], threads: int) -> None:
        def collect(pool: WorkerPool) -> None:
            for chain, sweep in zip(self.chains, sweeps, strict=True):
                chain.statistics.replace(*pool.total(SviWorker.learn, (self.iteration + 1, sweep)))

        self.with_pool(collect)

    def close(self) -> None:
        self.pool = None
