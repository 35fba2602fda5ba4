import multiprocessing
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from dpfm import DPFM, _core
from dpfm._evaluate import prediction as _prediction
from dpfm._model.native import thread_count
from tests.corpora import LONE_ROWS, SHORT_FITS, assert_same_model, planted

pytestmark = SHORT_FITS


@pytest.mark.parametrize(
    ("kernel", "link", "likelihood"),
    [
        ("auto", "bernoulli", "poisson"),
        ("blocked", "gamma", "poisson"),
        ("auto", "gamma", "negative_binomial"),
    ],
)
@LONE_ROWS
def test_threads_do_not_change_the_model(instruction_set, kernel, link, likelihood):
    settings = {"kernel": kernel, "link": link, "likelihood": likelihood, "eta": "learn"}
    X = planted(n_rows=300).matrix.tolil()
    X[3, 4] = 10**6
    first, *others = (
        DPFM((21, 9, 3), max_iter=50, n_draws=5, **settings, n_jobs=n).fit(X) for n in (1, 2, 5)
    )
    for other in others:
        assert_same_model(first, other, X.tocsr())


def test_seeds_matter(X):
    seeds = 0, 1, None, None, np.random.default_rng(0), np.random.RandomState(0)
    fits = {DPFM(5, max_iter=5, random_state=seed).fit(X).components_.tobytes() for seed in seeds}
    assert len(fits) == len(seeds)


@pytest.mark.parametrize("method", ["transform", "predictive_distribution", "activations"])
def test_a_rows_result_is_its_own(model, X, method, monkeypatch):
    call = getattr(model, method)
    whole = np.asarray(call(X))
    order = np.random.default_rng(0).permutation(X.shape[0])
    assert_array_equal(call(X[order]), whole[order])
    assert_array_equal(call(X[[7]]), whole[[7]])
    monkeypatch.setattr(_prediction, "_CHUNK_ENTRIES", 100)
    assert_array_equal(call(X), whole)


def test_threadpoolctl_limits_apply():
    with threadpool_limits(1):
        assert thread_count(None) == thread_count(-1) == 1
        assert thread_count(3) == 3


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_fit(X):
    def fit():
        return DPFM(8, max_iter=20, n_jobs=2).fit(X).components_

    expected = fit()
    context = multiprocessing.get_context("fork")
    child = context.Process(target=lambda: sys.exit(not np.array_equal(fit(), expected)))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.slow
def test_the_environment_can_force_an_instruction_set():
    def run(name):
        command = [sys.executable, "-c", "import dpfm; print(dpfm._core.instruction_set())"]
        environment = os.environ | {"DPFM_ISA": name}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    assert run("Baseline").stdout.strip() == _core.instruction_sets()[0] == "baseline"
    assert "DPFM_ISA is 'mmx'" in run("mmx").stderr
