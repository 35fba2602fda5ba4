import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from dpfm import DPFM
from tests.core.laws import Z_LIMIT
from tests.corpora import SHORT_FITS, cosines, planted


def test_layers_are_distributions(model):
    assert [layer.components.shape for layer in model.layers_] == [(13, 60), (5, 13), (3, 5)]
    for layer in model.layers_:
        assert_allclose(layer.components.sum(axis=1), 1, rtol=1e-12)
        assert_allclose(layer.prevalence.sum(), 1, rtol=1e-12)
        assert (layer.dispersion[layer.active] > 0).all()


@pytest.mark.parametrize(("layer", "width"), [(0, 13), (1, 5), (2, 3)])
def test_shares_and_activations_of_each_layer(model, X, layer, width):
    shares, present = model.shares(X, layer), model.activations(X, layer)
    is_kept = model.layers_[layer].dispersion > 0
    assert is_kept.shape == (width,)
    assert shares.shape == present.shape == (120, is_kept.sum()) < (120, width)
    assert is_kept[: is_kept.sum()].all()  # their numbers have no gaps
    assert_allclose(shares.sum(axis=1), 1, rtol=1e-12)
    assert present.to_numpy().min() >= 0
    assert present.to_numpy().max() <= 1
    # A row with counts has some topic on, which may come from the background.
    assert (present.sum(axis=1).min() > 1 - 1e-6) if layer == 0 else present.to_numpy().max() > 0.9


def test_expected_counts_sum_to_the_rows_length(model, X):
    assert_allclose(model.shares(X, normalize=False).sum(axis=1), X.sum(axis=1), rtol=1e-12)


@SHORT_FITS
def test_output_layer_selects_what_transform_gives(X):
    model = DPFM((6, 3), max_iter=20, output_layer=1).fit(X)
    assert_array_equal(
        model.transform(X)[:, model.layers_[1].dispersion > 0], model.shares(X, layer=1)
    )
    assert list(model.get_feature_names_out()) == [f"layer1_topic{k}" for k in range(3)]


def test_perplexity_is_that_of_the_predictive_distribution(model, X):
    chances, held_out = model.predictive_distribution(X[:50]), X[50:100].toarray()
    assert_allclose(chances.sum(axis=1), 1, rtol=1e-5)
    expected = np.exp(-(held_out * np.log(chances)).sum() / held_out.sum())
    assert model.perplexity(X[:50], held_out) == pytest.approx(expected, rel=1e-12)
    assert model.score(X) == -np.log(model.perplexity(X))


@SHORT_FITS
def test_names_travel(X):
    frame = pd.DataFrame(X.toarray()).add_prefix("drug").add_prefix("patient", axis=0)
    model = DPFM((6, 3), max_iter=20).fit(frame)
    assert model.shares(frame).index.equals(frame.index)
    name, weight = model.top_features(2)[4][0]
    assert (name, weight) == (f"drug{model.components_[4].argmax()}", model.components_[4].max())
    projected = model._posterior.by_tokens[1].components @ model.components_
    assert model.top_features(1, layer=1)[2][0][1] == pytest.approx(projected[2].max(), rel=1e-12)

    whole = model.predictive_distribution(frame)
    for columns in (["drug7", "drug2"], [7, 2]):
        assert_array_equal(model.predictive_distribution(frame, columns), whole[:, [7, 2]])
    with pytest.raises(ValueError, match="no column named 'aspirin'"):
        model.predictive_distribution(frame, ["aspirin"])


def test_history_callback_and_progress(X, capsys):
    seen = []

    def callback(model, record):
        seen.append((record, model.components_.copy()))
        return record["iteration"] == 25

    model = DPFM(8, max_iter=40, verbose=True).fit(X, callback=callback)
    assert model.n_iter_ == 25
    assert model.history_.equals(pd.DataFrame([record for record, _ in seen]))
    assert model.history_.log_likelihood.iloc[-1] > model.history_.log_likelihood.iloc[0]
    assert not np.array_equal(seen[0][1], seen[1][1])
    printed = capsys.readouterr()
    assert "25/40" in printed.err
    assert not printed.out
    DPFM(8, max_iter=5).fit(X)
    assert not capsys.readouterr().err


def test_the_papers_settings(X):
    model = DPFM((8, 4), b=0.5, eta="1/K", max_iter=30).fit(X)
    same = DPFM((8, 4), b=0.5, eta=(1 / 8, 1 / 4), max_iter=30).fit(X)
    other = DPFM((8, 4), eta="1/K", max_iter=30).fit(X)
    assert_array_equal(model.components_, same.components_)
    assert not np.array_equal(model.components_, other.components_)


@pytest.mark.slow
def test_sampled_rows_resemble_the_corpus():
    corpus = planted(n_rows=1000)
    model = DPFM((20, 6), max_iter=300).fit(corpus.matrix)
    drawn = model.sample(1500)
    assert (drawn != model.sample(1500)).nnz == 0
    lengths = drawn.sum(axis=1)
    assert abs(lengths.mean() - corpus.matrix.sum() / 1000) < Z_LIMIT * lengths.std() / 1500**0.5
    refitted = DPFM((20, 6), max_iter=300).fit(drawn)
    assert cosines(corpus.topics, refitted.components_).max(axis=1).min() > 0.95
    assert list(model.sample(3, lengths=[4, 0, 9]).sum(axis=1)) == [4, 0, 9]


def test_an_unfitted_model_says_so(X):
    for call in (DPFM().transform, DPFM().perplexity, DPFM().shares, DPFM().save):
        with pytest.raises(NotFittedError):
            call(X)


@pytest.mark.parametrize(("n_columns", "eta"), [(20_000, 0.05), (50_000, 0.02)])
def test_a_large_vocabulary_gets_a_lighter_prior(n_columns, eta):
    model = DPFM((2, 2), max_iter=2).fit(np.ones((1, n_columns)))
    assert [layer.eta for layer in model.layers_] == [eta, 0.05]


@pytest.mark.parametrize(
    ("level", "is_shown"), [(0, False), (1, True), (10, True), (np.int64(2), True)]
)
def test_verbose_takes_scikit_learn_s_levels(X, capsys, level, is_shown):
    DPFM(2, max_iter=2, verbose=level).fit(X)
    assert ("sweep" in capsys.readouterr().err) == is_shown
