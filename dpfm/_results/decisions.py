"""A classifier's decisions: fitting its rules, and the parts that add up to each decision."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._data.inputs import all_rows
from dpfm._data.sources import Source
from dpfm._evidence import EvidenceRule, token_weights, topic_evidence
from dpfm._model import as_shares
from dpfm._posterior import Posterior
from dpfm._results.factors import top_features
from dpfm._results.prediction import Predictor
from dpfm._utils.checks import whole_number
from dpfm._utils.native import Array, stream_key

_MOST_ROWS = 200_000  # that a rule is fitted to


def _training_rows(codes: Array, seed: int) -> Array:
    """Whether each row is used: all labelled ones, or a sample that has every class."""
    labelled = np.flatnonzero(codes >= 0)
    np.random.default_rng(stream_key(seed, "decision")).shuffle(labelled)
    used = np.zeros(len(codes), bool)
    used[labelled[:_MOST_ROWS]] = True
    used[labelled[np.unique(codes[labelled], return_index=True)[1]]] = True
    return used


def fit_rules(posterior: Posterior, source: Source, penalty: float) -> list[EvidenceRule]:
    """One for each chain."""
    labels, codes = source.side.tokens.tocoo(), np.full(source.n_rows, -1)
    codes[labels.row] = labels.col
    used, rules = _training_rows(codes, posterior.seed), []
    for chain in range(len(posterior.chains)):
        evidence, parts, targets = topic_evidence(posterior, chain), [], []
        for matrix, rows in (batch for window in source.windows(None) for batch in window):
            if used[rows].any():
                parts.append(token_weights(matrix[used[rows]]) @ evidence)
                targets.append(codes[rows][used[rows]])
        target = np.concatenate(targets)
        if len(target) < used.sum():
            raise ValueError(f"y has {len(codes):,} labels, but X has fewer rows.")
        rules.append(EvidenceRule.fit(evidence, np.vstack(parts), target, penalty))
    return rules


def classes(posterior: Posterior) -> Array:
    """They are the last block's inputs. A model without labels has none."""
    names = posterior.structure.blocks[-1].names
    return np.array([]) if names is None else names


def class_topic_weights(posterior: Posterior) -> Array:
    draws = [draw.loadings[-1] for draw in posterior.chains[0]]
    return as_shares(np.sum([draw.counts().toarray().T + draw.prior for draw in draws], 0)).T


def weights(posterior: Posterior, rules: list[EvidenceRule]) -> Array:
    """Here and below, no rules stand for the paper's rule."""
    return rules[0].weights if rules else class_topic_weights(posterior)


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
    n_topics, top = (
        whole_number("n_topics", n_topics, 1),
        top_features(posterior, n_features, 0, "relevance"),
    )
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
    matrix = token_weights(counts.matrix) if rules else counts.matrix
    shares, coef = None if rules else predictor.describe(matrix, 0), weights(posterior, rules)
    lines = []
    for row, (start, stop) in enumerate(pairwise(matrix.indptr)):
        chosen = chances[row].argmax() if label is None else list(known).index(label)
        columns, amounts = matrix.indices[start:stop], matrix.data[start:stop, None]
        if shares is None:
            parts = amounts * rules[0].evidence[columns] * coef[chosen]
        else:  # each topic's share, divided among the tokens that it explains
            held = amounts * as_shares(topics.components[:, columns].T * shares[row])
            parts = held / held.sum(axis=0) * shares[row] * coef[chosen]
        name, totals = row if counts.row_names is None else counts.row_names[row], parts.sum(axis=0)
        for topic in _strongest(totals, n_topics, topics.active):
            own = parts[:, topic]
            best = [
                (names[columns[at]], float(own[at])) for at in _strongest(own, n_features, own != 0)
            ]
            lines.append((name, known[chosen], chances[row, chosen], topic, totals[topic], best))
    return pd.DataFrame(
        lines, columns=["row", "label", "probability", "topic", "contribution", "features"]
    )
