"""How long each phase of a fit is, for Gibbs sampling, SVI and `partial_fit` alike."""

import math
from dataclasses import replace
from typing import NamedTuple

from dpfm._fit.phases import Phase
from dpfm._settings import Settings

_SHORTEST_ROLLING = 1000  # iterations over which a fit that may stop early spaces its draws
_USUAL_CHAINS = 3
_SETTLING, _SAMPLING = 5, 15  # sweeps of each of those chains
_LEAST_STORED = 0.8  # of the draws, on a large corpus, where each costs a dear sweep
_STREAM_BURN_IN, _STREAM_THINNING = 300, 20
_EDITED_PART, _LONGEST_EDITED = 0.9, 600  # of a given burn-in; the rest has exact steps only
_EDIT_EVERY = {"gibbs": 5, "svi": 20, "stream": 20}  # iterations


class Workload(NamedTuple):
    """What the lengths depend on, beside the settings."""

    method: str  # "gibbs", "svi", or "stream" for partial_fit
    most: int = 0  # iterations, unless the settings say
    pace: float = 1  # a multiple of the usual lengths


class Plan(NamedTuple):
    n_chains: int
    phases: list[Phase]


def n_chains(settings: Settings, stops_by_itself: bool = False) -> int:
    """A few short chains predict better than one long one, and tell which topics are stable."""
    return settings.n_chains or (_USUAL_CHAINS if stops_by_itself else 1)


def _given_lengths(settings: Settings, work: Workload, is_rolling: bool) -> tuple[int, int]:
    """Of the burn-in and of the sampling."""
    burn_in, total = settings.burn_in, settings.max_iter
    if total is None and work.method == "stream":
        return _STREAM_BURN_IN if burn_in is None else burn_in, _STREAM_THINNING * settings.n_draws
    total = total or max(work.most, 2 * (burn_in or 0))
    if burn_in is not None and burn_in >= total:
        raise ValueError(f"burn_in ({burn_in}) must be less than max_iter ({total}).")
    if is_rolling:
        total = min(total, max(_SHORTEST_ROLLING, 2 * (burn_in or 0)))
    burn_in = 2 * total // 5 if burn_in is None else burn_in
    return burn_in, total - burn_in


def plan(
    settings: Settings,
    work: Workload,
    is_rolling: bool = False,
    merged_layers: tuple[int, ...] = (),
) -> Plan:
    """The phases of a fit, which merges copies in the ``merged_layers`` while it settles.

    One that may stop early ``is_rolling``: it starts to keep draws soon, and drops the oldest.
    """
    has_lengths = bool(settings.max_iter) or settings.burn_in is not None or is_rolling
    stops_by_itself = work.method == "gibbs" and not has_lengths
    size = n_chains(settings, stops_by_itself)
    n_draws = settings.n_draws if settings.n_chains else -(-settings.n_draws // size)
    if stops_by_itself:
        pace = max(1, _USUAL_CHAINS / size) * work.pace
        burn_in = edited = max(1, round(pace * _SETTLING))
        stored_part = min(1, max(work.pace, _LEAST_STORED))
        sampling = max(math.ceil(stored_part * n_draws), round(pace * _SAMPLING))
        longest = max(burn_in, work.most - sampling)
    else:
        burn_in, sampling = _given_lengths(settings, work, is_rolling)
        edited, longest = round(_EDITED_PART * min(burn_in, _LONGEST_EDITED)), 0
    every = _EDIT_EVERY[work.method] if settings.merge_duplicates else 0
    phases = [
        Phase("settle", edited, edit_every=every, merged_layers=merged_layers, longest=longest),
        Phase("settle", burn_in - edited),
        Phase("sample", sampling, n_draws=n_draws),
    ]
    first, *later = (phase for phase in phases if phase.length)
    return Plan(size, [replace(first, follows_start=True), *later])
