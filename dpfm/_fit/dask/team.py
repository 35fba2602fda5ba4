"""The workers of one fit. Each holds a resident object, and every task on it is pinned there.

Residents change in place, so the task graph does not grow with the sweeps. The price is that Dask
cannot rebuild a lost one: the fit notices the loss and forms a new team.
"""

import heapq
import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, TypeVar

import dask
import distributed

from dpfm import _core
from dpfm._data.labels import Labelled
from dpfm._data.partitions import ClusterSource
from dpfm._data.sources import Source
from dpfm._fit.dask.resident import Assignment, SparseStatistics, add_up, aligned
from dpfm._utils.notes import note
from dpfm._version import __version__

PATIENCE = 120.0  # seconds to wait while the cluster has no worker
_MOST_LOSSES = 5  # in a row
_FAN_IN = 4
_ENDED = ("finished", "error", "cancelled")
_QUIET = {"distributed.admin.large-graph-warning-threshold": "1PB"}

Result = TypeVar("Result")


class WorkerLostError(Exception):
    pass


def unlabelled(source: Source) -> ClusterSource:
    own = source.source if isinstance(source, Labelled) else source
    assert isinstance(own, ClusterSource)
    return own


def _build_name() -> str:
    return f"dpfm {__version__} ({_core.instruction_set()})"


def _call(method: Callable[..., Any], resident: Any, *arguments: Any) -> Any:
    return method(resident, *aligned(arguments))


def _answer(method: Callable[..., Any], resident: Any, packed: bytes) -> Any:
    return _call(method, resident, pickle.loads(packed))


def live_workers(client: Any) -> dict[str, int]:
    """Each worker's address and threads."""
    deadline = time.monotonic() + PATIENCE
    while not (workers := client.nthreads()):
        if time.monotonic() > deadline:
            raise ConnectionError(
                f"The cluster has had no worker for {PATIENCE:.0f} seconds. Start some, and go on "
                "from the last checkpoint with resume=True."
            )
        time.sleep(0.2)
    return dict(sorted(workers.items()))


def _deal(source: Source, workers: dict[str, int]) -> dict[str, list[Assignment]]:
    """Largest partitions first, each to the worker with the least work per thread."""
    plain = unlabelled(source)
    costs = [n_tokens + _core.ROW_COST * n_rows for n_rows, n_tokens, _ in plain.sizes]
    loads = [(0.0, address) for address in workers]
    hands: dict[str, list[Assignment]] = {}
    for index in sorted(range(len(costs)), key=lambda at: -costs[at]):
        (n_rows, _, digest), start = plain.sizes[index], int(plain.starts[index])
        if not n_rows:
            continue
        labels = None
        if isinstance(source, Labelled):
            labels = source.codes[start : start + n_rows], source.n_classes, source.weight
        load, address = loads[0]
        heapq.heapreplace(loads, (load + costs[index] / workers[address], address))
        own = Assignment(index, plain.partitions.names[index], start, n_rows, digest, labels)
        hands.setdefault(address, []).append(own)
    return {address: sorted(hand, key=lambda own: own.index) for address, hand in hands.items()}


class Team:
    def __init__(self, source: Source, n_jobs: int | None, resident: Any, *arguments: Any) -> None:
        """Each worker makes ``resident(parts, assignments, threads, *arguments)``."""
        partitions = unlabelled(source).partitions
        self.client = partitions.client
        workers = live_workers(self.client)
        self.hands = _deal(source, workers)
        self._watched: set[str] = set()
        builds = set(self.results([self.submit(address, _build_name) for address in self.hands]))
        if len(builds) > 1:
            raise ValueError(
                f"The workers must be alike, but run {' and '.join(sorted(builds))}. "
                "Install one version, and set DPFM_ISA=baseline where processors differ."
            )
        self.residents = {}
        for address, hand in self.hands.items():
            parts = partitions.load([own.index for own in hand], address)
            threads = n_jobs if n_jobs is not None and n_jobs > 0 else workers[address]
            self.residents[address] = self.submit(
                address, resident, parts, hand, threads, *arguments
            )
        self.wait(self.residents.values())

    def submit(self, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        self._watched.add(address)
        return self.client.submit(function, *arguments, workers=[address], pure=False)

    def call(self, address: str, method: Callable[..., Any], *arguments: Any) -> Any:
        return self.submit(address, _call, method, self.residents[address], *arguments)

    def share(self, value: Any, address: str | None = None) -> Any:
        """Put a value on one worker; the others fetch it from there, and from each other."""
        # As a task, since a scatter to a worker that has just died would block.
        with dask.config.set(_QUIET):
            return self.submit(address or next(iter(self.hands)), pickle.loads, pickle.dumps(value))

    def total(self, method: Callable[..., SparseStatistics], message: Any) -> SparseStatistics:
        """The sum of the residents' answers, by a tree whose root is the client."""
        packed: Any = pickle.dumps(message)
        with dask.config.set(_QUIET):
            if len(self.hands) > _FAN_IN:  # a few workers get it sooner in their tasks
                packed = self.share(packed)
            level = [
                (at, self.submit(at, _answer, method, own, packed))
                for at, own in self.residents.items()
            ]
        while len(level) > _FAN_IN:
            groups = (level[at : at + _FAN_IN] for at in range(0, len(level), _FAN_IN))
            level = [
                (group[0][0], self.submit(group[0][0], add_up, *(part for _, part in group)))
                for group in groups
            ]
        return add_up(*self.results([part for _, part in level]))

    def check(self) -> None:
        if lost := self._watched - self.client.nthreads().keys():
            raise WorkerLostError(f"worker {min(lost)} is gone")

    def _finished(self, futures: Iterable[Any]) -> Iterator[Any]:
        """A task that is pinned to a dead worker would wait for ever, so workers are watched."""
        waiting = set(futures)
        while waiting:
            try:
                distributed.wait(waiting, timeout=1, return_when="FIRST_COMPLETED")
            except TimeoutError:
                self.check()
            for future in [own for own in waiting if own.status in _ENDED]:
                if future.status != "finished":
                    future.result()
                waiting.remove(future)
                yield future

    def wait(self, futures: Iterable[Any]) -> None:
        list(self._finished(futures))

    def results(self, futures: list[Any]) -> list[Any]:
        """Each is fetched while the later ones are still being worked out."""
        fetched = {future.key: self._fetch(future) for future in self._finished(futures)}
        return [fetched[future.key] for future in futures]

    def _fetch(self, future: Any) -> Any:
        seconds = 5
        while True:
            with suppress(TimeoutError):
                return future.result(seconds)
            self.check()
            seconds *= 2


def despite_losses(action: Callable[[], Result], disband: Callable[[], None]) -> Result:
    """Try ``action`` again after each loss of a worker. It has to form a team if there is none."""
    losses = (
        WorkerLostError,
        CancelledError,
        distributed.KilledWorker,
        distributed.comm.CommClosedError,
    )
    for _ in range(_MOST_LOSSES):
        try:
            return action()
        except losses as error:
            disband()
            cause = str(error) or type(error).__name__
        except BaseException:
            disband()  # the residents may be half way through a sweep
            raise
        note(f"The fit lost a worker ({cause}), and goes on without it, to the same result.")
    raise ConnectionError(
        f"The fit lost a worker {_MOST_LOSSES} times in a row ({cause}). They may lack memory. Go "
        "on from the last checkpoint with resume=True."
    )
