"""The states that chains begin in: a blank one, a fitted model's, and one with a start's topics."""

from dataclasses import replace

import numpy as np

from dpfm._data.matching import are_alike
from dpfm._data.sources import Source
from dpfm._draws import Draw
from dpfm._fit.start.topics import Topics
from dpfm._model import Parameters, Structure, Sum, as_shares, first_weight
from dpfm._native import product
from dpfm._posterior import Posterior
from dpfm._state import BatchCounts, State
from dpfm._utils.native import Array


def blank_state(structure: Structure, n_rows: int, alive: list[Array] | None = None) -> State:
    """A state without counts. Its weights are small, so that each row starts on a few factors."""
    widths = structure.widths
    alive = alive or [np.ones(width, bool) for width in widths]
    counts = [np.zeros(shape, np.float32) for shape in structure.shapes]
    parameters = Parameters(
        dispersions=[np.full(width, 1.0 if layer else 0.1) for layer, width in enumerate(widths)],
        start_weights=[np.full(len(mask), first_weight(mask.sum())) for mask in alive],
        top_rates=np.full(widths[-1], 0.5),
    )
    sums = [np.zeros((len(Sum), width)) for width in widths]
    state = State(counts, sums, parameters.within(alive), list(structure.eta), n_rows, alive, [])
    if structure.n_batches:
        state.batches = BatchCounts.blank(*structure.shapes[0], structure.n_batches)
    return state


def states_of(model: Posterior, structure: Structure, source: Source) -> list[State]:
    """The mean state of each of a fitted model's chains, to begin a fit to other rows."""
    if model.structure.shapes != structure.shapes or not are_alike(model.columns, source.columns):
        raise ValueError(
            "start must be a model with the same layers, columns and classes. Read the rows with "
            "like=, and give the same layers=."
        )
    if structure.named and model.structure.named != structure.named:
        setting = "fixed_topics" if structure.n_fixed else "keywords"
        raise ValueError(
            f"start must be a model that was fitted with the same {setting}, since its topics keep "
            f"their numbers and names. Leave out start or {setting}."
        )
    states = [Draw.average(draws).state(model.structure, model.n_rows) for draws in model.chains]
    return [replace(state, eta=list(structure.eta)) for state in states]


def set_topics(state: State, places: Array, topics: Topics) -> None:
    """Give the topics with these numbers the counts that a start has found."""
    counts, levels = state.counts[0], topics.levels
    counts[:] = 0
    counts[:, places] = topics.by_column
    if levels is None:
        return
    # _multipliers.py has the formulas. The tables are n_kb, n_kb / Z_kb, and
    # n_mk = psi_mk sum_b beta_mb n_kb / Z_kb.
    psi = as_shares(topics.by_column.T).T
    exposures = (levels.members @ topics.by_row).T
    counts[:, places] = psi * product(levels.multipliers.T, exposures.T)
    by_topic = exposures * product(levels.multipliers, psi).T
    n_columns, width = counts.shape
    state.batches = BatchCounts.blank(n_columns, width, len(levels.multipliers))
    state.batches.by_column[:] = levels.totals.T
    state.batches.by_topic[places], state.batches.exposures[places] = by_topic, exposures
    state.batches.multipliers[:] = levels.multipliers.T


def for_rows(state: State, n_rows: int) -> State:
    """The state that so many rows of the same kind would have."""
    ratio = n_rows / state.n_rows
    return replace(
        state,
        counts=[(counts * ratio).astype(np.float32) for counts in state.counts],
        sums=[sums * ratio for sums in state.sums],
        batches=state.batches and state.batches.scaled(ratio),
        n_rows=n_rows,
    )
