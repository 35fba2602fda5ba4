"""A fit as a list of phases. It comes after the survey, which takes no iterations.

start    finds a state to begin from, by sweeps that need not be exact
settle   makes exact steps, with edits of the factors between them
sample   makes exact steps, and stores draws
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Phase:
    kind: str
    length: int  # in iterations
    is_hot: bool = False  # whether a start blurs the topics
    edits: str = ""  # "topics", which ends by regrouping them; or "all", for every layer
    every: int = 1  # iterations between edits, counted back from the phase's end
    longest: int = 0  # if it goes on until the fit has settled
    n_draws: int = 0  # evenly spaced, with the last at the phase's end


class Place(NamedTuple):
    """An iteration, and where it falls in its phase. Both count from 1."""

    iteration: int
    phase: Phase
    done: int
    previous: Phase | None

    @property
    def left(self) -> int:
        return self.phase.length - self.done

    @property
    def restarts(self) -> bool:
        """Whether the rows have no upper layers yet, or those that a regrouping has replaced."""
        return self.done == 1 and (self.previous is None or self.previous.edits == "topics")

    @property
    def is_edited(self) -> bool:
        return bool(self.phase.edits) and self.left % self.phase.every == 0

    @property
    def is_kept(self) -> bool:
        n_draws, length = self.phase.n_draws, self.phase.length
        return self.done * n_draws // length > (self.done - 1) * n_draws // length


def locate(phases: Sequence[Phase], iteration: int) -> Place:
    """The last phase goes on at the same pace past its end, so a fit can always be extended."""
    done, previous = iteration, None
    for phase in phases[:-1]:
        if done <= phase.length:
            return Place(iteration, phase, done, previous)
        done, previous = done - phase.length, phase
    return Place(iteration, phases[-1], done, previous)


def burn_in(phases: Sequence[Phase]) -> int:
    return sum(phase.length for phase in phases[:-1])
