"""SVI on a cluster. Every minibatch has rows of all partitions, which stay on their workers.

With S minibatches in an epoch, minibatch s takes the rows whose place is s modulo S, after each
partition has shuffled its own. That depends on the partitions, but not on the workers.
"""

from typing import Any, NamedTuple

import numpy as np

from dpfm import _core
from dpfm._counts import Counts
from dpfm._data.sources import Source
from dpfm._fit.dask.resident import Assignment, SparseStatistics, assemble
from dpfm._fit.dask.team import Team, despite_losses, unlabelled
from dpfm._fit.svi import Svi
from dpfm._model import Parameters, Statistics, Structure
from dpfm._timetable import Timetable
from dpfm._utils.native import Array, numbered_rows, stream_key


class Order(NamedTuple):
    step: int
    plan: dict[str, Any]
    parameters: Parameters
    loadings: list[Array]


class Resident:
    def __init__(
        self,
        parts: list[Counts],
        hand: list[Assignment],
        threads: int,
        structure: Structure,
        n_steps: int,
        seed: int | None,
    ) -> None:
        self.matrix, self.numbers = assemble(parts, hand)
        self.hand, self.threads, self.structure = hand, threads, structure
        self.n_steps, self.seed = n_steps, seed  # of an epoch; None for no shuffling
        self.statistics = Statistics(structure)
        self.by_slot = np.argsort(self.numbers % n_steps, kind="stable")
        self.slots = (self.numbers % n_steps)[self.by_slot]
        self.epoch, self.order = -1, np.arange(len(self.numbers))

    def _shuffle(self, epoch: int, seed: int) -> None:
        start = 0
        for own in self.hand:
            rng = np.random.default_rng(stream_key(seed, "epoch", epoch, own.index))
            self.order[start : start + own.n_rows] = start + rng.permutation(own.n_rows)
            start += own.n_rows
        self.epoch = epoch

    def minibatch(self, step: int) -> Array:
        """This worker's rows in it."""
        epoch, slot = divmod(step - 1, self.n_steps)
        if self.seed is not None and epoch != self.epoch:
            self._shuffle(epoch, self.seed)
        return self.order[self.by_slot[slice(*np.searchsorted(self.slots, [slot, slot + 1]))]]

    def learn(self, order: Order) -> SparseStatistics:
        chosen = self.minibatch(order.step)
        batch, structure = self.matrix[chosen], self.structure
        rows = numbered_rows(batch, structure.widths, structure.kernel, self.numbers[chosen])
        native = order.parameters.native(structure, order.loadings, self.threads)
        self.statistics.collect(rows, native, _core.Plan(**order.plan), self.threads)
        return SparseStatistics.of(self.statistics, int(batch.data.sum()))


class ClusterSvi(Svi):
    """Rows keep no state, so a lost worker costs only the loading of the partitions."""

    def __init__(self, settings: dict[str, Any], structure: Structure, source: Source) -> None:
        super().__init__(settings, structure, source)
        plain = unlabelled(source)
        self.summary = plain.summary
        self.fingerprint += f" in {stream_key(*plain.starts.tolist())}"
        self.n_steps = -(-self.n_rows // int(settings["batch_size"]))
        self.team: Team | None = None

    def start(self, timetable: Timetable, seed: int) -> None:
        super().start(timetable, seed)
        self.shuffle_seed = seed if self.settings["shuffle"] else None

    def _collect(self, order: Order) -> SparseStatistics:
        def attempt() -> SparseStatistics:
            shared = self.structure, self.n_steps, self.shuffle_seed
            self.team = self.team or Team(self.source, self.settings["n_jobs"], Resident, *shared)
            return self.team.total(Resident.learn, order)

        return despite_losses(attempt, lambda: setattr(self, "team", None))

    def step(self, iteration: int, threads: int) -> list[list[float]]:
        size = len(range((iteration - 1) % self.n_steps, self.n_rows, self.n_steps))
        length = self.summary.n_tokens / self.n_rows
        plans = [chain.plan(iteration, self.timetable, length) for chain in self.chains]
        pairs = list(zip(self.chains, plans, strict=True))
        # No chain moves until all have their statistics, so that a failure leaves them in step.
        totals = [self._collect(Order(iteration, p, c.parameters, c.loadings)) for c, p in pairs]
        lines = []
        for (chain, plan), total in zip(pairs, totals, strict=True):
            total.copy_to(chain.statistics)
            sizes = size, total.n_tokens, plan["recorded"]
            lines.append(chain.absorb(iteration, self.timetable, *sizes, threads))
        return lines

    def row_lengths(self) -> Array:
        return self.summary.length_quantiles()

    def close(self) -> None:
        self.team = None
