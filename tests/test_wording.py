"""How groups and periods word a topic."""

import copy

import numpy as np
import pandas as pd
import pytest

import dpfm
from dpfm import DPFM
from dpfm._tools.cli import main
from dpfm._tools.effects.periods import as_periods
from dpfm._tools.effects.wording import _q_values
from tests.core.laws import Z_LIMIT
from tests.corpora import SHORT_FITS, terms_of_office

pytestmark = SHORT_FITS
N_COLUMNS = 200
TOPICS = np.random.default_rng(0).dirichlet(np.full(N_COLUMNS, 0.2), 4)
AUTHORS = np.arange(1200) % 40
COVARIATES = pd.DataFrame({"side": np.where(AUTHORS % 2, "left", "right"), "author": AUTHORS})


def drawn(change=1.0, quirks=None, seed=0):
    """The sides differ in their shares. On the left, topic 0's first word is ``change``d."""
    rng = np.random.default_rng(seed)
    is_left = (AUTHORS % 2 == 1)[:, None]
    shares = rng.gamma(np.where(is_left, [0.3, 0.1, 0.2, 0.05], 0.15)) + 1e-12
    reworded = TOPICS.copy()
    reworded[0, TOPICS[0].argmax()] *= change
    rates = np.where(is_left, shares @ (reworded / reworded.sum(1)[:, None]), shares @ TOPICS)
    if quirks:
        rates *= rng.gamma(quirks, size=(40, N_COLUMNS))[AUTHORS]
    return rng.multinomial(80, rates / rates.sum(axis=1, keepdims=True))


@pytest.fixture(scope="module")
def model():
    fitted = DPFM(4, likelihood="poisson").fit(drawn())
    order = (np.sqrt(TOPICS) @ np.sqrt(fitted.components_).T).argmax(axis=1)
    return fitted.name_factors(dict(zip(order.tolist(), "abcd", strict=True)))


def test_a_planted_change_is_found_with_its_size(model):
    table = model.wording(drawn(0.4, seed=1), "a", "side", COVARIATES, level=0.999)
    found = table[(table.q_value < 0.01) & (table.group == "left")]
    assert list(found.feature) == [f"x{TOPICS[0].argmax()}"]
    truth = 0.4 / (1 - 0.6 * TOPICS[0].max())
    assert found.lower.item() < truth < found.upper.item() < 1


@pytest.mark.slow
@pytest.mark.parametrize(("quirks", "cluster"), [(None, None), (8, "author")])
def test_a_difference_in_shares_alone_gives_few_false_words(model, quirks, cluster):
    corpora = [drawn(quirks=quirks, seed=seed) for seed in range(1, 11)]
    tables = [model.wording(X, k, "side", COVARIATES, cluster) for X in corpora for k in range(4)]
    error = np.sqrt(0.05 * 0.95 / len(tables))
    assert np.mean([(table.q_value < 0.05).any() for table in tables]) < 0.05 + Z_LIMIT * error
    lines = pd.concat(tables)
    assert ((lines.lower < 1) & (lines.upper > 1)).mean() > 0.94


def test_authors_own_words_pass_for_their_sides_unless_they_are_clusters(model):
    X = drawn(quirks=2, seed=1)
    assert (model.wording(X, "a", "side", COVARIATES).q_value < 0.05).any()
    assert not (model.wording(X, "a", "side", COVARIATES, "author").q_value < 0.05).any()


def test_a_dropped_topic_keeps_its_words_and_a_merged_one_has_its_parts(model):
    X = drawn(0.4, seed=1)
    before = model.wording(X, "a", "side", COVARIATES)
    edited = copy.copy(model).drop_topics(["b"])
    pd.testing.assert_frame_equal(edited.wording(X, "a", "side", COVARIATES), before)
    merged = edited.merge_topics(["c", "a"]).wording(X, "c", "side", COVARIATES)
    assert set(before.feature) < set(merged.feature)
    with pytest.raises(ValueError, match="no active topic 'b'"):
        edited.wording(X, "b", "side", COVARIATES)


@pytest.mark.filterwarnings("ignore:.* matched by their order")
def test_parts_give_what_one_matrix_gives(model):
    X = drawn(0.4, seed=1)
    whole, in_parts = (
        model.wording(rows, 0, "side", COVARIATES) for rows in (X, [X[:500], X[500:]])
    )
    pd.testing.assert_frame_equal(in_parts, whole)


def test_a_group_of_one_cluster_has_a_ratio_but_no_test(model):
    covariates = COVARIATES.assign(side=np.where(AUTHORS == 0, "lone", COVARIATES.side))
    with pytest.warns(UserWarning, match="no interval or test for 'lone'"):
        table = model.wording(drawn(), "a", "side", covariates, "author")
    assert table.ratio.notna().all() and table.q_value.isna().equals(table.group == "lone")


def test_one_group_is_refused(model):
    with pytest.raises(ValueError, match="fall into 1 groups"):
        model.wording(drawn(), "a", "side", COVARIATES.assign(side="left"))


def test_a_shell_compares_periods(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = terms_of_office(term=20)
    X.metadata.to_csv("posts.csv", index=False)
    model = DPFM(3).fit(dpfm.read("posts.csv"))
    taxes = model.summary().query("words.str.contains('tax')").topic.item()
    model.name_factors({taxes: "taxes"}).save("model")
    command = "wording model posts.csv --topic taxes --by year -o words.csv"
    assert main(command.split()) == 0
    leads = pd.read_csv("words.csv").groupby("group").feature.first()
    assert list(leads.index[[0, -1]]) == ["1980 to 1984", "2015 to 2019"]
    assert list(leads) == ["tax0"] * 4 + ["levy"] * 4


@pytest.mark.parametrize(
    ("values", "first", "n_periods"),
    [
        (np.arange(1790, 2022), "1750 to 1799", 6),
        (np.linspace(0.01, 0.99, 50), "0 to 0.2", 5),
        (pd.date_range("2008-01-01", "2008-12-31"), "2008Q1", 4),
        (pd.date_range("1990-06-01", "2019-06-01", freq="MS"), "1990 to 1994", 6),
    ],
)
def test_periods_have_round_ends(values, first, n_periods):
    periods = as_periods(pd.Series(values)).cat.categories
    assert (periods[0], len(periods)) == (first, n_periods)


@pytest.mark.parametrize(("n_on_the_right", "is_shown"), [(4, False), (12, True)])
def test_the_report_compares_only_groups_of_ten_rows_that_use_the_topic(
    tmp_path, n_on_the_right, is_shown
):
    taxes = ["levy " * 30 + "duty wages " * 10] * 40
    taxes += ["tax " * 30 + "duty wages " * 10] * n_on_the_right
    texts = [*taxes, *["owl wren nest " * 15] * 60]
    sides = pd.DataFrame({"side": ["left"] * 40 + ["right"] * (n_on_the_right + 60)})
    X = dpfm.read(texts)
    known = pd.DataFrame([[3, 3, 2, 2, 0, 0, 0], [0, 0, 0, 0, 1, 1, 1]], ["taxes", "birds"])
    known.columns = ["levy", "tax", "duty", "wages", "owl", "wren", "nest"]
    model = DPFM(2, fixed_topics=known, likelihood="poisson").fit(X)
    model.report(tmp_path / "page.html", X, by="side", covariates=sides)
    assert ('["left",[["levy"' in (tmp_path / "page.html").read_text()) == is_shown


def test_a_common_word_needs_less_evidence_and_a_rare_one_at_most_twice_as_much():
    p_values = np.r_[1e-3, 1e-9, np.nan, np.ones(98)]
    tokens = np.r_[901, 1, 1e6, np.ones(98)]  # those that are tested have 10 on average
    common, rare, untested = _q_values(p_values, tokens)[:3]
    assert common == pytest.approx(1e-3 * 100 / 2 / 45.55)  # the second least of 100
    assert rare == pytest.approx(1e-9 * 100 / 0.55)
    assert np.isnan(untested)
