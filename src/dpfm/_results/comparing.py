"""Pairing the factors of two models by their columns' names."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from dpfm._agreement import profiles
from dpfm._data.matching import match_columns, move_columns
from dpfm._posterior import Posterior
from dpfm._read.words import as_columns
from dpfm._results.editing import renamed
from dpfm._utils.checks import real_number
from dpfm._utils.native import Array
from dpfm._utils.notes import listed


def _places(own: Posterior, other: Posterior) -> Array:
    """Each of the other's columns among the model's own, or -1."""
    given, wanted = other.columns, own.columns
    if given.names is None or wanted.names is None:
        if given.size != wanted.size:
            raise ValueError(
                f"The models have {wanted.size:,} and {given.size:,} columns, which can be matched "
                "only if both were given feature_names."
            )
        return np.arange(given.size)
    is_text = wanted.recipe.kind == "words"
    places = as_columns(given.names, wanted) if is_text else match_columns(given, wanted)
    if (places < 0).all():
        both = f"{listed(wanted.names)}, and the other {listed(given.names)}"
        raise ValueError(f"The models have no column in common: one has {both}.")
    return places


def _directions(posterior: Posterior, layer: int, places: Array, size: int) -> csr_array:
    """How each active factor departs from its corpus, in the shared columns.

    One with a usual part of its length there has a length of 1. One that lies mostly in other
    columns stays shorter, since a few shared ones say little of it.
    """
    mixing = None if layer else posterior.curation.mixing(posterior.fitted_layers[0].prevalence)
    found = profiles(posterior.chains[0], layer, mixing).departures
    shared = move_columns(found[posterior.layers[layer].active], places, size)
    lengths = np.sqrt((shared**2).sum(axis=1))
    return csr_array(shared / lengths.clip(max(np.median(lengths), 1e-12))[:, None])


def match(own: Posterior, other: Posterior, layer: int) -> pd.DataFrame:
    layer, size = other.layer_number(own.layer_number(layer)), own.columns.size
    places = _places(own, other)
    kept = np.where(np.isin(np.arange(size), places), np.arange(size), -1)
    cosines = _directions(own, layer, kept, size) @ _directions(other, layer, places, size).T
    cosines = cosines.toarray().clip(0, 1)
    # By squares, so that one true pair is not given up for two poor ones.
    lines, partners = linear_sum_assignment(cosines**2, maximize=True)
    first, second = (np.flatnonzero(model.layers[layer].active) for model in (own, other))
    pairs = {
        "other_factor": pd.array(second[partners], "Int64"),
        "other_name": other.factor_names(layer)[second[partners]],
        "similarity": cosines[lines, partners],
    }
    heads = pd.DataFrame({"factor": first, "name": own.factor_names(layer)[first]})
    return heads.join(pd.DataFrame(pairs, lines))


def with_names(
    own: Posterior, other: Posterior, layer: int, pairs: pd.DataFrame, least: float
) -> Posterior:
    """A factor keeps a name that it has, and no name is given twice."""
    alike = pairs[pairs.similarity >= real_number("min_similarity", least, 0, 1)]
    names, taken = dict[int, str | None](), set(own.factor_names(layer))
    for number, partner in zip(alike.factor, alike.other_factor, strict=True):
        name = other.given_name(layer, partner)
        if name and name not in taken and not own.given_name(layer, number):
            names[number] = name
    return renamed(own, names, layer)
