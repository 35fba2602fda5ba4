"""Gibbs sampling as a run: how long it is, and where its chains get their rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpfm._fit.chain import Visit
from dpfm._fit.gibbs_chain import GibbsChain, LocalChain, local_chains
from dpfm._fit.phases import locate
from dpfm._fit.plan import Plan, Workload, gibbs_plan
from dpfm._fit.run import Run, require_room
from dpfm._model.state import State
from dpfm._model.structure import Structure
from dpfm._rows.rows import Rows
from dpfm._rows.sources import InMemory, Source
from dpfm._settings.checked import Settings

# Between these numbers of tokens, a fit's phases have their usual lengths.
_SMALL, _LARGE, _LARGE_PER_COLUMN = 500_000, 1_000_000, 100
_LONGEST_PACE = 4  # times those lengths, for the smallest corpora
_WINDOW = 5  # sweeps between checks, which compare the last such mean with the one before
_SHORTEST_TRACE = 3  # sweeps; fewer have no second difference, by which the noise is judged
_SETTLED = 0.03  # a change in log likelihood per token; where sweeps are dear, a larger one


def checked_chains(
    structure: Structure, states: list[State], seeds: list[int], rows: Rows
) -> list[LocalChain]:
    """Make `local_chains`, if there is room for them."""
    require_room((structure.n_features, *structure.widths), len(seeds), rows.size, rows.matrix.nnz)
    return local_chains(structure, states, seeds, rows)


class Gibbs(Run):
    """A run of Gibbs sampling. A subclass knows where the rows are."""

    unit = "sweep"
    chains: Sequence[GibbsChain]
    n_steps = 1000  # so that SVI goes on from it with small steps

    def __init__(self, settings: Settings, source: Source) -> None:
        if source.summary is None:
            raise ValueError(
                "Gibbs sampling needs one matrix in memory. For a folder of shards or an iterable "
                'of parts, set inference="svi"; or pass a cluster\'s client.'
            )
        super().__init__(settings, source)
        self.summary = source.summary
        self.row_lengths = self.summary.length_quantiles()
        self.work = self._workload()

    def _workload(self) -> Workload:
        """A small corpus has cheap sweeps. One of a large corpus teaches more, so fewer will do."""
        n_tokens, n_entries = self.summary.n_tokens, self.summary.n_entries
        for further in self.source.annotations.further_tokens:
            n_tokens += further.n_shown * further.block.weight
            n_entries += further.n_shown
        cost = min(n_tokens, 4 * n_entries)  # large counts are split whole
        large = max(_LARGE, _LARGE_PER_COLUMN * self.summary.n_columns)
        pace = np.sqrt(np.clip(cost, _SMALL, large) / cost)
        return Workload(
            most_iterations=int(np.clip(round(1e10 / cost, -2), 300, 1000)),
            pace=float(min(pace, _LONGEST_PACE)),
            draws_counts=True,
        )

    def plan(self, may_stop_early: bool) -> Plan:
        return gibbs_plan(self.settings, self.work, may_stop_early)

    def fingerprints(self) -> dict[str, str]:
        """The rows' fingerprint, which unlike the source's is the same on a cluster and off it."""
        return {"rows": self.summary.fingerprint}

    def visit(self, visit: Visit, threads: int) -> None:
        for chain in self.chains:
            chain.visit(visit, threads)

    def step(self, threads: int, waited: float = 0) -> dict[str, float]:
        """Make an iteration. At its end, a phase that lasts until the fit has settled may grow."""
        record = super().step(threads, waited)
        place = locate(self.phases, self.iteration)
        phase = place.phase
        may_grow = _SHORTEST_TRACE <= phase.length <= phase.longest - _WINDOW
        if place.left == 0 and may_grow and not self._has_settled():
            self.phases[self.phases.index(phase)] = replace(phase, length=phase.length + _WINDOW)
        return record

    def _has_settled(self) -> bool:
        trace = self.history.mean_of("log_likelihood")[-2 * _WINDOW :]
        change = abs(trace[-len(trace) // 2 :].mean() - trace[: len(trace) // 2].mean())
        # A small corpus's trace is noisy, which the second differences show apart from a trend.
        return change <= _SETTLED / min(self.work.pace, 1) ** 2 + np.diff(trace, 2).std()


class LocalGibbs(Gibbs):
    """Gibbs sampling of one matrix in this process."""

    source: InMemory

    def new_chains(self, states: list[State], seeds: list[int]) -> list[LocalChain]:
        return checked_chains(self.structure, states, seeds, self.source.annotated())
