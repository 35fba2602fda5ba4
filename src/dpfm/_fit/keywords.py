"""From a user's keywords to a prior on the first topics, and whether the data bear them out.

A prior on a few columns cannot win a theme for a topic, since a free topic pays less for its other
columns. So each topic also starts from its keywords' company: the columns that go with them.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from dpfm._counts import Columns
from dpfm._model import Keywords, Structure, members
from dpfm._posterior import Posterior
from dpfm._read.keyword_columns import keyword_columns
from dpfm._utils.native import Array
from dpfm._utils.notes import counted, listed, note

_PULL = 0.1  # of the tokens that a topic would have, if all were the same size
_TOPICS_PER_ROOT = 0.2  # of the tokens: a small corpus fills few topics, however many it may
_HOLD = 1.0  # of all tokens: the pull of a topic without company, under which it cannot grow
_SHUFFLES = 16
_STANDARD_ERRORS = 3
_LEAST_SCORE = 2.0  # of a column that a topic starts with
_MOST_COMPANY = 300
_LEADING = 50  # a topic's most distinctive columns, among which there has to be a keyword

Codebook = Sequence[tuple[str, Sequence[str]]]


def keyword_prior(
    codebook: Codebook,
    weight: float,
    columns: Columns,
    sample: csr_array,
    codes: Array,
    shape: tuple[int, int],
) -> Keywords:
    """``codes`` are the columns' kinds, and ``shape`` is the fit's rows and topics."""
    found = keyword_columns(codebook, columns)
    company, totals = _Company(sample, codes), sample.sum(axis=0) + 1.0
    starts = [company.of(own) for own in found]
    has_company = np.array([len(own[0]) > 0 for own in starts])
    length = sample.sum() / sample.shape[0]
    n_topics = min(shape[1], 1 + _TOPICS_PER_ROOT * np.sqrt(length * shape[0]))
    sizes = np.where(has_company, _PULL * weight / n_topics, _HOLD) * length
    pulls = [size * totals[own] / totals[own].sum() for size, own in zip(sizes, found, strict=True)]

    def cells(inputs: Sequence[Array]) -> Array:
        return np.array([np.concatenate(inputs), np.repeat(range(len(found)), [*map(len, inputs)])])

    inputs, shares = zip(*starts, strict=True)
    names = [name for name, _ in codebook]
    return Keywords(
        names, cells(found), np.concatenate(pulls), shape[0], cells(inputs), np.concatenate(shares)
    )


class _Company:
    """The columns whose frequency in a row rises with that of some keywords.

    It works on the residuals (x_nm - L_n mean_m) / sqrt(L_n), where L_n is the row's length in the
    column's kind. They vary alike in short and in long rows.
    """

    def __init__(self, sample: csr_array, codes: Array) -> None:
        self.lengths = np.column_stack([sample[:, own].sum(axis=1) for own in members(codes)])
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


def _report_small(names: Array, data: str, cure: str) -> None:
    if len(names):
        topics = f"{counted(len(names), 'keyword topic')}, left small: {listed(names, 30)}"
        note(f"{data} do not support {topics}. {cure}")


def report_without_company(structure: Structure) -> None:
    """All that can be told at the start of `partial_fit`."""
    if keywords := structure.keywords:
        names = np.array(keywords.names, object)[~keywords.has_company]
        _report_small(names, "The first rows", "Start with more rows, or try other keywords.")


def report_unsupported(posterior: Posterior) -> None:
    if (keywords := posterior.structure.keywords) is None:
        return
    names, topics = np.array(keywords.names, object), posterior.layers[0]
    is_small = ~(keywords.has_company & topics.active[: len(names)])
    _report_small(names[is_small], "The data", "Try commoner or more telling keywords.")
    if (has_strayed := ~is_small & ~_keywords_lead(posterior, keywords)).any():
        note(
            f"The keywords of {listed(names[has_strayed], 30)} are not among the leading columns "
            "that the data gave to that topic, so the name may not fit. Raise keyword_weight=, or "
            "allow more topics with layers=."
        )


def _keywords_lead(posterior: Posterior, keywords: Keywords) -> Array:
    """By the last draw's counts, without the prior's."""
    inputs, topics = keywords.cells
    stored, pulled = posterior.chains[0][-1].loadings[0].counts(), keywords.counts(posterior.n_rows)
    own = stored[:, : len(keywords.names)].toarray().astype(float)
    own[inputs, topics] = (own[inputs, topics] - pulled).clip(0)
    totals = (stored.sum(axis=1) - np.bincount(inputs, pulled, len(own))).clip(1)
    expected = np.outer(totals / totals.sum(), own.sum(axis=0))
    scores = own * np.log((own + 1e-9) / (expected + 1e-9))
    limits = np.sort(scores, axis=0)[-min(_LEADING, len(own))].clip(1e-9)
    return np.bincount(topics, scores[inputs, topics] >= limits[topics], own.shape[1]) > 0
