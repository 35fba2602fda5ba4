"""Which factors a fit keeps, what it says of noise, and how meta-topics are read and called."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dpfm import DPFM, Counts, load
from dpfm._fit.copies import copies
from dpfm._tools.cli import main
from tests.corpora import (
    SHORT_FITS,
    assert_same_model,
    cosines,
    interrupt_at,
    overlapping,
    planted,
    recovered_groups,
    shuffled,
)

CORPUS = planted(n_rows=700, length=60)
SHORT = {"layers": (32, 8), "max_iter": 300, "n_draws": 8}


@pytest.fixture(scope="module")
def model():
    with warnings.catch_warnings(action="error"):
        return DPFM(**SHORT, n_chains=2).fit(CORPUS.matrix)


@pytest.fixture(scope="module")
def noise():
    return shuffled(planted(n_rows=300, length=15).matrix)


def active(model):
    return [layer.active.sum() for layer in model.layers_]


def test_a_row_s_largest_meta_topic_is_its_group(model):
    assert recovered_groups(CORPUS, model) == 3
    largest = model.shares(CORPUS.matrix, layer=1).to_numpy().argmax(axis=1)
    together = np.eye(8)[largest].T @ np.eye(3)[CORPUS.row_groups]
    assert together.max(axis=1).sum() / len(largest) > 0.99


def test_a_meta_topic_s_share_follows_the_tokens(model):
    """Nine tenths of this row are one topic of a group, and a tenth all topics of another."""
    row = (900 * CORPUS.topics[0] + 25 * CORPUS.topics[4:8].sum(axis=0)).round()[None]
    shares = np.sort(model.shares(row, layer=1).to_numpy()[0])
    assert_allclose(shares[-2:], [0.1, 0.9], atol=5 * np.sqrt(0.09 / 1000))
    lower, upper = (end.to_numpy().max() for end in model.share_intervals(row, layer=1, level=0.99))
    assert lower < shares[-1] < upper
    assert model.shares(row, layer=1, normalize=False).to_numpy().sum() < row.sum() / 10


@pytest.mark.slow
@pytest.mark.parametrize(("layers", "most"), [(8, 8), ((32, 8), 12)])
@SHORT_FITS
def test_overlapping_topics_are_kept_and_copies_are_not(layers, most):
    corpus = overlapping(n_rows=1000)
    topics = DPFM(layers, max_iter=500).fit(corpus.matrix).layers_[0]
    assert topics.active.sum() <= most
    alike = cosines(corpus.topics, topics.components[topics.active])
    assert len(set(alike.argmax(axis=1))) == 8


@pytest.mark.parametrize(("n_tokens", "is_merged"), [(300, True), (300_000, False)])
def test_the_same_likeness_is_merged_only_for_lack_of_evidence(n_tokens, is_merged):
    rng = np.random.default_rng(0)
    shared, *own = rng.dirichlet(np.ones(50), 3)
    counts = np.array([rng.multinomial(n_tokens, 0.8 * shared + 0.2 * part) for part in own]).T
    assert cosines(counts.T, counts.T).min() > 0.8
    assert bool(list(copies(counts, np.full(2, 100), 0.05))) == is_merged


@pytest.mark.parametrize(
    "settings", [{}, {"link": "gamma"}, {"inference": "svi", "batch_size": 50}]
)
def test_noise_is_called_noise(noise, settings, tmp_path):
    with pytest.warns(UserWarning, match="no structure beyond chance"):
        model = DPFM(**SHORT, **settings).fit(noise)
    assert active(model) == [1, 1]
    model.save(tmp_path / "model")
    load(tmp_path / "model").report(tmp_path / "page.html")
    assert '"grade":"weak"' in (tmp_path / "page.html").read_text()


def test_the_paper_s_model_loses_no_factor(noise):
    posterior = DPFM(**SHORT, b=0.5, eta="1/K").fit(noise)._posterior
    draw = posterior.chains[0][-1]
    assert np.concatenate(draw.alive).all()
    assert not draw.parameters.backgrounds


def test_stability_tells_topics_from_noise(model, noise):
    assert np.sort(model.stability())[-12] > 0.9
    unmerged = DPFM(**SHORT, n_chains=2, merge_duplicates=False).fit(noise)
    assert active(unmerged)[0] > 10
    assert all(np.quantile(unmerged.stability(layer), 0.75) < 0.5 for layer in (0, 1))


@pytest.mark.slow
@pytest.mark.parametrize("inference", ["gibbs", "svi"])
def test_a_resume_at_the_last_edit_changes_nothing(inference, tmp_path):
    X, settings = CORPUS.matrix[:200], SHORT | {"inference": inference, "max_iter": 130}
    whole = DPFM(**settings).fit(X, callback=lambda _, line: line["iteration"] == 129)
    at, resuming = (
        whole._fitted.run.phases[0].length,
        {"checkpoint": tmp_path / "run", "resume": True},
    )
    for stop in (at - 1, at):
        with pytest.raises(KeyboardInterrupt):
            DPFM(**settings).fit(X, **resuming, callback=interrupt_at(stop))
    assert_same_model(DPFM(**settings).fit(X, **resuming), whole.fit(X, resume=True), X)


def test_a_column_that_every_topic_has_does_not_head_them_all():
    counts = np.hstack([CORPUS.matrix.toarray(), np.full((700, 1), 15)])
    names = [*map(str, range(300)), "insulin"]
    model = DPFM((12, 4), max_iter=100, merge_duplicates=False).fit(Counts(counts, names))
    heads = [[top[0][0] for top in model.top_features(1, by=by)] for by in ("weight", "relevance")]
    assert heads[0].count("insulin") > 2 * heads[1].count("insulin")
    assert (
        model.hierarchy(1).drop_duplicates(["layer", "factor"]).features == "insulin"
    ).sum() <= 2


@pytest.mark.parametrize("n_features", [1, 2, 8])
def test_no_two_labels_are_the_same(noise, n_features):
    model = DPFM((20, 10), max_iter=20, eta=50, merge_duplicates=False).fit(noise)
    for _, layer in (
        model.hierarchy(n_features).drop_duplicates(["layer", "factor"]).groupby("layer")
    ):
        assert len(layer) > 5
        assert layer.features.str.split(", ").map(frozenset).is_unique


def test_the_topics_command_prints_a_screenful(noise, tmp_path, capsys):
    model = DPFM((100, 40), max_iter=10, n_chains=2, merge_duplicates=False).fit(noise)
    model.save(path := str(tmp_path / "model"))

    def printed(*flags):
        assert main(["topics", path, *flags]) == 0
        return capsys.readouterr()

    usual, whole = printed(), printed("--top", "0")
    assert whole == (f"{model.to_text()}\n", "")
    assert usual.out.count("\n") <= 60 < whole.out.count("\n")
    assert set(usual.out.splitlines()) < set(whole.out.splitlines())
    assert "--top 0" in usual.err
    assert printed("--top", "3", "--layer", "0").out.count("\n") == 3
