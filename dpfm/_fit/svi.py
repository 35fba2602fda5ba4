"""Stochastic variational inference as a run. All its chains see the same minibatches."""

import math
from typing import Any

import numpy as np

from dpfm._fit.chain import Visit
from dpfm._fit.plan import Plan, Workload, svi_plan
from dpfm._fit.run import Run
from dpfm._fit.svi_chain import SviChain
from dpfm._model.native import CoreRows, Sweep
from dpfm._model.posterior import Posterior
from dpfm._model.state import State
from dpfm._rows.minibatches import Minibatches
from dpfm._rows.rows import Rows
from dpfm._rows.sources import Source
from dpfm._settings.checked import Settings

_USUAL_STEPS = 2000
_LOCAL_SWEEPS = 6, 14  # with fewer, gates stay near their start; more cost time
_SWEEPS_OF_ONE_TOKEN = 100  # over the root of a row's length: many tokens settle its factors soon


class Svi(Run):
    """A run of SVI. A subclass knows where the rows are."""

    unit = "step"
    chains: list[SviChain]
    minibatch: Rows  # the next, if it is in this process
    earlier_steps = 0  # that count toward the step size, beside this model's iterations

    def __init__(self, settings: Settings, source: Source) -> None:
        super().__init__(settings, source)
        self.epoch_steps = math.ceil(source.n_rows / settings.batch_size)
        self.work = Workload(max(_USUAL_STEPS, self.epoch_steps))

    @property
    def n_steps(self) -> int:
        return self.earlier_steps + self.iteration

    def plan(self, may_stop_early: bool) -> Plan:
        return svi_plan(self.settings, self.work, may_stop_early)

    def fingerprints(self) -> dict[str, str]:
        return {"source": self.source.digest}

    def new_chains(self, states: list[State], seeds: list[int]) -> list[SviChain]:
        pairs = zip(states, seeds, strict=True)
        return [SviChain(self.structure, state, seed) for state, seed in pairs]

    def minibatch_size(self) -> tuple[int, float]:
        """The next minibatch's number of rows, and their mean number of tokens."""
        matrix = self.minibatch.matrix
        weights = np.array(
            [1 if block.is_data else block.weight for block in self.structure.blocks]
        )
        n_tokens = matrix.data @ weights[self.structure.block_numbers()[matrix.indices]]
        return self.minibatch.size, n_tokens / self.minibatch.size

    def collect(self, sweeps: list[Sweep], threads: int) -> None:
        """Replace each chain's statistics by those of the next minibatch."""
        for chain, sweep in zip(self.chains, sweeps, strict=True):
            rows = CoreRows(self.structure, self.minibatch.matrix, batches=self.minibatch.batches)
            rows.collect(sweep, chain.statistics, threads)

    def rate_for(self, size: int, full_size: int) -> float:
        """The next step's size. A few left-over rows move the globals less than many do."""
        return self.settings.step_size(self.n_steps + 1) * min(1, 2 * size / full_size)

    def visit(self, visit: Visit, threads: int) -> None:
        """Let all chains learn from the minibatch.

        None moves until all have their statistics, so that a failure leaves them in step.
        """
        settings = self.settings
        step = self.n_steps + 1
        size, mean_length = self.minibatch_size()
        full_size = min(settings.batch_size, self.chains[0].state.n_rows)
        rate = self.rate_for(size, full_size)
        usual = np.clip(_SWEEPS_OF_ONE_TOKEN / np.sqrt(1 + mean_length), *_LOCAL_SWEEPS).round()
        sweeps = [chain.sweep(step, settings.local_sweeps or int(usual)) for chain in self.chains]
        self.collect(sweeps, threads)
        for chain, sweep in zip(self.chains, sweeps, strict=True):
            chain.absorb(rate, size * sweep.recorded, full_size, threads)


class LocalSvi(Svi):
    """SVI over a source that this process reads."""

    def new_chains(self, states: list[State], seeds: list[int]) -> list[SviChain]:
        settings = self.settings
        # These are taken now, since parts that come only once will be spent at the end.
        _ = self.source.sample, self.source.longest_rows
        self.minibatches = Minibatches(
            self.source, settings.batch_size, self.seed, settings.shuffle
        )
        return super().new_chains(states, seeds)

    def prepare(self) -> None:
        self.minibatch = self.minibatches.peek()
        self.row_lengths = self.minibatches.row_lengths

    def visit(self, visit: Visit, threads: int) -> None:
        super().visit(visit, threads)
        self.minibatches.advance()

    def tree(self) -> dict[str, Any]:
        return super().tree() | {"position": self.minibatches.position}

    def restore(self, tree: dict[str, Any], posterior: Posterior, threads: int) -> None:
        super().restore(tree, posterior, threads)
        self.minibatches.position = tuple(tree["position"])
        self.row_lengths = self.minibatches.row_lengths = posterior.row_lengths

    def close(self) -> None:
        self.minibatches.close()
