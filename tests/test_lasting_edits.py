"""What a user has named or edited lasts through partial_fit, a callback and a resume."""

import numpy as np
import pytest

from dpfm import DPFM, load
from tests.corpora import SHORT_FITS, cosines, mixtures

pytestmark = SHORT_FITS

X = mixtures(400, 6, 300, 40).matrix
QUICK = {"layers": 6, "likelihood": "poisson", "max_iter": 40, "n_jobs": 1, "verbose": False}


def stop_at(iteration):
    return lambda _, record: record["iteration"] == iteration


@pytest.mark.slow
def test_names_last_through_partial_fit():
    """A stream begins with many topics for each theme, and merges some as it goes."""
    corpus, size = mixtures(33 * 1280, 6, 400, 40), 1280
    parts = [corpus.matrix[begin : begin + size] for begin in range(0, 33 * size, size)]
    model = DPFM(n_jobs=1, verbose=False)
    for part in parts[:8]:
        model.partial_fit(part)
    sizes = model.transform(parts[8]).mean(axis=0)
    themes = cosines(corpus.topics, model.components_).argmax(axis=0)
    names = {int((sizes * (themes == theme)).argmax()): f"theme{theme}" for theme in range(6)}
    model.name_factors(names)
    for part in parts[8:]:
        model.partial_fit(part)
    shares = model.shares(parts[8])
    true_shares = corpus.shares[8 * size : 9 * size]
    for theme in range(6):
        correlations = np.corrcoef(shares[f"theme{theme}"], true_shares.T)[0, 1:]
        assert correlations.argmax() == theme and correlations.max() > 5 / np.sqrt(size)


@pytest.mark.parametrize("inference", ["gibbs", "svi"])
@pytest.mark.parametrize("iteration", [2, 35])
def test_edits_in_a_callback_last(inference, iteration):
    def callback(model, record):
        if record["iteration"] == iteration:
            model.merge_topics([0, 1], "both").drop_topics([2]).name_factors({3: "third"})

    model = DPFM(**QUICK, inference=inference).fit(X, callback=callback)
    assert list(model.shares(X[:2]).columns) == ["both", "third", "topic4", "topic5"]


def test_a_callback_that_fits_the_model_again_is_refused():
    with pytest.raises(RuntimeError, match="callback has fitted or updated"):
        DPFM(**QUICK).fit(X, callback=lambda model, _: model.update(X))


@pytest.mark.parametrize("origin", ["memory", "checkpoint", "loaded checkpoint"])
def test_a_stopped_fit_resumes_after_an_edit(origin, tmp_path):
    options = {} if origin == "memory" else {"checkpoint": tmp_path / "run.ckpt"}
    model = DPFM(**QUICK).fit(X, callback=stop_at(30), **options)
    if origin == "loaded checkpoint":
        model = load(options["checkpoint"])
    model.drop_topics([1]).name_factors({0: "first"}).fit(X, resume=True, **options)
    assert model.n_iter_ == 40
    assert list(model.shares(X[:2]).columns[:2]) == ["first", "topic2"]


def test_the_edits_of_another_fit_stay_out_of_a_checkpoint(tmp_path):
    DPFM(**QUICK).fit(X, callback=stop_at(30), checkpoint=tmp_path / "run.ckpt")
    other = DPFM(**QUICK).fit(X[:200]).name_factors({0: "first"})
    other.fit(X, resume=True, checkpoint=tmp_path / "run.ckpt")
    assert "first" not in other.get_feature_names_out()
