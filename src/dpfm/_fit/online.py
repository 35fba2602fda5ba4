"""SVI one batch at a time. The chains stay between calls, and draws are made when asked for."""

import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from dpfm._counts import Counts
from dpfm._data.inputs import all_rows, named
from dpfm._data.sources import InMemory, RowBatch
from dpfm._draws import Draw
from dpfm._fit.likelihood import with_likelihood
from dpfm._fit.run import chain_seeds, require_room
from dpfm._fit.schedule import SamplingSchedule
from dpfm._fit.svi import MERGE_EVERY, SviChain
from dpfm._history import History
from dpfm._posterior import Posterior
from dpfm._settings import MAX_ROWS, Settings, resolve_seed
from dpfm._utils.checks import whole_number
from dpfm._utils.interrupts import uninterrupted
from dpfm._utils.native import Array, stream_key, thread_count

# The number of calls is not known, so these are fixed.
_WARM_UP, _UPPER_MERGES, _BURN_IN, _THINNING = 100, 180, 300, 20


def _schedule(settings: Settings) -> SamplingSchedule:
    merge_until, n_draws = _BURN_IN * settings.merge_duplicates, settings.n_draws
    return SamplingSchedule(
        _WARM_UP, merge_until, MERGE_EVERY, _BURN_IN, _THINNING, n_draws, regrouping=_UPPER_MERGES
    )


def _is_kept(step: int) -> bool:
    return step > _BURN_IN and (step - _BURN_IN) % _THINNING == 0


@dataclass(eq=False)
class OnlineFit:
    """What `partial_fit` goes on from."""

    kept: Posterior  # up to date, but that its draws lack the current state
    n_draws: int = 1
    chains: Sequence[SviChain] = ()
    # Until the first step, what the chains are to start from: exact states, or else draws.
    states: Sequence[dict[str, Any]] = ()
    starts: list[Draw] = field(default_factory=list)

    @classmethod
    def blank(cls, settings: Settings, source: InMemory) -> Self:
        structure = replace(settings, inference="svi").structure(
            source.columns.size, *source.side.blocks
        )
        require_room(structure, settings.n_chains)
        structure = with_likelihood(structure, source, thread_count(settings.n_jobs))
        history, lengths = History.for_depth(structure.depth), source.summary.length_quantiles()
        chains: list[list[Draw]] = [[]] * settings.n_chains
        seed, progress = resolve_seed(settings.random_state), (0, 0, _BURN_IN, 0)
        return cls(Posterior(structure, source.columns, seed, chains, history, *progress, lengths))

    @classmethod
    def after(cls, posterior: Posterior, states: Sequence[dict[str, Any]] = ()) -> Self:
        """Go on from any fit. Its last draw is its current state, and stays only if it was due."""
        step = posterior.n_steps
        end = None if _is_kept(step) else -1 if step > _BURN_IN else 0
        chains = [draws[:end] for draws in posterior.chains]
        kept = replace(posterior, chains=chains, history=deepcopy(posterior.history))
        starts = [draws[-1] for draws in posterior.chains]
        return cls(kept, len(posterior.chains[0]), states=states, starts=starts)

    def posterior(self) -> Posterior:
        chains = self.kept.chains
        if not _is_kept(self.kept.n_steps):
            current = [chain.draw() for chain in self.chains] or self.starts
            chains = [[*own, last] for own, last in zip(chains, current, strict=True)]
        chains = [own[-self.n_draws :] for own in chains]
        return replace(self.kept, chains=chains, history=deepcopy(self.kept.history))

    def saved_states(self) -> Sequence[dict[str, Any]]:
        """A draw leaves out the smallest counts, so it takes these to go on exactly."""
        states = [chain.state() | {"batch_size": chain.batch_size} for chain in self.chains]
        return deepcopy(states) or self.states

    def corpus_size(self, settings: Settings, given: int | None, batch_rows: int) -> int:
        if given is None:
            given = settings.total_samples or self.kept.n_rows + batch_rows
        return whole_number("total_samples", given, batch_rows, MAX_ROWS)

    def learn(
        self,
        source: InMemory,
        settings: Settings,
        n_rows: int,
        follow: Callable[[Self], None],
        watch: Callable[[Sequence[SviChain], Array], None] | None = None,
    ) -> None:
        """One pass over a sample of ``n_rows`` rows. Ctrl-C leaves the steps that were made.

        ``watch`` sees each minibatch's rows before the chains do, and ``follow`` comes after.
        """
        kept, threads = self.kept, thread_count(settings.n_jobs)
        order, started = np.arange(source.n_rows), time.perf_counter() - kept.history.seconds()
        if settings.shuffle:
            np.random.default_rng(stream_key(kept.seed, "batch", kept.n_iter)).shuffle(order)
        chains = self.chains or self._new_chains(settings, n_rows, threads)
        for chain in chains:
            chain.settings, chain.schedule = settings, _schedule(settings)
            chain.n_rows, chain.batch_size = n_rows, min(settings.batch_size, n_rows)
        for rows in np.array_split(order, -(-len(order) // settings.batch_size)):
            settings.step_size(kept.n_steps + 1)  # a bad one is refused before anything changes
            batch = source.side.join(RowBatch(source.matrix[rows], rows)).matrix
            with uninterrupted():
                if watch:
                    watch(chains, rows)
                lines = [chain.learn(batch, kept.n_steps + 1, threads) for chain in chains]
                self.chains, self.states, self.starts = chains, (), []
                self.n_draws, kept.n_rows, kept.columns = settings.n_draws, n_rows, source.columns
                kept.n_iter, kept.n_steps = kept.n_iter + 1, kept.n_steps + 1
                kept.history.add(kept.n_iter, time.perf_counter() - started, lines)
                if _is_kept(kept.n_steps):
                    pairs = zip(kept.chains, chains, strict=True)
                    kept.chains = [[*own, chain.draw()][-self.n_draws :] for own, chain in pairs]
                follow(self)

    def _new_chains(self, settings: Settings, n_rows: int, threads: int) -> list[SviChain]:
        kept, schedule = self.kept, _schedule(settings)
        seeds = chain_seeds(kept.seed, len(kept.chains))
        chains = [SviChain(kept.structure, schedule, seed, n_rows, settings) for seed in seeds]
        for at, (chain, draw) in enumerate(zip(chains, self.starts, strict=False)):
            if self.states:
                state = deepcopy(self.states[at])
                chain.eta = [stored.prior for stored in draw.loadings]
                chain.n_rows, chain.batch_size = kept.n_rows, state["batch_size"]
                chain.restore(state, kept.n_steps, threads)
            else:
                chain.start_from(draw, kept.n_rows, kept.n_steps, threads)
        return chains


class _Batch(InMemory):
    """Unlike a corpus, it may be all zeros; and its summary is of no use."""

    def __init__(self, counts: Counts) -> None:
        self.matrix, self.n_rows, self.n_entries = counts.matrix, len(counts), counts.matrix.nnz


def open_batch(fit: OnlineFit | None, X: Any, names: Any, groups: Any) -> InMemory:
    """The rows of one call, in the columns of the fit if there is one."""
    counts = all_rows(fit.kept.columns if fit else None, X)
    source = _Batch(counts) if fit else InMemory(counts)
    source.columns = named(fit.kept.columns if fit else source.columns, names, groups)
    kinds = np.asarray(source.columns.groups)
    if fit and not np.array_equal(kinds, np.asarray(fit.kept.columns.groups)):
        raise ValueError("feature_groups differ from the fitted model's. Start a new one.")
    return source
