from itertools import combinations

import pytest
from numpy.testing import assert_allclose

from dpfm import DPFM, plot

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
    "classes": plot.classes,
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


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
    assert_allclose(
        [stem[1, 1] for stem in stems], named.layers_[1].components[meta_topic], rtol=1e-9
    )


def test_what_cannot_be_drawn_is_named(named, X):
    flat = DPFM(3, max_iter=5).fit(X)
    with pytest.raises(ValueError, match="one layer"):
        plot.graph(flat)
    with pytest.raises(ValueError, match="no classes"):
        plot.classes(flat)
    with pytest.raises(ValueError, match="no active topic"):
        plot.top_features(named, int(named.layers_[0].active.argmin()))
