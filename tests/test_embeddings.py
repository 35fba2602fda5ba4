"""Rows with vectors, which topics follow beside their words."""

import pickle

import numpy as np
import pandas as pd
import pytest

import dpfm
from tests.corpora import SHORT_FITS

QUICK = {"layers": 8, "max_iter": 80, "n_jobs": 1}
N_ROWS, WIDTH = 400, 300


def planted(seed, n_rows=N_ROWS):
    """Four themes, which all vectors show. Three rows in ten have only words that all share."""
    rng, themes = np.random.default_rng(seed), np.arange(n_rows) % 4
    stems = np.where(rng.random((n_rows, 6)) < 0.7, themes[:, None], 4)
    stems[rng.random(n_rows) < 0.3] = 4
    texts = [" ".join(f"w{stem}x{rng.integers(10)}" for stem in row) for row in stems]
    vectors = 1 + np.eye(4, WIDTH)[themes] * 8 + rng.normal(size=(n_rows, WIDTH))
    return texts, vectors, themes


@pytest.fixture(scope="module")
def counts():
    texts, vectors, _ = planted(0)
    return dpfm.read(texts, embeddings=vectors)


@pytest.fixture(scope="module")
def model(counts):
    return dpfm.DPFM(**QUICK).fit(counts)


def n_right(model, rows, themes):
    return pd.crosstab(model.transform(rows).argmax(axis=1), themes).max(axis=1).sum()


def test_vectors_place_the_rows_that_words_cannot(model):
    texts, vectors, themes = planted(1)
    new = dpfm.read(texts, like=model, embeddings=vectors)
    is_mute = np.array([text.count("w4") == 6 for text in texts])
    n_mute = is_mute.sum()
    chance = n_mute / 4 + 5 * np.sqrt(n_mute * 3 / 16)
    assert n_right(model, new[is_mute], themes[is_mute]) > chance
    assert n_right(model, new[is_mute].matrix, themes[is_mute]) < chance
    assert n_right(model, new[~is_mute].matrix, themes[~is_mute]) > (~is_mute).sum() / 2


def test_results_speak_of_words_alone(model, counts):
    assert model.components_.shape == (8, counts.shape[1])
    assert np.allclose(model.components_.sum(axis=1), 1)
    assert np.allclose(model.shares(counts, normalize=False).sum(axis=1), 6, atol=1e-3)
    assert model.perplexity(counts) == model.perplexity(counts.matrix)
    assert model.sample(3).shape == (3, counts.shape[1])
    lower, upper = model.share_intervals(counts[:4])
    assert (lower <= upper).all(axis=None)


def test_a_row_of_zeros_has_no_vector(model, counts):
    blank = dpfm.Counts(counts.matrix, embeddings=0 * counts.embeddings)
    assert np.array_equal(model.transform(blank), model.transform(counts.matrix))


@SHORT_FITS
def test_centres_are_not_structure():
    rng = np.random.default_rng(0)
    matrix = rng.multinomial(8, np.full(40, 1 / 40), 600)
    counts = dpfm.Counts(matrix, embeddings=matrix @ rng.normal(size=(40, 64)))
    assert dpfm.DPFM(**QUICK).fit(counts).n_supported_topics_ == 1


def test_no_centre_gives_a_row_away():
    """Not even one that is far from all others, or that comes many times."""
    vectors = np.random.default_rng(0).normal(size=(100, WIDTH))[[*range(100), *[0] * 50]]
    counts = dpfm.Counts(np.ones((150, 3), int), embeddings=vectors)
    centres = dpfm.DPFM(**QUICK).fit(counts)._posterior.structure.blocks[1].centres
    assert (len(centres), set(centres.ravel())) == (50, {-1, 1})
    cosines = np.corrcoef(centres, vectors)[:50, 50:]
    assert cosines.max() < 8**-0.5 + 4 / np.sqrt(WIDTH)


def test_saving_resuming_and_threads_change_nothing(model, counts, tmp_path):
    def stop(_, record):
        return record["iteration"] == 10

    path = tmp_path / "checkpoint"
    dpfm.DPFM(**QUICK).fit(counts, checkpoint=path, callback=stop)
    other = dpfm.Counts(counts.matrix, embeddings=counts.embeddings[::-1])
    with pytest.raises(ValueError, match="other data"):
        dpfm.DPFM(**QUICK).fit(other, checkpoint=path, resume=True)
    resumed = dpfm.DPFM(**QUICK | {"n_jobs": 2}).fit(counts, checkpoint=path, resume=True)
    resumed.save(tmp_path / "model")
    for own in dpfm.load(tmp_path / "model"), pickle.loads(pickle.dumps(resumed)):
        assert np.array_equal(own.transform(counts), model.transform(counts))


def test_shards_carry_the_vectors(counts, tmp_path):
    dpfm.convert(counts, folder := tmp_path / "shards", shard_size=500)
    assert np.array_equal(dpfm.read(folder).embeddings, counts.embeddings)
    model = dpfm.DPFM(**QUICK, inference="svi").fit(folder)
    assert np.array_equal(model.transform(folder), model.transform(counts))
    assert not np.array_equal(model.transform(folder), model.transform(counts.matrix))


def test_a_fit_that_goes_on_keeps_its_centres(model, counts):
    started = dpfm.DPFM(**QUICK).fit(counts[:100], start=model)
    stream = dpfm.DPFM(8).partial_fit(counts).partial_fit(counts[:5]).partial_fit(counts.matrix)
    for own in started, stream:
        blocks = own._posterior.structure.blocks[1], model._posterior.structure.blocks[1]
        assert np.array_equal(*(block.centres for block in blocks))


def test_a_data_frame_is_joined_by_its_index():
    vectors = pd.DataFrame([[1, 0], [0, 2]], ["b", "a"])
    counts = dpfm.read({"a": "first text", "b": "second text"}, embeddings=vectors)
    assert counts.embeddings.tolist() == [[0, 2], [1, 0]]


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (np.ones((3, 5)), "3 embeddings for 2 rows"),
        ([[1, 2], [3, np.nan]], "row 1 has NaN"),
        ([1, 2], "table of numbers"),
        ([[1], [2, 3]], "table of numbers"),
        (pd.DataFrame({"id": [7, 9], "v": [0.5, 0.1]}), "'id' has whole numbers, and is no key"),
        (pd.DataFrame({"year": [1999, 2001], "v": [0.5, 0.1]}), "'year' has whole numbers"),
        (pd.DataFrame({"v": ["[0.5 0.1]", "[0.2 0.3]"]}), "no column of numbers, but 'v'"),
        (pd.DataFrame({"u": [[1], [2]], "v": [[3], [4]]}), "may be in 'u', 'v'"),
        (pd.Series([[1], [2, 3]]), "all of one length"),
    ],
)
def test_bad_vectors(vectors, message):
    with pytest.raises(ValueError, match=message):
        dpfm.read(["one text", "another text"], embeddings=vectors)


def test_bad_uses(model, counts):
    with pytest.raises(ValueError, match="have 7 numbers for each row, but the model"):
        model.transform(dpfm.Counts(counts.matrix, embeddings=counts.embeddings[:, :7]))
    with pytest.raises(ValueError, match="32 or more distinct"):
        dpfm.DPFM(**QUICK).fit(counts[:20])
    with pytest.raises(ValueError, match="names a model for texts"):
        dpfm.read(counts.matrix, embeddings="some/model")
    with pytest.raises(ValueError, match="Pass a list"):
        dpfm.DPFM(**QUICK, inference="svi", total_samples=N_ROWS).fit(iter([counts]))
