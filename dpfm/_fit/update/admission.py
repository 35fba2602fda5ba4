"""Whether a candidate topic predicts groups of new rows that had no part in making it.

It is set against the old topics as they would be if they had to take the new rows in.
"""

import numpy as np
from scipy.special import logsumexp

from dpfm._fit.start.expected_counts import ExpectedCounts
from dpfm._fit.update.risen import Risen
from dpfm._model.native import SparseMatrix
from dpfm._model.structure import as_shares
from dpfm._rows.suppliers import supplier_sums
from dpfm._support.arrays import Array

_FOLDS = 4
_FOLD_IN_PASSES, _PASSES = 4, 8
_SHARES = 0.05, 0.15, 0.4, 0.9  # that a row may have of a candidate, if it has any
_MOST_SURPLUS = 0.5  # that an old topic takes in, for each of its other tokens
_MOST_USE = 0.9  # of the rows
# In log likelihood. A group's gain is limited, so that a candidate needs several groups.
_MOST_GROUP_GAIN, _LEAST_GAIN = 3, 6
_LEAST_TOKEN_GAIN = 0.02  # on long rows, even a second copy of an old theme gains a little


def gains_enough(
    candidates: ExpectedCounts, old_counts: Array, risen: Risen, groups: Array
) -> Array:
    """Whether each candidate gains enough. ``old_counts`` is inputs by the old topics."""
    matrix, blocks, eta = candidates.matrix, candidates.blocks, candidates.eta
    old = ExpectedCounts(matrix, blocks, eta, old_counts, prior_counts=old_counts)
    old.relax(_FOLD_IN_PASSES, holds_topics=True)
    old.by_column = np.zeros_like(old.by_column)
    old.relax(_PASSES)

    folds = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % _FOLDS
    rows = matrix.as_csr()
    log_ratios = np.zeros(candidates.by_row.shape)
    for fold in np.unique(folds):
        is_held_out = folds == fold
        held_out = SparseMatrix(rows[is_held_out], matrix.threads)
        rivals = _still_old(old_counts + old.counts_of(~is_held_out), risen)
        log_ratios[is_held_out] = _log_ratios(
            ExpectedCounts(held_out, blocks, eta, rivals),
            ExpectedCounts(held_out, blocks, eta, candidates.counts_of(~is_held_out)).topics(),
        )
    uses = as_shares(candidates.by_row).mean(axis=0).clip(1e-9, _MOST_USE)
    gains = np.logaddexp(np.log1p(-uses), np.log(uses) + log_ratios)
    is_clear = supplier_sums(gains, groups).clip(max=_MOST_GROUP_GAIN).sum(axis=0) > _LEAST_GAIN
    return is_clear & (gains.sum(axis=0) > _LEAST_TOKEN_GAIN * candidates.by_column.sum(axis=0))


def _still_old(counts: Array, risen: Risen) -> Array:
    """Limit each topic's surplus, in place. A small one could else turn into the new theme."""
    surpluses = counts[risen.inputs] * risen.surplus_parts[:, None]
    totals = surpluses.sum(axis=0).clip(1e-9)
    allowed = _MOST_SURPLUS * (counts.sum(axis=0) - totals).clip(0)
    counts[risen.inputs] -= surpluses * (1 - allowed / totals).clip(0)
    return counts


def _log_ratios(old: ExpectedCounts, candidates: Array) -> Array:
    """Rows by candidates: how much likelier each row is with some of each than without."""
    old.relax(_PASSES, holds_topics=True)
    rows = old.matrix
    old_rates = rows.rates(old.shares(), old.topics()).clip(1e-30)
    by_share = np.zeros((len(_SHARES), rows.shape[0], candidates.shape[1]))
    for number, candidate in enumerate(candidates.T):
        excesses = candidate[rows.columns] / old_rates - 1
        for table, share in zip(by_share, _SHARES, strict=True):
            gains = rows.values * np.log1p(share * excesses)
            table[:, number] = np.bincount(rows.rows, gains, len(table))
    return logsumexp(by_share, axis=0) - np.log(len(_SHARES))
