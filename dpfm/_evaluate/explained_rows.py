"""Rows with their shares, for the results that need those more than once."""

from typing import NamedTuple, Self

import numpy as np

from dpfm._evaluate.ascent import ascend
from dpfm._evaluate.new_rows import model_rows
from dpfm._evaluate.prediction import Predictor
from dpfm._model.posterior import Posterior
from dpfm._rows.counts import Counts
from dpfm._support.arrays import Array


class ExplainedRows(NamedTuple):
    """Counts in a model's columns, and what the model makes of them."""

    posterior: Posterior
    counts: Counts
    fitted_shares: Array  # rows by topics, before any merges and drops
    is_empty: Array  # whether each row has nothing that the model knows

    @classmethod
    def of(cls, predictor: Predictor, counts: Counts) -> Self:
        rows = model_rows(predictor.posterior, counts, predictor.threads)
        shares = predictor.describe(rows, 0, "fitted shares")
        return cls(predictor.posterior, counts, shares, np.diff(rows.matrix.indptr) == 0)

    def shares(self, layer: int) -> Array:
        """The rows' shares of a layer's factors, as `transform` gives them."""
        return ascend(self.posterior, self.fitted_shares, layer)
