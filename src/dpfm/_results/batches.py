"""What a model says of batches, its own and new ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._draws import CERTAIN
from dpfm._fit.start.expected_counts import ExpectedCounts
from dpfm._fit.start.weights import Levels
from dpfm._native import SparseMatrix, unmarked
from dpfm._posterior import Posterior
from dpfm._results.factors import top
from dpfm._utils.checks import whole_number
from dpfm._utils.native import Array

_MOST_ROUNDS, _PASSES = 20, 50
_SETTLED = 0.005  # a token's mean change of its log multiplier


def _fitted_multipliers(counts: SparseMatrix, levels: Levels, topics: Array) -> Array:
    """The rows' shares and the multipliers are fitted in turn.

    The shares come first, since multipliers would else explain what the topics can.
    """
    n_columns = len(topics)
    expected = ExpectedCounts(counts, np.zeros(n_columns, np.uint8), 1, CERTAIN * topics)
    for _ in range(_MOST_ROUNDS):
        expected.relax(_PASSES, holds_topics=True, discounts=False)
        earlier, levels = levels, levels.refitted(topics, expected.by_row)
        if levels.change_from(earlier) < _SETTLED:
            break
        expected.replace_matrix(levels.levelled(counts), np.ones(n_columns, np.float32))
    return levels.multipliers


def multipliers_for(posterior: Posterior, matrix: csr_array, threads: int) -> Array:
    """Batches by columns: the model's, and by EM those of the others that ``matrix`` marks."""
    known, topics = posterior.multipliers, posterior.fitted_layers[0]
    assert known is not None
    rows, numbers = unmarked(matrix, known.shape[1])
    new = np.ones((matrix.shape[1] - sum(known.shape), known.shape[1]), np.float32)
    if (is_new := (numbers >= len(known)) & (np.diff(rows.indptr) > 0)).any():
        counts, fixed = SparseMatrix(rows[is_new], threads), topics.components[topics.active].T
        levels = Levels.of_margins(counts, numbers[is_new] - len(known), len(new))
        new = _fitted_multipliers(counts, replace(levels, multipliers=new), fixed)
    return np.vstack([known, new])


def batch_features(posterior: Posterior, n: int) -> pd.DataFrame:
    batches, multipliers = posterior.columns.batches, posterior.multipliers
    if batches is None or multipliers is None or not len(batches):
        raise ValueError(
            "The model has no batches of 10 rows or more. Name them with batch_column= or batches=."
        )
    n, topics = whole_number("n", n, 1), posterior.layers[0]
    logs = np.log2(multipliers / (multipliers @ (topics.prevalence @ topics.components))[:, None])
    changes = logs - (logs.sum(axis=0) - logs) / max(1, len(logs) - 1)
    names = posterior.column_names()
    pairs = zip(batches, changes, strict=True)
    lines = [(batch, names[at], own[at]) for batch, own in pairs for at in top(own, n)]
    return pd.DataFrame(lines, columns=["batch", "feature", "log2_fold_change"])
