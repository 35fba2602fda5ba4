"""What the factors are: their features, their labels, their names and their quality."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from dpfm._evaluate import quality
from dpfm._model.posterior import Posterior
from dpfm._rows.inputs import new_parts
from dpfm._support.arrays import Array
from dpfm._support.checks import one_of, whole_number
from dpfm._support.notes import listed

ORDERS = "weight", "relevance", "distinctiveness"
# Relevance's weight on frequency (Sievert and Shirley 2014), for topics and for meta-topics. A
# meta-topic is nearer to the corpus, so its common columns need a larger discount.
_TOPIC_RELEVANCE = 0.5
_META_TOPIC_RELEVANCE = 0.3


def top(scores: Array, n: int) -> Array:
    """The positions of the ``n`` highest scores, as a stable sort would give them, but faster."""
    n = min(n, len(scores))
    candidates = np.flatnonzero(scores >= np.partition(scores, -n)[-n])
    return candidates[np.argsort(-scores[candidates], kind="stable")[:n]]


def top_by_kind(scores: Array, n: int, kinds: Iterable[Array]) -> Array:
    """The ``n`` columns of each kind with the highest scores, one kind after another."""
    return np.concatenate([columns[top(scores[columns], n)] for columns in kinds])


def ranking(posterior: Posterior, layer: int, by: str) -> tuple[Array, Array]:
    """Each factor's weights over the columns, and scores that set them against the corpus's."""
    weights = posterior.projected(layer)
    if one_of("by", by, *ORDERS) == "weight":
        return weights, weights
    topics = posterior.layers[0]
    log_lift = np.log(weights / (topics.prevalence @ topics.components))
    if by == "distinctiveness":
        return weights, weights * log_lift
    on_frequency = _TOPIC_RELEVANCE if layer == 0 else _META_TOPIC_RELEVANCE
    return weights, on_frequency * np.log(weights) + (1 - on_frequency) * log_lift


def top_features(
    posterior: Posterior, n: int, layer: int, by: str, kind: str | None = None
) -> list[list[tuple[str, float]]]:
    """The names and weights of each factor's ``n`` top columns, of one kind or else of each."""
    n = whole_number("n", n, 1)
    names = posterior.column_names()
    kinds = posterior.kind_columns()
    if kind is not None and (not isinstance(kind, str) or kind not in kinds):
        known = "has no kinds of columns" if None in kinds else f"has {listed(kinds, 10)}"
        raise ValueError(f"group is {kind!r}, but the model {known}.")
    chosen_kinds = list(kinds.values()) if kind is None else [kinds[kind]]
    weights, scores = ranking(posterior, posterior.layer_number(layer), by)
    features = []
    for factor_weights, factor_scores in zip(weights, scores, strict=True):
        columns = top_by_kind(factor_scores, n, chosen_kinds)
        features.append([(names[column], float(factor_weights[column])) for column in columns])
    return features


def labels(posterior: Posterior, n: int, layer: int) -> dict[int, list[int]]:
    """The columns that each active factor is called by, most relevant first.

    As far as there are columns, no two labels start with the same one, or have the same ones.
    """
    factors = posterior.by_tokens[layer]
    _, relevance = ranking(posterior, layer, "relevance")
    by_factor: dict[int, list[int]] = {}
    taken_leads: set[int] = set()
    taken_sets: set[frozenset[int]] = set()
    for number in top(factors.prevalence, len(factors.active)):
        if not factors.active[number]:
            continue
        candidates = top(relevance[number], n + len(by_factor)).tolist()
        label = _distinct_label(candidates, n, taken_leads, taken_sets)
        by_factor[int(number)] = label
        taken_leads.add(label[0])
        taken_sets.add(frozenset(label))
    return by_factor


def _distinct_label(
    candidates: list[int], n: int, taken_leads: set[int], taken_sets: set[frozenset[int]]
) -> list[int]:
    """The first ``n`` candidates, with the first and last changed if they would repeat a label."""
    lead = next((column for column in candidates if column not in taken_leads), candidates[0])
    candidates = [lead, *(column for column in candidates if column != lead)]
    for last in candidates[n - 1 :]:
        label = [*candidates[: n - 1], last]
        if frozenset(label) not in taken_sets:
            return label
    return candidates[:n]


def column_positions(posterior: Posterior, columns: Any) -> Array:
    """The positions of columns that are given by a kind, a mask, numbers or names; None is all."""
    positions = np.arange(posterior.columns.size, dtype=np.int32)
    if columns is None:
        return positions
    if isinstance(columns, str):
        kinds = posterior.kind_columns()
        if columns in kinds:
            return positions[kinds[columns]]
    chosen = np.atleast_1d(columns)
    if chosen.dtype == bool and chosen.shape == positions.shape:
        return positions[chosen]
    if chosen.dtype.kind not in "OU":
        last = len(positions) - 1
        return positions[[whole_number("Each of columns", number, 0, last) for number in chosen]]
    by_name = {name: position for position, name in enumerate(posterior.column_names())}
    if unknown := [str(name) for name in chosen if name not in by_name]:
        raise ValueError(f"The model has no column named {unknown[0]!r}.")
    return positions[[by_name[name] for name in chosen]]


def topic_quality(posterior: Posterior, X: Any, n: int, layer: int) -> pd.DataFrame:
    """Each factor's coherence in ``X`` and its exclusivity, judged by its ``n`` top columns."""
    layer = posterior.layer_number(layer)
    n = whole_number("n", n, 1)
    factors = posterior.projected(layer)
    active = posterior.layers[layer].active
    # Only the top columns are kept, so that X need not fit in memory.
    used = np.unique([top(weights, n) for weights in factors])
    matrix = sparse.vstack([part.matrix[:, used] for part in new_parts(posterior.columns, X)])
    exclusivity = np.zeros(len(active))
    exclusivity[active] = quality.exclusivity(factors[active], n)
    scores = {
        "npmi": quality.coherence(factors[:, used], matrix, "npmi", n),
        "umass": quality.coherence(factors[:, used], matrix, "umass", n),
        "exclusivity": exclusivity,
        "active": active,
    }
    return pd.DataFrame(scores, index=posterior.factor_names(layer))[posterior.is_listed(layer)]
