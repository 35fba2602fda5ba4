"""Where a start's topics are more than a model should keep."""

import numpy as np
from scipy.sparse import csr_array

from dpfm._fit.copies import copies, joining
from dpfm._fit.start.expected_counts import ExpectedCounts
from dpfm._fit.start.topics import Topics
from dpfm._fit.start.weights import row_weights
from dpfm._model.structure import Structure
from dpfm._rows.suppliers import supplier_sums
from dpfm._support.arrays import Array

_IDLE = 0.1  # of an even share of the counts
_MOST_HELD = 0.45  # of a topic, by one supplier; sampling will move that a little
_PASSES = 6


def without_surplus(topics: Topics, structure: Structure, n_seeded: int) -> Topics:
    """Join the copies, and leave out the free topics that have little but their prior."""
    by_column, by_row, eta = topics.by_column, topics.by_row, structure.eta[0]
    kinds = [block.inputs for block in structure.kinds]
    while True:
        pairs = copies(by_column, by_row.clip(max=1).sum(axis=0), eta, kinds)
        allowed = [(kept, given_up) for kept, given_up in pairs if given_up >= n_seeded]
        targets = joining(allowed, by_row.shape[1])
        is_kept = targets == np.arange(len(targets))
        if is_kept.all():
            break
        moves = csr_array(np.eye(len(targets), dtype=np.float32)[targets][:, is_kept])
        by_column, by_row = by_column @ moves, by_row @ moves
    sizes = by_column.sum(axis=0)
    is_kept = sizes >= min(eta * structure.n_features, _IDLE * sizes.sum() / structure.widths[0])
    is_kept[:n_seeded] = True
    return topics._replace(by_column=by_column[:, is_kept], by_row=by_row[:, is_kept])


def ordinary_supplies(by_row: Array, suppliers: Array) -> Array:
    """Suppliers by topics: their counts, where none counts for much more than the median one."""
    supplies = supplier_sums(by_row, suppliers)
    return supplies * row_weights(supplies.sum(axis=1))[:, None]


def give_up_held(expected: ExpectedCounts, suppliers: Array, n_named: int) -> tuple[Array, Array]:
    """Remove the topics that one supplier has nearly half of, even if it is not long.

    Only some go at once, since their suppliers may then come to share the others.
    Returns the topics that are left, and a row of the supplier of each that is not.
    """
    left = np.arange(expected.n_topics)
    holders = []
    while len(left) > max(1, n_named):
        supplies = ordinary_supplies(expected.by_row, suppliers)
        largest_parts = supplies.max(axis=0) / supplies.sum(axis=0).clip(1)
        largest_parts[:n_named] = 0
        n_held = np.count_nonzero(largest_parts > _MOST_HELD)
        if not n_held:
            break
        worst = np.argsort(-largest_parts, kind="stable")[: min(n_held, max(1, len(left) // 4))]
        holders += [np.argmax(suppliers == supplies[:, topic].argmax()) for topic in worst]
        is_kept = ~np.isin(np.arange(len(left)), worst)
        left = left[is_kept]
        expected.keep(is_kept)
        expected.relax(_PASSES)
    return left, np.array(holders, int)
