"""The unsupervised estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from dpfm._base import BaseDPFM
from dpfm._fit.update.updating import updated
from dpfm._settings.declaring import with_documented_settings


@with_documented_settings
class DPFM(BaseDPFM):
    """A deep Poisson factor model (Henao, Gan, Lu and Carin 2015).

    Examples
    --------
    >>> import dpfm
    >>> X = [[9, 8, 0, 0], [0, 0, 7, 9]] * 10
    >>> model = dpfm.DPFM(layers=(4, 2), max_iter=100, verbose=False).fit(X)
    >>> model.transform(X).shape
    (20, 4)
    """

    _saved_as = "DPFM"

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
        return self._learn(self._open_part(X, feature_names, feature_groups), total_samples)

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
        source, structure = self._open_update(X, new_columns)
        self._take_update(updated(self._posterior, source, structure, self._check()))
        return self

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
