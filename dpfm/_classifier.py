"""The estimator with labels."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dpfm._data.labels import Labelled, encode_labels, own_labels, split_labels
from dpfm._evidence import EvidenceRule, fit_rules, token_weights, topic_evidence
from dpfm._inference import InferredModel
from dpfm._model import as_shares
from dpfm._results.explanations import explain_row, strongest
from dpfm._schedules import Schedule
from dpfm._settings import resolve_structure
from dpfm._training import Callback, Watch
from dpfm._utils.checks import one_of, real_number, whole_number
from dpfm._utils.files import PathLike
from dpfm._utils.native import Array


class DPFMClassifier(ClassifierMixin, InferredModel):
    """A deep Poisson factor model whose topics bend toward the classes, and predict them.

    Parameters
    ----------
    label_weight : int, default=50
        How many tokens a row's label counts for while the topics are learnt.
    label_form : {"exact", "poisson"}, default="exact"
        Whether labels are draws from the row's shares, as in the paper, or further counts.
    decision : {"evidence", "shares"}, default="evidence"
        "evidence" is a softmax on the row's evidence for each topic, fitted to the labels.
        "shares" is the paper's rule: the topics' classes, weighted by the row's shares.
    decision_penalty : float, default=20
        The L2 penalty of that softmax.
    unlabelled : label, default=None
        A label that means "unknown", such as -1. None and NaN always do.

    Notes
    -----
    The other settings are those of `DPFM`, but ``merge_duplicates`` is off: it would merge each
    class's topics, which start out alike, and cost accuracy. And ``eta`` is 0.05 for any number of
    columns.
    """

    _saved_as = "DPFMClassifier"
    label_weight: int
    label_form: str
    decision: str
    decision_penalty: float
    unlabelled: Any
    classes_: Array
    _rules: list[EvidenceRule] | None = None  # one for each chain, once a fit has returned

    def __init__(
        self,
        layers: int | Sequence[int] = (128, 64),
        *,
        label_weight: int = 50,
        label_form: str = "exact",
        decision: str = "evidence",
        decision_penalty: float = 20,
        unlabelled: Any = None,
        inference: str = "gibbs",
        link: str = "bernoulli",
        max_iter: int | None = None,
        burn_in: int | None = None,
        n_chains: int = 1,
        n_draws: int = 30,
        eta: float | Sequence[float] | str = 0.05,
        b: float | None = None,
        kernel: str = "auto",
        merge_duplicates: bool = False,
        batch_size: int = 128,
        learning_rate: str | float | Schedule = "robbins-monro",
        kappa: float = 0.51,
        tau: float = 64,
        local_sweeps: int | None = None,
        shuffle: bool = True,
        total_samples: int | None = None,
        evaluate_every: int = 100,
        n_iter_no_change: int | None = 3,
        transform_sweeps: int = 1,
        predict_sweeps: int = 8,
        output_layer: int = 0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | str = "auto",
    ) -> None:
        self._keep_settings(locals())

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        feature_names: Sequence[str] | None = None,
        validation: Any = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: float = 300,
        resume: bool = False,
        callback: Callback | None = None,
        client: Any = None,
    ) -> Self:
        """Fit to counts and one label for each row, by default those that `read` found in ``X``.

        The other arguments are those of `DPFM.fit`.
        """
        watch = Watch(checkpoint, checkpoint_every, resume, callback)
        one_of("decision", self.decision, "evidence", "shares")
        penalty = real_number("decision_penalty", self.decision_penalty, 1e-6, 1e9)
        weight = whole_number("label_weight", self.label_weight, 1, 10_000)
        form = one_of("label_form", self.label_form, "exact", "poisson")
        source = self._source(X, client)
        classes, codes = encode_labels(
            own_labels(X) if y is None else y, self.unlabelled, source.n_rows
        )
        structure = resolve_structure(self.get_params(), source.n_features)
        structure = replace(structure, n_classes=len(classes), label_form=form)
        labelled = Labelled(source, codes, len(classes), weight)

        def fit_decision() -> None:
            self._rules = fit_rules(self._posterior, source, codes, penalty)

        watch.finish = fit_decision
        self._fit(
            labelled, structure, feature_names, validation, watch, classes_=classes, _rules=None
        )
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on Gaussian blobs, like multinomial naive Bayes
        return tags

    @property
    def class_topic_weights_(self) -> Array:
        """B, of shape (classes, topics): each topic's distribution over the classes."""
        draws = [draw.labels for draw in self._posterior.chains[0] if draw.labels]
        return as_shares(np.sum([draw.counts().toarray().T + draw.prior for draw in draws], 0)).T

    @property
    def coef_(self) -> Array:
        """Of shape (classes, topics): the weights by which the decision rule combines topics."""
        rules = self._rules_in_use()
        return rules[0].weights if rules else self.class_topic_weights_

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each class, in the order of ``classes_``."""
        self._rules_in_use()
        return self._for_rows(X, self._class_chances)[0]

    def predict(self, X: Any) -> Array:
        """Each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy on the rows that have a label."""
        predicted = self.predict(X)
        y = own_labels(X) if y is None else y
        known, labels = split_labels(y, self.unlabelled, len(predicted))
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(accuracy_score(labels, predicted[known], sample_weight=weights))

    def explain_classes(self, n_topics: int = 5, n_features: int = 8) -> pd.DataFrame:
        """For each class, the topics that speak most for it, with weights and top features."""
        n_topics, top = whole_number("n_topics", n_topics, 1), self.top_features(n_features)
        lines = [
            (label, topic, weights[topic], [name for name, _ in top[topic]])
            for label, weights in zip(self.classes_, self.coef_, strict=True)
            for topic in strongest(weights, n_topics, self.layers_[0].active)
        ]
        return pd.DataFrame(lines, columns=["label", "topic", "weight", "features"])

    def explain(
        self, X: Any, label: Any = None, *, n_topics: int = 3, n_features: int = 5
    ) -> pd.DataFrame:
        """Which topics, and which of each row's features, carried its predicted class or ``label``.

        There is a line for each row and topic, with the topic's contribution and a list of
        (feature, contribution) pairs. Contributions add up to the class's logit, less its
        intercept; with ``decision="shares"``, to about its probability.
        """
        rules, table, coef = self._rules_in_use(), self._new_rows(X), self.coef_
        sizes = whole_number("n_topics", n_topics, 1), whole_number("n_features", n_features, 1)
        if label is not None and label not in list(self.classes_):
            raise ValueError(f"{label!r} is not one of the model's classes.")
        chances, names = self._class_chances(table.matrix), self._column_names()
        matrix = token_weights(table.matrix) if rules else table.matrix
        shares = None if rules else self._predictor("predict_sweeps").describe(matrix, 0)[0]
        lines = []
        for row, (start, stop) in enumerate(pairwise(matrix.indptr)):
            chosen = chances[row].argmax() if label is None else list(self.classes_).index(label)
            columns, amounts = matrix.indices[start:stop], matrix.data[start:stop, None]
            if shares is None:
                parts = amounts * rules[0].evidence[columns]
            else:  # each topic's share, divided among the tokens that it explains
                held = amounts * as_shares(self.components_[:, columns].T * shares[row])
                parts = held / held.sum(axis=0) * shares[row]
            name = row if table.row_names is None else table.row_names[row]
            head = name, self.classes_[chosen], chances[row, chosen]
            explained = explain_row(
                parts * coef[chosen], names[columns], self.layers_[0].active, *sizes
            )
            lines += [(*head, *line) for line in explained]
        return pd.DataFrame(
            lines, columns=["row", "label", "probability", "topic", "contribution", "features"]
        )

    def _rules_in_use(self) -> list[EvidenceRule]:
        """None for the paper's rule, which also stands in until a fit has returned."""
        check_is_fitted(self)
        by_evidence = one_of("decision", self.decision, "evidence", "shares") == "evidence"
        return self._rules if by_evidence and self._rules else []

    def _class_chances(self, matrix: csr_array) -> Array:
        if rules := self._rules_in_use():
            return np.mean([rule.chances(matrix) for rule in rules], axis=0)
        return self._predictor("predict_sweeps").class_chances(matrix)

    def _tree(self) -> dict[str, Any]:
        rules = [{"weights": r.weights, "intercepts": r.intercepts} for r in self._rules or []]
        return super()._tree() | {"classes": self.classes_, "rules": rules}

    def _restore(self, tree: dict[str, Any]) -> None:
        super()._restore(tree)
        classes = tree["classes"]
        self.classes_ = np.array(classes, dtype=object) if isinstance(classes, list) else classes
        self._rules = [
            EvidenceRule(topic_evidence(self._posterior, chain), **rule)
            for chain, rule in enumerate(tree["rules"])
        ]
