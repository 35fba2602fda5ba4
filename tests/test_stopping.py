"""A fit without max_iter, which ends its burn-in when it has settled."""

import numpy as np
import pytest

from dpfm import DPFM
from dpfm._fit import gibbs
from dpfm._model.history import History
from tests.corpora import assert_same_model, interrupt_at, planted

pytestmark = pytest.mark.slow
SETTINGS = {"layers": (16, 4), "likelihood": "poisson", "n_draws": 5}


@pytest.fixture(scope="module")
def X():
    return planted(n_rows=150, length=30).matrix


@pytest.fixture(params=[0.1, -0.1])
def unsettled_until_300(monkeypatch, request):
    """Adds a steady rise or fall to the log likelihood of the first 300 sweeps."""
    trace = History.mean_of

    def drifting(history, column):
        return trace(history, column) + request.param * trace(history, "iteration").clip(max=300)

    monkeypatch.setattr(History, "mean_of", drifting)


def test_a_settled_fit_stops_before_the_limit_with_all_its_draws(X):
    model = DPFM(**SETTINGS).fit(X)
    assert model._posterior.burn_in < 300
    assert len(model.history_) == 3 * model.n_iter_ < 3000
    assert [len(draws) for draws in model._posterior.chains] == [2, 2, 2]


def test_burn_in_goes_on_while_the_fit_changes(X, unsettled_until_300):
    assert 300 < DPFM(**SETTINGS).fit(X)._posterior.burn_in < 330


def test_a_fit_that_never_settles_ends_at_the_limit(X, monkeypatch):
    monkeypatch.setattr(gibbs, "_SETTLED", -np.inf)
    assert 990 < DPFM(**SETTINGS, n_chains=1).fit(X).n_iter_ <= 1000


def test_a_given_length_is_obeyed(X, unsettled_until_300):
    assert DPFM(**SETTINGS, max_iter=57).fit(X).n_iter_ == 57


@pytest.mark.parametrize("stop", [100, 275, 320])
def test_threads_and_resuming_do_not_move_the_end(X, unsettled_until_300, stop, tmp_path):
    path = tmp_path / "run.ckpt"
    with pytest.raises(KeyboardInterrupt):
        DPFM(**SETTINGS, n_jobs=2).fit(X, checkpoint=path, callback=interrupt_at(stop))
    resumed = DPFM(**SETTINGS, n_jobs=1).fit(X, checkpoint=path, resume=True)
    assert_same_model(DPFM(**SETTINGS, n_jobs=1).fit(X), resumed, X)
