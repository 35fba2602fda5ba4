"""The unsupervised estimator."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from dpfm._base import BaseDPFM
from dpfm._data.vector_block import all_inputs, vector_side
from dpfm._fit.update.updating import updated
from dpfm._read.new_columns import with_new_columns
from dpfm._results.batches import batch_features
from dpfm._show.exports import describe_update


@dataclass(eq=False, repr=False, kw_only=True)
class DPFM(BaseDPFM):
    """A deep Poisson factor model (Henao, Gan, Lu and Carin 2015).

    Parameters
    ----------
    layers : int or sequence of int, default=(128, 64)
        The most factors that each layer may use, from the data upward.
    inference : {"gibbs", "svi"}, default="gibbs"
        Gibbs sampling in memory, or stochastic variational inference on minibatches.
    link : {"bernoulli", "gamma"}, default="bernoulli"
        How a layer acts on the one below: by switching its factors on and off, or by setting
        their expected weights.
    likelihood : {"auto", "poisson", "negative_binomial"}, default="auto"
        The negative binomial expects a column that a row has used to be used again. "auto" takes
        it if the counts have more repeats than topics explain, and is "poisson" if ``b`` is set.
    max_iter : int, default=None
        Sweeps or minibatches of each chain. With None, sweeps go on until the fit has settled, and
        at most to 1,000; and there are 2,000 minibatches, and at least one pass.
    burn_in : int, default=None
        Iterations before the first stored draw. None is two fifths of a given ``max_iter``.
    n_chains : int, default=None
        Predictions pool the chains, and components and shares come from the first. The others
        start from half of the rows, which shows the topics' `stability`. None is three short
        chains if Gibbs sampling chooses its own length, and else one.
    n_draws : int, default=30
        Posterior draws to store, at most one from each iteration after the burn-in. Every
        prediction is averaged over them. With a given ``n_chains``, each chain stores this many.
        A fit that chooses its own length stores up to a fifth fewer on a large corpus.
    eta : float, sequence of float, "auto", "1/K" or "learn", default="auto"
        The Dirichlet prior of each layer's components. "auto" is 0.05, and less beyond 20,000
        columns. "1/K" is the paper's; "learn" samples it with the rest, under Gibbs.
    b : float, default=None
        The paper's fixed gamma scale b / (1 - b), in every layer; the paper has 0.5. With None,
        each row learns its own scale in layer 0.
    kernel : {"auto", "collapsed", "blocked"}, default="auto"
        How counts are given to factors. Both sample the same posterior; "auto" chooses row by row.
    merge_duplicates : bool, default=True
        Whether a fit merges copies, keeps only as many topics as the rows show, and
        groups the topics under as many meta-topics as their use shows.
    batch_size : int, default=128
        Rows in one of SVI's minibatches.
    learning_rate : "robbins-monro", float or callable, default="robbins-monro"
        SVI's step size: ``(step + tau) ** -kappa``, a constant, or ``learning_rate(step)``.
    kappa : float, default=0.51
        How fast the step size decays.
    tau : float, default=64
        How many steps that decay is ahead at the start.
    local_sweeps : int, default=None
        SVI's sweeps of each row in a minibatch. None is 14 for short rows, down to 6 for long.
    shuffle : bool, default=True
        Whether SVI takes the rows in a new random order in each epoch.
    total_samples : int, default=None
        The rows in the whole corpus, for `partial_fit` and for an iterable of batches.
    evaluate_every : int, default=100
        Iterations between scores of the ``validation`` rows given to `fit`.
    n_iter_no_change : int or None, default=3
        Stop after this many such scores without a gain. None never stops.
    transform_sweeps : int, default=1
        A multiple of the sweeps that a new row makes for its shares and activations.
    predict_sweeps : int, default=8
        Sweeps of a new row at each stored draw, for predictions and perplexity.
    output_layer : int, default=0
        The layer that `transform` and `get_feature_names_out` speak of.
    n_jobs : int, default=None
        Threads. None is every core that this process may use. Results do not depend on it.
    random_state : int, RandomState, Generator or None, default=0
        The seed. None takes a fresh one.
    verbose : bool, int or "auto", default="auto"
        Whether to show a progress bar. "auto" shows it in a terminal or a notebook.
    keywords : mapping of str to sequence of str, default=None
        Topics to look for, each with a name and a few of its words. They come first, in order, and
        are never merged or dropped. One that the data do not support stays small, with a warning.
    keyword_weight : float, default=1
        Multiplies the pull of the keywords, which also grows with the corpus.
    group_weights : mapping of str to int, default=None
        The tokens that one observation counts for, in some kinds of columns. The others have 1.
    fixed_topics : DataFrame or fitted model, default=None
        Known topics, such as signatures or an atlas, matched to the columns by name. They come
        first and never change. The rest of the first layer is for the topics that they lack.

    Examples
    --------
    >>> import dpfm
    >>> X = [[9, 8, 0, 0], [0, 0, 7, 9]] * 10
    >>> model = dpfm.DPFM(layers=(4, 2), max_iter=100, verbose=False).fit(X)
    >>> model.transform(X).shape
    (20, 4)
    """

    keywords: Mapping[str, Sequence[str]] | None = None
    keyword_weight: float = 1
    group_weights: Mapping[str, int] | None = None
    fixed_topics: Any = None

    def __sklearn_clone__(self) -> Self:
        """A clone of a model that is given as ``fixed_topics`` would have lost its topics."""
        return super().__sklearn_clone__().set_params(fixed_topics=self.fixed_topics)

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        total_samples: int | None = None,
        feature_names: Sequence[str] | None = None,
        feature_groups: Sequence[str] | None = None,
    ) -> Self:
        """Update the model by SVI, with one pass over these rows.

        It goes on from an earlier fit by either method, or starts a new one.

        Parameters
        ----------
        X : counts
            Anything that `transform` takes. It is held in memory whole.
        y : ignored
            It is there for scikit-learn's pipelines.
        total_samples : int, optional
            The rows in the whole corpus; it overrides the setting of that name. Without either,
            the rows seen so far are counted.
        feature_names, feature_groups : sequence of str, optional
            The columns' names and kinds, if ``X`` does not carry them. Kinds and the keywords'
            columns are settled by the first call.

        Returns
        -------
        self
        """
        X = list(X) if isinstance(X, Iterator) else X
        source = self._open_batch(X, feature_names, feature_groups)
        source.side = vector_side(X, source, self._fitted.structure if self._fitted else None)
        return self._learn(source, total_samples, None)

    def update(self, X: Any, *, new_columns: bool = True) -> Self:
        """Take in new rows, without the old ones.

        New words become columns, and a theme that the model lacks becomes a new topic, for which
        ``layers`` is widened if it has no room. The old topics keep their numbers and names. A
        line on standard error says what was added, and so does ``added_``. If the update fails or
        is interrupted, the model is as it was.

        Parameters
        ----------
        X : counts, or anything that `read` takes
            Rows that the model has not seen. They are held in memory whole.
        new_columns : bool, default=True
            If False, the columns that the model lacks are left out.

        Returns
        -------
        self

        Examples
        --------
        >>> model = dpfm.DPFM(layers=2).fit(dpfm.read(["cat dog pet", "bond fund bank"] * 30))
        >>> model.update(["moon rocket orbit"] * 30).added_
        {'rows': 30, 'columns': 3, 'topics': [2]}
        """
        old, settings = self._posterior, self._check()
        if old.structure.n_batches:
            raise ValueError("A model with batches cannot be updated. Fit it to all rows again.")
        counts, columns = with_new_columns(X, self, new_columns)
        if not counts.matrix.nnz:
            raise ValueError("X has no counts in the model's columns, or in any that it could add.")
        is_hidden = None if settings.verbose == "auto" else not settings.verbose
        new = updated(old, columns, all_inputs(old.structure, counts), self._threads(), is_hidden)
        if new.structure.widths != old.structure.widths:
            self.layers = new.structure.widths
            self._made_with = {**self._made_with, "layers": self.layers}
        self._fitted = new
        if settings.verbose:
            print(describe_update(new), file=sys.stderr)
        return self

    @property
    def added_(self) -> dict[str, Any] | None:
        """What the last `update` added: how many ``rows`` and ``columns``, and which ``topics``.

        The new columns are the last of ``feature_names_in_``.
        """
        return self._posterior.added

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
        return batch_features(self._posterior, n)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the logarithm of ``perplexity(X)``.

        Parameters
        ----------
        X : counts
            Rows that the model has not been fitted to.
        y : ignored
            It is there for scikit-learn's searches.

        Returns
        -------
        float
            Higher is better.
        """
        return float(-np.log(self.perplexity(X)))
