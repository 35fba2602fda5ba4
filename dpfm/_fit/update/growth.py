"""Room for further columns and factors, in a structure and in its stored draws."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from dpfm._model.columns import Columns
from dpfm._model.draws import Draw, SparseLoadings, kinds_of
from dpfm._model.posterior import Posterior
from dpfm._model.structure import Structure, Sum
from dpfm._support.arrays import Array


def _padded(values: Array, *shape: int) -> Array:
    """The values with zeros after them, in this shape."""
    return np.pad(values, [(0, new - old) for old, new in zip(values.shape, shape, strict=True)])


def _grown_structure(old: Structure, columns: Columns, widths: Sequence[int]) -> Structure:
    """The structure in which new columns follow the old ones, each in the block of its kind."""
    further = np.arange(old.n_features, columns.size, dtype=np.int32)
    blocks = []
    for block in old.blocks:
        if not block.is_data:
            inputs = block.inputs + len(further)
        elif columns.groups is None or block.name is None:
            inputs = np.append(block.inputs, further)
        else:
            inputs = np.append(block.inputs, further[columns.groups[further] == block.name])
        blocks.append(replace(block, inputs=inputs))
    return replace(old, blocks=tuple(blocks), widths=tuple(widths))


def _grown_draw(draw: Draw, structure: Structure) -> Draw:
    widths = structure.widths
    loadings = []
    for stored, dirichlet in zip(draw.loadings, structure.dirichlets(structure.eta), strict=True):
        counts = csr_array(stored.counts(), copy=True)
        counts.resize(dirichlet.size, widths[dirichlet.layer])
        loadings.append(SparseLoadings.of(counts, stored.prior, kinds_of(structure, dirichlet)))
    row_means = []
    for means, width in zip(draw.row_means, widths, strict=True):
        row_means.append(_padded(means, len(Sum), width))
        # These sums are the whole layer's, and so the same for every factor.
        row_means[-1][Sum.UNGATED_EXPOSURE :] = means[Sum.UNGATED_EXPOSURE :, :1]
    old = draw.parameters
    parameters = replace(
        old,
        dispersions=list(map(_padded, old.dispersions, widths)),
        start_weights=list(map(_padded, old.start_weights, widths)),
        backgrounds=list(map(_padded, old.backgrounds, widths)),
        top_rates=_padded(old.top_rates, widths[-1]),
    )
    alive = list(map(_padded, draw.alive, widths))
    links = list(map(_padded, draw.links, widths, widths[1:]))
    return Draw(loadings, parameters, row_means, alive, links)


def grown(posterior: Posterior, columns: Columns, widths: Sequence[int]) -> Posterior:
    """The posterior with further columns, which have no counts, and further retired factors."""
    structure = _grown_structure(posterior.structure, columns, widths)
    given_names = [
        list(names) + [None] * (width - len(names))
        for names, width in zip(posterior.given_names, widths, strict=False)
    ]
    batches = posterior.batches
    if batches is not None:
        places = np.full(columns.size - posterior.columns.size, posterior.columns.size)
        batches = replace(batches, multipliers=np.insert(batches.multipliers, places, 1, axis=1))
    return replace(
        posterior,
        structure=structure,
        columns=columns,
        chains=[[_grown_draw(draw, structure) for draw in draws] for draws in posterior.chains],
        given_names=given_names,
        batches=batches,
        curated=None if posterior.curated is None else posterior.curated.widened(widths[0]),
    )
