import json
import pickle

import numpy as np
import pytest
from scipy import sparse

from dpfm import DPFM, Counts, load, read
from dpfm._tools.cli import main
from dpfm._tools.read.keywords import read_keywords
from tests.corpora import SHORT_FITS, assert_same_model, cosines, interrupt_at, planted

NAMED = [7, 2, 11]  # of the planted topics


def keywords_of(topics, number):
    """The names of a planted topic's three heaviest columns, among those that are mostly its."""
    own = np.where(topics[number] > 0.6 * topics.sum(axis=0), topics[number], 0)
    return [f"w{column}" for column in np.argsort(-own)[:3]]


def corpus_of(n_rows):
    """Its last three columns are scattered over the rows by chance."""
    made = planted(n_rows, 200, 40)
    noise = np.random.default_rng(0).poisson(0.05, (n_rows, 3))
    names = [f"w{at}" for at in range(200)] + ["um", "er", "ah"]
    made.counts = Counts(sparse.hstack([made.matrix, noise], format="csr"), names)
    made.keywords = {f"theme {at}": keywords_of(made.topics, at) for at in NAMED}
    return made


@pytest.fixture(scope="module")
def corpus():
    return corpus_of(400)


def assert_found(corpus, model):
    assert list(model.get_feature_names_out()[:3]) == list(corpus.keywords)
    assert cosines(model.components_[:3, :200], corpus.topics).argmax(axis=1).tolist() == NAMED
    # A topic that held only its keywords would have too little of the other columns.
    found = np.sqrt(model.components_[:3, :200] * corpus.topics[NAMED]).sum(axis=1)
    only = np.sqrt(np.sort(corpus.topics[NAMED])[:, -3:].sum(axis=1))
    assert (found > only).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"max_iter": 150},
        {"max_iter": 150, "link": "gamma", "likelihood": "negative_binomial"},
        {"max_iter": 200, "inference": "svi", "batch_size": 50},
    ],
)
def test_named_topics_are_found_and_unsupported_ones_stay_small(corpus, settings):
    keywords = corpus.keywords | {"chance": ["um", "er", "ah"], "absent": ["zebra"]}
    model = DPFM((24, 4), keywords=keywords, n_draws=5, **{"likelihood": "poisson"} | settings)
    with pytest.warns(UserWarning) as notes:
        model.fit(corpus.counts)
    text = " ".join(str(own.message) for own in notes)
    assert "matches 1 keyword: 'zebra'" in text
    assert "2 keyword topics, left small: 'chance', 'absent'." in text
    assert_found(corpus, model)
    own_tokens = corpus.counts.matrix[:, 200:].sum() / corpus.counts.matrix.sum()
    assert model.layers_[0].prevalence[3:5].sum() < 2 * own_tokens


@pytest.mark.parametrize(("meant", "n_held"), [([0], 1), ([0, 1], 2), ([0, 5], 1)])
def test_a_topic_holds_all_that_have_its_keywords_and_go_together(meant, n_held):
    """Rows use the planted topics 0 and 1 together, but never 0 and 5."""
    made = planted(2000, 200, 150)
    names = [f"w{at}" for at in range(200)]
    keywords = [word for at in meant for word in keywords_of(made.topics, at)]
    model = DPFM(keywords={"theme": keywords}).fit(made.matrix, feature_names=names)
    named, *free = 12 * model.layers_[0].prevalence  # in planted topics, which are of one size
    assert round(named) == n_held
    assert round(max(free)) == 1


def test_the_pull_grows_with_the_corpus(corpus):
    def pull(copies):
        X = corpus.counts[np.tile(np.arange(400), copies)]
        model = DPFM(4, keywords=corpus.keywords, likelihood="poisson")
        draw = model.fit(X, callback=lambda *_: True)._posterior.chains[0][0]
        return draw.loadings[0].totals.sum() - X.matrix.sum()

    assert pull(5) == pytest.approx(5 * pull(1), abs=5 * 9)  # each of 9 is rounded up
    assert pull(1) > 100


def test_twins_are_neither_merged_nor_retired():
    X = Counts([[9, 8, 0, 0], [0, 0, 7, 9]] * 20, list("abcd"))
    keywords = {"one": ["a"], "same": ["a"], "again": ["a", "b"], "other": ["c"]}
    model = DPFM(8, keywords=keywords, max_iter=100, likelihood="poisson")
    model.fit(X, callback=lambda _, record: record["iteration"] == 90)
    assert (model.layers_[0].dispersion[:4] > 0).all()
    assert list(model.shares(X))[:4] == list(keywords)


def test_partial_fit_keeps_one_pull_however_often_it_is_called(corpus):
    model = DPFM(16, keywords=corpus.keywords, likelihood="poisson", batch_size=50)
    for _ in range(25):
        model.partial_fit(
            corpus.counts.matrix, feature_names=corpus.counts.feature_names, total_samples=400
        )
    assert_found(corpus, model)
    draw, priors = model._posterior.chains[0][-1], model._posterior.structure.priors
    extra = draw.loadings[0].totals.sum() - 400 * draw.row_means[0][0].sum()
    assert extra == pytest.approx(sum(prior.counts(400).sum() for prior in priors), rel=0.25)


@pytest.mark.filterwarnings("ignore:The (data do not|keywords of)")
@pytest.mark.parametrize("inference", ["gibbs", "svi"])
@SHORT_FITS
def test_files_and_resumed_fits_are_the_same(corpus, inference, tmp_path):
    keywords = {name: set(words) for name, words in corpus.keywords.items()}
    settings = {"inference": inference, "max_iter": 16, "n_draws": 2, "likelihood": "poisson"}
    whole, path = DPFM(8, keywords=keywords, **settings).fit(corpus.counts), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        DPFM(**whole.get_params()).fit(corpus.counts, checkpoint=path, callback=interrupt_at(9))
    with pytest.raises(ValueError, match="with other keywords"):
        DPFM(8, keywords=dict(reversed(keywords.items())), **settings).fit(
            corpus.counts, checkpoint=path, resume=True
        )
    resumed = load(path).fit(corpus.counts, checkpoint=path, resume=True)
    for other in (resumed, load(path), pickle.loads(pickle.dumps(whole))):
        assert_same_model(whole, other, corpus.counts)
        assert list(other.get_feature_names_out()[:3]) == list(keywords)


def test_keywords_pass_through_the_word_rules():
    texts = ["Rockets orbiting New York", "Cats chasing mice"] * 15
    counts = read(texts, stemmer="english", phrases=["new york"])
    model = DPFM(3, keywords={"space": ["ROCKET", "orbits", "New York", "the"]}, max_iter=40)
    with pytest.warns(UserWarning, match="1 keyword: 'the'"):
        model.fit(counts)
    assert (
        model._posterior.structure.priors[0].columns.tolist() == counts.matrix[[0]].indices.tolist()
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keywords": ["w1"]}, "must map topics"),
        ({"keywords": {"a": "w1"}}, "give 'a' a list of words"),
        ({"keywords": {"a": []}}, "give 'a' a list of words"),
        ({"keywords": {"topic1": ["w1"]}}, "cannot call a topic 'topic1'"),
        ({"keywords": {name: ["w1"] for name in "abc"}}, "3 topics, but the first layer has room"),
        ({"keywords": {"a": ["zebra"]}}, "No keyword is a column"),
    ],
)
def test_bad_keywords_are_refused(corpus, settings, message):
    with pytest.raises(ValueError, match=message):
        DPFM(2, **settings).fit(corpus.counts)


def test_keywords_need_names(corpus):
    with pytest.raises(ValueError, match="need named columns"):
        DPFM(keywords=corpus.keywords).fit(corpus.matrix)


CODEBOOK = {"Café": ["crème", "NA"], "bar": ["007"]}


@pytest.mark.filterwarnings("ignore:.*is not UTF-8")
@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("k.json", json.dumps(CODEBOOK, ensure_ascii=False), "utf-16"),
        ("k.csv", "topic,word\nCafé,crème\nbar,007\nCafé,NA\n", "utf-8-sig"),
        ("k.csv", "Keyword;Topic\r\ncrème;Café\r\n NA ;CAFÉ\r\n\r\n007;bar\r\n", "cp1252"),
        ("k.txt", "n\tTopics\tWords\n1\tCafé\tcrème\n2\tCafé\tNA\n3\tbar\t007\n", "utf-16"),
        ("k.csv", 'topic,keywords\nCafé,"crème, NA"\nbar,007\n', "utf-8"),
    ],
)
def test_a_file_in_any_ordinary_spelling(name, text, encoding, tmp_path):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert list(read_keywords(tmp_path / name).items()) == list(CODEBOOK.items())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("space,nasa\nspace,orbit\n", "with the header topic,word"),
        ("topic,word\n,nasa\n", "'nasa' has no topic"),
        ('{"a": ["x"], "a": ["y"]}', "'a' twice"),
        ("{'a': ['x']}", "not valid JSON"),
        ("", "holds no keywords"),
    ],
)
def test_a_bad_file_is_refused(text, message, tmp_path):
    (tmp_path / "k.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_keywords(tmp_path / "k.csv")


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "texts.txt").write_text("cats chase mice daily\nbonds beat funds yearly\n" * 15)
    (tmp_path / "k.csv").write_text("topic,word\nmoney,Bonds\npets,cats\n")
    flags = "--format lines --keywords k.csv --layers 4 --max-iter 40"
    assert not main(f"fit texts.txt -o m {flags}".split())
    assert not main(["topics", "m", "-n", "4"])
    line = next(own for own in capsys.readouterr().out.splitlines() if 'topic 0 "money"' in own)
    assert "funds" in line
