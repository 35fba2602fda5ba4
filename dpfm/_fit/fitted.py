"""What an estimator has learnt: always a posterior, and a run to go on from if there is one."""

from dpfm._fit.run import Run
from dpfm._model.columns import Columns
from dpfm._model.multipliers import Batches
from dpfm._model.posterior import Posterior
from dpfm._model.structure import Structure


class Fitted:
    """A posterior, or a run that gives one when it is first asked for.

    There is a run during a fit, after one that was cut short, and between calls of `partial_fit`.
    Its posterior would be dear to make at every iteration.
    """

    def __init__(self, posterior: Posterior | None = None, run: Run | None = None) -> None:
        self._posterior = posterior
        self.run = run

    @property
    def posterior(self) -> Posterior:
        if self._posterior is None:
            assert self.run is not None
            self._posterior = self.run.posterior()
        return self._posterior

    @property
    def columns(self) -> Columns:
        return self.posterior.columns if self.run is None else self.run.columns

    @property
    def structure(self) -> Structure:
        return self.posterior.structure if self.run is None else self.run.structure

    @property
    def batches(self) -> Batches | None:
        """The model's batches. A model without any spares the making of its posterior."""
        return None if self.columns.recipe.batch_column is None else self.posterior.batches

    def take_edits(self, edited: Posterior) -> None:
        """Take the posterior with a user's new names, merges or drops, which the run then keeps."""
        self._posterior = edited
        if self.run is not None:
            self.run.edits = edited.edits
