"""A model's features as the start sees them: weights for the columns, and seed topics."""

import numpy as np
from scipy.sparse import csr_array

from dpfm._fit.start.levels import biased_blocks
from dpfm._fit.start.topics import Sample, Seeds
from dpfm._fit.start.weights import without_dominance
from dpfm._model.structure import Structure
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array


def sample_of(structure: Structure, rows: Rows) -> Sample:
    """Weigh a structure's inputs, by rows that may lack the last of them."""
    longest = max(block.share for block in structure.data_blocks)
    weights = []
    for block in structure.blocks:
        # A short kind counts for more, or the long kind's noise would divide the topics.
        boost = np.sqrt(longest / max(block.share, 1e-4)) if block.is_data else 1
        weights.append(max(boost, block.weight))
    numbers = structure.block_numbers()
    totals = np.bincount(rows.matrix.indices, rows.matrix.data, structure.n_inputs)
    return Sample(
        rows=rows,
        blocks=numbers,
        column_weights=np.array(weights)[numbers] * without_dominance(totals, numbers),
        has_repeats=np.array([block.has_repeats for block in structure.blocks])[numbers],
        eta=structure.eta[0],
        biased_blocks=biased_blocks(structure, structure.n_inputs),
    )


def seeds_of_priors(structure: Structure, n_rows: int) -> Seeds:
    """A seed for each topic that has a prior, with its prior counts in a sample of so many rows."""
    shape = structure.n_inputs, len(structure.priors)
    seeds = Seeds(np.zeros(shape), np.zeros(shape))
    for topic, prior in enumerate(structure.priors):
        seeds.profiles[:, topic] = prior.seed(structure.n_inputs)
        seeds.prior_counts[prior.columns, topic] = prior.counts(n_rows)
    return seeds


def class_profiles(structure: Structure, matrix: csr_array) -> Array:
    """Inputs by classes: the sum of each class's rows, for the classes that the rows have.

    If the first layer has no room for all, they are the commonest.
    """
    if structure.label_block is None:
        return np.zeros((structure.n_inputs, 0))
    labels = matrix[:, structure.label_block.inputs]
    sizes = labels.sum(axis=0)
    n_classes = min(np.count_nonzero(sizes), structure.widths[0] - len(structure.priors))
    commonest = np.argsort(-sizes, kind="stable")[:n_classes]
    return (labels[:, np.sort(commonest)].T @ matrix).toarray().T
