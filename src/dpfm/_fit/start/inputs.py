"""A model's features as the start sees them: weights for the columns, and seed topics."""

import numpy as np
from scipy.sparse import csr_array

from dpfm._draws import CERTAIN
from dpfm._fit.start.topics import Sample, Seeds
from dpfm._model import Structure
from dpfm._native import unmarked
from dpfm._utils.native import Array


def sample_of(structure: Structure, matrix: csr_array) -> Sample:
    """``matrix`` has rows with all their side data."""
    rows, batches = unmarked(matrix, structure.shapes[0][0])
    longest, weights = max(block.share for block in structure.seen), []
    for block in structure.blocks:
        # A short kind counts for more, or the long kind's noise would divide the topics.
        boost = np.sqrt(longest / max(block.share, 1e-4)) if block.is_seen else 1
        weights.append(max(boost, block.weight))
    numbers = structure.block_numbers()
    has_repeats = np.array([block.has_repeats for block in structure.blocks])
    sample = Sample(
        rows, numbers, np.array(weights)[numbers], has_repeats[numbers], structure.eta[0]
    )
    if structure.n_batches:
        return sample._replace(batches=batches, n_batches=structure.n_batches)
    return sample


def named_seeds(structure: Structure, n_rows: int) -> Seeds:
    """The known topics or the keywords' topics, with the pulls of a sample of so many rows."""
    shape = structure.shapes[0][0], len(structure.named)
    profiles, prior_counts = np.zeros(shape), np.zeros(shape)
    for table, cells in ((profiles, structure.start()), (prior_counts, structure.pulls(n_rows))):
        table[cells.inputs, cells.topics] = cells.amounts
    if (known := structure.fixed) is not None:
        profiles[: len(known), : known.shape[1]] = known
        prior_counts[: len(known), : known.shape[1]] = CERTAIN * known
    return Seeds(profiles, prior_counts)


def class_profiles(structure: Structure, rows: csr_array) -> Array:
    """Inputs by classes: the sum of each class's rows, for the classes that the rows have."""
    inputs = [block.inputs for block in structure.blocks if block.labels is not None]
    labels = rows[:, np.concatenate([np.zeros(0, int), *inputs])]
    sizes = labels.sum(axis=0)
    commonest = np.argsort(-sizes, kind="stable")[
        : min(np.count_nonzero(sizes), structure.widths[0])
    ]
    return (labels[:, np.sort(commonest)].T @ rows).toarray().T
