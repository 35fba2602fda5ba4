"""The loop around a run's iterations: progress, validation, callbacks, checkpoints and signals."""

import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from tqdm.auto import tqdm

from dpfm._fit.checkpoint import run_tree
from dpfm._fit.gibbs import LocalGibbs
from dpfm._fit.phases import burn_in
from dpfm._fit.run import Run
from dpfm._fit.svi import LocalSvi
from dpfm._model.native import thread_count
from dpfm._model.posterior import Posterior
from dpfm._rows.sources import Source
from dpfm._settings.checked import Settings
from dpfm._support.archive import write_archive
from dpfm._support.checks import real_number
from dpfm._support.files import PathLike, remove_leftovers, require_writable
from dpfm._support.interrupts import on_termination, uninterrupted
from dpfm._support.notes import note

_LEAST_GAIN = 1e-3  # in validation perplexity, relative

Callback = Callable[[Any, dict[str, float]], object]


class Model(Protocol):
    """What the loop asks of an estimator."""

    @property
    def _posterior(self) -> Posterior: ...
    def save(self, path: PathLike) -> None: ...
    def _follow(self, run: Run) -> None: ...
    def _follows(self, run: Run) -> bool: ...
    def _tree(self) -> dict[str, Any]: ...


@dataclass
class LoopOptions:
    """What is to happen around the iterations."""

    checkpoint: PathLike | None = None
    checkpoint_every: float = 300
    callback: Callback | None = None
    output: PathLike | None = None  # for the finished model
    keeps_checkpoint: bool = True  # once that is saved
    validate: Callable[[Posterior], float] | None = None
    finish: Callable[[Run], None] | None = None  # the last step, after the iterations
    verbose: bool | str = False

    def __post_init__(self) -> None:
        real_number("checkpoint_every", self.checkpoint_every, 0, float("inf"))
        if self.checkpoint is not None:
            require_writable(self.checkpoint)
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be callable; got {self.callback!r}.")


def new_run(settings: Settings, source: Source) -> Run:
    """The run of the chosen method, here or on the cluster that has the rows."""
    if not source.is_distributed:
        return (LocalGibbs if settings.inference == "gibbs" else LocalSvi)(settings, source)
    from dpfm._fit.dask.gibbs import ClusterGibbs
    from dpfm._fit.dask.svi import ClusterSvi

    return (ClusterGibbs if settings.inference == "gibbs" else ClusterSvi)(settings, source)


def progress_bar(verbose: bool | str, **arguments: Any) -> Any:
    """A bar that is shown if ``verbose`` is True, or if it is "auto" and there is a terminal."""
    return tqdm(disable=None if verbose == "auto" else not verbose, **arguments)


def drive(model: Model, run: Run, options: LoopOptions) -> bool:
    """Make the run's iterations, and return whether it came to its end.

    The first of them replaces what the model had learnt before.
    """
    write_checkpoint = partial(_write_checkpoint, model, run, options)
    with nullcontext() if options.checkpoint is None else on_termination(write_checkpoint):
        try:
            has_ended = _iterate_with_bar(model, run, options)
        except KeyboardInterrupt:
            write_checkpoint()
            raise
        finally:
            run.close()
        with uninterrupted():
            try:
                _save(model, options)
            finally:
                write_checkpoint()
    return has_ended


def _iterate_with_bar(model: Model, run: Run, options: LoopOptions) -> bool:
    total = max(run.max_iter, run.iteration)
    with progress_bar(options.verbose, total=total, initial=run.iteration, unit=run.unit) as bar:
        is_shown = not bar.disable
        has_ended = _iterate(model, run, options, bar)
        with uninterrupted():
            run.finish(thread_count(run.settings.n_jobs))
            model._follow(run)
        if options.finish is not None:
            options.finish(run)
    if has_ended and is_shown and run.work.sees_all_rows:
        bar.write(model._posterior.describe_size(), sys.stderr)
    return has_ended


def _iterate(model: Model, run: Run, options: LoopOptions, bar: Any) -> bool:
    threads = thread_count(run.settings.n_jobs)
    last_saved = time.monotonic()
    while run.iteration < run.max_iter and not (options.validate and _has_stalled(run)):
        started = time.perf_counter()
        run.prepare()
        with uninterrupted():
            record = run.step(threads, waited=time.perf_counter() - started)
            model._follow(run)
            if options.validate and run.iteration % run.settings.evaluate_every == 0:
                record["validation_perplexity"] = options.validate(model._posterior)
                run.history.validation.append([run.iteration, record["validation_perplexity"]])
        bar.set_postfix_str(f"log likelihood {record['log_likelihood']:.3f}", refresh=False)
        bar.total = run.max_iter  # it grows while the fit has not settled
        bar.update()
        if options.callback is not None and _is_stopped_by(options.callback, model, run, record):
            return False
        if time.monotonic() - last_saved >= options.checkpoint_every:
            _write_checkpoint(model, run, options)
            last_saved = time.monotonic()
    return True


def _is_stopped_by(callback: Callback, model: Model, run: Run, record: dict[str, float]) -> bool:
    answer = callback(model, record)
    if not model._follows(run):  # the next iteration would undo that
        raise RuntimeError(
            "The callback has fitted or updated the model that is being fitted. It may name, merge "
            "and drop topics; for anything else, let it work on copy.deepcopy(model)."
        )
    return answer is True or answer is np.True_


def _has_stalled(run: Run) -> bool:
    """Whether the validation scores have stopped gaining.

    Only those after the burn-in count, since averaging over draws improves them again.
    """
    first_counted = burn_in(run.phases) + 1
    scores = [score for iteration, score in run.history.validation if iteration >= first_counted]
    patience = run.settings.n_iter_no_change
    if patience is None or len(scores) <= patience:
        return False
    return min(scores[-patience:]) > (1 - _LEAST_GAIN) * min(scores[:-patience])


def _save(model: Model, options: LoopOptions) -> None:
    """Save the finished model. The closing checkpoint is larger, and could take the last room."""
    if options.output is None:
        return
    model.save(options.output)
    if options.checkpoint is not None and not options.keeps_checkpoint:
        path = Path(options.checkpoint)
        options.checkpoint = None
        path.unlink(missing_ok=True)
        remove_leftovers(path)


def _write_checkpoint(model: Model, run: Run, options: LoopOptions) -> None:
    """Write a checkpoint, if one is wanted. It is there to protect the fit, so it never ends it."""
    if options.checkpoint is None or not model._follows(run):
        return
    with uninterrupted():
        try:
            tree = model._tree() | {"run": run_tree(run)}
            write_archive(options.checkpoint, tree, compress=False)
        except (OSError, MemoryError) as error:
            cause = getattr(error, "strerror", None) or str(error) or "There is not enough memory"
            note(f"The checkpoint {options.checkpoint} was not written: {cause.rstrip('.')}.")
