"""Effects and curves where shares are skewed, groups are small, or the model has more to it."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from dpfm import DPFM, DPFMClassifier, read
from dpfm._tools.effects.design import Design
from tests.corpora import LONE_ROWS, cosines

pytest.importorskip("formulaic")
pytestmark = pytest.mark.filterwarnings("ignore:Topics .* are nearly mixtures")

N, TRIALS = 1500, 40
YEARS = pd.DataFrame({"year": np.repeat(np.arange(1790, 2020), 3)})


def counts(rng, rates, length):
    return csr_array(rng.multinomial(length, rates / rates.sum(axis=1, keepdims=True)))


def at_most(rate, n_trials):
    return rate + 3 * np.sqrt(rate * (1 - rate) / n_trials)


@pytest.fixture(scope="module")
def twelve():
    """Most rows lack most topics."""
    rng = np.random.default_rng(0)
    topics, shares = rng.dirichlet(np.full(400, 0.05), 12), rng.dirichlet(np.full(12, 0.1), N)
    X = counts(rng, shares @ topics, 100)
    model = DPFM(16, likelihood="poisson", max_iter=150, n_chains=1, n_draws=4, n_jobs=1).fit(X)
    numbers = cosines(topics, model.components_).argmax(axis=1)

    def event():
        """One topic fills half of each row for 8 years in 230, and is absent otherwise."""
        rng = np.random.default_rng(0)
        own = np.c_[YEARS.year.between(2001, 2008), rng.dirichlet(np.ones(11), len(YEARS))]
        return counts(rng, own @ topics, 300), YEARS, numbers[0]

    return SimpleNamespace(
        model=model, X=X, topics=topics, shares=shares, numbers=numbers, event=event
    )


def discoveries(model, X, draw, formula="t", cluster=None, **others):
    """How often the formula's last term has a q under 0.05. Intervals must agree with tests."""
    found = []
    for _ in range(TRIALS):
        table = model.effects(X, formula, pd.DataFrame({"t": 1 * draw()} | others), cluster=cluster)
        assert ((table.p_value < 0.05) == (table.lower * table.upper > 0)).all()
        found.append((table.q_value[table.term == table.term.iloc[-1]] < 0.05).any())
    return np.mean(found)


@pytest.mark.slow
@pytest.mark.parametrize("size", [10, 50, None])
def test_a_small_random_group_or_a_skewed_number_has_no_effects(twelve, size):
    rng = np.random.default_rng(1)

    def draw():
        return rng.permutation(N) < size if size else rng.lognormal(0, 2, N)

    assert discoveries(twelve.model, twelve.X, draw) < at_most(0.05, TRIALS)


def test_a_small_cell_is_judged_by_the_rows_that_are_like_it(twelve):
    """Half of the topics occur only in a tenth of the rows, where they vary far more."""
    rng, is_rich = np.random.default_rng(2), np.arange(N) < N // 10
    shares = twelve.shares + 1e-9
    shares[~is_rich, :6] = 0
    X = counts(rng, shares @ twelve.topics, 100)

    def draw():
        return np.r_[rng.permutation(N // 10) < 10, rng.random(N - N // 10) < 0.5]

    found = discoveries(twelve.model, X, draw, "rich * t", rich=1 * is_rich)
    assert found < at_most(0.05, TRIALS)


def test_five_random_clusters_of_fifty_have_no_effects(twelve):
    rng, cluster = np.random.default_rng(3), np.repeat(np.arange(50), 30)
    shares = rng.gamma(3 * rng.dirichlet(np.ones(12), 50)[cluster]) + 1e-12
    X = counts(rng, shares @ twelve.topics, 100)
    found = discoveries(twelve.model, X, lambda: (rng.permutation(50) < 5)[cluster], "t", cluster)
    assert found < at_most(0.05, TRIALS)


def test_a_small_group_s_real_effect_is_found(twelve):
    shares, t = twelve.shares.copy(), 1 * (np.arange(N) < 20)
    shares[:20, 0] += 0.5
    X = counts(np.random.default_rng(4), shares @ twelve.topics, 100)
    table = twelve.model.effects(X, "t", pd.DataFrame({"t": t}))
    assert list(table.factor[table.q_value < 0.05]) == [twelve.numbers[0]]


def test_small_groups_intervals_cover_their_shares(twelve):
    table = twelve.model.expected_shares(twelve.X, pd.Series(np.arange(N) // 10).astype("category"))
    truth = table.groupby("factor").estimate.transform("mean")
    assert ((truth < table.lower) | (table.upper < truth)).mean() < at_most(0.05, len(table))
    assert table.lower.min() == 0


@pytest.mark.parametrize(("unit", "size"), [("row", 1), ("cluster", 30)])
def test_what_one_row_or_cluster_decides_has_an_estimate_alone(twelve, unit, size):
    rows = np.arange(N)
    known = pd.DataFrame({"t": 1 * (rows < size), "age": rows * 7 % 60})
    options = {"cluster": rows // 30} if unit == "cluster" else {}
    with pytest.warns(UserWarning, match=f"no interval or test for 't': a single {unit}"):
        table = twelve.model.effects(twelve.X, "t + age", known, **options)
    assert table.estimate.notna().all()
    for name in ("std_error", "lower", "upper", "p_value", "q_value"):
        assert table[name].isna().equals(table.term == "t")
    with pytest.warns(UserWarning, match=f"a single {unit}"):
        table = twelve.model.expected_shares(twelve.X, ["t", "age"], known, **options)
    assert table.estimate.notna().all() and table.upper.isna().equals(table.t == 1)


@pytest.mark.parametrize("formula", ["C(a) * C(b)", "C(a):poly(b, 9)", "C(a + 200 * b, Sum)"])
def test_too_many_terms_are_refused_before_any_is_made(twelve, monkeypatch, formula):
    monkeypatch.delattr(Design, "_made")
    known = pd.DataFrame(np.random.default_rng(0).integers(200, size=(N, 2)), columns=["a", "b"])
    with pytest.raises(ValueError, match="terms or more"):
        twelve.model.effects(twelve.X, formula, known)


def test_a_curve_peaks_where_its_topic_does(twelve):
    X, years, topic = twelve.event()
    table = twelve.model.expected_shares(X, "year", years)
    curve = table[table.factor == topic].set_index("year")
    assert 2001 <= curve.estimate.idxmax() <= 2008
    assert curve.lower[2004] < 0.5 < curve.upper[2004] and curve.lower[2004] > 0.35
    assert (curve.lower.loc[:1990] < 0.01).all()
    assert curve.period_start.min() == 1790 and curve.period_end.max() == 2019
    periods = curve.drop_duplicates("period_start")
    lengths = periods.period_end - periods.period_start + 1
    assert_allclose(lengths @ periods.period_mean, 8 * 0.5, rtol=0.1)
    spline = twelve.model.expected_shares(X, "year", years, formula="bs(year, df=8)")
    assert min(own[["estimate", "lower"]].min(axis=None) for own in (table, spline)) == 0


def test_a_curve_does_not_follow_noise_or_clusters(twelve):
    rng, patient = np.random.default_rng(5), np.repeat(np.arange(100), 15)
    X = counts(rng, rng.dirichlet(np.ones(12), 100)[patient] @ twelve.topics, 100)
    table = twelve.model.expected_shares(X, pd.Series(patient, name="age"), cluster=patient)
    table = table[table.factor.isin(twelve.numbers)]
    assert table.groupby("factor").estimate.std().median() < 0.02  # patients differ by 0.08
    assert ((table.lower > 1 / 12) | (table.upper < 1 / 12)).mean() < at_most(0.05, 12)


@pytest.mark.parametrize("n_codes", [2, 20])
def test_kinds_have_effects_and_a_missing_kind_has_none(n_codes):
    """Two codes cannot tell four topics apart, so rows without words are then left out."""
    rng = np.random.default_rng(0)
    words, codes = (rng.dirichlet(np.full(size, 0.2), 4) for size in (100, n_codes))
    arm, is_quiet = rng.integers(2, size=(2, 1000))
    shares = rng.dirichlet(np.full(4, 0.2), 1000) + np.outer(arm, [0.5, 0, 0, 0])
    shares /= shares.sum(axis=1, keepdims=True)
    has_words = rng.random((1000, 1)) > 0.7 * is_quiet[:, None]
    X = np.c_[rng.multinomial(50, shares @ words) * has_words, rng.multinomial(5, shares @ codes)]
    model = DPFM(4, likelihood="poisson", max_iter=150, n_chains=1, n_jobs=1)
    model.fit(X, feature_groups=["word"] * 100 + ["code"] * n_codes)
    known, order = pd.DataFrame({"arm": arm, "quiet": is_quiet}), model.components_[:, :100]
    with pytest.warns(match="without the kinds") if n_codes == 2 else nullcontext():
        table = model.effects(X, "arm + quiet", known).set_index("factor")
    table = table.loc[cosines(words, order).argmax(axis=1)]
    truth = np.linalg.lstsq(np.c_[np.ones(1000), known], shares, rcond=None)[0][1:].T.ravel()
    assert (abs(table.estimate - truth) < 3 * table.std_error).all()
    assert table.q_value.iloc[0] < 0.001


@pytest.mark.slow
def test_a_classifier_s_labels_have_effects_only_if_the_rows_bear_them_out(twelve):
    rng, X = np.random.default_rng(6), twelve.X[:600]

    def effects(labels, covariate):
        model = DPFMClassifier(16, max_iter=80, n_chains=1, n_jobs=1).fit(X, labels)
        return model.effects(X, "t", pd.DataFrame({"t": 1 * covariate}))

    random, real = rng.random(600) < 0.5, twelve.shares[:600, :3].sum(axis=1) > 0.5
    assert effects(random, random).q_value.min() > 0.05
    assert effects(random, random ^ (rng.random(600) < 0.1)).q_value.min() > 0.05
    assert effects(real, real).q_value.min() < 0.001


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The limits")
@LONE_ROWS
def test_wars_peak_in_their_years(data_folder):
    X = read(data_folder / "sotu" / "speeches.csv.gz", passages=0)
    X = X[X.metadata.year.astype(int) > 1930]
    model = DPFM(n_jobs=1).fit(X)
    table = model.expected_shares(X, "year").set_index("year")
    for word, first, last in [("iraq", 2002, 2008), ("vietnam", 1965, 1973)]:
        uses = model.components_[:, list(X.feature_names).index(word)] * model.layers_[0].prevalence
        assert first <= table.estimate[table.factor == uses.argmax()].idxmax() <= last
