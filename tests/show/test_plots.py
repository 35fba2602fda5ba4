from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from dpfm import DPFM, plot
from dpfm._evaluate.prediction import Predictor
from tests.corpora import terms_of_office

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("agg")
pyplot = pytest.importorskip("matplotlib.pyplot")
pytestmark = pytest.mark.filterwarnings("ignore:Glyph", "ignore:Matplotlib currently does not")


def largest(model, layer):
    return int(model.layers_[layer].prevalence.argmax())


FIGURES = {
    "graph": plot.graph,
    "upper graph": lambda model, **given: plot.graph(model, layer=2, **given),
    "weights": lambda model, **given: plot.weights(model, largest(model, 1), **given),
    "top features": lambda model, **given: plot.top_features(model, largest(model, 0), **given),
    "trace": plot.trace,
    "topic_count": plot.topic_count,
    "classes": plot.classes,
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.mark.slow
@pytest.mark.parametrize("name", FIGURES)
@pytest.mark.parametrize("size", [None, (5, 4)])
def test_labels_are_plain_text_and_do_not_overlap(named, name, size):
    given = size and pyplot.subplots(figsize=size)[1]
    ax = FIGURES[name](named, ax=given)
    assert given in (None, ax)
    ax.figure.draw_without_rendering()  # some of the names would be invalid mathematics
    labels = [*ax.texts, *(ax.get_yticklabels() if ax.axison else [])]
    assert not any(label.get_parse_math() for label in labels if "$" in label.get_text())
    for one, other in combinations(labels, 2):
        assert not one.get_window_extent().overlaps(other.get_window_extent()), (one, other)


def test_figures_show_the_models_numbers(named):
    topic, meta_topic = largest(named, 0), largest(named, 1)
    bars = [bar.get_width() for bar in plot.top_features(named, topic, 4).patches]
    assert_allclose(bars, [weight for _, weight in named.top_features(4)[topic]], rtol=1e-9)
    stems = plot.weights(named, meta_topic).collections[0].get_segments()
    links = named.hierarchy().dropna(subset="parent").astype({"parent": int})
    links = links.query("layer == 0 and parent == @meta_topic")
    assert_allclose([stems[topic][1, 1] for topic in links.factor], links.weight, rtol=1e-9)


def heights(band, places):
    """Of one band of a structure plot."""
    levels, path = np.linspace(0.0005, 0.9995, 1000), band.get_paths()[0]
    return np.array([path.contains_points(np.c_[0 * levels + x, levels]).mean() for x in places])


def test_a_structure_plot_stacks_each_groups_shares(named, corpus):
    rows, by = corpus.matrix[:9], ["z", None, "z", "$a{$", "z", "$a{$", "z", "z", "z"]
    ax = plot.structure(named, rows, by, n_topics=3)
    ax.figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["$a{$", "z", "(missing)"]
    *captions, others = (label.get_text() for label in ax.get_legend().get_texts()[::-1])
    assert others == "others"
    shares = named.transform(rows[[0, 2, 4, 6, 7, 8]])
    shares = shares[np.lexsort((-shares.max(axis=1), -shares.sum(axis=0)[shares.argmax(axis=1)]))]
    expected = shares[:, [int(caption.split()[0]) for caption in captions]].cumsum(axis=1)
    places = ax.get_xticks()[1] + (np.arange(6) - 2.5) / 9
    drawn = np.array([heights(band, places) for band in ax.collections[:3]])
    assert_allclose(drawn.T, expected, atol=0.001)


def test_a_structure_plot_infers_only_a_sample_and_keeps_rare_groups(named, corpus, monkeypatch):
    sizes, describe = [], Predictor.describe
    monkeypatch.setattr(
        Predictor, "describe", lambda *given: sizes.append(given[1].size) or describe(*given)
    )
    by = pd.Categorical(["rare"] + ["common"] * 99_999, ["rare", "absent", "common"])
    ax = plot.structure(named, corpus.matrix[np.arange(100_000) % 400], by, n_rows=100)
    assert 80 < sum(sizes) <= 102
    assert [label.get_text() for label in ax.get_xticklabels()] == ["rare", "common"]
    assert ax.get_xticks()[0] > 0.01


def test_a_structure_plot_finds_groups_by_name(named, corpus):
    ax = plot.structure(named, corpus, "label", layer=1, n_rows=30)
    assert [own.get_text()[:9] for own in ax.get_xticklabels()] == [c[:9] for c in named.classes_]
    for by, cause in [("tissue", "no covariate"), ([1, 2], "400 rows"), (range(400), "60 groups")]:
        with pytest.raises(ValueError, match=cause):
            plot.structure(named, corpus, by)


def test_what_cannot_be_drawn_is_named(named, X):
    flat = DPFM(3, max_iter=5).fit(X)
    with pytest.raises(ValueError, match="one layer"):
        plot.graph(flat)
    with pytest.raises(ValueError, match="no classes"):
        plot.classes(flat)
    with pytest.raises(ValueError, match="no active topic"):
        plot.top_features(named, int(named.layers_[0].active.argmin()))


@pytest.fixture(scope="module")
def offices():
    X = terms_of_office()
    model = DPFM((3, 2)).fit(X)
    names = {
        line.topic: line.words[:4].replace("levy", "tax") for line in model.summary().itertuples()
    }
    return model.name_factors(
        {topic: name.strip("0123456789,") for topic, name in names.items()}
    ), X


def labels_of(axis):
    axis.figure.canvas.draw()
    return [label.get_text() for label in axis.get_ticklabels()]


@pytest.mark.filterwarnings("ignore:The fit has not settled")
def test_figures_take_names_and_show_them_alone(offices):
    model, X = offices
    ax = plot.prevalence(model)
    assert labels_of(ax.yaxis) == list(model.summary().name)
    assert_allclose([bar.get_width() for bar in ax.patches], model.summary().share)
    assert labels_of(ax.xaxis)[:2] == ["0%", "10%"]
    assert plot.top_features(model, "farm").get_title("left").startswith("farm (")
    ax = plot.expected_shares(model, model.expected_shares(X, "year"), ["tax", "farm"])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["tax", "farm"]


@pytest.mark.filterwarnings("ignore:The fit has not settled")
def test_comparisons_name_their_groups(offices):
    pytest.importorskip("formulaic")
    model, X = offices
    ax = plot.effects(model, model.effects(X, "party"))
    assert ax.get_title("left") == "red compared with blue"
    ax = plot.wording(model, model.wording(X, "tax", "party"), 1)
    assert (ax.get_title("left"), labels_of(ax.yaxis)) == ("tax", ["levy", "tax0"])
    assert labels_of(ax.child_axes[0].yaxis) == ["blue", "red"]
