import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from dpfm import DPFM
from tests.corpora import SHORT_FITS

pytestmark = SHORT_FITS


def fit(X, **settings):
    return DPFM(**{"layers": (5, 3), "max_iter": 12} | settings).fit(X)


def untidy(X):
    """Unsorted, with duplicates and explicit zeros, in int64 indices, and read-only."""
    rows = [np.repeat(np.arange(X.shape[1]), row)[::-1] for row in X.toarray()]
    indices = np.concatenate([np.append(row, 0) for row in rows])
    data = np.concatenate([np.append(np.ones(len(row)), 0) for row in rows])
    offsets = np.cumsum([0] + [len(row) + 1 for row in rows])
    matrix = sparse.csr_array((data, indices, offsets), shape=X.shape)
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.flags.writeable = False
    return matrix


SPELLINGS = [
    untidy,
    *(sparse.csc_matrix, sparse.coo_array, sparse.lil_matrix, sparse.dok_array, sparse.bsr_array),
    lambda X: X.astype(np.uint8),
    lambda X: X.astype(np.float32),
    lambda X: X.toarray().tolist(),
    lambda X: np.asfortranarray(X.toarray(), np.float16),
    lambda X: X.toarray().astype(">i4"),
    lambda X: sparse.csr_matrix(X).todense(),
    lambda X: pd.DataFrame(X.toarray()).astype("Int64"),
    lambda X: pd.DataFrame.sparse.from_spmatrix(X),
]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("spell", SPELLINGS)
def test_every_spelling_gives_the_same_model(X, spell):
    expected, model = fit(X), fit(spell(X))
    assert_array_equal(model.components_, expected.components_)
    assert_array_equal(model.transform(spell(X)), expected.transform(X))


def test_the_callers_matrix_is_untouched(X):
    given = copy.deepcopy(untidy(X))
    fit(given).perplexity(given)
    for name in ("data", "indices", "indptr"):
        assert_array_equal(getattr(given, name), getattr(untidy(X), name))


def test_booleans_and_narrow_duplicates(X):
    assert_array_equal(fit(X > 0).components_, fit((X > 0).astype(int)).components_)
    narrow = sparse.coo_array((np.full(3, 100, np.int8), ([0, 0, 0], [1, 1, 1])), shape=(1, 2))
    assert fit(narrow).shares(narrow, normalize=False).to_numpy().sum() == pytest.approx(300)


def test_empty_rows_and_columns_keep_their_places(X):
    dense = X.toarray()
    dense[[0, 50]], dense[:, 9] = 0, 0
    model = fit(dense)
    with pytest.warns(UserWarning, match="2 rows are empty") as caught:
        shares = model.transform(dense)
    assert len(caught) == 1
    assert_array_equal(shares[0], shares[50])
    others = shares[dense.any(axis=1)]
    # The mean that the fit stores is over these rows too, but from other sweeps of them.
    assert (
        abs(shares[0] - others.mean(axis=0)) < 4 * others.std(axis=0) / len(others) ** 0.5
    ).all()
    assert_array_equal(shares[1:50], model.transform(dense[1:50]))
    assert (model.components_[:, 9] == model.components_.min(axis=1)).all()
    with pytest.warns(UserWarning, match="1 row is empty"):
        assert model.predictive_distribution(dense[:1]).sum() == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_odd_shapes_and_settings_give_finite_results(seed):
    rng = np.random.default_rng(seed)
    X = rng.poisson(rng.choice([0.3, 5, 1e7]), rng.choice([1, 2, 9], 2))
    X[:, 0] += 1
    model = fit(
        X,
        layers=rng.choice([1, 2, 17, 40], rng.integers(1, 5)),
        max_iter=rng.choice([1, 2, 40]),
        eta=rng.choice([1e-6, 0.05, 1e6]),
        b=rng.choice([None, 1e-3, 0.999]),
        kernel=rng.choice(["auto", "blocked"]),
        link=rng.choice(["bernoulli", "gamma"]),
    )
    assert np.isfinite(model.history_).all(axis=None)
    assert np.isfinite(model.perplexity(X, X))
    assert model.sample(2).sum() > 0
    for layer in range(len(model.layers_)):
        assert_allclose(model.shares(X, layer).sum(axis=1), 1, rtol=1e-9)
        assert np.isfinite(model.activations(X, layer)).all(axis=None)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, sparse.dok_array, pd.DataFrame])
@pytest.mark.parametrize(
    ("value", "cause"),
    [(-1, "Negative"), (np.nan, "NaN"), (np.inf, "infinity"), (0.37, "tf-idf"), (1e19, "limit")],
)
def test_bad_values_are_named(model, container, value, cause):
    dense = np.ones((2, 60))
    dense[1, 3] = value
    for call in (fit, model.transform, lambda bad: model.perplexity(np.ones((2, 60)), bad)):
        with pytest.raises(ValueError, match=cause):
            call(container(dense))


def test_bad_shapes_are_named(model, X):
    with pytest.raises(ValueError, match="59 features, but DPFM is expecting 60"):
        model.transform(X[:, :59])
    with pytest.raises(ValueError, match="all zeros"):
        fit(np.zeros((3, 4)))
    with pytest.raises(ValueError, match="same rows"):
        model.perplexity(X, X[:5])
    with pytest.raises(ValueError, match="layer must be a whole number from 0 to 2"):
        model.shares(X, layer=3)
    broken = X.copy()
    broken.indices[0] = 10**6
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        fit(broken)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("layers", bad) for bad in (0, (), (4, -1), 2.5, "128,64", None, 10**6, True)],
        *[("eta", bad) for bad in (0, np.nan, "big", (0.1,), None)],
        *[
            ("b", 1),
            ("n_chains", 0),
            ("max_iter", 0),
            ("n_draws", 0),
            ("burn_in", 12),
            ("n_jobs", 0),
        ],
        *[("inference", "em"), ("link", "probit"), ("kernel", None), ("output_layer", 2)],
        *[("random_state", -1), ("verbose", "loud"), ("transform_sweeps", 0)],
    ],
)
def test_bad_settings_are_named(X, name, value):
    with pytest.raises(ValueError, match=name):
        fit(X, **{name: value})


def test_sizes_past_memory_are_refused_at_once():
    with pytest.raises(MemoryError, match="fewer factors"):
        fit(sparse.csr_array(([1], ([0], [0])), shape=(1, 2 * 10**9)), layers=60_000)
    with pytest.raises(MemoryError, match="rows"):
        fit(sparse.coo_array(([1], ([0], [0])), shape=(10**14, 3)))


def test_a_failed_fit_leaves_the_earlier_one(X):
    model = fit(X)
    before = model.transform(X)
    with pytest.raises(ValueError, match="Negative"):
        model.fit(-X[:, :7])
    assert_array_equal(model.transform(X), before)
