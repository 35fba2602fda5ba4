"""Stochastic variational inference: the row kernel on a minibatch, then a natural-gradient step."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dpfm import _core
from dpfm._data.minibatches import Minibatches
from dpfm._data.sources import Source
from dpfm._draws import Draw, SparseLoadings
from dpfm._fit.merging import retire_surplus
from dpfm._fit.run import Method
from dpfm._history import summarise
from dpfm._model import (
    Parameters,
    Statistics,
    Structure,
    Sum,
    chain_seeds,
    is_active,
    start_weights,
    starting_counts,
    starting_parameters,
)
from dpfm._schedules import resolve_schedule
from dpfm._timetable import Timetable
from dpfm._utils.limits import require_room_to_fit
from dpfm._utils.native import Array, factor_table, numbered_rows, stream_key

_START_SWEEPS = 3
_WARM_UP_STEPS = 200
_LAST_MERGE = 720  # merged topics do not come back, so a longer fit must not merge for longer
_USUAL_STEPS = 2000


def require_fixed_eta(structure: Structure) -> None:
    """SVI's averaged counts are smoother than sampled ones, and would inflate eta."""
    if structure.learns_eta:
        raise ValueError('eta="learn" needs Gibbs sampling; give SVI a number.')


class SviChain:
    """The natural parameters of the globals, as running averages of whole-corpus statistics."""

    def __init__(
        self, structure: Structure, settings: dict[str, Any], seed: int, n_rows: int
    ) -> None:
        self.structure = structure
        self.schedule = resolve_schedule(settings)
        self.batch_size = int(settings["batch_size"])
        self.local_sweeps = settings["local_sweeps"]
        self.seed = seed
        self.rate = 0.0  # the last step size
        self.eta = list(structure.eta)
        self.n_rows = n_rows
        self.statistics = Statistics(structure)
        self.counts = starting_counts(structure, np.float32)
        self.sums = self.statistics.sums()
        self.parameters = starting_parameters(structure)
        self.equal_weights = self.parameters.start_weights[0]
        self.loadings = [factor_table(*shape) for shape in structure.training_shapes]
        self._blend(1, 0, 1)

    def learn(self, batch: csr_array, step: int, timetable: Timetable, threads: int) -> list[float]:
        """Take step number ``step``, counted from 1, and return its line of the history."""
        size, n_tokens = batch.shape[0], int(batch.data.sum())
        plan = self.plan(step, timetable, n_tokens / size)
        rows = numbered_rows(batch, self.structure.widths, self.structure.kernel)
        native = self.parameters.native(self.structure, self.loadings, threads)
        self.statistics.collect(rows, native, _core.Plan(**plan), threads)
        return self.absorb(step, timetable, size, n_tokens, plan["recorded"], threads)

    def plan(self, step: int, timetable: Timetable, mean_length: float) -> dict[str, Any]:
        """The arguments of the local step's `_core.Plan`."""
        key = stream_key(self.seed, "rows", step)
        if timetable.warms(step):
            return {"key": key, "ungated": _START_SWEEPS + 2, "exact": 0, "recorded": 2}
        # A long row's tokens pin its factors down in fewer sweeps.
        sweeps = int(self.local_sweeps or np.clip(100 / np.sqrt(1 + mean_length), 6, 14).round())
        return {
            "key": key,
            "ungated": _START_SWEEPS,
            "exact": sweeps,
            "recorded": (2 * sweeps + 4) // 5,
        }

    def absorb(
        self, step: int, timetable: Timetable, size: int, n_tokens: int, recorded: int, threads: int
    ) -> list[float]:
        """Move the globals toward the statistics, which are of ``recorded`` sweeps of a batch."""
        # A few left-over rows should not move the globals as far as a full minibatch does.
        rate = self.schedule(step) * min(1, 2 * size / min(self.batch_size, self.n_rows))
        gain = rate * self.n_rows / (size * recorded)
        pairs = zip(self.sums, self.statistics.sums(), strict=True)
        self.sums = [(1 - rate) * old + gain * new for old, new in pairs]
        self.rate = rate
        self._blend(1 - rate, gain, threads)
        if timetable.merges(step):
            retire_surplus(self.counts, self.sums)
            self._blend(1, 0, threads)
        if not timetable.warms(step + 1):
            self.parameters = self._mean_parameters()
        per_token = self.statistics.log_likelihood / max(1, recorded * n_tokens)
        return summarise(per_token, self.sums, self.n_rows)

    def _blend(self, keep: float, gain: float, threads: int) -> None:
        priors = [self.eta[0] + self._smoothing(), *self.eta[1:]]
        for layer, inputs, prior in self.structure.blocks(priors):
            average, added = self.counts[layer][inputs], self.statistics.counts[layer][inputs]
            out = self.loadings[layer][inputs]
            _core.blend_loadings(average, added, keep, gain, prior, out, threads)

    def _smoothing(self) -> float:
        """Extra prior weight for the local step, which fades with the step size.

        One sampled token adds rate N / B to its cell. If that is far above eta, a cell that chance
        has emptied is hardly ever sampled again, and topics lose their rarer words for good.
        """
        one_token = self.rate * self.n_rows / min(self.batch_size, self.n_rows)
        mean_cell = self.sums[0][Sum.ASSIGNED].mean() / self.structure.n_features
        return float(min(0.03 * one_token, 0.04 * mean_cell))

    def _mean_parameters(self) -> Parameters:
        """E[r] = (1 + tables) / (1 + exposure) and E[lambda] = (1 + sum z) / (1 + N).

        Topics in use keep equal start weights. A short local chain partly remembers its start, so
        learnt weights would favour common topics at every step, until the rare ones died out.
        """
        weights = [start_weights(sums) for sums in self.sums]
        in_use = is_active(self.sums[0], least=0.01)
        weights[0] = np.where(in_use, self.equal_weights, weights[0])
        dispersions = [(1 + sums[Sum.TABLES]) / (1 + sums[Sum.EXPOSURE]) for sums in self.sums]
        return Parameters(dispersions, weights, (1 + self.sums[-1][Sum.SENT]) / (1 + self.n_rows))

    def draw(self) -> Draw:
        # Cells far below the prior are dropped, which keeps a draw sparse.
        blocks = [
            SparseLoadings.from_counts(self.counts[layer][inputs], prior, 0.04 * min(prior, 1))
            for layer, inputs, prior in self.structure.blocks(self.eta)
        ]
        return Draw.from_blocks(blocks, self.parameters, [sums / self.n_rows for sums in self.sums])

    def start_from(self, draw: Draw, n_rows: int, step: int, threads: int) -> None:
        """Go on from a draw of a fit to ``n_rows`` rows, by either method."""
        self.eta = [stored.prior for stored in draw.loadings]
        counts = starting_counts(self.structure, np.float32)
        blocks = self.structure.blocks(self.eta)
        for (layer, inputs, _), stored in zip(blocks, draw.blocks(), strict=True):
            counts[layer][inputs] = stored.counts().toarray()
        self.counts, self.sums = counts, [means * n_rows for means in draw.row_means]
        self.parameters, self.rate = self._mean_parameters(), self.schedule(step)
        self._blend(1, 0, threads)

    def state(self) -> dict[str, Any]:
        return {
            "counts": self.counts,
            "sums": self.sums,
            "parameters": vars(self.parameters),
            "rate": self.rate,
        }

    def restore(self, state: dict[str, Any], iteration: int, threads: int) -> None:
        self.counts, self.sums, self.rate = state["counts"], state["sums"], state["rate"]
        self.parameters = Parameters(**state["parameters"])
        self._blend(1, 0, threads)


class Svi(Method):
    """All chains see the same minibatches. A subclass knows where the rows are."""

    unit = "step"
    chains: list[SviChain]

    def __init__(self, settings: dict[str, Any], structure: Structure, source: Source) -> None:
        require_fixed_eta(structure)
        require_room_to_fit(structure, settings["n_chains"], 0, 0)
        self.settings = settings
        self.structure = structure
        self.source = source
        self.fingerprint = source.fingerprint()
        self.n_rows = source.n_rows
        one_pass = -(-source.n_rows // int(settings["batch_size"]))
        usual = max(_USUAL_STEPS, one_pass, 2 * (settings["burn_in"] or 0))
        self.max_iter = int(settings["max_iter"] or usual)

    def plan(self, rolling: bool) -> Timetable:
        timetable = Timetable.spread(self.max_iter, self.settings, _WARM_UP_STEPS, 20, rolling)
        return replace(timetable, merge_until=min(timetable.merge_until, _LAST_MERGE))

    def start(self, timetable: Timetable, seed: int) -> None:
        self.timetable = timetable
        seeds = chain_seeds(seed, self.settings["n_chains"])
        self.chains = [SviChain(self.structure, self.settings, own, self.n_rows) for own in seeds]


class LocalSvi(Svi):
    """SVI over a source that this process reads."""

    def start(self, timetable: Timetable, seed: int) -> None:
        super().start(timetable, seed)
        size, shuffle = int(self.settings["batch_size"]), self.settings["shuffle"]
        self.batches = Minibatches(self.source, size, seed, shuffle)

    def prepare(self) -> None:
        self.batches.peek()

    def step(self, iteration: int, threads: int) -> list[list[float]]:
        batch = self.batches.peek()
        lines = [chain.learn(batch, iteration, self.timetable, threads) for chain in self.chains]
        self.batches.advance()
        return lines

    def row_lengths(self) -> Array:
        return self.batches.row_lengths

    def state(self) -> dict[str, Any]:
        return {"position": self.batches.position, "row_lengths": self.batches.row_lengths}

    def restore(self, state: dict[str, Any]) -> None:
        self.batches.position = tuple(state["position"])
        self.batches.row_lengths = state["row_lengths"]

    def close(self) -> None:
        self.batches.close()
