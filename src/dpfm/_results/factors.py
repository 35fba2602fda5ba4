"""What the factors are: their features, their labels, their names and their quality."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from dpfm import quality
from dpfm._data.inputs import new_parts
from dpfm._posterior import Posterior
from dpfm._utils.checks import one_of, whole_number
from dpfm._utils.native import Array
from dpfm._utils.notes import listed

ORDERS = "weight", "relevance", "distinctiveness"
# Relevance's weight on frequency (Sievert and Shirley 2014), for topics and for meta-topics. A
# meta-topic is nearer to the corpus, so its common columns need a larger discount.
_RELEVANCE = 0.5, 0.3


def top(scores: Array, n: int) -> Array:
    """The places of the ``n`` highest, as a stable sort would give them, without sorting all."""
    n = min(n, len(scores))
    candidates = np.flatnonzero(scores >= np.partition(scores, -n)[-n])
    return candidates[np.argsort(-scores[candidates], kind="stable")[:n]]


def top_by_kind(scores: Array, n: int, kinds: Iterable[Array]) -> Array:
    return np.concatenate([own[top(scores[own], n)] for own in kinds])


def ranking(posterior: Posterior, layer: int, by: str) -> tuple[Array, Array]:
    """Each factor's weights p over the columns, and scores that set them against the corpus's q."""
    weights, topics = posterior.projected(layer), posterior.layers[0]
    if one_of("by", by, *ORDERS) == "weight":
        return weights, weights
    lift = np.log(weights / (topics.prevalence @ topics.components))
    if by == "distinctiveness":
        return weights, weights * lift
    own = _RELEVANCE[min(layer, 1)]
    return weights, own * np.log(weights) + (1 - own) * lift


def top_features(
    posterior: Posterior, n: int, layer: int, by: str, kind: str | None = None
) -> list[list[tuple[str, float]]]:
    n, names, kinds = whole_number("n", n, 1), posterior.column_names(), posterior.kind_columns()
    if kind is not None and (not isinstance(kind, str) or kind not in kinds):
        known = "has no kinds of columns" if None in kinds else f"has {listed(kinds, 10)}"
        raise ValueError(f"group is {kind!r}, but the model {known}.")
    parts = list(kinds.values()) if kind is None else [kinds[kind]]
    pairs = zip(*ranking(posterior, posterior.layer_number(layer), by), strict=True)
    return [
        [(names[at], float(own[at])) for at in top_by_kind(scores, n, parts)]
        for own, scores in pairs
    ]


def labels(posterior: Posterior, n: int, layer: int) -> dict[int, list[int]]:
    """The columns that each active factor is called by, most relevant first.

    As far as there are columns, no two start with the same one, or have the same ones.
    """
    own, scores = posterior.layers[layer], ranking(posterior, layer, "relevance")[1]
    found: dict[int, list[int]] = {}
    leads, sets = set(), set()
    for number in top(own.prevalence, len(own.active)):
        if not own.active[number]:
            continue
        best = top(scores[number], n + len(found)).tolist()
        lead = next((at for at in best if at not in leads), best[0])
        best = [lead, *(at for at in best if at != lead)]
        options = ([*best[: n - 1], last] for last in best[n - 1 :])
        label = next((option for option in options if frozenset(option) not in sets), best[:n])
        found[int(number)] = label
        leads.add(lead)
        sets.add(frozenset(label))
    return found


def column_positions(posterior: Posterior, columns: Any) -> Array:
    positions = np.arange(posterior.columns.size, dtype=np.int32)
    if columns is None:
        return positions
    if isinstance(columns, str) and columns in (kinds := posterior.kind_columns()):
        return positions[kinds[columns]]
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
    return pd.DataFrame(scores, index=posterior.factor_names(layer))[posterior.living(layer)]
