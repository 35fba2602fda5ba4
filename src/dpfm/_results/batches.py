"""What a model says of batches, its own and new ones."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._fit.burn_in.climb import PASSES, Climb
from dpfm._native import unmarked
from dpfm._posterior import Posterior
from dpfm._results.factors import top
from dpfm._utils.checks import whole_number
from dpfm._utils.native import Array


def multipliers_for(posterior: Posterior, matrix: csr_array, threads: int) -> Array:
    """Batches by columns: the model's, and by EM those of the others that ``matrix`` marks."""
    known, topics = posterior.multipliers, posterior.fitted_layers[0]
    assert known is not None
    rows, numbers = unmarked(matrix, known.shape[1])
    new = np.ones((matrix.shape[1] - sum(known.shape), known.shape[1]), np.float32)
    if (is_new := (numbers >= len(known)) & (np.diff(rows.indptr) > 0)).any():
        fixed = topics.components[topics.active].T
        climb = Climb(rows[is_new], [], threads, PASSES // 5, fixed)
        climb.begin(fixed)
        climb.run(0)  # first without multipliers, which would else explain what topics can
        climb.take_batches(numbers[is_new] - len(known), len(new), None)
        climb.run(0)
        assert climb.batches is not None
        new = climb.batches.multipliers.T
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
