"""From a user's keywords to a prior on the first topics.

A prior on a few columns cannot win a theme for a topic, since a free topic pays less for its other
columns. So each topic also starts from its keywords' company: the columns that go with them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from dpfm._model import Cells, Structure
from dpfm._utils.native import Array

_PULL = 0.1  # of the tokens that a topic would have, if all were the same size
_MOST_PULL = 0.15  # of the keywords' own counts, or it would distort a rare topic
_TOPICS_PER_ROOT = 0.2  # of the tokens: a small corpus fills few topics, however many it may
_HOLD = 1.0  # of all tokens: the pull of a topic without company, under which it cannot grow
_SHUFFLES = 16
_STANDARD_ERRORS = 3
_LEAST_SCORE = 2.0  # of a column that a topic starts with
_MOST_COMPANY = 300
_START = 0.1  # the weight with which a topic's company starts, against that of its even prior


def with_keywords(
    structure: Structure, found: Sequence[Array], weight: float, sample: csr_array, n_rows: int
) -> Structure:
    """Give the blocks their pulls and starts. ``found`` has the columns of each named topic."""
    codes = structure.block_numbers()[: structure.n_features]
    sample = csr_array(sample * np.array([block.weight for block in structure.blocks])[codes])
    company, totals = _Company(sample, codes), sample.sum(axis=0) + 1.0
    inputs, shares = zip(*map(company.of, found), strict=True)
    length = sample.sum() / sample.shape[0]
    n_topics = min(structure.widths[0], 1 + _TOPICS_PER_ROOT * np.sqrt(length * n_rows))
    most = _MOST_PULL * np.array([totals[own].sum() for own in found]) / sample.shape[0]
    usual = weight * np.minimum(_PULL * length / n_topics, most)
    sizes = np.where([len(own) > 0 for own in inputs], usual, _HOLD * length)

    def cells(inputs: Sequence[Array], amounts: Sequence[Array]) -> Cells:
        topics = np.repeat(range(len(found)), [*map(len, inputs)])
        return Cells(np.concatenate(inputs), topics, np.concatenate(amounts))

    parts = [size * totals[own] / totals[own].sum() for size, own in zip(sizes, found, strict=True)]
    prior = structure.eta[0] * structure.n_features
    pulls, start = cells(found, parts), cells(inputs, [_START * prior * own for own in shares])
    blocks = (
        replace(block, pulls=pulls.among(block.inputs), start=start.among(block.inputs))
        for block in structure.blocks
    )
    return replace(structure, blocks=tuple(blocks))


class _Company:
    """The columns whose frequency in a row rises with that of some keywords.

    It works on the residuals (x_nm - L_n mean_m) / sqrt(L_n), where L_n is the row's length in the
    column's kind. They vary alike in short and in long rows.
    """

    def __init__(self, sample: csr_array, codes: Array) -> None:
        kinds = range(codes.max() + 1)
        self.lengths = np.column_stack([sample[:, codes == own].sum(axis=1) for own in kinds])
        self.counts, self.codes, self.roots = sample.astype(float), codes, np.sqrt(self.lengths)
        entries = self.counts.tocoo()
        entries.data = entries.data / self.roots[entries.row, codes[entries.col]]
        self.scaled = entries.tocsc()
        self.squares = self.scaled**2
        self.means = sample.sum(axis=0) / self.lengths.sum(axis=0).clip(1)[codes]

    def of(self, keywords: Array) -> tuple[Array, Array]:
        """Columns and their shares; none if the keywords do no better in shuffled rows."""
        own = self.scaled[:, keywords].toarray()
        own -= self.roots[:, self.codes[keywords]] * self.means[keywords]
        rng, n_rows = np.random.default_rng(0), len(own)
        orders = [np.arange(n_rows), *(rng.permutation(n_rows) for _ in range(_SHUFFLES))]
        excess, scores = self._scores(own.sum(axis=1)[np.transpose(orders)])
        for at, column in enumerate(keywords):  # a keyword is company only to the others
            products = (own.sum(axis=1) - own[:, at])[orders] * own[:, at]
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
        means, squared = self.means[:, None], uses**2
        excess = self.scaled.T @ uses - means * (self.roots.T @ uses)[self.codes]
        variances = self.squares.T @ squared - 2 * means * (self.counts.T @ squared)
        variances += means**2 * (self.lengths.T @ squared)[self.codes]
        return excess, excess / np.sqrt(variances.clip(1e-18))
