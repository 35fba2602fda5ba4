"""The loop of a fit: progress, callbacks, checkpoints and interruption."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from tqdm.auto import tqdm

from dpfm._archive import write_archive
from dpfm._early_stopping import Validation
from dpfm._fit.run import Method, Run
from dpfm._posterior import Posterior
from dpfm._presented import PresentedModel
from dpfm._results.convergence import unsettled_reason
from dpfm._resuming import Saved, identify, migrated, require_same_fit
from dpfm._settings import resolve_seed
from dpfm._utils.checks import real_number
from dpfm._utils.files import PathLike, require_writable
from dpfm._utils.interrupts import uninterrupted

Callback = Callable[[Any, dict[str, float]], object]


@dataclass
class Watch:
    """The arguments of ``fit`` that concern the loop."""

    checkpoint: PathLike | None
    checkpoint_every: float
    resume: bool
    callback: Callback | None
    validation: Validation | None = None
    finish: Callable[[], None] = lambda: None  # the fit's last step, after its iterations

    def __post_init__(self) -> None:
        real_number("checkpoint_every", self.checkpoint_every, 0, float("inf"))
        if self.checkpoint is not None:
            require_writable(self.checkpoint)
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be callable; got {self.callback!r}.")


def _asks_to_stop(answer: object) -> bool:
    return answer is True or answer is np.True_


class TrainableModel(PresentedModel):
    random_state: Any
    verbose: bool | str
    _run: Run | None = None  # only during a fit, and after one that was cut short

    def __sklearn_is_fitted__(self) -> bool:
        return self._stored is not None or self._run is not None

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.pop("_run", None):
            state["_stored"] = self._posterior
        return state

    @property
    def _posterior(self) -> Posterior:
        if self._stored is None and self._run is not None:
            self._stored = self._run.posterior()
        return super()._posterior

    def _open_run(self, method: Method, watch: Watch) -> Run:
        """A new run, or the one to resume. The model is not changed yet."""
        identity = identify(self.get_params(), method.structure, method.fingerprint)
        saved = None
        if watch.resume and watch.checkpoint is not None and Path(watch.checkpoint).exists():
            saved = Saved.from_file(watch.checkpoint)
        elif watch.resume and self._run is not None:
            saved = Saved("this model", self._posterior, self._run.timetable, self._run.state())
        elif watch.resume and watch.checkpoint is None:
            raise ValueError("There is no interrupted fit to resume; pass its checkpoint.")
        if saved is None:
            rolling = watch.validation is not None and watch.validation.patience is not None
            return Run(method, method.plan(rolling), resolve_seed(self.random_state), identity)
        require_same_fit(
            migrated(saved.state["identity"], identity, method), identity, saved.origin
        )
        method.structure = replace(method.structure, eta=saved.posterior.structure.eta)
        run = Run(method, saved.timetable, saved.posterior.seed, identity)
        saved.restore(run, self._threads())
        return run

    def _train(self, run: Run, watch: Watch, **fitted: Any) -> None:
        """Run the fit. Its first iteration replaces the earlier fit, and sets ``fitted``."""
        hidden = None if self.verbose == "auto" else not self.verbose
        total = max(run.method.max_iter, run.iteration)
        bar = tqdm(total=total, initial=run.iteration, unit=run.method.unit, disable=hidden)
        try:
            finished = self._iterate(run, watch, bar, fitted)
            watch.finish()
        except KeyboardInterrupt:
            self._write_checkpoint(run, watch)
            raise
        finally:
            bar.close()
            run.method.close()
        self._write_checkpoint(run, watch)
        if finished:
            self._stored, self._run = self._posterior, None
            if reason := unsettled_reason(self._stored):
                message = f"The fit has not settled: {reason}. Raise max_iter."
                warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _iterate(self, run: Run, watch: Watch, bar: Any, fitted: dict[str, Any]) -> bool:
        """Return whether the fit came to its end, and was not stopped by the callback."""
        last_saved, validation, threads = time.monotonic(), watch.validation, self._threads()
        if run.iteration:
            self.__dict__.update(fitted, _run=run, _stored=None)
        while run.iteration < run.method.max_iter:
            if validation and validation.has_stalled(run):
                break
            started = time.perf_counter()
            run.method.prepare()
            with uninterrupted():
                record = run.step(threads, waited=time.perf_counter() - started)
                self.__dict__.update(fitted, _run=run, _stored=None)
                if validation and (score := validation.check(run, threads)):
                    record["validation_perplexity"] = score
            bar.set_postfix_str(f"log likelihood {record['log_likelihood']:.3f}", refresh=False)
            bar.update()
            if watch.callback is not None and _asks_to_stop(watch.callback(self, record)):
                return False
            if time.monotonic() - last_saved >= watch.checkpoint_every:
                self._write_checkpoint(run, watch)
                last_saved = time.monotonic()
        return True

    def _write_checkpoint(self, run: Run, watch: Watch) -> None:
        if watch.checkpoint is not None and self._run is run:
            with uninterrupted():
                write_archive(watch.checkpoint, self._tree() | {"run": run.state()}, compress=False)
