"""Stochastic variational inference as a run. All its chains see the same minibatches."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dpfm._data.minibatches import Minibatches
from dpfm._data.sources import Source
from dpfm._fit.chain import Visit
from dpfm._fit.plan import Workload
from dpfm._fit.run import Run
from dpfm._fit.svi_chain import SviChain
from dpfm._native import Rows, Sweep, unmarked
from dpfm._posterior import Posterior
from dpfm._settings import Settings
from dpfm._state import State

_USUAL_STEPS = 2000
_LOCAL_SWEEPS = 6, 14  # with fewer, gates stay near their start; more cost time
_SWEEPS_OF_ONE_TOKEN = 100  # over the root of a row's length: many tokens settle its factors soon


class Svi(Run):
    """A subclass knows where the rows are."""

    unit = "step"
    chains: list[SviChain]
    batch: csr_array  # the next minibatch, if it is in this process
    earlier_steps = 0  # that count toward the step size, beside this model's iterations

    def __init__(self, settings: Settings, source: Source) -> None:
        super().__init__(settings, source)
        self.epoch_steps = -(-source.n_rows // settings.batch_size)
        self.work = Workload("svi", max(_USUAL_STEPS, self.epoch_steps))

    @property
    def n_steps(self) -> int:
        return self.earlier_steps + self.iteration

    def fingerprints(self) -> dict[str, str]:
        return {"source": self.source.digest}

    def new_chains(self, states: list[State], seeds: list[int]) -> list[SviChain]:
        return [SviChain(self.structure, *own) for own in zip(states, seeds, strict=True)]

    def minibatch_size(self) -> tuple[int, float]:
        """The next minibatch's number of rows, and their mean number of tokens."""
        batch, blocks = unmarked(self.batch, self.structure.shapes[0][0])[0], self.structure.blocks
        weights = np.array([1 if block.is_seen else block.weight for block in blocks])
        tokens = batch.data @ weights[self.structure.block_numbers()[batch.indices]]
        return batch.shape[0], tokens / batch.shape[0]

    def collect(self, sweeps: list[Sweep], threads: int) -> None:
        """Replace each chain's statistics by those of the next minibatch."""
        for chain, sweep in zip(self.chains, sweeps, strict=True):
            Rows(self.structure, self.batch).collect(sweep, chain.statistics, threads)

    def visit(self, visit: Visit, threads: int) -> None:
        """No chain moves until all have their statistics, so that a failure leaves them in step."""
        settings, step, (size, mean_length) = self.settings, self.n_steps + 1, self.minibatch_size()
        full = min(settings.batch_size, self.chains[0].state.n_rows)
        # A few left-over rows should not move the globals as far as a full minibatch does.
        rate = settings.step_size(step) * min(1, 2 * size / full)
        usual = np.clip(_SWEEPS_OF_ONE_TOKEN / np.sqrt(1 + mean_length), *_LOCAL_SWEEPS).round()
        sweeps = [chain.sweep(step, settings.local_sweeps or int(usual)) for chain in self.chains]
        self.collect(sweeps, threads)
        for chain, sweep in zip(self.chains, sweeps, strict=True):
            chain.absorb(rate, size * sweep.recorded, full, threads)


class LocalSvi(Svi):
    """SVI over a source that this process reads."""

    def new_chains(self, states: list[State], seeds: list[int]) -> list[SviChain]:
        size, shuffle = self.settings.batch_size, self.settings.shuffle
        self.batches = Minibatches(self.source, size, self.seed, shuffle)
        return super().new_chains(states, seeds)

    def prepare(self) -> None:
        self.batch = self.batches.peek()
        self.row_lengths = self.batches.row_lengths

    def visit(self, visit: Visit, threads: int) -> None:
        super().visit(visit, threads)
        self.batches.advance()

    def tree(self) -> dict[str, Any]:
        return super().tree() | {"position": self.batches.position}

    def restore(self, tree: dict[str, Any], posterior: Posterior, threads: int) -> None:
        super().restore(tree, posterior, threads)
        self.batches.position = tuple(tree["position"])
        self.row_lengths = self.batches.row_lengths = posterior.row_lengths

    def close(self) -> None:
        self.batches.close()
