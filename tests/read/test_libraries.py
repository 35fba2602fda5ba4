"""Other libraries' objects and files."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet
from scipy import sparse

from dpfm import DPFM, read
from tests.read.helpers import cells, read_noting, saved


@pytest.fixture(params=["pyarrow", "polars"])
def as_frame(request):
    library = pytest.importorskip(request.param)
    return library.table if request.param == "pyarrow" else library.DataFrame


def test_any_data_frame_is_read_and_matched_by_name(as_frame):
    columns = {"oak": [9, 0, 7], "elm": [0, 8, 0], "ash": [1, 1, 5]}
    model = DPFM((3, 2), max_iter=10).fit(as_frame(columns))
    turned = as_frame(dict(reversed(columns.items())))
    assert_array_equal(model.transform(turned), model.transform(pd.DataFrame(columns)))
    texts = as_frame({"id": [2**60 + 1, None], "text": [None, "owls"]})
    assert list(read(texts).row_names) == [str(2**60 + 1), ""]
    assert cells(read(texts["text"])) == {(1, "owls"): 1}


def test_parquet_indexes_and_folders(tmp_path):
    frame = pd.DataFrame({"x": 1, "y": 0}, pd.RangeIndex(5, 140_005, 2, name="visit"))
    frame.to_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet").row_names.equals(frame.index)
    table = pa.table({"text": ["owls", None, "wrens"], "place": ["a b", "c", None]})
    parquet.write_to_dataset(table, tmp_path / "parts", ["place"])
    saved(tmp_path / "parts" / "_SUCCESS", "")
    counts = read(tmp_path / "parts")
    words = counts.matrix.toarray().tolist()
    assert dict(zip(counts.metadata.place, words, strict=True)) == {
        "a b": [1, 0],
        "c": [0, 0],
        "": [0, 1],
    }
    parquet.write_table(pa.table({"body": ["larks"]}), tmp_path / "parts" / "z.parquet")
    with pytest.raises(ValueError, match="other columns"):
        read(tmp_path / "parts")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v.txt", "wren 2\nowl 0\nlark 1\n"),
        ("v.txt", "lark\t2\nwren\t3\nowl\t1\n"),
        ("v.txt", "1\tlark\n0\towl\n2\twren\n"),
        ("v.txt", "40\n1\tlark\t7\n0\towl\t9\n2\twren\t1\n"),
        ("v.txt", "owl 3\nlark 2\nwren 1\n"),
        ("v.txt", "owl 5\nlark 80\nwren 5\n"),
        ("v.json", '{"wren": 2, "owl": 0, "lark": 1}'),
    ],
)
def test_a_vocabulary_file_may_have_positions_or_counts(tmp_path, name, text):
    counts = read(np.eye(3), vocab=saved(tmp_path / name, text))
    assert list(counts.feature_names) == ["owl", "lark", "wren"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["UciCorpus", "BleiCorpus"])
def test_gensims_corpora_bring_their_words(tmp_path, name):
    corpora = pytest.importorskip("gensim.corpora")
    words, path = corpora.Dictionary([["owl", "émeu"]]), str(tmp_path / "corpus")
    getattr(corpora, name).serialize(path, [[(1, 2)], [], [(0, 1)]], words)
    for source in (path, getattr(corpora, name)(path)):
        assert cells(read(source)) == {(0, "émeu"): 2, (2, "owl"): 1}


def test_a_workbooks_merged_cells_and_escapes(tmp_path):
    index = pd.MultiIndex.from_product([["north", "south"], ["owl", "barn_x000A_owl"]])
    frame = pd.DataFrame({"n": [1, 2, 3, 4]}, index.set_names(["site", "item"]))
    frame.to_excel(tmp_path / "t.xlsx")
    counts, notes = read_noting(tmp_path / "t.xlsx")
    assert counts.matrix.toarray().tolist() == [[2, 1], [4, 3]] and "merged" in notes
    assert list(counts.feature_names) == ["barn\nowl", "owl"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("backed", [None, "r"])
def test_an_anndata_without_a_main_matrix(tmp_path, backed):
    anndata = pytest.importorskip("anndata")
    anndata.settings.allow_write_nullable_strings = True
    layers = {"counts": sparse.csr_matrix([[1, 2], [0, 3]])}
    anndata.AnnData(shape=(2, 2), layers=layers).write_h5ad(tmp_path / "x.h5ad")
    data = anndata.read_h5ad(tmp_path / "x.h5ad", backed)
    assert read(data, variable="counts").matrix.toarray().tolist() == [[1, 2], [0, 3]]
    for use in (read, DPFM().fit):
        with pytest.raises(ValueError, match=r"no matrix X.*variable="):
            use(data)


@pytest.mark.parametrize("names", [["1 mg", "2 g"], ["1,000", "2,500"], ["item 1", "item 0"]])
def test_numbers_in_names_stay(tmp_path, names):
    vocab = saved(tmp_path / "v.txt", "\n".join(names))
    assert list(read(np.eye(2), vocab=vocab).feature_names) == names


@pytest.mark.parametrize("kind", ["batch", "batches", "dask", "lazy polars"])
def test_other_frames_are_matched_by_name(kind):
    frame = pd.DataFrame({"oak": [9, 0, 7], "elm": [0, 8, 0], "ash": [1, 1, 5]})
    model, turned = DPFM(2, max_iter=10).fit(frame), frame.iloc[:, ::-1]
    if kind == "dask":
        X = pytest.importorskip("dask.dataframe").from_pandas(turned, 1)
    elif kind == "lazy polars":
        X = pytest.importorskip("polars").from_pandas(turned).lazy()
    else:
        X = pa.RecordBatch.from_pandas(turned)
    assert_array_equal(model.transform([X] if kind == "batches" else X), model.transform(frame))


def test_columns_that_are_called_by_numbers_are_matched_by_them():
    frame = pd.DataFrame([[9, 0, 1], [0, 8, 1], [7, 0, 5]])
    frames = [frame, frame.iloc[:, ::-1], frame[[1, 2, 0]]]
    for first in frames:
        model = DPFM(2, max_iter=10).fit(first)
        for other in frames:
            assert_array_equal(model.transform(other), model.transform(first.to_numpy()))


def test_polars_categories():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({"text": ["owls", "wrens"], "a": ["x", "y"], "b": ["x", "y"]})
    found = read(frame.cast({"a": polars.Categorical, "b": polars.Enum(["y", "x"])})).metadata
    assert list(found.a) == ["x", "y"] and list(found.b.cat.categories) == ["y", "x"]


def test_a_model_of_a_layer_reads_that_layer():
    counts = np.array([[9, 0, 1], [0, 8, 1], [7, 0, 5]])
    data = pytest.importorskip("anndata").AnnData(counts[::-1], layers={"unspliced": counts})
    model = DPFM(2, max_iter=10).fit(read(data, variable="unspliced"))
    assert_array_equal(model.transform(data), model.transform(counts))
    del data.layers["unspliced"]
    for use in (model.transform, lambda own: read(own, like=model)):
        with pytest.raises(ValueError, match=r"no layer 'unspliced'.*variable="):
            use(data)
    assert_array_equal(read(data, like=model, variable="X").matrix.toarray(), counts[::-1])


def test_an_anndata_of_lazy_sparse_blocks():
    anndata, array = pytest.importorskip("anndata"), pytest.importorskip("dask.array")
    data = anndata.AnnData(array.from_array(np.eye(4), (2, 4)).map_blocks(sparse.csr_matrix))
    assert_array_equal(read(data).matrix.toarray(), np.eye(4))


def test_masked_cells_are_not_counted():
    assert read(np.ma.masked_greater(np.arange(12).reshape(3, 4), 5)).matrix.sum() == 15
