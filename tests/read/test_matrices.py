import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import io, sparse

from dpfm import DPFM, read
from tests.read.helpers import read_noting, saved

DENSE = np.array([[1, 2, 0], [0, 0, 0], [0, 3, 7], [5, 0, 0]])
NAMES = ["a", "b", "c"]


def test_npz(tmp_path):
    sparse.save_npz(tmp_path / "x.npz", sparse.csc_array(DENSE.T))
    labels = saved(tmp_path / "y.txt", "u\n\nv\nu\n")
    counts = read(tmp_path / "x.npz", transpose=True, vocab=NAMES, labels=labels)
    assert_array_equal(counts.matrix.toarray(), DENSE)
    assert list(counts.labels) == ["u", None, "v", "u"]
    with pytest.raises(ValueError, match="transpose=True"):
        read(tmp_path / "x.npz", vocab=NAMES)


def test_matlab(tmp_path):
    path = tmp_path / "x.mat"
    words = np.array(NAMES, object)
    io.savemat(
        path, {"X": sparse.csc_array(DENSE.T * 1.0), "Y": DENSE, "y": [1, 2, 1, 2], "vocab": words}
    )
    with pytest.raises(ValueError, match=r"'X', 'Y'\. Choose the matrix with variable="):
        read(path)
    for options in ({"variable": "X"}, {"variable": "X", "transpose": True}, {"variable": "Y"}):
        counts, notes = read_noting(path, label_column="y", **options)
        assert_array_equal(counts.matrix.toarray(), DENSE)
        assert (list(counts.feature_names), list(counts.labels)) == (NAMES, [1, 2, 1, 2])
        assert ("transposed" in notes) == (options == {"variable": "X"})


def test_tenx(tmp_path):
    folder = tmp_path / "outs" / "filtered"
    features = "g1\tA\tGene Expression\ng2\tCD3\tAntibody Capture\ng3\tA\tGene Expression\n"
    saved(folder / "features.tsv.gz", gzip.compress(features.encode()))
    saved(folder / "barcodes.tsv", "w\nx\ny\nz\n")
    io.mmwrite(folder / "matrix.mtx", sparse.coo_array(DENSE.T))
    for path in (tmp_path, folder / "matrix.mtx"):
        counts, notes = read_noting(path)
        assert_array_equal(counts.matrix.toarray(), DENSE[:, [0, 2]])
        assert (list(counts.feature_names), list(counts.row_names)) == (
            ["A (g1)", "A (g3)"],
            list("wxyz"),
        )
        assert "1 other feature" in notes
    saved(folder / "barcodes.tsv", "w\nx\n")
    with pytest.raises(ValueError, match=r"barcodes\.tsv ends on line 2"):
        read(folder)


@pytest.mark.filterwarnings("ignore")
def test_anndata(tmp_path):
    anndata = pytest.importorskip("anndata")
    anndata.settings.allow_write_nullable_strings = True
    rows = pd.DataFrame({"type": list("uuvv")}, list("wxyz"))
    data = anndata.AnnData(
        DENSE / 10, rows, pd.DataFrame(index=NAMES), layers={"counts": sparse.csr_matrix(DENSE)}
    )
    data.write_h5ad(tmp_path / "x.h5ad")
    for source in (data, tmp_path / "x.h5ad"):
        with pytest.raises(ValueError, match=r"normalised.*'counts'.*variable="):
            read(source)
        counts = read(source, variable="counts", label_column="type")
        assert_array_equal(counts.matrix.toarray(), DENSE)
        assert list(counts.labels) == list(counts.metadata.type) == list("uuvv")

    model = DPFM((3, 2), max_iter=10).fit(counts)
    other = data[:, ::-1].copy()
    model.add_to_anndata(other)
    assert_array_equal(
        other.obsm["X_dpfm_layer1"], model.set_params(output_layer=1).transform(counts)
    )
    np.testing.assert_allclose(other.varm["dpfm_loadings"], model.components_.T[::-1], rtol=1e-12)
    other.write_h5ad(tmp_path / "y.h5ad")
    other.X = other.layers["counts"]
    assert model.shares(other).equals(model.shares(counts))


@pytest.mark.parametrize("ending", ["npz", "mat", "xlsx", "parquet"])
def test_a_truncated_binary_file_is_named(tmp_path, ending):
    path, frame = tmp_path / f"x.{ending}", pd.DataFrame(DENSE, list("wxyz"), NAMES)
    {
        "npz": lambda: sparse.save_npz(path, sparse.csr_array(DENSE)),
        "mat": lambda: io.savemat(path, {"X": DENSE}),
        "xlsx": lambda: frame.to_excel(path),
        "parquet": lambda: frame.to_parquet(path),
    }[ending]()
    whole = path.read_bytes()
    assert_array_equal(
        read(saved(tmp_path / "packed", gzip.compress(whole))).matrix.toarray(), DENSE
    )
    for size in (10, len(whole) // 2, len(whole) - 30):
        with pytest.raises(ValueError, match=rf"x\.{ending} is truncated"):
            read(saved(path, whole[:size]))


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("formats/uci_kos/docword.kos.txt.gz", {}, (3430, 6906, 467_714)),
        ("formats/svmlight/20news_test.feat", {}, (7505, 2000, 720_898)),
        ("formats/10x", {}, (1107, 507, 41_549)),
        ("diabetes130/patient_items.csv.gz", {}, (71_517, 936, 423_550)),
        ("20news/20news_data.mat", {"variable": "wordsTrain"}, (11_284, 2000, 584_661)),
        (
            "mimic4_demo/prescriptions.csv.gz",
            {"row_column": "hadm_id", "item_column": "drug"},
            (250, 598, 18_087),
        ),
    ],
)
def test_real_files(data_folder, name, options, expected):
    counts = read_noting(data_folder / name, **options)[0]
    assert (*counts.shape, counts.matrix.sum()) == expected


def test_only_genes_can_share_a_genes_name(tmp_path):
    saved(tmp_path / "genes.tsv", "g1\tA\tGene Expression\np1\tA\tAntibody Capture\ng2\tB\n")
    saved(tmp_path / "barcodes.tsv", "w\nx\ny\nz\n")
    io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_array(DENSE.T))
    assert list(read_noting(tmp_path)[0].feature_names) == ["A", "B"]
