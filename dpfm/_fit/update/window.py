"""A model as new rows see it: only their columns, and the old rows' counts as a prior.

The other columns of each block are pooled in one. That is exact, since sums of a Dirichlet's parts
are again a Dirichlet, and it makes the cost of an update follow the new rows.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from dpfm._model.draws import Draw
from dpfm._model.prior import remove_prior_counts
from dpfm._model.state import State, copied
from dpfm._model.structure import Structure, Sum
from dpfm._rows.matching import move_columns
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array


class Window:
    """The structure and the new rows over fewer inputs. The rows come in all of ``whole``'s.

    The ``ignored`` inputs are taken out of both the rows and the topics.
    """

    def __init__(self, whole: Structure, rows: Rows, ignored: Array | None = None) -> None:
        self.whole = whole
        is_needed = _needed_inputs(whole, rows)
        is_kept = np.ones(whole.n_inputs, bool)
        if ignored is not None:
            is_kept[ignored] = False
        kept_by_block = [block.inputs[is_kept[block.inputs]] for block in whole.blocks]
        stand_ins = np.arange(whole.n_inputs)
        for kept in kept_by_block:
            pooled = kept[~is_needed[kept]]
            stand_ins[pooled] = pooled[:1]
        # The inputs that the window has, and the place among those of each of the whole's, or -1.
        self.places = np.full(whole.n_inputs, -1)
        self.inputs, self.places[is_kept] = np.unique(stand_ins[is_kept], return_inverse=True)
        self.rows = rows.with_matrix(move_columns(rows.matrix, self.places, len(self.inputs)))
        blocks = tuple(
            replace(block, inputs=np.unique(self.places[kept]).astype(np.int32))
            for block, kept in zip(whole.blocks, kept_by_block, strict=True)
        )
        priors = tuple(
            replace(prior, columns=self.places[prior.columns], company=self.places[prior.company])
            for prior in whole.priors
        )
        self.structure = replace(whole, blocks=blocks, priors=priors, learns_eta=False)

    def pooled_priors(self, eta: list[float]) -> Array:
        """For each input, the prior counts of the further ones that are pooled in it."""
        priors = np.zeros(len(self.inputs))
        for dirichlet in self.whole.dirichlets(eta):
            if dirichlet.layer == 0:
                places = self.places[dirichlet.inputs]
                n_parts = np.bincount(places[places >= 0], minlength=len(priors))
                priors += dirichlet.prior * (n_parts - 1).clip(0)
        return priors

    def state(self, draw: Draw, n_rows: int) -> State:
        """A draw's state in the window. A pooled column's counts include its parts' priors."""
        eta = [stored.prior for stored in draw.loadings[: self.whole.depth]]
        counts = [np.zeros(shape) for shape in self.structure.shapes]
        size = len(self.inputs)
        for dirichlet, stored in zip(self.whole.dirichlets(eta), draw.loadings, strict=True):
            if dirichlet.layer > 0:
                counts[dirichlet.layer] += stored.counts().toarray()
                continue
            places = self.places[dirichlet.inputs]
            counts[0] += move_columns(csr_array(stored.counts().T), places, size).T.toarray()
        counts[0] += self.pooled_priors(eta)[:, None]
        sums = [means * n_rows for means in draw.row_means]
        remove_prior_counts(counts[0], self.structure.priors, n_rows, sums[0][Sum.ASSIGNED])
        alive = copied(draw.alive)
        parameters = draw.parameters.within(alive)
        return State(counts, sums, parameters, eta, n_rows, alive, copied(draw.links))


def _needed_inputs(structure: Structure, rows: Rows) -> Array:
    """Whether each input has counts in the rows, or something that a pooled one cannot have."""
    if rows.batches is not None:  # each has its own multipliers
        return np.ones(structure.n_inputs, bool)
    is_needed = np.bincount(rows.matrix.indices, minlength=structure.n_inputs) > 0
    for prior in structure.priors:
        is_needed[prior.columns] = True
    return is_needed
