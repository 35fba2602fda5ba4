"""The methods that show a fitted model, or hand it to another tool."""

import json
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from dpfm._assessed import AssessedModel
from dpfm._counts import as_names
from dpfm._data.matching import match_names
from dpfm._model import as_shares
from dpfm._read import read
from dpfm._show import exports, report
from dpfm._show.hierarchy import as_frame, build_hierarchy
from dpfm._utils.checks import whole_number
from dpfm._utils.files import PathLike, replacing, require_writable


class PresentedModel(AssessedModel):
    def name_factors(self, names: Mapping[int, str | None], layer: int = 0) -> Self:
        """Name factors by their numbers; None removes a name.

        Names are saved with the model, and head the columns of its results. A new `fit` drops them.
        """
        layer = self._layer_number("layer", layer)
        if not isinstance(names, Mapping):
            raise ValueError('names must map numbers to names, such as {3: "cars"}.')
        given = [list(own) for own in self._given_names] or [
            [None] * width for width in self._posterior.structure.widths
        ]
        for number, name in names.items():
            if name is not None and (not isinstance(name, str) or not name.strip()):
                raise ValueError(f"A factor's name must be some text, or None; got {name!r}.")
            given[layer][whole_number("A factor's number", number, 0, len(given[layer]) - 1)] = name
        every = pd.Index(
            [name or self._default_name(layer, k) for k, name in enumerate(given[layer])]
        )
        if every.has_duplicates:
            raise ValueError(f"Two factors cannot both be named {every[every.duplicated()][0]!r}.")
        self._given_names = given
        return self

    def hierarchy(self, n_features: int = 8, min_weight: float = 0.05) -> pd.DataFrame:
        """The active factors, with a line for each parent.

        ``weight`` is the factor's weight in that parent, and ``share`` the part of the factor's use
        that the parent accounts for. Links under ``min_weight`` are left out, but every factor
        keeps its main parent and its heaviest child.
        """
        return as_frame(build_hierarchy(self, n_features, min_weight))

    def to_text(self, n_features: int = 8, min_weight: float = 0.05) -> str:
        """The `hierarchy` as an indented tree."""
        return exports.as_text(build_hierarchy(self, n_features, min_weight))

    def to_dot(self, n_features: int = 8, min_weight: float = 0.05) -> str:
        """The `hierarchy` in Graphviz's DOT language."""
        return exports.as_dot(build_hierarchy(self, n_features, min_weight))

    def to_json(self, n_features: int = 8, min_weight: float = 0.05) -> str:
        """The `hierarchy` as JSON: layers of factors, each with its features and children."""
        levels = build_hierarchy(self, n_features, min_weight)
        return json.dumps(exports.as_data(levels, self._column_names()), indent=1)

    def to_pyldavis(self, X: Any) -> dict[str, Any]:
        """The arguments of ``pyLDAvis.prepare``. Idle topics stay in, so that numbers are kept."""
        matrix = self._new_rows(X).matrix
        matrix = matrix[np.diff(matrix.indptr) > 0]
        return {
            "topic_term_dists": self.components_,
            "doc_topic_dists": self._describe(matrix, 0, "shares")[0],
            "doc_lengths": matrix.sum(axis=1),
            "vocab": list(self._column_names()),
            "term_frequency": matrix.sum(axis=0),
            "sort_topics": False,
            "start_index": 0,
        }

    def add_to_anndata(self, data: Any, key: str = "dpfm") -> None:
        """Put shares in ``obsm["X_dpfm"]`` and loadings in ``varm["dpfm_loadings"]``.

        Higher layers get ``dpfm_layer1`` and so on in place of ``dpfm``. Variables that the model
        does not know have loadings of 0.
        """
        counts, places = read(data, like=self), np.arange(data.n_vars)
        if self._feature_names is not None:
            fold = self._recipe.merge_spellings is not False
            places = match_names(as_names(data.var_names), self._feature_names, fold)
        for layer in range(len(self.layers_)):
            own = f"{key}_layer{layer}" if layer else key
            loadings = as_shares(self._posterior.projected(layer)).T
            data.obsm[f"X_{own}"] = self._describe(counts, layer, "shares")[0]
            data.varm[f"{own}_loadings"] = np.where(places[:, None] >= 0, loadings[places], 0)
            data.uns[own] = {
                "names": self._factor_names(layer),
                "active": self.layers_[layer].active,
            }

    def report(
        self,
        path: PathLike,
        X: Any = None,
        *,
        title: str = "Topic model",
        row_names: bool = False,
        row_text: Any = False,
    ) -> None:
        """Write one HTML file that shows the model, and works offline.

        With ``X``, it adds coherence and each factor's most typical rows, by position only.
        ``row_names=True`` lets their names in. ``row_text`` lets their contents in: it is a text
        for each row, or True for the texts that `read` kept, or else the rows' main features.
        """
        require_writable(path)
        rows = None
        if X is not None:
            counts = self._new_rows(X)
            if row_text is True and "text" in counts.metadata:
                row_text = counts.metadata["text"]
            texts = bool(row_text) if isinstance(row_text, bool | None) else list(row_text)
            if isinstance(texts, list) and (len(texts) != len(counts) or isinstance(row_text, str)):
                raise ValueError(
                    f"row_text must be True, or a text for each of {len(counts):,} rows."
                )
            rows = report.Rows(counts, row_names, texts)
        elif row_names or row_text is not False:
            raise ValueError("Rows can be shown only if the data are given.")
        page = report.render(report.summarise(self, str(title), rows))
        with replacing(path) as file:
            file.write(page)

    def _repr_html_inner(self) -> str:
        """scikit-learn calls this in notebooks, unless its display is set to text."""
        if not self.__sklearn_is_fitted__():
            return super()._repr_html_inner()
        return exports.as_notebook_html(build_hierarchy(self), repr(self))

    def _repr_mimebundle_(self, **arguments: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**arguments)
        return bundle | {"text/html": self._repr_html_inner()} if "text/html" in bundle else bundle
