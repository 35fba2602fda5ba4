"""The last step of a fit: finding the topics of which one supplier has given most."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from dpfm._fit.privacy.supplies import is_at_risk, longer_than, topic_counts
from dpfm._model.draws import Draw
from dpfm._model.structure import Structure, Sum
from dpfm._rows.rows import Rows
from dpfm._rows.suppliers import supplier_numbers, supplier_sums


@dataclass
class Guard:
    """The examiner of one model's chains, by the longest of the rows that they have just seen."""

    structure: Structure
    rows: Rows
    n_rows: int  # of the model's whole corpus
    by_text: bool
    copies: pd.Series | None
    threads: int
    row_weight: float = 1  # the most that one of their tokens adds to a stored count

    def without(self, holders: Iterable[Rows]) -> Self:
        """The examiner of the other rows."""
        numbers = np.concatenate([holder.numbers for holder in holders])
        return replace(self, rows=self.rows[~np.isin(self.rows.numbers, numbers)])

    def held_topics(self, draws: Sequence[Draw]) -> dict[int, Rows]:
        """The topics that one supplier holds most of in these draws, each with its rows."""
        mean_counts = np.mean([draw.row_means[0][Sum.ASSIGNED] for draw in draws], axis=0)
        sizes = mean_counts * self.n_rows / self.row_weight
        may_show = is_at_risk(sizes, self.structure)
        shortest = sizes[may_show].min(initial=np.inf) / 2
        suppliers = supplier_numbers(self.rows, self.by_text, self.copies)
        rows, suppliers = longer_than(self.rows, suppliers, shortest, self.structure)
        if not rows.size:
            return {}
        by_row = topic_counts(rows, Draw.average(draws), self.structure, self.threads)
        supplies = supplier_sums(by_row, suppliers)
        is_held = may_show & (2 * supplies.max(axis=0) > np.maximum(sizes, supplies.sum(axis=0)))
        if is_held.sum() == may_show.sum() and not self.structure.n_frozen:
            is_held[sizes.argmax()] = False  # a model needs a topic
        holders = supplies.argmax(axis=0)
        return {int(topic): rows[suppliers == holders[topic]] for topic in np.flatnonzero(is_held)}
