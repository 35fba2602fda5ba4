"""Which iterations warm up, merge copies, and are kept as draws."""

from dataclasses import dataclass
from typing import Self

from dpfm._settings import Settings


@dataclass(frozen=True)
class SamplingSchedule:
    """Fixed when a fit starts, so that resuming with a larger max_iter only adds draws."""

    warm_up: int  # the first iterations, which are ungated
    merge_until: int
    merge_every: int
    burn_in: int
    thinning: int
    n_draws: int

    @classmethod
    def spread(
        cls, max_iter: int, settings: Settings, warm_up: int, merge_every: int, rolling: bool
    ) -> Self:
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
        warm_up = max(1, min(warm_up, burn_in // 4))
        merge_until = 9 * burn_in // 10 if settings.merge_duplicates else 0
        return cls(warm_up, merge_until, merge_every, burn_in, thinning, n_draws)

    def warms(self, iteration: int) -> bool:
        return iteration <= self.warm_up

    def merges(self, iteration: int) -> bool:
        """Not at once: factors start out alike, and need time to part."""
        first = max(self.warm_up, self.merge_until // 4)
        return first < iteration <= self.merge_until and iteration % self.merge_every == 0

    @property
    def regrouping(self) -> int:
        """The merge by which the topics are settled, and at which the upper layers start afresh."""
        return -(-3 * self.merge_until // (5 * self.merge_every)) * self.merge_every

    def keeps(self, iteration: int) -> bool:
        return iteration > self.burn_in and (iteration - self.burn_in) % self.thinning == 0
