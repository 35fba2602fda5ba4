"""A classifier's decisions: the parts that add up to each one.

Where a function takes ``rules``, an empty list stands for the paper's rule.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._decision.evidence import EvidenceRule
from dpfm._evaluate.factors import top_features
from dpfm._evaluate.new_rows import for_rows, model_rows
from dpfm._evaluate.prediction import Predictor
from dpfm._model.posterior import Posterior
from dpfm._model.structure import as_shares
from dpfm._rows.counts import Counts
from dpfm._rows.inputs import all_rows
from dpfm._rows.rows import Rows
from dpfm._rows.tf_idf import token_weights
from dpfm._support.arrays import Array
from dpfm._support.checks import whole_number
from dpfm._support.notes import note

_EMBEDDING = "(embedding)"  # the feature that stands for all tokens of a row's embedding


def classes(posterior: Posterior) -> Array:
    """The labels, in order. A model that is no classifier has none."""
    block = posterior.structure.label_block
    return np.array([]) if block is None else np.asarray(block.labels)


def class_topic_weights(posterior: Posterior) -> Array:
    """Classes by topics: each topic's distribution over the classes."""
    draws = [draw.loadings[-1] for draw in posterior.chains[0]]
    fitted = as_shares(np.sum([draw.counts().toarray().T + draw.prior for draw in draws], 0))
    return (posterior.curation.mixing(posterior.fitted_layers[0].prevalence) @ fitted).T


def weights(posterior: Posterior, rules: list[EvidenceRule]) -> Array:
    """Classes by topics: the weights by which the rule combines the topics."""
    return (
        posterior.curation.after_edits(rules[0].weights)
        if rules
        else class_topic_weights(posterior)
    )


def direct_weights(posterior: Posterior, rules: list[EvidenceRule]) -> Array:
    """Classes by inputs: what the rule adds for the columns, and for any embeddings' centres."""
    if rules and rules[0].direct is not None:
        return rules[0].direct.T
    return np.zeros((len(classes(posterior)), posterior.structure.n_content_inputs), np.float32)


def probabilities(predictor: Predictor, rules: list[EvidenceRule], X: Any) -> Array:
    """Rows by classes, for any input."""

    def compute(rows: Rows) -> Array:
        return _probabilities(predictor, rules, rows)

    return for_rows(predictor.posterior, X, compute, predictor.threads)[0]


def _probabilities(predictor: Predictor, rules: list[EvidenceRule], rows: Rows) -> Array:
    if rows.matrix.shape[1] < predictor.posterior.structure.n_content_inputs:
        note(
            "The classifier was fitted with embeddings, but these rows have none. It decides by "
            "their counts alone, and its probabilities are not calibrated for that."
        )
    if not rules:
        return predictor.class_shares(rows)
    matrix = _rule_input(predictor.posterior, rows)
    return np.mean([rule.probabilities(matrix) for rule in rules], axis=0)


def _rule_input(posterior: Posterior, rows: Rows) -> csr_array:
    """The rows as a rule takes them: free of their batches, and in all of its inputs."""
    matrix = rows.levelled()
    shape = rows.size, posterior.structure.n_content_inputs
    return csr_array((matrix.data, matrix.indices, matrix.indptr), shape)


def _strongest(values: Array, n: int, is_allowed: Array) -> Array:
    """The places of the ``n`` largest values among the allowed ones."""
    order = np.argsort(-values, kind="stable")
    return order[is_allowed[order]][:n]


def explain_classes(
    posterior: Posterior, rules: list[EvidenceRule], n_topics: int, n_features: int
) -> pd.DataFrame:
    """The table that `DPFMClassifier.explain_classes` describes."""
    n_topics = whole_number("n_topics", n_topics, 1)
    features = top_features(posterior, n_features, 0, "relevance")
    lines = [
        (label, topic, by_topic[topic], [name for name, _ in features[topic]])
        for label, by_topic in zip(classes(posterior), weights(posterior, rules), strict=True)
        for topic in _strongest(by_topic, n_topics, posterior.layers[0].active)
    ]
    return pd.DataFrame(lines, columns=["label", "topic", "weight", "features"])


class _Contributions(NamedTuple):
    """What each of one row's inputs adds to a class."""

    inputs: Array
    through_topics: Array  # inputs by topics
    direct: Array


def explain(
    predictor: Predictor,
    rules: list[EvidenceRule],
    X: Any,
    label: Any,
    n_topics: int,
    n_features: int,
) -> pd.DataFrame:
    """The table that `DPFMClassifier.explain` describes."""
    posterior = predictor.posterior
    counts, labels = all_rows(posterior.columns, X), classes(posterior)
    n_topics = whole_number("n_topics", n_topics, 1)
    n_features = whole_number("n_features", n_features, 1)
    if label is not None and label not in list(labels):
        raise ValueError(f"{label!r} is not one of the model's classes.")
    rows = model_rows(posterior, counts, predictor.threads)
    chances = _probabilities(predictor, rules, rows)
    if label is None:
        explained = chances.argmax(axis=1)
    else:
        explained = np.full(rows.size, list(labels).index(label))
    if rules:
        by_row = _evidence_contributions(posterior, rules[0], rows, explained)
    else:
        by_row = _share_contributions(predictor, rows, explained)
    names = np.append(posterior.column_names(), _EMBEDDING)
    lines = []
    for row, (code, parts) in enumerate(zip(explained, by_row, strict=True)):
        head = _row_name(counts, row), labels[code], chances[row, code]
        direct = parts.direct.sum(), _leading(parts.inputs, parts.direct, names, n_features)
        totals = parts.through_topics.sum(axis=0)
        for topic in _strongest(totals, n_topics, posterior.layers[0].active):
            features = _leading(parts.inputs, parts.through_topics[:, topic], names, n_features)
            lines.append((*head, topic, totals[topic], features, *direct))
    titles = "row label probability topic contribution features direct direct_features"
    return pd.DataFrame(lines, columns=titles.split())


def _row_name(counts: Counts, row: int) -> Any:
    return row if counts.row_names is None else counts.row_names[row]


def _leading(inputs: Array, parts: Array, names: Array, n: int) -> list[tuple[str, float]]:
    """The ``n`` features with the largest parts. The last name stands for all further inputs."""
    features, places = np.unique(inputs.clip(max=len(names) - 1), return_inverse=True)
    sums = np.bincount(places, parts, len(features))
    return [
        (names[features[place]], float(sums[place])) for place in _strongest(sums, n, sums != 0)
    ]


def _entries(matrix: csr_array) -> Iterator[tuple[Array, Array]]:
    """Each row's inputs and their values."""
    for begin, end in pairwise(matrix.indptr):
        yield matrix.indices[begin:end], matrix.data[begin:end]


def _evidence_contributions(
    posterior: Posterior, rule: EvidenceRule, rows: Rows, codes: Array
) -> Iterator[_Contributions]:
    """For each row, the parts of the logit of the class with its code."""
    matrix = _rule_input(posterior, rows)
    trust, intercept_scales = rule.factors(matrix)
    direct_table = direct_weights(posterior, [rule])
    for row, (inputs, amounts) in enumerate(_entries(token_weights(matrix, rule.idf, rule.power))):
        code = codes[row]
        through_topics = trust[row] * amounts[:, None] * rule.evidence[inputs] * rule.weights[code]
        direct = trust[row] * amounts * direct_table[code, inputs]
        # The row's length also moves its intercept. The inputs share that change.
        direct += (intercept_scales[row] - 1) * rule.intercepts[code] * amounts**2
        yield _Contributions(inputs, posterior.curation.after_edits(through_topics), direct)


def _share_contributions(
    predictor: Predictor, rows: Rows, codes: Array
) -> Iterator[_Contributions]:
    """For each row, each topic's share of a class, divided among the tokens that it explains."""
    posterior = predictor.posterior
    shares = as_shares(predictor.describe(rows, 0))
    mixing = posterior.curation.mixing(posterior.fitted_layers[0].prevalence)
    topics = posterior.content_topics(0) @ mixing.T
    class_weights = class_topic_weights(posterior)
    for row, (inputs, amounts) in enumerate(_entries(rows.matrix)):
        tokens = amounts[:, None] * as_shares(topics[inputs] * shares[row])
        through_topics = tokens / tokens.sum(axis=0) * shares[row] * class_weights[codes[row]]
        yield _Contributions(inputs, through_topics, np.zeros(len(inputs)))
