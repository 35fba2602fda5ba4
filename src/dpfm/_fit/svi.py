"""Stochastic variational inference: the row kernel on a minibatch, then a natural-gradient step."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dpfm import _core
from dpfm._data.minibatches import Minibatches
from dpfm._data.sources import Source
from dpfm._draws import Draw
from dpfm._fit.chain import Chain, starting_counts
from dpfm._fit.pruning import prune
from dpfm._fit.run import Run
from dpfm._fit.schedule import SamplingSchedule
from dpfm._history import summarise
from dpfm._model import Keywords, Parameters, Structure, Sum, is_active, scale_within
from dpfm._posterior import Posterior
from dpfm._settings import Settings
from dpfm._sweep import Rows, Sweep
from dpfm._utils.native import Array, stream_key

MERGE_EVERY = 20
_USUAL_STEPS = 2000
_WARM_UP_STEPS = 200
_LAST_MERGE = 720  # merged topics do not come back, so a longer fit must not merge for longer
_START_SWEEPS = 3  # ungated, since a row comes to each step without a state
_WARM_SWEEPS = 2  # further ungated ones, which a step of the warm-up learns from
_LOCAL_SWEEPS = 6, 14  # with fewer, gates stay near their start; more cost time
_SWEEPS_OF_ONE_TOKEN = 100  # over the root of a row's length: many tokens settle its factors soon
_RECORDED_SHARE = 0.4  # of the local sweeps; the earlier ones still remember their start
_SMOOTHING_PER_TOKEN = 0.03  # enough for an emptied cell to be drawn again within some steps
_SMOOTHING_PER_CELL = 0.04  # the limit, beyond which it would blur the topics
_IN_USE = 0.01  # of an even share; under `active`'s tenth, so that a small topic can still grow
_SMALLEST_STORED = 0.04  # of the prior; smaller cells hardly matter, and would make a draw dense


class SviChain(Chain):
    """The natural parameters of the globals, as running averages of whole-corpus statistics."""

    def __init__(
        self,
        structure: Structure,
        schedule: SamplingSchedule,
        seed: int,
        n_rows: int,
        settings: Settings,
    ) -> None:
        if structure.learns_eta:  # averaged counts are smoother than drawn ones, and inflate it
            raise ValueError('eta="learn" needs Gibbs sampling; give SVI a number.')
        super().__init__(structure, schedule, seed, n_rows)
        self.settings, self.batch_size = settings, min(settings.batch_size, n_rows)
        self.rate = 0.0  # the last step size
        self.counts, self.sums = starting_counts(structure), self.statistics.sums()
        self.equal_weights = self.parameters.start_weights[0]
        self._blend()

    def learn(self, batch: csr_array, step: int, threads: int) -> list[float]:
        """Take step number ``step``, counted from 1, and return its line of the history."""
        sweep = self.local_step(step, batch.data.sum() / batch.shape[0])
        Rows(self.structure, batch).collect(sweep, self.statistics, threads)
        return self.absorb(step, batch.shape[0], sweep.recorded, threads)

    def local_step(self, step: int, mean_length: float) -> Sweep:
        sweep = Sweep(self.parameters, self.loadings, stream_key(self.seed, "rows", step))
        if self.schedule.warms(step):
            ungated = _START_SWEEPS + _WARM_SWEEPS
            return sweep._replace(ungated=ungated, exact=0, recorded=_WARM_SWEEPS)
        usual = np.clip(_SWEEPS_OF_ONE_TOKEN / np.sqrt(1 + mean_length), *_LOCAL_SWEEPS)
        exact = self.settings.local_sweeps or int(usual.round())
        recorded = int(np.ceil(round(_RECORDED_SHARE * exact, 6)))
        return sweep._replace(ungated=_START_SWEEPS, exact=exact, recorded=recorded)

    def absorb(self, step: int, size: int, recorded: int, threads: int) -> list[float]:
        """Move the globals toward the statistics, which are of ``recorded`` sweeps of a batch."""
        # A few left-over rows should not move the globals as far as a full minibatch does.
        self.rate = rate = self.settings.step_size(step) * min(1, 2 * size / self.batch_size)
        gain = rate * self.n_rows / (size * recorded)
        pairs = zip(self.sums, self.statistics.sums(), strict=True)
        self.sums = [(1 - rate) * old + gain * new for old, new in pairs]
        self._blend(threads, 1 - rate, gain)
        if self.schedule.merges(step):
            prune(self, self.counts, self.sums, step, threads)
            self._blend(threads)
        if not self.schedule.warms(step + 1):
            self._set_mean_parameters(step)
        return summarise(self.statistics.mean_log_likelihood(), self.sums, self.n_rows)

    def _blend(self, threads: int = 1, keep: float = 1, gain: float = 0) -> None:
        priors = [self.eta[0] + self._smoothing(), *self.eta[1:]]
        for at, (layer, inputs, prior, kinds) in enumerate(self.structure.dirichlets(priors)):
            average, added = self.counts[layer][inputs], self.statistics.counts[layer][inputs]
            out = self.loadings[layer][inputs]
            _core.blend_loadings(average, added, keep, gain, prior, out, threads)
            if at == 0 and self.structure.keywords and self.rate:  # they would drown the start
                with self.with_keywords(average):
                    _core.blend_loadings(average, added, 1, 0, prior, out, threads)
            if kinds:
                scale_within(out[:, : average.shape[1]], kinds)
        self.cut_links()

    def keyword_counts(self, keywords: Keywords) -> Array:
        """They grow with the rows that `partial_fit` has seen."""
        return keywords.counts(self.n_rows)

    def _smoothing(self) -> float:
        """Extra prior weight for the local step, which fades with the step size.

        One sampled token adds rate N / B to its cell. If that is far above eta, a cell that chance
        has emptied is hardly ever sampled again, and topics lose their rarer words for good.
        """
        one_token = self.rate * self.n_rows / self.batch_size
        mean_cell = self.sums[0][Sum.ASSIGNED].mean() / self.structure.n_features
        return float(min(_SMOOTHING_PER_TOKEN * one_token, _SMOOTHING_PER_CELL * mean_cell))

    def _set_mean_parameters(self, step: int) -> None:
        """Topics in use keep equal start weights.

        A short local chain partly remembers its start, so learnt weights would favour common topics
        at every step, until the rare ones died out.
        """
        self.update_parameters(self.counts, self.sums, lambda shape, _: shape, step)
        weights = self.parameters.start_weights
        weights[0] = np.where(is_active(self.sums[0], _IN_USE), self.equal_weights, weights[0])

    def draw(self) -> Draw:
        return self.as_draw(self.counts, self.sums, _SMALLEST_STORED)

    def start_from(self, draw: Draw, n_rows: int, step: int, threads: int) -> None:
        """Go on from a draw of a fit to ``n_rows`` rows, by either method."""
        self.eta = [stored.prior for stored in draw.loadings]
        pairs = zip(self.structure.dirichlets(self.eta), draw.loadings, strict=True)
        for (layer, inputs, *_), stored in pairs:
            self.counts[layer][inputs] = stored.counts().toarray()
        if keywords := self.structure.keywords:
            held = self.counts[0][*keywords.cells] - keywords.counts(n_rows)
            self.counts[0][*keywords.cells] = held.clip(0)
        self.sums = [means * n_rows for means in draw.row_means]
        self._set_mean_parameters(step)
        self.rate = self.settings.step_size(step)
        self._blend(threads)

    def state(self) -> dict[str, Any]:
        own = {"counts": self.counts, "sums": self.sums, "rate": self.rate}
        return own | {"parameters": vars(self.parameters)}

    def restore(self, state: dict[str, Any], iteration: int, threads: int) -> None:
        self.counts, self.sums, self.rate = state["counts"], state["sums"], state["rate"]
        self.parameters = Parameters(**state["parameters"])
        self._blend(threads)


class Svi(Run):
    """All chains see the same minibatches. A subclass knows where the rows are."""

    unit = "step"
    chains: list[SviChain]

    def __init__(self, settings: Settings, source: Source) -> None:
        super().__init__(settings, source)
        self.fingerprint = source.fingerprint()
        self.epoch_steps = -(-source.n_rows // settings.batch_size)
        usual = max(_USUAL_STEPS, self.epoch_steps, 2 * (settings.burn_in or 0))
        self.max_iter = settings.max_iter or usual

    def plan(self, rolling: bool) -> SamplingSchedule:
        schedule = SamplingSchedule.spread(self.max_iter, self.settings, MERGE_EVERY, rolling)
        until, warm_up = min(schedule.merge_until, _LAST_MERGE), schedule.burn_in // 4
        stages = min(warm_up, _WARM_UP_STEPS), until // 4, 3 * until / 5
        return replace(schedule, merge_until=until).staged(*stages)

    def new_chains(self, seeds: list[int]) -> list[SviChain]:
        shared = self.source.n_rows, self.settings
        return [SviChain(self.structure, self.schedule, seed, *shared) for seed in seeds]


class LocalSvi(Svi):
    """SVI over a source that this process reads."""

    def start(self, schedule: SamplingSchedule, seed: int) -> None:
        super().start(schedule, seed)
        size, shuffle = self.settings.batch_size, self.settings.shuffle
        self.batches = Minibatches(self.source, size, seed, shuffle)

    def prepare(self) -> None:
        self.batches.peek()
        self.row_lengths = self.batches.row_lengths

    def advance(self, iteration: int, threads: int) -> list[list[float]]:
        lines = [chain.learn(self.batches.peek(), iteration, threads) for chain in self.chains]
        self.batches.advance()
        return lines

    def state(self) -> dict[str, Any]:
        return super().state() | {"method": {"position": self.batches.position}}

    def restore(self, state: dict[str, Any], posterior: Posterior, threads: int) -> None:
        super().restore(state, posterior, threads)
        self.batches.position = tuple(state["method"]["position"])
        self.row_lengths = self.batches.row_lengths = posterior.row_lengths

    def close(self) -> None:
        self.batches.close()
