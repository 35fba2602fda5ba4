"""From a user's keywords to a prior on the first topics.

A prior on a few columns cannot win a theme for a topic, since a free topic pays less for its other
columns. So each topic also starts from its keywords' company: the columns that go with them.
"""

from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_array

from dpfm._model.prior import TopicPrior
from dpfm._model.structure import Structure
from dpfm._support.arrays import Array

_PULL = 0.1  # of the tokens that a topic would have, if all were the same size
_MOST_PULL = 0.15  # of the keywords' own counts, or it would distort a rare topic
_TOPICS_PER_ROOT = 0.2  # of the tokens: a small corpus fills few topics, however many it may
_RESTRAINING_PULL = 1.0  # of all tokens: that of a topic without company, which then cannot grow
_SHUFFLES = 16
_STANDARD_ERRORS = 3
_LEAST_SCORE = 2.0  # of a column that a topic starts with
_MOST_COMPANY = 300


def keyword_priors(
    keywords: Mapping[str, Array],
    weight: float,
    sample: csr_array,
    structure: Structure,
    n_rows: int,
) -> list[TopicPrior]:
    """A prior for each of the topics, given their keywords' columns and a sample of the corpus."""
    kinds = structure.block_numbers()[: structure.n_features]
    sample = csr_array(sample * np.array([block.weight for block in structure.blocks])[kinds])
    company = _Company(sample, kinds)
    totals = sample.sum(axis=0) + 1.0
    length = sample.sum() / sample.shape[0]
    n_topics = min(structure.widths[0], 1 + _TOPICS_PER_ROOT * np.sqrt(length * n_rows))
    priors = []
    for name, columns in keywords.items():
        companions, shares = company.of(columns)
        keyword_total = totals[columns].sum()
        pull = _RESTRAINING_PULL * length
        if len(companions):
            most = _MOST_PULL * keyword_total / sample.shape[0]
            pull = weight * min(_PULL * length / n_topics, most)
        amounts = pull * totals[columns] / keyword_total
        priors.append(TopicPrior(name, columns, amounts, False, companions, shares))
    return priors


class _Company:
    """The columns whose frequency in a row rises with that of some keywords.

    It works on the residuals (x_nm - L_n mean_m) / sqrt(L_n), where L_n is the row's length in the
    column's kind. They vary alike in short and in long rows.
    """

    def __init__(self, sample: csr_array, kinds: Array) -> None:
        self.kinds = kinds  # of each column
        self.counts = sample.astype(float)
        by_kind = [sample[:, kinds == kind].sum(axis=1) for kind in range(kinds.max() + 1)]
        self.lengths = np.column_stack(by_kind)
        self.roots = np.sqrt(self.lengths)
        entries = self.counts.tocoo()
        entries.data = entries.data / self.roots[entries.row, kinds[entries.col]]
        self.scaled = entries.tocsc()
        self.squares = self.scaled**2
        self.means = sample.sum(axis=0) / self.lengths.sum(axis=0).clip(1)[kinds]

    def of(self, keywords: Array) -> tuple[Array, Array]:
        """The keywords' company and its shares; none if they do no better in shuffled rows."""
        residuals = self.scaled[:, keywords].toarray()
        residuals -= self.roots[:, self.kinds[keywords]] * self.means[keywords]
        uses = residuals.sum(axis=1)
        rng = np.random.default_rng(0)
        orders = [np.arange(len(uses)), *(rng.permutation(len(uses)) for _ in range(_SHUFFLES))]
        excess, scores = self._scores(uses[np.transpose(orders)])
        for column, residual in zip(keywords, residuals.T, strict=True):
            products = (uses - residual)[orders] * residual  # it is company only to the others
            scores[column] = products.sum(axis=1) / np.sqrt((products**2).sum(axis=1) + 1e-300)
        real, *chance = ((scores - 1).clip(0) ** 2).sum(axis=0)
        shares = excess[:, 0].clip(0) * (scores[:, 0] > _LEAST_SCORE)
        if real <= np.mean(chance) + _STANDARD_ERRORS * np.std(chance) + 1 or not shares.any():
            return np.zeros(0, np.int64), np.zeros(0)
        shares[keywords] = excess[keywords, 0].clip(0)
        best = np.argsort(-shares, kind="stable")[: min(_MOST_COMPANY, np.count_nonzero(shares))]
        return best, shares[best] / shares[best].sum()

    def _scores(self, uses: Array) -> tuple[Array, Array]:
        """The residuals' products with each column of ``uses``, and those in standard errors."""
        means = self.means[:, None]
        squared = uses**2
        excess = self.scaled.T @ uses - means * (self.roots.T @ uses)[self.kinds]
        variances = self.squares.T @ squared - 2 * means * (self.counts.T @ squared)
        variances += means**2 * (self.lengths.T @ squared)[self.kinds]
        return excess, excess / np.sqrt(variances.clip(1e-18))
