"""The estimator with labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from dpfm._base import BaseDPFM
from dpfm._decision import decisions
from dpfm._decision.evidence import EvidenceRule, topic_evidence
from dpfm._decision.learner import Learner
from dpfm._decision.teaching import further_rows_to_show, teach_minibatch, updated_learners
from dpfm._decision.tuning import fit_learners
from dpfm._evaluate.prediction import Predictor
from dpfm._fit.run import Run
from dpfm._fit.svi_chain import SviChain
from dpfm._fit.update.updating import updated
from dpfm._model.structure import Block
from dpfm._rows.joining import in_row_order
from dpfm._rows.label_block import class_block, encode_labels, with_some_withheld
from dpfm._rows.labels import find_classes, given_labels, split_labels
from dpfm._rows.rows import Rows
from dpfm._rows.sources import InMemory, Source
from dpfm._settings.arguments import SWEEPING_RULE, ClassifierArguments
from dpfm._settings.checked import ClassifierSettings, checked_setting
from dpfm._settings.declaring import with_documented_settings
from dpfm._support.arrays import Array
from dpfm._support.notes import listed, note


@with_documented_settings
class DPFMClassifier(ClassifierMixin, ClassifierArguments, BaseDPFM):
    """A deep Poisson factor model whose topics bend toward the classes, and predict them.

    Examples
    --------
    >>> import dpfm
    >>> X, y = [[9, 8, 0, 0], [0, 0, 7, 9]] * 10, ["pets", "money"] * 10
    >>> dpfm.DPFMClassifier(layers=4, max_iter=100).fit(X, y).predict([[0, 1, 5, 5]]).tolist()
    ['money']
    """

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
            every row is taken to be new, so give it if rows are to come again.
        feature_names, feature_groups : sequence of str, optional
            The columns' names and kinds, if ``X`` does not carry them.

        Returns
        -------
        self
        """
        source = self._open_part(X, feature_names, feature_groups)
        block = self._label_block(self._given_classes(classes), source)
        y = source.counts.labels if y is None else given_labels(X, y)
        codes = self._add_further_labels(source, y, block)
        is_shown = further_rows_to_show(self._learners, source)

        def watch(chains: Sequence[SviChain], rows: Rows) -> None:
            learners = self._learners or [Learner.blank(chain.structure) for chain in chains]
            teach_minibatch(learners, chains, rows, codes[rows.numbers], is_shown[rows.numbers])
            self._take_learners(learners)

        return self._learn(source, total_samples, watch)

    def update(self, X: Any, y: Any = None, *, new_columns: bool = True) -> Self:
        """Take in new rows, without the old ones, as `DPFM.update` does. The decision follows.

        Parameters
        ----------
        X : counts, or anything that `read` takes
            Rows that the model has not seen. They are held in memory whole.
        y : array-like, optional
            A label for each row, among ``classes_``; by default those that `read` found in ``X``.
            Any may be missing.
        new_columns : bool, default=True
            If False, the columns that the model lacks are left out.

        Returns
        -------
        self
        """
        source, structure = self._open_update(X, new_columns)
        y = given_labels(source.counts, y)
        if y is None:
            y = np.full(source.n_rows, None)
        self._add_further_labels(source, y, self._label_block(None, source))
        posterior = updated(self._posterior, source, structure, self._check())
        batch_size = checked_setting(self, "batch_size")
        learners = updated_learners(
            self._learners, self._posterior, posterior, source, batch_size, self._threads()
        )
        self._take_learners(learners)
        self._take_update(posterior)
        return self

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
        weights = decisions.direct_weights(self._posterior, self._rules_in_use())
        return weights[:, : self.n_features_in_]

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
        return decisions.probabilities(self._class_predictor(), self._rules_in_use(), X)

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
            A weight for each row. A series is joined to the rows by its index, as ``y`` is.

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        is_labelled, labels = split_labels(given_labels(X, y), self.unlabelled, len(predicted))
        weights = None
        if sample_weight is not None:
            weights = np.ravel(in_row_order(X, sample_weight, "weights"))
            if len(weights) != len(predicted):
                raise ValueError(f"There are {len(weights):,} weights for {len(predicted):,} rows.")
            weights = weights[is_labelled]
        return float(accuracy_score(labels, predicted[is_labelled], sample_weight=weights))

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
            its probability. A row's embedding is the one feature ``(embedding)``.
        """
        predictor, rules = self._class_predictor(), self._rules_in_use()
        return decisions.explain(predictor, rules, X, label, n_topics, n_features)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on Gaussian blobs, like multinomial naive Bayes
        return tags

    def _class_predictor(self) -> Predictor:
        if self._rules_in_use() and self.predict_sweeps != DPFMClassifier.predict_sweeps:
            note(f"predict_sweeps has no effect on {SWEEPING_RULE.lack}. Leave it out.")
        return self._predictor("predict_sweeps")

    def _rules_in_use(self) -> list[EvidenceRule]:
        """Each chain's rule; or none for the paper's, which stands in until a fit has ended."""
        if checked_setting(self, "decision") != "evidence" or not self._learners:
            return []
        dropped = self._posterior.is_set_aside(0).tobytes()
        if dropped not in self._rules:
            self._rules.clear()  # in place, since predicting may not set an attribute
            self._rules[dropped] = [
                learner.rule(topic_evidence(self._posterior, chain))
                for chain, learner in enumerate(self._learners)
            ]
        return self._rules[dropped]

    def _check(self) -> ClassifierSettings:
        return ClassifierSettings.of(self)

    def _given_classes(self, classes: Any) -> Array | None:
        """The ``classes`` of `partial_fit`, checked against those that the model has."""
        if classes is None:
            if self._fitted is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            return None
        if np.ndim(classes) != 1 or len(classes) == 0:
            raise ValueError(f"classes must be a list of labels; got {classes!r}.")
        _, labels = split_labels(classes, self.unlabelled, len(classes))
        classes = find_classes(labels, "classes")
        if self._fitted is not None and classes.tolist() != self.classes_.tolist():
            raise ValueError(
                f"classes has {listed(classes, 10)}, but the model's are "
                f"{listed(self.classes_, 10)}. Start a new one."
            )
        return classes

    def _label_block(self, classes: Array | None, source: Source) -> Block:
        """The block of these classes, or else of the model's, after the source's other inputs."""
        settings, embeddings = self._check(), source.annotations.embeddings
        first_input = source.columns.size
        if embeddings is not None:
            first_input += embeddings.block.size
        if classes is None:
            classes = self.classes_
        return class_block(classes, settings.label_form, settings.label_weight, first_input)

    def _add_labels(self, source: Source, X: Any, y: Any) -> None:
        is_labelled, given = split_labels(given_labels(X, y), self.unlabelled, source.n_rows)
        labels = encode_labels(is_labelled, given, self._label_block(find_classes(given), source))
        if self.decision == "evidence":
            labels = with_some_withheld(labels, source.annotations.texts)
        source.annotations = replace(source.annotations, labels=labels)

    def _add_further_labels(self, source: InMemory, y: Any, block: Block) -> Array:
        """Give further rows their labels, of which all may be missing. Returns their codes."""
        is_labelled, given = split_labels(y, self.unlabelled, source.n_rows, may_lack=True)
        labels = encode_labels(is_labelled, given, block)
        source.annotations = replace(source.annotations, labels=labels)
        return labels.codes

    def _follow(self, run: Run) -> None:
        super()._follow(run)
        # A whole corpus gets its rule at the end, and a stream's learns along with its topics.
        self._take_learners(() if run.work.sees_all_rows else self._learners)

    def _finish(self, run: Run) -> None:
        self._take_learners(fit_learners(self._posterior, run.source, self._threads()))

    def _take_learners(self, learners: Sequence[Learner]) -> None:
        self._learners = learners
        self._rules: dict[bytes, list[EvidenceRule]] = {}  # by the topics that are dropped

    def _fitted_tree(self) -> dict[str, Any]:
        return super()._fitted_tree() | {"rules": self._learners}

    def _restore(self, tree: dict[str, Any]) -> None:
        super()._restore(tree)
        self._take_learners([Learner.from_tree(saved) for saved in tree["rules"]])
