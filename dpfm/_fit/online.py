"""SVI one batch at a time. Each call goes on from the last stored draw."""

import time
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dpfm._data.inputs import all_rows, named
from dpfm._data.sources import InMemory
from dpfm._draws import Draw
from dpfm._fit.likelihood import with_likelihood
from dpfm._fit.run import chain_seeds, require_room
from dpfm._fit.schedule import SamplingSchedule
from dpfm._fit.svi import MERGE_EVERY, SviChain
from dpfm._history import History
from dpfm._posterior import Posterior
from dpfm._settings import MAX_ROWS, Settings, resolve_seed
from dpfm._utils.checks import whole_number
from dpfm._utils.native import stream_key, thread_count

# The number of calls is not known, so these are fixed.
_WARM_UP, _BURN_IN, _THINNING = 100, 300, 20


def _blank_posterior(settings: Settings, source: InMemory) -> Posterior:
    structure, seed = settings.structure(source.columns.size), resolve_seed(settings.random_state)
    require_room(structure, settings.n_chains)
    structure = with_likelihood(structure, source, thread_count(settings.n_jobs))
    history, lengths = History.for_depth(structure.depth), source.summary.length_quantiles()
    chains: list[list[Draw]] = [[]] * settings.n_chains
    return Posterior(structure, source.columns, seed, chains, history, 0, 0, _BURN_IN, 0, lengths)


def update(
    earlier: Posterior | None, settings: Settings, X: Any, names: Any, n_rows: int | None
) -> Posterior:
    """A new posterior, after one pass over ``X`` as a sample of ``n_rows`` rows."""
    counts = all_rows(earlier.columns if earlier else None, X)
    posterior = earlier or _blank_posterior(settings, InMemory(counts))
    if n_rows is None:
        n_rows = settings.total_samples or posterior.n_rows + len(counts)
    n_rows = whole_number("total_samples", n_rows, len(counts), MAX_ROWS)
    posterior = replace(posterior, columns=named(posterior.columns, names))
    return _one_pass(posterior, counts.matrix, settings, n_rows)


def _one_pass(posterior: Posterior, batch: csr_array, settings: Settings, n_rows: int) -> Posterior:
    merge_until, n_draws = _BURN_IN * settings.merge_duplicates, settings.n_draws
    schedule = SamplingSchedule(_WARM_UP, merge_until, MERGE_EVERY, _BURN_IN, _THINNING, n_draws)
    order, threads = np.arange(batch.shape[0]), thread_count(settings.n_jobs)
    if settings.shuffle:
        np.random.default_rng(stream_key(posterior.seed, "batch", posterior.n_iter)).shuffle(order)
    parts = np.array_split(order, -(-len(order) // settings.batch_size))

    history, n_iter, step = deepcopy(posterior.history), posterior.n_iter, posterior.n_steps
    started, seeds = (
        time.perf_counter() - history.seconds(),
        chain_seeds(posterior.seed, len(posterior.chains)),
    )
    chains = [SviChain(posterior.structure, schedule, seed, n_rows, settings) for seed in seeds]
    for chain, draws in zip(chains, posterior.chains, strict=True):
        if draws:
            chain.start_from(draws[-1], posterior.n_rows, step, threads)
    # The last draw is always the current state; it stays only if it was due to be kept.
    end = None if schedule.keeps(step) else -1 if step > _BURN_IN else 0
    kept = [draws[:end] for draws in posterior.chains]
    for rows in parts:
        n_iter, step = n_iter + 1, step + 1
        lines = [chain.learn(batch[rows], step, threads) for chain in chains]
        history.add(n_iter, time.perf_counter() - started, lines)
        if schedule.keeps(step) or rows is parts[-1]:
            kept = [
                [*own, chain.draw()][-n_draws:] for own, chain in zip(kept, chains, strict=True)
            ]
    return replace(
        posterior, chains=kept, history=history, n_iter=n_iter, n_steps=step, n_rows=n_rows
    )
