"""The estimator with labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from dpfm._base import BaseDPFM
from dpfm._data.inputs import for_rows
from dpfm._data.label_block import class_block, encode_labels
from dpfm._data.labels import find_classes, given_labels, split_labels
from dpfm._data.sources import Source
from dpfm._data.vector_block import own_vectors
from dpfm._evidence import EvidenceRule, topic_evidence
from dpfm._fit.decision.learner import Learner, teach
from dpfm._fit.decision.tuning import fit_learners
from dpfm._fit.run import Run
from dpfm._fit.stream import Stream
from dpfm._fit.svi_chain import SviChain
from dpfm._model import Block
from dpfm._results import decisions
from dpfm._results.prediction import Predictor
from dpfm._setting_uses import EVIDENCE_RULE
from dpfm._settings import ClassifierSettings, setting
from dpfm._utils.native import Array
from dpfm._utils.notes import listed


def _refuse_embeddings(X: Any) -> None:
    if next(own_vectors(X), None) is not None:
        raise ValueError("A classifier takes no embeddings. Read the rows without them.")


@dataclass(eq=False, repr=False, kw_only=True)
class _LabelArguments:
    """As the last base, it puts these first among the constructor's keywords."""

    label_weight: int = 50
    label_form: str = "exact"
    decision: str = "evidence"
    decision_penalty: str = "auto"
    unlabelled: Any = None


@dataclass(eq=False, repr=False, kw_only=True)
class DPFMClassifier(ClassifierMixin, BaseDPFM, _LabelArguments):
    """A deep Poisson factor model whose topics bend toward the classes, and predict them.

    Parameters
    ----------
    label_weight : int, default=50
        How many tokens a row's label counts for while the topics are learnt.
    label_form : {"exact", "poisson"}, default="exact"
        Whether labels are draws from the row's shares, as in the paper, or further counts.
    decision : {"evidence", "shares"}, default="evidence"
        "evidence" is a softmax on the row's evidence for each topic, and on its columns.
        "shares" is the paper's rule: the topics' classes, weighted by the row's shares.
    decision_penalty : "auto", default="auto"
        That softmax's L2 penalties and its temperature are chosen by cross-fitting.
    unlabelled : label, default=None
        A label that means "unknown", such as -1. None and NaN always do.
    layers, inference, link, likelihood, max_iter, burn_in, n_chains, n_draws, b, kernel, batch_size
        As for `DPFM`.
    learning_rate, kappa, tau, local_sweeps, shuffle, total_samples, evaluate_every
        As for `DPFM`.
    n_iter_no_change, transform_sweeps, predict_sweeps, output_layer, n_jobs, random_state, verbose
        As for `DPFM`, but ``predict_sweeps`` is only for ``decision="shares"``.
    eta, merge_duplicates
        As for `DPFM`, but ``eta`` is 0.05 for any number of columns, and merging is off: it would
        merge each class's topics, which start out alike, and cost accuracy.

    Examples
    --------
    >>> import dpfm
    >>> X, y = [[9, 8, 0, 0], [0, 0, 7, 9]] * 10, ["pets", "money"] * 10
    >>> dpfm.DPFMClassifier(layers=4, max_iter=100).fit(X, y).predict([[0, 1, 5, 5]]).tolist()
    ['money']
    """

    eta: float | Sequence[float] | str = 0.05
    merge_duplicates: bool = False
    n_chains: int | None = 1

    _saved_as = "DPFMClassifier"
    _learners = ()  # type: Sequence[Learner]  # one for each chain, once a fit has returned

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        *,
        total_samples: int | None = None,
        feature_names: Sequence[str] | None = None,
        feature_groups: Sequence[str] | None = None,
    ) -> Self:
        """Update the topics by SVI, and the decision along with them, in one pass over these rows.

        It goes on from an earlier fit by either method, or starts a new one.

        Parameters
        ----------
        X : counts
            Anything that `transform` takes. It is held in memory whole.
        y : array-like, optional
            A label for each row; by default those that `read` found in ``X``. All may be missing.
        classes : array-like, optional
            Every label that will occur. The call that starts a model needs it.
        total_samples : int, optional
            The rows in the whole corpus; it overrides the setting of that name. Without either,
            the rows seen so far are counted.
        feature_names, feature_groups : sequence of str, optional
            The columns' names and kinds, if ``X`` does not carry them.

        Returns
        -------
        self
        """
        settings, source = self._check(), self._open_batch(X, feature_names, feature_groups)
        _refuse_embeddings(X)
        block = self._block_for(classes, source)
        y = given_labels(X, y)
        found = split_labels(y, self.unlabelled, source.n_rows, may_lack=True)
        source.side = labels = encode_labels(*found, block)
        n_topics = self._fitted.structure.widths[0] if self._fitted else settings.layers[0]
        sizes = n_topics, source.columns.size, block.size
        learners = self._learners or [Learner.blank(*sizes) for _ in range(settings.n_chains or 1)]

        def watch(chains: Sequence[SviChain], rows: Array) -> None:
            teach(learners, chains, source.matrix[rows], labels.codes[rows])
            self._take(learners)

        return self._learn(source, total_samples, watch)

    @property
    def classes_(self) -> Array:
        """The labels, in order."""
        return decisions.classes(self._posterior)

    @property
    def class_topic_weights_(self) -> Array:
        """B, of shape (classes, topics): each topic's distribution over the classes."""
        return decisions.class_topic_weights(self._posterior)

    @property
    def coef_(self) -> Array:
        """Of shape (classes, topics): the weights by which the decision rule combines topics."""
        return decisions.weights(self._posterior, self._rules_in_use())

    @property
    def direct_coef_(self) -> Array:
        """Of shape (classes, columns): what the decision rule adds for columns, beside topics."""
        return decisions.direct_weights(self._posterior, self._rules_in_use())

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each class.

        Parameters
        ----------
        X : counts
            Anything that `transform` takes.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of ``classes_``.
        """
        predictor, rules = self._deciders()
        return for_rows(self._columns, X, partial(decisions.probabilities, predictor, rules))[0]

    def predict(self, X: Any) -> Array:
        """Each row's most probable class.

        Parameters
        ----------
        X : counts
            Anything that `transform` takes.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy on the rows that have a label.

        Parameters
        ----------
        X : counts
            Anything that `transform` takes.
        y : array-like, optional
            A label for each row; by default those that `read` found in ``X``.
        sample_weight : array-like, optional
            A weight for each row.

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        y = given_labels(X, y)
        known, labels = split_labels(y, self.unlabelled, len(predicted))
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(accuracy_score(labels, predicted[known], sample_weight=weights))

    def explain_classes(self, n_topics: int = 5, n_features: int = 8) -> pd.DataFrame:
        """For each class, the topics that speak most for it.

        Parameters
        ----------
        n_topics : int, default=5
            Topics for each class.
        n_features : int, default=8
            Columns to call each topic by.

        Returns
        -------
        DataFrame
            ``label``, ``topic``, ``weight`` and ``features``.
        """
        return decisions.explain_classes(
            self._posterior, self._rules_in_use(), n_topics, n_features
        )

    def explain(
        self, X: Any, label: Any = None, *, n_topics: int = 3, n_features: int = 5
    ) -> pd.DataFrame:
        """Which topics, and which of each row's features, carried a class.

        Parameters
        ----------
        X : counts
            Anything that `transform` takes.
        label : label, optional
            The class; by default each row's predicted one.
        n_topics : int, default=3
            Topics for each row.
        n_features : int, default=5
            Features for each topic.

        Returns
        -------
        DataFrame
            A line for each row and topic, with the topic's ``contribution`` and a list of
            (feature, contribution) pairs. ``direct`` and ``direct_features`` are the same for
            what the row's columns add beside the topics. All topics' contributions and ``direct``
            add up to the class's logit, less its intercept; with ``decision="shares"``, to about
            its probability.
        """
        predictor, rules = self._deciders()
        return decisions.explain(predictor, rules, X, label, (n_topics, n_features))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on Gaussian blobs, like multinomial naive Bayes
        return tags

    def _deciders(self) -> tuple[Predictor, list[EvidenceRule]]:
        if (rules := self._rules_in_use()) and self.predict_sweeps != DPFMClassifier.predict_sweeps:
            raise ValueError(f"predict_sweeps has no effect on {EVIDENCE_RULE}. Set it back.")
        return self._predictor("predict_sweeps"), rules

    def _rules_in_use(self) -> list[EvidenceRule]:
        """None for the paper's rule, which also stands in until a fit has returned."""
        if setting(self, "decision") != "evidence" or not self._learners:
            return []
        if (dropped := self._posterior.is_set_aside(0).tobytes()) not in self._rules:
            self._rules.clear()  # in place, since predicting may not set an attribute
            self._rules[dropped] = [
                learner.rule(topic_evidence(self._posterior, chain))
                for chain, learner in enumerate(self._learners)
            ]
        return self._rules[dropped]

    def _check(self) -> ClassifierSettings:
        return ClassifierSettings.of(self)

    def _block_for(self, classes: Any, source: Source) -> Block:
        if classes is None and self._fitted is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if classes is not None:
            if np.ndim(classes) != 1 or not len(classes):
                raise ValueError(f"classes must be a list of labels; got {classes!r}.")
            given = split_labels(classes, self.unlabelled, len(classes))[1]
            classes = find_classes(given, "classes")
        if self._fitted is None:
            return self._new_block(classes, source)
        block = self._fitted.structure.blocks[-1]
        names = np.asarray(block.labels)
        if classes is not None and classes.tolist() != names.tolist():
            raise ValueError(
                f"classes has {listed(classes, 10)}, but the model's are "
                f"{listed(names, 10)}. Start a new one."
            )
        return block

    def _new_block(self, classes: Array, source: Source) -> Block:
        settings = self._check()
        return class_block(classes, settings.label_form, settings.label_weight, source.columns.size)

    def _add_side_data(self, source: Source, X: Any, y: Any) -> None:
        _refuse_embeddings(X)
        y = given_labels(X, y)
        known, labels = split_labels(y, self.unlabelled, source.n_rows)
        block = self._new_block(find_classes(labels), source)
        withholds = self.decision == "evidence"
        source.side = encode_labels(known, labels, block, withholds, source.texts)

    def _follow(self, run: Run) -> None:
        super()._follow(run)
        self._take(self._learners if isinstance(run, Stream) else ())

    def _finish(self, run: Run) -> None:
        if not isinstance(run, Stream):  # whose rule learns along with its topics
            self._take(fit_learners(self._posterior, run.source, self._threads()))

    def _take(self, learners: Sequence[Learner]) -> None:
        self._learners, self._rules = learners, dict[bytes, list[EvidenceRule]]()

    def _fitted_tree(self) -> dict[str, Any]:
        return super()._fitted_tree() | {"rules": self._learners}

    def _restore(self, tree: dict[str, Any]) -> None:
        super()._restore(tree)
        self._take(list(map(Learner.from_tree, tree["rules"])))
