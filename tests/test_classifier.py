import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from dpfm import Counts, DPFMClassifier, load, read
from tests.core.laws import FALSE_ALARM
from tests.corpora import LONE_ROWS, assert_same_model, cosines, interrupt_at, planted
from tests.test_sources import parts_of, write_shards

CORPUS = planted(n_rows=900, n_columns=150, length=40)
TRAIN, TEST = CORPUS.matrix[:600], CORPUS.matrix[600:]
GROUPS, TEST_GROUPS = CORPUS.row_groups[:600], CORPUS.row_groups[600:]


def make(**settings):
    usual = {"layers": (15, 4), "max_iter": 80, "n_draws": 5, "likelihood": "poisson"}
    return DPFMClassifier(**usual | settings)


@pytest.fixture(scope="module")
def fitted():
    return make().fit(TRAIN, np.array(["a", "b", "c"])[GROUPS])


@pytest.mark.slow
@pytest.mark.parametrize("inference", ["gibbs", "svi"])
@pytest.mark.parametrize(
    "settings", [{}, {"label_form": "poisson"}, {"link": "gamma", "n_chains": 2}]
)
def test_both_decisions_find_the_groups(inference, settings):
    model = make(inference=inference, **settings).fit(TRAIN, GROUPS)
    for decision in ("evidence", "shares"):
        chances = model.set_params(decision=decision).predict_proba(TEST)
        assert_allclose(chances.sum(axis=1), 1, rtol=1e-12)
        assert model.score(TEST, TEST_GROUPS) > 0.97
        assert_array_equal(model.predict_proba(TEST[[5]]), chances[[5]])
    assert_allclose(model.class_topic_weights_.sum(axis=0), 1, rtol=1e-12)


def test_shuffled_labels_give_chance():
    rng = np.random.default_rng(0)
    model = make().fit(TRAIN, rng.permutation(GROUPS))
    # Rows of one group are alike, so predictions are held against labels that ignore the groups.
    right = (model.predict(TEST) == rng.permutation(TEST_GROUPS)).sum()
    assert stats.binomtest(int(right), 300, 1 / 3).pvalue > FALSE_ALARM
    assert model.score(TEST, TEST_GROUPS) < 0.6
    assert model.predict_proba(TEST).max(axis=1).mean() < 0.7


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spell", "settings", "classes"),
    [
        (lambda y: [None if at < 0 else "abc"[at] for at in y], {}, "abc"),
        (lambda y: [np.nan if at < 0 else "abc"[at] for at in y], {}, "abc"),
        (lambda y: pd.Categorical.from_codes(y, list("abc")), {}, "abc"),
        (lambda y: pd.Series(y, dtype="Int64").replace(-1, pd.NA), {}, range(3)),
        (lambda y: np.where(y < 0, np.nan, y), {}, range(3)),
        (lambda y: y, {"unlabelled": -1}, range(3)),
    ],
)
def test_every_spelling_of_a_missing_label(spell, settings, classes):
    y = np.where(np.arange(600) % 3, -1, GROUPS)
    model = make(max_iter=10, **settings).fit(TRAIN, spell(y))
    assert list(model.classes_) == list(classes)
    expected = make(max_iter=10, unlabelled=-1).fit(TRAIN, y)
    assert_array_equal(model.predict_proba(TEST), expected.predict_proba(TEST))
    assert model.score(TRAIN, spell(y)) == expected.score(TRAIN[y >= 0], y[y >= 0])


def test_minus_one_is_a_class():
    assert list(make(max_iter=5).fit(TRAIN, GROUPS - 1).classes_) == [-1, 0, 1]


@LONE_ROWS
def test_unlabelled_rows_teach_the_topics():
    y = np.where(np.arange(600) < 15, GROUPS, np.nan)
    with_all, alone = make(max_iter=200).fit(TRAIN, y), make(max_iter=200).fit(TRAIN[:15], y[:15])
    matches = [cosines(CORPUS.topics, m.components_).max(axis=1).mean() for m in (with_all, alone)]
    assert matches[0] > 0.9 > matches[1]


@pytest.mark.slow
def test_a_rare_class_is_not_lost():
    rows = np.append(np.flatnonzero(GROUPS != 0)[:400], np.flatnonzero(GROUPS == 0)[:8])
    fits = (make(random_state=seed).fit(TRAIN[rows], GROUPS[rows] == 0) for seed in range(12))
    predicted = np.array([fit.predict(TEST) for fit in fits])
    recalls = predicted[:, TEST_GROUPS == 0].mean(axis=1)
    assert recalls.mean() - 2 * recalls.std(ddof=1) / np.sqrt(len(recalls)) > 0.6
    assert predicted[:, TEST_GROUPS != 0].mean() < 0.02


def test_one_row_of_each_class_is_enough_to_tell_them_apart():
    rows = np.unique(GROUPS, return_index=True)[1]
    assert make().fit(TRAIN[rows], range(3)).score(TRAIN[rows], range(3)) == 1


@pytest.mark.slow
def test_a_thousand_classes():
    rng, y = np.random.default_rng(0), np.tile(np.arange(1000), 4)
    X = sparse.csr_array(rng.multinomial(40, rng.dirichlet(np.full(200, 0.03), 1000)[y]))
    predicted = make(layers=(48, 8), max_iter=40).fit(X[:3000], y[:3000]).predict(X[3000:])
    assert (predicted == y[3000:]).mean() > 0.5


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (np.zeros(600), "only one class"),
        (GROUPS[:-1], "599 labels, but X has 600 rows"),
        ([None] * 600, "missing labels only"),
        (GROUPS + 0.5, "continuous"),
        (["a", 1] * 300, "all text or all integers"),
    ],
)
def test_bad_labels_are_named(y, cause):
    with pytest.raises(ValueError, match=cause):
        make().fit(TRAIN, y)


def test_explanations_add_up_to_the_decision(fitted):
    rows, everything = TEST[:4], {"n_topics": 15, "n_features": 150}
    lines = fitted.explain(rows, **everything)
    assert list(lines.groupby("row").label.first()) == list(fitted.predict(rows))
    for line in lines.itertuples():
        assert sum(part for _, part in line.features) == pytest.approx(line.contribution)
        assert {name for name, _ in line.features} <= {f"x{at}" for at in rows[[line.row]].indices}
        assert sum(part for _, part in line.direct_features) == pytest.approx(line.direct)
    by_row = (fitted.explain(rows, label, **everything).groupby("row") for label in "ab")
    a, b = (own.contribution.sum() + own.direct.first() for own in by_row)
    chances = fitted.predict_proba(rows)
    assert np.ptp(np.log(chances[:, 0] / chances[:, 1]) - (a - b)) < 1e-9  # the intercepts


@pytest.mark.parametrize("decision", ["evidence", "shares"])
def test_explanations_name_the_classes_own_topics(fitted, decision):
    model = pickle.loads(pickle.dumps(fitted)).set_params(decision=decision)
    groups = CORPUS.topic_groups[cosines(model.components_, CORPUS.topics).argmax(axis=1)]
    for lines in (model.explain_classes(n_topics=1), model.explain(TEST[:20], n_topics=1)):
        assert list(lines.label) == ["abc"[group] for group in groups[lines.topic]]


@pytest.mark.slow
@pytest.mark.parametrize("inference", ["gibbs", "svi"])
def test_saving_threads_and_resuming(tmp_path, inference):
    y, path = pd.Series(list("abc"))[GROUPS], tmp_path / "run.ckpt"
    expected, model = make(inference=inference, n_jobs=1).fit(TRAIN, y), make(inference=inference)
    with pytest.raises(KeyboardInterrupt):
        model.fit(TRAIN, y, checkpoint=path, callback=interrupt_at(40))
    assert (load(path).predict(TEST) == expected.predict(TEST)).mean() > 0.9
    with pytest.raises(ValueError, match="other data"):
        model.fit(TRAIN, y[::-1], checkpoint=path, resume=True)
    model.fit(TRAIN, y, checkpoint=path, resume=True).save(tmp_path / "model.dpfm")
    for copy in (model, load(path), load(tmp_path / "model.dpfm")):
        assert_same_model(expected, copy, TEST)
        assert_array_equal(copy.predict_proba(TEST), expected.predict_proba(TEST))
        assert_array_equal(copy.classes_, expected.classes_, strict=True)


def test_labels_follow_their_rows_through_shards(tmp_path):
    order = np.argsort(GROUPS)
    folder = write_shards(tmp_path / "shards", parts_of(TRAIN[order], 50))
    assert make(inference="svi").fit(folder, GROUPS[order]).score(TEST, TEST_GROUPS) > 0.97


def test_weights_are_joined_to_the_rows_as_labels_are():
    corpus = planted(n_rows=200, n_columns=60, length=60)
    frame = pd.DataFrame(corpus.matrix.toarray(), [f"r{row}" for row in range(200)])
    labels = pd.Series(corpus.row_groups, frame.index)
    weights = pd.Series(np.repeat([0, 1], 100), frame.index)
    model = DPFMClassifier(12, max_iter=40).fit(frame, labels)
    labels[:100] = (labels[:100] + 1) % 3
    assert (
        model.score(frame, labels[::-1], weights[::-1]) == model.score(frame, labels, weights) > 0.9
    )
    with pytest.raises(ValueError, match="3 weights for 200 rows"):
        model.score(frame, labels, [1, 2, 3])


def test_a_list_of_counts_keeps_its_labels():
    corpus = planted(n_rows=200, n_columns=60, length=60)
    counts = Counts(corpus.matrix, labels=corpus.row_groups)
    model = DPFMClassifier(12, inference="svi", max_iter=40).fit([counts[:100], counts[100:]])
    assert model.score(counts) > 0.95


@pytest.mark.parametrize("decision", ["evidence", "shares"])
def test_embeddings_decide_where_words_cannot(decision):
    rng = np.random.default_rng(0)
    themes = rng.integers(4, size=600)
    rates = (0.4 * np.eye(4)[themes] + 0.15) @ rng.dirichlet(np.full(100, 0.2), 4)
    vectors = rng.normal(size=(4, 16))[themes] + 0.5 * rng.normal(size=(600, 16))
    counts = Counts(rng.multinomial(4, rates), embeddings=vectors)
    model = DPFMClassifier(8, decision=decision).fit(counts[:400], themes[:400])
    assert model.score(counts[400:], themes[400:]) > 0.9
    assert model.direct_coef_.shape == (4, 100)
    assert model.explain(counts[400:401]).features[0][0][0] == "(embedding)"
    with pytest.warns(UserWarning, match="these rows have none"):
        assert model.score(counts.matrix[400:], themes[400:]) < 0.7


def test_an_update_teaches_the_decision_a_new_theme():
    old = read(["cat dog pet fur", "bond fund bank cash"] * 40, labels=["home", "work"] * 40)
    model = DPFMClassifier(2, verbose=False).fit(old)
    model.update(
        ["moon rocket orbit star"] * 40 + ["cat dog fur"] * 40, ["work"] * 40 + ["home"] * 40
    )
    assert (model.added_["columns"], len(model.added_["topics"])) == (4, 1)
    new = read(["moon rocket", "cat pet", "bank fund"], like=model)
    assert list(model.predict(new)) == ["work", "home", "work"]
    with pytest.raises(ValueError, match="but the classes are"):
        model.update(["cat dog"], ["garden"])
