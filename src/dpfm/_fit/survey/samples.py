"""The samples of its rows that a fit looks at before it starts."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from dpfm._data.distinct_rows import distinct_rows
from dpfm._data.sources import RowBatch, Source
from dpfm._native import row_hashes
from dpfm._utils.native import Array

# In non-zeros: the sample that a fit starts on, and the one that is tested.
_START_SAMPLE, TEST_SAMPLE = 2_000_000, 1_000_000
_MOST_START_ROWS = 100_000  # the start holds several tables of rows by topics


class Survey:
    """The samples. Each takes a pass over the source."""

    def __init__(self, source: Source, threads: int) -> None:
        self.source, self.threads = source, threads
        self.sample = source.spread(_START_SAMPLE).head(_MOST_START_ROWS)

    def _glance(self) -> Iterator[RowBatch]:
        """A row in another batch is another row, so rows come with their batches' marks."""
        parts = self.source.glance(TEST_SAMPLE)
        return parts if self.source.columns.batches is None else map(self.source.side.join, parts)

    @cached_property
    def distinct(self) -> csr_array:
        return distinct_rows((own.matrix for own in self._glance()), TEST_SAMPLE)

    @cached_property
    def numbers(self) -> Array:
        """Of the distinct rows, in the corpus."""
        wanted, numbers = row_hashes(self.distinct), dict[int, int]()
        for matrix, own in self._glance():
            is_wanted = np.isin(hashes := row_hashes(matrix), wanted)
            numbers.update(zip(hashes[is_wanted], own[is_wanted], strict=True))
        return np.array([numbers[key] for key in wanted])
