"""Known topics stay as they are, and a fit adds only those that they lack."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from dpfm import DPFM, Counts, load
from dpfm._tools.cli import main
from tests.corpora import SHORT_FITS, cosines

pytestmark = SHORT_FITS
NAMES = [f"c{at}" for at in range(96)]
QUICK = {"likelihood": "poisson", "n_jobs": 1, "max_iter": 20}


def planted(length, n_new=2, n_unused=0, n_rows=300, seed=0):
    """Rows, the catalogue, and the true topics and shares. The six known ones come first."""
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(96, 0.2), 6 + n_new + n_unused)
    shares = rng.dirichlet(np.full(6 + n_new, 0.3), n_rows)
    X = Counts(rng.multinomial(length, shares @ topics[: 6 + n_new]), NAMES)
    known = np.delete(topics, range(6, 6 + n_new), axis=0)
    frame = pd.DataFrame(known, [f"S{at}" for at in range(len(known))], NAMES)
    return X, frame, topics[: 6 + n_new], shares


def errors(model, X, frame, topics, shares):
    """In total variation: of the worst topic, and of each row's shares."""
    distances = abs(topics[:, None] - model.components_).sum(axis=2) / 2
    found = model.transform(X)
    own = found[:, distances.argmin(axis=1)]
    return distances.min(axis=1).max(), (abs(own - shares).sum(axis=1) + 1 - own.sum(axis=1)) / 2


def counting_noise(shares, length):
    """The mean total variation of shares if every token's topic were seen."""
    return np.sqrt(shares * (1 - shares) / length / (2 * np.pi)).sum(axis=1).mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("length", "n_new", "n_unused", "settings"),
    [
        (3000, 2, 10, {}),
        (3000, 0, 0, {"n_chains": 1, "max_iter": 20}),
        (100, 2, 0, {"max_iter": 120}),
        (3000, 2, 0, {"inference": "svi", "max_iter": 60}),
    ],
)
def test_the_new_are_found_and_all_shares_are_right(length, n_new, n_unused, settings):
    X, frame, topics, shares = planted(length, n_new, n_unused)
    model = DPFM(24, fixed_topics=frame, likelihood="poisson", n_jobs=1, **settings).fit(X)
    np.testing.assert_allclose(model.components_[: len(frame)], frame, atol=1e-7)
    assert list(model.shares(X[:1]))[: len(frame)] == list(frame.index)
    assert model.layers_[0].active.sum() == 6 + n_new
    topic_error, row_errors = errors(model, X, frame, topics, shares)
    assert topic_error < 7 * counting_noise(topics, length * len(X) / 8)
    assert row_errors.mean() < 2.5 * counting_noise(shares, length)


@pytest.mark.parametrize(("layers", "n_rows"), [(6, 60), ((20, 4), 1)])
def test_none_is_learnt_without_room_or_rows(layers, n_rows):
    X, frame, *_ = planted(500, n_rows=n_rows)
    model = DPFM(layers, fixed_topics=frame, **QUICK).fit(X)
    assert list(model.shares(X)) == list(frame.index)


def test_columns_are_matched_by_name_along_either_axis():
    X, frame, *_ = planted(200, n_rows=40)
    usual = DPFM(7, fixed_topics=frame, **QUICK).fit(X)
    turned = DPFM(7, fixed_topics=4 * frame.T[::-1], **QUICK).fit(X)
    np.testing.assert_array_equal(turned.components_, usual.components_)
    with pytest.warns(UserWarning, match="X lacks 48 columns"):
        half = DPFM(7, fixed_topics=frame, **QUICK).fit(X[:, :48])
    own = frame.iloc[0, :48]
    np.testing.assert_allclose(half.components_[0], own / own.sum(), atol=1e-7)
    with pytest.warns(UserWarning, match="only new topics can explain"):
        DPFM(7, fixed_topics=frame.iloc[:, :48], **QUICK).fit(X)


def test_a_model_serves_and_survives_cloning_saving_and_streams(tmp_path):
    X, *_ = planted(200, n_rows=60)
    atlas = DPFM(3, **QUICK).fit(X).name_factors({1: "second"})
    model = clone(DPFM(5, fixed_topics=atlas, **QUICK)).fit(X)
    model.save(tmp_path / "model.dpfm")
    saved = load(tmp_path / "model.dpfm")
    later = saved.partial_fit(X), clone(saved).partial_fit(X), pickle.loads(pickle.dumps(model))
    for own in later:
        np.testing.assert_allclose(own.components_[:3], atlas.components_, atol=1e-7)
        assert own.get_feature_names_out()[1] == "second"


@pytest.mark.parametrize("inference", ["gibbs", "svi"])
def test_a_resumed_fit_is_the_same(inference, tmp_path):
    X, frame, *_ = planted(200, n_rows=60)
    model = DPFM((9, 3), fixed_topics=frame, inference=inference, **QUICK)
    path = tmp_path / "fit.ckpt"
    clone(model).fit(X, checkpoint=path, callback=lambda own, _: own.n_iter_ == 3)
    with pytest.raises(ValueError, match="other fixed_topics"):
        clone(model).set_params(fixed_topics=frame**2).fit(X, checkpoint=path, resume=True)
    resumed = clone(model).fit(X, checkpoint=path, resume=True)
    np.testing.assert_array_equal(resumed.transform(X), model.fit(X).transform(X))


def test_a_shell_takes_a_table_or_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, frame, *_ = planted(200, n_rows=40)
    pd.DataFrame(X.matrix.toarray(), columns=NAMES).to_csv("rows.csv", index=False)
    frame.T.to_csv("known.txt", sep="\t", index_label="Type")
    for given, made in [("known.txt", "first.dpfm"), ("first.dpfm", "second.dpfm")]:
        command = f"fit rows.csv --fixed-topics {given} -o {made} --layers 6 --max-iter 9"
        assert main([*command.split(), "--likelihood", "poisson"]) == 0
        np.testing.assert_allclose(load(made).components_, frame, atol=1e-7)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda frame: frame.to_numpy(), {}, "must be a data frame"),
        (lambda frame: -frame, {}, "negative"),
        (lambda frame: frame.assign(a="x", b="y"), {}, "has text in 'a', 'b'"),
        (lambda frame: frame.add_prefix("x"), {}, "none of the columns"),
        (lambda frame: frame.mul([0, 1, 1, 1, 1, 1], axis=0), {}, "S0.* no weight"),
        (lambda frame: frame.iloc[[0, 0]], {}, "another's name"),
        (lambda frame: frame, {"layers": 5}, "room for 5"),
        (lambda frame: frame, {"keywords": {"S0": ["c1"]}}, "another's name"),
        (lambda frame: frame, {"keywords": {"a": ["c1"]}, "layers": 6}, "have 7 topics"),
    ],
)
def test_bad_references_are_refused(change, settings, message):
    X, frame, *_ = planted(50, n_rows=10)
    with pytest.raises(ValueError, match=message):
        DPFM(fixed_topics=change(frame), **settings).fit(X)


@pytest.mark.slow
def test_unused_known_topics_do_not_hide_new_ones():
    rng = np.random.default_rng(2)
    topics = rng.dirichlet(np.full(500, 0.1), 49)
    X = rng.multinomial(10, rng.dirichlet(np.full(9, 0.1), 1000) @ topics[:9])
    model = DPFM(fixed_topics=pd.DataFrame(np.delete(topics, [6, 7, 8], axis=0))).fit(X)
    new = model.components_[46:][model.layers_[0].active[46:]]
    assert sorted(cosines(topics[6:9], new).max(axis=0) > 0.9) == [True] * 3


@pytest.mark.slow
def test_a_new_topic_of_a_few_deep_rows_is_learnt_beside_known_ones():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(500, 0.1), 7)
    usual = rng.multinomial(3000, rng.dirichlet(np.full(6, 0.1), 200) @ topics[:6])
    X = np.vstack([usual, rng.multinomial(3000, topics[6], 8)])
    model = DPFM(fixed_topics=pd.DataFrame(topics[:6])).fit(X)
    assert model.layers_[0].active.sum() == 7
    assert cosines(topics[6:], model.components_[6:7]) > 0.99


def test_a_known_topic_of_a_few_rows_is_not_credited_to_its_neighbour():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(60, 0.3), 5)
    topics[4] = 0.6 * topics[3] + 0.4 * topics[4]
    is_treated = np.arange(400) < 12
    shares = np.c_[rng.dirichlet(np.ones(4), 400), np.zeros(400)]
    shares[is_treated] = shares[is_treated] / 2 + [0, 0, 0, 0, 0.5]
    X = rng.multinomial(2000, shares @ topics)
    model = DPFM(5, fixed_topics=pd.DataFrame(topics), **QUICK).fit(X)
    found = model.effects(X, "treated", pd.DataFrame({"treated": is_treated * 1}))
    assert found.lower[3] < 0
    assert abs(found.estimate[4] - 0.5) < 4 * found.std_error[4]


def test_a_table_is_turned_when_its_names_differ_only_in_case():
    X, frame, *_ = planted(500, n_new=0, n_rows=60)
    model = DPFM(6, fixed_topics=frame.T.rename(index=str.upper), **QUICK).fit(X)
    np.testing.assert_allclose(model.components_, frame, atol=1e-6)


def test_a_file_without_names_keeps_its_first_column(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, frame, *_ = planted(500, n_new=0, n_rows=60)
    rows = [f"r{row}" for row in range(60)]
    pd.DataFrame(X.matrix.toarray(), rows, NAMES).to_csv("cells.csv")
    frame.to_csv("known.csv", index=False)
    assert (
        main(["fit", "cells.csv", "--fixed-topics", "known.csv", "--layers", "6", "-o", "model"])
        == 0
    )
    np.testing.assert_allclose(load("model").components_, frame, atol=1e-6)
