"""Handing a model to other tools: pyLDAvis and AnnData."""

from typing import Any

import numpy as np

from dpfm._counts import Counts, as_names
from dpfm._data.batches import marked
from dpfm._data.inputs import all_rows
from dpfm._data.matching import match_names
from dpfm._model import as_shares
from dpfm._results.prediction import Predictor
from dpfm._results.rows import transform


def to_pyldavis(predictor: Predictor, X: Any) -> dict[str, Any]:
    posterior, structure = predictor.posterior, predictor.posterior.structure
    kinds = structure.block_numbers()[: structure.n_features]
    shares = np.array([block.share for block in structure.seen])[kinds]
    rows = all_rows(posterior.columns, X)
    matrix = (rows := rows[np.diff(rows.matrix.indptr) > 0]).matrix
    found = predictor.describe(marked(matrix, posterior.columns, rows), 0)
    return {
        "topic_term_dists": posterior.layers[0].components * shares,
        "doc_topic_dists": as_shares(found),
        "doc_lengths": matrix.sum(axis=1),
        "vocab": list(posterior.column_names()),
        "term_frequency": matrix.sum(axis=0),
        "sort_topics": False,
        "start_index": 1,  # its page looks a topic up at the number less 1
    }


def add_to_anndata(predictor: Predictor, data: Any, counts: Counts, key: str) -> None:
    posterior, places = predictor.posterior, np.arange(data.n_vars)
    if (names := posterior.columns.names) is not None:
        fold = posterior.columns.recipe.merge_spellings is not False
        places = match_names(as_names(data.var_names), names, fold)
    for level, layer in enumerate(posterior.layers):
        own = f"{key}_layer{level}" if level else key
        loadings = as_shares(posterior.projected(level)) * len(posterior.kind_columns())
        data.obsm[f"X_{own}"] = transform(predictor, counts, level)
        data.varm[f"{own}_loadings"] = np.where(places[:, None] >= 0, loadings.T[places], 0)
        data.uns[own] = {"names": posterior.factor_names(level), "active": layer.active}
