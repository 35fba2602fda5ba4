import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dpfm import quality


def test_a_worked_example():
    X = [[1, 5, 0], [2, 0, 0], [1, 1, 1], [0, 0, 3]]
    topics = [[0.6, 0.4, 0], [0, 0.1, 0.9]]
    assert_allclose(quality.coherence(topics, X, "umass", n=2), np.log([2 / 3, 1 / 2]), rtol=1e-9)
    assert_allclose(quality.coherence(topics, X, n=2), [np.log(4 / 3) / np.log(2), 0], atol=1e-9)
    assert quality.diversity(topics, n=2) == 3 / 4
    assert_allclose(quality.exclusivity(topics, n=2), [0.9, 0.6], rtol=1e-12)


@pytest.mark.parametrize(("measure", "theirs"), [("npmi", "c_npmi"), ("umass", "u_mass")])
def test_coherence_agrees_with_gensim(model, X, measure, theirs):
    with warnings.catch_warnings(action="ignore"):
        gensim = pytest.importorskip("gensim")
        texts = [[f"x{column}" for column in np.flatnonzero(row)] for row in X.toarray()]
        active = model.layers_[0].active
        top = [
            [name for name, _ in own]
            for own, on in zip(model.top_features(4), active, strict=True)
            if on
        ]
        expected = gensim.models.CoherenceModel(
            topics=top,
            texts=texts,
            dictionary=gensim.corpora.Dictionary(texts),
            coherence=theirs,
            window_size=1000,  # a whole row
            processes=1,
        ).get_coherence_per_topic()
    assert_allclose(model.topic_quality(X, n=4)[measure], expected, rtol=1e-9)


@pytest.mark.parametrize("X", [np.ones((3, 4)), np.zeros((1, 4)), np.eye(4)])
@pytest.mark.parametrize("n", [1, 2, 9])
def test_never_nan(X, n):
    topics = [[0, 0, 0, 0], [1, 0, 0, 0], [1, 2, 3, 0]]
    assert abs(quality.coherence(topics, X, "npmi", n)).max() <= 1
    assert np.isfinite(quality.coherence(topics, X, "umass", n)).all()
    assert np.isfinite(quality.exclusivity(topics, n)).all()


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="3 columns, but the topics have 2"):
        quality.coherence([[1, 1]], np.ones((2, 3)))
    with pytest.raises(ValueError, match="non-negative"):
        quality.diversity([[1, -1]])
