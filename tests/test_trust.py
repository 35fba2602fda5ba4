import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, sparse
from scipy.optimize import linear_sum_assignment
from sklearn.exceptions import ConvergenceWarning

from dpfm import DPFM
from dpfm._evaluate import rows
from dpfm._evaluate.convergence import effective_size, r_hat
from dpfm._evaluate.prediction import Predictor
from dpfm._evaluate.stability import STABLE
from dpfm._fit.start import chains
from dpfm._tools.cli import main
from tests.core.laws import Z_LIMIT
from tests.corpora import SHORT_FITS, assert_same_model, cosines, planted


def autoregressive(correlation, shape, seed=0):
    noise = np.random.default_rng(seed).normal(size=shape)
    return signal.lfilter([1], [1, -correlation], noise)


@pytest.mark.parametrize("correlation", [-0.3, 0, 0.9, 0.999])
@pytest.mark.parametrize("shape", [(2, 21), (4, 500)])
def test_r_hat_and_ess_agree_with_arviz(correlation, shape):
    with warnings.catch_warnings(action="ignore"):
        arviz = pytest.importorskip("arviz")
    traces = autoregressive(correlation, shape).round(1)
    assert r_hat(traces) == pytest.approx(float(arviz.rhat(traces)), rel=1e-9)
    assert effective_size(traces) == pytest.approx(float(arviz.ess(traces)), rel=1e-2)


def test_r_hat_and_ess_of_known_chains():
    sizes = [effective_size(autoregressive(0.5, (4, 2000), seed)) for seed in range(30)]
    assert abs(np.mean(sizes) - 8000 / 3) < Z_LIMIT * np.std(sizes) / 30**0.5
    traces = autoregressive(0, (4, 2000))
    assert (
        r_hat(traces)
        < 1.01
        < r_hat(traces * [[1], [1], [1], [3]])
        < r_hat(traces + np.c_[[0, 0, 2, 2]])
    )
    assert r_hat(np.ones((2, 20))) == 1


def test_chains_are_pooled_and_compared():
    corpus = planted(n_rows=700)
    train, test = corpus.matrix[:600], corpus.matrix[600:]
    one, three = DPFM((24, 5), max_iter=50).fit(train), DPFM((24, 5)).fit(train)
    assert [len(draws) for draws in three._posterior.chains] == [10, 10, 10]
    assert len(three.history_) == 3 * three.n_iter_
    pooled, posterior = three.predictive_distribution(test), three._posterior
    alone = Predictor(replace(posterior, chains=posterior.chains[:1]), 8, 1)
    assert not np.array_equal(pooled, rows.distribution(alone, test, None))
    assert np.isfinite(three.diagnostics()).all(axis=None)
    real = cosines(corpus.topics, three.components_).argmax(axis=1)
    assert three.stability().iloc[real].min() > STABLE
    assert three.stability(layer=1).nlargest(3).min() > STABLE
    with pytest.raises(ValueError, match="n_chains"):
        one.stability()


@SHORT_FITS
def test_topics_of_noise_are_not_stable():
    noise = np.random.default_rng(0).poisson(0.1, (300, 300))
    model = DPFM(10, max_iter=100, n_chains=2, merge_duplicates=False).fit(noise)
    assert (active := model.layers_[0].active).sum() > 5
    assert 0 < model.stability().to_numpy()[active].mean() < STABLE


@pytest.mark.slow
def test_only_an_unsettled_fit_warns(monkeypatch):
    X = planted(n_rows=500).matrix
    with pytest.warns(ConvergenceWarning, match="rose by"), monkeypatch.context() as patched:
        # So it begins with blank topics.
        patched.setattr(chains.ChainStarter, "_with_topics", lambda _, __, state, *___: state)
        DPFM((24, 5), max_iter=20, burn_in=1).fit(X)
    with warnings.catch_warnings(action="error"):
        DPFM((24, 5), max_iter=500).fit(X)
        DPFM((24, 5), inference="svi", batch_size=32, max_iter=1000).fit(X)


@pytest.mark.slow
def test_eta_is_learnt():
    rng = np.random.default_rng(0)
    for eta in (0.02, 0.2):
        topics = rng.dirichlet(np.full(400, eta), 8)
        X = rng.multinomial(100, rng.dirichlet(np.full(8, 0.1), 600) @ topics)
        learnt = DPFM(8, link="gamma", eta="learn", max_iter=300).fit(X).layers_[0].eta
        assert 0.6 * eta < learnt < eta / 0.6


@pytest.mark.parametrize("link", ["gamma", "bernoulli"])
@pytest.mark.slow
def test_intervals_cover_nine_in_ten(link):
    rng, n_topics, n_columns = np.random.default_rng(1), 5, 200
    topics = rng.dirichlet(np.full(n_columns, 0.2), n_topics)
    is_on = (rng.random((1800, n_topics)) < 0.5) | (link == "gamma")
    theta = rng.gamma(is_on * (0.4 if link == "gamma" else 2)) * 10
    counts = rng.poisson(theta @ topics)
    theta, counts = theta[counts.any(axis=1)], counts[counts.any(axis=1)]
    model = DPFM(n_topics, link=link, eta=0.2, b=10 / 11, merge_duplicates=False).fit(counts[300:])
    order = linear_sum_assignment(cosines(topics, model.components_), maximize=True)[1]

    def assert_covered(lower, truth, upper):
        # A share can be exactly 0 or 1, and tie with an end; 90% must lie between the two counts.
        strictly, weakly = (lower < truth) & (truth < upper), (lower <= truth) & (truth <= upper)
        error = Z_LIMIT * np.sqrt(0.09 / truth.size)
        assert strictly.mean() - error < 0.9 < weakly.mean() + error

    weights = [model.feature_intervals(topic, columns=range(n_columns)) for topic in order]
    assert_covered(
        np.array([w.lower for w in weights]), topics, np.array([w.upper for w in weights])
    )
    lower, upper = (end.to_numpy()[:, order] for end in model.share_intervals(counts[:300]))
    assert_covered(lower, theta[:300] / theta[:300].sum(axis=1, keepdims=True), upper)


def test_intervals_are_ordered_and_a_rows_own(model, X):
    top = model.feature_intervals(int(model.layers_[0].prevalence.argmax()), 3)
    assert ((top.lower < top.weight) & (top.weight < top.upper)).all()
    lower, upper = model.share_intervals(X[:6], layer=1)
    assert (lower <= upper).all(axis=None)
    assert_allclose(model.share_intervals(X[[4]], layer=1)[1], upper.loc[[4]], rtol=0)


def test_the_tree_and_the_exports_lead_with_the_stable_topics():
    """Beside twelve topics there are rows of noise, which each chain divides in its own way."""
    noise = np.random.default_rng(0).poisson(0.2, (400, 300))
    X = sparse.block_diag([planted(n_rows=400).matrix, noise], format="csr")
    model = DPFM(24, merge_duplicates=False).fit(X)
    frame, stability = model.hierarchy(), model.stability().to_numpy()
    assert_allclose(frame.stability, stability[frame.factor], rtol=1e-12)
    is_doubtful = (frame.stability < STABLE).tolist()
    assert is_doubtful == sorted(is_doubtful) and 0 < sum(is_doubtful) < len(frame)
    lines = model.to_text(show_weak=True).splitlines()
    assert [line.endswith(("(variable)", "(weak)")) for line in lines] == is_doubtful
    assert model.to_dot().count("style=") == sum(is_doubtful)


def test_a_sound_topic_that_the_chains_cut_differently_is_variable():
    """Each row has two of 30 small themes, which ten topics can share out in any way."""
    rng = np.random.default_rng(0)
    themes = np.kron(np.eye(30), np.full(20, 1 / 20))
    X = rng.multinomial(40, themes[rng.integers(30, size=(1500, 2))].mean(axis=1))
    frame = DPFM(10).fit(X).hierarchy().query("grade != 'weak'")
    assert (frame.grade == "variable").any()
    assert (frame.grade == "variable").equals(frame.stability < STABLE)


def test_a_finished_fit_of_several_chains_resumes_as_it_was(X, tmp_path):
    settings = {"layers": 6, "n_chains": 3, "burn_in": 10, "n_draws": 2, "max_iter": 14}
    options = {"checkpoint": tmp_path / "run.ckpt", "resume": True}
    first = DPFM(**settings).fit(X, **options)
    assert_same_model(DPFM(**settings).fit(X, **options), first, X)


def test_a_model_of_one_chain_says_that_it_cannot_tell(X, tmp_path, capsys):
    for n_chains in 1, 2:
        model = DPFM(6, max_iter=20, n_chains=n_chains).fit(X)
        model.save(tmp_path / "model.dpfm")
        model.report(tmp_path / "report.html")
        assert not main(["topics", str(tmp_path / "model.dpfm")])
        shown = model.to_text(), capsys.readouterr().out, (tmp_path / "report.html").read_text()
        assert ["cannot tell which topics" in text for text in shown] == [n_chains == 1] * 3


def test_effects_say_which_topics_are_stable(X):
    model, arms = DPFM(6).fit(X), pd.DataFrame({"arm": np.arange(120) % 2})
    assert model.effects(X, "arm", arms).stable.tolist() == (model.stability() >= STABLE).tolist()
