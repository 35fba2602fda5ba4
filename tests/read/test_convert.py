import numpy as np
import pandas as pd
import pytest

from dpfm import DPFM, DPFMClassifier, convert, read
from dpfm._rows.shards import Shards
from dpfm._tools.read import entries
from tests.read.helpers import cells, saved

COLUMNS = {"row_column": "p", "item_column": "drug", "label_column": "y"}


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "_CHUNK_ENTRIES", 64)
    rng = np.random.default_rng(0)
    rows = rng.integers(60, size=500)
    drugs = 10 * (rows % 2) + rng.integers(10, size=500)
    frame = pd.DataFrame({"p": [f"{row:03}" for row in rows], "drug": drugs, "y": rows % 2})
    frame.to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


@pytest.mark.filterwarnings("ignore:The limits")
def test_shards_hold_what_read_gives(table, tmp_path):
    sizes = convert(table, tmp_path / "shards", shard_size=50, min_df=15, **COLUMNS)
    whole, again = read(table, min_df=15, **COLUMNS), read(tmp_path / "shards")
    assert sizes["shards"] > 5 and sizes["tokens"] == whole.matrix.sum() < 500
    assert cells(again) == cells(whole)
    assert again.row_names.identical(whole.row_names)
    assert list(again.labels) == list(whole.labels)


def test_a_model_of_shards_has_their_names_and_labels(table, tmp_path):
    convert(table, tmp_path / "shards", shard_size=50, **COLUMNS)
    model = DPFMClassifier(4, inference="svi", max_iter=20).fit(tmp_path / "shards")
    assert model.score(tmp_path / "shards") == 1
    assert model.shares(tmp_path / "shards").equals(model.shares(read(table, like=model)))
    next((tmp_path / "shards").glob("*3.npz")).unlink()
    with pytest.raises(ValueError, match=r"shards, but shards\.json lists"):
        DPFM(inference="svi").fit(tmp_path / "shards")


def test_nothing_is_lost(table, tmp_path):
    convert(table, tmp_path / "shards", shard_size=50, **COLUMNS)
    with pytest.raises(ValueError, match="line 3"):
        convert(saved(tmp_path / "bad.svm", "1 1:1\n1 1:1\n1 1:.5\n"), tmp_path / "shards")
    assert read(tmp_path / "shards").matrix.sum() == 500
    assert convert(["cats"], tmp_path / "shards")["rows"] == len(read(tmp_path / "shards")) == 1
    saved(tmp_path / "shards" / "notes.txt", "mine")
    with pytest.raises(FileExistsError, match="more than shards"):
        convert(["dogs"], tmp_path / "shards")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.svm", "shards", "t.csv"]


def test_each_shard_keeps_its_rows_metadata(tmp_path):
    frame = pd.DataFrame({"text": ["owls wrens"] * 4, "wave": ["01", "02", None, "04"]})
    frame.assign(raw="word " * 30).to_csv(tmp_path / "t.csv", index=False)
    convert(tmp_path / "t.csv", tmp_path / "shards", text_column="text", shard_size=6)
    assert Shards.open(tmp_path / "shards").read(1).metadata.to_dict() == {"wave": {2: "", 3: "04"}}
    assert list(read(tmp_path / "shards").metadata.wave) == ["01", "02", "", "04"]
    convert(frame.astype({"wave": "category"}).assign(day=pd.Timestamp(0)), tmp_path / "shards")
    assert list(read(tmp_path / "shards").metadata.wave.isna()) == [False, False, True, False]
