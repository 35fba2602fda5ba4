"""The samples of its rows that a fit looks at before it starts."""

from dataclasses import replace
from functools import cached_property

from scipy.sparse import csr_array

from dpfm._fit.start.levels import marginal_multipliers
from dpfm._model.structure import Structure
from dpfm._rows.distinct_rows import distinct_rows
from dpfm._rows.rows import Rows
from dpfm._rows.sources import Source

TEST_SAMPLE = 1_000_000  # non-zeros


class Survey:
    """Two samples of a source, each of which takes a pass. They have only the data's columns."""

    def __init__(self, source: Source, threads: int) -> None:
        self.source = source
        self.threads = threads
        self._without_tokens = replace(
            source.annotations, embeddings=None, labels=None, thinning=None
        )
        self.sample = self._without_tokens.attach(source.sample)

    @cached_property
    def distinct(self) -> Rows:
        """A sample without copies, which does not depend on the rows' order."""
        parts = self.source.parts_to_sample(TEST_SAMPLE)
        return distinct_rows(map(self._without_tokens.attach, parts), TEST_SAMPLE)

    def levelled(self, rows: Rows, structure: Structure) -> csr_array:
        """The rows' counts, less each batch's overall departure from the others."""
        if rows.batches is None:
            return rows.matrix
        multipliers = marginal_multipliers(rows, structure, self.threads)
        return replace(rows, multipliers=multipliers).levelled()
