"""How long each phase of a fit is."""

from typing import NamedTuple

from dpfm._fit.phases import Phase
from dpfm._settings import Settings
from dpfm._upgrade.checkpoints import phases_of


class Workload(NamedTuple):
    """What the lengths depend on, beside the settings."""

    method: str  # "gibbs", "svi", or "stream" for partial_fit
    most: int = 0  # iterations, unless the settings say
    pace: float = 1  # a multiple of the usual lengths


def plan(settings: Settings, work: Workload, is_rolling: bool = False) -> list[Phase]:
    burn_in, n_draws, merges = settings.burn_in, settings.n_draws, settings.merge_duplicates
    max_iter = settings.max_iter or max(work.most, 2 * (burn_in or 0))
    every, longest = 5 if work.method == "gibbs" else 20, 0
    if work.method == "stream":
        warm_up, regrouping, until, burn_in, thinning = 100, 180, 300, 300, 20
    elif work.method == "gibbs" and not (is_rolling or settings.max_iter or burn_in is not None):
        warm_up, regrouping, until, n = (5 * round(work.pace * n / 5) for n in (130, 155, 175, 90))
        burn_in, thinning, longest = until + 10, max(1, round(n / n_draws)), max_iter - n
    else:
        if burn_in is not None and burn_in >= max_iter:
            raise ValueError(f"burn_in ({burn_in}) must be less than max_iter ({max_iter}).")
        horizon = min(max_iter, max(1000, 2 * (burn_in or 0))) if is_rolling else max_iter
        burn_in = 2 * horizon // 5 if burn_in is None else burn_in
        thinning = max(1, (horizon - burn_in) // n_draws)
        burn_in = max(burn_in, horizon - thinning * n_draws)
        until = 9 * burn_in // 10 * merges
        if work.method == "gibbs":
            warm_up = min(300, 3 * burn_in // 5)
            at = (warm_up + until) / 2
        else:
            warm_up, until = min(burn_in // 4, 200), min(until, 720)
            at = 3 * until / 5
        regrouping = -int(-at // every) * every
    timetable = {"warm_up": max(1, warm_up), "regrouping": regrouping, "merge_every": every}
    timetable |= {"merge_until": until * merges, "burn_in": burn_in, "longest_burn_in": longest}
    timetable |= {"thinning": thinning, "n_draws": n_draws, "is_hot": work.method == "gibbs"}
    return [Phase(**own) for own in phases_of(timetable)]
