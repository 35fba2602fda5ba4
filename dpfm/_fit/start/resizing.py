"""Where a start's topics are more or fewer than the survey has counted."""

import numpy as np
from scipy.sparse import csr_array

from dpfm._fit.copies import copies, joining
from dpfm._fit.start.topics import Sample, Topics
from dpfm._model.structure import Structure

_IDLE = 0.1  # of an even share of the counts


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


def with_outsize_counts(topics: Topics, sample: Sample, room: int) -> Topics:
    """Add a topic for each column in which one Poisson count is larger than an average topic.

    The start has weighed its row down, but a sweep would give it all to one topic, and swamp that.
    """
    rows = sample.rows.matrix
    n_topics = topics.by_row.shape[1]
    usual_size = np.median(rows.sum(axis=1)) * rows.shape[0] / n_topics
    is_outsize = (rows.data > usual_size) & ~sample.has_repeats[rows.indices]
    sizes = np.bincount(rows.indices[is_outsize], rows.data[is_outsize], rows.shape[1])
    columns = np.flatnonzero(sizes)[: room - n_topics]
    by_column = np.pad(topics.by_column, [(0, 0), (0, len(columns))])
    by_column[columns, n_topics + np.arange(len(columns))] = sizes[columns]
    by_row = np.pad(topics.by_row, [(0, 0), (0, len(columns))])
    return topics._replace(by_column=by_column, by_row=by_row)
