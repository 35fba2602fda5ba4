"""Moving a first count of topics to the one that held-out groups of rows bear out."""

from collections.abc import Callable

import numpy as np

from dpfm._fit.held_out import HeldOutTest
from dpfm._support.arrays import Array

_STEP = 1.3  # from one number of topics that is tried to the next
_FINEST_STEP = 1.1  # to which the last step is narrowed
_MISSES = 2  # steps in a row that do not pay, after which the search ends


def best_size(test: HeldOutTest, first: int, fewest: int) -> int:
    """The number of free topics, from ``fewest`` up. The ``first`` stands unless it is overruled.

    A number is raised only for a clear gain, and lowered only if that costs next to nothing.
    """
    test.losses_with(first)  # whose fit gives the columns their weights
    lowered = _lowered(test, first, fewest)
    return lowered if lowered < first else _raised(test, first)


def _standard_error(values: Array) -> float:
    return float(values.std() / np.sqrt(len(values)))


def _gains_clearly(test: HeldOutTest, fewer: int, more: int) -> bool:
    """Whether the gain exceeds a standard error of the loss, and two of the gain itself."""
    gains = test.losses_with(fewer) - test.losses_with(more)
    return bool(gains.mean() > max(_standard_error(test.losses[more]), 2 * _standard_error(gains)))


def _gains_at_all(test: HeldOutTest, fewer: int, more: int) -> bool:
    """Whether the gain exceeds its own standard error, as even a rare topic's does."""
    gains = test.losses_with(fewer) - test.losses_with(more)
    return bool(gains.mean() > _standard_error(gains))


def _least_as_good(sizes: list[int], falls_short: Callable[[int], bool]) -> int:
    """The least of the ``sizes`` that does not fall short, with the step below it narrowed."""
    more = min(size for size in sizes if not falls_short(size))
    fewer = max((size for size in sizes if size < more), default=more)
    while more - fewer > 1 and more > _FINEST_STEP * fewer:
        middle = (fewer + more) // 2
        if falls_short(middle):
            fewer = middle
        else:
            more = middle
    return more


def _raised(test: HeldOutTest, first: int) -> int:
    """Step upward while that gains clearly, and take the least that does about as well."""
    sizes, best = [first], first
    while len(sizes) - sizes.index(best) <= _MISSES and sizes[-1] < test.most_free:
        sizes.append(min(test.most_free, max(sizes[-1] + 1, round(sizes[-1] * _STEP))))
        if _gains_clearly(test, best, sizes[-1]):
            best = sizes[-1]
    return _least_as_good(sizes, lambda size: _gains_clearly(test, size, best))


def _lowered(test: HeldOutTest, first: int, fewest: int) -> int:
    """Step downward while that loses little, and take the least that does as well as the best."""
    sizes, best = [first], first
    while sizes[-1] > fewest and not _gains_clearly(test, sizes[-1], best):
        sizes.append(max(fewest, min(sizes[-1] - 1, round(sizes[-1] / _STEP))))
        best = min(sizes, key=lambda size: test.losses_with(size).mean())
        if all(_gains_at_all(test, size, best) for size in sizes[-_MISSES:]):
            break
    if all(_gains_at_all(test, size, best) for size in sizes[1:]):
        return first
    return _least_as_good(sizes, lambda size: _gains_at_all(test, size, best))
