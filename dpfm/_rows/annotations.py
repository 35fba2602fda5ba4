"""What is known of each row of a corpus, beside its counts. The counts may be on disk meanwhile."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._model.structure import Block
from dpfm._rows.batches import RowBatches
from dpfm._rows.rows import Rows
from dpfm._rows.thinning import Thinning
from dpfm._support.arrays import Array


@dataclass(frozen=True, eq=False)
class BlockTokens:
    """Each row's tokens in a further block of layer 0's inputs."""

    block: Block
    tokens: csr_array
    digest: str  # tells them from other tokens, in a checkpoint

    def of_rows(self, numbers: Array) -> csr_array:
        """The tokens that the topics are shown of these rows."""
        return self.tokens[numbers]

    @property
    def n_shown(self) -> int:
        """The number of tokens that the topics are shown."""
        return self.tokens.nnz


@dataclass(frozen=True, eq=False)
class Labels(BlockTokens):
    """The rows' labels, as a token for the class."""

    codes: Array  # each row's place among the classes, or -1
    withheld: Array  # the rows whose labels the topics are not shown

    def of_rows(self, numbers: Array) -> csr_array:
        if numbers.max(initial=0) >= len(self.codes):
            raise ValueError(f"y has {len(self.codes):,} labels, but X has more rows.")
        is_shown = ~np.isin(numbers, self.withheld)
        tokens = csr_array(self.tokens[numbers] * is_shown[:, None])
        tokens.eliminate_zeros()
        return tokens

    @property
    def n_shown(self) -> int:
        return self.tokens.nnz - len(self.withheld)


@dataclass(frozen=True, eq=False)
class Annotations:
    """Any of these may be known, and none rules out another."""

    embeddings: BlockTokens | None = None  # a token for each of a row's nearest centres
    labels: Labels | None = None
    batches: RowBatches | None = None
    texts: Array | None = None  # the number of the text that each row is a passage of
    thinning: Thinning | None = None  # once a fit has found rows that would swamp a topic

    @property
    def further_tokens(self) -> list[BlockTokens]:
        """The tokens of each further block, in the order of the blocks."""
        return [tokens for tokens in (self.embeddings, self.labels) if tokens is not None]

    @property
    def digest(self) -> str:
        """A text that tells these annotations from others, in a checkpoint."""
        known = [self.embeddings, self.labels, self.batches]
        return " ".join(part.digest for part in known if part is not None)

    def known(self, numbers: Array) -> Rows:
        """The rows with these numbers, with all but the data's columns."""
        tokens = [further.of_rows(numbers) for further in self.further_tokens]
        matrix = sparse.hstack(tokens, format="csr") if tokens else csr_array((len(numbers), 0))
        texts = None if self.texts is None else self.texts[numbers]
        kept_parts = None if self.thinning is None else self.thinning.of_rows(numbers)
        rows = Rows(matrix, numbers, texts=texts, kept_parts=kept_parts)
        if self.batches is None:
            return rows
        n_batches = len(self.batches.sizes)
        return replace(rows, batches=self.batches.numbers[numbers], n_batches=n_batches)

    def attach(self, rows: Rows) -> Rows:
        """Add what is known of them to rows that have only their counts."""
        return self.known(rows.numbers).after(rows.matrix)
