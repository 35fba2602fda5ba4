"""What the chains of Gibbs sampling and of SVI have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dpfm._draws import Draw, SparseLoadings
from dpfm._fit.schedule import SamplingSchedule
from dpfm._fit.signal import Signal
from dpfm._model import Keywords, Parameters, Structure, Sum
from dpfm._sweep import Statistics
from dpfm._utils.native import Array, factor_table

FIRST_BACKGROUND = 0.3  # of a factor's use; the warm-up has none, and from none it grows slowly
_LOADING_FLOOR = 1e-15
_KEYWORD_START = 0.1  # the weight of a topic's company, against that of its even prior


class Chain(ABC):
    """One state of the globals. It starts with small weights, so that rows start on few factors."""

    signal: Signal | None = None
    sample: csr_array | None = None  # of the rows, to group the topics by

    def __init__(
        self, structure: Structure, schedule: SamplingSchedule, seed: int, n_rows: int
    ) -> None:
        self.structure, self.schedule, self.seed, self.n_rows = structure, schedule, seed, n_rows
        self.eta, widths = list(structure.eta), structure.widths
        self.statistics = Statistics(structure)
        self.loadings = [factor_table(*shape) for shape in structure.shapes]
        self.parameters = Parameters(
            dispersions=[np.full(width, 1.0 if at else 0.1) for at, width in enumerate(widths)],
            start_weights=[np.full(width, first_weight(width)) for width in widths],
            top_rates=np.full(widths[-1], 0.5),
        )
        if keywords := structure.keywords:  # a name without a column would be given to anything
            retired = self.parameters.retired
            retired[0][np.setdiff1d(range(len(keywords.names)), keywords.cells[1])] = True
            self.parameters = self.parameters.without(retired)

    @abstractmethod
    def draw(self) -> Draw: ...

    @abstractmethod
    def state(self) -> dict[str, Any]: ...

    @abstractmethod
    def restore(self, state: dict[str, Any], iteration: int, threads: int) -> None: ...

    def keyword_counts(self, keywords: Keywords) -> Array:
        """Not by this chain's rows, which on a cluster are only some."""
        return keywords.counts(keywords.n_rows)

    @contextmanager
    def with_keywords(self, counts: Array, heat: float = 0) -> Iterator[None]:
        """Meanwhile, layer 0's ``counts`` include the keywords' prior weight.

        By ``heat`` they include their company's, or a blurred topic would drift to another theme.
        """
        if (keywords := self.structure.keywords) is None:
            yield
            return
        pulls = self.keyword_counts(keywords)
        sizes = np.bincount(keywords.cells[1], pulls, len(keywords.names))[keywords.start_cells[1]]
        company = (heat * sizes * keywords.start_shares).round().astype(np.int64)
        cells = np.hstack([keywords.cells, keywords.start_cells])
        own = counts[*cells]
        np.add.at(counts, tuple(cells), np.append(pulls, company))
        try:
            yield
        finally:
            counts[*cells] = own

    def update_parameters(
        self,
        counts: list[Array],
        sums: list[Array],
        gamma: Callable[[Array, str], Array],
        iteration: int,
    ) -> None:
        """Each has a gamma posterior; ``gamma(shape, name)`` is a draw or the mean at a rate of 1.

        r              Gamma(1 + tables, 1 + exposure)
        lambda on top  Gamma(1 + sum z, 1 + N)
        background     Gamma(1 + its part of sum z, 1 + the exposure of the layer above)
        concentration  Gamma(1 + N, 1 + sum E)
        c's prior      Gamma(1 + N, 1 + sum c)
        """
        structure, n_rows = self.structure, self.n_rows
        dispersions = [
            gamma(1 + own[Sum.TABLES], str(at)) / (1 + own[Sum.EXPOSURE])
            for at, own in enumerate(sums)
        ]
        top_rates = gamma(1 + sums[-1][Sum.SENT], "top") / (1 + n_rows)
        new = Parameters(dispersions, [start_weights(own) for own in sums], top_rates)
        shape, totals = np.array([1.0 + n_rows]), 1 + sums[0][:, 0]
        if "negative_binomial" in structure.likelihoods:
            new.concentration = float(gamma(shape, "scale")[0] / totals[Sum.SCALE])
        if structure.adapts:
            new.rate_prior = float(gamma(shape, "rate")[0] / totals[Sum.RATE])
        for at, own in enumerate(sums[:-1] if structure.adapts else []):
            kept = np.maximum(own[Sum.SENT] - counts[at + 1].sum(axis=1), 0)
            if self.restarts(iteration):
                kept = FIRST_BACKGROUND * own[Sum.SENT]
            exposure = own[Sum.UNGATED_EXPOSURE] if structure.link == "gamma" else n_rows
            new.backgrounds.append(gamma(1 + kept, f"background {at}") / (1 + exposure))
        new.links = self.parameters.links
        self.parameters = new.without(self.parameters.retired)

    def regroups(self, iteration: int) -> bool:
        is_due = iteration == self.schedule.regrouping and self.schedule.merges(iteration)
        return is_due and self.structure.adapts and self.structure.depth > 1

    def restarts(self, iteration: int) -> bool:
        """Whether the rows build their upper layers from nothing, in an ungated sweep."""
        return self.schedule.warms(iteration) or self.regroups(iteration - 1)

    def cut_links(self) -> None:
        """What is left of a Dirichlet, scaled to sum to 1, is a Dirichlet of the inputs left."""
        links, retired = self.parameters.links, self.parameters.retired
        for below, width in enumerate(self.structure.widths[1:]):
            if links or retired[below].any():
                loadings = self.loadings[below + 1][:, :width]
                loadings[retired[below]] = 0
                loadings *= links[below] if links else 1
                loadings /= np.maximum(loadings.sum(axis=0), _LOADING_FLOOR)
                np.maximum(loadings, _LOADING_FLOOR, out=loadings)

    def as_draw(self, counts: list[Array], sums: list[Array], smallest: float = 0) -> Draw:
        """Keep the counts above ``smallest`` times their prior, or times 1 if that is less."""
        with self.with_keywords(counts[0]):
            loadings = [
                SparseLoadings.from_counts(
                    counts[layer][inputs],
                    prior,
                    smallest * min(prior, 1),
                    kinds.codes if kinds else None,
                )
                for layer, inputs, prior, kinds in self.structure.dirichlets(self.eta)
            ]
        return Draw(
            loadings, replace(self.parameters, links=[]), [own / self.n_rows for own in sums]
        )


def first_weight(width: int) -> float:
    return min(0.1, 10 / width)


def starting_counts(structure: Structure) -> list[Array]:
    """None, but for a block's head start: so each class, say, has topics of its own."""
    counts: list[Array] = [np.zeros(shape, np.float32) for shape in structure.shapes]
    width = structure.widths[0]
    for block, end in zip(structure.blocks, structure.ends, strict=True):
        turns = np.arange(max(block.size, width))
        counts[0][end - block.size + turns % block.size, turns % width] = block.head_start
    if keywords := structure.keywords:
        prior = structure.eta[0] * structure.n_features
        counts[0][*keywords.start_cells] = _KEYWORD_START * prior * keywords.start_shares
    return counts


def start_weights(sums: Array) -> Array:
    """Weights under which an ungated layer opens as many tables as the real one did."""
    return (sums[Sum.TABLES] + 0.1) / (sums[Sum.UNGATED_EXPOSURE] + 1)
