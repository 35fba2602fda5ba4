"""A classifier's decisions: the parts that add up to each one."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._data.inputs import all_rows
from dpfm._evidence import EvidenceRule, token_weights
from dpfm._model import as_shares
from dpfm._posterior import Posterior
from dpfm._results.factors import top_features
from dpfm._results.prediction import Predictor
from dpfm._utils.checks import whole_number
from dpfm._utils.native import Array


def classes(posterior: Posterior) -> Array:
    """They are the last block's inputs. A model without labels has none."""
    names = posterior.structure.blocks[-1].labels
    return np.array([]) if names is None else names


def class_topic_weights(posterior: Posterior) -> Array:
    draws = [draw.loadings[-1] for draw in posterior.chains[0]]
    fitted = as_shares(np.sum([draw.counts().toarray().T + draw.prior for draw in draws], 0))
    return (posterior.curation.mixing(posterior.fitted_layers[0].prevalence) @ fitted).T


def weights(posterior: Posterior, rules: list[EvidenceRule]) -> Array:
    """Here and below, no rules stand for the paper's rule."""
    return posterior.curation.told(rules[0].weights) if rules else class_topic_weights(posterior)


def direct_weights(posterior: Posterior, rules: list[EvidenceRule]) -> Array:
    if rules and rules[0].direct is not None:
        return rules[0].direct.T
    return np.zeros((len(classes(posterior)), posterior.columns.size), np.float32)


def probabilities(predictor: Predictor, rules: list[EvidenceRule], matrix: csr_array) -> Array:
    if rules:
        return np.mean([rule.probabilities(matrix) for rule in rules], axis=0)
    return predictor.unseen_block(matrix)


def _strongest(values: Array, n: int, allowed: Array) -> Array:
    order = np.argsort(-values, kind="stable")
    return order[allowed[order]][:n]


def explain_classes(
    posterior: Posterior, rules: list[EvidenceRule], n_topics: int, n_features: int
) -> pd.DataFrame:
    n_topics = whole_number("n_topics", n_topics, 1)
    top = top_features(posterior, n_features, 0, "relevance")
    lines = [
        (label, topic, own[topic], [name for name, _ in top[topic]])
        for label, own in zip(classes(posterior), weights(posterior, rules), strict=True)
        for topic in _strongest(own, n_topics, posterior.layers[0].active)
    ]
    return pd.DataFrame(lines, columns=["label", "topic", "weight", "features"])


def explain(
    predictor: Predictor, rules: list[EvidenceRule], X: Any, label: Any, sizes: tuple[int, int]
) -> pd.DataFrame:
    posterior = predictor.posterior
    counts, known, topics = all_rows(posterior.columns, X), classes(posterior), posterior.layers[0]
    n_topics, n_features = map(whole_number, ("n_topics", "n_features"), sizes, (1, 1))
    if label is not None and label not in list(known):
        raise ValueError(f"{label!r} is not one of the model's classes.")
    chances, names = probabilities(predictor, rules, counts.matrix), posterior.column_names()
    matrix, trust = counts.matrix, np.ones((len(counts), 1))
    if rules:
        trust, kept = rules[0].factors(matrix)
        matrix = token_weights(matrix, rules[0].idf, rules[0].power)
    shares = None if rules else as_shares(predictor.describe(matrix, 0))
    coef = rules[0].weights if rules else class_topic_weights(posterior)
    direct, lines = direct_weights(posterior, rules), []

    def leading(parts: Array, columns: Array) -> list[tuple[str, float]]:
        places = _strongest(parts, n_features, parts != 0)
        return [(names[columns[at]], float(parts[at])) for at in places]

    for row, (start, stop) in enumerate(pairwise(matrix.indptr)):
        chosen = chances[row].argmax() if label is None else list(known).index(label)
        columns, amounts = matrix.indices[start:stop], matrix.data[start:stop, None]
        own = trust[row] * amounts[:, 0] * direct[chosen, columns]
        if shares is None:
            parts = trust[row] * amounts * rules[0].evidence[columns] * coef[chosen]
            parts = posterior.curation.told(parts)
            # The row's length also moves its intercept. The columns share that change.
            own += (kept[row] - 1) * rules[0].intercepts[chosen] * amounts[:, 0] ** 2
        else:  # each topic's share, divided among the tokens that it explains
            held = amounts * as_shares(topics.components[:, columns].T * shares[row])
            parts = held / held.sum(axis=0) * shares[row] * coef[chosen]
        name, totals = row if counts.row_names is None else counts.row_names[row], parts.sum(axis=0)
        head, tail = (name, known[chosen], chances[row, chosen]), (own.sum(), leading(own, columns))
        for topic in _strongest(totals, n_topics, topics.active):
            lines.append((*head, topic, totals[topic], leading(parts[:, topic], columns), *tail))
    titles = "row label probability topic contribution features direct direct_features"
    return pd.DataFrame(lines, columns=titles.split())
