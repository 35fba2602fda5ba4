"""How long each phase of a fit is. Each way of fitting has a function for that."""

import math
from dataclasses import replace
from typing import NamedTuple, Self

from dpfm._fit.phases import Phase
from dpfm._settings.checked import Settings

_SHORTEST_ROLLING = 1000  # iterations over which a fit that may stop early spaces its draws
_USUAL_CHAINS = 3
_SETTLING, _SAMPLING = 5, 15  # sweeps of each of those chains
_LEAST_STORED = 0.8  # of the draws, on a large corpus, where each costs a dear sweep
_STREAM_BURN_IN, _STREAM_THINNING = 300, 20
_EDITED_PART, _LONGEST_EDITED = 0.9, 600  # of a given burn-in; the rest has exact steps only
_SWEEPS_BETWEEN_EDITS, _MINIBATCHES_BETWEEN_EDITS = 5, 20


class Workload(NamedTuple):
    """What a way of fitting has to do, beside what the settings say."""

    most_iterations: int = 0  # unless the settings say
    pace: float = 1  # a multiple of the usual lengths
    draws_counts: bool = False  # as Gibbs sampling does; SVI averages them
    sees_all_rows: bool = True


class Plan(NamedTuple):
    """The number of chains, and the phases that they all go through."""

    n_chains: int
    phases: list[Phase]

    def merging(self, layers: tuple[int, ...]) -> Self:
        """The same plan, with edits that merge the copies in these layers."""
        phases = [
            replace(phase, merged_layers=layers) if phase.edit_every else phase
            for phase in self.phases
        ]
        return self._replace(phases=phases)


def gibbs_plan(settings: Settings, work: Workload, may_stop_early: bool = False) -> Plan:
    """Unless lengths are given, plan a few short chains that go on until they have settled.

    Those predict better than one long chain, and tell which topics are stable.
    """
    if settings.max_iter or settings.burn_in is not None or may_stop_early:
        lengths = _given_lengths(settings, work.most_iterations, may_stop_early)
        return _plan_of_lengths(settings, *lengths, _SWEEPS_BETWEEN_EDITS)
    n_chains = settings.n_chains or _USUAL_CHAINS
    n_draws = settings.n_draws if settings.n_chains else math.ceil(settings.n_draws / n_chains)
    pace = max(1, _USUAL_CHAINS / n_chains) * work.pace
    settling = max(1, round(pace * _SETTLING))
    stored_part = min(1, max(work.pace, _LEAST_STORED))
    sampling = max(math.ceil(stored_part * n_draws), round(pace * _SAMPLING))
    first = Phase(
        "settle",
        settling,
        follows_start=True,
        edit_every=_SWEEPS_BETWEEN_EDITS if settings.merge_duplicates else 0,
        longest=max(settling, work.most_iterations - sampling),
    )
    return Plan(n_chains, [first, Phase("sample", sampling, n_draws=n_draws)])


def svi_plan(settings: Settings, work: Workload, may_stop_early: bool = False) -> Plan:
    lengths = _given_lengths(settings, work.most_iterations, may_stop_early)
    return _plan_of_lengths(settings, *lengths, _MINIBATCHES_BETWEEN_EDITS)


def stream_plan(settings: Settings) -> Plan:
    """Plan the steps of `partial_fit`. They have no end, so ``max_iter`` only sets their pace."""
    if settings.max_iter:
        return svi_plan(settings, Workload())
    burn_in = _STREAM_BURN_IN if settings.burn_in is None else settings.burn_in
    sampling = stream_sampling(settings).length
    return _plan_of_lengths(settings, burn_in, sampling, _MINIBATCHES_BETWEEN_EDITS)


def stream_sampling(settings: Settings) -> Phase:
    """The last phase of a stream whose length is not given."""
    return Phase("sample", _STREAM_THINNING * settings.n_draws, n_draws=settings.n_draws)


def _given_lengths(settings: Settings, usual_total: int, may_stop_early: bool) -> tuple[int, int]:
    """The lengths of the burn-in and of the sampling.

    A fit that may stop early starts to keep draws soon, and later drops the oldest.
    """
    burn_in = settings.burn_in
    total = settings.max_iter or max(usual_total, 2 * (burn_in or 0))
    if burn_in is not None and burn_in >= total:
        raise ValueError(f"burn_in ({burn_in}) must be less than max_iter ({total}).")
    if may_stop_early:
        total = min(total, max(_SHORTEST_ROLLING, 2 * (burn_in or 0)))
    if burn_in is None:
        burn_in = 2 * total // 5
    return burn_in, total - burn_in


def _plan_of_lengths(settings: Settings, burn_in: int, sampling: int, edit_every: int) -> Plan:
    edited = round(_EDITED_PART * min(burn_in, _LONGEST_EDITED))
    phases = [
        Phase("settle", edited, edit_every=edit_every if settings.merge_duplicates else 0),
        Phase("settle", burn_in - edited),
        Phase("sample", sampling, n_draws=settings.n_draws),
    ]
    first, *later = (phase for phase in phases if phase.length)
    return Plan(settings.n_chains or 1, [replace(first, follows_start=True), *later])
