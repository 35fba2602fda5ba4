"""Every setting is obeyed, or else the user is told, in each way of fitting."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from dpfm import DPFM, Counts, DPFMClassifier, load
from dpfm._settings.declaring import Uses, declarations
from tests.corpora import LONE_ROWS, SHORT_FITS, bursty

pytestmark = [SHORT_FITS, pytest.mark.filterwarnings("ignore:The (data do not|keywords of|first)")]

USES = {name: declared.uses for name, declared in declarations(DPFMClassifier).items()}
CORPUS = bursty(n_rows=140, n_columns=120, length=30, mass=15)
X = Counts(CORPUS.matrix, [f"w{at}" for at in range(120)], feature_groups=["a", "b"] * 60)
Y, WORDS = CORPUS.row_groups, X.feature_names[np.argsort(-CORPUS.topics[0])[:3]].tolist()
USUAL = {"layers": (8, 3), "likelihood": "poisson", "max_iter": 10, "n_jobs": 1}

# Another value for each setting, and the settings without which it would mean nothing.
OTHERS = {
    "layers": ((7, 3), {}),
    "link": ("gamma", {}),
    "likelihood": ("negative_binomial", {}),
    "max_iter": (4, {}),
    "burn_in": (7, {}),
    "n_chains": (2, {}),
    "n_draws": (2, {}),
    "eta": (0.2, {}),
    "b": (0.5, {}),
    "kernel": ("blocked", {}),
    "merge_duplicates": (False, {"layers": (128, 3)}),
    "random_state": (1, {}),
    "keywords": ({"first": WORDS}, {}),
    "keyword_weight": (5, {"keywords": {"first": WORDS}}),
    "group_weights": ({"b": 3}, {}),
    "fixed_topics": (pd.DataFrame(CORPUS.topics[:1] + 1e-4, columns=X.feature_names), {}),
    "label_weight": (5, {}),
    "label_form": ("poisson", {}),
    "batch_size": (50, {}),
    "learning_rate": (0.3, {}),
    "kappa": (0.9, {}),
    "tau": (3, {}),
    "local_sweeps": (2, {}),
    "shuffle": (False, {}),
    "total_samples": (5000, {}),
    "evaluate_every": (3, {}),
    "n_iter_no_change": (1, {"evaluate_every": 1, "max_iter": 60, "burn_in": 2}),
    "transform_sweeps": (2, {}),
    "predict_sweeps": (2, {}),
    "output_layer": (1, {}),
    "decision": ("shares", {}),
    "unlabelled": (2, {}),
    "verbose": (True, {}),
}


def outcome(name, way, is_changed):
    """All that can be seen of a fit in which the setting has its usual value, or the other."""
    value, needed = OTHERS[name]
    is_labelled = name not in DPFM().get_params()
    model = (DPFMClassifier if is_labelled else DPFM)(**USUAL)
    change, y = {name: value} if is_changed else {}, Y if is_labelled else None
    validates = name in ("evaluate_every", "n_iter_no_change")
    model.set_params(**{} if validates and "part" in way else needed)
    if way == "later_part":
        model.fit(X, y).set_params(**change).partial_fit(X, y)
    elif way == "first_part":
        classes = {"classes": [0, 1, 2]} if is_labelled else {}
        for _ in range(5):
            model.set_params(**change).partial_fit(X, y, **classes)
            classes = {}
    else:
        rows = [X[:70], X[70:]] if name == "total_samples" and way == "svi" else X
        model.set_params(inference=way, **change)
        model.fit(rows, y, validation=X[:30] if validates else None)
    predict = model.predict_proba if is_labelled else model.predictive_distribution
    history = model.history_.drop(columns="seconds").fillna(0).to_numpy()
    return [own.tobytes() for own in (model.transform(X[:3]), predict(X[:3]), history)]


@pytest.mark.slow
@pytest.mark.parametrize("way", Uses._fields)
@pytest.mark.parametrize("name", OTHERS)
@LONE_ROWS
def test_each_cell_of_the_table(name, way, capsys):
    use = getattr(USES[name], way)
    if use == "fixed":
        with pytest.raises(ValueError, match=f"^{name} cannot change"):
            outcome(name, way, True)
        return
    usual = outcome(name, way, False), capsys.readouterr().err
    if use == "ignored" and name != "total_samples":  # which has to be true in any case
        with pytest.warns(UserWarning, match=f"^{name} has no effect"):
            assert (outcome(name, way, True), capsys.readouterr().err) == usual
    elif use == "obeyed":
        assert (outcome(name, way, True), capsys.readouterr().err) != usual


def test_the_table_has_every_setting_and_is_in_the_manual():
    assert set(USES) == DPFM().get_params().keys() | DPFMClassifier().get_params()
    # One of these picks the column, and threads change no result.
    assert set(USES) == {*OTHERS, "inference", "n_jobs"}
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    lines = re.findall(r"^\| (`.*`) \|((?: (?:obeyed|ignored|fixed) \|){4})$", page, re.MULTILINE)
    shown = {
        name: tuple(re.findall(r"\w+", cells))
        for names, cells in lines
        for name in re.findall(r"\w+", names)
    }
    assert shown | {"inference": USES["inference"]} == USES


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (DPFM(inference="svi", learning_rate=0.1, kappa=0.9), "kappa has no effect on a learning"),
        (DPFM(inference="svi", learning_rate=0.1, tau=9), "tau has no effect on a learning"),
        (DPFM(inference="svi", eta="learn"), "eta has no effect on SVI"),
        (DPFM(total_samples=140), "total_samples has no effect on Gibbs"),
        (DPFM(keyword_weight=2), "without keywords"),
        (DPFM(evaluate_every=5), "without validation"),
        (DPFM(n_iter_no_change=None), "without validation"),
        (DPFMClassifier(predict_sweeps=20), 'no effect on decision="evidence"'),
    ],
    ids=repr,
)
def test_a_setting_that_lacks_what_it_needs_gets_a_warning(model, message):
    with pytest.warns(UserWarning, match=message):
        assert model.set_params(layers=4, max_iter=3).fit(X, Y).n_iter_ == 3


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (DPFM(inference="svi", total_samples=7), "total_samples is 7, but X has 140 rows"),
        (DPFM(likelihood="negative_binomial", group_weights={"a": 2, "b": 2}), "weight of 1"),
    ],
    ids=repr,
)
def test_a_setting_that_cannot_be_right_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)


def test_a_grid_may_try_both_methods():
    search = GridSearchCV(DPFM(4, batch_size=32, max_iter=9), {"inference": ["gibbs", "svi"]}, cv=2)
    with pytest.warns(UserWarning, match="batch_size has no effect on Gibbs"):
        assert np.isfinite(search.fit(X.matrix).cv_results_["mean_test_score"]).all()


def test_a_weight_needs_another_kind_to_weigh_against():
    with pytest.warns(UserWarning, match="all of one kind"):
        DPFM(4, max_iter=2, group_weights={"a": 2}).fit(X.matrix, feature_groups=["a"] * 120)


def test_a_fit_whose_kinds_are_all_weighted_says_that_it_is_poisson():
    model = DPFM(4, max_iter=2)
    assert model.fit(X).likelihood_ == "negative_binomial"
    assert model.set_params(group_weights={"a": 2, "b": 2}).fit(X).likelihood_ == "poisson"


def test_sweeps_are_ignored_only_by_the_rule_that_makes_none():
    model = DPFMClassifier(**USUAL).fit(X, Y)
    before = model.perplexity(X)
    assert model.set_params(predict_sweeps=2).perplexity(X) != before
    with pytest.warns(UserWarning, match="predict_sweeps has no effect"):
        model.predict(X)
    assert model.set_params(decision="shares").predict(X).shape == Y.shape


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_file_has_the_settings_that_its_model_was_made_with(method, tmp_path):
    model = getattr(DPFM(9, max_iter=5, random_state=np.random.default_rng(0)), method)(X)
    with pytest.raises(ValueError, match=r"layers cannot change .* it was \(9,\)"):
        model.set_params(layers=3, transform_sweeps=2).partial_fit(X)
    model.save(tmp_path / "model.dpfm")
    saved = load(tmp_path / "model.dpfm")
    assert (saved.layers, saved.transform_sweeps) == ((9,), 2)
    assert len(saved.partial_fit(X).components_) == 9
    assert len(clone(model).partial_fit(X).components_) == 3
