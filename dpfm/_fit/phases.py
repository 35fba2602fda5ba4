"""A fit as a list of phases. It comes after the survey and the start, which take no iterations.

settle   makes exact steps, and may edit the factors between them
sample   makes exact steps, and stores draws
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Phase:
    kind: str
    length: int  # in iterations
    follows_start: bool = False  # whether its first iteration gives the rows their first state
    edit_every: int = 0  # iterations between edits, counted back from the phase's end; 0 for none
    merged_layers: tuple[int, ...] = ()  # those in which an edit merges copies
    longest: int = 0  # if it goes on until the fit has settled
    n_draws: int = 0  # evenly spaced, with the last at the phase's end


class Place(NamedTuple):
    """An iteration, and where it falls in its phase. Both count from 1."""

    iteration: int
    phase: Phase
    done: int

    @property
    def left(self) -> int:
        return self.phase.length - self.done

    @property
    def follows_start(self) -> bool:
        return self.phase.follows_start and self.done == 1

    @property
    def is_edited(self) -> bool:
        return self.phase.edit_every > 0 and self.left % self.phase.edit_every == 0

    @property
    def is_kept(self) -> bool:
        n_draws, length = self.phase.n_draws, self.phase.length
        return self.done * n_draws // length > (self.done - 1) * n_draws // length


def locate(phases: Sequence[Phase], iteration: int) -> Place:
    """The last phase goes on at the same pace past its end, so a fit can always be extended."""
    done = iteration
    for phase in phases[:-1]:
        if done <= phase.length:
            return Place(iteration, phase, done)
        done -= phase.length
    return Place(iteration, phases[-1], done)


def burn_in(phases: Sequence[Phase]) -> int:
    return sum(phase.length for phase in phases[:-1])
