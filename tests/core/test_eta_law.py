"""The step for eta keeps its law, also beside kinds, keywords, known topics, labels and batches.

The topics' totals are given, so no rows are needed, and counts can be large enough to tell eta.
"""

from dataclasses import replace

import numpy as np
import pytest

from dpfm._fit import eta
from dpfm._fit.gibbs_chain import LocalChain
from dpfm._fit.start.states import blank_state
from dpfm._model import multipliers as _multipliers
from dpfm._model.state import BatchCounts
from tests.core import joint
from tests.core.laws import Z_LIMIT, largest_drift

pytestmark = pytest.mark.slow

TOTALS = np.array([30, 3, 0, 100])  # of each topic, in each block and batch
N_ROWS = 20  # by which the keywords' prior counts grow
FEATURES = {
    "kinds": joint.with_kinds,
    "keywords": joint.with_keywords,
    "known": joint.with_known_topic,
    "labels": lambda structure: joint.with_labels(structure, 3),
}


def changes_of_one_chain(structure, n_batches, seed):
    rng = np.random.default_rng(seed)
    structure = replace(structure, eta=(rng.gamma(1.0),))
    loadings, _ = joint.draw_globals(structure, rng, N_ROWS)
    multipliers = joint.draw_multipliers(structure, max(1, n_batches), rng)
    if n_batches == 0:
        multipliers[:] = 1
    counts = np.zeros((len(multipliers), *structure.shapes[0]), np.int64)
    for batch, (topics, *_) in enumerate(joint.batches_loadings(structure, loadings, multipliers)):
        for block in structure.blocks:
            counts[batch, block.inputs] = rng.multinomial(TOTALS, topics[block.inputs].T).T
    state = replace(blank_state(structure, N_ROWS), counts=[counts.sum(axis=0)])
    chain = LocalChain(structure, state, seed, rows=None)
    scaling = joint.scaling_of(structure, loadings, multipliers)
    for step in range(2):
        if n_batches:
            by_topic = np.broadcast_to(TOTALS[:, None, None], scaling.norms.T.shape).astype("f4")
            by_input, exposures = counts.sum(axis=2).T.astype("f4"), by_topic / scaling.norms.T
            tables = by_input, by_topic, exposures, scaling.multipliers.T
            state.batches = BatchCounts(*tables, state.eta[0])
        chain.update(step, 1)
        chain.draw_loadings(step, 1)
        scaling = chain.scaling or scaling
    change = np.log(state.eta[0] / structure.eta[0])
    topics = chain.loadings[0][:, : len(TOTALS)]
    return {
        "eta": change,
        "eta by zeros": change * (state.counts[0] == 0).sum(),
        "topics": (topics**2).sum() - (loadings[0] ** 2).sum(),
        "multipliers": np.abs(np.log(scaling.multipliers)).sum()
        - np.abs(np.log(multipliers)).sum(),
    }


def drift(features, n_batches, n_chains=800):
    structure = joint.structure_of(6, (len(TOTALS),), (1.0,), (1.0,), learns_eta=True)
    for name in features.split():
        structure = FEATURES[name](structure)
    changes = [changes_of_one_chain(structure, n_batches, seed) for seed in range(n_chains)]
    return largest_drift(changes)


@pytest.fixture(autouse=True)
def weak_prior(monkeypatch):
    monkeypatch.setattr(_multipliers, "PRIOR", joint.MULTIPLIER_PRIOR)


@pytest.mark.parametrize("n_batches", [0, 2])
@pytest.mark.parametrize("features", ["", "keywords labels", "kinds known keywords"])
def test_the_step_keeps_the_joint_law(features, n_batches):
    score, name = drift(features, n_batches)
    assert score < Z_LIMIT, name


def test_prior_counts_that_the_step_overlooks_are_caught(monkeypatch):
    correct = eta._dirichlets

    def planted(state, structure, layer):
        return correct(state, replace(structure, priors=()), layer)

    monkeypatch.setattr(eta, "_dirichlets", planted)
    assert drift("keywords", 0)[0] > Z_LIMIT


def test_a_wrong_exposure_beside_batches_is_caught(monkeypatch):
    correct = eta.exposure_of_eta
    monkeypatch.setattr(eta, "exposure_of_eta", lambda *arguments: 0.8 * correct(*arguments))
    assert drift("", 2)[0] > Z_LIMIT
