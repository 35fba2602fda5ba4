"""Drawing together topics that are further apart than their rows need.

Where topics overlap, any set that is wide enough to span the rows fits them alike, and passes tend
to leave it too wide. The rows that one topic leads then all have a floor of the others. The model's
prior prefers rows that lack most topics, but the chains of long rows are too slow to get there.
"""

import numpy as np

from dpfm._fit.start.expected_counts import LONG_ROW, ExpectedCounts
from dpfm._model.native import product
from dpfm._support.arrays import Array

_QUANTILE = 0.25  # of the rows that a topic leads; a lower one would follow their noise
_FEWEST_ROWS = 5
_NEGLIGIBLE = 0.005  # of all counts


def narrow(expected: ExpectedCounts) -> None:
    """Fold the floors into the topics that lead their rows, unless the passes bring them back.

    Floors that come back are the rows' own, and the topics then stay as they were.
    """
    before = expected.by_row, expected.by_column
    floors, part = _floors(expected)
    while part > _NEGLIGIBLE:
        _fold(expected, floors)
        expected.relax()
        earlier_part = part
        floors, part = _floors(expected)
        if part > earlier_part / 3:
            expected.by_row, expected.by_column = before
            return


def _floors(expected: ExpectedCounts) -> tuple[Array, float]:
    """The floors, and the part of all counts that is in them.

    They are topics by topics: the counts of the second that long rows have for each of the first.
    """
    n_topics = expected.n_topics
    counts = expected.by_row[expected.lengths > LONG_ROW * n_topics]
    leaders = counts.argmax(axis=1)
    floors = np.zeros((n_topics, n_topics), np.float32)
    for topic in np.flatnonzero(np.bincount(leaders) >= _FEWEST_ROWS):
        led = counts[leaders == topic]
        floors[topic] = np.quantile(led / led[:, [topic]], _QUANTILE, axis=0)
    np.fill_diagonal(floors, 0)
    anchored = np.flatnonzero(expected.prior_counts.any(axis=0))  # their priors say what they are
    floors[anchored] = floors[:, anchored] = 0
    sizes = expected.by_row.sum(axis=0)
    return floors, float((sizes * floors.sum(axis=1)).sum() / sizes.sum())


def _fold(expected: ExpectedCounts, floors: Array) -> None:
    """Move the counts of each topic's floors to it, as far as each row has them."""
    by_row, sizes = expected.by_row, expected.by_row.sum(axis=0).clip(1e-20)
    due = product(by_row, floors)
    paid_parts = np.minimum(1, by_row / due.clip(1e-20))
    expected.by_row = (by_row - due).clip(0) + by_row * product(paid_parts, floors.T)
    taken = floors * product(by_row.T, paid_parts) / sizes  # the first's part of the second
    taken += np.diag(1 - taken.sum(axis=0)).clip(0)
    expected.by_column = product(expected.by_column, taken.T)
