"""What the factors are: their features, their names, their stability and their quality."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from dpfm import quality
from dpfm._data.inputs import new_parts
from dpfm._posterior import Posterior
from dpfm._utils.checks import whole_number
from dpfm._utils.native import Array


def top(scores: Array, n: int) -> Array:
    """The places of the ``n`` highest, as a stable sort would give them, without sorting all."""
    n = min(n, len(scores))
    candidates = np.flatnonzero(scores >= np.partition(scores, -n)[-n])
    return candidates[np.argsort(-scores[candidates], kind="stable")[:n]]


def top_features(posterior: Posterior, n: int, layer: int) -> list[list[tuple[str, float]]]:
    n, names = whole_number("n", n, 1), posterior.column_names()
    factors = posterior.projected(posterior.layer_number(layer))
    return [[(names[at], float(weights[at])) for at in top(weights, n)] for weights in factors]


def column_positions(posterior: Posterior, columns: Any) -> Array:
    positions = np.arange(posterior.columns.size, dtype=np.int32)
    if columns is None:
        return positions
    chosen = np.atleast_1d(columns)
    if chosen.dtype == bool and chosen.shape == positions.shape:
        return positions[chosen]
    if chosen.dtype.kind not in "OU":
        last = len(positions) - 1
        return positions[[whole_number("Each of columns", at, 0, last) for at in chosen]]
    known = {name: at for at, name in enumerate(posterior.column_names())}
    if unknown := [str(name) for name in chosen if name not in known]:
        raise ValueError(f"The model has no column named {unknown[0]!r}.")
    return positions[[known[name] for name in chosen]]


def renamed(posterior: Posterior, names: Mapping[int, str | None], layer: int) -> Posterior:
    layer, widths = posterior.layer_number(layer), posterior.structure.widths
    if not isinstance(names, Mapping):
        raise ValueError('names must map numbers to names, such as {3: "cars"}.')
    given = [list(own) for own in posterior.given_names or [[None] * width for width in widths]]
    for number, name in names.items():
        if name is not None and (not isinstance(name, str) or not name.strip()):
            raise ValueError(f"A factor's name must be some text, or None; got {name!r}.")
        given[layer][whole_number("A factor's number", number, 0, widths[layer] - 1)] = name
    posterior = replace(posterior, given_names=given)
    if (every := pd.Index(posterior.factor_names(layer))).has_duplicates:
        raise ValueError(f"Two factors cannot both be named {every[every.duplicated()][0]!r}.")
    return posterior


def stability(posterior: Posterior, layer: int) -> pd.Series:
    """For the first chain's factors, the mean cosine with their partners in the other chains.

    Columns are scaled as for merging, so that common ones do not make all factors look alike.
    """
    layer, topics = posterior.layer_number(layer), posterior.layers[0]
    if len(posterior.chains) < 2:
        raise ValueError("Stability compares chains; fit with n_chains=2 or more.")
    scale = 1 / np.sqrt(topics.prevalence @ topics.components)

    def directions(chain: int) -> Array:
        active = posterior.summarise(chain)[layer].active
        scaled = posterior.projected(layer, chain)[active] * scale
        return scaled / np.linalg.norm(scaled, axis=1, keepdims=True)

    own, active = directions(0), posterior.layers[layer].active
    totals = np.zeros(len(active))
    for chain in range(1, len(posterior.chains)):
        cosines = own @ directions(chain).T
        rows, partners = linear_sum_assignment(cosines, maximize=True)
        totals[np.flatnonzero(active)[rows]] += cosines[rows, partners]
    means = (totals / (len(posterior.chains) - 1)).clip(0, 1)
    return pd.Series(means, posterior.factor_names(layer), name="stability")


def topic_quality(posterior: Posterior, X: Any, n: int, layer: int) -> pd.DataFrame:
    layer, n = posterior.layer_number(layer), whole_number("n", n, 1)
    factors, active = posterior.projected(layer), posterior.layers[layer].active
    used = np.unique([top(weights, n) for weights in factors])  # so that X need not fit in memory
    matrix = sparse.vstack([part.matrix[:, used] for part in new_parts(posterior.columns, X)])
    exclusivity = np.zeros(len(active))
    exclusivity[active] = quality.exclusivity(factors[active], n)
    scores = {
        name: quality.coherence(factors[:, used], matrix, name, n) for name in ("npmi", "umass")
    }
    scores |= {"exclusivity": exclusivity, "active": active}
    return pd.DataFrame(scores, index=posterior.factor_names(layer))
