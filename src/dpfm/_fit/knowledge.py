"""Matching what the user knows, which is keywords and kinds of columns, to the data."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from dpfm._data.sources import Source
from dpfm._fit.keywords import keyword_prior
from dpfm._fit.kinds import find_kinds
from dpfm._model import Structure

_SAMPLE_ROWS, _SAMPLE_ENTRIES = 50_000, 1_000_000


def with_knowledge(structure: Structure, source: Source) -> Structure:
    asked, columns = structure.knowledge, source.columns
    structure = replace(structure, knowledge=None)
    if asked is None or not (asked.codebook or asked.kind_weights or columns.groups is not None):
        return structure
    sample = source.spread(_SAMPLE_ROWS, _SAMPLE_ENTRIES)
    if not sample.nnz:
        sample = source.head(_SAMPLE_ENTRIES)
    kinds, keywords = find_kinds(columns.groups, sample, asked), None
    if structure.learns_eta and (kinds or asked.codebook):
        raise ValueError(
            'eta="learn" does not go with keywords or kinds of columns; give a number.'
        )
    if asked.codebook:
        codes = kinds.codes if kinds else np.zeros(columns.size, np.uint8)
        sample = csr_array(sample * kinds.weights[codes]) if kinds else sample
        shape = source.n_rows, structure.widths[0]
        keywords = keyword_prior(
            asked.codebook, asked.keyword_weight, columns, sample, codes, shape
        )
    data, *others = structure.blocks
    return replace(structure, blocks=(replace(data, kinds=kinds, keywords=keywords), *others))
