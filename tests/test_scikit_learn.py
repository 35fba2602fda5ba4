import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import check_array
from sklearn.utils.estimator_checks import parametrize_with_checks

from dpfm import DPFM, DPFMClassifier
from tests.corpora import planted


def rounded(X, **options):
    """scikit-learn's checks make fractional data, which the estimators rightly refuse."""
    X = check_array(check_array(X, **options), accept_sparse="csr", dtype=float, copy=True)
    values = X.data if sparse.issparse(X) else X
    values[:] = np.sign(values) * np.ceil(4 * abs(values))
    return X


@pytest.mark.filterwarnings("ignore:.*empty and get")
@parametrize_with_checks(
    [
        DPFM((4, 2), max_iter=20, n_draws=3),
        DPFM((4, 2), inference="svi", max_iter=20, n_draws=3),
        DPFMClassifier((6, 2), max_iter=40, n_draws=3, likelihood="poisson"),
    ]
)
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setattr("dpfm._counts.check_array", rounded)
    check(estimator)


def test_pipeline_with_pandas_output():
    texts = ["cat dog pet fur", "stock bond fund bank"] * 20
    pipeline = make_pipeline(
        CountVectorizer(), DPFM(3, max_iter=50).set_output(transform="pandas"), LogisticRegression()
    ).fit(texts, [0, 1] * 20)
    assert list(pipeline.predict(["dog fur cat", "bank bond fund"])) == [0, 1]
    assert list(pipeline[:2].transform(texts).columns) == ["topic0", "topic1", "topic2"]


def test_grid_search_prefers_enough_topics():
    search = GridSearchCV(DPFM(max_iter=60), {"layers": [2, (16, 4)]}, cv=2)
    assert search.fit(planted(n_rows=300).matrix).best_params_ == {"layers": (16, 4)}
