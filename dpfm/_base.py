"""What both estimators share. Each method is a short call to a function of the posterior."""

import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dpfm._evaluate import (
    batches,
    comparing,
    contrasts,
    convergence,
    editing,
    factors,
    intervals,
    largest,
    named_topics,
    rows,
    share_intervals,
    simulation,
    stability,
)
from dpfm._evaluate.edit_file import EditFile
from dpfm._evaluate.explained_rows import ExplainedRows
from dpfm._evaluate.prediction import Predictor
from dpfm._fit.checkpoint import resume_from_file, resume_from_memory
from dpfm._fit.fitted import Fitted
from dpfm._fit.loop import Callback, LoopOptions, drive, new_run
from dpfm._fit.run import Run
from dpfm._fit.stream import Stream, Watcher
from dpfm._fit.update.growth import grown_structure
from dpfm._model.columns import Columns, as_names
from dpfm._model.native import thread_count
from dpfm._model.posterior import Layer, Posterior
from dpfm._model.structure import Structure
from dpfm._rows.annotating import annotations_of_corpus, annotations_of_part
from dpfm._rows.inputs import all_rows, named, open_source
from dpfm._rows.keywords import keyword_columns
from dpfm._rows.sources import InMemory, Source
from dpfm._settings.arguments import Arguments
from dpfm._settings.checked import Settings, checked_setting
from dpfm._settings.checks import UNSAVED
from dpfm._settings.declaring import Occasion
from dpfm._settings.uses import fixed_names, refuse_changed, report_unused
from dpfm._support.archive import FORMAT_VERSION, as_tree, write_archive
from dpfm._support.arrays import Array
from dpfm._support.files import PathLike
from dpfm._support.notes import note
from dpfm._support.upgrade.models import upgraded_pickle


class BaseDPFM(Arguments, TransformerMixin, BaseEstimator):
    """The methods of both estimators. `Arguments` has their settings."""

    _saved_as: str  # the class that a model file names
    _fitted: Fitted | None = None
    _made_with: Mapping[str, Any] = MappingProxyType({})  # the settings that cannot change any more

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        feature_names: Sequence[str] | None = None,
        feature_groups: Sequence[str] | None = None,
        validation: Any = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: float = 300,
        resume: bool = False,
        callback: Callback | None = None,
        client: Any = None,
        start: "BaseDPFM | None" = None,
    ) -> Self:
        """Fit the model to counts of rows by columns.

        Parameters
        ----------
        X : Counts, sparse matrix, array, DataFrame or AnnData of whole numbers
            For SVI, also a folder of .npz shards or a re-iterable of parts.
        y : array-like, optional
            For `DPFMClassifier`, a label for each row; by default those that `read` found in
            ``X``. `DPFM` ignores it.
        feature_names : sequence of str, optional
            The columns' names, if ``X`` does not carry them.
        feature_groups : sequence of str, optional
            Each column's kind, such as "diagnosis" or "drug", if ``X`` does not carry them. A topic
            then has a distribution over each kind, and a kind that a row lacks was not measured.
        validation : counts, optional
            Other rows, whose perplexity is noted in ``history_`` and may stop the fit early.
        checkpoint : path, optional
            Written every ``checkpoint_every`` seconds, on Ctrl-C, SIGTERM or SIGHUP, and at the
            end. If that fails, the fit warns and goes on.
        checkpoint_every : float, default=300
            Seconds between checkpoints.
        resume : bool, default=False
            Go on from ``checkpoint`` if it exists, or else from this model's interrupted fit.
        callback : callable, optional
            Called as ``callback(model, record)`` after each iteration, with that iteration's line
            of ``history_`` as a dict. If it returns True, the fit stops.
        client : distributed.Client, optional
            Fit on this Dask cluster. ``X`` may then be a folder of shards, also for Gibbs. A Dask
            array uses the current client.
        start : DPFM or DPFMClassifier, optional
            Begin from this fitted model, which has the same layers, columns, keywords and known
            topics. Its topics keep their numbers and names, and go on changing to suit ``X``.

        Returns
        -------
        self
        """
        if start is not None and not isinstance(start, BaseDPFM):
            raise TypeError(f"start must be a fitted model, as dpfm.load gives; got {start!r}.")
        return self._fit(
            X,
            y,
            LoopOptions(checkpoint, checkpoint_every, callback),
            feature_names=feature_names,
            feature_groups=feature_groups,
            validation=validation,
            resume=resume,
            client=client,
            start=None if start is None else start._posterior,
        )

    @property
    def layers_(self) -> list[Layer]:
        """One `Layer` for each width, from the data upward."""
        return self._posterior.layers

    @property
    def components_(self) -> Array:
        """The topics: an array of shape (factors, columns) whose rows sum to 1 in each kind."""
        return self.layers_[0].components

    @property
    def likelihood_(self) -> str:
        """The likelihood that was used: "poisson" or "negative_binomial"."""
        return self._posterior.structure.likelihood

    @property
    def n_supported_topics_(self) -> int | None:
        """The topics that the rows show, or None if they were not counted.

        If it is above the first of ``layers``, it is only a lower bound, and a wider fit would find
        more topics.
        """
        return self._posterior.n_supported

    @property
    def history_(self) -> pd.DataFrame:
        """One line for each iteration of each chain."""
        return self._posterior.history.frame()

    @property
    def n_iter_(self) -> int:
        """The iterations made."""
        return self._posterior.n_iter

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        return self._columns.size

    @property
    def feature_names_in_(self) -> Array:
        """The columns' names; present only if the model was given names."""
        if self._columns.names is None:
            raise AttributeError("This model has no feature_names_in_: it was given no names.")
        return self._columns.names

    @property
    def feature_groups_(self) -> Array | None:
        """Each column's kind, or None."""
        return self._columns.groups

    @property
    def group_weights_(self) -> dict[str, int]:
        """The tokens that one observation of each kind counts for; empty without kinds."""
        return {str(block.name): block.weight for block in self._posterior.structure.kinds}

    @property
    def added_(self) -> dict[str, Any] | None:
        """What the last `update` added: how many ``rows`` and ``columns``, and which ``topics``.

        The new columns are the last of ``feature_names_in_``.
        """
        return self._posterior.added

    def transform(self, X: Any, *, client: Any = None) -> Array:
        """Each row's shares of the factors of ``output_layer``.

        Parameters
        ----------
        X : counts
            Anything that `fit` takes. Named columns are matched to the model's by name.
        client : distributed.Client, optional
            A Dask cluster whose workers do the work.

        Returns
        -------
        ndarray of shape (rows, factors)
            Its rows sum to 1, less any dropped topics. A Dask array gives a lazy Dask array.

        Examples
        --------
        >>> model = dpfm.DPFM(layers=2, max_iter=100).fit([[9, 8, 0, 0], [0, 0, 7, 9]] * 10)
        >>> sorted(model.transform([[20, 20, 0, 0]])[0].round(1).tolist())
        [0.0, 1.0]
        """
        return rows.transform(self._predictor("transform_sweeps"), X, self._output_layer(), client)

    def shares(
        self, X: Any, layer: int = 0, normalize: bool = True, *, by_text: bool = False
    ) -> pd.DataFrame:
        """Each row's shares of one layer's factors.

        Parameters
        ----------
        X : counts
            Anything that `transform` takes.
        layer : int, default=0
            0 for topics, 1 for meta-topics, and so on. A meta-topic's share is the part of the
            row's tokens that it accounts for, through its topics.
        normalize : bool, default=True
            If False, the shares are multiplied by the row's count in that layer.
        by_text : bool, default=False
            For rows that are passages: a line for each text, in which they count by their lengths.

        Returns
        -------
        DataFrame
            Rows by factors, with the names of both. Retired factors are left out.

        Examples
        --------
        >>> model = dpfm.DPFM(layers=(4, 2), max_iter=100).fit([[9, 8, 0, 0], [0, 0, 7, 9]] * 10)
        >>> model.shares([[5, 5, 0, 0]]).columns[0]
        'topic0'
        """
        what = "shares" if normalize else "counts"
        describe = rows.describe_texts if by_text else rows.describe
        return describe(self._predictor("transform_sweeps"), X, layer, what)

    def largest_topics(self, X: Any, layer: int = 0, *, by_text: bool = False) -> pd.DataFrame:
        """The factor that leads in each row.

        None does in a row that is empty, or whose largest share is under 10% or all but tied.

        Parameters
        ----------
        X, layer, by_text
            As for `shares`.

        Returns
        -------
        DataFrame
            A line for each row, under its name: the largest ``share``, and the number as ``topic``
            and the ``name`` of its factor. These two are missing if none leads.
        """
        return largest.largest_topics(self._predictor("transform_sweeps"), X, layer, by_text)

    def activations(self, X: Any, layer: int = 0) -> pd.DataFrame:
        """The probability that each of one layer's factors is present in each row.

        Parameters
        ----------
        X : counts
            Anything that `transform` takes.
        layer : int, default=0
            0 for topics, 1 for meta-topics, and so on.

        Returns
        -------
        DataFrame
            Rows by factors.
        """
        return rows.describe(self._predictor("transform_sweeps"), X, layer, "activations")

    def predictive_distribution(self, X: Any, columns: Any = None) -> Array:
        """The probability of each column being each row's next token, averaged over the draws.

        Parameters
        ----------
        X : counts
            Anything that `transform` takes.
        columns : positions, names, a mask or a kind's name, optional
            Narrows the result, without rescaling it. A kind's name predicts that kind from the
            others alone: the rows' own tokens of that kind are not looked at.

        Returns
        -------
        ndarray of shape (rows, columns)
            With kinds of columns, the probabilities are those within each kind.
        """
        return rows.distribution(self._predictor("predict_sweeps"), X, columns)

    def perplexity(
        self,
        X: Any,
        held_out: Any = None,
        *,
        held_out_share: float = 0.2,
        random_state: Any = 0,
        unseen_only: bool = False,
    ) -> float:
        """How badly some of each row's tokens are predicted from its others.

        With kinds of columns, each token is predicted among the columns of its kind.

        Parameters
        ----------
        X : counts
            The tokens that the model sees.
        held_out : counts, optional
            The same rows' tokens to predict. By default, some of those of ``X``.
        held_out_share : float, default=0.2
            Without ``held_out``, the probability that a token of ``X`` is held out.
        random_state : int, default=0
            The seed of that split, which depends on nothing else but ``X``.
        unseen_only : bool, default=False
            Score only the held-out tokens whose column the row has not shown, among those columns
            alone. This leaves out what is gained by merely expecting repeats.

        Returns
        -------
        float
            Lower is better. A blind guess scores the number of columns.

        Examples
        --------
        >>> X = [[9, 8, 0, 0], [0, 0, 7, 9]] * 10
        >>> round(dpfm.DPFM(layers=2, max_iter=100).fit(X).perplexity(X))
        2
        """
        predictor = self._predictor("predict_sweeps")
        return rows.perplexity(predictor, X, held_out, held_out_share, random_state, unseen_only)

    def top_features(
        self, n: int = 10, layer: int = 0, *, by: str = "weight", group: str | None = None
    ) -> list[list[tuple[str, float]]]:
        """Each factor's leading columns.

        Parameters
        ----------
        n : int, default=10
            Columns for each factor.
        layer : int, default=0
            A factor above layer 0 has the columns of its topics, by their parts of its tokens.
        by : {"weight", "relevance", "distinctiveness"}, default="weight"
            How columns are ranked. The last two discount those that are common in the corpus;
            labels go by relevance.
        group : str, optional
            Only this kind of column. By default, each kind's ``n`` follow each other.

        Returns
        -------
        list of list of (str, float)
            For each factor, names and weights.

        Examples
        --------
        >>> counts = dpfm.read(["cat cat dog", "bond bond fund"] * 9)
        >>> model = dpfm.DPFM(layers=2, max_iter=100).fit(counts)
        >>> sorted(name for [(name, weight)] in model.top_features(1))
        ['bond', 'cat']
        """
        return factors.top_features(self._posterior, n, layer, by, group)

    def sample(
        self, n_samples: int = 1, *, lengths: Any = None, random_state: Any = 0
    ) -> csr_array:
        """Draw new rows of counts.

        Parameters
        ----------
        n_samples : int, default=1
            How many rows.
        lengths : int or sequence of int, optional
            Their totals. By default they follow the lengths of the training rows.
        random_state : int, RandomState, Generator or None, default=0
            The seed.

        Returns
        -------
        csr_array of shape (n_samples, columns)
        """
        return simulation.sample(self._posterior, n_samples, lengths, random_state)

    def diagnostics(self) -> pd.DataFrame:
        """Whether the chains have settled, by summaries that ignore how factors are numbered.

        Returns
        -------
        DataFrame
            Each summary's ``mean``, ``sd``, split ``r_hat`` and effective sample size ``ess``.
        """
        return convergence.diagnose(self._posterior)

    def stability(self, layer: int = 0) -> pd.Series:
        """How well each factor was found by the other chains, which start from half of the rows.

        A default Gibbs fit has three chains. A model of one chain cannot tell, and raises an error.

        Parameters
        ----------
        layer : int, default=0
            0 for topics, 1 for meta-topics, and so on.

        Returns
        -------
        Series
            From 0 to 1. Most factors of 0.5 or more come back from other rows, and most of the
            others do not. Idle factors get 0.
        """
        return stability.as_series(self._posterior, layer)

    def feature_intervals(
        self, topic: int | str, n: int = 10, *, level: float = 0.9, columns: Any = None
    ) -> pd.DataFrame:
        """A topic's weights, with credible intervals.

        Parameters
        ----------
        topic : int or str
            Its number or name.
        n : int, default=10
            How many of its heaviest columns.
        level : float, default=0.9
            The probability within each interval.
        columns : positions, names or a mask, optional
            These columns in place of the heaviest.

        Returns
        -------
        DataFrame
            Each column's ``weight``, ``lower`` and ``upper``.
        """
        return intervals.feature_intervals(self._posterior, topic, n, level, columns)

    def fold_changes(
        self,
        X: Any,
        topic: int | str | None = None,
        n: int = 10,
        *,
        against: int | str = "rest",
        level: float = 0.9,
        columns: Any = None,
    ) -> pd.DataFrame:
        """The columns that set a topic apart, as log fold changes with intervals.

        A topic stands for its own rows: those with its largest shares, as many as half of what its
        shares add up to. If even those hold much of other topics, changes are smaller than between
        the topics themselves.

        Parameters
        ----------
        X : counts
            Anything that `transform` takes; usually the rows that the model was fitted to.
        topic : int or str, optional
            Its number or name; by default each active topic in turn.
        n : int, default=10
            Columns for each topic: those whose intervals have the highest lower ends.
        against : "rest", "highest", int or str, default="rest"
            What a column's frequency is divided by: that in all other active topics' rows, in
            those of the one that has most of it, or in those of this topic.
        level : float, default=0.9
            The part of the intervals that cover. Those of the ``n`` allow for their being chosen.
        columns : positions, names or a mask, optional
            These columns in place of the ``n``.

        Returns
        -------
        DataFrame
            A line for each ``topic``, with its ``name``, and each ``feature``: its ``frequency`` in
            the topic's rows, the ``log2_fold_change``, and that one's ``lower`` and ``upper``.
        """
        predictor = self._predictor("transform_sweeps")
        return contrasts.fold_changes(predictor, X, topic, n, against, level, columns)

    def batch_features(self, n: int = 10) -> pd.DataFrame:
        """The columns that set each batch apart, beyond what its topics explain.

        Parameters
        ----------
        n : int, default=10
            Columns for each batch of at least 10 rows.

        Returns
        -------
        DataFrame
            A line for each ``batch`` and ``feature``, with the ``log2_fold_change`` of its
            multiplier against the other batches'. That of a rare column is shrunk toward 0.
        """
        return batches.batch_features(self._posterior, n)

    def share_intervals(
        self, X: Any, layer: int = 0, *, level: float = 0.9
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A credible interval for each of `shares`.

        A topic's upper end holds given that the row has the topic at all, so it is never 0.

        Parameters
        ----------
        X : counts
            Anything that `transform` takes.
        layer : int, default=0
            0 for topics, 1 for meta-topics, and so on.
        level : float, default=0.9
            The probability within each interval.

        Returns
        -------
        lower, upper : DataFrame
            Rows by factors.
        """
        return share_intervals.share_intervals(self._predictor("predict_sweeps"), X, layer, level)

    def effects(
        self,
        X: Any,
        formula: str,
        covariates: pd.DataFrame | None = None,
        layer: int = 0,
        level: float = 0.95,
        *,
        cluster: Any = None,
    ) -> pd.DataFrame:
        """How each active factor's share differs with covariates.

        Use this, not a regression on `transform`, whose shares are shrunk toward the mean. Rows
        that are empty, or lack a covariate, are left out and counted in a warning.

        Parameters
        ----------
        X : counts
            Anything that `transform` takes; usually the rows that the model was fitted to.
        formula : str
            A right-hand side in formulaic's language, such as ``"rating + bs(day, df=6)"``. Text
            that is all numbers enters as numbers unless it is wrapped in ``C()``, and a date as
            days since the first. A formula can run code: pass only one that you trust.
        covariates : DataFrame, optional
            Matched to the rows by a key that both have, or else by order. By default, the metadata
            and labels of ``X``, or an AnnData's ``obs``.
        layer : int, default=0
            0 for topics, 1 for meta-topics, and so on. Each topic's share is divided among its
            meta-topics in fixed proportions.
        level : float, default=0.95
            The confidence of the intervals, which include the uncertainty of the topics.
        cluster : str or array-like, optional
            A covariate's name, or a value for each row, such as its author. Rows that share a
            value are not taken to be independent. By default, those are the rows of a batch, if a
            covariate varies mostly between the model's batches; and else the passages of a text.

        Returns
        -------
        DataFrame
            A line for each ``factor``, with its ``name``, and each ``term`` but the intercept:
            ``estimate``, ``std_error``, ``lower`` and ``upper`` on the scale of shares,
            ``p_value``, ``q_value``, the false discovery rate over that term's factors, and whether
            the factor is ``stable``, which is missing if the model has only one chain. A
            term that one row or one cluster decides has an estimate, and NaN for the rest.
        """
        from dpfm._tools.effects.tables import effects

        return effects(self._posterior, X, formula, covariates, layer, level, cluster)

    def expected_shares(
        self,
        X: Any,
        by: str | Sequence[str],
        covariates: pd.DataFrame | None = None,
        layer: int = 0,
        level: float = 0.95,
        *,
        formula: str | None = None,
        at: Mapping[str, Any] | None = None,
        cluster: Any = None,
    ) -> pd.DataFrame:
        """Each active factor's mean share in each group, or along a number or a date.

        Parameters
        ----------
        X : counts
            Anything that `transform` takes.
        by : str or sequence of str
            Covariates' names. A number or a date with over 12 values gives a curve.
        covariates, layer, level, cluster
            As for `effects`.
        formula : str, optional
            It must use ``by``; its other covariates are adjusted for, by averaging over the rows.
            By default each group has its own mean, or a curve as smooth as its rows allow.
        at : mapping of str to values, optional
            For some of ``by``, the values to give shares at.

        Returns
        -------
        DataFrame
            ``factor``, ``name``, a column for each of ``by``, ``estimate``, ``std_error``,
            ``lower`` and ``upper``. Along one number or date, ``period_start``, ``period_end`` and
            ``period_mean`` give the plain mean of the rows around each point. A group's estimates
            add up to 1. Without a formula, they are missing in a stretch where it has no rows.
        """
        from dpfm._tools.effects.tables import expected_shares

        return expected_shares(
            self._posterior, X, by, formula, covariates, layer, level, cluster, at
        )

    def wording(
        self,
        X: Any,
        topic: int | str,
        by: str | Sequence[str],
        covariates: pd.DataFrame | None = None,
        cluster: Any = None,
        *,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """How groups or periods differ in the words that they use for one topic.

        How much of the topic each group has makes no difference here; `effects` tells that.

        Parameters
        ----------
        X : counts
            Anything that `transform` takes; usually the rows that the model was fitted to.
        topic : int or str
            Its number or name.
        by : str or sequence of str
            Covariates' names. A number or a date with over 12 values is cut into up to 8 periods.
        covariates, cluster, level
            As for `effects`.

        Returns
        -------
        DataFrame
            A line for each ``group`` and each ``feature`` of which the topic has ten tokens. It has
            the feature's ``frequency`` in the group's use of the topic, and the ``texts`` that have
            it there. ``ratio`` sets that frequency against the other groups', with ``lower`` and
            ``upper``, a ``p_value``, and the ``q_value`` over all lines. Within a group, the
            highest lower ends come first.
        """
        from dpfm._tools.effects.wording import wording

        predictor = self._predictor("transform_sweeps")
        return wording(predictor, X, topic, by, covariates, cluster, level)

    def summary(self, X: Any = None, n_features: int = 8) -> pd.DataFrame:
        """A table with a line for each active topic, the largest first.

        Parameters
        ----------
        X : counts, optional
            Adds what the rows show. For quotes, `read` it with ``keep_text=True``.
        n_features : int, default=8
            Words for each topic.

        Returns
        -------
        DataFrame
            Each ``topic`` with its ``name`` and ``grade``, its main ``meta_topic`` and
            ``meta_topic_name`` if the model has those, its ``share`` of the tokens, and its
            ``words``. With ``X``, ``rows`` counts those in which it leads, as in `largest_topics`,
            and ``quote`` is from the most typical one.
        """
        from dpfm._tools.show.summary import summary

        return summary(self._predictor("transform_sweeps"), X, n_features)

    def topic_quality(self, X: Any, n: int = 10, layer: int = 0) -> pd.DataFrame:
        """Each factor's coherence, and its exclusivity among the active ones.

        Parameters
        ----------
        X : counts
            The rows in which columns are seen to occur together.
        n : int, default=10
            How many of each factor's heaviest columns count.
        layer : int, default=0
            0 for topics, 1 for meta-topics, and so on.

        Returns
        -------
        DataFrame
            Each factor's ``npmi``, ``umass``, ``exclusivity`` and whether it is ``active``.
        """
        return factors.topic_quality(self._posterior, X, n, layer)

    def top_rows(self, X: Any, topic: Any = None, n: int = 5, layer: int = 0) -> pd.DataFrame:
        """A factor's most typical rows, each with the stretch of its text that shows it best.

        Rows are ranked by their shares, but so that neither the shortest nor the longest win by
        their length. Of rows with equal counts, the first is given.

        Parameters
        ----------
        X : counts
            Anything that `transform` takes. For quotes, `read` it with ``keep_text=True``.
        topic : int, str or a list of them, optional
            A factor's number or name. By default, every active one.
        n : int, default=5
            Rows for each factor.
        layer : int, default=0
            0 for topics, 1 for meta-topics, and so on.

        Returns
        -------
        DataFrame
            ``factor``, the row's ``position`` in ``X``, its name as ``row``, ``share``, ``tokens``,
            and the ``words`` that carry the factor. With texts, those are the words of a ``quote``,
            and ``spans`` has each one's start and end in it. Passages have a ``passage_number``.
        """
        from dpfm._tools.show.typical import kept_texts, top_rows

        counts = all_rows(self._columns, X)
        explained = ExplainedRows.of(self._predictor("transform_sweeps"), counts)
        return top_rows(explained, topic, n, layer, kept_texts(counts))

    def apply_edits(self, path: PathLike) -> Self:
        """Apply all the names, merges and drops that were marked in a `report`, or else none.

        Parameters
        ----------
        path : path
            The file that the page downloaded. One for another fit, or for other topics, is refused.

        Returns
        -------
        self
        """
        return self._take_edits(EditFile.read(path).apply(self._posterior))

    def name_factors(self, names: Mapping[Any, str | None], layer: int = 0) -> Self:
        """Name factors. Names are saved, and head the columns of results; a new `fit` drops them.

        Parameters
        ----------
        names : mapping of int or str to str or None
            A name for each of some factors, by its number or its present name. None removes a name.
        layer : int, default=0
            0 for topics, 1 for meta-topics, and so on.

        Returns
        -------
        self
        """
        return self._take_edits(editing.renamed(self._posterior, names, layer))

    def match(
        self,
        other: "BaseDPFM",
        layer: int = 0,
        *,
        carry_names: bool = False,
        min_similarity: float = 0.6,
    ) -> pd.DataFrame:
        """Pair this model's factors with another's, one to one, by their columns' names.

        Parameters
        ----------
        other : DPFM or DPFMClassifier
            A fitted model. Its columns may differ, and come in any order.
        layer : int, default=0
            0 for topics, 1 for meta-topics, and so on.
        carry_names : bool, default=False
            Whether this model's unnamed factors take the names of their partners in ``other``.
        min_similarity : float, default=0.6
            The least at which a name is carried.

        Returns
        -------
        DataFrame
            A line for each active ``factor``, with its ``name``, its partner's ``other_factor`` and
            ``other_name``, and their ``similarity`` from 0 to 1: the cosine of the ways in which
            they depart from their corpora. These are missing if ``other`` has too few factors.
        """
        if not isinstance(other, BaseDPFM):
            raise TypeError(f"other must be a fitted model, as dpfm.load gives; got {other!r}.")
        models = self._posterior, other._posterior
        pairs = comparing.match(*models, layer)
        if carry_names:
            self._take_edits(comparing.with_names(*models, layer, pairs, min_similarity))
        return pairs.assign(name=self._posterior.factor_names(layer)[pairs.factor])

    def merge_topics(self, topics: Sequence[int | str], name: str | None = None) -> Self:
        """Show several topics as one, whose share of each row is the sum of theirs.

        It keeps the first one's number, and no other topic's number changes.

        Parameters
        ----------
        topics : sequence of int or str
            Their numbers or names.
        name : str, optional
            By default, the first name that any of them has.

        Returns
        -------
        self
        """
        return self._take_edits(editing.merged(self._posterior, topics, name))

    def drop_topics(self, topics: Sequence[int | str] = (), *, weak: bool = False) -> Self:
        """Leave topics out of all results. Their words are set aside, and not given to others.

        So the other topics' shares stay as they were, and a row's add up to less than 1.

        Parameters
        ----------
        topics : sequence of int or str, optional
            Their numbers or names.
        weak : bool, default=False
            Whether to drop all weak topics too, except those that have names.

        Returns
        -------
        self
        """
        return self._take_edits(editing.dropped(self._posterior, topics, weak))

    def restore_topics(self, topics: Sequence[int | str] | None = None) -> Self:
        """Undo the merges and drops that some topics took part in.

        Parameters
        ----------
        topics : sequence of int or str, optional
            Their numbers or names; by default all.

        Returns
        -------
        self
        """
        return self._take_edits(editing.restored(self._posterior, topics))

    def hierarchy(self, n_features: int = 8, min_weight: float = 0.05) -> pd.DataFrame:
        """The active factors, with a line for each parent.

        Parameters
        ----------
        n_features : int, default=8
            Columns to call each factor by.
        min_weight : float, default=0.05
            Lighter links are left out, but every factor keeps its heaviest child, and its main
            parent if it has one.

        Returns
        -------
        DataFrame
            Each ``layer`` and ``factor``, with its ``name``, ``features`` and ``parent``.
            ``prevalence`` is its part of all tokens, and ``weight`` its part of that parent's.
            ``share`` is the part of its own tokens that the parent has. They are in the order of
            their ``grade``: "stable", "variable" or "weak". With only one chain, ``stability`` is
            missing, and so is the grade of any that is not weak.
        """
        from dpfm._tools.show.hierarchy import as_frame, build_hierarchy

        return as_frame(build_hierarchy(self._posterior, n_features, min_weight))

    def to_text(
        self, n_features: int = 8, min_weight: float = 0.05, *, show_weak: bool = False
    ) -> str:
        """The `hierarchy` as an indented tree.

        Variable and weak factors are marked. A model of one chain ends by saying that it cannot
        tell which are stable.

        Parameters
        ----------
        n_features, min_weight
            As for `hierarchy`.
        show_weak : bool, default=False
            Whether each weak topic gets a line of its own. One that has a name always does.

        Returns
        -------
        str
        """
        from dpfm._tools.show import exports
        from dpfm._tools.show.hierarchy import build_hierarchy, roots

        trees = roots(build_hierarchy(self._posterior, n_features, min_weight))
        return exports.with_closing_note(exports.as_text(trees, show_weak), self._posterior)

    def to_dot(self, n_features: int = 8, min_weight: float = 0.05) -> str:
        """The `hierarchy` in Graphviz's DOT language.

        Parameters
        ----------
        n_features, min_weight
            As for `hierarchy`.

        Returns
        -------
        str
        """
        from dpfm._tools.show import exports
        from dpfm._tools.show.hierarchy import build_hierarchy

        return exports.as_dot(build_hierarchy(self._posterior, n_features, min_weight))

    def to_json(self, n_features: int = 8, min_weight: float = 0.05) -> str:
        """The `hierarchy` as JSON: layers of factors, each with its features and children.

        Parameters
        ----------
        n_features, min_weight
            As for `hierarchy`.

        Returns
        -------
        str
        """
        from dpfm._tools.show import exports
        from dpfm._tools.show.hierarchy import build_hierarchy

        layers = build_hierarchy(self._posterior, n_features, min_weight)
        return exports.as_json(layers, self._posterior.column_names())

    def to_pyldavis(self, X: Any) -> dict[str, Any]:
        """Hand all topics to pyLDAvis. It counts from 1, so it shows topic k as k + 1.

        Parameters
        ----------
        X : counts
            The rows to show.

        Returns
        -------
        dict
            The arguments of ``pyLDAvis.prepare``.
        """
        from dpfm._tools.show.interop import to_pyldavis

        return to_pyldavis(self._predictor("transform_sweeps"), X)

    def add_to_anndata(self, data: Any, key: str = "dpfm") -> None:
        """Put shares in ``obsm["X_dpfm"]`` and loadings in ``varm["dpfm_loadings"]``.

        ``uns["dpfm"]`` gets the factors' names, and which of them are active.

        Parameters
        ----------
        data : AnnData
            It is changed in place. Variables that the model does not know have loadings of 0.
        key : str, default="dpfm"
            Stands for ``dpfm`` in those names. Higher layers add ``_layer1`` and so on to it.
        """
        from dpfm._tools.read import read
        from dpfm._tools.show.interop import add_to_anndata

        add_to_anndata(self._predictor("transform_sweeps"), data, read(data, like=self), key)

    def report(
        self,
        path: PathLike,
        X: Any = None,
        *,
        title: str = "Topic model",
        row_names: bool = False,
        row_text: Any = False,
        by: str | Sequence[str] | None = None,
        covariates: pd.DataFrame | None = None,
        cluster: Any = None,
    ) -> None:
        """Write one HTML file that shows the model, and works offline.

        Parameters
        ----------
        path : path
            The file to write.
        X : counts, optional
            Adds each factor's most typical rows, by position only.
        title : str, default="Topic model"
            The page's heading.
        row_names : bool, default=False
            Whether to let those rows' names in.
        row_text : bool or sequence of str, default=False
            Lets their contents in: a text for each row, or True for the texts that `read` kept,
            or else the rows' main features.
        by : str or sequence of str, optional
            Adds the shares and the wording by each of these covariates, without groups of under
            ten rows. With ``covariates``, the default is all of its columns that can be shown.
        covariates, cluster
            As for `effects`.
        """
        from dpfm._tools.show import comparisons, report

        predictor = self._predictor("transform_sweeps")
        shown = report.ShownRows.of(predictor, X, row_names, row_text)
        # Rows in parts have been joined, and an iterator of them is spent.
        joined = shown.counts if shown and isinstance(X, Iterator) else X
        compared = comparisons.summarise(predictor, joined, by, covariates, cluster, shown)
        report.write(predictor, path, str(title), self.inference, shown, compared)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Names for the columns that `transform` returns.

        Parameters
        ----------
        input_features : sequence of str, optional
            Only checked against the model's columns.

        Returns
        -------
        ndarray of str
        """
        if input_features is not None:
            given, known = as_names(input_features), self._columns.names
            if known is not None and not np.array_equal(given, known):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(given) != self.n_features_in_:
                raise ValueError(
                    "input_features should have length equal to the number of features "
                    f"({self.n_features_in_}); got {len(given)}."
                )
        return self._posterior.factor_names(self._output_layer())

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which `dpfm.load` opens. It holds no training rows.

        Parameters
        ----------
        path : path
            An earlier file is replaced only once the new one is whole.
        """
        write_archive(path, self._tree(), compress=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags

    def __sklearn_clone__(self) -> Self:
        """Share ``fixed_topics``, since a clone of a model that is given as those has no topics."""
        return super().__sklearn_clone__().set_params(fixed_topics=self.fixed_topics)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds what a model file does, and so is upgraded in the same way."""
        state = dict(super().__getstate__())
        for name in ("_fitted", "_rules", "_learners"):
            state.pop(name, None)
        if self.__sklearn_is_fitted__():
            state["_saved"] = as_tree(self._fitted_tree()) | {"format_version": FORMAT_VERSION}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgraded_pickle(dict(state))
        saved = state.pop("_saved", None)
        super().__setstate__(state)
        if saved:
            self._restore(saved)

    def _repr_html_inner(self) -> str:
        """scikit-learn calls this in notebooks, unless its display is set to text."""
        from dpfm._tools.show import exports
        from dpfm._tools.show.hierarchy import build_hierarchy

        if not self.__sklearn_is_fitted__():
            return super()._repr_html_inner()
        return exports.as_notebook_html(build_hierarchy(self._posterior), repr(self))

    def _repr_mimebundle_(self, **arguments: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**arguments)
        if "text/html" in bundle:
            bundle["text/html"] = self._repr_html_inner()
        return bundle

    @property
    def _state(self) -> Fitted:
        """What the model has learnt. It raises scikit-learn's error if there is nothing."""
        check_is_fitted(self)
        assert self._fitted is not None
        return self._fitted

    @property
    def _posterior(self) -> Posterior:
        return self._state.posterior

    @property
    def _columns(self) -> Columns:
        return self._state.columns

    def _check(self) -> Settings:
        return Settings.of(self)

    def _threads(self) -> int:
        return thread_count(checked_setting(self, "n_jobs"))

    def _predictor(self, sweeps_setting: str) -> Predictor:
        return Predictor(self._posterior, checked_setting(self, sweeps_setting), self._threads())

    def _output_layer(self) -> int:
        return self._posterior.layer_number(self.output_layer, "output_layer")

    def _take_edits(self, edited: Posterior) -> Self:
        self._state.take_edits(edited)
        return self

    # A fit.

    def _fit(
        self,
        X: Any,
        y: Any,
        options: LoopOptions,
        *,
        feature_names: Any = None,
        feature_groups: Any = None,
        validation: Any = None,
        resume: bool = False,
        client: Any = None,
        start: Posterior | None = None,
    ) -> Self:
        """Do what `fit` describes. The command line calls this with further ``options``."""
        settings, threads = self._check(), self._threads()
        report_unused(Occasion(settings, settings.inference, validation is not None))
        source = open_source(X, settings.total_samples, client)
        if settings.total_samples not in (None, source.n_rows):
            raise ValueError(
                f"total_samples is {settings.total_samples:,}, but X has {source.n_rows:,} rows."
            )
        source.columns = named(source.columns, feature_names, feature_groups)
        keywords = keyword_columns(settings.keywords, source.columns)
        source.annotations = annotations_of_corpus(X, source, start.structure if start else None)
        self._add_labels(source, X, y)
        if validation is not None:
            options.validate = rows.validator(source.columns, validation, threads)
        options.finish = self._finish
        options.verbose = settings.verbose
        run = new_run(settings, source)
        if resume and self._resume(run, options.checkpoint):
            self._follow(run)
        else:
            may_stop_early = validation is not None and settings.n_iter_no_change is not None
            run.begin(keywords, threads, may_stop_early, start)
        if drive(self, run, options):
            self._fitted = Fitted(self._posterior)
            _report_doubts(self._posterior)
        return self

    def _resume(self, run: Run, checkpoint: PathLike | None) -> bool:
        """Let a run go on from the checkpoint or from an interrupted fit, if there is either."""
        fitted = self._fitted
        if checkpoint is not None and Path(checkpoint).exists():
            resume_from_file(run, checkpoint, fitted.posterior if fitted else None, self._threads())
            return True
        if fitted is not None and fitted.run is not None and fitted.run.work.sees_all_rows:
            resume_from_memory(run, fitted.run, self._threads())
            return True
        if checkpoint is None:
            raise ValueError("There is no interrupted fit to resume; pass its checkpoint.")
        return False

    def _add_labels(self, source: Source, X: Any, y: Any) -> None:
        """Give a corpus its labels, if the estimator learns from any."""

    def _follow(self, run: Run) -> None:
        """Speak for the run's current state, in place of any earlier one."""
        self._fitted = Fitted(run=run)
        self._made_with = {name: getattr(run.settings, name) for name in fixed_names(self)}

    def _follows(self, run: Run) -> bool:
        return self._fitted is not None and self._fitted.run is run

    def _finish(self, run: Run) -> None:
        """Make a fit's last step, after its iterations."""

    # Further rows, by partial_fit or by an update.

    def _open_part(self, X: Any, feature_names: Any, feature_groups: Any) -> InMemory:
        """The rows of one call of `partial_fit`, in the model's columns if it has any yet."""
        columns = None if self._fitted is None else self._columns
        source = InMemory(all_rows(columns, X))
        source.columns = named(columns or source.columns, feature_names, feature_groups)
        kinds = np.asarray(source.columns.groups)
        if columns is not None and not np.array_equal(kinds, np.asarray(columns.groups)):
            raise ValueError("feature_groups differ from the fitted model's. Start a new one.")
        self._annotate(source, None if self._fitted is None else self._fitted.structure)
        return source

    def _annotate(self, source: InMemory, structure: Structure | None) -> None:
        """Give further rows their embeddings' tokens and their batches, as the model has those."""
        batches = None if self._fitted is None else self._fitted.batches
        source.annotations = annotations_of_part(source, structure, batches)

    def _learn(
        self, source: InMemory, total_samples: int | None, watch: Watcher | None = None
    ) -> Self:
        """Make one pass of `partial_fit`. Ctrl-C leaves the steps that were made."""
        settings, fitted, threads = self._check(), self._fitted, self._threads()
        report_unused(Occasion(settings, "first_part" if fitted is None else "later_part"))
        if fitted is None:
            keywords = keyword_columns(settings.keywords, source.columns)
            stream = Stream.new(settings, source, keywords, threads)
        else:
            refuse_changed(settings, self._made_with)
            if isinstance(fitted.run, Stream):
                stream = fitted.run
            else:
                stream = Stream.after(fitted.posterior, settings, source, threads)
        stream.feed(settings, source, total_samples, threads)
        stream.watch = watch
        # A bar for each of many calls would fill a terminal, so it has to be asked for.
        drive(self, stream, LoopOptions(verbose=settings.verbose is True))
        if fitted is None:
            named_topics.report_without_company(stream.structure)
        return self

    def _open_update(self, X: Any, may_add_columns: bool) -> tuple[InMemory, Structure]:
        """The rows of an update, and the model's structure with the inputs that they bring."""
        from dpfm._tools.read.new_columns import with_new_columns

        self._check()
        counts, columns = with_new_columns(X, self, may_add_columns)
        if counts.matrix.nnz == 0:
            raise ValueError("X has no counts in the model's columns, or in any that it could add.")
        source = InMemory(counts)
        source.columns = columns
        structure = grown_structure(self._posterior.structure, columns, counts.embeddings)
        self._annotate(source, structure)
        return source, structure

    def _take_update(self, posterior: Posterior) -> None:
        if posterior.structure.widths != self._posterior.structure.widths:
            self.layers = posterior.structure.widths
            self._made_with = {**self._made_with, "layers": self.layers}
        self._fitted = Fitted(posterior)
        if checked_setting(self, "verbose"):
            from dpfm._tools.show.exports import describe_update

            print(describe_update(posterior), file=sys.stderr)

    # Files and pickles.

    def _tree(self) -> dict[str, Any]:
        """What a model file holds. A setting that was changed after the fit is saved as it was."""
        settings = self.get_params(deep=False)
        for name, value in self._made_with.items():
            if name in ("keywords", "group_weights"):
                settings[name] = None if value is None else dict(value)
            elif name == "fixed_topics":
                settings[name] = None if value is None else value.tree()
            elif checked_setting(self, name) != value:
                settings[name] = value
        if isinstance(settings["random_state"], np.random.RandomState | np.random.Generator):
            settings["random_state"] = self._posterior.seed
        if callable(self.learning_rate):
            settings["learning_rate"] = UNSAVED
        return {"class": self._saved_as, "settings": settings} | self._fitted_tree()

    def _fitted_tree(self) -> dict[str, Any]:
        """What a file and a pickle hold of all that the model has learnt."""
        return {"posterior": self._posterior}

    def _restore(self, tree: dict[str, Any]) -> None:
        """Take back what `_fitted_tree` gave. A file's settings are those that it was made with."""
        self._fitted = Fitted(Posterior.from_tree(tree["posterior"]))
        pickled = self._made_with
        self._made_with = {
            name: pickled[name] if name in pickled else checked_setting(self, name)
            for name in fixed_names(self)
        }


def _report_doubts(posterior: Posterior) -> None:
    """Warn of what a finished fit has not found, or if it has not settled."""
    named_topics.report_unsupported(posterior)
    if posterior.has_structure is False and posterior.structure.n_frozen == 0:
        note(
            "The fit found no structure beyond chance: columns occur together no more than "
            "if dealt at random. To keep several topics anyway, set merge_duplicates=False."
        )
        return
    reason = convergence.unsettled_reason(posterior)
    if reason:
        message = f"The fit has not settled: {reason}. Raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
