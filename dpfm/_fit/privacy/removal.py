"""Taking out of a state what single suppliers hold of its topics."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dpfm._model.curation import UserEdits
from dpfm._model.draws import Draw
from dpfm._model.state import State, empty_topics
from dpfm._model.structure import Structure, Sum
from dpfm._rows.rows import Rows


@dataclass
class Removal(ABC):
    structure: Structure
    held: dict[int, Rows]  # each topic's holder

    @abstractmethod
    def apply(self, state: State) -> None:
        """Change a state in place."""

    def applied(self, draws: Iterable[Draw], n_rows: int) -> list[Draw]:
        """Changed copies of the draws of a model of so many rows."""
        changed = []
        for draw in draws:
            state = draw.state(self.structure, n_rows)
            self.apply(state)
            changed.append(Draw.of(state, self.structure))
        return changed


@dataclass
class Emptying(Removal):
    """The removal of whole topics. One that has a name or an edit stays in the model, empty."""

    user_edits: UserEdits

    def apply(self, state: State) -> None:
        topics = list(self.held)
        empty_topics(state, topics)
        must_stay = self.user_edits.is_touched(0, self.structure.widths[0])
        must_stay[: len(self.structure.priors)] = True
        state.alive[0][topics] &= must_stay[topics]


@dataclass
class Subtraction(Removal):
    """The removal of the holders' counts alone, which leaves the topics to grow with later rows."""

    row_weight: float  # the most that one of their tokens has added to a count

    def apply(self, state: State) -> None:
        weights = self.row_weight * self.structure.input_weights()
        for topic, rows in self.held.items():
            counts = state.counts[0][:, topic]
            left = (counts - weights * rows.matrix.sum(axis=0)).clip(0)
            state.sums[0][Sum.ASSIGNED, topic] *= left.sum() / np.maximum(counts.sum(), 1e-30)
            counts[:] = left
