"""Shares as a linear function of a row's frequencies: noisy, but not shrunk toward the mean.

With Psi as topics by columns, a row's expected frequencies are f = s Psi. So with
W = diag(1 / the corpus's frequencies), s = f W Psi' (Psi W Psi')^-1 is unbiased however short the
row. Idle topics are left out.
"""

import numpy as np

from dpfm._model import as_shares
from dpfm._posterior import Posterior
from dpfm._utils.native import Array
from dpfm._utils.notes import note

_ALIKE = 1000  # the inflation of a topic's variance at which the others all but make it up


class Unmixing:
    """``matrix`` is columns by ``factors``, which are the active ones of a layer."""

    def __init__(self, posterior: Posterior, layer: int) -> None:
        if posterior.structure.kinds:
            raise ValueError(
                "Effects and comparisons need a model without kinds of columns. Fit one to a "
                "single kind, or to all columns without their kinds."
            )
        bottom = posterior.layers[0]
        self._draws = [draw.loadings[0] for draw in posterior.chains[0]]
        self._numbers = np.flatnonzero(bottom.active)
        self._topics = bottom.components[self._numbers]
        self._weights = 1 / (as_shares(bottom.prevalence[self._numbers]) @ self._topics)
        weighted = self._topics * self._weights
        products = weighted @ self._topics.T
        self._inverse = np.linalg.pinv(products, 1e-10, hermitian=True)
        is_lost = np.diag(self._inverse @ products) < 0.999
        is_alike = is_lost | (np.diag(self._inverse) * np.diag(products) > _ALIKE)
        if layer == 0 and is_alike.any():
            note(
                f"Topics {self._numbers[is_alike][:8].tolist()} are nearly mixtures of others, so "
                "their effects are hard to tell apart. Fit fewer topics."
            )
        self._to_topics = weighted.T @ self._inverse
        self._ascent = _ascent(posterior, layer)
        self.factors = np.flatnonzero(posterior.layers[layer].active)
        self.matrix: Array = self._to_topics @ self._ascent

    def covariances(self, frequencies: Array) -> Array:
        """How doubt about the topics moves ``frequencies @ matrix``: factors by lines by lines.

        To first order, a change D in Psi moves the shares s by
        ((f - s Psi) W D' - s D W Psi') (Psi W Psi')^-1. D varies between the stored draws, and
        within each as a Dirichlet.
        """
        shares = frequencies @ self._to_topics
        left_over = np.ascontiguousarray(((frequencies - shares @ self._topics) * self._weights).T)
        moves, sizes = [], []
        for draw in self._draws:
            counts = draw.counts()[:, self._numbers]
            sizes.append(size := draw.totals[self._numbers] + draw.prior * draw.n_inputs)
            pull = (counts.T @ left_over + draw.prior * left_over.sum(axis=0)).T / size
            mixed = counts @ (shares / size).T + draw.prior * (shares / size).sum(axis=1)
            moves.append(pull @ self._inverse @ self._ascent - mixed.T @ self.matrix)
        centred = (moves - np.mean(moves, axis=0)).transpose(2, 1, 0)
        between = centred @ centred.transpose(0, 2, 1) / max(1, len(moves) - 1)
        spread = self._topics @ self.matrix**2 - (self._topics @ self.matrix) ** 2
        spread = spread.clip(0) / (np.mean(sizes, axis=0)[:, None] + 1)
        return between + (shares * spread.T[:, None]) @ shares.T


def _ascent(posterior: Posterior, layer: int) -> Array:
    """Active topics by a layer's active factors: the part of each one's use that is theirs."""
    result = np.eye(posterior.layers[0].active.sum())
    for below, above in zip(posterior.layers, posterior.layers[1 : layer + 1], strict=False):
        uses = above.components[np.ix_(above.active, below.active)].T
        result = result @ as_shares(uses * above.prevalence[above.active])
    return result
