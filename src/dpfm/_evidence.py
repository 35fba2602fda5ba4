"""The default decision rule: a softmax on a row's evidence for each topic, and on its columns."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax
from threadpoolctl import ThreadpoolController

from dpfm._posterior import Posterior
from dpfm._utils.native import Array

_TOPIC_ODDS = 0.1


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """It keeps a rule the same on every size of machine."""
    return _thread_pools().limit(limits=1, user_api="blas")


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
    topics = (posterior.summarise(chain) if chain else posterior.layers)[0]
    return evidence_table(topics.components.T, topics.prevalence, topics.active)


def token_weights(matrix: csr_array, idf: Array) -> csr_array:
    """Repeats of a feature add little evidence, and neither does a row's length."""
    weights = (1 + np.log(matrix.data, dtype=float)) * idf[matrix.indices]
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    return csr_array((weights, matrix.indices, matrix.indptr), matrix.shape)


@dataclass
class EvidenceRule:
    evidence: Array
    weights: Array  # classes by topics; each topic's sum to 0
    intercepts: Array
    idf: Array
    direct: Array | None  # columns by classes

    def probabilities(self, matrix: csr_array) -> Array:
        tokens = token_weights(matrix, self.idf)
        # einsum, unlike BLAS, gives a row the same bits in any batch.
        logits = np.einsum("nk,ck->nc", tokens @ self.evidence, self.weights)
        if self.direct is not None:
            logits += tokens @ self.direct
        return softmax(logits + self.intercepts, axis=1)
