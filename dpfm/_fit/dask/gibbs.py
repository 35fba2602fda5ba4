"""Gibbs sampling on a cluster. Workers sweep their rows; the client draws the small globals.

Psi never travels: each worker draws the same one from the sparse counts. Every sweep follows from
the seed, so after a loss the sweeps since the last snapshot are simply made again.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dpfm._counts import Counts
from dpfm._data.sources import Source
from dpfm._fit.dask import row_states
from dpfm._fit.dask.resident import Assignment, SparseStatistics, assemble
from dpfm._fit.dask.row_states import State
from dpfm._fit.dask.team import Result, Team, WorkerLostError, despite_losses
from dpfm._fit.gibbs import Gibbs, GibbsChain, LocalChain
from dpfm._model import Structure, chain_seeds
from dpfm._timetable import Timetable
from dpfm._utils.limits import require_room_to_fit
from dpfm._utils.native import Array

SNAPSHOT_EVERY = 60.0  # seconds

Pieces = dict[int, list[State]]  # by partition and chain


class Order(NamedTuple):
    chain: int
    iteration: int
    state: dict[str, Any]  # of the globals, after the sweep before
    merges: list[Array]  # that followed it


class Resident:
    def __init__(
        self,
        parts: list[Counts],
        hand: list[Assignment],
        threads: int,
        structure: Structure,
        timetable: Timetable,
        seeds: list[int],
    ) -> None:
        matrix, numbers = assemble(parts, hand)
        require_room_to_fit(structure, len(seeds), matrix.shape[0], matrix.nnz)
        self.threads = threads
        self.chains = [LocalChain(structure, timetable, seed, matrix, numbers) for seed in seeds]
        self.done = [0] * len(seeds)
        ends = np.cumsum([0] + [own.n_rows for own in hand])
        tokens = np.diff(self.chains[0].rows.token_offsets()[ends]).tolist()
        self.sizes = {own.index: (own.n_rows, n) for own, n in zip(hand, tokens, strict=True)}

    def piece_sizes(self) -> dict[int, tuple[int, int]]:
        return self.sizes

    def _catch_up(self, chain: int, done: int, merges: list[Array]) -> LocalChain:
        if self.done[chain] != done:
            raise WorkerLostError("a worker's rows are out of step")
        self.chains[chain].relabel(merges)
        return self.chains[chain]

    def sweep(self, order: Order) -> SparseStatistics:
        chain = self._catch_up(order.chain, order.iteration - 1, order.merges)
        self.done[order.chain] = order.iteration
        if order.iteration > 1:
            chain.restore_globals(order.state, order.iteration - 1, self.threads)
        chain.sweep(order.iteration, self.threads)
        return SparseStatistics.of(chain.statistics, chain.n_tokens)

    def pieces(self, done: int, merges: list[list[Array]]) -> Pieces:
        """Merging twice changes nothing, so the next order may repeat these merges."""
        states = (self._catch_up(at, done, own).rows.state() for at, own in enumerate(merges))
        by_chain = [row_states.cut(state, list(self.sizes.values())) for state in states]
        return {index: [own[at] for own in by_chain] for at, index in enumerate(self.sizes)}

    def restore(self, done: int, *given: Pieces) -> None:
        pieces = {index: own for some in given for index, own in some.items()}
        for at, chain in enumerate(self.chains):
            chain.rows.restore(**row_states.join([pieces[index][at] for index in self.sizes]))
        self.done = [done] * len(self.chains)


def _only(pieces: Pieces, indices: set[int]) -> Pieces:
    return {index: pieces[index] for index in indices}


@dataclass
class Snapshot:
    """A sweep to go back to. Its rows are on two workers each, or in the client's checkpoint."""

    iteration: int
    states: list[dict[str, Any]]  # of each chain's globals
    copies: list[tuple[set[int], dict[str, Any]]] = field(default_factory=list)  # futures by worker
    rows: list[State] = field(default_factory=list)


class ClusterChain(GibbsChain):
    def __init__(self, method: "ClusterGibbs", index: int, timetable: Timetable, seed: int) -> None:
        super().__init__(method.structure, timetable, seed, method.n_rows, method.n_tokens)
        self.method, self.index = method, index
        self.merges: list[Array] = []  # that the workers have yet to make

    def sweep(self, iteration: int, threads: int) -> None:
        assert self.method.team is not None
        order = Order(self.index, iteration, self.globals_state(), self.merges)
        self.method.team.total(Resident.sweep, order).copy_to(self.statistics)
        self.merges = []

    def relabel(self, merges: list[Array]) -> None:
        self.merges = merges

    def draw_loadings(self, iteration: int, threads: int) -> None:
        """The workers do."""

    def state(self) -> dict[str, Any]:
        return {"rows": self.method.gather_rows(self.index)} | self.globals_state()

    def restore(self, state: dict[str, Any], iteration: int, threads: int) -> None:
        self.restore_globals(state, iteration, threads)
        self.method.start_from(self.index, state, iteration)


class ClusterGibbs(Gibbs):
    chains: list[ClusterChain]

    def __init__(self, settings: dict[str, Any], structure: Structure, source: Source) -> None:
        super().__init__(settings, structure, source)
        self.team: Team | None = None
        self.done = self.wanted = 0  # sweeps that the workers have made, and that the fit has

    def start(self, timetable: Timetable, seed: int) -> None:
        self.timetable, self.seeds = timetable, chain_seeds(seed, self.settings["n_chains"])
        self.chains = [ClusterChain(self, at, timetable, own) for at, own in enumerate(self.seeds)]
        self.first = self.latest = Snapshot(0, [chain.globals_state() for chain in self.chains])

    def start_from(self, chain: int, state: dict[str, Any], iteration: int) -> None:
        self.first.iteration = self.wanted = iteration
        self.first.states[chain] = state
        self.first.rows.append(state["rows"])

    def step(self, iteration: int, threads: int) -> list[list[float]]:
        def advance(team: Team) -> list[list[float]]:
            if len(team.hands) > 1 and self.done and time.monotonic() >= self.snapshot_due:
                self._take_snapshot(team)
            return self._sweep(threads)

        lines = self._with_team(advance, threads)
        self.wanted = iteration
        return lines

    def gather_rows(self, chain: int) -> State:
        def gather(team: Team) -> State:
            parts = team.results(list(self._pieces(team).values()))
            pieces = {index: own[chain] for some in parts for index, own in some.items()}
            return row_states.join([pieces[index] for index in sorted(pieces)])

        return self._with_team(gather, 1)

    def _sweep(self, threads: int) -> list[list[float]]:
        lines = [chain.step(self.done + 1, threads) for chain in self.chains]
        self.done += 1
        return lines

    def _with_team(self, action: Callable[[Team], Result], threads: int) -> Result:
        def attempt() -> Result:
            team = self.team or self._form_team(threads)
            while self.done < self.wanted:
                self._sweep(threads)
            return action(team)

        return despite_losses(attempt, lambda: setattr(self, "team", None))

    def _pieces(self, team: Team) -> dict[str, Any]:
        merges = [chain.merges for chain in self.chains]
        return {
            address: team.call(address, Resident.pieces, self.done, merges)
            for address in team.hands
        }

    def _take_snapshot(self, team: Team) -> None:
        started, pieces, addresses = time.monotonic(), self._pieces(team), list(team.hands)
        snapshot = Snapshot(self.done, [chain.globals_state() for chain in self.chains])
        for address, neighbour in zip(addresses, [*addresses[1:], addresses[0]], strict=True):
            indices = {own.index for own in team.hands[address]}
            spare = team.submit(neighbour, _only, pieces[address], indices)
            snapshot.copies.append((indices, {address: pieces[address], neighbour: spare}))
        team.wait(future for _, own in snapshot.copies for future in own.values())
        self.latest, now = snapshot, time.monotonic()
        self.snapshot_due = now + SNAPSHOT_EVERY * max(1, now - started)  # at most 2% of the time

    def _form_team(self, threads: int) -> Team:
        n_jobs = self.settings["n_jobs"]
        team = Team(self.source, n_jobs, Resident, self.structure, self.timetable, self.seeds)
        alive = team.client.nthreads().keys()
        if not all(own.keys() & alive for _, own in self.latest.copies):
            self.latest = self.first
        self.done = self.latest.iteration
        if self.done:
            given = (
                self._from_workers(team, alive) if self.latest.copies else self._from_client(team)
            )
            team.results(
                [team.call(at, Resident.restore, self.done, *given[at]) for at in team.hands]
            )
        for chain, state in zip(self.chains, self.latest.states, strict=True):
            chain.restore_globals(state, self.done, threads)
            chain.merges = []
        self.team, self.snapshot_due = team, time.monotonic() + SNAPSHOT_EVERY * (not self.wanted)
        return team

    def _from_workers(self, team: Team, alive: Any) -> dict[str, list[Any]]:
        given: dict[str, list[Any]] = {address: [] for address in team.hands}
        for held, own in self.latest.copies:
            keeper = min(own.keys() & alive)
            for address, hand in team.hands.items():
                if indices := held & {assignment.index for assignment in hand}:
                    given[address].append(team.submit(keeper, _only, own[keeper], indices))
        return given

    def _from_client(self, team: Team) -> dict[str, list[Any]]:
        answers = team.results([team.call(address, Resident.piece_sizes) for address in team.hands])
        sizes = dict(sorted(item for some in answers for item in some.items()))
        by_chain = [row_states.cut(state, list(sizes.values())) for state in self.latest.rows]
        pieces = {index: [own[at] for own in by_chain] for at, index in enumerate(sizes)}
        return {
            address: [team.share(_only(pieces, {own.index for own in hand}), address)]
            for address, hand in team.hands.items()
        }
