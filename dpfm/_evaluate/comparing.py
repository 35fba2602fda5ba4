"""Pairing the factors of two models by their columns' names."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from dpfm._evaluate.editing import renamed
from dpfm._model.agreement import cosines_between, profiles
from dpfm._model.columns import Columns
from dpfm._model.posterior import Posterior
from dpfm._rows.matching import match_columns, move_columns
from dpfm._rows.word_columns import word_positions
from dpfm._support.arrays import Array
from dpfm._support.checks import real_number
from dpfm._support.notes import listed


def _column_positions(columns: Columns, other_columns: Columns) -> Array:
    """The position among ``columns`` of each of the other model's columns, or -1."""
    if other_columns.names is None or columns.names is None:
        if other_columns.size != columns.size:
            raise ValueError(
                f"The models have {columns.size:,} and {other_columns.size:,} columns, which can "
                "be matched only if both were given feature_names."
            )
        return np.arange(other_columns.size)
    if columns.recipe.kind == "words":
        positions = word_positions(other_columns.names, columns)
    else:
        positions = match_columns(other_columns, columns)
    if (positions < 0).all():
        raise ValueError(
            f"The models have no column in common: one has {listed(columns.names)}, and the other "
            f"{listed(other_columns.names)}."
        )
    return positions


def _directions(posterior: Posterior, layer: int, positions: Array, n_columns: int) -> csr_array:
    """How each active factor departs from its corpus, in the shared columns.

    Its length is 1 over all of its own columns, so a few shared ones cannot make two factors alike.
    """
    mixing = None if layer else posterior.curation.mixing(posterior.fitted_layers[0].prevalence)
    departures = profiles(posterior.mean_draw, layer, mixing).departures
    return move_columns(departures[posterior.layers[layer].active], positions, n_columns)


def match(posterior: Posterior, other: Posterior, layer: int) -> pd.DataFrame:
    """A line for each active factor of a layer, with its partner in the other model, if any."""
    layer = other.layer_number(posterior.layer_number(layer))  # both models must have the layer
    n_columns = posterior.columns.size
    other_positions = _column_positions(posterior.columns, other.columns)
    directions = _directions(posterior, layer, np.arange(n_columns), n_columns)
    other_directions = _directions(other, layer, other_positions, n_columns)
    cosines = cosines_between(directions, other_directions).clip(0, 1)

    # The cosines are squared, so that one true pair is not given up for two poor ones.
    lines, partners = linear_sum_assignment(cosines**2, maximize=True)
    factors = np.flatnonzero(posterior.layers[layer].active)
    other_factors = np.flatnonzero(other.layers[layer].active)[partners]
    pairs = {
        "other_factor": pd.array(other_factors, "Int64"),
        "other_name": other.factor_names(layer)[other_factors],
        "similarity": cosines[lines, partners],
    }
    table = pd.DataFrame({"factor": factors, "name": posterior.factor_names(layer)[factors]})
    return table.join(pd.DataFrame(pairs, lines))


def with_names(
    posterior: Posterior, other: Posterior, layer: int, pairs: pd.DataFrame, min_similarity: float
) -> Posterior:
    """The model, with its factors named after their partners in the other, where they are alike.

    A factor keeps a name that it has, and no name is given twice.
    """
    alike = pairs[pairs.similarity >= real_number("min_similarity", min_similarity, 0, 1)]
    taken = set(posterior.factor_names(layer))
    names: dict[int, str | None] = {}
    for number, partner in zip(alike.factor, alike.other_factor, strict=True):
        name = other.given_name(layer, partner)
        if name and name not in taken and not posterior.given_name(layer, number):
            names[number] = name
    return renamed(posterior, names, layer)
