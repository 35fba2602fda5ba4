"""Watching perplexity on validation rows during a fit."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from dpfm._fit.run import Run
from dpfm._results.prediction import Predictor

_LEAST_GAIN = 1e-3  # relative


@dataclass
class Validation:
    observed: csr_array
    held_out: csr_array
    every: int
    patience: int | None

    def check(self, run: Run, threads: int) -> float | None:
        """Score the run if that is due, and note the result in its history."""
        if run.iteration % self.every:
            return None
        posterior = run.posterior()
        predictor = Predictor(posterior.structure, posterior.chains, posterior.seed, 1, threads)
        mean = predictor.log_probability(self.observed, self.held_out) / self.held_out.sum()
        run.history.validation.append([run.iteration, float(np.exp(-mean))])
        return run.history.validation[-1][1]

    def has_stalled(self, run: Run) -> bool:
        """Only scores after the burn-in count, since averaging over draws improves them again."""
        scores = [score for at, score in run.history.validation if at > run.timetable.burn_in]
        if self.patience is None or len(scores) <= self.patience:
            return False
        return min(scores[-self.patience :]) > (1 - _LEAST_GAIN) * min(scores[: -self.patience])
