"""Batches share their topics, and shares are free of them."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import linregress
from sklearn.base import clone

from dpfm import DPFM, convert, load, read
from dpfm._tools.cli import main
from dpfm._tools.show import comparisons
from tests.corpora import SHORT_FITS, cosines
from tests.processes import LOCAL_CLUSTER

pytestmark = SHORT_FITS
QUICK = {"likelihood": "poisson", "n_jobs": 1, "max_iter": 12}
NAMES = [f"c{at}" for at in range(80)]
NEW = "no multipliers for"


def planted(length, sizes=(150, 150), is_private=False):
    """Rows sorted by batch, their shares, and the multipliers. Topic 3 may be the first's alone."""
    rng = np.random.default_rng(0)
    topics, beta = rng.dirichlet(np.full(80, 0.3), 4), rng.lognormal(0, 0.6, (len(sizes), 80))
    numbers = np.repeat(range(len(sizes)), sizes)
    shares = rng.gamma(0.2, size=(len(numbers), 4))
    shares[:, 3] *= (numbers == 0) | (not is_private)
    shares /= shares.sum(axis=1, keepdims=True)
    own = topics * beta[:, None]
    rates = np.einsum("nk,nkm->nm", shares, (own / own.sum(axis=2, keepdims=True))[numbers])
    frame = pd.DataFrame(rng.multinomial(length, rates), columns=NAMES)
    return frame.assign(site=[f"site{at}" for at in numbers]), shares, beta


def counted(frame):
    return read(frame, batch_column="site")


def error(found, shares):
    """The mean total variation, with each true topic's best partner."""
    own = found[:, (shares.T @ (found / np.linalg.norm(found, axis=0).clip(1e-9))).argmax(axis=1)]
    return (abs(own - shares).sum(axis=1) + 1 - own.sum(axis=1)).mean() / 2


def counting_noise(shares, length):
    """What that would be if every token's topic were seen."""
    return np.sqrt(shares * (1 - shares) / length / (2 * np.pi)).sum(axis=1).mean()


@pytest.mark.parametrize(
    ("length", "is_private", "settings"),
    [
        (1000, True, {}),
        (60, True, {"max_iter": 120}),
        (1000, False, {"inference": "svi", "max_iter": 80}),
    ],
)
def test_topics_are_shared_and_shares_are_right(length, is_private, settings):
    frame, shares, beta = planted(length, is_private=is_private)
    X = counted(frame)
    model = DPFM(4, likelihood="poisson", n_jobs=1, **settings).fit(X)
    assert error(model.transform(X), shares) < 3 * counting_noise(shares, length)
    first = model.batch_features(5).query("batch == 'site0'").feature.str[1:].astype(int)
    assert (beta[0, first] > beta[1, first]).all()


def test_a_new_batch_and_a_lone_row_are_placed_and_the_row_is_not_kept():
    frame, shares, _ = planted(1000, (100, 100, 1, 100))
    model = DPFM(4, likelihood="poisson", n_jobs=1).fit(counted(frame[:201]))
    assert set(model.batch_features().batch) == {"site0", "site1"}
    assert len(model._posterior.batches.multipliers) == 2
    with pytest.warns(UserWarning, match=NEW):
        found = model.transform(read(frame[200:], like=model))
    assert error(found, shares[200:]) < 3 * counting_noise(shares, 1000)
    with pytest.warns(UserWarning, match="these rows name none"):
        np.testing.assert_allclose(model.transform(frame[NAMES][201:]), found[1:], atol=0.15)


@pytest.mark.parametrize("likelihood", ["poisson", "negative_binomial"])
def test_every_result_follows_the_rows_batch(likelihood, tmp_path):
    frame, *_ = planted(200, (40, 40))
    frame.loc[0, NAMES] = 0
    X = counted(frame)
    model = DPFM((4, 2), **QUICK | {"likelihood": likelihood}).fit(X, validation=X[1:9])
    X, swapped = X[1:], read(frame[NAMES], like=model, batches=[*frame.site[::-1]])[1:]
    assert model.perplexity(X) < model.perplexity(swapped)
    chances = model.predictive_distribution(X)
    np.testing.assert_allclose(chances.sum(axis=1), 1, rtol=1e-4)
    logs = (X.matrix * np.log(chances)).sum() / X.matrix.sum()
    assert model.perplexity(X, X) == pytest.approx(np.exp(-logs), rel=1e-4)
    np.testing.assert_allclose(model.shares(X, normalize=False).sum(axis=1), 200)
    np.testing.assert_array_equal(model.transform(X[[70]]), model.transform(X)[[70]])
    assert len(model.fold_changes(X, 0, n=2)) == 2
    model.report(tmp_path / "report.html", X)


@pytest.mark.slow
def test_intervals_cover_the_shares_only_in_the_rows_own_batch():
    frame, shares, _ = planted(1000, (100, 100))
    model = DPFM(4, likelihood="poisson", n_jobs=1).fit(counted(frame))
    partners = (shares.T @ model.transform(counted(frame))).argmax(axis=1)
    is_present = shares > 0.1

    def coverage(sites):
        ends = model.share_intervals(read(frame[NAMES], like=model, batches=[*sites]))
        lower, upper = (end.to_numpy()[:, partners] for end in ends)
        return ((lower <= shares) & (shares <= upper))[is_present].mean()

    error_of_coverage = np.sqrt(0.9 * 0.1 / len(frame))
    assert coverage(frame.site) > 0.9 - 4 * error_of_coverage > coverage(frame.site[::-1])


def donors(n_donors=40, n_cells=30, seed=0):
    """Cells of biased donors, their covariates, the topics, and what disease does to the shares."""
    rng = np.random.default_rng(seed)
    topics, beta = rng.dirichlet(np.full(200, 0.1), 4), rng.lognormal(0, 0.5, (n_donors, 200))
    is_ill, means = np.arange(n_donors) % 2, np.array([[1, 1, 1, 1], [2, 0.4, 0.8, 0.8]]) / 4
    donors_means = np.array([rng.dirichlet(20 * means[state]) for state in is_ill])
    donor = np.arange(n_donors).repeat(n_cells)
    shares = np.array([rng.dirichlet(0.5 * donors_means[number] + 1e-3) for number in donor])
    biased = topics * beta[:, None]
    rates = np.einsum("nk,nkm->nm", shares, (biased / biased.sum(axis=2, keepdims=True))[donor])
    covariates = pd.DataFrame(
        {"ill": is_ill[donor], "donor": [f"d{number}" for number in donor]}
    ).assign(depth=rng.random(len(donor)))
    X = read(rng.multinomial(300, rates), batches=covariates.donor.tolist())
    return X, covariates, topics, means[1] - means[0]


@pytest.fixture(scope="module")
def study():
    X, covariates, topics, effects = donors()
    model = DPFM(4, n_jobs=1).fit(X)
    return X, covariates, model, cosines(topics, model.components_).argmax(axis=1), effects


def test_effects_among_donors_are_right_and_count_each_donor_once(study):
    X, covariates, model, partners, effects = study
    found = model.effects(X, "ill", covariates).set_index("factor").loc[partners]
    assert (abs(found.estimate - effects) < 3.5 * found.std_error).all()
    assert found.q_value.iloc[0] < 0.01
    by_donor = model.effects(X, "ill", covariates, cluster="donor").set_index("factor")
    np.testing.assert_allclose(found.std_error, by_donor.std_error[partners])


@pytest.mark.parametrize("covariate", ["depth", "donor"])
def test_rows_are_independent_where_no_covariate_goes_by_batch(study, covariate):
    X, covariates, model, *_ = study
    found = model.effects(X, covariate, covariates)
    by_row = model.effects(X, covariate, covariates, cluster=np.arange(len(X)))
    np.testing.assert_allclose(found.std_error, by_row.std_error, rtol=0.05)


def test_the_report_compares_donors(study, tmp_path):
    X, covariates, model, partners, _ = study
    (shown,) = comparisons.summarise(
        model._predictor("transform_sweeps"), X, "ill", covariates, None
    )
    expected = model.expected_shares(X, "ill", covariates, cluster="donor")
    expected = expected[expected.factor == partners[0]][["estimate", "lower", "upper"]]
    np.testing.assert_allclose(shown["layers"][0][partners[0]], expected, atol=1e-5)
    model.report(tmp_path / "report.html", X, by="ill", covariates=covariates)


def test_fold_changes_are_free_of_a_batch_that_holds_most_of_a_topic():
    frame, shares, beta = planted(1000, is_private=True)
    X = counted(frame)
    model = DPFM(4, likelihood="poisson", n_jobs=1).fit(X)
    private = int((shares[:, 3] @ model.transform(X)).argmax())
    topics = np.random.default_rng(0).dirichlet(np.full(80, 0.3), 4)
    is_common = (topics[3] > 0.004) & (topics[:3].mean(axis=0) > 0.004)
    changes = model.fold_changes(X, private, columns=is_common).log2_fold_change
    truth, bias = np.log2([topics[3] / topics[:3].mean(axis=0), beta[0] / beta[1]])[:, is_common]
    fit = linregress(bias, changes - np.polyval(np.polyfit(truth, changes, 1), truth))
    # Without the multipliers, the slope would be about the other batch's part of the other rows.
    assert abs(fit.slope) < 3 * fit.stderr < 0.5


@pytest.mark.parametrize("method", ["update", "partial_fit"])
def test_further_rows_may_bring_a_new_batch(method):
    frame, shares, beta = planted(300, (150, 150, 150))
    model = DPFM(4, likelihood="poisson", n_jobs=1, verbose=False).fit(counted(frame[:300]))
    getattr(model, method)(counted(frame[300:]))
    found = model.transform(counted(frame))  # without a warning of an unknown batch
    assert error(found, shares) < 3 * counting_noise(shares, 300)
    last = model.batch_features(5).query("batch == 'site2'").feature.str[1:].astype(int)
    assert (beta[2, last] > np.sqrt(beta[0, last] * beta[1, last])).all()


@pytest.mark.parametrize("method", ["update", "partial_fit"])
def test_batches_that_the_model_lacks_are_refused(method):
    frame, *_ = planted(50, (20, 20))
    model = DPFM(4, **QUICK).fit(frame[NAMES])
    with pytest.raises(ValueError, match="fitted without any"):
        getattr(model, method)(counted(frame))


@pytest.mark.parametrize("inference", ["gibbs", "svi"])
def test_resuming_saving_and_threads_change_nothing(inference, tmp_path):
    frame, *_ = planted(100, (30, 30))
    X, model, path = counted(frame), DPFM((5, 2), inference=inference, **QUICK), tmp_path / "ckpt"
    clone(model).fit(X, checkpoint=path, callback=lambda own, _: own.n_iter_ == 3)
    with pytest.raises(ValueError, match="other data"):
        clone(model).fit(counted(frame.assign(site=[1, 2] * 30)), checkpoint=path, resume=True)
    resumed = clone(model).set_params(n_jobs=2).fit(X, checkpoint=path, resume=True)
    resumed.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").transform(X), model.fit(X).transform(X))


@pytest.mark.slow
def test_shards_and_a_cluster_take_them(tmp_path):
    distributed = pytest.importorskip("distributed")
    frame, *_ = planted(100, (30, 30))
    convert(frame, tmp_path / "shards", batch_column="site", shard_size=1500)
    X, model = counted(frame), DPFM((5, 2), **QUICK | {"max_iter": 5})
    local, streamed = clone(model).fit(X), clone(model).set_params(inference="svi")
    changes = local.batch_features(80).set_index(["batch", "feature"]).log2_fold_change
    with distributed.Client(
        processes=False, protocol="tcp://", n_workers=2, **LOCAL_CLUSTER
    ) as client:
        model.fit(tmp_path / "shards", client=client)
        np.testing.assert_array_equal(model.transform(tmp_path / "shards"), local.transform(X))
        for where in (client, None):
            own = streamed.fit(tmp_path / "shards", client=where).batch_features(80)
            assert own.set_index(["batch", "feature"]).log2_fold_change.corr(changes) > 0.5


def test_a_shell_takes_a_column_or_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, *_ = planted(100, (20, 20))
    frame.to_csv("with.csv", index=False)
    frame[NAMES].to_csv("without.csv", index=False)
    frame.site.to_csv("sites.csv", index=False, header=False)
    for at, given in enumerate(["with.csv --batch-column site", "without.csv --batches sites.csv"]):
        assert main(f"fit {given} -o {at}.dpfm --layers 3 --max-iter 9".split()) == 0
        assert main(f"transform {at}.dpfm {given} -o {at}.csv".split()) == 0
    pd.testing.assert_frame_equal(pd.read_csv("0.csv"), pd.read_csv("1.csv"))


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        (["a"] * 19, "each of the 20 rows"),
        (["a", "b"] * 9 + ["a", None], "has no batch"),
        (["a"] * 20, "at least two"),
        ([*range(20)], "two rows each"),
    ],
)
def test_what_cannot_be_right_is_refused(batches, message):
    frame, *_ = planted(50, (10, 10))
    with pytest.raises(ValueError, match=message):
        DPFM().fit(read(frame[NAMES], batches=batches))
