"""What every fitted model offers: its factors, results for new rows, and saving."""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dpfm import _core
from dpfm._archive import write_archive
from dpfm._counts import Columns, Counts, as_names, as_table, split_tokens
from dpfm._data.matching import in_columns
from dpfm._data.sources import is_dask_array, is_streamed, read_parts
from dpfm._posterior import Layer, Posterior
from dpfm._recipe import Recipe
from dpfm._results.prediction import Predictor
from dpfm._results.simulation import draw_lengths, draw_rows
from dpfm._schedules import UNSAVED
from dpfm._settings import MAX_SWEEPS, check_n_jobs, resolve_seed
from dpfm._utils.checks import real_number, whole_number
from dpfm._utils.files import PathLike
from dpfm._utils.limits import require_memory
from dpfm._utils.native import Array, thread_count
from dpfm._utils.notes import note


class FittedModel(TransformerMixin, BaseEstimator):
    _saved_as: str
    output_layer: int
    n_jobs: int | None
    _stored: Posterior | None = None
    _feature_names: Array | None = None
    _recipe = Recipe()  # how the training input was read
    _given_names: Sequence[Sequence[str | None]] = ()  # by layer and factor, once any is named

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
    def _columns(self) -> Columns:
        return Columns(self.n_features_in_, self._feature_names, self._recipe)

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

    def transform(self, X: Any, *, client: Any = None) -> Array:
        """Each row's shares of the factors of ``output_layer``; rows sum to 1.

        With a Dask ``client``, its workers do the work. A Dask array gives a lazy Dask array.
        """
        layer = self._layer_number("output_layer", self.output_layer)
        if client is not None or is_dask_array(X):
            from dpfm._results import cluster as applying

            return applying.transform(self, X, client)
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
        predictor, chosen = self._predictor("predict_sweeps"), self._column_positions(columns)
        return self._for_rows(X, lambda matrix: predictor.distribution(matrix, chosen))[0]

    def perplexity(
        self, X: Any, held_out: Any = None, *, held_out_share: float = 0.2, random_state: Any = 0
    ) -> float:
        """Perplexity of the tokens in ``held_out``, given the same rows' tokens in ``X``.

        Without ``held_out``, each token of ``X`` is held out with probability ``held_out_share``,
        by a split that depends only on ``X`` and ``random_state``. Lower is better.
        """
        predictor = self._predictor("predict_sweeps")
        share, seed = (
            real_number("held_out_share", held_out_share, 0, 1),
            resolve_seed(random_state),
        )
        parts = (table.matrix for table in self._new_parts(X))
        if held_out is None:
            pairs = (split_tokens(part, share, seed + at) for at, part in enumerate(parts))
        else:
            hidden = (table.matrix for table in self._new_parts(held_out, "held_out"))
            pairs = (pair for pair in zip_longest(parts, hidden))
        total, n_tokens = 0.0, 0
        for observed, scored in pairs:
            if observed is None or scored is None or observed.shape != scored.shape:
                raise ValueError(
                    "X and held_out differ in their rows, but must be two parts of the same rows."
                )
            total += predictor.log_probability(observed, scored)
            n_tokens += scored.data.sum()
        if not n_tokens:
            raise ValueError("There are no held-out tokens to score; pass more data.")
        return float(np.exp(-total / n_tokens))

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
        if callable(settings["learning_rate"]):
            settings["learning_rate"] = UNSAVED
        return {
            "class": self._saved_as,
            "settings": settings,
            "feature_names": self._feature_names,
            "recipe": self._recipe.tree(),
            "factor_names": self._given_names,
            "posterior": posterior.tree(),
        }

    def _restore(self, tree: dict[str, Any]) -> None:
        self._stored = Posterior.from_tree(tree["posterior"])
        # Format 1 has neither.
        self._recipe, self._given_names = (
            Recipe.from_tree(tree.get("recipe", {})),
            tree.get("factor_names", ()),
        )
        if (
            self._given_names
            and tuple(map(len, self._given_names)) != self._stored.structure.widths
        ):
            raise ValueError("the factors' names do not fit the layers")
        if tree["feature_names"] is not None:
            self._feature_names = as_names(tree["feature_names"])

    def _threads(self) -> int:
        check_n_jobs(self.n_jobs)
        return thread_count(self.n_jobs)

    def _predictor(self, setting: str) -> Predictor:
        posterior = self._posterior
        sweeps = whole_number(setting, getattr(self, setting), 1, MAX_SWEEPS)
        return Predictor(
            posterior.structure, posterior.chains, posterior.seed, sweeps, self._threads()
        )

    def _table(self, X: Any, name: str = "X") -> Counts:
        return as_table(X, name)

    def _new_rows(self, X: Any, name: str = "X") -> Counts:
        fold = self._recipe.merge_spellings is not False
        table = in_columns(self._table(X, name), name, self._feature_names, fold)
        if table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"{name} has {table.shape[1]} features, but {type(self).__name__} is "
                f"expecting {self.n_features_in_} features as input."
            )
        return table

    def _new_parts(self, X: Any, name: str = "X") -> Iterator[Counts]:
        parts = read_parts(X) if is_streamed(X) else [(name, X)]
        found = False
        for part_name, part in parts:
            if part is X or getattr(part, "shape", (1,))[0]:
                found = True
                yield self._new_rows(part, part_name)
        if not found:
            raise ValueError(f"{name} has no rows; an iterator may be spent.")

    def _for_rows(
        self, X: Any, compute: Callable[[csr_array], Array]
    ) -> tuple[Array, pd.Index | None]:
        """A result for each row, and the rows' names, from a matrix or from its parts."""
        results, names, n_empty = [], [], 0
        for table in self._new_parts(X):
            results.append(compute(table.matrix))
            names.append(table.row_names)
            n_empty += int((np.diff(table.matrix.indptr) == 0).sum())
        _warn_of_empty_rows(n_empty)
        if len(results) == 1:
            return results[0], names[0]
        named = [index for index in names if index is not None]
        return np.vstack(results), named[0].append(named[1:]) if len(named) == len(names) else None

    def _describe(self, X: Any, layer: int, what: str) -> tuple[Array, pd.Index | None]:
        layer, predictor = self._layer_number("layer", layer), self._predictor("transform_sweeps")

        def compute(matrix: csr_array) -> Array:
            shares, presence, totals = predictor.describe(matrix, layer)
            if what == "counts":
                shares *= totals
            return presence if what == "presence" else shares

        return self._for_rows(X, compute)

    def _layer_number(self, name: str, layer: Any) -> int:
        return whole_number(name, layer, 0, self._posterior.structure.depth - 1)

    def _factor_names(self, layer: int) -> Array:
        numbers = range(self._posterior.structure.widths[layer])
        return as_names(self._given_name(layer, k) or self._default_name(layer, k) for k in numbers)

    def _given_name(self, layer: int, number: int) -> str | None:
        return self._given_names[layer][number] if self._given_names else None

    @staticmethod
    def _default_name(layer: int, number: int) -> str:
        return f"layer{layer}_topic{number}" if layer else f"topic{number}"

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
        note(f"{rows} the corpus's mean shares.")
