"""Ranking the parts that add up to a decision."""

import numpy as np

from dpfm._utils.native import Array


def strongest(values: Array, n: int, allowed: Array) -> Array:
    order = np.argsort(-values, kind="stable")
    return order[allowed[order]][:n]


def explain_row(
    parts: Array, names: Array, active: Array, n_topics: int, n_features: int
) -> list[tuple[int, float, list[tuple[str, float]]]]:
    """Topics, their totals and their best features, from a table of a row's features by topics."""
    totals, lines = parts.sum(axis=0), []
    for topic in strongest(totals, n_topics, active):
        own = parts[:, topic]
        features = [(names[at], float(own[at])) for at in strongest(own, n_features, own != 0)]
        lines.append((int(topic), float(totals[topic]), features))
    return lines
