"""Gibbs sampling as a run: how long it is, and where its chains get their rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpfm._data.sources import InMemory, RowBatch, Source
from dpfm._fit.chain import Visit
from dpfm._fit.gibbs_chain import GibbsChain, LocalChain, local_chains
from dpfm._fit.phases import locate
from dpfm._fit.plan import Workload
from dpfm._fit.run import Run, require_room
from dpfm._model import Structure
from dpfm._settings import Settings
from dpfm._state import State

# Between these numbers of tokens, a fit's phases have their usual lengths.
_SMALL, _LARGE, _LARGE_PER_COLUMN = 500_000, 1_000_000, 100
_LONGEST_PACE = 4  # times those lengths, for the smallest corpora
_WINDOW = 5  # sweeps between checks, which compare the last such mean with the one before
_SHORTEST_TRACE = 3  # sweeps; fewer have no second difference, by which the noise is judged
_SETTLED = 0.03  # a change in log likelihood per token; where sweeps are dear, a larger one


def checked_chains(
    structure: Structure, states: list[State], seeds: list[int], batch: RowBatch
) -> list[LocalChain]:
    shape = structure.n_features, *structure.widths
    require_room(shape, len(seeds), len(batch.numbers), batch.matrix.nnz)
    return local_chains(structure, states, seeds, batch)


class Gibbs(Run):
    unit = "sweep"
    chains: Sequence[GibbsChain]
    n_steps = 1000  # so that SVI goes on from it with small steps

    def __init__(self, settings: Settings, source: Source) -> None:
        if (summary := source.summary) is None:
            raise ValueError(
                "Gibbs sampling needs one matrix in memory. For a folder of shards or an iterable "
                'of batches, set inference="svi"; or pass a cluster\'s client.'
            )
        super().__init__(settings, source)
        self.summary, self.row_lengths = summary, summary.length_quantiles()
        n_side = source.side.tokens.nnz - len(source.side.withheld)
        side_tokens = n_side * sum(block.weight for block in source.side.blocks)
        tokens = min(summary.n_tokens + side_tokens, 4 * (summary.n_entries + n_side))
        # A small corpus has cheap sweeps. One of a large corpus teaches more, so fewer are needed.
        most = int(np.clip(round(1e10 / tokens, -2), 300, 1000))
        large = max(_LARGE, _LARGE_PER_COLUMN * summary.n_columns)
        pace = np.sqrt(np.clip(tokens, _SMALL, large) / tokens)
        self.work = Workload("gibbs", most, float(min(pace, _LONGEST_PACE)))

    def fingerprints(self) -> dict[str, str]:
        """Unlike the source's own, this one is the same on a cluster and off it."""
        return {"rows": self.summary.fingerprint}

    def visit(self, visit: Visit, threads: int) -> None:
        for chain in self.chains:
            chain.visit(visit, threads)

    def step(self, threads: int, waited: float = 0) -> dict[str, float]:
        """A phase that lasts until the fit has settled is prolonged at its end, if it has not."""
        record, place = super().step(threads, waited), locate(self.phases, self.iteration)
        phase = place.phase
        if place.left == 0 and _SHORTEST_TRACE <= phase.length <= phase.longest - _WINDOW:
            trace = self.history.mean_of("log_likelihood")[-2 * _WINDOW :]
            change = abs(trace[-len(trace) // 2 :].mean() - trace[: len(trace) // 2].mean())
            # A small corpus's trace is noisy, which the second differences show apart from a trend.
            if change > _SETTLED / min(self.work.pace, 1) ** 2 + np.diff(trace, 2).std():
                longer = replace(phase, length=phase.length + _WINDOW)
                self.phases[self.phases.index(phase)] = longer
        return record


class LocalGibbs(Gibbs):
    source: InMemory

    def new_chains(self, states: list[State], seeds: list[int]) -> list[LocalChain]:
        batch = RowBatch(self.source.matrix, np.arange(self.source.n_rows))
        return checked_chains(self.structure, states, seeds, self.source.side.join(batch))
