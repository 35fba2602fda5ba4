"""Room for further columns and factors, in a structure and in its stored draws."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from dpfm._model.columns import Columns
from dpfm._model.draws import Draw, SparseLoadings, kinds_of
from dpfm._model.posterior import Posterior
from dpfm._model.structure import Structure, Sum
from dpfm._rows.embedding_block import POOLED, with_further_centres
from dpfm._support.arrays import Array


def _padded(values: Array, *shape: int) -> Array:
    """The values with zeros after them, in this shape."""
    return np.pad(values, [(0, new - old) for old, new in zip(values.shape, shape, strict=True)])


def grown_structure(old: Structure, columns: Columns, vectors: Array | None) -> Structure:
    """The structure with inputs for further columns, and for new regions among the embeddings.

    New columns follow the old ones, each in the block of its kind.
    """
    further = np.arange(old.n_features, columns.size, dtype=np.int32)
    blocks = []
    for block in old.data_blocks:
        is_of_kind = np.ones(len(further), bool)
        if columns.groups is not None and block.name is not None:
            is_of_kind = columns.groups[further] == block.name
        blocks.append(replace(block, inputs=np.append(block.inputs, further[is_of_kind])))
    for block in old.blocks[len(blocks) :]:
        if block is old.embedding_block and vectors is not None:
            block = with_further_centres(block, vectors)
        first_input = sum(earlier.size for earlier in blocks)
        blocks.append(replace(block, inputs=first_input + np.arange(block.size)))
    return replace(old, blocks=tuple(blocks))


def new_input_places(old: Structure, new: Structure) -> Array:
    """For each input that a structure has gained, the old one before which `np.insert` puts it."""
    n_columns = new.n_features - old.n_features
    n_centres = new.n_inputs - old.n_inputs - n_columns
    return np.repeat([old.n_features, old.n_content_inputs], [n_columns, n_centres])


def uncounted_tokens(old: Posterior, grown_one: Structure) -> Array:
    """For each input of a grown structure, the tokens that the old rows may have had uncounted.

    A column that the limits left out may have been in almost enough rows. A new centre is given
    as many as the new rows that made it, so that those alone cannot make it rise.
    """
    tokens = np.zeros(grown_one.n_inputs)
    tokens[old.columns.size : grown_one.n_features] = (old.columns.recipe.fewest_rows or 1) - 1
    old_block, block = old.structure.embedding_block, grown_one.embedding_block
    if old_block is not None and block is not None:
        tokens[block.inputs[old_block.size :]] = POOLED
    return tokens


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


def grown(posterior: Posterior, columns: Columns, structure: Structure) -> Posterior:
    """The posterior with further inputs, which have no counts, and further retired factors."""
    widths = structure.widths
    given_names = [
        list(names) + [None] * (width - len(names))
        for names, width in zip(posterior.given_names, widths, strict=False)
    ]
    coherence = posterior.coherence
    if coherence is not None:  # a retired factor may become a new topic, of which nothing is known
        is_alive = _padded(posterior.chains[0][-1].alive[0], widths[0])
        coherence = np.where(is_alive, _padded(coherence, widths[0]), np.nan)
    batches = posterior.batches
    if batches is not None:
        places = new_input_places(posterior.structure, structure)
        batches = replace(batches, multipliers=np.insert(batches.multipliers, places, 1, axis=1))
    return replace(
        posterior,
        structure=structure,
        columns=columns,
        chains=[[_grown_draw(draw, structure) for draw in draws] for draws in posterior.chains],
        given_names=given_names,
        coherence=coherence,
        batches=batches,
        curated=None if posterior.curated is None else posterior.curated.widened(widths[0]),
    )
