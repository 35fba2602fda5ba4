"""The factor that leads in each row, if any does."""

from typing import Any

import numpy as np
import pandas as pd

from dpfm._evaluate import rows
from dpfm._evaluate.prediction import Predictor
from dpfm._support.arrays import Array

_LEAST_SHARE = 0.1
_LEAST_LEAD = 1.05  # times the next largest share; any less is within the noise of the estimates


def leaders(shares: Array) -> Array:
    """The place of each row's largest share, or -1 if that is small or tied."""
    padded = np.pad(shares, [(0, 0), (0, 1)])  # so that a lone factor has a second
    second, first = np.partition(padded, -2, axis=1)[:, -2:].T
    leads = (first >= _LEAST_SHARE) & (first >= _LEAST_LEAD * second)
    return np.where(leads, shares.argmax(axis=1), -1)


def largest_topics(predictor: Predictor, X: Any, layer: int, by_text: bool) -> pd.DataFrame:
    """The table that `BaseDPFM.largest_topics` describes."""
    describe = rows.describe_texts if by_text else rows.describe
    frame = describe(predictor, X, layer, "shown shares")
    places = leaders(frame.to_numpy())
    numbers = np.flatnonzero(predictor.posterior.is_listed(layer))
    columns = {
        "topic": pd.array(numbers[places], "Int64"),
        "name": frame.columns[places].to_numpy(),
        "share": frame.to_numpy().max(axis=1),
    }
    table = pd.DataFrame(columns, frame.index)
    table.loc[places < 0, ["topic", "name"]] = None
    return table
