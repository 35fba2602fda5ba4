"""How long each phase of a fit is, for Gibbs sampling, SVI and `partial_fit` alike."""

from typing import NamedTuple

from dpfm._fit.phases import Phase
from dpfm._settings import Settings

_SHORTEST_ROLLING = 1000  # iterations over which a fit that may stop early spaces its draws


class Workload(NamedTuple):
    """What the lengths depend on, beside the settings."""

    method: str  # "gibbs", "svi", or "stream" for partial_fit
    most: int = 0  # iterations, unless the settings say
    pace: float = 1  # a multiple of the usual lengths


class _Stages(NamedTuple):
    """Where the start, the topics' edits and all edits end, as shares of the burn-in."""

    ends: tuple[float, float, float]
    longest: int  # of a longer burn-in, the rest has exact steps only
    every: int  # iterations between edits


_GIBBS = _Stages((0.7, 0.84, 0.95), 430, 5)
_SVI = _Stages((0.25, 0.55, 0.9), 800, 20)
_GIBBS_BURN_IN, _GIBBS_SAMPLING = 185, 90
_STREAM_BURN_IN, _STREAM_THINNING = 300, 20


def _lengths(settings: Settings, work: Workload, is_rolling: bool) -> tuple[int, int, int]:
    """Of the burn-in and of the sampling; and the iterations that the burn-in may add."""
    burn_in, total, n_draws = settings.burn_in, settings.max_iter, settings.n_draws
    if total is None and work.method == "stream":
        return _STREAM_BURN_IN if burn_in is None else burn_in, _STREAM_THINNING * n_draws, 0
    if total is None and burn_in is None and work.method == "gibbs" and not is_rolling:
        burn_in = round(work.pace * _GIBBS_BURN_IN)
        sampling = max(n_draws, round(work.pace * _GIBBS_SAMPLING))
        return burn_in, sampling, max(0, work.most - burn_in - sampling)
    total = total or max(work.most, 2 * (burn_in or 0))
    if burn_in is not None and burn_in >= total:
        raise ValueError(f"burn_in ({burn_in}) must be less than max_iter ({total}).")
    if is_rolling:
        total = min(total, max(_SHORTEST_ROLLING, 2 * (burn_in or 0)))
    burn_in = 2 * total // 5 if burn_in is None else burn_in
    return burn_in, total - burn_in, 0


def plan(
    settings: Settings, work: Workload, is_rolling: bool = False, is_started: bool = False
) -> list[Phase]:
    """The phases of a fit.

    One that may stop early ``is_rolling``: it starts to keep draws soon, and drops the oldest.
    One that ``is_started`` from a model's state needs no start, and keeps its meta-topics.
    """
    burn_in, sampling, spare = _lengths(settings, work, is_rolling)
    stages, merges = _GIBBS if work.method == "gibbs" else _SVI, settings.merge_duplicates
    scale = burn_in if spare else min(burn_in, stages.longest)
    start, regrouping, edited = (round(share * scale) for share in stages.ends)
    start = min(start, max(0, regrouping - merges))  # even the shortest burn-in regroups
    if is_started:
        start = regrouping = 0
    every, last = stages.every, edited - regrouping
    phases = [
        Phase("start", start, is_hot=work.method == "gibbs"),
        Phase("settle", regrouping - start, edits="topics" * merges, every=every),
        Phase("settle", last, edits="all" * merges, every=every, longest=spare and last + spare),
        Phase("settle", burn_in - edited),
        Phase("sample", sampling, n_draws=settings.n_draws),
    ]
    return [phase for phase in phases if phase.length]
