"""Batches share their topics, and shares are free of them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from dpfm import DPFM, DPFMClassifier, convert, load, read
from dpfm._cli import main
from tests.corpora import SHORT_FITS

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
    assert len(model._posterior.multipliers) == 2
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
    lower, upper = model.share_intervals(X[-3:])
    assert (lower <= upper).all(axis=None)
    assert len(model.fold_changes(X, 0, n=2)) == 2
    model.report(tmp_path / "report.html", X)
    with pytest.raises(ValueError, match="model with batches"):
        model.effects(X, "site")
    with pytest.raises(ValueError, match="partial_fit takes no"):
        model.partial_fit(X)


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


def test_shards_and_a_cluster_take_them(tmp_path):
    distributed = pytest.importorskip("distributed")
    frame, *_ = planted(100, (30, 30))
    convert(frame, tmp_path / "shards", batch_column="site", shard_size=1500)
    X, model = counted(frame), DPFM((5, 2), **QUICK | {"max_iter": 5})
    local, streamed = clone(model).fit(X), clone(model).set_params(inference="svi")
    changes = local.batch_features(80).set_index(["batch", "feature"]).log2_fold_change
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(processes=False, **options) as client:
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
    ("batches", "model", "message"),
    [
        (["a"] * 19, DPFM(), "each of the 20 rows"),
        (["a", "b"] * 9 + ["a", None], DPFM(), "has no batch"),
        (["a"] * 20, DPFM(), "at least two"),
        ([*range(20)], DPFM(), "two rows each"),
        (["a", "b"] * 10, DPFMClassifier(), "classifier"),
        (["a", "b"] * 10, DPFM(eta="learn"), "cannot be combined"),
    ],
)
def test_what_cannot_be_right_is_refused(batches, model, message):
    frame, *_ = planted(50, (10, 10))
    with pytest.raises(ValueError, match=message):
        model.fit(read(frame[NAMES], batches=batches), [0, 1] * 10)
