"""The methods that tell a user how far to trust a fit."""

from typing import Any

import numpy as np
import pandas as pd

from dpfm import quality
from dpfm._fitted import FittedModel
from dpfm._results import convergence as _convergence
from dpfm._results import uncertainty as _uncertainty
from dpfm._utils.checks import real_number, whole_number


class AssessedModel(FittedModel):
    def diagnostics(self) -> pd.DataFrame:
        """Split R-hat and effective sample size of summaries that ignore factor numbers."""
        return _convergence.diagnose(self._posterior)

    def stability(self, layer: int = 0) -> pd.Series:
        """How well each factor recurs in the other chains, from 0 to 1. Idle factors get 0."""
        posterior, layer = self._posterior, self._layer_number("layer", layer)
        if len(posterior.chains) < 2:
            raise ValueError("Stability compares chains; fit with n_chains=2 or more.")
        values = _uncertainty.stability(posterior, layer)
        return pd.Series(values, self._factor_names(layer), name="stability")

    def feature_intervals(
        self, topic: int, n: int = 10, *, level: float = 0.9, columns: Any = None
    ) -> pd.DataFrame:
        """A topic's ``n`` top features, or ``columns``, with weights and credible intervals."""
        weights = self.components_[whole_number("topic", topic, 0, len(self.components_) - 1)]
        if columns is None:
            chosen = np.argsort(-weights, kind="stable")[: whole_number("n", n, 1)]
        else:
            chosen = self._column_positions(columns)
        level = real_number("level", level, 0, 1)
        topics = np.full(len(chosen), topic)
        lower, upper = _uncertainty.weight_intervals(self._posterior, topics, chosen, level)
        table = {"weight": weights[chosen], "lower": lower, "upper": upper}
        return pd.DataFrame(table, index=self._column_names()[chosen])

    def share_intervals(
        self, X: Any, layer: int = 0, *, level: float = 0.9
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The lower and upper ends of a credible interval for each of `shares`."""
        layer, level = self._layer_number("layer", layer), real_number("level", level, 0, 1)
        predictor = self._predictor("predict_sweeps")
        ends, names = self._for_rows(
            X, lambda matrix: _uncertainty.share_intervals(predictor, matrix, layer, level)
        )
        lower, upper = (
            pd.DataFrame(ends[:, end], names, self._factor_names(layer)) for end in (0, 1)
        )
        return lower, upper

    def topic_quality(self, X: Any, n: int = 10, layer: int = 0) -> pd.DataFrame:
        """Each factor's NPMI and UMass coherence in ``X``, and exclusivity among active ones."""
        layer, matrix = self._layer_number("layer", layer), self._new_rows(X).matrix
        factors, active = self._posterior.projected(layer), self.layers_[layer].active
        exclusivity = np.zeros(len(active))
        exclusivity[active] = quality.exclusivity(factors[active], n)
        table = {name: quality.coherence(factors, matrix, name, n) for name in ("npmi", "umass")}
        table |= {"exclusivity": exclusivity, "active": active}
        return pd.DataFrame(table, index=self._factor_names(layer))
