"""Which iterations warm up, merge copies, and are kept as draws."""

from dataclasses import dataclass, replace
from typing import Self

from dpfm._settings import Settings


@dataclass(frozen=True)
class SamplingSchedule:
    """It does not follow a later max_iter, so resuming with a larger one only adds draws."""

    warm_up: int  # the first iterations, which are ungated
    merge_until: int
    merge_every: int
    burn_in: int
    thinning: int
    n_draws: int
    merge_after: int = 0  # factors start out alike, and need time to part
    regrouping: int = 0  # the merge at which the upper layers start afresh
    is_hot: bool = False  # whether the warm-up starts with blurred topics
    longest_burn_in: int = 0  # if it goes on until the fit has settled

    @classmethod
    def spread(cls, max_iter: int, settings: Settings, merge_every: int, rolling: bool) -> Self:
        """Space the draws evenly after the burn-in, with the last at ``max_iter``.

        A fit that may stop early is ``rolling``: it starts to keep draws soon, and drops old ones.
        """
        burn_in, n_draws = settings.burn_in, settings.n_draws
        if burn_in is not None and burn_in >= max_iter:
            raise ValueError(f"burn_in ({burn_in}) must be less than max_iter ({max_iter}).")
        horizon = min(max_iter, max(1000, 2 * (burn_in or 0))) if rolling else max_iter
        if burn_in is None:
            burn_in = 2 * horizon // 5
        thinning = max(1, (horizon - burn_in) // n_draws)
        burn_in = max(burn_in, horizon - thinning * n_draws)
        merge_until = 9 * burn_in // 10 if settings.merge_duplicates else 0
        return cls(1, merge_until, merge_every, burn_in, thinning, n_draws)

    def staged(self, warm_up: int, merge_after: int, regrouping: float) -> Self:
        """The regrouping is put off to the next merge."""
        at = -int(-regrouping // self.merge_every) * self.merge_every
        return replace(self, warm_up=max(1, warm_up), merge_after=merge_after, regrouping=at)

    def prolonged(self, iterations: int) -> Self:
        """What it said of the iterations up to ``merge_until`` stays true."""
        more = min(iterations, self.longest_burn_in - self.burn_in)
        merge_until = self.merge_until and self.merge_until + more
        return replace(self, merge_until=merge_until, burn_in=self.burn_in + more)

    @property
    def last_draw(self) -> int:
        return self.burn_in + self.thinning * self.n_draws

    def warms(self, iteration: int) -> bool:
        return iteration <= self.warm_up

    def heat(self, iteration: int) -> float:
        """It falls from 1 to 0 in the warm-up."""
        return max(0, 1 - iteration / self.warm_up) if self.is_hot else 0

    def merges(self, iteration: int) -> bool:
        first = max(self.warm_up, self.merge_after)
        return first < iteration <= self.merge_until and iteration % self.merge_every == 0

    def keeps(self, iteration: int) -> bool:
        return iteration > self.burn_in and (iteration - self.burn_in) % self.thinning == 0
