"""Every method takes every source, and gives what it gives for the matrix."""

import dask.array
import pandas as pd
import pytest
from numpy.testing import assert_equal

from dpfm import DPFM, Counts, DPFMClassifier, convert
from tests.corpora import planted

CORPUS = planted(n_rows=40, n_columns=30, length=20)
NAMES = [f"w{column}" for column in range(30)]
X, Y = CORPUS.matrix, CORPUS.row_groups


def report(model, source, folder):
    model.report(folder / "page.html", source, row_text=True)
    return (folder / "page.html").read_text()


def validation(_, source, folder):
    model = DPFM(3, max_iter=4, evaluate_every=2, likelihood="poisson").fit(X, validation=source)
    return model.history_.validation_perplexity


METHODS = {
    **{
        name: lambda model, source, _, name=name: getattr(model, name)(source)
        for name in (
            *("transform", "shares", "activations", "share_intervals", "predictive_distribution"),
            *("topic_quality", "to_pyldavis", "predict", "predict_proba", "explain"),
        )
    },
    "score": lambda model, source, _: model.score(source, Y),
    "perplexity": lambda model, source, _: round(model.perplexity(source, source), 8),
    "partial_fit": lambda _, source, __: (
        DPFM(3, likelihood="poisson").partial_fit(source).components_
    ),
    "report": report,
    "validation": validation,
}


def shards(folder):
    assert convert(X, folder / "shards", vocab=NAMES, shard_size=100)["shards"] > 2
    return folder / "shards"


SOURCES = {
    "counts": lambda _: Counts(X, NAMES),
    "frame": lambda _: pd.DataFrame(X.toarray(), columns=NAMES),
    "batches": lambda _: [X[:7], X[7:7], X[7:]],
    "shards": shards,
    "dask": lambda _: dask.array.from_array(X.toarray(), (15, 20)),
}


@pytest.fixture(scope="module")
def classifier():
    return DPFMClassifier((6, 2), max_iter=20, n_draws=2).fit(Counts(X, NAMES), Y)


def plain(result):
    if isinstance(result, tuple):
        return list(map(plain, result))
    return result.to_numpy().tolist() if hasattr(result, "to_numpy") else result


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "source"),
    # That one is lazy and needs a cluster, with which it is tested.
    [(m, s) for m in METHODS for s in SOURCES if (m, s) != ("transform", "dask")],
)
def test_the_source_does_not_matter(classifier, method, source, tmp_path):
    results = (METHODS[method](classifier, own, tmp_path) for own in (SOURCES[source](tmp_path), X))
    assert_equal(*map(plain, results))
