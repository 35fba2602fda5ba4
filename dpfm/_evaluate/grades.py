"""Whether a factor is stable, variable or weak."""

import numpy as np

from dpfm._evaluate.stability import STABLE
from dpfm._model.posterior import Posterior
from dpfm._support.arrays import Array

WEAK = 0.25  # a coherence


def coherences(posterior: Posterior) -> Array:
    """Each topic's coherence, or NaN where it is not known. A merged one has its parts' mean."""
    if posterior.coherence is None:
        return np.full(posterior.structure.widths[0], np.nan)
    return posterior.curation.mixing(posterior.fitted_layers[0].prevalence) @ posterior.coherence


def is_weak(posterior: Posterior, layer: int) -> Array:
    """Whether each factor is filler. A meta-topic is if most of its tokens are in weak topics."""
    weak_parts = (coherences(posterior) < WEAK) | (posterior.has_structure is False)
    for above in posterior.by_tokens[1 : layer + 1]:
        weak_parts = above.components @ weak_parts
    return (weak_parts > 0.5) & posterior.layers[layer].active


def is_dispensable(posterior: Posterior) -> Array:
    """The topics that may be folded away or dropped: weak ones that no user has named or merged.

    If that would be all of them, it is none.
    """
    is_chosen = is_weak(posterior, 0)
    for topic in np.flatnonzero(is_chosen).tolist():
        is_chosen[topic] = posterior.given_name(0, topic) is None
    is_chosen &= ~posterior.edits.is_touched(0, len(is_chosen))
    if np.array_equal(is_chosen, posterior.layers[0].active):
        is_chosen[:] = False
    return is_chosen


def grades(posterior: Posterior, layer: int, stabilities: Array | None) -> Array:
    """Each factor's grade. Without ``stabilities``, one that is not weak has None."""
    result = np.full(posterior.structure.widths[layer], None, object)
    if stabilities is not None:
        result[:] = np.where(stabilities >= STABLE, "stable", "variable").tolist()
    result[is_weak(posterior, layer)] = "weak"
    return result
