"""The loop of a fit: progress, validation, callbacks, checkpoints and interruption."""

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

from dpfm._archive import write_archive
from dpfm._data.sources import Source
from dpfm._fit.checkpoint import resume, run_tree
from dpfm._fit.gibbs import LocalGibbs
from dpfm._fit.phases import burn_in
from dpfm._fit.run import Run
from dpfm._fit.stream import Stream
from dpfm._fit.svi import LocalSvi
from dpfm._native import thread_count
from dpfm._posterior import Posterior
from dpfm._settings import Settings
from dpfm._utils.checks import real_number
from dpfm._utils.files import PathLike, remove_leftovers, require_writable
from dpfm._utils.interrupts import on_termination, uninterrupted
from dpfm._utils.notes import note

_LEAST_GAIN = 1e-3  # in validation perplexity, relative

Callback = Callable[[Any, dict[str, float]], object]


class Model(Protocol):
    _fitted: Run | Posterior | None

    def save(self, path: PathLike) -> None: ...
    def _follow(self, run: Run) -> None: ...
    def _finish(self, run: Run) -> None: ...
    def _tree(self) -> dict[str, Any]: ...


@dataclass
class FitOptions:
    """The arguments of ``fit`` that concern the loop."""

    checkpoint: PathLike | None = None
    checkpoint_every: float = 300
    resume: bool = False
    callback: Callback | None = None
    start: Posterior | None = None
    validate: Callable[[Posterior], float] | None = None
    output: PathLike | None = None  # for the finished model
    keeps_checkpoint: bool = True  # once that is saved

    def __post_init__(self) -> None:
        real_number("checkpoint_every", self.checkpoint_every, 0, float("inf"))
        if self.checkpoint is not None:
            require_writable(self.checkpoint)
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be callable; got {self.callback!r}.")


def _new_run(settings: Settings, source: Source) -> Run:
    if not source.is_distributed:
        return (LocalGibbs if settings.inference == "gibbs" else LocalSvi)(settings, source)
    from dpfm._fit.dask.gibbs import ClusterGibbs
    from dpfm._fit.dask.svi import ClusterSvi

    return (ClusterGibbs if settings.inference == "gibbs" else ClusterSvi)(settings, source)


def train(model: Model, settings: Settings, source: Source, options: FitOptions) -> bool:
    """Return whether the fit came to its end. Its first iteration replaces the earlier fit."""
    run, path = _new_run(settings, source), options.checkpoint
    earlier = path if path is not None and Path(path).exists() else model._fitted
    if isinstance(earlier, Posterior | Stream):
        earlier = None
    if options.resume and earlier is not None:
        resume(run, earlier, thread_count(settings.n_jobs))
        model._follow(run)
    elif options.resume and path is None:
        raise ValueError("There is no interrupted fit to resume; pass its checkpoint.")
    else:
        is_rolling = bool(options.validate and settings.n_iter_no_change)
        run.begin(thread_count(settings.n_jobs), is_rolling, options.start)
    return drive(model, run, options)


def drive(model: Model, run: Run, options: FitOptions) -> bool:
    """Make the run's iterations, and return whether it came to its end."""
    settings, path = run.settings, options.checkpoint
    # tqdm takes None to mean "in terminals only". A bar for each batch of a stream is too many.
    hidden = isinstance(run, Stream) or None if settings.verbose == "auto" else not settings.verbose
    total, threads = max(run.max_iter, run.iteration), thread_count(settings.n_jobs)
    write_checkpoint = partial(_write_checkpoint, model, run, options)
    with on_termination(write_checkpoint) if path is not None else nullcontext():
        try:
            with tqdm(total=total, initial=run.iteration, unit=run.unit, disable=hidden) as bar:
                is_shown, finished = not bar.disable, _iterate(model, run, options, bar, threads)
                model._finish(run)
            if finished and is_shown and not isinstance(run, Stream):
                bar.write(run.posterior().describe_size(), sys.stderr)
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
    return finished


def _iterate(model: Model, run: Run, options: FitOptions, bar: Any, threads: int) -> bool:
    last_saved = time.monotonic()
    while run.iteration < run.max_iter and not (options.validate and _has_stalled(run)):
        started = time.perf_counter()
        run.prepare()
        with uninterrupted():
            record = run.step(threads, waited=time.perf_counter() - started)
            model._follow(run)
            if options.validate and run.iteration % run.settings.evaluate_every == 0:
                record["validation_perplexity"] = score = options.validate(run.posterior())
                run.history.validation.append([run.iteration, score])
        bar.set_postfix_str(f"log likelihood {record['log_likelihood']:.3f}", refresh=False)
        bar.total = run.max_iter  # it grows while the fit has not settled
        bar.update()
        answer = options.callback(model, record) if options.callback is not None else None
        if answer is True or answer is np.True_:
            return False
        if time.monotonic() - last_saved >= options.checkpoint_every:
            _write_checkpoint(model, run, options)
            last_saved = time.monotonic()
    return True


def _has_stalled(run: Run) -> bool:
    """Only scores after the burn-in count, since averaging over draws improves them again."""
    scores = [score for at, score in run.history.validation if at > burn_in(run.phases)]
    patience = run.settings.n_iter_no_change
    if patience is None or len(scores) <= patience:
        return False
    return min(scores[-patience:]) > (1 - _LEAST_GAIN) * min(scores[:-patience])


def _save(model: Model, options: FitOptions) -> None:
    """The model goes first: the closing checkpoint is larger, and could take the last room."""
    if options.output is None:
        return
    model.save(options.output)
    if options.checkpoint is not None and not options.keeps_checkpoint:
        path, options.checkpoint = Path(options.checkpoint), None
        path.unlink(missing_ok=True)
        remove_leftovers(path)


def _write_checkpoint(model: Model, run: Run, options: FitOptions) -> None:
    """A checkpoint is there to protect the fit, so its failure does not end it."""
    if options.checkpoint is None or model._fitted is not run:
        return
    with uninterrupted():
        try:
            tree = model._tree() | {"run": run_tree(run)}
            write_archive(options.checkpoint, tree, compress=False)
        except (OSError, MemoryError) as error:
            cause = getattr(error, "strerror", None) or str(error) or "There is not enough memory"
            note(f"The checkpoint {options.checkpoint} was not written: {cause.rstrip('.')}.")
