"""Log fold changes: how much more of a column one topic has than others do."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from dpfm._posterior import Posterior
from dpfm._results.factors import column_positions, top
from dpfm._utils.checks import one_of, real_number, whole_number
from dpfm._utils.native import Array

_HALF_COUNT = 0.5  # in place of the model's prior, under which no count means almost no weight


def fold_changes(
    posterior: Posterior, topic: int | None, n: int, against: Any, level: float, columns: Any
) -> pd.DataFrame:
    layer, n = posterior.layers[0], whole_number("n", n, 1)
    reach = ndtri((1 + real_number("level", level, 0, 1 - 1e-12)) / 2)
    active = np.flatnonzero(layer.active)
    if len(active) < 2:
        raise ValueError("The model has one active topic, so there is none to compare it with.")
    if isinstance(against, str):
        one_of("against, if not a topic's number,", against, "rest", "highest")
    elif _active_topic("against", against, active) == topic:
        raise ValueError(f"Topic {topic} cannot be compared with itself.")
    topics = active if topic is None else np.array([_active_topic("topic", topic, active)])
    topics = topics if isinstance(against, str) else topics[topics != against]
    wanted = None if columns is None else column_positions(posterior, columns)
    changes, errors = _log_ratios(posterior, topics, against)
    features, names, parts = posterior.column_names(), posterior.factor_names(0), []
    for number, change, error in zip(topics, changes.T, errors.T, strict=True):
        lower, upper = change - reach * error, change + reach * error
        chosen = top(lower, n) if wanted is None else wanted
        part = {
            "topic": number,
            "name": names[number],
            "feature": features[chosen],
            "weight": layer.components[number, chosen],
            "log2_fold_change": change[chosen],
            "lower": lower[chosen],
            "upper": upper[chosen],
        }
        parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True)


def _active_topic(name: str, number: Any, active: Array) -> int:
    if whole_number(name, number, 0) not in active:
        raise ValueError(f"There is no active topic {number}; there are {active.tolist()}.")
    return int(number)


def _rivals(posterior: Posterior, topics: Array, against: int | str) -> Array:
    """For each column and each of ``topics``, the topic that it is compared with."""
    layer = posterior.layers[0]
    if against != "highest":
        return np.full((1, len(topics)), against)
    second, first = np.argpartition(layer.components.T * layer.active, -2, axis=1)[:, -2:].T
    return np.where(first[:, None] == topics, second[:, None], first[:, None])


def _log_ratios(posterior: Posterior, topics: Array, against: int | str) -> tuple[Array, Array]:
    """Means and standard errors in bits, as columns by ``topics``.

    Given a draw's counts a and b of a column, out of A and B, the log ratio is about normal, with
    mean log(a / A) - log(b / B) and variance 1 / a + 1 / b (Haldane 1956). The variance among the
    draws adds the doubt about which topic each token belongs to.
    """
    draws, rivals = posterior.chains[0], None
    if against != "rest":
        rivals = _rivals(posterior, topics, against)
    means, squares, variances = np.zeros((3, posterior.columns.size, len(topics)))
    for draw in draws:
        counts = draw.loadings[0].counts().toarray().astype(float)
        sizes = np.zeros_like(counts)
        for kind in posterior.kind_columns().values():
            sizes[kind] = counts[kind].sum(axis=0)
        own, own_size = counts[:, topics], sizes[:, topics]
        if rivals is None:
            other = counts.sum(axis=1, keepdims=True) - own
            other_size = sizes.sum(axis=1, keepdims=True) - own_size
        else:
            other, other_size = (np.take_along_axis(table, rivals, 1) for table in (counts, sizes))
        own, other = own + _HALF_COUNT, other + _HALF_COUNT
        ratios = np.log(own / other * (other_size + _HALF_COUNT) / (own_size + _HALF_COUNT))
        means += ratios / len(draws)
        squares += ratios**2 / len(draws)
        variances += (1 / own + 1 / other) / len(draws)
    return means / np.log(2), np.sqrt(variances + (squares - means**2).clip(0)) / np.log(2)
