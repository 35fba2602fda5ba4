"""No topic, batch multiplier or class weight is mostly one row's, or one text's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import dpfm
from dpfm import DPFM, DPFMClassifier
from dpfm._fit.start import chains
from dpfm._rows.exact_copies import find_copies
from dpfm._rows.rows import Rows
from dpfm._rows.thinning import thinned_evenly
from tests.corpora import SHORT_FITS, assert_same_model, cosines, interrupt_at

pytestmark = [pytest.mark.slow, SHORT_FITS]
N_SHARED, N_SECRET = 300, 40  # columns; only one row or text has the last ones
TOPICS = np.pad(np.random.default_rng(0).dirichlet(np.full(N_SHARED, 0.05), 5), [(0, 0), (0, 40)])
NAMES = [f"w{at}" for at in range(N_SHARED + N_SECRET)]


def ordinary(n_rows, length=40, seed=0):
    rng = np.random.default_rng(seed)
    return rng.multinomial(length, rng.dirichlet(np.full(5, 0.1), n_rows) @ TOPICS)


def secret(length, n_rows=1):
    chances = np.repeat([0, 1 / N_SECRET], [N_SHARED, N_SECRET])
    return np.random.default_rng(1).multinomial(length, chances, n_rows)


def most_secret(model):
    """The largest part of any stored topic's counts, in any draw, that is in the secret columns."""
    tables = [draw.loadings[0].counts() for draws in model._posterior.chains for draw in draws]
    return max((own[N_SHARED:].sum(axis=0) / own.sum(axis=0).clip(3)).max() for own in tables)


def give_up_none(expected, *_):
    return np.arange(expected.n_topics), np.zeros(0, int)


def assert_safe_and_sound(model):
    assert most_secret(model) <= 0.5
    assert cosines(TOPICS, model.components_[model.layers_[0].active]).max(axis=1).min() > 0.95


@pytest.mark.parametrize(
    "settings",
    [{}, {"layers": 5}, {"likelihood": "poisson"}, {"inference": "svi", "max_iter": 150}],
    ids=str,
)
def test_an_outsize_row_is_thinned(settings):
    X = dpfm.Counts(np.vstack([ordinary(600), secret(8000)]), row_names=[*range(600), "diary"])
    with pytest.warns(UserWarning, match="give it back") as caught:
        model = DPFM(**{"likelihood": "poisson"} | settings).fit(X)
    assert all(str(warning.message).startswith("Row 'diary'") for warning in caught)
    assert_safe_and_sound(model)


@pytest.mark.parametrize("n_rows", [15, 60])
@pytest.mark.filterwarnings("ignore:.* give it back")
def test_an_unusual_row_of_the_usual_length_gets_no_topic(n_rows):
    X = np.vstack([secret(3000), ordinary(n_rows, 3000)])
    assert most_secret(DPFM(8, merge_duplicates=False, likelihood="poisson").fit(X)) > 0.9
    assert most_secret(DPFM(likelihood="poisson").fit(X)) <= 0.5


@pytest.mark.filterwarnings("ignore:.* give it back")
def test_a_classifiers_topics_hold_no_row_either():
    X = np.vstack([secret(3000), ordinary(40, 3000)])
    model = DPFMClassifier(12, likelihood="poisson", max_iter=30).fit(X, np.arange(41) % 2)
    assert most_secret(model) <= 0.5


def test_a_narrow_layer_gets_a_real_topic_in_place_of_one_rows():
    rng = np.random.default_rng(0)
    X = np.vstack([secret(3000), rng.multinomial(3000, rng.dirichlet([1] * 5, 60) @ TOPICS)])
    with pytest.warns(UserWarning, match="Row '0' had a topic mostly to itself"):
        model = DPFM(5, likelihood="poisson").fit(X)
    assert_safe_and_sound(model)


@pytest.mark.parametrize("stopped_at", [None, 1, 12])
def test_a_topic_that_outlasts_the_start_is_taken_out_of_the_draws(monkeypatch, stopped_at):
    monkeypatch.setattr(chains, "give_up_held", give_up_none)
    X = np.vstack([ordinary(22, 3000), secret(3000)])
    with pytest.warns(UserWarning, match="'22'.* had a topic mostly to itself"):
        model = DPFM(6, likelihood="poisson")
        model.fit(X, callback=lambda _, record: record["iteration"] == stopped_at)
    assert most_secret(model) <= 0.5
    assert np.isfinite(model.perplexity(X)) and model.to_text()


@pytest.mark.parametrize("method", ["fit", "update", "partial_fit"])
@pytest.mark.parametrize("n_copies", [3, 8])
def test_copies_of_a_long_row_count_as_that_row(method, n_copies):
    model = DPFM(likelihood="poisson")
    if method != "fit":
        model.fit(ordinary(300, seed=1))
    X = np.vstack([ordinary(300), secret(1500).repeat(n_copies, axis=0)])
    with pytest.warns(UserWarning, match="give (it|them) back"):
        getattr(model, method)(X)
    assert_safe_and_sound(model)


def test_copies_are_rare_and_unlikely_repeats():
    def copied(*parts):
        matrix = csr_array(np.vstack(parts))
        copies = find_copies(Rows.numbered(matrix), matrix.shape[0])
        return [] if copies is None else copies.index.tolist()

    one_token = np.eye(1, N_SHARED + N_SECRET, dtype=int)
    assert copied(secret(50).repeat(3, axis=0), ordinary(100)) == [0, 1, 2]
    assert copied(one_token.repeat(3, axis=0), ordinary(100)) == []
    assert copied(secret(50).repeat(20, axis=0), ordinary(100)) == []
    assert copied(ordinary(100).repeat(2, axis=0)) == []


def in_passages(texts, **options):
    words = np.array(NAMES)
    joined = [" ".join(" ".join(np.repeat(words, row)) + "." for row in text) for text in texts]
    return dpfm.read(joined, passages=40, vocab=NAMES, **options)


@pytest.mark.parametrize("n_passages", [10, 300])
@pytest.mark.filterwarnings("ignore:The text of row .* give it back")
def test_the_passages_of_one_text_get_no_topic(n_passages):
    X = in_passages([*ordinary(400).reshape(40, 10, -1), secret(40, n_passages)])
    assert most_secret(DPFM(6, merge_duplicates=False).fit(X)) > 0.9
    assert_safe_and_sound(DPFM(likelihood="poisson").fit(X))


@pytest.mark.parametrize("method", ["update", "partial_fit"])
def test_a_later_outsize_row_is_thinned(method):
    model = DPFM(likelihood="poisson", verbose=False).fit(ordinary(600))
    with pytest.warns(UserWarning, match="give (it|them) back"):
        getattr(model, method)(np.vstack([ordinary(50, seed=1), secret(10**6)]))
    assert_safe_and_sound(model)


def test_the_new_rows_of_a_tiny_model_are_protected():
    model = DPFM(16, likelihood="poisson", verbose=False).fit(ordinary(5))
    with pytest.warns(UserWarning, match="give it back|has gained"):
        model.update(np.vstack([ordinary(500, seed=1), secret(8000)]))
    assert most_secret(model) <= 0.5


@pytest.mark.filterwarnings("ignore:.* give (it|them) back")
def test_a_topic_is_not_left_to_its_second_holder(monkeypatch):
    monkeypatch.setattr(chains, "give_up_held", give_up_none)
    first, second = secret(1200), secret(600)
    first[:, -10:], second[:, N_SHARED : N_SHARED + 10] = 0, 0
    X = np.vstack([ordinary(100, 1000), first, second])
    assert most_secret(DPFM(6, likelihood="poisson").partial_fit(X)) <= 0.5


@pytest.mark.filterwarnings("ignore:.* give (it|them) back")
def test_passes_of_partial_fit_over_the_same_rows_grow_no_topic_of_one():
    X = np.vstack([ordinary(40, 1000), secret(1000)])
    models = [DPFM(16, likelihood="poisson", merge_duplicates=merges) for merges in (False, True)]
    for _ in range(40):
        for model in models:
            model.partial_fit(X, total_samples=len(X))
    assert most_secret(models[0]) > 0.9 and most_secret(models[1]) <= 0.5


@pytest.mark.filterwarnings("ignore:.* give it back")
def test_a_resumed_fit_thins_the_same_rows(tmp_path):
    X, path = np.vstack([ordinary(200), secret(5000)]), tmp_path / "checkpoint"
    settings = {"layers": 6, "max_iter": 12, "likelihood": "poisson"}
    with pytest.raises(KeyboardInterrupt):
        DPFM(**settings).fit(X, checkpoint=path, callback=interrupt_at(4))
    resumed = DPFM(**settings).fit(X, checkpoint=path, resume=True)
    assert_same_model(resumed, DPFM(**settings).fit(X), X)


def test_thinning_keeps_each_columns_part_and_leaves_other_rows():
    counts = np.tile([7, 0, 1, 30, 2], (1000, 1))
    parts = np.append(1, np.full(999, 0.3))
    kept = thinned_evenly(csr_array(counts), parts, np.arange(1000)).toarray()
    assert_array_equal(kept[0], counts[0])
    assert abs(kept[1:] - 0.3 * counts[1:]).max() < 1
    assert abs(kept[1:].mean(axis=0) - 0.3 * counts[0]).max() < 3 * 0.5 / np.sqrt(999)


@pytest.mark.filterwarnings("ignore:.* give it back")
def test_a_batch_that_is_mostly_one_row_keeps_no_multipliers():
    X = np.vstack([ordinary(411), secret(1000)])
    batches = np.repeat(["a", "b", "c"], [200, 200, 12])
    with pytest.warns(UserWarning, match="most of the counts in the batch 'c'|Row '411'") as said:
        model = DPFM(5, verbose=False).fit(dpfm.read(X, vocab=NAMES, batches=batches))
    assert "batch 'c'" in str(said[0].message)
    before = model._posterior.batches
    assert before.names.tolist() == ["a", "b"]
    X = np.vstack([ordinary(30, seed=1), secret(20_000)])
    model.update(dpfm.read(X, vocab=NAMES, batches=np.repeat(["a", "b"], [25, 6])))
    is_unchanged = (model._posterior.batches.multipliers == before.multipliers).all(axis=1)
    assert is_unchanged.tolist() == [False, True]


@pytest.mark.filterwarnings("ignore:.* give it back")
def test_a_batch_of_one_text_keeps_no_multipliers():
    texts = [*ordinary(400).reshape(40, 10, -1), secret(40, 15)]
    X = in_passages(texts, batches=np.repeat(["a", "b", "c"], [20, 20, 1]))
    assert DPFM(5).fit(X)._posterior.batches.names.tolist() == ["a", "b"]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("n_rows", [1, 2])
@pytest.mark.filterwarnings("ignore:.* had a topic mostly")
def test_the_direct_weights_of_a_class_need_two_rows(method, n_rows, recwarn):
    X = np.vstack([ordinary(200), secret(40, n_rows)])
    y = np.append(X[:200] @ TOPICS[0] > 0.3, [2] * n_rows)
    options = {"classes": [0, 1, 2]} if method == "partial_fit" else {}
    model = getattr(DPFMClassifier(6), method)(X, y, **options)
    assert model.direct_coef_[:, N_SHARED:].any() == (n_rows == 2)
    assert model._learners[0].class_columns[N_SHARED:].any() == (n_rows == 2)
    assert any("has the class '2'" in str(said.message) for said in recwarn) == (n_rows == 1)


def test_the_report_shows_no_group_of_one_text(tmp_path):
    X = in_passages([*ordinary(72).reshape(6, 12, -1), secret(40, 12)])
    wards = pd.DataFrame({"ward": np.repeat(["north", "south", "locked"], [36, 36, 12])})
    with pytest.warns(UserWarning, match="The passages of a text count as one row"):
        DPFM(5).fit(X).report(tmp_path / "page", X, covariates=wards.set_axis(X.metadata.index))
    assert "locked" not in (tmp_path / "page").read_text()
