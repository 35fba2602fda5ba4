import copy
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dpfm import DPFM, load
from tests.show.conftest import HOSTILE


def test_the_hierarchy_has_every_active_factor_and_link(named):
    frame, layers = named.hierarchy(min_weight=0), named._posterior.by_tokens
    for level, layer in enumerate(layers):
        own = frame[frame.layer == level]
        assert set(own.factor) == set(np.flatnonzero(layer.active))
        assert_allclose(own.prevalence, layer.prevalence[own.factor], rtol=1e-12)
        if level < 2:
            own = own[own.parent.notna()]
            weights = layers[level + 1].components[own.parent.astype(int), own.factor]
            assert_allclose(own.weight, weights, rtol=1e-12)
            assert_allclose(own.groupby("factor").share.sum(), 1, rtol=1e-9)
    assert frame[frame.layer == 2].parent.isna().all()


def test_the_tree_shows_every_active_topic_and_no_other(named):
    numbers = re.findall(r"(?m)(?:^|  )topic (\d+)", named.to_text(min_weight=1))
    assert set(map(int, numbers)) == set(np.flatnonzero(named.layers_[0].active))


def test_json_has_the_top_features(named):
    for topic in json.loads(named.to_json(3))["layers"][0]["factors"]:
        features = [(feature["name"], feature["weight"]) for feature in topic["features"]]
        assert features == named.top_features(3)[topic["factor"]]


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_shows_names_as_text(named):
    drawn = subprocess.run(
        ["dot", "-Tsvg"], input=named.to_dot(90).encode(), capture_output=True, check=True
    )
    text = " ".join(
        node.text for node in ElementTree.fromstring(drawn.stdout).iterfind(".//{*}text")
    )
    assert all(name in text for name in HOSTILE)


def test_a_notebook_shows_names_as_text(named):
    class Page(HTMLParser):
        text = ""

        def handle_starttag(self, tag, attributes):
            assert tag not in ("img", "script")

        def handle_data(self, data):
            self.text += data

    page = Page()
    page.feed(named._repr_mimebundle_()["text/html"])
    assert HOSTILE[1] in page.text and HOSTILE[2] in page.text
    assert "Not fitted" in DPFM()._repr_html_()


def test_names_are_saved_and_head_the_results(named, corpus, tmp_path):
    model = copy.deepcopy(named).name_factors({0: None, 1: "cars"}, layer=1)
    model.save(tmp_path / "m.dpfm")
    assert list(load(tmp_path / "m.dpfm").shares(corpus[:2], 1).columns[:2]) == [
        "layer1_topic0",
        "cars",
    ]
    for wrong, cause in [({0: "cars"}, "both"), ({8: "x"}, "0 to 7"), ({0: 3}, "text")]:
        with pytest.raises(ValueError, match=cause):
            model.name_factors(wrong, layer=1)
    assert (
        model.set_params(max_iter=5).fit(corpus).shares(corpus[:2], 1).columns[1] == "layer1_topic1"
    )


def test_pyldavis_arguments(named, corpus):
    given = named.to_pyldavis(corpus)
    assert given["doc_topic_dists"].shape == (400, 40)
    assert given["doc_lengths"].sum() == given["term_frequency"].sum() == corpus.matrix.sum()
    assert given["vocab"] == list(corpus.feature_names)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_pyldavis_keeps_the_order_and_counts_from_one(named, corpus):
    prepared = pytest.importorskip("pyLDAvis").prepare(**named.to_pyldavis(corpus), n_jobs=1)
    assert prepared.topic_order == list(range(1, 41))
    assert prepared.token_table.Topic.min() >= 1
