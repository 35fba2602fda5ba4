"""Updates add what is new and keep the rest; `match` finds the same topics in two models."""

import copy
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dpfm
from dpfm._fit.update import novelty, risen, updating
from dpfm._tools.cli import main
from tests.corpora import LONE_ROWS, cosines

SIZE, OLD = 25, "abcde"  # each theme is a letter, and has so many words of its own
pytestmark = pytest.mark.filterwarnings("ignore:.* unknown (word|item)", "ignore:The limits")


def texts(themes, n_rows, seed=0, length=40):
    """Each row is mostly of one theme. A fifth of all words are common to every theme."""
    rng, zipf = np.random.default_rng(seed), 1 / np.arange(2, SIZE + 2)
    stems = [f"{a}{b}" for a in "klmnp" for b in "qrvwz"]
    rows = []
    for shares in rng.dirichlet(np.full(len(themes), 0.1), n_rows):
        letters = rng.choice([*themes, "y"], length, p=[*0.8 * shares, 0.2])
        words = rng.choice(stems, length, p=zipf / zipf.sum())
        rows.append(" ".join(map("{}{}".format, letters, words)))
    return rows


def theme_of(model, topic):
    return model.top_features(1, by="relevance")[topic][0][0][0]


def topic_of(model, theme):
    active = np.flatnonzero(model.layers_[0].active)
    return next(int(at) for at in active if theme_of(model, at) == theme)


@pytest.fixture(scope="module")
def old():
    return dpfm.read(texts(OLD, 400))


@pytest.fixture(scope="module")
def fitted(old):
    model = dpfm.DPFM((6, 4), verbose=False).fit(old)
    assert model.layers_[0].active.sum() == len(OLD)
    return model.name_factors({topic_of(model, own): f"all {own}" for own in OLD})


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


def test_new_themes_become_topics_and_the_old_ones_stay(fitted, model, old, tmp_path, capsys):
    new = dpfm.read(texts("fg", 60, 1) + texts(OLD, 40, 2), like=model)
    assert model.set_params(verbose="auto").update(new) is model
    assert model.added_ == {"rows": 100, "columns": 2 * SIZE, "topics": [5, 6]}
    assert "50 columns" in (said := capsys.readouterr().err) and "topic 6" in said
    assert {theme_of(model, at) for at in (5, 6)} == {"f", "g"} and model.layers[0] == 7
    assert_array_equal(model.feature_names_in_[: old.shape[1]], old.feature_names)
    before, after = fitted.shares(old), model.shares(old)
    assert [*after][:5] == [*before]
    assert (before.idxmax(axis=1) == after.idxmax(axis=1)).mean() > 0.95
    # These were read before the update, and still bring their new words.
    assert (model.transform(new).argmax(axis=1) >= 5).tolist() == [True] * 60 + [False] * 40
    parents = model.hierarchy().query("layer == 0 and share > 0.5").set_index("factor").parent
    assert not {*parents[[5, 6]]} & {*np.flatnonzero(fitted.layers_[1].active)}
    assert (model.stability()[5:] > 0.5).all()
    model.save(tmp_path / "model")
    loaded = dpfm.load(tmp_path / "model")
    assert_array_equal(loaded.transform(new), model.transform(new))
    assert loaded.partial_fit(new).layers_[0].active[:7].all()


@pytest.mark.parametrize(
    ("themes", "n_rows", "length"), [(OLD, 1, 40), (OLD, 1000, 40), ("b", 100, 40), (OLD, 5, 5000)]
)
@LONE_ROWS
def test_more_of_the_same_adds_no_topic(model, themes, n_rows, length):
    assert model.update(texts(themes, n_rows, 1, length)).added_["topics"] == []


def test_a_model_with_too_few_topics_gains_none_from_the_same_rows(old):
    model = dpfm.DPFM(2, verbose=False).fit(old)
    assert model.update(texts(OLD, 400, 1)).added_["topics"] == []
    assert model.update(texts("f", 40, 1)).added_["topics"] == [2]


def test_a_few_rows_are_enough_but_one_word_or_one_row_is_not(model):
    rows = texts(OLD, 100, 1)
    assert model.update([f"{own} zebra" for own in rows]).added_["topics"] == []
    assert model.feature_names_in_[-1] == "zebra"
    assert model.update(rows + texts("f", 1, length=500)).added_["topics"] == []
    assert model.update(rows + texts("g", 12)).added_["topics"] == [5]


@pytest.mark.slow
def test_long_rows_of_a_new_type_go_whole_to_its_topic():
    """The types differ only in a tenth of their counts, as cells do."""
    rng, types = np.random.default_rng(0), np.repeat(range(4), 40)
    own = np.kron(np.eye(4), np.full(15, 0.1 / 15))
    X = rng.multinomial(5000, (0.9 * rng.dirichlet(np.ones(60)) + own)[types])
    model = dpfm.DPFM(verbose=False).fit(X[types < 3]).update(X[100:])
    (new,) = model.added_["topics"]
    assert_array_equal(model.transform(X).argmax(axis=1) == new, types == 3)


@pytest.mark.parametrize("length", [40, 300])
@pytest.mark.slow
def test_only_the_new_topics_of_mixed_rows_are_added(length):
    rng = np.random.default_rng(length)
    topics = rng.dirichlet(np.full(500, 0.1), 8)
    old, new = (rng.dirichlet([0.3] * k, n) @ topics[:k] for k, n in [(6, 600), (8, 200)])
    model = dpfm.DPFM(verbose=False).fit(rng.multinomial(length, old))
    added = model.update(rng.multinomial(length, new)).added_["topics"]
    assert len(added) == 2
    assert cosines(topics[6:], model.components_[added]).max(axis=1).min() > 0.9


@pytest.mark.slow
def test_columns_that_the_first_fit_left_out_are_no_theme():
    rng = np.random.default_rng(1)
    topics, words = rng.dirichlet(np.full(1500, 0.1), 6), [f"w{at}" for at in range(1500)]
    chances = rng.dirichlet(np.full(6, 0.1), 5000) @ topics
    rows = [list(rng.choice(words, 40, p=each)) for each in chances]
    model = dpfm.DPFM(verbose=False).fit(dpfm.read(rows[:1000], min_df=20))
    added = model.update(rows[1000:]).added_
    assert added["columns"] > 100 and added["topics"] == []


def named_rows(rng, topics, n_rows, length=80):
    chances = rng.dirichlet(np.full(len(topics), 0.1), n_rows) @ topics
    names = [f"w{at}" for at in range(topics.shape[1])]
    return dpfm.Counts(rng.multinomial(length, chances), names)


@pytest.mark.slow
@pytest.mark.parametrize("left_out", ["rare", "common", "any"])
@pytest.mark.filterwarnings("ignore:.* unknown column", "ignore:The words of old topics have moved")
def test_columns_that_the_user_left_out_are_no_theme_but_a_new_theme_still_is(left_out, tmp_path):
    rng = np.random.default_rng(2)
    topics = np.zeros((7, 1050))
    topics[:6, :1000] = 0.7 * rng.dirichlet(np.full(1000, 0.1), 6)
    topics[:6, :20] += 0.3 / 20
    topics[6, 1000:] = 1 / 50
    first = named_rows(rng, topics[:6], 600)
    totals = first.matrix.sum(axis=0)
    is_chosen = {
        "rare": totals >= 60,
        "common": (totals > 0) & (totals < 600),
        "any": (totals > 0) & (rng.random(1050) < 0.5),
    }[left_out]
    model = dpfm.DPFM(verbose=False).fit(first[:, np.flatnonzero(is_chosen)])
    added = model.update(named_rows(rng, topics[:6], 600)).added_
    assert added["columns"] >= 20 and added["topics"] == []
    # The columns that have been gained still lack the first rows' counts.
    model.save(tmp_path / "model.dpfm")
    model = dpfm.load(tmp_path / "model.dpfm")
    assert model.update(named_rows(rng, topics[:6], 600)).added_["topics"] == []
    (topic,) = model.update(named_rows(rng, topics, 600)).added_["topics"]
    assert all(int(name[1:]) >= 1000 for name, _ in model.top_features(20)[topic])


@pytest.mark.parametrize("part", [0.3, 0.6])
def test_new_words_beside_the_old_ones_in_many_rows_are_a_theme(model, part):
    rows, further = texts(OLD, 300, seed=1), texts("f", round(part * 300), seed=2, length=20)
    rows[: len(further)] = map("{} {}".format, rows, further)
    assert [theme_of(model, topic) for topic in model.update(rows).added_["topics"]] == ["f"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.filterwarnings("ignore:The fit has not settled")
def test_common_words_do_not_seem_to_rise_in_a_small_corpus_of_many_words(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    topics = 0.6 * rng.dirichlet(np.full(12_000, 0.01), 20)
    topics[:, :50] += 0.4 / 50
    model = dpfm.DPFM(verbose=False).fit(named_rows(rng, topics, 300, length=100))
    n_risen = []

    def find_risen(*arguments):
        found = risen.find_risen(*arguments)
        n_risen.append(np.count_nonzero(found.inputs < 50))
        return found

    monkeypatch.setattr(novelty, "find_risen", find_risen)
    assert model.update(named_rows(rng, topics, 300, length=100)).added_["topics"] == []
    assert n_risen == [0]


def test_a_small_old_topic_is_not_turned_into_a_large_new_theme():
    rows = texts("abc", 300) + texts("d", 20, 2)
    model = dpfm.DPFM(verbose=False).fit(dpfm.read(rows, min_df=1))
    small = topic_of(model, "d")
    new = [f"{own} dkq dkr" for own in texts("f", 500, 1)]
    assert model.update(new).added_["topics"] and theme_of(model, small) == "d"


def test_near_copies_of_one_new_row_are_no_theme(model):
    (row,) = texts("f", 1, length=150)
    copies = [" ".join(np.delete(row.split(), at)) for at in range(8)]
    assert model.update(texts(OLD, 200, 1) + copies).added_["topics"] == []


@pytest.mark.parametrize("estimator", [dpfm.DPFM, dpfm.DPFMClassifier])
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The words of old topics have moved")  # of the least topics
def test_each_new_theme_among_embeddings_gets_a_topic_and_centres(estimator, tmp_path):
    rng = np.random.default_rng(0)
    centres, chances = rng.normal(size=(15, 64)), np.arange(1, 16) ** -1.3

    def tickets(sizes, **options):
        themes = np.repeat(np.arange(len(sizes)), sizes)
        picks = rng.choice(15, (len(themes), 4), p=chances / chances.sum())
        rows = [
            [f"t{k}w{a}", f"t{k}w{b}", f"fill{c}", f"fill{d}"]
            for k, (a, b, c, d) in zip(themes, picks, strict=True)
        ]
        vectors = centres[themes] + 0.7 * rng.normal(size=(len(themes), 64))
        return themes, dpfm.read(rows, embeddings=vectors, **options)

    themes, first = tickets([60] * 12)
    model = estimator(verbose=False).fit(first, themes % 2)
    n_centres = model._posterior.structure.embedding_block.size
    for sizes, n_new in ([20] * 12, 0), ([20] * 12 + [40] * 3, 3):
        themes, more = tickets(sizes, like=model)
        model.update(more, *[themes % 2] * (estimator is dpfm.DPFMClassifier))
        assert (model._posterior.structure.embedding_block.size > n_centres) == (n_new > 0)
        largest = model.transform(more).argmax(axis=1)
        is_in_new = np.isin(largest, model.added_["topics"])
        assert (is_in_new == (themes >= 12)).mean() > 0.97
        assert len({np.bincount(largest[themes == 12 + k]).argmax() for k in range(n_new)}) == n_new
    model.save(tmp_path / "model")
    assert_array_equal(dpfm.load(tmp_path / "model").transform(more), model.transform(more))


@pytest.mark.slow
def test_a_new_theme_that_lies_among_old_embeddings_is_told_by_its_words():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(8, 64))

    def tickets(sizes, **options):
        themes = np.repeat(np.arange(len(sizes)), sizes)
        rows = [[f"t{theme}w{word}" for word in rng.integers(3, size=2)] for theme in themes]
        vectors = centres[themes % 8] + 0.7 * rng.normal(size=(len(themes), 64))
        return themes, dpfm.read(rows, embeddings=vectors, **options)

    model = dpfm.DPFM(verbose=False).fit(tickets([100] * 8)[1])
    themes, more = tickets([20] * 8 + [60], like=model)
    largest = model.update(more).transform(more).argmax(axis=1)
    assert (np.isin(largest, model.added_["topics"]) == (themes == 8)).mean() > 0.9


def test_it_is_said_which_old_topics_have_gained_words(model):
    rows = [f"{own} zebra zebra zebra okapi okapi" for own in texts("b", 300, 1, length=20)]
    with pytest.warns(UserWarning, match="names: 'all b' has gained 'zebra', 'okapi'[.]$"):
        model.update(rows)


def test_the_draws_hold_each_token_once(old):
    model = dpfm.DPFM(5, likelihood="poisson", verbose=False).fit(old)
    new = dpfm.read(texts("af", 50, 1), like=model)
    model.update(new)
    both = dpfm.read(texts(OLD, 400) + texts("af", 50, 1), like=model)
    for draw in (draw for draws in model._posterior.chains for draw in draws):
        assert_array_equal(draw.loadings[0].counts().sum(axis=1), both.matrix.sum(axis=0))
        assert_allclose(draw.row_means[0][0] * 450, draw.loadings[0].totals, atol=1e-6)


@pytest.mark.slow
def test_updates_in_a_row_predict_as_one_fit_does(fitted):
    rows = texts(OLD, 400)
    model = dpfm.DPFM((6, 4), verbose=False).fit(dpfm.read(rows[:100]))
    first = model.perplexity(test := dpfm.read(texts(OLD, 200, 5), like=fitted))
    for start in range(100, 400, 60):
        model.update(rows[start : start + 60])
    assert model.perplexity(test) - fitted.perplexity(test) < (first - fitted.perplexity(test)) / 3


def test_threads_and_the_form_of_the_input_change_nothing(fitted, old):
    rows = texts("af", 40, 1)
    first, second = (copy.copy(fitted).set_params(n_jobs=n) for n in (1, 2))
    first.update(rows), second.update(dpfm.read(rows, like=fitted)[:])
    assert_array_equal(first.components_, second.components_)
    assert copy.copy(fitted).update(dpfm.read(rows)).added_ == first.added_


def test_merges_and_drops_last(model, old):
    model.merge_topics(["all a", "all b"]).drop_topics(["all c"]).update(texts("cf", 60, 1))
    assert sorted(model.shares(old)) == ["all a", "all d", "all e", "topic5"]


def test_new_columns_pass_the_limits_that_the_old_ones_did():
    rows = [f"{own} yak" for own in texts("ab", 100)]
    new = [f"{own} yak zebra" for own in texts("ab", 20, 1)] + ["okapi"] * 3
    for options, added in [
        ({"min_df": 4, "max_df": 0.999}, ["zebra"]),
        ({}, ["okapi", "zebra"]),
        ({"vocab": ["akq", "akr", "bkq", "bkr"]}, []),
    ]:
        counts = dpfm.read(rows, **options)
        model = dpfm.DPFM(2, verbose=False).fit(counts)
        assert copy.copy(model).update(new, new_columns=False).added_["columns"] == 0
        found = model.update(new).feature_names_in_[counts.shape[1] :]
        assert {*found} & {"yak", "zebra", "okapi"} == {*added}


def records(themes, n_rows, seed):
    lines = [
        (at, word, "drug" if word[1] in "kl" else "code")
        for at, row in enumerate(texts(themes, n_rows, seed))
        for word in row.split()
    ]
    return pd.DataFrame(lines, columns=["patient", "item", "kind"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The fit has not settled", "ignore:.* lacks .* column")
@pytest.mark.parametrize(
    "case", ["svi", "gamma", "paper", "deep", "keywords", "known", "kinds", "embeddings"]
)
def test_every_kind_of_model_is_updated(case, fitted):
    settings = {
        "svi": {"inference": "svi", "max_iter": 150},
        "gamma": {"link": "gamma"},
        "paper": {"b": 0.5},
        "deep": {"layers": (3, 2, 2)},
        "keywords": {"keywords": {"first": ["akq", "akr"]}},
        "known": {"fixed_topics": fitted, "layers": 6},
    }.get(case, {})
    rows, new = texts("abc", 150), texts("af", 60, 1)
    old, options = dpfm.read(rows), {}
    if case == "kinds":
        columns = {"row_column": "patient", "item_column": "item", "group_column": "kind"}
        old, new = dpfm.read(records("abc", 150, 0), **columns), records("af", 60, 1)
    if case == "embeddings":
        vectors = np.array([[own.count(at) for at in "abcf"] for own in rows + new], float)
        old, options = dpfm.read(rows, embeddings=vectors[:150]), {"embeddings": vectors[150:]}
    model = dpfm.DPFM(**{"layers": (3, 2), "n_chains": 1, "verbose": False} | settings).fit(old)
    before = model.components_
    with pytest.warns(UserWarning, match="unknown"):
        new = dpfm.read(new, like=model, **options)
    (topic,) = model.update(new).added_["topics"]
    assert theme_of(model, topic) == "f"
    overlap = np.minimum(before, model.components_[: len(before), : before.shape[1]])
    assert (overlap.sum(axis=1) / before.sum(axis=1))[:3].min() > 0.85
    is_new = [own.count(" f") > 20 for own in texts("af", 60, 1)]
    assert (model.transform(new).argmax(axis=1) == topic)[is_new].all()


def test_a_failed_update_changes_nothing(fitted, model, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with pytest.raises(ValueError, match="no counts"):
        model.update(["zebra"])
    model.save(path := tmp_path / "model")
    (source := tmp_path / "new.txt").write_text("\n".join(texts("fg", 60)))
    saved = path.read_bytes()
    monkeypatch.setattr(updating.UpdatingChain, "added_to", stop)
    with pytest.raises(KeyboardInterrupt):
        model.update(source)
    assert model.layers == fitted.layers and model.added_ is None
    assert_array_equal(model.components_, fitted.components_)
    assert main(["update", str(path), str(source)]) == 130 and path.read_bytes() == saved


@pytest.fixture(scope="module")
def refitted():
    """It lacks one of the old themes, has a new one, and so has other columns."""
    return dpfm.DPFM((6, 4), random_state=1).fit(dpfm.read(texts("fbcde", 400, 3)))


def test_match_pairs_the_same_themes_and_carries_their_names(fitted, refitted):
    model = copy.copy(refitted).name_factors({topic_of(refitted, "e"): "mine"})
    pairs = model.match(fitted, carry_names=True)
    pairs = pairs.set_axis([theme_of(model, at) for at in pairs.factor]).sort_index()
    assert pairs.other_name.tolist() == ["all b", "all c", "all d", "all e", "all a"]
    assert pairs.similarity[:4].min() > 0.9 and pairs.similarity["f"] < 0.2
    assert pairs.name.tolist() == ["all b", "all c", "all d", "mine", f"topic{pairs.factor['f']}"]
    assert_allclose(fitted.match(fitted).similarity, 1, rtol=1e-6)


def test_match_follows_edits_and_refuses_strangers(fitted, model):
    pairs = fitted.match(model.merge_topics(["all a", "all b"]).drop_topics("all c"))
    assert sorted(pairs.other_name.dropna()) == ["all a", "all d", "all e"]
    assert pairs.set_index("other_name").similarity["all a"] == pytest.approx(0.5**0.5, abs=0.15)
    with pytest.raises(ValueError, match="no column in common"):
        model.match(dpfm.DPFM(2).fit(dpfm.read(["cat dog", "bond fund"] * 9)))
    with pytest.raises(TypeError, match="fitted model"):
        model.match("model.dpfm")


def test_a_shell_updates_and_matches(fitted, refitted, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fitted.save("old"), refitted.save("new")
    (tmp_path / "more.txt").write_text("\n".join(texts("f", 30)))
    assert main(["update", "old", "more.txt", "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["new_topics"] == [5] and "left out" not in printed.err
    assert main(["name", "old", "5=all f"]) == 0
    assert main(["match", "new", "old", "--carry-names", "-o", "pairs.csv"]) == 0
    assert pd.read_csv("pairs.csv").similarity.min() > 0.9
    assert sorted(dpfm.load("new").hierarchy().name.dropna().unique()) == [
        f"all {own}" for own in "bcdef"
    ]


def test_a_few_shared_words_make_no_topics_alike():
    def fitted_to(subject):
        rng, strays = np.random.default_rng(len(subject)), ["online", "email", "video"]
        themes = [[f"{subject}{k}x{word}" for word in range(60)] + [strays[k]] for k in range(3)]
        rows = [" ".join(rng.choice(themes[row % 3], 30)) for row in range(90)]
        return dpfm.DPFM(3).fit(dpfm.read(rows))

    assert fitted_to("food").match(fitted_to("sport")).similarity.max() < 0.1
