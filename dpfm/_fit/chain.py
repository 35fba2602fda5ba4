"""What the chains of Gibbs sampling and of SVI have in common.

A step has two halves: the rows are visited, and then the globals follow from their statistics.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dpfm._model.draws import Draw
from dpfm._model.history import summarise
from dpfm._model.multipliers import rescale
from dpfm._model.native import Scaling, Statistics, factor_table
from dpfm._model.state import Edit, State
from dpfm._model.structure import LOADING_FLOOR, Parameters, Structure, Sum
from dpfm._support.arrays import Array


class Visit(NamedTuple):
    """How the rows are swept in one iteration. The defaults make an exact step."""

    iteration: int
    # Whether the rows first take their likeliest state, under the means of Psi and without gates.
    places_rows: bool = False
    exact: bool = True  # whether an exact sweep is made


class Chain(ABC):
    """A state of the globals, with the Psi that follows from it and the rows' last statistics."""

    def __init__(self, structure: Structure, state: State, seed: int) -> None:
        self.structure = structure
        self.state = state
        self.seed = seed
        self.statistics = Statistics(structure)
        self.loadings = [factor_table(*shape) for shape in structure.shapes]
        self.scaling: Scaling | None = None  # what goes with those, if there are batches

    @abstractmethod
    def update(self, iteration: int, threads: int) -> None:
        """Make the second half of a step."""

    @abstractmethod
    def follow(self, edits: Sequence[Edit], threads: int) -> None:
        """Bring the rest of the chain into line with a state that has been edited."""

    @abstractmethod
    def draw(self) -> Draw: ...

    @abstractmethod
    def tree(self) -> dict[str, Any]:
        """What a checkpoint holds of the chain."""

    @abstractmethod
    def restore(self, tree: dict[str, Any], threads: int) -> None:
        """Take from that tree all but the state, which the chain was made with."""

    def summary(self) -> list[float]:
        """The chain's part of a line of the history."""
        return summarise(self.statistics.mean_log_likelihood(), self.state.sums, self.state.n_rows)

    def update_parameters(
        self, gamma: Callable[[Array, str], Array], background: float | None = None
    ) -> None:
        """Replace the parameters, each of which has a gamma posterior.

        ``gamma(shape, name)`` is a draw or the mean at a rate of 1.

        r              Gamma(1 + tables, 1 + exposure)
        lambda on top  Gamma(1 + sum z, 1 + N)
        background     Gamma(1 + its part of sum z, 1 + the exposure of the layer above)
        concentration  Gamma(1 + N, 1 + sum E)
        c's prior      Gamma(1 + N, 1 + sum c)

        An ungated sweep gives the backgrounds no part, so one can be given as ``background``.
        """
        structure, state, sums = self.structure, self.state, self.state.sums
        new = Parameters(
            dispersions=[
                gamma(1 + layer_sums[Sum.TABLES], str(layer)) / (1 + layer_sums[Sum.EXPOSURE])
                for layer, layer_sums in enumerate(sums)
            ],
            start_weights=[_start_weights(layer_sums) for layer_sums in sums],
            top_rates=gamma(1 + sums[-1][Sum.SENT], "top") / (1 + state.n_rows),
        )
        shape = np.array([1.0 + state.n_rows])
        rates = 1 + sums[0][:, 0]
        if structure.blocks[0].likelihood == "negative_binomial":
            new.concentration = float(gamma(shape, "scale")[0] / rates[Sum.SCALE])
        if structure.adapts:
            new.rate_prior = float(gamma(shape, "rate")[0] / rates[Sum.RATE])
            new.backgrounds = [
                self._background(layer, gamma, background) for layer in range(structure.depth - 1)
            ]
        state.parameters = new.within(state.alive)

    def _background(
        self, layer: int, gamma: Callable[[Array, str], Array], given_part: float | None
    ) -> Array:
        sums = self.state.sums[layer]
        if given_part is None:
            sent = np.maximum(sums[Sum.SENT] - self.state.counts[layer + 1].sum(axis=1), 0)
        else:
            sent = given_part * sums[Sum.SENT]
        is_gated = self.structure.link == "bernoulli"
        exposure = self.state.n_rows if is_gated else sums[Sum.UNGATED_EXPOSURE]
        return gamma(1 + sent, f"background {layer}") / (1 + exposure)

    def free_of_batches(self, threads: int, key: int | None = None) -> None:
        """Take the batches' biases out of a Psi that follows the counts, if there are batches."""
        if self.state.batches is not None:
            topics = self.loadings[0][:, : self.structure.widths[0]]
            self.scaling = rescale(topics, self.state, self.structure, threads, key)

    def cut_links(self) -> None:
        """Take retired factors and cut links out of the upper layers' Psi.

        This is exact: some parts of a Dirichlet, scaled to sum to 1, are again a Dirichlet.
        """
        links, alive = self.state.links, self.state.alive
        for below, width in enumerate(self.structure.widths[1:]):
            if not links and alive[below].all():
                continue
            loadings = self.loadings[below + 1][:, :width]
            loadings[~alive[below]] = 0
            if links:
                loadings *= links[below]
            loadings /= np.maximum(loadings.sum(axis=0), LOADING_FLOOR)
            np.maximum(loadings, LOADING_FLOOR, out=loadings)


def _start_weights(sums: Array) -> Array:
    """Weights under which an ungated layer opens as many tables as the real one did."""
    return (sums[Sum.TABLES] + 0.1) / (sums[Sum.UNGATED_EXPOSURE] + 1)
