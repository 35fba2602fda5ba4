"""SVI one batch at a time. Each call goes on from the last stored draw."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dpfm._data.row_summary import RowSummary
from dpfm._fit.svi import SviChain, require_fixed_eta
from dpfm._history import History
from dpfm._model import Structure, chain_seeds
from dpfm._posterior import Posterior
from dpfm._timetable import Timetable
from dpfm._utils.limits import require_room_to_fit
from dpfm._utils.native import stream_key

_BURN_IN = 300


def blank_posterior(structure: Structure, seed: int, batch: csr_array, n_chains: int) -> Posterior:
    summary = RowSummary.of(batch)
    summary.require_tokens()
    require_fixed_eta(structure)
    require_room_to_fit(structure, n_chains, 0, 0)
    history = History.for_depth(structure.depth)
    return Posterior(
        structure, seed, [[]] * n_chains, history, 0, 0, _BURN_IN, 0, summary.length_quantiles()
    )


def update(
    posterior: Posterior, batch: csr_array, settings: dict[str, Any], n_rows: int, threads: int
) -> Posterior:
    """A new posterior, after one pass over ``batch`` as a sample of ``n_rows`` rows."""
    n_draws = int(settings["n_draws"])
    merge_until = _BURN_IN if settings["merge_duplicates"] else 0
    timetable = Timetable(
        100, merge_until, merge_every=20, burn_in=_BURN_IN, thinning=20, n_draws=n_draws
    )
    order = np.arange(batch.shape[0])
    if settings["shuffle"]:
        np.random.default_rng(stream_key(posterior.seed, "batch", posterior.n_iter)).shuffle(order)
    parts = np.array_split(order, -(-len(order) // int(settings["batch_size"])))

    started = time.perf_counter() - posterior.history.seconds()
    chains, lines = [], []
    for index, seed in enumerate(chain_seeds(posterior.seed, len(posterior.chains))):
        draws = posterior.chains[index]
        chain = SviChain(posterior.structure, settings, seed, n_rows)
        if draws:
            chain.start_from(draws[-1], posterior.n_rows, posterior.n_steps, threads)
        # The last draw is always the current state; it stays only if it was due to be kept.
        kept = list(draws if timetable.keeps(posterior.n_steps) else draws[:-1])
        if posterior.n_steps <= timetable.burn_in:
            kept.clear()
        for done, rows in enumerate(parts, start=1):
            line = chain.learn(batch[rows], posterior.n_steps + done, timetable, threads)
            lines.append([posterior.n_iter + done, index, time.perf_counter() - started, *line])
            if timetable.keeps(posterior.n_steps + done) or done == len(parts):
                kept = [*kept, chain.draw()][-n_draws:]
        chains.append(kept)
    return replace(
        posterior,
        chains=chains,
        history=posterior.history.extended(sorted(lines)),
        n_iter=posterior.n_iter + len(parts),
        n_steps=posterior.n_steps + len(parts),
        n_rows=n_rows,
    )
