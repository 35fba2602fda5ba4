"""The start of a fit: a saved model's state, or a blank one and the sweeps that warm it up."""

from dataclasses import replace
from functools import partial

import numpy as np

from dpfm._data.matching import are_alike
from dpfm._data.sources import Source
from dpfm._fit.chain import Chain, Visit
from dpfm._fit.gibbs_chain import LocalChain
from dpfm._fit.phases import Place
from dpfm._model import Cells, Parameters, Structure, Sum, first_weight, scale_within
from dpfm._native import Start, smooth_loadings
from dpfm._posterior import Posterior
from dpfm._state import BatchCounts, State

FIRST_BACKGROUND = 0.3  # of a factor's use; the start has none, and from none it grows slowly

_BLUR = 0.12  # of the mean cell's count: what the hottest sweep adds to each cell
_DISCOUNT = 0.3  # from each count, or a token would hold on to its topic by its own weight
_SPREAD, _WIDEST = 0.3, 0.6  # a hot row's prior weight: of a topic's mean count, and at most
_UPPER_HEAT = 0.25  # at which the upper layers join in


def _blank_batches(structure: Structure) -> BatchCounts | None:
    size = structure.n_batches
    return BatchCounts.blank(*structure.shapes[0], size) if size else None


def blank_state(structure: Structure, n_rows: int, n_topics: int | None = None) -> State:
    """Its weights are small, so that each row starts on a few factors."""
    widths, start = structure.widths, structure.start()
    counts = [np.zeros(shape, np.float32) for shape in structure.shapes]
    counts[0][start.inputs, start.topics] = start.amounts
    alive, n_named = [np.ones(width, bool) for width in widths], len(structure.named)
    # A name without a column to pull on would be given to anything.
    alive[0][:n_named] = np.isin(np.arange(n_named), structure.pulls(n_rows).topics)
    alive[0][: structure.n_fixed] = True
    alive[0][n_topics or widths[0] :] = False
    counts[0][:, ~alive[0]] = 0
    parameters = Parameters(
        dispersions=[np.full(width, 1.0 if at else 0.1) for at, width in enumerate(widths)],
        start_weights=[np.full(len(own), first_weight(own.sum())) for own in alive],
        top_rates=np.full(widths[-1], 0.5),
    )
    sums = [np.zeros((len(Sum), width)) for width in widths]
    state = State(counts, sums, parameters.within(alive), list(structure.eta), n_rows, alive, [])
    return replace(state, batches=_blank_batches(structure))


def states_of(model: Posterior, structure: Structure, source: Source, n_chains: int) -> list[State]:
    """The last draws of a fitted model's chains, taken in turn, to begin a fit to other rows."""
    if model.structure.shapes != structure.shapes or not are_alike(model.columns, source.columns):
        raise ValueError(
            "start must be a model with the same layers, columns and classes. Read the rows with "
            "like=, and give the same layers=."
        )
    if structure.n_fixed and model.structure.named != structure.named:
        raise ValueError("start must be a model that was fitted with the same fixed_topics.")
    draws = (model.chains[at % len(model.chains)][-1] for at in range(n_chains))
    states = [draw.state(model.structure, model.n_rows) for draw in draws]
    return [
        replace(
            own, eta=list(structure.eta), n_rows=source.n_rows, batches=_blank_batches(structure)
        )
        for own in states
    ]


def _heat(place: Place, ago: int = 0) -> float:
    return float(np.interp(place.done - ago, [0, place.phase.length], place.phase.heat))


def first_start(state: State) -> Start:
    """Under blank topics, which are all alike, no start of a row is the likeliest."""
    return Start.LIKELIEST if state.sums[0].any() else Start.SCATTERED


def visit_at(place: Place, state: State) -> Visit:
    visit = Visit(place.iteration, ungated=True, exact=False)
    if _heat(place) > _UPPER_HEAT:
        first, *upper = state.alive
        alone = state.parameters.within([first, *map(np.zeros_like, upper)])
        visit = visit._replace(parameters=alone)
    if place.done == 1:
        return visit._replace(start=first_start(state), set_loadings=_set_mean_loadings)
    if heat := _heat(place, ago=1):
        return visit._replace(set_loadings=partial(_blur_loadings, place.iteration - 1, heat))
    return visit


def conclude(place: Place, chain: Chain, threads: int) -> None:
    """The parameters stay as they are until the last sweep, but for the rows' prior weight.

    Under a small weight, a long row keeps its first few topics. With several blocks of columns it
    should, since nothing else ties a short block's columns to each other.
    """
    state = chain.state
    if not place.left and not place.phase.heat[1]:
        chain.update(place.iteration, threads, FIRST_BACKGROUND)
    elif place.phase.heat[0] and len(chain.structure.seen) == 1:
        spread, alive = min(_SPREAD * _mean_count(state) / state.n_rows, _WIDEST), state.alive[0]
        state.parameters.start_weights[0][alive] = max(first_weight(alive.sum()), spread)


def _mean_count(state: State) -> float:
    """Of a topic. One that holds an outsize row would else blur all the others away."""
    counts = state.sums[0][Sum.ASSIGNED, state.alive[0]]
    return counts.clip(max=10 * np.median(counts) + state.n_rows).mean()


def _set_mean_loadings(chain: LocalChain, threads: int) -> None:
    for layer, inputs, prior, parts in chain.structure.dirichlets(chain.state.eta):
        means = chain.state.counts[layer][inputs] + np.float32(prior)
        scale_within(means, parts)
        chain.loadings[layer][inputs, : means.shape[1]] = means


def _blur_loadings(iteration: int, heat: float, chain: LocalChain, threads: int) -> None:
    """Blurred topics trade columns freely, and sharpen into a better arrangement.

    A topic with pulls is also held to the columns that it started with, or it would drift away.
    """
    state, structure = chain.state, chain.structure
    chain.draw_loadings(iteration, threads, first=1)
    pulls, start, width = structure.pulls(state.n_rows), structure.start(), structure.widths[0]
    pulled, started = (np.bincount(own.topics, own.amounts, width) for own in (pulls, start))
    held = heat * pulled[start.topics] * (start.amounts / started[start.topics])
    _, inputs, prior, parts = structure.dirichlets(state.eta)[0]
    counts, out = state.counts[0][inputs], chain.loadings[0][inputs]
    mean_cell = _mean_count(state) / len(counts)
    with Cells.joined([pulls, start._replace(amounts=held.round())]).added_to(state.counts[0]):
        smooth_loadings(counts, prior + _BLUR * heat * mean_cell, _DISCOUNT, out, threads)
    if parts:
        scale_within(out[:, :width], parts)
