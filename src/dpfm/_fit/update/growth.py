"""Room for further columns and factors, in a structure and in its stored draws."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from dpfm._counts import Columns
from dpfm._draws import Draw, SparseLoadings, kinds_of
from dpfm._model import Structure, Sum
from dpfm._posterior import Posterior
from dpfm._utils.native import Array


def _padded(values: Array, *shape: int) -> Array:
    return np.pad(values, [(0, new - old) for old, new in zip(values.shape, shape, strict=True)])


def _grown_structure(old: Structure, columns: Columns, widths: Sequence[int]) -> Structure:
    """New columns follow the old ones, each in the block of its kind."""
    further, blocks = np.arange(old.n_features, columns.size, dtype=np.int32), []
    for block in old.blocks:
        if not block.is_seen:
            inputs = block.inputs + len(further)
        elif columns.groups is None or block.name is None:
            inputs = np.append(block.inputs, further)
        else:
            inputs = np.append(block.inputs, further[columns.groups[further] == block.name])
        blocks.append(replace(block, inputs=inputs))
    fixed = None if old.fixed is None else _padded(old.fixed, columns.size, old.n_fixed)
    return replace(old, blocks=tuple(blocks), widths=tuple(widths), fixed=fixed)


def _grown_draw(draw: Draw, structure: Structure) -> Draw:
    widths, old, loadings = structure.widths, draw.parameters, []
    for stored, own in zip(draw.loadings, structure.dirichlets(structure.eta), strict=True):
        counts = csr_array(stored.counts(), copy=True)
        counts.resize(own.inputs.stop - (own.inputs.start or 0), widths[own.layer])
        loadings.append(SparseLoadings.of(counts, stored.prior, kinds_of(structure, own)))
    means = [_padded(own, len(Sum), size) for own, size in zip(draw.row_means, widths, strict=True)]
    for sums in means:  # these are the whole layer's
        sums[Sum.UNGATED_EXPOSURE :] = sums[Sum.UNGATED_EXPOSURE :, :1]
    parameters = replace(
        old,
        dispersions=[*map(_padded, old.dispersions, widths)],
        start_weights=[*map(_padded, old.start_weights, widths)],
        backgrounds=[*map(_padded, old.backgrounds, widths)],
        top_rates=_padded(old.top_rates, widths[-1]),
    )
    links = [*map(_padded, draw.links, widths, widths[1:])]
    return Draw(loadings, parameters, means, [*map(_padded, draw.alive, widths)], links)


def grown(posterior: Posterior, columns: Columns, widths: Sequence[int]) -> Posterior:
    """The further columns have no counts yet, and the further factors are retired."""
    structure = _grown_structure(posterior.structure, columns, widths)
    named = zip(posterior.given_names, widths, strict=False)
    return replace(
        posterior,
        structure=structure,
        columns=columns,
        chains=[[_grown_draw(draw, structure) for draw in draws] for draws in posterior.chains],
        given_names=[[*names, *[None] * (width - len(names))] for names, width in named],
        curated=posterior.curated and posterior.curated.widened(widths[0]),
    )
