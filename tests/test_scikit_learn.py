from functools import wraps

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from dpfm import DPFM, DPFMClassifier
from tests.corpora import LONE_ROWS, SHORT_FITS, planted

pytestmark = SHORT_FITS


def rounded(X):
    """scikit-learn's checks make fractional data. Whatever else is wrong with it stays so."""
    if isinstance(X, pd.DataFrame):
        return pd.DataFrame(rounded(X.to_numpy()), X.index, X.columns)
    if sparse.issparse(X):
        whole = X.tocsr().astype(float)
        whole.data = rounded(whole.data)
        return whole.asformat(X.format)
    values = np.asarray(X)
    try:
        numbers = values.astype(float, casting="same_kind" if values.dtype != object else "unsafe")
    except (TypeError, ValueError):
        return X
    return (np.sign(numbers) * np.ceil(4 * abs(numbers))).astype(values.dtype)


def on_rounded_data(estimator):
    """A subclass that rounds what it is given, and then leaves every check to the estimator."""

    def wrap(name):
        method = getattr(estimator, name)
        return wraps(method)(
            lambda self, X, *rest, **named: method(self, rounded(X), *rest, **named)
        )

    names = "fit", "partial_fit", "transform", "predict_proba", "perplexity"
    methods = {name: wrap(name) for name in names if hasattr(estimator, name)}
    return type(f"Rounding{estimator.__name__}", (estimator,), methods | {"__module__": __name__})


RoundingDPFM, RoundingDPFMClassifier = map(on_rounded_data, (DPFM, DPFMClassifier))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*empty and get")
@parametrize_with_checks(
    [
        RoundingDPFM((4, 2), max_iter=20, n_draws=3),
        RoundingDPFM((4, 2), inference="svi", max_iter=20, n_draws=3),
        RoundingDPFMClassifier((6, 2), max_iter=40, n_draws=3, likelihood="poisson"),
    ]
)
@LONE_ROWS
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [DPFM, DPFMClassifier])
def test_the_estimators_themselves_refuse_fractions(estimator):
    with pytest.raises(ValueError, match="whole numbers"):
        estimator().fit([[0.5, 1], [2, 1]], [0, 1])


def test_pipeline_with_pandas_output():
    texts = ["cat dog pet fur", "stock bond fund bank"] * 20
    pipeline = make_pipeline(
        CountVectorizer(), DPFM(3, max_iter=50).set_output(transform="pandas"), LogisticRegression()
    ).fit(texts, [0, 1] * 20)
    assert list(pipeline.predict(["dog fur cat", "bank bond fund"])) == [0, 1]
    assert list(pipeline[:2].transform(texts).columns) == ["topic0", "topic1", "topic2"]


@pytest.mark.slow
def test_grid_search_prefers_enough_topics():
    search = GridSearchCV(DPFM(max_iter=60), {"layers": [2, (16, 4)]}, cv=2)
    assert search.fit(planted(n_rows=300).matrix).best_params_ == {"layers": (16, 4)}
