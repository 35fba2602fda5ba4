import json
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from dpfm import DPFM, Counts, DPFMClassifier, convert, load, read
from dpfm._tools.cli import main
from tests.corpora import assert_same_model, cosines, interrupt_at


@pytest.fixture(scope="module")
def corpus():
    """Four topics, in pairs with the same words. A row has 100 times as many words as codes."""
    rng = np.random.default_rng(0)
    words, codes = (
        rng.dirichlet(np.full(40, 0.2), 2).repeat(2, axis=0),
        np.kron(np.eye(4), [0.5, 0.5]),
    )
    shares = rng.dirichlet(np.full(4, 0.1), 200)
    X = np.hstack([rng.multinomial(400, shares @ words), rng.multinomial(4, shares @ codes)])
    order = rng.permutation(48)
    names = np.array([f"w{at}" for at in range(40)] + [f"c{at}" for at in range(8)])[order]
    groups = np.where(order < 40, "word", "<code>")
    topics, is_code = np.hstack([words, codes])[:, order], order >= 40
    counts = Counts(X[:, order], names, feature_groups=groups)
    return SimpleNamespace(counts=counts, topics=topics, is_code=is_code, shares=shares)


@pytest.fixture(scope="module")
def fitted(corpus):
    return DPFM((12, 2), max_iter=150, n_draws=5, likelihood="negative_binomial").fit(corpus.counts)


def assert_recovered(corpus, model):
    layer = model.layers_[0]
    found = layer.components[layer.active][:, corpus.is_code]
    # A topic that blended a pair would have 0.71, and one with a single code the same.
    assert (cosines(corpus.topics[:, corpus.is_code], found).max(axis=1) > 0.85).all()
    for own in (corpus.is_code, ~corpus.is_code):
        assert_allclose(layer.components[:, own].sum(axis=1), 1)


def test_topics_that_differ_only_in_a_small_kind_are_recovered(corpus, fitted):
    assert fitted.group_weights_ == {"word": 1, "<code>": 1}
    assert_recovered(corpus, fitted)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "n_words", "n_rows", "layers"),
    [(0, 100, 600, 16), (1, 100, 600, 16), (0, 300, 1000, (128, 64))],
)
def test_a_default_fit_keeps_topics_that_differ_in_a_hundredth_of_their_counts(
    seed, n_words, n_rows, layers
):
    rng = np.random.default_rng(seed)
    words = rng.dirichlet(np.full(n_words, 0.1), 4).repeat(2, axis=0)
    codes, shares = np.kron(np.eye(8), np.full(5, 0.2)), rng.dirichlet(np.full(8, 0.1), n_rows)
    X = np.hstack([rng.multinomial(500, shares @ words), rng.multinomial(5, shares @ codes)])
    topics = DPFM(layers).fit(X, feature_groups=["word"] * n_words + ["code"] * 40).layers_[0]
    found = topics.components[topics.active, n_words:].reshape(-1, 8, 5).sum(axis=2)
    assert sorted(found.argmax(axis=1)) == [*range(8)] and found.max(axis=1).min() > 0.5


def test_svi_recovers_them_too(corpus):
    model = DPFM(8, inference="svi", likelihood="poisson", max_iter=600, batch_size=20, n_draws=3)
    assert_recovered(corpus, model.fit(corpus.counts))


def test_a_kind_is_predicted_from_the_others(corpus, fitted):
    X, is_code = corpus.counts[:30], corpus.is_code
    codes = fitted.predictive_distribution(X, "<code>")
    assert_array_equal(
        codes, fitted.predictive_distribution(csr_array(X.matrix * ~is_code), is_code)
    )
    assert_allclose(codes.sum(axis=1), 1, rtol=1e-5)
    pairs = corpus.topics[:2, is_code].any(axis=0)
    truth = corpus.shares[:30, :2].sum(axis=1)
    assert np.corrcoef(codes[:, pairs].sum(axis=1), truth)[0, 1] > 0.95


def test_perplexity_is_that_of_the_predictions_within_each_kind(corpus, fitted):
    seen, scored = corpus.counts[:10], corpus.counts.matrix[10:20].toarray()
    chances = fitted.predictive_distribution(seen)
    assert_allclose(chances[:, ~corpus.is_code].sum(axis=1), 1, rtol=1e-5)
    expected = np.exp(-(scored * np.log(chances)).sum() / scored.sum())
    assert fitted.perplexity(seen, scored) == pytest.approx(expected, rel=1e-5)


def test_samples_and_intervals_keep_to_the_kinds(corpus, fitted):
    drawn, n_tokens = fitted.sample(100, lengths=404), 40_400
    assert abs(drawn[:, corpus.is_code].sum() - n_tokens / 101) < 4 * np.sqrt(n_tokens / 101)
    table = fitted.feature_intervals(int(fitted.layers_[0].prevalence.argmax()), 1)
    assert sorted(name[0] for name in table.index) == ["c", "w"]
    assert ((table.lower < table.weight) & (table.weight < table.upper)).all()


def test_topics_are_shown_kind_by_kind(corpus, fitted, tmp_path):
    first = "c" if corpus.is_code[0] else "w"
    assert {own[0][0][0] + own[2][0][0] for own in fitted.top_features(2)} == {
        first + "cw".replace(first, "")
    }
    assert {name[0] for own in fitted.top_features(20, group="<code>") for name, _ in own} == {"c"}
    *lines, _ = filter(None, fitted.to_text().splitlines())  # the last is about its one chain
    assert all("[<code>] c" in line and "[word] w" in line for line in lines)
    features = json.loads(fitted.to_json())["layers"][0]["factors"][0]["features"]
    assert {(own["group"], own["name"][0]) for own in features} == {("word", "w"), ("<code>", "c")}
    fitted.report(tmp_path / "page.html", corpus.counts[:10])
    page = (tmp_path / "page.html").read_text()
    assert '"name":"\\u003ccode>"' in page
    assert "<code>" not in page


@pytest.mark.parametrize("inference", ["gibbs", "svi"])
def test_files_and_resumed_fits_are_the_same(corpus, inference, tmp_path):
    model, X = (
        DPFM(6, inference=inference, max_iter=10, n_draws=2, likelihood="poisson"),
        corpus.counts[:40],
    )
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, checkpoint=tmp_path / "run", callback=interrupt_at(6))
    with pytest.raises(ValueError, match="with other kinds"):
        model.fit(X.matrix, checkpoint=tmp_path / "run", resume=True)
    load(tmp_path / "run").fit(X, checkpoint=tmp_path / "run", resume=True)
    assert_same_model(model.fit(X), load(tmp_path / "run"), X)


def test_partial_fit_takes_kinds_and_weights(corpus):
    model, X = DPFM(4, group_weights={"<code>": 3}, likelihood="poisson"), corpus.counts.matrix[:20]
    for _ in range(2):
        model.partial_fit(X, feature_groups=corpus.counts.feature_groups)
    assert model.group_weights_["<code>"] == 3
    with pytest.raises(ValueError, match="differ from the fitted"):
        model.partial_fit(X, feature_groups=["a", "b"] * 24)


def test_the_classifier_uses_a_small_kind(corpus):
    y = corpus.shares.argmax(axis=1)
    model = DPFMClassifier(8, max_iter=40, n_draws=3, likelihood="poisson", decision="shares")
    # Words alone can tell only the pair, and so half of the classes.
    assert model.fit(corpus.counts[:150], y[:150]).score(corpus.counts[150:], y[150:]) > 0.75


def test_mistakes_are_named(corpus, fitted):
    X = corpus.counts.matrix
    for call, message in [
        (lambda: DPFM().fit(X, feature_groups=["a"]), "1 feature_groups for 48 columns"),
        (lambda: DPFM().fit(X, feature_groups=["a", None] * 24), "column 1 no kind"),
        (lambda: DPFM().fit(X, feature_groups={"a": [0]}), "a kind for each column"),
        (lambda: DPFM(group_weights={"x": 2}).fit(corpus.counts), "has 'x', but the kinds are"),
        (lambda: DPFM(group_weights={"word": 0.5}).fit(corpus.counts), "whole number"),
        (lambda: fitted.top_features(group="x"), "group is 'x', but the model has"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


EVENTS = "who,what,type\na,250,dx\na,250,Lab \nb,250,lab\nb,insulin,rx\nb,Insulin,rx\nc,250,lab\n"
LONG = {"row_column": "who", "item_column": "what", "group_column": "type"}


@pytest.mark.filterwarnings("ignore:.*spellings", "ignore:.*unknown item")
def test_a_name_in_two_kinds_is_two_columns(tmp_path):
    (path := tmp_path / "events.csv").write_text(EVENTS)
    convert(path, tmp_path / "shards", **LONG)
    for counts in (read(path, **LONG), read(tmp_path / "shards")):
        assert list(counts.feature_groups) == ["dx", "lab", "rx"]
        assert counts.matrix.toarray().tolist() == [[1, 1, 0], [0, 1, 2], [0, 1, 0]]
    path.write_text("who,what,type\nd,250,LAB\nd,250,rx\n")
    assert read(path, like=counts).matrix.toarray().tolist() == [[0, 1, 0]]
    assert list(counts[:, [2, 0]].feature_groups) == ["rx", "dx"]
    path.write_text("who,what,type\nd,250,lab\nd,9,\n")
    with pytest.raises(ValueError, match=r"line 3.*has no kind"):
        read(path, **LONG)


def test_10x_feature_types(tmp_path):
    header = "%%MatrixMarket matrix coordinate integer general"
    (tmp_path / "matrix.mtx").write_text(f"{header}\n2 1 2\n1 1 4\n2 1 9\n")
    (tmp_path / "features.tsv").write_text("E1\tCD4\tGene Expression\nA1\tCD8\tAntibody Capture\n")
    (tmp_path / "barcodes.tsv").write_text("AAC\n")
    counts = read(tmp_path, feature_types=True)
    assert list(counts.feature_groups) == ["Gene Expression", "Antibody Capture"]
    assert read(tmp_path, like=counts).matrix.toarray().tolist() == [[4, 9]]


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "events.csv").write_text(EVENTS)
    flags = "--row-column who --item-column what --group-column type --group-weights rx=3"
    assert not main(f"fit events.csv -o m {flags} --layers 2 --max-iter 9 --json".split())
    assert json.loads(capsys.readouterr().out)["group_weights"] == {"dx": 1, "lab": 1, "rx": 3}
