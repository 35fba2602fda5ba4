"""How long each phase of a fit is, for Gibbs sampling, SVI and `partial_fit` alike."""

from typing import NamedTuple

import numpy as np

from dpfm._fit.phases import Phase
from dpfm._settings import Settings

_SHORTEST_ROLLING = 1000  # iterations over which a fit that may stop early spaces its draws
_USUAL_CHAINS = 3
_START, _SETTLING, _SAMPLING = 60, 30, 20  # sweeps of each of those chains
_STREAM_BURN_IN, _STREAM_THINNING = 300, 20
_FIRST_STAGE = 0.5  # of a start's sweeps, on the smallest sample


class Workload(NamedTuple):
    """What the lengths depend on, beside the settings."""

    method: str  # "gibbs", "svi", or "stream" for partial_fit
    most: int = 0  # iterations, unless the settings say
    pace: float = 1  # a multiple of the usual lengths
    deepness: float = 0  # the part of the start that EM makes
    sizes: tuple[int, ...] = ()  # the rows of each sample that the start is made on, in turn


class Plan(NamedTuple):
    n_chains: int
    stages: list[tuple[int, Phase]]  # of the start on samples: a number of rows, and its phase
    phases: list[Phase]


class _Edits(NamedTuple):
    """Where the start, the topics' edits and all edits end, as shares of the burn-in."""

    ends: tuple[float, float, float]
    longest: int  # of a longer burn-in, the rest has exact steps only
    every: int  # iterations between edits


_EDITS = {
    "gibbs": _Edits((0.7, 0.84, 0.95), 430, 5),
    "svi": _Edits((0, 0.4, 0.9), 600, 20),
    "stream": _Edits((0.25, 0.55, 0.9), 800, 20),
}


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


def _stages(work: Workload, n_sweeps: float, ends_on_all: bool) -> list[tuple[int, Phase]]:
    """The heat falls evenly as the sample grows. All rows, as a last stage, have a size of 0."""
    sizes, heat = [*work.sizes, *[0] * ends_on_all], 1 - work.deepness
    later = 0.55 ** np.arange(len(sizes) - 1)
    parts = np.append(_FIRST_STAGE, (1 - _FIRST_STAGE) * later / later.sum())
    heats = heat * (1 - np.append(0, parts.cumsum()) / parts.cumsum()[-1])
    lengths = np.ceil(n_sweeps * -np.diff(heats)).clip(1).astype(int).tolist()
    return [
        (size, Phase("start", lengths[at], (float(heats[at]), float(heats[at + 1]))))
        for at, size in enumerate(sizes)
    ]


def plan(
    settings: Settings, work: Workload, is_rolling: bool = False, is_started: bool = False
) -> Plan:
    """The phases of a fit.

    One that may stop early ``is_rolling``: it starts to keep draws soon, and drops the oldest.
    One that ``is_started`` from a model's state needs no start, and keeps its meta-topics.
    """
    is_gibbs, edits, merges = work.method == "gibbs", _EDITS[work.method], settings.merge_duplicates
    stops_by_itself = (
        is_gibbs and not (settings.max_iter or is_rolling) and settings.burn_in is None
    )
    size = n_chains(settings, stops_by_itself)
    n_draws = settings.n_draws if settings.n_chains else -(-settings.n_draws // size)
    if stops_by_itself:
        share = max(1, _USUAL_CHAINS / size)
        # Exact sweeps hardly move long rows, which EM has brought to their place.
        pace = share * work.pace * (1 - 0.7 * work.deepness)
        n_sweeps = _START * np.sqrt(work.pace * share)
        settling = max(6, round(pace * _SETTLING))
        sampling = max(n_draws, round(pace * _SAMPLING))
    else:
        burn_in, sampling = _given_lengths(settings, work, is_rolling)
        scale = min(burn_in, edits.longest)
        n_sweeps = edits.ends[0] * scale if work.method != "svi" else min(scale, 2 * _START)
    stages = [] if is_started or not n_sweeps else _stages(work, n_sweeps, work.method != "svi")
    start = stages.pop()[1] if stages and work.method != "svi" else Phase("start", 0)
    if stops_by_itself:
        regrouping, last, rest = 2 * settling // 5, settling - 2 * settling // 5, 0
    else:
        regrouping = max(round((edits.ends[1] - edits.ends[0]) * scale), min(merges, burn_in))
        length = min(start.length, burn_in - regrouping)
        start = Phase("start", length, start.heat if is_gibbs else (0, 0))
        last = min(round((edits.ends[2] - edits.ends[1]) * scale), burn_in - length - regrouping)
        rest = burn_in - length - regrouping - last
    if is_started:
        regrouping, last = 0, regrouping + last
    longest = max(last, work.most - start.length - regrouping - sampling) * stops_by_itself
    phases = [
        start,
        Phase("settle", regrouping, edits="topics" * merges, every=edits.every),
        Phase("settle", last, edits="all" * merges, every=edits.every, longest=longest),
        Phase("settle", rest),
        Phase("sample", sampling, n_draws=n_draws),
    ]
    return Plan(size, stages, [phase for phase in phases if phase.length])
