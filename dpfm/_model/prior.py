"""What a user has said of a topic beforehand: its keywords, or all of its weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from dpfm._support.arrays import Array

OVERWHELMING = 1e14  # prior counts beside which a Dirichlet's other parameters are nothing


@dataclass(frozen=True, eq=False)
class TopicPrior:
    """The name of one of the first topics, and counts that are added to its Dirichlet.

    A keyword topic has some prior counts on its keywords, and learns the rest from the rows.
    A known topic is *frozen*: it has overwhelming counts on all of the data's columns, and those
    take the place of the rows' counts there.
    """

    name: str
    columns: Array
    amounts: Array  # prior counts for each row of the corpus; or a frozen topic's weights
    is_frozen: bool = False
    # The columns that go with the keywords, and their weights. None may, in the rows of a fit.
    company: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    company_weights: Array = field(default_factory=lambda: np.zeros(0))

    @property
    def has_theme(self) -> bool:
        """Whether it stands for a theme. Keywords that go with no other columns do not."""
        return self.is_frozen or len(self.company) > 0

    def counts(self, n_rows: int) -> Array:
        """The prior count of each of `columns`, in a corpus of so many rows."""
        return np.ceil(self.amounts * (OVERWHELMING if self.is_frozen else n_rows))

    def seed(self, n_inputs: int) -> Array:
        """The weights of all inputs that the start begins from; zeros if it has no theme."""
        weights = np.zeros(n_inputs)
        if self.is_frozen:
            weights[self.columns] = self.amounts
        else:
            weights[self.company] = self.company_weights
        return weights


@contextmanager
def prior_counts_added(table: Array, priors: Sequence[TopicPrior], n_rows: int) -> Iterator[None]:
    """Put the prior counts into a table of inputs by topics for a while, which spares a copy."""
    earlier = [table[prior.columns, topic] for topic, prior in enumerate(priors)]
    try:
        for topic, prior in enumerate(priors):
            counts = prior.counts(n_rows).astype(table.dtype)
            table[prior.columns, topic] = counts if prior.is_frozen else counts + earlier[topic]
        yield
    finally:
        for topic, prior in enumerate(priors):
            table[prior.columns, topic] = earlier[topic]


def remove_prior_counts(
    table: Array, priors: Sequence[TopicPrior], n_rows: int, topic_sizes: Array
) -> None:
    """In place, leave only the rows' own counts in a table that has the prior counts too.

    Those of a frozen topic are not kept, so it gets its size spread by its weights.
    """
    for topic, prior in enumerate(priors):
        if prior.is_frozen:
            rows_counts = prior.amounts * topic_sizes[topic] / prior.amounts.sum()
        else:
            rows_counts = (table[prior.columns, topic] - prior.counts(n_rows)).clip(0)
        table[prior.columns, topic] = rows_counts
