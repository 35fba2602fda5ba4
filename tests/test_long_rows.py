"""Rows of many counts: the start by EM, and the shares of new rows at any length."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import xlogy
from sklearn.exceptions import ConvergenceWarning

from dpfm import DPFM
from dpfm._fit.start import expected_counts
from tests.core.laws import Z_LIMIT
from tests.corpora import SHORT_FITS, assert_same_model, cosines, mixtures

CORPUS = mixtures(300, 8, 96, 3000, eta=4)  # its topics overlap much


@pytest.fixture(scope="module")
def fitted():
    return DPFM(8).fit(CORPUS.matrix)


def deviance(X, shares, topics):
    X = X.toarray()
    return 2 * xlogy(X, X / (shares @ topics * X.sum(axis=1, keepdims=True))).mean()


def three_topics_each(model, length, n_rows=60):
    rng, truth = np.random.default_rng(0), np.zeros((n_rows, 8))
    for row in truth:
        row[rng.choice(8, 3, replace=False)] = rng.dirichlet([2, 2, 2])
    rates = truth @ model.components_
    return truth, rng.multinomial(length, rates / rates.sum(axis=1, keepdims=True))


def likeliest_shares(topics, row):
    def loss(shares):
        rates = shares @ topics
        return shares.sum() - row @ np.log(rates) / row.sum(), 1 - topics @ (
            row / rates
        ) / row.sum()

    limits, exact = [(1e-12, None)] * len(topics), {"ftol": 1e-15, "gtol": 1e-10}
    return minimize(loss, np.full(len(topics), 0.1), jac=True, bounds=limits, options=exact).x


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"inference": "svi", "max_iter": 30}])
def test_a_fit_explains_long_rows_as_well_as_their_true_topics(settings):
    model = DPFM((20, 4), **settings).fit(CORPUS.matrix)
    assert model.layers_[0].active.sum() == 8
    ours = deviance(CORPUS.matrix, model.transform(CORPUS.matrix), model.components_)
    assert ours < deviance(CORPUS.matrix, CORPUS.shares, CORPUS.topics)


def test_threads_do_not_change_the_start(fitted):
    assert_same_model(DPFM(8, n_jobs=1).fit(CORPUS.matrix), fitted, CORPUS.matrix)


@pytest.mark.parametrize("length", [1000, 10**4, 10**6, 10**10])
@pytest.mark.slow
def test_shares_are_as_good_as_the_likeliest_and_intervals_cover(fitted, length, instruction_set):
    truth, X = three_topics_each(fitted, length)
    best = np.array([likeliest_shares(fitted.components_, row) for row in X])
    ours, theirs = (abs(own - truth).sum(axis=1).mean() / 2 for own in (fitted.transform(X), best))
    assert ours < theirs + min(0.02, theirs) + 1e-4
    lower, upper = (own.to_numpy() for own in fitted.share_intervals(X))
    covered = ((lower <= truth) & (truth <= upper))[truth > 0]
    assert covered.mean() > 0.9 - Z_LIMIT * np.sqrt(0.09 / covered.size)


@pytest.mark.parametrize("link", ["bernoulli", "gamma"])
@pytest.mark.parametrize("likelihood", ["poisson", "negative_binomial"])
def test_a_long_row_of_one_topic_is_all_that_topic(link, likelihood):
    model = DPFM((8, 2), link=link, likelihood=likelihood, max_iter=20).fit(CORPUS.matrix)
    X = (10**6 * model.components_).round()
    assert np.diag(model.transform(X)).min() > 0.95
    assert_allclose(np.diag(model.activations(X)), 1, rtol=1e-6)


@pytest.mark.slow
def test_a_rare_topic_gets_little_of_short_rows_of_the_common_one_that_it_resembles():
    corpus, rng = mixtures(3000, 5, 200, 100, eta=0.1), np.random.default_rng(0)
    rare = np.where(rng.random(200) < 0.7, corpus.topics[0], rng.dirichlet(np.full(200, 0.1)))
    rare /= rare.sum()
    X = np.vstack([corpus.matrix.toarray(), rng.multinomial(100, rare, 60)])
    model = DPFM(8, max_iter=80).fit(X)
    alike = cosines(rare[None], model.components_)[0]
    assert alike.max() > 0.95
    assert model.layers_[0].prevalence[alike.argmax()] < 0.04
    shares = model.transform(rng.multinomial(10, corpus.topics[0], 300))
    assert shares[:, alike.argmax()].mean() < 0.02


@SHORT_FITS
def test_a_fit_from_a_model_climbs_to_other_long_rows(fitted):
    moved = 0.7 * CORPUS.topics + 0.3 * mixtures(1, 8, 96, 1, seed=1, eta=4).topics
    X = csr_array(np.random.default_rng(0).multinomial(3000, CORPUS.shares @ moved))
    model = DPFM(8, max_iter=10).fit(X, start=fitted)
    assert deviance(X, model.transform(X), model.components_) < deviance(X, CORPUS.shares, moved)
    centred = (own.components_ - own.components_.mean(axis=0) for own in (fitted, model))
    assert_array_equal(cosines(*centred).argmax(axis=1), np.arange(8))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* give it back")
def test_flat_topics_of_overdispersed_rows_are_kept_apart_from_one_that_all_rows_have():
    rng = np.random.default_rng(0)
    common = rng.dirichlet(np.full(96, 2))
    peaks = [rng.dirichlet(96 * flatness * common) for flatness in [1.5] * 3 + [0.05] * 7]
    topics = 0.7 * np.array(peaks) + 0.3 * common
    is_present = rng.random((500, 10)) < [1, 0.4, 0.3, 1, *[0.15] * 6]
    amounts = is_present * rng.lognormal([8] * 3 + [7] * 7, 0.7, (500, 10))
    model = DPFM().fit(rng.poisson(rng.gamma(30, amounts @ topics / 30)))
    assert cosines(topics, model.components_[model.layers_[0].active]).max(axis=1).min() > 0.95


def test_a_start_that_is_still_climbing_warns(monkeypatch):
    monkeypatch.setattr(expected_counts, "_LEAST_GAIN", -np.inf)
    with pytest.warns(ConvergenceWarning, match="still climbing"):
        DPFM(8, max_iter=5, merge_duplicates=False).fit(CORPUS.matrix[:50])
