"""The one scoring function, and the fold-in that every LDA gets."""

from dataclasses import replace

import numpy as np

import dpfm
from benchmarks.corpora import Corpus
from dpfm._evaluate import rows
from dpfm._evaluate.prediction import Predictor
from dpfm._model.columns import Columns
from dpfm._model.draws import Draw, SparseLoadings
from dpfm._model.history import History
from dpfm._model.posterior import Posterior
from dpfm._model.structure import Block, Parameters, Structure, Sum

SWEEPS = 240  # of each test row, in all, for every method
SWEEPS_PER_DRAW = 8  # at each of dpfm's 30 draws


def lda_state(counts: np.ndarray, eta: float, alpha: np.ndarray) -> Draw:
    """An LDA's counts of topics by columns, and its priors."""
    alpha = np.resize(alpha, len(counts)).astype(float)
    means = np.tile(alpha / alpha.sum(), (len(Sum), 1))
    loadings = SparseLoadings.from_counts(counts.T, eta, smallest=1e-3 * eta)
    return Draw([loadings], Parameters([alpha], [alpha], alpha), [means], [alpha > 0], [])


def lda_predictor(runs: list[list[Draw]], threads: int) -> Predictor:
    """One layer without gates and with a fixed scale is LDA, so this is its collapsed fold-in."""
    first = runs[0][0].loadings[0]
    structure = Structure(
        (Block(np.arange(first.n_inputs)),), (len(first.totals),), (first.prior,), (1.0,), "gamma"
    )
    of_no_fit = History.for_depth(1), 0, 0, 0, 0, np.ones(1)
    posterior = Posterior(structure, Columns(first.n_inputs), 0, runs, *of_no_fit)
    return Predictor(posterior, SWEEPS // sum(map(len, runs)), threads, settling=10)


def own_predictor(model: dpfm.DPFM) -> Predictor:
    """A model's predictor, with as many sweeps as the peers get."""
    return replace(model._predictor("predict_sweeps"), sweeps=SWEEPS_PER_DRAW)


def perplexity(predictor: Predictor, corpus: Corpus, unseen_only: bool = False) -> float:
    return rows.perplexity(predictor, corpus.observed, corpus.scored, 0, 0, unseen_only)
