"""Generated corpora with known structure, and comparisons of models."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from dpfm import Counts, read

# For tests of something else, whose fits are too short to settle or whose few rows are random.
SHORT_FITS = pytest.mark.filterwarnings("ignore:The fit (has not settled|found no structure)")
# For tests of something else, whose rows are so few or long that one may fill a topic or a class.
LONE_ROWS = pytest.mark.filterwarnings("ignore:.* give (it|them) back")


def planted(n_rows=2000, n_columns=300, length=80, seed=0):
    """Twelve topics in three groups; a row draws on some of one group's topics."""
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(n_columns, 0.05), 12)
    topic_groups = np.arange(12) // 4
    row_groups = rng.integers(3, size=n_rows)
    is_on = (topic_groups == row_groups[:, None]) & (rng.random((n_rows, 12)) < 0.5)
    is_on[np.arange(n_rows), 4 * row_groups + rng.integers(4, size=n_rows)] = True
    shares = rng.gamma(1.0, size=(n_rows, 12)) * is_on
    shares /= shares.sum(axis=1, keepdims=True)
    matrix = csr_array(rng.multinomial(1 + rng.poisson(length, n_rows), shares @ topics))
    return SimpleNamespace(
        matrix=matrix,
        topics=topics,
        topic_groups=topic_groups,
        row_groups=row_groups,
        shares=shares,
    )


def cosines(left, right):
    norms = np.outer(np.linalg.norm(left, axis=1), np.linalg.norm(right, axis=1))
    return left @ right.T / norms


def assert_same_model(left, right, X):
    for ours, theirs in zip(left.layers_, right.layers_, strict=True):
        for name in ("components", "prevalence", "dispersion", "active"):
            assert_array_equal(getattr(ours, name), getattr(theirs, name))
    assert left.history_.drop(columns="seconds").equals(right.history_.drop(columns="seconds"))
    assert_array_equal(left.transform(X[:10]), right.transform(X[:10]))
    assert_array_equal(left.predictive_distribution(X[:10]), right.predictive_distribution(X[:10]))


def interrupt_at(iteration):
    def callback(model, record):
        if record["iteration"] == iteration:
            raise KeyboardInterrupt

    return callback


def bursty(n_rows=600, n_columns=300, length=80, mass=30, seed=0):
    """The planted corpus, but each row has frequencies of its own, as if from ``mass`` tokens."""
    corpus, rng = planted(n_rows, n_columns, length, seed), np.random.default_rng(seed)
    own = rng.gamma(mass * corpus.shares @ corpus.topics)
    corpus.matrix = csr_array(rng.multinomial(length, own / own.sum(axis=1, keepdims=True)))
    return corpus


def overlapping(n_rows=2000, seed=0):
    """Eight topics that share many words, mixed freely."""
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(500, 0.5), 8)
    matrix = csr_array(rng.multinomial(100, rng.dirichlet(np.full(8, 0.3), n_rows) @ topics))
    return SimpleNamespace(matrix=matrix, topics=topics)


def shuffled(matrix, seed=0):
    """The same row lengths and column totals, and no topics."""
    rows = np.repeat(np.arange(matrix.shape[0]), matrix.sum(axis=1))
    columns = np.random.default_rng(seed).permutation(np.repeat(matrix.indices, matrix.data))
    return csr_array((np.ones(len(rows), int), (rows, columns)), matrix.shape)


def recovered_groups(corpus, model):
    """How many planted groups have a meta-topic with nine tenths of its weight on their topics."""
    topics, meta_topics = model.layers_[:2]
    groups = corpus.topic_groups[cosines(corpus.topics, topics.components).argmax(axis=0)]
    weights = meta_topics.components[meta_topics.active] @ np.eye(3)[groups]
    return int((weights.max(axis=0) > 0.9).sum())


@st.composite
def named_counts(draw):
    """A few rows, whose columns may have any names, repeated ones too, and any kinds."""
    size, texts = draw(st.integers(2, 7)), st.text(min_size=1, max_size=4)
    names = draw(st.none() | st.lists(texts, min_size=size, max_size=size))
    kinds = draw(st.none() | st.lists(st.sampled_from("xyz"), min_size=size, max_size=size))
    matrix = np.random.default_rng(draw(st.integers(0, 99))).poisson(2, (12, size))
    matrix[:, 0] += 1  # no row is empty
    return Counts(matrix, names, feature_groups=kinds)


def mixtures(n_rows, n_topics, n_columns, length, seed=0, mass=None, eta=0.05):
    """Independent topics. With a ``mass``, rows repeat their columns, as in `bursty`."""
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(n_columns, eta), n_topics)
    shares = rng.dirichlet(np.full(n_topics, 0.1), n_rows)
    rates = rng.gamma(mass * shares @ topics) + 1e-300 if mass else shares @ topics
    matrix = csr_array(rng.multinomial(length, rates / rates.sum(axis=1, keepdims=True)))
    return SimpleNamespace(matrix=matrix, topics=topics, shares=shares)


def with_filler(seed=0):
    """Six subjects of 30 words, with 40 further words that make up 10% to 45% of every row."""
    rng = np.random.default_rng(seed)
    weights = 1 / np.arange(2, 32)
    subjects = np.kron(np.eye(6), weights / weights.sum())[np.arange(600) % 6]
    parts = rng.uniform(0.1, 0.45, (600, 1))
    rates = np.hstack([(1 - parts) * subjects, parts * np.full(40, 1 / 40)])
    names = [f"s{at // 30}w{at % 30}" for at in range(180)] + [f"filler{at}" for at in range(40)]
    return Counts(rng.multinomial(60, rates), names)


def terms_of_office(years=range(1980, 2020), n_a_year=30, term=8):
    """Two parties take turns. The blue one says "levy" where the red one says "tax0"."""
    rng, lines = np.random.default_rng(0), []
    for year in np.repeat(years, n_a_year):
        party = ["red", "blue"][(year - years[0]) // term % 2]
        subject = rng.choice(["tax", "school", "farm"])
        words = [f"{subject}{at}" for at in rng.integers(15, size=40)]
        if party == "blue":
            words = ["levy" if word == "tax0" else word for word in words]
        lines.append((" ".join(words), year, party))
    return read(pd.DataFrame(lines, columns=["text", "year", "party"]), keep_text=True)
