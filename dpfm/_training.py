"""The loop of a fit: progress, callbacks, checkpoints and interruption."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from tqdm.auto import tqdm

from dpfm._archive import PathLike, require_writable, write_archive
from dpfm._fitted import FittedModel
from dpfm._interrupts import uninterrupted
from dpfm._model import Structure
from dpfm._native import Array, stream_key
from dpfm._posterior import Posterior
from dpfm._resuming import Saved, identify, require_same_fit
from dpfm._run import Chain, Run
from dpfm._settings import real_number, resolve_seed
from dpfm._timetable import Timetable

Callback = Callable[[Any, dict[str, float]], object]


class Method(Protocol):
    """An inference method, bound to its data and settings."""

    structure: Structure
    max_iter: int
    fingerprint: str
    row_lengths: Array
    unit: str

    def timetable(self) -> Timetable: ...
    def chain(self, timetable: Timetable, seed: int) -> Chain: ...


@dataclass
class Watch:
    """The arguments of ``fit`` that concern the loop."""

    checkpoint: PathLike | None
    checkpoint_every: float
    resume: bool
    callback: Callback | None

    def __post_init__(self) -> None:
        real_number("checkpoint_every", self.checkpoint_every, 0, float("inf"))
        if self.checkpoint is not None:
            require_writable(self.checkpoint)
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be callable; got {self.callback!r}.")


def _asks_to_stop(answer: object) -> bool:
    return answer is True or answer is np.True_


class TrainableModel(FittedModel):
    random_state: Any
    verbose: bool | str
    _run: Run | None = None  # only during a fit, and after one that was cut short

    def __sklearn_is_fitted__(self) -> bool:
        return self._stored is not None or (self._run is not None and self._run.iteration > 0)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.pop("_run", None) and self.__sklearn_is_fitted__():
            state["_stored"] = self._posterior
        return state

    @property
    def _posterior(self) -> Posterior:
        if self._stored is None and self._run is not None and self._run.iteration:
            self._stored = self._run.posterior()
        return super()._posterior

    def _open_run(self, method: Method, watch: Watch) -> Run:
        """A new run, or the one to resume. The model is not changed yet."""
        identity = identify(self.get_params(), method.structure, method.fingerprint)
        saved = None
        if watch.resume and watch.checkpoint is not None and Path(watch.checkpoint).exists():
            saved = Saved.from_file(watch.checkpoint)
            require_same_fit(saved.state["identity"], identity, watch.checkpoint)
        elif watch.resume and self._run is not None:
            require_same_fit(self._run.identity, identity, "this model")
            return self._run
        elif watch.resume and watch.checkpoint is None:
            raise ValueError("There is no interrupted fit to resume; pass its checkpoint.")
        seed = saved.posterior.seed if saved else resolve_seed(self.random_state)
        timetable = saved.timetable if saved else method.timetable()
        chains = [method.chain(timetable, stream_key(seed, "chain", 0))]
        run = Run(method.structure, timetable, seed, chains, method.row_lengths, identity)
        if saved:
            saved.restore(run, self._threads())
        return run

    def _train(self, run: Run, method: Method, watch: Watch) -> None:
        self._run, self._stored = run, None
        hidden = None if self.verbose == "auto" else not self.verbose
        total = max(method.max_iter, run.iteration)
        try:
            with tqdm(total=total, initial=run.iteration, unit=method.unit, disable=hidden) as bar:
                self._iterate(run, method.max_iter, watch, bar)
        except KeyboardInterrupt:
            self._write_checkpoint(run, watch)
            raise
        self._write_checkpoint(run, watch)
        if run.iteration >= method.max_iter:
            self._stored, self._run = self._posterior, None

    def _iterate(self, run: Run, max_iter: int, watch: Watch, bar: Any) -> None:
        last_saved = time.monotonic()
        while run.iteration < max_iter:
            with uninterrupted():
                self._stored = None
                record = run.step(self._threads())
            bar.set_postfix_str(f"log likelihood {record['log_likelihood']:.3f}", refresh=False)
            bar.update()
            if watch.callback is not None and _asks_to_stop(watch.callback(self, record)):
                return
            if time.monotonic() - last_saved >= watch.checkpoint_every:
                self._write_checkpoint(run, watch)
                last_saved = time.monotonic()

    def _write_checkpoint(self, run: Run, watch: Watch) -> None:
        if watch.checkpoint is not None and run.iteration:
            with uninterrupted():
                write_archive(watch.checkpoint, self._tree() | {"run": run.state()}, compress=False)
