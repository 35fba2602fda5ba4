"""The evidence rule: its softmax, its cross-fitting, and learning it from a stream."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from dpfm import DPFMClassifier, load
from dpfm._decision import softmax as solver
from dpfm._decision import training_set
from dpfm._decision.calibration import Calibration, Scores, calibrate
from dpfm._decision.evidence import token_weights, topic_evidence
from dpfm._decision.left_out import left_out_evidence
from dpfm._rows.label_block import encode_labels, with_some_withheld
from dpfm._rows.near_copies import copy_groups
from tests import test_released_files as released
from tests.corpora import LONE_ROWS, SHORT_FITS, interrupt_at, planted
from tests.test_sources import parts_of

CORPUS = planted(n_rows=900, n_columns=150, length=40)
X, GROUPS = CORPUS.matrix, CORPUS.row_groups


def make(layers=12, **settings):
    usual = {"max_iter": 40, "n_draws": 5, "likelihood": "poisson", "n_jobs": 1}
    return DPFMClassifier(layers, **usual | settings)


def weak_classes(n_rows, n_classes=4, n_columns=1000, length=25):
    """Classes that differ a little in many columns, so that topics can learn rows by heart."""
    rng = np.random.default_rng(0)
    classes = rng.dirichlet(np.full(n_columns, 2), n_classes)
    y = rng.integers(n_classes, size=n_rows)
    return sparse.csr_array(rng.multinomial(length, classes[y])), y


def large_counts(n_rows):
    """Two classes that differ by a few percent in each of a few columns."""
    rng = np.random.default_rng(0)
    rates = rng.dirichlet(np.full(60, 2.0)) * np.exp(rng.normal(0, 0.04, (2, 60)))
    y, lengths = rng.integers(2, size=n_rows), (10 ** rng.uniform(3, 4, n_rows)).astype(int)
    return sparse.csr_array(rng.multinomial(lengths, (rates.T / rates.sum(axis=1)).T[y])), y


def thinned(matrix, share, seed=0):
    return sparse.csr_array(np.random.default_rng(seed).binomial(matrix.toarray(), share))


def lead(model, other, X, y):
    """How much more often the first is right, and the standard error of that."""
    gains = 1 * (model.predict(X) == y) - (other.predict(X) == y)
    return gains.mean(), gains.std() / np.sqrt(len(y))


def overconfidence(model, X, y, n_scored):
    """In standard errors, which include that of a temperature from ``n_scored`` rows."""
    gaps = model.predict_proba(X).max(axis=1) - (model.predict(X) == y)
    return gaps.mean() / gaps.std() / np.sqrt(1 / len(y) + 1 / n_scored)


def test_the_softmax_is_scikit_learns(monkeypatch):
    monkeypatch.setattr(solver, "_LEAST_GAIN", 0)
    rng = np.random.default_rng(0)
    dense, columns = (
        rng.normal(3, 1, (200, 4)),
        token_weights(X[:200], np.ones(150), 0).astype(np.float32),
    )
    rows = solver.Examples(np.c_[dense, np.ones(200)], columns, GROUPS[:200], rng.random(200))
    zero = solver.Weights(np.zeros((5, 3)), np.zeros((150, 3), np.float32))
    prior = solver.Precision(np.diag([8, 8, 8, 8, 1e-9]), np.full((1, 1), 2, np.float32))
    fitted = solver.fit_softmax(rows, columns.mean(axis=0), zero, prior, zero)
    ours = softmax(fitted.logits(rows), axis=1)
    joined = np.c_[dense / 2, columns.toarray()]
    theirs = LogisticRegression(C=1 / 2, tol=1e-10, max_iter=999).fit(
        joined, rows.codes, rows.worth
    )
    assert_allclose(ours, theirs.predict_proba(joined), atol=1e-3)


def test_planted_temperatures_are_found_for_each_length():
    rng, base = np.random.default_rng(0), np.array([1.0, 0, -1])
    gains, lengths = rng.normal(0, 2, (8000, 3)), np.repeat([1, 4], 4000)
    logits = base + 0.2 * lengths[:, None] * gains
    codes = (logits + rng.gumbel(size=gains.shape)).argmax(axis=1)
    scores = Scores(gains, 0 * gains, lengths, codes, np.ones(8000))
    curves, information = calibrate([scores], base, Calibration.usual())
    for at in (1, 4):
        assert abs(curves[0, at] - np.log(0.2 * at)) < 4 / np.sqrt(information[at, at]) < 0.3


@pytest.mark.parametrize(
    ("settings", "kinds"),
    [
        ({}, None),
        ({"likelihood": "negative_binomial"}, None),
        ({}, ["short"] * 300 + ["long"] * 3700),
    ],
)
def test_a_rows_own_counts_are_taken_out(settings, kinds):
    """With labels that mean nothing, all that a row says for its class's topics is its own echo."""
    rng = np.random.default_rng(0)
    matrix = sparse.csr_array(rng.multinomial(20, np.full(4000, 1 / 4000), 200) * 2)
    y = np.arange(200) % 2
    model = make(4, **settings).fit(matrix, y, feature_groups=kinds)
    posterior, tokens = model._posterior, token_weights(matrix, np.ones(4000), 0)
    labels = encode_labels(np.ones(200, bool), y, posterior.structure.blocks[-1])
    joined = sparse.hstack([matrix, labels.tokens], format="csr")

    def echo(evidence):
        leaning = evidence @ (model.class_topic_weights_[1] - model.class_topic_weights_[0])
        return leaning[y == 1].mean() - leaning[y == 0].mean()

    left_out = echo(left_out_evidence(posterior, 0, joined, matrix, [tokens], 1)[0])
    assert abs(left_out) < echo(tokens @ topic_evidence(posterior, 0)) / 5


@pytest.mark.parametrize(("n_labelled", "n_scored"), [(1200, 1000), (400, 200)])
@SHORT_FITS
def test_probabilities_are_calibrated(n_labelled, n_scored):
    matrix, y = weak_classes(3200)
    given, new = np.where(np.arange(1200) < n_labelled, y[:1200], np.nan), (matrix[1200:], y[1200:])
    model = make().fit(matrix[:1200], given)
    assert abs(overconfidence(model, *new, n_scored)) < 3
    (learner,) = model._learners
    learner.calibration.curves[0] += np.log(5)
    model._take_learners([learner])
    assert overconfidence(model, *new, n_scored) > 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* empty")
@pytest.mark.parametrize("learn", ["fit", "partial_fit"])
@pytest.mark.parametrize("share", [0.01, 0.05, 0.25])
def test_short_rows_are_classified_with_due_doubt(learn, share):
    matrix, y = weak_classes(2800, n_columns=300, length=100)
    classes = [range(4)] * (learn == "partial_fit")
    model = getattr(make(), learn)(matrix[:800], y[:800], *classes)
    assert abs(overconfidence(model, thinned(matrix[800:], share), y[800:], 150)) < 3


@pytest.mark.slow
@pytest.mark.parametrize(("n_copies", "share"), [(2, 1), (6, 1), (3, 0.9)])
def test_repeated_rows_do_not_make_a_guess_look_sure(n_copies, share):
    matrix, y = weak_classes(1400)[0], np.random.default_rng(1).integers(2, size=1400)
    rows = np.tile(np.arange(400), n_copies)
    model = make().fit(thinned(matrix[rows], share), y[rows])
    assert overconfidence(model, matrix[400:], y[400:], 400) < 3


def test_rows_beyond_a_streams_total_do_not_make_it_surer():
    (matrix, y), model = weak_classes(2800), make(local_sweeps=2, total_samples=800)
    for _ in range(4):
        model.partial_fit(matrix[:800], y[:800], range(4))
    assert overconfidence(model, matrix[800:], y[800:], 500) < 3


def test_copies_are_told_from_rows_that_are_alike_by_chance():
    def groups(matrix):
        idf = TfidfTransformer().fit(matrix).idf_
        return copy_groups(matrix, idf, np.random.default_rng(0))

    for matrix in (weak_classes(500)[0], large_counts(500)[0]):
        twice = sparse.vstack([matrix, 2 * matrix], format="csr")
        assert_array_equal(groups(twice), np.arange(1000) % 500)
    single_tokens = weak_classes(500, n_columns=100, length=1)[0]
    for matrix in (single_tokens, weak_classes(5)[0][np.arange(500) % 5]):
        assert_array_equal(groups(matrix), np.arange(500))


@pytest.mark.parametrize(("learn", "allowance"), [("fit", 0), ("partial_fit", 0.04)])
def test_large_counts_are_classified_as_well_as_by_tf_idf(learn, allowance):
    """A stream cannot tune its penalties, and this one has only two steps."""
    (matrix, y), classes = large_counts(2300), [range(2)] * (learn == "partial_fit")
    search = GridSearchCV(LogisticRegression(max_iter=999), {"C": np.logspace(0, 5, 6)}, cv=3)
    theirs = make_pipeline(TfidfTransformer(), search).fit(matrix[:300], y[:300])
    ours = getattr(make(), learn)(matrix[:300], y[:300], *classes)
    gain, error = lead(ours, theirs, matrix[300:], y[300:])
    assert gain > -allowance - 3 * error


@pytest.mark.slow
@pytest.mark.parametrize(("size", "n_fitted"), [(250, 0), (20, 0), (250, 300)])
@LONE_ROWS
def test_batches_may_come_class_by_class(size, n_fitted):
    corpus = planted(n_rows=2500, n_columns=500, length=20)
    matrix, y = corpus.matrix, corpus.shares.argmax(axis=1)

    def learnt(order):
        model = make(16, local_sweeps=2, max_iter=None, total_samples=1500)
        if n_fitted:
            model = make(16).fit(matrix[:n_fitted], y[:n_fitted])
        for rows in np.split(order, range(size, len(order), size)):
            model.partial_fit(matrix[rows], y[rows], range(12))
        return model

    mixed = np.arange(n_fitted, 1500)
    by_class = learnt(mixed[np.argsort(y[mixed], kind="stable")])
    gain, error = lead(by_class, learnt(mixed), matrix[1500:], y[1500:])
    assert gain > -0.03 - 3 * error  # the order may cost a little
    sureness = by_class.predict_proba(matrix[1500:]).max(axis=1).mean()
    assert sureness - by_class.score(matrix[1500:], y[1500:]) < 0.08 + 3 * error


def test_a_class_is_known_as_soon_as_its_batch_is_learnt():
    rng, y = np.random.default_rng(0), np.repeat(range(3), [188, 189, 103])
    matrix, model = rng.multinomial(20, rng.dirichlet(np.full(200, 0.1), 3)[y]), make(8)
    for rows in np.split(np.arange(480), 4):
        model.partial_fit(matrix[rows], y[rows], range(3))
    assert model.score(matrix, y) > 0.97


@LONE_ROWS
def test_labels_are_withheld_only_where_most_rows_have_none():
    block = make(max_iter=1).fit(X[:30], GROUPS[:30])._posterior.structure.blocks[-1]
    for n_labelled, share in [(900, 0), (450, 0), (300, 0.5), (40, 0)]:
        labels = encode_labels(np.arange(900) < n_labelled, GROUPS[:n_labelled], block)
        labels = with_some_withheld(labels, None)
        assert len(labels.withheld) == pytest.approx(share * n_labelled, abs=1.5)
        shown = np.flatnonzero(labels.of_rows(np.arange(900)).sum(axis=1))
        assert_array_equal(shown, np.setdiff1d(range(n_labelled), labels.withheld))


def test_a_column_that_topics_cannot_hold_reaches_the_decision():
    y = np.arange(900) % 2
    matrix = sparse.hstack([X, sparse.csr_array(y[:, None])], format="csr")
    model = make(3, label_weight=1).fit(matrix[:600], y[:600])
    assert model.score(matrix[600:], y[600:]) > 0.97
    assert model.direct_coef_[1].argmax() == 150
    assert model.explain(matrix[[601]]).direct_features[0][0][0] == "x150"


@LONE_ROWS
def test_a_large_corpus_is_sampled_with_every_class(monkeypatch):
    monkeypatch.setattr(training_set, "_MOST_ENTRIES", X.nnz // 4)
    y = np.append(GROUPS[:-1], 3)
    model = make(inference="svi", max_iter=10).fit(parts_of(X, 9), y)
    class_rows = model._learners[0].class_rows
    assert class_rows[3] == 1
    assert 900 / 6 < class_rows.sum() < 900 / 3.5
    assert model.score(X, y) > 0.95


def test_partial_fit_learns_from_nothing():
    model, names = make(batch_size=50), np.array(["b", "c", "a"])
    model.partial_fit(X[:50], [None] * 50, classes=names)
    assert_allclose(model.predict_proba(X[:5]), 1 / 3, rtol=1e-9)
    for start in range(0, 600, 100):
        model.partial_fit(X[start : start + 100], names[GROUPS[start : start + 100]])
    assert list(model.classes_) == ["a", "b", "c"]
    assert model.score(X[600:], names[GROUPS[600:]]) > 0.95


def test_a_stream_is_calibrated():
    matrix, y = weak_classes(4000)
    model = make(local_sweeps=2).partial_fit(matrix[:2000], y[:2000], range(4))
    assert model.score(matrix[2000:], y[2000:]) > 0.6
    assert abs(overconfidence(model, matrix[2000:], y[2000:], 1000)) < 3


@SHORT_FITS
def test_partial_fit_goes_on_alike_after_saving_and_on_any_threads(tmp_path):
    model = make(n_chains=2).fit(X[:300], GROUPS[:300]).partial_fit(X[300:400], GROUPS[300:400])
    model.save(tmp_path / "model.dpfm")
    copies = load(tmp_path / "model.dpfm"), pickle.loads(pickle.dumps(model)).set_params(n_jobs=3)
    before = model.predict_proba(X[600:])
    after = model.partial_fit(X[400:600], GROUPS[400:600], total_samples=450).predict_proba(X[600:])
    assert not np.array_equal(before, after)
    assert model.score(X[600:], GROUPS[600:]) > 0.97
    for own in copies:
        own.partial_fit(X[400:600], GROUPS[400:600], total_samples=450)
        assert_array_equal(own.predict_proba(X[600:]), after)


@LONE_ROWS
def test_a_released_classifier_goes_on_without_forgetting():
    model = load(Path(released.FILES) / "v2" / "classifier.dpfm")
    model.partial_fit(released.X[:1], released.Y[:1])
    assert list(model.predict(released.X)) == released.Y


def test_bad_classes_are_named_and_change_nothing():
    model = make()
    for classes, cause in [(None, "first call"), ([1], "only one class"), ("abc", "list of")]:
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(X, GROUPS, classes)
    before = model.partial_fit(X[:50], GROUPS[:50], [0, 1, 2]).predict_proba(X)
    with pytest.raises(ValueError, match="y has '3', but the classes are '0', '1'"):
        model.partial_fit(X, GROUPS + 1)
    with pytest.raises(ValueError, match="but the model's are"):
        model.partial_fit(X, GROUPS, [0, 1, 2, 3])
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("inference", ["gibbs", "svi"])
def test_a_fit_that_withheld_no_labels_resumes_without_withholding(inference, tmp_path):
    y, path = np.where(np.arange(900) < 300, GROUPS, np.nan), tmp_path / "run.ckpt"
    released = make(max_iter=10, inference=inference, decision="shares")
    with pytest.raises(KeyboardInterrupt):
        released.fit(X, y, checkpoint=path, callback=interrupt_at(5))
    resumed = make(max_iter=10, inference=inference).fit(X, y, checkpoint=path, resume=True)
    assert_array_equal(resumed.components_, released.fit(X, y).components_)
