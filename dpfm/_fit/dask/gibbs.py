"""Gibbs sampling on a cluster. Workers sweep their rows; the client draws the small globals.

Psi never travels: each worker draws the same one from the sparse counts. Every sweep follows from
the seed, so after a loss the sweeps since the last snapshot are simply made again.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from dpfm._fit.chain import Visit
from dpfm._fit.dask.pool import ClusterRun, Result, WorkerPool
from dpfm._fit.dask.row_states import Pieces, RowState, cut, join, only
from dpfm._fit.dask.worker import Assignment, WorkerLostError
from dpfm._fit.gibbs import Gibbs, checked_chains
from dpfm._fit.gibbs_chain import GibbsChain, LocalChain
from dpfm._fit.start.states import blank_state
from dpfm._model.posterior import Posterior
from dpfm._model.state import Edit, State
from dpfm._rows.rows import Rows

SNAPSHOT_EVERY = 60.0  # seconds

Held = tuple[set[int], str, Any]  # some partitions, a worker, and a future of their pieces there


class Order(NamedTuple):
    """What the workers are told for one sweep of one chain."""

    chain: int
    visit: Visit
    state: dict[str, Any]  # after the iteration before
    edits: list[Edit]  # that the state has had, and the rows not yet


class GibbsWorker:
    """One worker's rows, with their state in each chain."""

    def __init__(self, rows: Rows, assignment: Assignment, seeds: list[int]) -> None:
        partitions, self.threads, structure = assignment
        blanks = [blank_state(structure, 1) for _ in seeds]  # each order brings the real one
        self.chains = checked_chains(structure, blanks, seeds, rows)
        self.done = [0] * len(seeds)  # each chain's sweeps
        ends = np.cumsum([0] + [partition.n_rows for partition in partitions])
        token_counts = np.diff(self.chains[0].rows.token_offsets()[ends]).tolist()
        self.sizes = {
            partition.index: (partition.n_rows, n_tokens)
            for partition, n_tokens in zip(partitions, token_counts, strict=True)
        }

    def _catch_up(self, chain: int, done: int, edits: list[Edit]) -> LocalChain:
        if self.done[chain] != done:
            raise WorkerLostError("a worker's rows are out of step")
        self.chains[chain].follow(edits, self.threads)
        return self.chains[chain]

    def sweep(self, order: Order) -> dict[str, Any]:
        """Sweep the rows in one chain, and return their statistics."""
        chain = self._catch_up(order.chain, order.visit.iteration - 1, order.edits)
        self.done[order.chain] = order.visit.iteration
        chain.state = State.from_tree(order.state, chain.structure)
        chain.visit(order.visit, self.threads)
        return chain.statistics.tree()

    def pieces(self, done: int, edits_by_chain: list[list[Edit]]) -> Pieces:
        """The rows' state after so many sweeps, by partition and chain."""
        chains = [self._catch_up(chain, done, edits) for chain, edits in enumerate(edits_by_chain)]
        return cut([chain.rows.state() for chain in chains], self.sizes)

    def restore(self, done: int, *pieces: Pieces) -> None:
        for number, chain in enumerate(self.chains):
            chain.rows.restore(join(pieces, number))
        self.done = [done] * len(self.chains)


@dataclass
class Snapshot:
    """A sweep to go back to. Its rows are on two workers each, or in the client's checkpoint."""

    iteration: int
    chains: list[dict[str, Any]]  # each one's state, and its rows' if they are from a checkpoint
    copies: list[tuple[set[int], list[Any]]] = field(default_factory=list)  # partitions, futures

    @property
    def futures(self) -> list[Any]:
        return [future for _, futures in self.copies for future in futures]

    def locate(self, client: Any) -> list[Held] | None:
        """One copy of everything, wherever retiring workers have left it; None if any is lost."""
        holders = client.who_has(self.futures)
        located = []
        for indices, futures in self.copies:
            held = [
                (indices, address, future)
                for future in futures
                for address in holders.get(future.key, ())
            ]
            if not held:
                return None
            located.append(held[0])
        return located


class ClusterChain(GibbsChain):
    """A chain whose rows are on the workers."""

    def __init__(self, run: "ClusterGibbs", index: int, state: State, seed: int) -> None:
        super().__init__(run.structure, state, seed)
        self.run = run
        self.index = index
        self.edits: list[Edit] = []  # that the workers have yet to make

    def collect(self, visit: Visit, threads: int) -> None:
        assert self.run.pool is not None
        order = Order(self.index, visit, self.state.tree(), self.take_edits())
        self.statistics.replace(*self.run.pool.total(GibbsWorker.sweep, order))

    def follow(self, edits: Sequence[Edit], threads: int) -> None:
        self.edits += edits

    def take_edits(self) -> list[Edit]:
        edits, self.edits = self.edits, []
        return edits

    def tree(self) -> dict[str, Any]:
        return {"rows": self.run.gather_rows(self.index), "state": self.state.tree()}

    def restore(self, tree: dict[str, Any], threads: int) -> None:
        """Do nothing yet: the rows go to the workers when the run forms its pool."""


class ClusterGibbs(Gibbs, ClusterRun):
    """Gibbs sampling on a cluster."""

    chains: list[ClusterChain]
    done = 0  # sweeps that the workers have made, which after a loss are fewer than the fit's

    def new_chains(self, states: list[State], seeds: list[int]) -> list[ClusterChain]:
        self.first = self.latest = Snapshot(0, [{"state": state.tree()} for state in states])
        return [ClusterChain(self, index, states[index], seed) for index, seed in enumerate(seeds)]

    def restore(self, tree: dict[str, Any], posterior: Posterior, threads: int) -> None:
        super().restore(tree, posterior, threads)
        pairs = zip(tree["chains"], self.chains, strict=True)
        chains = [saved | {"state": chain.state.tree()} for saved, chain in pairs]
        self.first = self.latest = Snapshot(self.iteration, chains)

    def advance(self, iteration: int, threads: int) -> None:
        def sweep(pool: WorkerPool) -> None:
            if len(pool.partitions) > 1 and self.done and time.monotonic() >= self.snapshot_due:
                self._take_snapshot(pool)
            self._sweep(threads)

        self._caught_up(sweep, threads)

    def gather_rows(self, chain: int) -> RowState:
        parts = self._caught_up(lambda pool: pool.results(self._pieces(pool).values()), 1)
        return join(parts, chain)

    def _sweep(self, threads: int) -> None:
        super().advance(self.done + 1, threads)
        self.done += 1

    def _caught_up(self, action: Callable[[WorkerPool], Result], threads: int) -> Result:
        """Do ``action`` once the workers have made again any sweeps that were lost."""

        def attempt(pool: WorkerPool) -> Result:
            while self.done < self.iteration:
                self._sweep(threads)
            return action(pool)

        return self.with_pool(attempt)

    def _pieces(self, pool: WorkerPool) -> dict[str, Any]:
        edits = [chain.take_edits() for chain in self.chains]
        return {
            address: pool.call(address, GibbsWorker.pieces, self.done, edits)
            for address in pool.partitions
        }

    def _take_snapshot(self, pool: WorkerPool) -> None:
        started = time.monotonic()
        pieces = self._pieces(pool)
        addresses = list(pool.partitions)
        snapshot = Snapshot(self.done, [{"state": chain.state.tree()} for chain in self.chains])
        for address, neighbour in zip(addresses, [*addresses[1:], addresses[0]], strict=True):
            indices = {partition.index for partition in pool.partitions[address]}
            spare = pool.submit(neighbour, only, pieces[address], indices)
            snapshot.copies.append((indices, [pieces[address], spare]))
        pool.wait(snapshot.futures)
        self.latest = snapshot
        now = time.monotonic()
        self.snapshot_due = now + SNAPSHOT_EVERY * max(1, now - started)  # at most 2% of the time

    def form_pool(self) -> WorkerPool:
        pool = WorkerPool(self, GibbsWorker, [chain.seed for chain in self.chains])
        copies = self.latest.locate(pool.client)
        if copies is None:
            self.latest = self.first
        self.done = self.latest.iteration
        if self.done:
            copies = copies or self._share_checkpoint(pool)
            pool.wait(self._restore(pool, address, copies) for address in pool.partitions)
        for chain, tree in zip(self.chains, self.latest.chains, strict=True):
            chain.state = State.from_tree(tree["state"], self.structure)
            chain.edits = []
        self.snapshot_due = time.monotonic()
        if self.iteration == 0:  # there is nothing to lose yet
            self.snapshot_due += SNAPSHOT_EVERY
        return pool

    def _restore(self, pool: WorkerPool, address: str, copies: list[Held]) -> Any:
        """Give a worker its rows' state. Pieces are picked out where they are, so few travel."""
        wanted = {partition.index for partition in pool.partitions[address]}
        pieces = [
            pool.submit(holder, only, future, indices & wanted)
            for indices, holder, future in copies
            if indices & wanted
        ]
        return pool.call(address, GibbsWorker.restore, self.done, *pieces)

    def _share_checkpoint(self, pool: WorkerPool) -> list[Held]:
        """Cut the rows' state of a checkpoint into pieces, and put each on its worker."""
        futures = (pool.call(address, attrgetter("sizes")) for address in pool.partitions)
        sizes_by_worker = dict(zip(pool.partitions, pool.results(futures), strict=True))
        all_sizes = sorted(item for sizes in sizes_by_worker.values() for item in sizes.items())
        pieces = cut([tree["rows"] for tree in self.latest.chains], dict(all_sizes))
        return [
            (set(sizes), address, pool.share(only(pieces, set(sizes)), address))
            for address, sizes in sizes_by_worker.items()
        ]
