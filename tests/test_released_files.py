"""Files of every format version keep opening. Never rewrite them: add those of a new version."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from dpfm import DPFM, Counts, DPFMClassifier, convert, load, read
from dpfm._support.archive import FORMAT_VERSION, read_archive
from tests.corpora import interrupt_at

FILES = Path(__file__).parent / "files"
VERSIONS = range(1, FORMAT_VERSION + 1)

NAMES = ["cat", "dog", "fur", "bank", "bond", "fund"]
X = np.array([[5, 3, 4, 0, 0, 0], [0, 0, 0, 2, 6, 4], [2, 900, 4, 0, 0, 0], [0, 0, 0, 7, 1, 3]] * 5)
KINDS = list("aabbab")
SKY = ["sun", "moon", "star"]
NEW_ROWS = Counts(np.tile([0] * 6 + [4] * 3, (20, 1)), NAMES + SKY)
VECTORS = np.tile(np.eye(2, 3), (30, 1)) + np.linspace(0, 0.2, 180).reshape(60, 3)
Y = ["pets", "money"] * 10


def opened(path):
    return load(path) if path.suffix == ".dpfm" else pickle.loads(path.read_bytes())


@pytest.mark.parametrize(
    ("version", "ending"),
    [(version, "dpfm") for version in VERSIONS] + [(version, "pickle") for version in VERSIONS[1:]],
)
@pytest.mark.parametrize("name", ["model", "classifier"])
def test_a_model_opens_whole(version, name, ending, tmp_path):
    first = opened(FILES / f"v{version}" / f"{name}.{ending}")
    results = "expected_pickles" if (version, ending) == (2, "pickle") else "expected"
    first.save(tmp_path / "again.dpfm")
    for model in (first, load(tmp_path / "again.dpfm"), pickle.loads(pickle.dumps(first))):
        assert_whole(model, version, name, np.load(FILES / f"v{version}" / f"{results}.npz"))


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_counts_and_shards_open_whole(version):
    folder = FILES / f"v{version}"
    for counts in (opened(folder / "counts.pickle"), read(folder / "shards")):
        assert (counts.matrix.toarray() == X).all()
        assert (list(counts.feature_names), list(counts.labels)) == (NAMES, Y)
        assert read(["A DOG"], like=counts).matrix.toarray().tolist() == [[0, 1, 0, 0, 0, 0]]


def assert_whole(model, version, name, expected):
    assert list(model.feature_names_in_) == NAMES
    assert (model.layers, model.n_iter_) == ((8, 2), 40)
    for level, layer in enumerate(model.layers_):
        assert_allclose(layer.components, expected[f"{name}{level}"], rtol=1e-6)
    assert model.predictive_distribution(X[:1])[0, :3].sum() > 0.9
    assert version > 2 or model.likelihood == model.likelihood_ == "poisson"
    if version >= 2:
        assert model.get_feature_names_out()[1] == "named"
        assert read(["A DOG"], like=model).matrix.toarray().tolist() == [[0, 1, 0, 0, 0, 0]]
        assert model._columns.recipe.stop_words == ("a" if version == 2 else "the",)
    if name == "classifier":
        assert_allclose(model.predict_proba(X), expected["chances"], rtol=1e-6)
        assert list(model.predict(X)) == Y
        assert list(model.partial_fit(X, Y).predict(X)) == Y
    else:
        assert model.partial_fit(X).n_iter_ == 41


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("inference", ["gibbs", "svi"])
def test_a_checkpoint_resumes(version, inference, tmp_path):
    path = tmp_path / "run.ckpt"
    path.write_bytes((FILES / f"v{version}" / f"{inference}.ckpt").read_bytes())
    saved = load(path)
    resumed = DPFM((8, 2), inference=inference, max_iter=40, n_draws=2).fit(
        X, checkpoint=path, resume=True
    )
    assert (saved.n_iter_, resumed.n_iter_) == (30, 40)
    assert resumed.likelihood_ == saved.likelihood_
    assert resumed.history_[:30].equals(saved.history_)
    assert resumed.predictive_distribution(X[:1])[0, :3].sum() > 0.9


@pytest.mark.parametrize("name", ["knowledge", "online", "online_classifier", "fixed_penalty"])
def test_each_other_kind_of_model_opens_whole_and_goes_on(name):
    model, expected = load(FILES / "v3" / f"{name}.dpfm"), np.load(FILES / "v3/expected_more.npz")
    assert_allclose(model.components_, expected[f"{name}0"], rtol=1e-6)
    if isinstance(model, DPFMClassifier):
        assert_allclose(model.predict_proba(X), expected[f"{name}_chances"], rtol=1e-6)
        assert list(model.partial_fit(X, Y).predict(X)) == Y
    else:
        assert model.n_iter_ < model.partial_fit(X).n_iter_
    if name == "knowledge":
        assert (model.get_feature_names_out()[0], model.group_weights_["b"]) == ("pets", 2)
        assert list(read(FILES / "v3/shards_with_kinds").feature_groups) == KINDS


@pytest.mark.filterwarnings("ignore:The (data do not|keywords of)")
@pytest.mark.parametrize(
    "name",
    [
        *["v3/warm_up", "v3/settling", "v3/knowledge", "v3/classifier"],
        *["v4/starting", "v4/starting_svi", "v4/starting_classifier"],
    ],
)
def test_each_other_kind_of_checkpoint_resumes(name, tmp_path):
    (path := tmp_path / "run.ckpt").write_bytes((FILES / f"{name}.ckpt").read_bytes())
    saved, kinds = load(path), KINDS if name == "v3/knowledge" else None
    counts = Counts(X, NAMES, labels=Y, feature_groups=kinds)
    resumed = load(path).fit(counts, checkpoint=path, resume=True)
    assert resumed.n_iter_ >= (saved.max_iter or saved.n_iter_ + 1)
    assert resumed.history_[: len(saved.history_)].equals(saved.history_)
    assert resumed.perplexity(counts) < 1.1 * saved.perplexity(counts)


def rows_with(feature):
    """The rows of the checkpoints that have this feature."""
    if feature == "embeddings":
        return Counts(np.tile(X, (3, 1)), NAMES, embeddings=VECTORS)
    if feature.startswith("batches"):
        return read(Counts(X, NAMES), batches=["x"] * 10 + ["y"] * 10)
    return Counts(X, NAMES, feature_groups=KINDS if feature == "keywords" else None)


@pytest.mark.filterwarnings("ignore:The (data do not|keywords of|fit has not)")
@pytest.mark.parametrize("feature", ["batches", "batches_svi", "embeddings", "keywords", "known"])
def test_a_checkpoint_with_each_feature_resumes(feature, tmp_path):
    (path := tmp_path / "run.ckpt").write_bytes((FILES / f"v4/{feature}.ckpt").read_bytes())
    saved, counts = load(path), rows_with(feature)
    resumed = load(path).fit(counts, checkpoint=path, resume=True)
    assert (saved.n_iter_, resumed.n_iter_) == (30, 40)
    assert resumed.get_feature_names_out().tolist() == saved.get_feature_names_out().tolist()
    assert resumed.perplexity(counts) < 1.1 * saved.perplexity(counts)


def test_a_released_model_with_batches_takes_new_rows():
    model = load(FILES / "v4/batches.dpfm").set_params(verbose=False)
    counts = rows_with("batches")
    before = model.perplexity(counts)
    assert model.update(counts).partial_fit(counts).perplexity(counts) < 1.1 * before


def test_a_released_classifier_loses_its_checksums(tmp_path):
    load(FILES / "v4/classifier.dpfm").save(tmp_path / "again.dpfm")
    assert "seen" in read_archive(FILES / "v4/classifier.dpfm")["rules"][0]
    assert "seen" not in read_archive(tmp_path / "again.dpfm")["rules"][0]


def test_a_finished_checkpoint_that_showed_a_later_chain_resumes_as_it_was(tmp_path):
    (path := tmp_path / "run.ckpt").write_bytes((FILES / "v4/finished.ckpt").read_bytes())
    saved = load(path)
    resumed = load(path).fit(Counts(X, NAMES), checkpoint=path, resume=True)
    assert_allclose(resumed.components_, saved.components_)


def test_a_stream_that_was_still_starting_goes_on():
    model = load(FILES / "v4/online.dpfm")
    for _ in range(5):
        model.partial_fit(X)
    assert model.n_iter_ == 6
    assert model.predictive_distribution(X[:1])[0, :3].sum() > 0.9


@pytest.mark.parametrize(("version", "ending"), [(4, "dpfm"), (4, "pickle"), (5, "dpfm")])
@pytest.mark.parametrize("name", ["edited", "batches", "known", "embeddings"])
def test_each_kind_of_model_since_format_4_opens_whole(version, ending, name):
    folder = FILES / f"v{version}"
    model, expected = opened(folder / f"{name}.{ending}"), np.load(folder / "expected.npz")
    assert_allclose(model.components_, expected[name], rtol=1e-6)
    if name == "edited":
        assert [*model.shares(np.ones((1, 9), int))] == ["all"]
        assert model.added_ == {"rows": 20, "columns": 3, "topics": [2]}
        assert model.restore_topics().layers_[0].active.sum() == 3
    elif name == "batches":
        assert_allclose(model.batch_features().log2_fold_change, expected["changes"], rtol=1e-5)
    elif name == "known":
        assert model.get_feature_names_out()[0] == model.fixed_topics["names"][0] == "pets"
    else:  # these rows have only their vectors
        largest = model.transform(Counts(0 * X, NAMES, embeddings=VECTORS[:20])).argmax(axis=1)
        assert largest[0] != largest[1] and (largest[2:] == largest[:-2]).all()


@pytest.mark.filterwarnings("ignore:.* lacks . columns")
@pytest.mark.parametrize("version", VERSIONS[:3])
def test_an_earlier_model_is_updated_and_edited(version):
    model = load(FILES / f"v{version}" / "model.dpfm").set_params(verbose=False)
    old = model.transform(X).argmax(axis=1)
    (new,) = model.update(NEW_ROWS).added_["topics"]
    assert model.top_features(1)[new][0][0] in SKY
    shares = model.drop_topics([new]).transform(Counts(X, NAMES))
    assert not {*shares.argmax(axis=1)[::2]} & {*old[1::2]}


def other_kinds(settings):
    """A model for each further thing that a file can hold."""
    counts, pets = Counts(X, NAMES), pd.DataFrame([X[0]], ["pets"], NAMES)
    edited = DPFM(2, max_iter=40, n_draws=2).fit(counts).update(NEW_ROWS)
    return {
        "edited": edited.merge_topics([0, 1], "all").drop_topics([2]),
        "batches": DPFM(**settings).fit(read(counts, batches=["x"] * 10 + ["y"] * 10)),
        "known": DPFM(**settings, fixed_topics=pets).fit(counts),
        "embeddings": DPFM(2, max_iter=40, n_draws=2).fit(
            Counts(np.tile(X, (3, 1)), NAMES, embeddings=VECTORS)
        ),
    }


def write_current_version():
    folder = FILES / f"v{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    settings = {"layers": (8, 2), "max_iter": 40, "n_draws": 2}
    texts, options = (
        [" ".join(np.repeat(NAMES, row)) for row in X],
        {"vocab": NAMES, "stop_words": ["the"]},
    )
    convert(texts, folder / "shards", labels=Y, shard_size=40, **options)
    counts = read(texts, **options)
    plain = Counts(counts.matrix, NAMES, labels=Y)  # pandas' objects may not outlive its version
    plain._recipe = counts._recipe
    (folder / "counts.pickle").write_bytes(pickle.dumps(plain))
    models = {
        "model": DPFM(**settings, link="gamma", n_chains=2).fit(counts),
        "classifier": DPFMClassifier(**settings).fit(counts, Y),
    }
    expected = {"chances": models["classifier"].predict_proba(X)}
    for name, model in models.items():
        model.name_factors({1: "named"}).save(folder / f"{name}.dpfm")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        expected |= {f"{name}{at}": layer.components for at, layer in enumerate(model.layers_)}
    for name, model in (others := other_kinds(settings)).items():
        model.save(folder / f"{name}.dpfm")
        expected[name] = model.components_
    expected["changes"] = others["batches"].batch_features().log2_fold_change
    np.savez(folder / "expected.npz", **expected)
    for inference in ("gibbs", "svi"):
        with pytest.raises(KeyboardInterrupt):
            DPFM(**settings, inference=inference).fit(
                X, checkpoint=folder / f"{inference}.ckpt", callback=interrupt_at(30)
            )


if __name__ == "__main__":
    write_current_version()
