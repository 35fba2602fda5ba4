"""One chain of stochastic variational inference: a minibatch, then a natural-gradient step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dpfm._fit.chain import Chain
from dpfm._model.draws import Draw
from dpfm._model.native import RowStart, Sweep, blend_loadings
from dpfm._model.prior import prior_counts_added
from dpfm._model.state import Edit, State
from dpfm._model.structure import Structure, Sum, first_weight, is_active, scale_within
from dpfm._support.arrays import stream_key

_RECORDED_SHARE = 0.4  # of the exact sweeps; the earlier ones still depend on how the row began
_SMOOTHING_PER_TOKEN = 0.03  # enough for an emptied cell to be drawn again within some steps
_SMOOTHING_PER_CELL = 0.04  # the limit, beyond which it would blur the topics
_IN_USE = 0.01  # of an even share; under `active`'s tenth, so that a small topic can still grow
_SMALLEST_STORED = 0.04  # of the prior; smaller cells hardly matter, and would make a draw dense


class SviChain(Chain):
    """A chain whose state has running averages of minibatches, scaled up to the corpus."""

    def __init__(self, structure: Structure, state: State, seed: int) -> None:
        super().__init__(structure, state, seed)
        self.token_weight = 0.0  # what one sampled token added to its cell in the last step
        self._blend()

    def sweep(self, step: int, n_sweeps: int) -> Sweep:
        """What the rows of a minibatch are to do."""
        return Sweep(
            self.state.parameters,
            self.loadings,
            stream_key(self.seed, "rows", step),
            ungated=1,
            exact=n_sweeps,
            recorded=int(np.ceil(round(_RECORDED_SHARE * n_sweeps, 6))),
            start=RowStart.LIKELIEST,
            scaling=self.scaling,
        )

    def absorb(self, rate: float, n_visits: int, minibatch_size: int, threads: int) -> None:
        """Move the state toward the statistics, which are of ``n_visits`` sweeps of single rows."""
        state = self.state
        gain = rate * state.n_rows / n_visits
        self.token_weight = rate * state.n_rows / minibatch_size
        pairs = zip(state.sums, self.statistics.sums(), strict=True)
        state.sums = [(1 - rate) * old + gain * new for old, new in pairs]
        new_batches = self.statistics.batches(state.eta[0])
        if state.batches is not None and new_batches is not None:
            state.batches = new_batches.scaled(gain).plus(state.batches.scaled(1 - rate))
        self._blend(threads, 1 - rate, gain)

    def update(self, iteration: int, threads: int) -> None:
        """Set the parameters to their means, but give the topics in use equal start weights.

        A row's few sweeps partly remember their start, so learnt weights would favour common
        topics at every step, until the rare ones died out. The equal weight is at least the
        learnt weights' mean, or rows that have some of every topic would start with too few.
        """
        self.update_parameters(lambda shape, _: shape)
        weights = self.state.parameters.start_weights[0]
        is_in_use = is_active(self.state.sums[0], _IN_USE)
        weights[is_in_use] = max(first_weight(len(weights)), weights[is_in_use].mean())

    def follow(self, edits: Sequence[Edit], threads: int) -> None:
        self._blend(threads)

    def draw(self) -> Draw:
        return Draw.of(self.state, self.structure, _SMALLEST_STORED)

    def tree(self) -> dict[str, Any]:
        return {"state": self.state.tree(), "token_weight": self.token_weight}

    def restore(self, tree: dict[str, Any], threads: int) -> None:
        self.token_weight = tree["token_weight"]
        self._blend(threads)

    def _blend(self, threads: int = 1, keep: float = 1, gain: float = 0) -> None:
        """Set the counts to ``keep`` times theirs plus ``gain`` times the last, and Psi by them."""
        state, structure = self.state, self.structure
        eta = [state.eta[0] + self._smoothing(), *state.eta[1:]]
        for number, (layer, inputs, prior, kinds) in enumerate(structure.dirichlets(eta)):
            average = state.counts[layer][inputs]
            added = self.statistics.counts[layer][inputs]
            out = self.loadings[layer][inputs]
            blend_loadings(average, added, keep, gain, prior, out, threads)
            if number == 0 and structure.priors:  # which are all on the data's columns
                with prior_counts_added(average, structure.priors, state.n_rows):
                    blend_loadings(average, added, 1, 0, prior, out, threads)
            if kinds:
                scale_within(out[:, : average.shape[1]], kinds)
        self.free_of_batches(threads)
        self.cut_links()

    def _smoothing(self) -> float:
        """Extra prior weight for the rows' sweeps, which fades with the step size.

        If one sampled token adds far more than eta to its cell, then a cell that chance has emptied
        is hardly ever sampled again, and topics lose their rarer words for good.
        """
        mean_cell = self.state.sums[0][Sum.ASSIGNED].mean() / self.structure.n_features
        return float(min(_SMOOTHING_PER_TOKEN * self.token_weight, _SMOOTHING_PER_CELL * mean_cell))
