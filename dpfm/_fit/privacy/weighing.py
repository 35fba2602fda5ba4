"""Finding the suppliers that would swamp a topic, and are thinned to a usual length."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dpfm._fit.privacy.supplies import is_at_risk, longer_than, topic_counts
from dpfm._fit.start.weights import usual_length
from dpfm._model.draws import Draw
from dpfm._model.structure import Structure
from dpfm._rows.sources import Source
from dpfm._rows.suppliers import supplier_numbers, supplier_sums
from dpfm._rows.thinning import Thinning
from dpfm._support.arrays import Array

_MOST_SHARE = 0.4  # of a topic. It is under a half, since sampling moves the shares.


@dataclass
class Thinner:
    """It weighs long suppliers against the topics' sizes. Lengths are in the data's tokens."""

    structure: Structure
    topic_sizes: Array  # where no supplier counts for more than the usual length
    usual_length: float  # of a supplier
    usual_row_length: float
    by_text: bool
    may_gather_rows: bool = True  # many sweeps may move all of a long row to its largest topic

    @classmethod
    def for_further_rows(cls, structure: Structure, topic_sizes: Array, row_lengths: Array) -> Self:
        """The thinner of a fitted model, whose rows had these quantiles of length."""
        usual = usual_length(row_lengths)
        return cls(structure, topic_sizes, usual, usual, by_text=True)

    def thin(self, source: Source, draw: Callable[[], Draw], threads: int) -> None:
        """Mark those of a source's rows that have to be thinned.

        ``draw`` gives the topics. It is called only if some supplier is long enough.
        """
        thinning = self._thinning_of(source, draw, threads)
        source.annotations = replace(source.annotations, thinning=thinning)

    def _thinning_of(
        self, source: Source, draw: Callable[[], Draw], threads: int
    ) -> Thinning | None:
        structure, rows = self.structure, source.annotations.attach(source.longest_rows)
        topics = np.flatnonzero(is_at_risk(self.topic_sizes, structure))
        smallest = self.topic_sizes[topics].min(initial=np.inf)
        shortest = max(self.usual_length, _MOST_SHARE * smallest)
        suppliers = supplier_numbers(rows, self.by_text, source.copies)
        rows, suppliers = longer_than(rows, suppliers, shortest, structure)
        if not rows.size:
            return None
        lengths = rows.matrix[:, : structure.n_features].sum(axis=1)
        by_row = topic_counts(rows, draw(), structure, threads)[:, topics]
        if self.may_gather_rows:
            long_rows = np.flatnonzero(lengths > self.usual_row_length)
            by_row[long_rows, by_row[long_rows].argmax(axis=1)] = by_row[long_rows].sum(axis=1)
        usual_parts = self.usual_length / np.bincount(suppliers, lengths).clip(self.usual_length)
        supplies = supplier_sums(by_row, suppliers)
        is_thinned = _must_be_thinned(supplies, usual_parts, self.topic_sizes[topics])[suppliers]
        if not is_thinned.any():
            return None
        return Thinning(rows.numbers[is_thinned], usual_parts[suppliers[is_thinned]])


def _must_be_thinned(supplies: Array, usual_parts: Array, topic_sizes: Array) -> Array:
    """Whether each supplier has to be cut to its usual part. ``supplies`` is suppliers by topics.

    Thinning one leaves less room for the others, so the question is asked again.
    """
    is_whole = usual_parts < 1
    while True:
        surplus_parts = np.where(is_whole, 1 - usual_parts, 0)
        sizes = topic_sizes + np.einsum("n,nk->k", surplus_parts, supplies)
        swamps = is_whole & (supplies > _MOST_SHARE * sizes).any(axis=1)
        if not swamps.any():
            return ~is_whole & (usual_parts < 1)
        is_whole &= ~swamps
