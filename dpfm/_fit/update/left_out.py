"""The later columns of a model that its first rows may have had too, uncounted.

Users often choose a matrix's columns, such as the most variable genes, and then update with all.
Those that were left out are in rows of every old kind, whereas a new theme's are in some rows.
"""

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from scipy.sparse import csr_array

from dpfm._fit.update.risen import explained_counts
from dpfm._fit.update.window import Window
from dpfm._model.posterior import Posterior
from dpfm._model.structure import as_shares
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array

_LOW_QUANTILE = 0.25  # so that a new theme may be in most of the rows
_MARGIN = 2  # a row of an old kind may have so many times the usual rate of later columns
_REPEATS = 3  # at most, the tokens that an unseen column has in the row that brings it
_BY_CHANCE = 1e-4  # that a rare column is taken for a common one
_FEW = 0.1  # of the tokens in later columns
_LEAST_USE = 0.25  # of an old topic's share, at which the new rows use it


def left_out_columns(mean: Posterior, rows: Rows, threads: int) -> Array:
    """Those of the columns that updates have added which say nothing of new themes.

    ``mean`` has the old model's mean draw, in the rows' inputs.
    """
    n_first = mean.columns.n_first or mean.columns.size
    later = np.arange(n_first, mean.columns.size)
    of_later = rows.matrix[:, later]
    if not of_later.nnz:
        return later[:0]
    totals = mean.chains[0][0].loadings[0].counts().sum(axis=1)
    first_totals, later_totals = totals[:n_first], totals[later]
    # A rate is the tokens in later columns for each token in the first ones.
    first_tokens, later_tokens = rows.matrix[:, :n_first].sum(axis=1), of_later.sum(axis=1)
    rate = _usual_rate(later_tokens, first_tokens)
    # By Good and Turing's rule, unseen columns are about as common as those with a single token.
    n_unseen = _REPEATS * np.count_nonzero(first_totals.round() == 1)
    if rate <= (later_totals.sum() + n_unseen) / first_totals.sum():
        return later[:0]
    if not _use_most_topics(mean, Window(mean.structure, rows, ignored=later), threads):
        return later[:0]
    usual_parts = (_MARGIN * rate * (first_tokens + 1) / later_tokens.clip(1)).clip(max=1)
    is_usual = usual_parts @ of_later >= of_later.sum(axis=0) / 2
    is_common = _are_common(of_later, (first_totals.min() + later_totals) / mean.n_rows)
    if (of_later @ is_common).sum() < _FEW * later_tokens.sum():  # so only rare ones were left out
        return later[is_usual & ~is_common]
    return later[is_usual]


def _are_common(matrix: csr_array, frequencies: Array) -> Array:
    """Whether each column is clearly in a greater part of the rows than its frequency says."""
    by_chance = stats.poisson.isf(_BY_CHANCE, (frequencies * matrix.shape[0]).clip(1))
    return np.bincount(matrix.indices, minlength=matrix.shape[1]) > by_chance


def _usual_rate(counts: Array, exposures: Array) -> float:
    """The Poisson rate at which the rows with the lowest counts have as many as they should.

    Unlike a quantile of the rows' ratios, this holds for short rows, most of which have none.
    """
    counts, exposures = counts[exposures > 0], exposures[exposures > 0]

    def surplus_of_low_rows(rate: float) -> float:
        # A count stands for a range of quantiles, of which some part is low.
        begins = stats.poisson.cdf(counts - 1, rate * exposures)
        widths = stats.poisson.pmf(counts, rate * exposures).clip(1e-300)
        return float(((_LOW_QUANTILE - begins) / widths).clip(0, 1).mean() - _LOW_QUANTILE)

    lowest, highest = 0.1 / max(1, exposures.sum()), 10.0 * counts.max(initial=0)
    if not highest or surplus_of_low_rows(lowest) >= 0:
        return 0
    return float(brentq(surplus_of_low_rows, lowest, highest, rtol=1e-3))


def _use_most_topics(mean: Posterior, window: Window, threads: int) -> bool:
    """Whether the window's rows are of most of the old kinds."""
    state = window.state(mean.chains[0][0], mean.n_rows)
    is_alive = state.alive[0]
    old_shares = as_shares(state.counts[0].sum(axis=0)[is_alive])
    new_shares = as_shares(explained_counts(window, state, threads).sum(axis=0)[is_alive])
    return bool(np.mean(new_shares >= _LEAST_USE * old_shares) > 0.5)
