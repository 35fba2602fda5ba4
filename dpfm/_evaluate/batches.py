"""What a model says of its batches."""

import numpy as np
import pandas as pd

from dpfm._evaluate.factors import top
from dpfm._model.posterior import Posterior
from dpfm._support.checks import whole_number


def batch_features(posterior: Posterior, n: int) -> pd.DataFrame:
    """Each batch's ``n`` columns whose multipliers are furthest above the other batches'."""
    batches = posterior.batches
    if batches is None or len(batches.names) == 0:
        raise ValueError(
            "The model has no batches of 10 rows or more. Name them with batch_column= or batches=."
        )
    n = whole_number("n", n, 1)
    topics = posterior.layers[0]
    frequencies = topics.prevalence @ topics.components
    logs = np.zeros((len(batches.names), posterior.columns.size))
    for columns in posterior.kind_columns().values():
        multipliers = batches.multipliers[:, columns]
        logs[:, columns] = np.log2(multipliers / (multipliers @ frequencies[columns])[:, None])
    others_logs = (logs.sum(axis=0) - logs) / max(1, len(logs) - 1)
    column_names = posterior.column_names()
    lines = [
        (batch, column_names[column], changes[column])
        for batch, changes in zip(batches.names, logs - others_logs, strict=True)
        for column in top(changes, n)
    ]
    return pd.DataFrame(lines, columns=["batch", "feature", "log2_fold_change"])
