"""The unsupervised estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from dpfm._archive import PathLike
from dpfm._counts import as_names
from dpfm._gibbs import Gibbs
from dpfm._settings import check_run_settings, resolve_structure
from dpfm._training import Callback, TrainableModel, Watch


class DPFM(TrainableModel):
    """A deep Poisson factor model (Henao, Gan, Lu and Carin 2015).

    Parameters
    ----------
    layers : int or sequence of int, default=(128, 64)
        The most factors that each layer may use, from the data upward.
    inference : {"gibbs"}, default="gibbs"
    link : {"bernoulli"}, default="bernoulli"
        How a layer acts on the one below: by switching its factors on and off.
    max_iter : int, default=None
        Sweeps in all. None is 1,000, and down to 300 for large corpora.
    burn_in : int, default=None
        Iterations before the first stored draw. None is two fifths of ``max_iter``.
    n_draws : int, default=30
        Posterior draws to store. Every prediction is averaged over them.
    eta : float, sequence of float or "1/K", default=0.05
        The Dirichlet prior of each layer's components. "1/K" is the paper's.
    b : float, default=None
        The paper's fixed gamma scale b / (1 - b), in every layer; the paper has 0.5. With None,
        each row learns its own scale in layer 0.
    kernel : {"auto", "collapsed", "blocked"}, default="auto"
        How counts are given to factors. Both are exact; "auto" chooses row by row.
    merge_duplicates : bool, default=True
        Whether to merge factors that are copies of each other, during burn-in only.
    transform_sweeps : int, default=4
        Sweeps of a new row at each stored draw. More are slower and more precise.
    output_layer : int, default=0
        The layer that `transform` and `get_feature_names_out` speak of.
    n_jobs : int, default=None
        Threads. None is every core that this process may use. Results do not depend on it.
    random_state : int, RandomState, Generator or None, default=0
    verbose : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows it in a terminal or a notebook.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.array([[9, 8, 0, 0], [0, 0, 7, 9]] * 10)
    >>> model = DPFM(layers=(4, 2), max_iter=100, verbose=False).fit(X)
    >>> model.transform(X).shape
    (20, 4)
    """

    _saved_as = "DPFM"

    def __init__(
        self,
        layers: int | Sequence[int] = (128, 64),
        *,
        inference: str = "gibbs",
        link: str = "bernoulli",
        max_iter: int | None = None,
        burn_in: int | None = None,
        n_draws: int = 30,
        eta: float | Sequence[float] | str = 0.05,
        b: float | None = None,
        kernel: str = "auto",
        merge_duplicates: bool = True,
        transform_sweeps: int = 4,
        output_layer: int = 0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | str = "auto",
    ) -> None:
        self.layers = layers
        self.inference = inference
        self.link = link
        self.max_iter = max_iter
        self.burn_in = burn_in
        self.n_draws = n_draws
        self.eta = eta
        self.b = b
        self.kernel = kernel
        self.merge_duplicates = merge_duplicates
        self.transform_sweeps = transform_sweeps
        self.output_layer = output_layer
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        feature_names: Sequence[str] | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: float = 300,
        resume: bool = False,
        callback: Callback | None = None,
    ) -> Self:
        """Fit the model to counts of rows by columns.

        Parameters
        ----------
        X : sparse matrix, array or DataFrame of whole numbers
        y : ignored
        feature_names : sequence of str, optional
            The columns' names, if ``X`` does not carry them.
        checkpoint : path, optional
            Written every ``checkpoint_every`` seconds, on Ctrl-C and at the end.
        resume : bool, default=False
            Go on from ``checkpoint`` if it exists, or else from this model's interrupted fit.
        callback : callable, optional
            Called as ``callback(model, record)`` after each iteration, with that iteration's line
            of ``history_`` as a dict. If it returns True, the fit stops.
        """
        watch = Watch(checkpoint, checkpoint_every, resume, callback)
        settings = self.get_params()
        check_run_settings(settings)
        table = self._table(X)
        if not table.matrix.nnz:
            raise ValueError("X is all zeros, so there is nothing to fit.")
        structure = resolve_structure(settings, table.matrix.shape[1])
        names = table.feature_names if feature_names is None else as_names(feature_names)
        if names is not None and len(names) != structure.n_features:
            raise ValueError(f"There are {len(names)} names for {structure.n_features} columns.")
        method = Gibbs(settings, structure, table.matrix)
        run = self._open_run(method, watch)
        self._feature_names = names
        self._train(run, method, watch)
        return self

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the logarithm of ``perplexity(X)``; higher is better."""
        return float(-np.log(self.perplexity(X)))
