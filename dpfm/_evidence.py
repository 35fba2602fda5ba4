"""The default decision rule: a softmax on a row's evidence for each topic."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from dpfm._posterior import Posterior
from dpfm._utils.native import Array

_TOPIC_ODDS = 0.1


def topic_evidence(posterior: Posterior, chain: int) -> Array:
    """What a token of column m says for topic k, as columns by topics.

    It is log(1 + 0.1 Psi_mk / p_m), less its mean over the corpus p: up to a constant, the log
    Bayes factor of "one token in eleven comes from topic k" against "all come from p".
    """
    topics = (posterior.summarise(chain) if chain else posterior.layers)[0]
    corpus = np.einsum("k,km->m", topics.prevalence, topics.components)
    evidence = np.log1p(_TOPIC_ODDS * topics.components / corpus)
    evidence -= np.einsum("km,m->k", evidence, corpus)[:, None]
    return np.ascontiguousarray(evidence.T * topics.active)


def token_weights(matrix: csr_array) -> csr_array:
    """Repeats of a feature add little evidence, and neither does a row's length."""
    damped = matrix.astype(float)
    damped.data = 1 + np.log(damped.data)
    return normalize(damped, copy=False)


@dataclass
class EvidenceRule:
    evidence: Array
    weights: Array  # classes by topics; each topic's sum to 0
    intercepts: Array

    def probabilities(self, matrix: csr_array) -> Array:
        # einsum, unlike BLAS, gives a row the same bits in any batch.
        logits = np.einsum("nk,ck->nc", token_weights(matrix) @ self.evidence, self.weights)
        return softmax(logits + self.intercepts, axis=1)

    @classmethod
    def fit(cls, evidence: Array, features: Array, codes: Array, penalty: float) -> Self:
        centre = features.mean(axis=0)
        scale = np.sqrt(features.var(axis=0).sum() / 128) + 1e-12
        fitted = LogisticRegression(C=1 / penalty, max_iter=300)
        # One BLAS thread keeps the result the same on every machine size.
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            fitted.fit((features - centre) / scale, codes)
        weights, intercepts = fitted.coef_ / scale, fitted.intercept_
        if len(weights) == 1:
            weights, intercepts = (np.concatenate([-own, own]) / 2 for own in (weights, intercepts))
        return cls(evidence, weights, intercepts - np.einsum("ck,k->c", weights, centre))
