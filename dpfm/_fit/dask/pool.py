"""The workers of one fit. Each holds an object with its rows, and every task on it is pinned there.

The objects change in place, so the task graph does not grow with the sweeps. The price is that Dask
cannot rebuild a lost one: the fit notices the loss and forms a new pool.
"""

import heapq
import pickle
from abc import abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from contextlib import suppress
from operator import attrgetter
from typing import Any, TypeVar

import dask
import numpy as np
from distributed import KilledWorker
from distributed.comm import CommClosedError

from dpfm._fit.dask import worker
from dpfm._fit.dask.worker import Assignment, Partition, WorkerLostError
from dpfm._fit.run import Run
from dpfm._model.native import ROW_COST
from dpfm._rows.partitions import QUIET, ClusterSource, share, wait_for_workers
from dpfm._support.notes import note

PATIENCE = 120.0  # seconds to wait while the cluster has no worker
_MOST_LOSSES = 5  # in a row
_FAN_IN = 4  # statistics that one task adds up
_LOSSES = (WorkerLostError, CancelledError, KilledWorker, CommClosedError)

Result = TypeVar("Result")


def _deal(source: ClusterSource, workers: dict[str, int]) -> dict[str, list[Partition]]:
    """Deal the partitions out, the largest first, each to the worker with least work a thread."""
    costs = [n_tokens + ROW_COST * n_rows for n_rows, n_tokens, _ in source.sizes]
    loads = [(0.0, address) for address in workers]
    dealt: dict[str, list[Partition]] = {}
    for index in sorted(range(len(costs)), key=lambda index: -costs[index]):
        n_rows, _, digest = source.sizes[index]
        if not n_rows:
            continue
        load, address = loads[0]
        heapq.heapreplace(loads, (load + costs[index] / workers[address], address))
        known = source.annotations.known(source.first_rows[index] + np.arange(n_rows))
        partition = Partition(index, source.partitions.names[index], digest, known)
        dealt.setdefault(address, []).append(partition)
    for partitions in dealt.values():
        partitions.sort(key=attrgetter("index"))
    return dealt


class WorkerPool:
    """The workers that hold a run's rows, by their addresses."""

    def __init__(self, run: "ClusterRun", kind: Any, *arguments: Any) -> None:
        """Let each Dask worker make ``kind(rows, assignment, *arguments)``."""
        self.client = run.source.partitions.client
        self.structure = run.structure
        threads_by_worker = wait_for_workers(self.client, PATIENCE)
        if not threads_by_worker:
            raise ConnectionError(
                f"The cluster has had no worker for {PATIENCE:.0f} seconds. Start some, and go on "
                "from the last checkpoint with resume=True."
            )
        self.partitions = _deal(run.source, threads_by_worker)
        self._watched: set[str] = set()
        self._require_alike()
        self.workers = {}
        n_jobs = run.settings.n_jobs
        for address, partitions in self.partitions.items():
            try:
                parts = run.source.partitions.load([part.index for part in partitions], address)
            except (KeyError, OSError):  # how Dask refuses to scatter to a worker that has left
                self.check()
                raise
            threads = n_jobs if n_jobs is not None and n_jobs > 0 else threads_by_worker[address]
            assignment = Assignment(partitions, threads, self.structure)
            self.workers[address] = self.submit(
                address, worker.create, kind, parts, assignment, *arguments
            )
        self.wait(self.workers.values())

    def _require_alike(self) -> None:
        names = (self.submit(address, worker.build_name) for address in self.partitions)
        builds = set(self.results(names))
        if len(builds) > 1:
            raise ValueError(
                f"The workers must be alike, but run {' and '.join(sorted(builds))}. "
                "Use one version on one system and architecture, and set DPFM_ISA=baseline where "
                "only the instruction sets differ."
            )

    def submit(self, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        self._watched.add(address)
        return self.client.submit(function, *arguments, workers=[address], pure=False)

    def call(self, address: str, method: Callable[..., Any], *arguments: Any) -> Any:
        return self.submit(address, worker.call, method, self.workers[address], *arguments)

    def share(self, value: Any, address: str) -> Any:
        """Put a value on one worker."""
        self._watched.add(address)
        return share(self.client, value, workers=[address])

    def total(self, method: Callable[..., Any], message: Any) -> list[dict[str, Any]]:
        """The workers' statistics, added up in a tree until few are left for the client."""
        packed: Any = pickle.dumps(message)
        with dask.config.set(QUIET):
            if len(self.partitions) > _FAN_IN:  # a few workers get it sooner in their tasks
                packed = self.submit(next(iter(self.workers)), bytes, packed)
            futures = {
                address: self.submit(address, worker.answer, method, pinned, packed)
                for address, pinned in self.workers.items()
            }
        while len(futures) > _FAN_IN:
            futures = self._added_in_groups(futures)
        return self.results(futures.values())

    def _added_in_groups(self, futures: dict[str, Any]) -> dict[str, Any]:
        """Let one of every few workers add up the statistics that those have."""
        addresses = list(futures)
        sums = {}
        for first in range(0, len(addresses), _FAN_IN):
            group = addresses[first : first + _FAN_IN]
            parts = [futures[address] for address in group]
            sums[min(group)] = self.submit(min(group), worker.add_up, self.structure, *parts)
        return sums

    def check(self) -> None:
        """Raise an error if a worker that has had a task is gone."""
        lost = self._watched - self.client.nthreads().keys()
        if lost:
            raise WorkerLostError(f"worker {min(lost)} is gone")

    def wait(self, futures: Iterable[Any]) -> None:
        """Wait for tasks, and watch the workers: one that is pinned to a dead one never ends."""
        for future in list(futures):
            while future.status not in ("finished", "error", "cancelled"):
                try:
                    future.exception(timeout=1)
                except TimeoutError:
                    self.check()
            if future.status in ("error", "cancelled"):
                future.result()

    def results(self, futures: Iterable[Any]) -> list[Any]:
        """Fetch each result while the later ones are still being worked out."""
        return [self._fetch(future) for future in list(futures)]

    def _fetch(self, future: Any) -> Any:
        self.wait([future])
        seconds = 5
        while True:
            with suppress(TimeoutError):
                return future.result(seconds)
            self.check()
            seconds *= 2


class ClusterRun(Run):
    """A run whose rows are on a cluster."""

    source: ClusterSource
    pool: WorkerPool | None = None

    @abstractmethod
    def form_pool(self) -> WorkerPool: ...

    def with_pool(self, action: Callable[[WorkerPool], Result]) -> Result:
        """Try ``action`` again, with a new pool, after each loss of a worker."""
        for _ in range(_MOST_LOSSES):
            try:
                if self.pool is None:
                    self.pool = self.form_pool()
                return action(self.pool)
            except BaseException as error:
                self.pool = None  # its workers may be half way through a sweep
                if not isinstance(error, _LOSSES):
                    raise
                cause = str(error) or type(error).__name__
            note(f"The fit lost a worker ({cause}), and goes on without it, to the same result.")
        raise ConnectionError(
            f"The fit lost a worker {_MOST_LOSSES} times in a row ({cause}). They may lack memory. "
            "Go on from the last checkpoint with resume=True."
        )
