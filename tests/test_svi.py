import copy
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dpfm import DPFM, _core, load
from dpfm._fit.pruning import close_unused
from dpfm._fit.svi_chain import SviChain
from dpfm._model.native import factor_table
from dpfm._model.structure import Sum
from tests.corpora import LONE_ROWS, SHORT_FITS, assert_same_model, cosines, interrupt_at, planted


def make(**settings):
    usual = {"layers": (9, 4), "inference": "svi", "max_iter": 60, "batch_size": 32, "n_draws": 4}
    if settings.get("inference") == "gibbs":
        return DPFM(**usual | {"batch_size": 128} | settings)
    return DPFM(**usual | {"local_sweeps": 3} | settings)


@pytest.fixture(scope="module")
def corpus():
    return planted()


def worst_match(corpus, model):
    return cosines(corpus.topics, model.components_).max(axis=1).min()


def test_a_step_is_the_natural_gradient_step():
    rng = np.random.default_rng(0)
    average, counts = rng.random((40, 21), np.float32), rng.poisson(2, (40, 21))
    counts[3, 4] = 10**12
    expected, out = 0.7 * average + 2.5 * counts, factor_table(40, 21)
    _core.blend_loadings(average, counts, 0.7, 2.5, 0.1, out, 2)
    assert_allclose(average, expected, rtol=1e-6)
    weights = 0.1 + np.maximum(expected - 1, 0.9 * expected)
    assert_allclose(out[:, :21], weights / weights.sum(axis=0), rtol=1e-6)


@pytest.mark.parametrize(
    ("layers", "link"), [(24, "bernoulli"), ((24, 6), "gamma"), ((24, 6, 3), "bernoulli")]
)
@pytest.mark.slow
def test_planted_topics_are_found(corpus, layers, link):
    model = DPFM(layers, inference="svi", link=link, batch_size=64, max_iter=1000).fit(
        corpus.matrix
    )
    assert worst_match(corpus, model) > 0.95
    assert model.layers_[0].active.sum() <= 18


@pytest.mark.slow
def test_threads_and_resuming_change_nothing(X, tmp_path):
    expected = make(n_jobs=1).fit(X)
    assert_same_model(expected, make(n_jobs=5).fit(X), X)
    for stop in (1, 4, 7, 50):
        model, path = make(), tmp_path / f"{stop}.ckpt"
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, checkpoint=path, callback=interrupt_at(stop))
        assert_same_model(expected, make().fit(X, checkpoint=path, resume=True), X)
        assert_same_model(expected, model.fit(X, resume=True), X)


@pytest.mark.slow
def test_schedules(X, tmp_path):
    def same(left, right):
        return np.array_equal(make(**left).fit(X).components_, make(**right).fit(X).components_)

    assert same({"kappa": 0.7, "tau": 9}, {"learning_rate": lambda step: (step + 9) ** -0.7})
    assert same({"learning_rate": 0.1}, {"learning_rate": lambda step: 0.1})
    assert not same({}, {"learning_rate": 0.1})
    assert not same({}, {"shuffle": False})
    with pytest.raises(ValueError, match=r"learning_rate\(3\) must be"):
        make(learning_rate=lambda step: step / 2).fit(X)

    make(learning_rate=lambda step: 0.1).fit(X).save(tmp_path / "model.dpfm")
    with pytest.raises(ValueError, match="was a callable"):
        load(tmp_path / "model.dpfm").partial_fit(X)


@pytest.mark.slow
@pytest.mark.parametrize("inference", ["svi", "gibbs"])
def test_early_stopping(X, inference):
    settings = {"inference": inference, "max_iter": 5000, "burn_in": 100, "evaluate_every": 50}
    model = make(**settings).fit(X[:90], validation=X[90:])
    scores = model.history_.set_index("iteration").validation_perplexity.dropna()
    assert model.n_iter_ == scores.index[-1] < 5000
    assert scores.iloc[-3:].min() > 0.999 * scores.loc[101:].iloc[:-3].min()
    watched = make(**settings | {"max_iter": 900, "n_iter_no_change": None})
    assert watched.fit(X[:90], validation=X[90:]).n_iter_ == 900


@pytest.mark.slow
def test_partial_fit_learns_from_nothing(corpus):
    model = DPFM((24, 6), total_samples=2000, local_sweeps=6)
    for start in list(range(0, 2000, 125)) * 25:
        model.partial_fit(corpus.matrix[start : start + 125])
    assert model.n_iter_ == len(model.history_) == 400
    assert worst_match(corpus, model) > 0.95


def test_the_state_of_a_stream_grows_with_the_rows_that_it_has_seen(corpus):
    """If it lagged, all factors would seem rarer than they are, and the rarest would die out."""
    model = DPFM((24, 6))
    for start in range(0, 2000, 125):
        model.partial_fit(corpus.matrix[start : start + 125])
    tokens_in_a_row = model._posterior.chains[0][-1].row_means[0][Sum.ASSIGNED].sum()
    lengths = corpus.matrix.sum(axis=1)
    assert tokens_in_a_row == pytest.approx(lengths.mean(), abs=4 * lengths.std() / np.sqrt(125))


@pytest.mark.slow
def test_partial_fit_teaches_a_gibbs_model_new_topics(corpus):
    old, new = (corpus.matrix[(corpus.row_groups == 0) == side] for side in (False, True))
    model = DPFM((24, 6), max_iter=200, merge_duplicates=False).fit(old)
    before = model.perplexity(new), model.perplexity(old)
    for _ in range(15):
        model.partial_fit(corpus.matrix, total_samples=2000)
    assert model.perplexity(new) < before[0] / 2
    assert model.perplexity(old) < 1.05 * before[1]


@pytest.mark.parametrize("inference", ["svi", "gibbs"])
@SHORT_FITS
def test_partial_fit_goes_on_alike_after_saving(X, tmp_path, inference):
    model = make(inference=inference).fit(X).partial_fit(X[:50])
    model.save(tmp_path / "model.dpfm")
    copies = load(tmp_path / "model.dpfm"), pickle.loads(pickle.dumps(model))
    before = model.components_
    model.partial_fit(X[50:], total_samples=500)
    assert not np.array_equal(before, model.components_)
    for own in copies:
        assert_same_model(model, own.partial_fit(X[50:], total_samples=500), X)


def test_partial_fit_builds_its_chain_once_and_draws_when_asked(X, monkeypatch):
    calls = []
    for name in ("__init__", "draw"):
        method = getattr(SviChain, name)

        def noted(*arguments, name=name, method=method):
            calls.append(name)
            return method(*arguments)

        monkeypatch.setattr(SviChain, name, noted)
    # Else the search for topics that one row holds would make draws of these small topics.
    settings = {"likelihood": "poisson", "merge_duplicates": False}
    looked_at, model = make(**settings), make(**settings)
    for _ in range(3):
        model.partial_fit(X)
    assert calls == ["__init__"]
    for _ in range(3):
        looked_at.partial_fit(X).name_factors({0: "first"})
    assert_same_model(model, looked_at, X)
    assert looked_at.partial_fit(X).get_feature_names_out()[0] == "first"
    assert_same_model(model.fit(X), make(**settings).fit(X), X)


def test_copies_go_on_alike_across_the_end_of_burn_in(X):
    model = make(likelihood="poisson", batch_size=6, local_sweeps=1, n_chains=2, max_iter=None)
    for _ in range(15):
        model.partial_fit(X)
    twin = model
    for rows in (114, 6, 12, 120):  # steps 319, 320, 322 and 342; draws are due at 320 and 340
        twin = copy.copy(twin)
        assert_same_model(model.partial_fit(X[:rows]), twin.partial_fit(X[:rows]), X)
    assert len(model._posterior.chains[0]) == 3


def test_a_refused_batch_changes_nothing(X):
    model = make().partial_fit(X)
    before = model.transform(X)
    with pytest.raises(ValueError, match="59 features"):
        model.partial_fit(X[:, :59])
    with pytest.raises(ValueError, match="total_samples"):
        model.partial_fit(X, total_samples=5)
    assert_array_equal(model.transform(X), before)


@LONE_ROWS
def test_empty_minibatches_and_huge_counts(X):
    dense = X.toarray()
    dense[:70], dense[80, 3] = 0, 10**9
    model = make(shuffle=False).fit(dense)
    assert np.isfinite(model.history_).all(axis=None)
    assert np.isfinite(model.perplexity(X))


@pytest.mark.parametrize("n_rows", [100, 10**7])
def test_a_closed_factor_goes_back_to_its_prior_on_any_number_of_rows(n_rows):
    sums = np.full((len(Sum), 2), float(n_rows))
    sums[[Sum.ASSIGNED, Sum.SHARE, Sum.TABLES], 1] /= 100  # it is open, but explains nothing
    close_unused(SimpleNamespace(counts=[np.ones((3, 2))], sums=[sums]), 0)
    assert list(sums[Sum.SENT]) == [n_rows, 0]
    assert_allclose((1 + sums[Sum.TABLES]) / (1 + sums[Sum.EXPOSURE]), 1)
