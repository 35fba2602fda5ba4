"""What every fitted model offers: its factors, results for new rows, and saving."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dpfm import _core
from dpfm._archive import PathLike, write_archive
from dpfm._counts import Table, as_names, as_table, split_tokens
from dpfm._limits import require_memory
from dpfm._native import Array, thread_count
from dpfm._posterior import Layer, Posterior
from dpfm._prediction import Predictor
from dpfm._settings import check_n_jobs, real_number, resolve_seed, whole_number
from dpfm._simulation import draw_lengths, draw_rows


class FittedModel(TransformerMixin, BaseEstimator):
    _saved_as: str
    output_layer: int
    transform_sweeps: int
    n_jobs: int | None
    _stored: Posterior | None = None
    _feature_names: Array | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return self._stored is not None

    @property
    def _posterior(self) -> Posterior:
        check_is_fitted(self)
        assert self._stored is not None
        return self._stored

    @property
    def layers_(self) -> list[Layer]:
        """One `Layer` for each width, from the data upward."""
        return self._posterior.layers

    @property
    def components_(self) -> Array:
        """The topics: an array of shape (factors, columns) whose rows sum to 1."""
        return self.layers_[0].components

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
        return self._posterior.structure.n_features

    @property
    def feature_names_in_(self) -> Array:
        """The columns' names; present only if the model was given names."""
        if self._feature_names is None:
            raise AttributeError("This model has no feature_names_in_: it was given no names.")
        return self._feature_names

    def transform(self, X: Any) -> Array:
        """Each row's shares of the factors of ``output_layer``; rows sum to 1."""
        layer = self._layer_number("output_layer", self.output_layer)
        return self._describe(X, layer, "shares")[0]

    def shares(self, X: Any, layer: int = 0, normalize: bool = True) -> pd.DataFrame:
        """Each row's shares of one layer's factors.

        With ``normalize=False``, the shares are multiplied by the row's count in that layer.
        """
        values, names = self._describe(X, layer, "shares" if normalize else "counts")
        return pd.DataFrame(values, index=names, columns=self._factor_names(layer), copy=False)

    def activations(self, X: Any, layer: int = 0) -> pd.DataFrame:
        """The probability that each of one layer's factors is present in each row."""
        values, names = self._describe(X, layer, "presence")
        return pd.DataFrame(values, index=names, columns=self._factor_names(layer), copy=False)

    def predictive_distribution(self, X: Any, columns: Any = None) -> Array:
        """The chance of each column being each row's next token, averaged over the draws.

        ``columns`` (positions or names) narrows the result without rescaling it.
        """
        predictor, chosen = self._predictor(), self._column_positions(columns)
        matrix = self._new_rows(X).matrix
        _warn_of_empty_rows(int((np.diff(matrix.indptr) == 0).sum()))
        return predictor.distribution(matrix, chosen)

    def perplexity(
        self, X: Any, held_out: Any = None, *, held_out_share: float = 0.2, random_state: Any = 0
    ) -> float:
        """Perplexity of the tokens in ``held_out``, given the same rows' tokens in ``X``.

        Without ``held_out``, each token of ``X`` is held out with probability ``held_out_share``,
        by a split that depends only on ``X`` and ``random_state``. Lower is better.
        """
        predictor, observed = self._predictor(), self._new_rows(X).matrix
        if held_out is None:
            share = real_number("held_out_share", held_out_share, 0, 1)
            observed, hidden = split_tokens(observed, share, resolve_seed(random_state))
        else:
            hidden = self._new_rows(held_out, "held_out").matrix
        if hidden.shape != observed.shape:
            raise ValueError(
                f"held_out has {hidden.shape[0]} rows and X has {observed.shape[0]}, but they "
                "must be two parts of the same rows."
            )
        if not hidden.nnz:
            raise ValueError("There are no held-out tokens to score; pass more data.")
        chances = predictor.held_out_probabilities(observed, hidden)
        return float(np.exp(-np.average(np.log(chances), weights=hidden.data)))

    def top_features(self, n: int = 10, layer: int = 0) -> list[list[tuple[str, float]]]:
        """For each factor of a layer, its ``n`` heaviest columns as (name, weight) pairs.

        A factor above layer 0 is projected down to the columns.
        """
        n = whole_number("n", n, 1)
        names = self._column_names()
        return [
            [(names[at], float(weights[at])) for at in np.argsort(-weights, kind="stable")[:n]]
            for weights in self._posterior.projected(self._layer_number("layer", layer))
        ]

    def sample(
        self, n_samples: int = 1, *, lengths: Any = None, random_state: Any = 0
    ) -> csr_array:
        """Draw new rows of counts.

        ``lengths`` gives their totals, as one number or one for each row. By default they follow
        the lengths of the training rows.
        """
        posterior, n_samples = self._posterior, whole_number("n_samples", n_samples, 1)
        typical = min(posterior.row_lengths.mean(), posterior.structure.n_features)
        require_memory(n_samples * (32 + 24 * typical), "That sample", "Draw fewer rows.")
        rng = np.random.default_rng(resolve_seed(random_state))
        if lengths is None:
            return draw_rows(posterior, draw_lengths(posterior, n_samples, rng), rng)
        if np.shape(lengths) not in ((), (n_samples,)):
            raise ValueError(f"lengths must be one number, or one for each of {n_samples} rows.")
        checked = [whole_number("lengths", n, 0, _core.MAX_TOTAL) for n in np.ravel(lengths)]
        return draw_rows(posterior, np.resize(checked, n_samples), rng)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Names for the columns that `transform` returns."""
        check_is_fitted(self)
        if input_features is not None:
            given, own = as_names(input_features), self._feature_names
            if own is not None and not np.array_equal(given, own):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(given) != self.n_features_in_:
                raise ValueError(
                    "input_features should have length equal to the number of features "
                    f"({self.n_features_in_}); got {len(given)}."
                )
        return self._factor_names(self._layer_number("output_layer", self.output_layer))

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which `dpfm.load` opens. It holds no training rows."""
        write_archive(path, self._tree(), compress=True)

    def _tree(self) -> dict[str, Any]:
        posterior, settings = self._posterior, self.get_params()
        if isinstance(settings["random_state"], np.random.RandomState | np.random.Generator):
            settings["random_state"] = posterior.seed
        return {
            "class": self._saved_as,
            "settings": settings,
            "feature_names": self._feature_names,
            "posterior": posterior.tree(),
        }

    def _restore(self, tree: dict[str, Any]) -> None:
        self._stored = Posterior.from_tree(tree["posterior"])
        if tree["feature_names"] is not None:
            self._feature_names = as_names(tree["feature_names"])

    def _threads(self) -> int:
        check_n_jobs(self.n_jobs)
        return thread_count(self.n_jobs)

    def _predictor(self) -> Predictor:
        posterior = self._posterior
        sweeps = whole_number("transform_sweeps", self.transform_sweeps, 1, 1_000_000)
        return Predictor(
            posterior.structure, posterior.chains, posterior.seed, sweeps, self._threads()
        )

    def _table(self, X: Any, name: str = "X") -> Table:
        return as_table(X, name)

    def _new_rows(self, X: Any, name: str = "X") -> Table:
        table = self._table(X, name)
        if table.matrix.shape[1] != self.n_features_in_:
            raise ValueError(
                f"{name} has {table.matrix.shape[1]} features, but {type(self).__name__} is "
                f"expecting {self.n_features_in_} features as input."
            )
        given, own = table.feature_names, self._feature_names
        if given is not None and own is not None and not np.array_equal(given, own):
            at = int(np.argmax(given != own))
            raise ValueError(
                f"Column {at} of {name} is named {given[at]!r}, but the model's is {own[at]!r}."
            )
        return table

    def _describe(self, X: Any, layer: int, what: str) -> tuple[Array, pd.Index | None]:
        layer, table = self._layer_number("layer", layer), self._new_rows(X)
        _warn_of_empty_rows(int((np.diff(table.matrix.indptr) == 0).sum()))
        shares, presence, totals = self._predictor().describe(table.matrix, layer)
        if what == "counts":
            shares *= totals
        return presence if what == "presence" else shares, table.row_names

    def _layer_number(self, name: str, layer: Any) -> int:
        return whole_number(name, layer, 0, self._posterior.structure.depth - 1)

    def _factor_names(self, layer: int) -> Array:
        prefix = "topic" if layer == 0 else f"layer{layer}_topic"
        return as_names(f"{prefix}{k}" for k in range(self._posterior.structure.widths[layer]))

    def _column_names(self) -> Array:
        if self._feature_names is not None:
            return self._feature_names
        return as_names(f"x{column}" for column in range(self.n_features_in_))

    def _column_positions(self, columns: Any) -> Array:
        positions = np.arange(self.n_features_in_, dtype=np.int32)
        if columns is None:
            return positions
        chosen = np.atleast_1d(columns)
        if chosen.dtype == bool and chosen.shape == positions.shape:
            return positions[chosen]
        if chosen.dtype.kind not in "OU":
            last = len(positions) - 1
            return positions[[whole_number("Each of columns", at, 0, last) for at in chosen]]
        known = {name: at for at, name in enumerate(self._column_names())}
        if unknown := [str(name) for name in chosen if name not in known]:
            raise ValueError(f"The model has no column named {unknown[0]!r}.")
        return positions[[known[name] for name in chosen]]


def _warn_of_empty_rows(count: int) -> None:
    if count:
        rows = "1 row is empty and gets" if count == 1 else f"{count} rows are empty and get"
        warnings.warn(f"{rows} the corpus's mean shares.", UserWarning, stacklevel=4)
