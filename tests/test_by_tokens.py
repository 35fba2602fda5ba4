"""Every layer is told by its tokens."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dpfm
from dpfm import DPFM
from tests.corpora import SHORT_FITS

pytestmark = SHORT_FITS


@pytest.fixture(scope="module")
def uneven():
    """Three groups have a third of the tokens each, but one has four times as many topics."""
    rng = np.random.default_rng(0)
    groups, chosen = np.repeat(range(3), [8, 2, 2]), rng.integers(3, size=900)
    shares = rng.gamma(0.5, size=(900, 12)) * (groups == chosen[:, None]) + 1e-12
    rates = shares @ rng.dirichlet(np.full(600, 0.02), 12)
    X = rng.multinomial(50, rates / rates.sum(axis=1, keepdims=True))
    return DPFM().fit(X), X


def sizes_of(model, layer):
    return model.hierarchy().query("layer == @layer").groupby("factor").prevalence.first()


def test_a_meta_topics_size_is_its_share_of_the_rows(uneven):
    model, X = uneven
    sizes, shares = sizes_of(model, 1), model.shares(X, layer=1)
    assert model.layers_[1].prevalence.max() > 0.5  # how often it is switched on
    errors = shares.std()[[f"layer1_topic{number}" for number in sizes.index]] / len(X) ** 0.5
    assert (abs(shares.mean()[errors.index] - sizes.to_numpy()) < 2 * errors).all()
    exported = json.loads(model.to_json())["layers"][1]["factors"]
    assert {entry["factor"]: entry["prevalence"] for entry in exported} == sizes.to_dict()


def test_a_links_weight_and_share_are_the_same_tokens(uneven):
    links = uneven[0].hierarchy(min_weight=0).query("layer == 0").dropna(subset="parent")
    parent_sizes = links.parent.map(sizes_of(uneven[0], 1)).astype(float)
    assert_allclose(links.weight * parent_sizes, links.share * links.prevalence, atol=1e-9)


def test_a_dropped_topic_leaves_its_meta_topics_size(uneven, tmp_path):
    uneven[0].save(tmp_path / "model")
    model = dpfm.load(tmp_path / "model")
    topic_sizes = sizes_of(model, 0)
    model.drop_topics([topic_sizes.idxmax()])
    assert sizes_of(model, 1).sum() == pytest.approx(1 - topic_sizes.max(), abs=0.02)


def test_a_meta_topic_is_called_by_the_topic_that_has_most_of_its_tokens():
    rng, texts = np.random.default_rng(0), []
    subjects = ["tennis", "banking", "farming", "music"]
    for subject in subjects * 150:
        text = [f"{subject}main{at}" for at in rng.integers(40, size=200)]
        for aside in "ab":
            if rng.random() < 0.6:
                text += [f"{subject}{aside}{at}" for at in rng.integers(10, size=10)]
        texts.append(text)
    model = DPFM().fit(dpfm.read(texts))
    leads = model.hierarchy().query("layer == 1").features.str.partition(",")[0]
    assert {lead.partition("main")[0] for lead in leads} == set(subjects)
    for number in sizes_of(model, 1).index:
        assert "main" in model.top_features(1, layer=1)[number][0][0]
