"""Handing a model to other tools: pyLDAvis and AnnData."""

from typing import Any

import numpy as np

from dpfm._evaluate.new_rows import model_rows
from dpfm._evaluate.prediction import Predictor
from dpfm._evaluate.rows import transform
from dpfm._model.columns import as_names
from dpfm._model.structure import as_shares
from dpfm._rows.counts import Counts
from dpfm._rows.inputs import all_rows
from dpfm._rows.matching import match_names


def to_pyldavis(predictor: Predictor, X: Any) -> dict[str, Any]:
    """The arguments of ``pyLDAvis.prepare``, for the rows of ``X`` that have counts."""
    posterior, structure = predictor.posterior, predictor.posterior.structure
    kinds = structure.block_numbers()[: structure.n_features]
    kind_shares = np.array([block.share for block in structure.data_blocks])[kinds]
    counts = all_rows(posterior.columns, X)
    counts = counts[np.diff(counts.matrix.indptr) > 0]
    shares = predictor.describe(model_rows(posterior, counts, predictor.threads), 0)
    return {
        "topic_term_dists": posterior.layers[0].components * kind_shares,
        "doc_topic_dists": as_shares(shares),
        "doc_lengths": counts.matrix.sum(axis=1),
        "vocab": list(posterior.column_names()),
        "term_frequency": counts.matrix.sum(axis=0),
        "sort_topics": False,
        "start_index": 1,  # its page looks a topic up at the number less 1
    }


def add_to_anndata(predictor: Predictor, data: Any, counts: Counts, key: str) -> None:
    """Put each layer's shares and loadings into ``data``, whose rows are also the ``counts``."""
    posterior = predictor.posterior
    places = np.arange(data.n_vars)
    if posterior.columns.names is not None:
        merges_spellings = posterior.columns.recipe.merge_spellings is not False
        places = match_names(as_names(data.var_names), posterior.columns.names, merges_spellings)
    for number, layer in enumerate(posterior.layers):
        name = key if number == 0 else f"{key}_layer{number}"
        loadings = as_shares(posterior.projected(number)) * len(posterior.kind_columns())
        data.obsm[f"X_{name}"] = transform(predictor, counts, number)
        data.varm[f"{name}_loadings"] = np.where(places[:, None] >= 0, loadings.T[places], 0)
        data.uns[name] = {"names": posterior.factor_names(number), "active": layer.active}
