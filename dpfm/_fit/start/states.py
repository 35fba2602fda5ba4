"""The states that chains begin in: a blank one, and a fitted model's."""

from dataclasses import replace

import numpy as np

from dpfm._model.draws import Draw
from dpfm._model.posterior import Posterior
from dpfm._model.state import State
from dpfm._model.structure import Parameters, Structure, Sum, first_weight
from dpfm._rows.matching import have_same_columns
from dpfm._rows.sources import Source
from dpfm._support.arrays import Array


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
    return State(counts, sums, parameters.within(alive), list(structure.eta), n_rows, alive, [])


def states_of(model: Posterior, structure: Structure, source: Source) -> list[State]:
    """The mean state of each of a fitted model's chains, to begin a fit to other rows."""
    if model.structure.shapes != structure.shapes or not have_same_columns(
        model.columns, source.columns
    ):
        raise ValueError(
            "start must be a model with the same layers, columns and classes. Read the rows with "
            "like=, and give the same layers=."
        )
    if structure.priors and _names(model.structure) != _names(structure):
        setting = "fixed_topics" if structure.n_frozen else "keywords"
        raise ValueError(
            f"start must be a model that was fitted with the same {setting}, since its topics keep "
            f"their numbers and names. Leave out start or {setting}."
        )
    states = [Draw.average(draws).state(model.structure, model.n_rows) for draws in model.chains]
    return [replace(state, eta=list(structure.eta)) for state in states]


def _names(structure: Structure) -> list[str]:
    return [prior.name for prior in structure.priors]
