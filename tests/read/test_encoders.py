"""An encoder is run as its files say, and a model knows its own."""

import shutil
from fnmatch import fnmatch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dpfm
from dpfm import DPFM, read
from dpfm._model.recipe import Recipe
from dpfm._support.upgrade.reading import upgraded_recipe
from dpfm._tools.cli import main
from dpfm._tools.read.encoders.encoder import Encoder
from tests.corpora import SHORT_FITS
from tests.read.encoders import WORDS, TinyEncoder

pytestmark = SHORT_FITS
TEXT = "owl wren mast"
RNG = np.random.default_rng(0)
TEXTS = [" ".join(RNG.choice(WORDS[4 + row % 2 * 3 :][:3], 12)) for row in range(80)]


@pytest.fixture
def tiny(tmp_path):
    return TinyEncoder(tmp_path / "encoder")


def assert_gives(tiny, expected, text=TEXT, **options):
    counts = read([text, "", "sail"], embeddings=tiny.folder, **options)
    assert_allclose(counts.embeddings[0], expected, atol=1e-4, rtol=1e-4)
    assert not counts.embeddings[1].any()


def fitted(embeddings, **options):
    counts = read(TEXTS, embeddings=embeddings, **options)
    return DPFM(2, max_iter=20, verbose=False).fit(counts), counts.embeddings


@pytest.mark.parametrize(
    ("settings", "pool"),
    [
        ({}, lambda states: states.mean(axis=0)),
        ({"pooling_mode_cls_token": True}, lambda states: states[0]),
        ({"pooling_mode": "lasttoken"}, lambda states: states[-1]),
        ({"pooling_mode_max_tokens": True}, lambda states: states.max(axis=0)),
        ({"pooling_mode_weightedmean_tokens": True}, lambda states: np.arange(1, 6) @ states / 15),
        (
            {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": True},
            lambda states: np.append(states[0], states.mean(axis=0)),
        ),
    ],
)
def test_pooling(tiny, settings, pool):
    assert_gives(tiny.with_modules(settings, "Normalize"), pool(tiny.states(TEXT)))


@pytest.mark.parametrize("outputs", [["sentence_embedding"], ["states", "sentence_embedding"]])
def test_a_networks_own_vector_goes_before_any_pooling(tmp_path, outputs):
    tiny = TinyEncoder(tmp_path, outputs=outputs).with_modules({}, "Dense")
    assert_gives(tiny, tiny.tokens(TEXT).sum(axis=0)[::-1])


def test_inputs_of_other_names_and_types(tmp_path):
    inputs = "attention_mask", "position_ids", "token_type_ids"
    tiny = TinyEncoder(tmp_path, id_type="INT32", inputs=inputs)
    assert_gives(tiny, tiny.states(TEXT).mean(axis=0))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda tiny: tiny.with_modules({}, "Dense"), "a Dense module that its ONNX file lacks"),
        (lambda tiny: tiny.with_modules({"pooling_mode": "median"}), "unknown pooling, 'median'"),
        (lambda tiny: TinyEncoder(tiny.folder, inputs=["pixels"]), "asks for 'pixels'"),
        (lambda tiny: (tiny.folder / "onnx/model.onnx").write_text("version 1"), "cannot be run"),
        (lambda tiny: tiny.describe("tokenizer.json", {}), "cannot be run"),
        (lambda tiny: (tiny.folder / "tokenizer.json").unlink(), "has no tokenizer.json"),
    ],
)
def test_an_encoder_that_cannot_be_run_rightly_is_refused(tiny, spoil, message):
    spoil(tiny)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read([TEXT], embeddings=tiny.folder)


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("sentence_bert_config.json", {"max_seq_length": 5}),
        ("tokenizer_config.json", {"model_max_length": 5}),
        ("config.json", {"max_position_embeddings": 5}),
    ],
)
def test_a_long_text_is_read_in_windows_of_the_encoders_length(tiny, name, contents):
    first, last = (tiny.states(part).mean(axis=0) for part in (TEXT, "bond"))
    assert_gives(tiny.describe(name, contents), (3 * first + last) / 4, f"{TEXT} bond")


def test_the_windows_of_a_very_long_text_reach_its_end(tiny):
    tiny.describe("sentence_bert_config.json", {"max_seq_length": 4})
    owl, bond = (tiny.states(f"{word} {word}").mean(axis=0) for word in ("owl", "bond"))
    assert_gives(tiny, (owl + bond) / 2, "owl " * 100 + "bond " * 100)


def test_a_prefix_starts_each_window(tiny):
    tiny.describe("sentence_bert_config.json", {"max_seq_length": 5})
    prompts = {"prompts": {"a": "fund ", "b": "query "}, "default_prompt_name": "b"}
    tiny.describe("config_sentence_transformers.json", prompts)
    for prefix, word in (None, "query"), ("bond ", "bond"):
        halves = [tiny.states(f"{word} {half}") for half in ("owl wren", "mast sail")]
        assert_gives(tiny, np.mean(halves, axis=(0, 1)), f"{TEXT} sail", embedding_prefix=prefix)
    tiny.with_modules({"include_prompt": False})
    assert_gives(tiny, tiny.states("query owl")[2:].mean(axis=0), "owl")
    with pytest.raises(ValueError, match="embedding_prefix= is for an encoder"):
        read([TEXT], embedding_prefix="query: ")


def test_half_of_a_character_is_passed_over(tiny):
    assert_gives(tiny, tiny.states(TEXT).mean(axis=0), f"{TEXT} \ud83d")


def test_a_saved_model_keeps_its_rules_wherever_its_encoder_is(tiny, tmp_path):
    model, vectors = fitted(tiny.with_modules({}).folder, embedding_prefix="query ")
    model.save(tmp_path / "model")
    model = dpfm.load(tmp_path / "model")
    tiny.with_modules({"pooling_mode": "cls"})
    assert_allclose(read(TEXTS, like=model).embeddings, vectors)
    moved = tiny.folder.rename(tmp_path / "elsewhere")
    with pytest.raises(FileNotFoundError, match="Say where it is with embeddings="):
        read(TEXTS, like=model)
    assert_allclose(read(TEXTS, like=model, embeddings=moved).embeddings, vectors)


@pytest.mark.parametrize("weights_file", [None, "weights.bin"])
def test_another_encoder_is_noticed(tmp_path, weights_file):
    model, _ = fitted(TinyEncoder(tmp_path, weights_file=weights_file).folder)
    TinyEncoder(tmp_path, seed=1, weights_file=weights_file)
    with pytest.raises(ValueError, match="differ from those"):
        read(TEXTS, like=model)
    with pytest.raises(ValueError, match="differ from those"):
        model.transform(read(TEXTS, embeddings=tmp_path))


def test_a_model_of_0_4_goes_on_with_the_mean_of_256_tokens(tmp_path):
    tiny = TinyEncoder(tmp_path, outputs=["states", "sentence_embedding"])
    recipe = Recipe.from_tree(upgraded_recipe({"encoder": str(tmp_path)}))
    vectors = Encoder(str(tmp_path), recipe, None, False).vectors(["owl " * 254 + "bond " * 99])
    assert_allclose(vectors[0], tiny.states("owl " * 254).mean(axis=0), rtol=1e-3)
    with pytest.raises(ValueError, match="not by 'other/model'"):
        Encoder("other/model", recipe, None, False)


class PretendHub:
    """A repository with a folder for each revision, whose files reach the cache when asked for."""

    def __init__(self, folder):
        self.remote, self.cache, self.main = folder / "remote", folder / "cache", "first"

    def snapshot_download(self, name, revision, allow_patterns, local_files_only):
        revision = revision or self.main
        source, target = self.remote / revision, self.cache / revision
        for path in [] if local_files_only else source.rglob("*.*"):
            inner = path.relative_to(source)
            if any(fnmatch(inner.as_posix(), pattern) for pattern in allow_patterns):
                (target / inner).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, target / inner)
        if not target.exists():
            raise FileNotFoundError(name)
        return str(target)


def test_a_model_keeps_to_its_revision_and_downloads_only_when_told(tmp_path, monkeypatch):
    hub = PretendHub(tmp_path)
    client = pytest.importorskip("huggingface_hub")
    monkeypatch.setattr(client, "snapshot_download", hub.snapshot_download)
    monkeypatch.chdir(tmp_path)
    tiny = TinyEncoder(hub.remote / "first", weights_file="model.onnx_data")
    tiny.with_modules({"pooling_mode": "cls"})
    TinyEncoder(hub.remote / "second", seed=1)
    pd.DataFrame({"text": TEXTS}).to_csv("texts.csv", index=False)
    assert (
        main(
            [
                "fit",
                "texts.csv",
                "--embed",
                "made/up",
                "--layers",
                "2",
                "--max-iter",
                "20",
                "-o",
                "model",
            ]
        )
        == 0
    )
    model, hub.main = dpfm.load("model"), "second"
    shutil.rmtree(hub.cache)
    with pytest.raises(ValueError, match="not on this machine"):
        read([TEXT], like=model)
    for options in {"embeddings": "made/up"}, {}:
        assert_allclose(read([TEXT], like=model, **options).embeddings, tiny.states(TEXT)[:1], 1e-4)
    assert read([TEXT], like=model, embeddings=False).embeddings is None


def test_a_real_encoder_if_it_is_here():
    try:
        encoder = Encoder("Xenova/all-MiniLM-L6-v2", Recipe(), None, may_download=False)
    except (ModuleNotFoundError, ValueError):
        pytest.skip("the model has not been downloaded")
    vectors = encoder.vectors(["My card was stolen", "Rain is due " * 200, "A thief took my Visa"])
    assert vectors[0] @ vectors[2] > vectors[0] @ vectors[1]
