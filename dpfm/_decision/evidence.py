"""The default decision rule: a softmax on a row's evidence for each topic, and on its columns."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from dpfm._model.posterior import Posterior
from dpfm._rows.tf_idf import damped_counts, token_weights
from dpfm._support.arrays import Array

KNOTS = np.arange(16)  # log(1 + length) of the rows at which a rule has a sharpness

_TOPIC_ODDS = 0.1


def log_factors(psi: Array, prevalence: Array) -> Array:
    """log(1 + 0.1 Psi_mk / p_m) for some columns by topics, where p is the corpus's distribution.

    Up to a constant, it is the log Bayes factor of "one token in eleven comes from topic k" against
    "all come from p".
    """
    return np.log1p(psi * (_TOPIC_ODDS / np.einsum("mk,k->m", psi, prevalence))[:, None])


def evidence_centres(psi: Array, prevalence: Array, factors: Array | None = None) -> Array:
    """Each topic's mean of `log_factors` under p."""
    corpus = np.einsum("mk,k->m", psi, prevalence)
    factors = log_factors(psi, prevalence) if factors is None else factors
    return np.einsum("mk,m->k", factors, corpus / corpus.sum())


def evidence_table(psi: Array, prevalence: Array, active: Array) -> Array:
    """What a token of column m says for topic k, as columns by topics."""
    factors = log_factors(psi, prevalence)
    factors -= evidence_centres(psi, prevalence, factors)
    factors *= active
    return np.ascontiguousarray(factors)


def topic_evidence(posterior: Posterior, chain: int) -> Array:
    """The `evidence_table` of a chain's topics, in which the dropped ones say nothing."""
    topics = posterior.summarise(chain)[0]
    is_heard = topics.active & ~posterior.is_set_aside(chain)
    return evidence_table(posterior.content_topics(chain), topics.prevalence, is_heard)


def row_lengths(matrix: csr_array, power: float) -> Array:
    """Each row's log(1 + length), in which a column's repeats count as they do in its weight."""
    return np.log1p(damped_counts(matrix, power).sum(axis=1))


def knot_weights(lengths: Array) -> Array:
    """Rows by knots: the weights that interpolate between them."""
    return (1 - abs(lengths.clip(max=KNOTS[-1])[:, None] - KNOTS)).clip(0)


@dataclass
class EvidenceRule:
    """A softmax whose weights suit the longest rows. A shorter row's logits move to the base."""

    evidence: Array
    weights: Array  # classes by topics; each topic's sum to 0
    intercepts: Array  # less the base
    base: Array
    idf: Array
    power: float
    direct: Array | None  # columns by classes
    curves: Array  # at each of the `KNOTS`: the logarithm of a row's trust, and its shift

    def factors(self, matrix: csr_array) -> tuple[Array, Array]:
        """The two factors by which each row's length scales the weights and the intercepts."""
        lengths = row_lengths(matrix, self.power)
        log_trust, shift = (np.interp(lengths, KNOTS, curve)[:, None] for curve in self.curves)
        return np.exp(log_trust), np.exp(log_trust) * (1 + shift)

    def probabilities(self, matrix: csr_array) -> Array:
        """Each row's probability of each class."""
        tokens = token_weights(matrix, self.idf, self.power)
        # einsum, unlike BLAS, gives a row the same bits among any other rows.
        gains = np.einsum("nk,ck->nc", tokens @ self.evidence, self.weights)
        if self.direct is not None:
            gains += tokens @ self.direct
        trust, intercept_scales = self.factors(matrix)
        return softmax(self.base + trust * gains + intercept_scales * self.intercepts, axis=1)
