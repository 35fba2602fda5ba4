"""The files of cells and tumours: which way round they are, and their formats."""

import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dpfm import read
from dpfm._tools.cli import main
from tests.read.helpers import read_noting, saved

RNG = np.random.default_rng(0)
PLAIN = [f"name{number}" for number in range(30)]
SAMPLES = [f"s{number}" for number in range(6)]
BARCODES = ["".join(RNG.choice(list("ACGT"), 16)) + "-1" for _ in SAMPLES]
EVEN = RNG.poisson(20, (30, 6))
UNEVEN = RNG.poisson(RNG.lognormal(3, 2, (30, 1)), (30, 6))


def as_frame(counts):
    return pd.DataFrame(counts.matrix.toarray(), list(counts.row_names), counts.feature_names)


@pytest.mark.parametrize(
    ("title", "lines", "header", "values", "sign"),
    [
        ("gene", PLAIN, SAMPLES, EVEN, "called 'gene'"),
        ("Mutation Types", PLAIN, SAMPLES, EVEN, "called 'Mutation Types'"),
        ("ID_REF", PLAIN, SAMPLES, EVEN, "called 'ID_REF'"),
        ("GeneID", range(100, 130), SAMPLES, EVEN, "called 'GeneID'"),
        (None, [f"ENSG{number:011}" for number in range(30)], SAMPLES, EVEN, "lines are 'ENSG"),
        ("Type", [f"A[C>T]{number}" for number in range(30)], SAMPLES, EVEN, "lines are 'A"),
        (None, PLAIN, BARCODES, EVEN, "columns are"),
        (None, PLAIN, SAMPLES, UNEVEN, "differ in their totals"),
    ],
)
def test_a_line_for_each_feature_is_asked_about(tmp_path, title, lines, header, values, sign):
    table = pd.DataFrame(values, pd.Index(lines, name=title), header)
    table.to_csv(path := tmp_path / "table.tsv", sep="\t")
    for source in path, table:
        with pytest.raises(ValueError, match=f"{sign}.*transpose=True.*transpose=False"):
            read(source)
        assert np.array_equal(read(source, transpose=False).matrix.toarray(), values)
        turned = read(source, transpose=True)
        assert np.array_equal(turned.matrix.toarray(), values.T)
        assert list(turned.feature_names) == list(map(str, lines))
        assert np.array_equal(read(source, like=turned).matrix.toarray(), values.T)


def test_a_line_for_each_row_needs_no_option(tmp_path):
    path = tmp_path / "table.csv"
    pd.DataFrame(UNEVEN.T, SAMPLES, PLAIN).to_csv(path)
    assert read(path).shape == (6, 30)
    # Tumours differ in their totals, but the columns' names settle it.
    pd.DataFrame(UNEVEN, PLAIN, [f"A[C>T]{name}" for name in SAMPLES]).to_csv(path)
    assert read(path).shape == (30, 6)
    pd.DataFrame(UNEVEN, pd.Index(PLAIN, name="word"), SAMPLES).to_csv(path)
    assert read(path, row_column="word").shape == (30, 6)


def test_new_rows_that_are_the_other_way_round_are_told_so():
    table = pd.DataFrame(EVEN.T, SAMPLES, PLAIN)
    with pytest.raises(ValueError, match=r"other way round.*transpose="):
        read(table.T, like=read(table))


def write_matrix(group, values):
    matrix = sparse.csc_array(values)
    for name in ("data", "indices", "indptr", "shape"):
        group[name] = getattr(matrix, name)
    group["barcodes"] = np.array(BARCODES, "S")


def test_cell_rangers_h5_file(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path := tmp_path / "sample.h5", "w") as file:
        write_matrix(file.create_group("matrix"), EVEN)
        file["matrix/features/id"] = np.array([f"ID{number}" for number in range(30)], "S")
        file["matrix/features/name"] = np.array(PLAIN, "S")
        kinds = ["Gene Expression"] * 28 + ["Antibody Capture"] * 2
        file["matrix/features/feature_type"] = np.array(kinds, "S")
    expected = pd.DataFrame(EVEN.T, BARCODES, PLAIN)
    genes, said = read_noting(path)
    pd.testing.assert_frame_equal(as_frame(genes), expected[PLAIN[:28]])
    assert "not 2 other features" in said
    assert list(read(path, feature_types=True).feature_groups) == kinds
    with h5py.File(path, "a") as file:
        file["matrix/indices"][0] = 99
    with pytest.raises(ValueError, match="damaged"):
        read(path)
    with pytest.raises(ValueError, match="truncated"):
        read(saved(path, path.read_bytes()[:3000]))


def test_an_older_h5_file_with_two_genomes(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path := tmp_path / "sample.h5", "w") as file:
        for genome, genes in ("hg19", slice(20)), ("mm10", slice(20, 30)):
            write_matrix(group := file.create_group(genome), EVEN[genes])
            group["genes"] = group["gene_names"] = np.array(PLAIN[genes], "S")
    pd.testing.assert_frame_equal(as_frame(read(path)), pd.DataFrame(EVEN.T, BARCODES, PLAIN))


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("cells.zarr/.zgroup", "{}", "zarr store.*read_zarr"),
        ("cells/zarr.json", "{}", "zarr store"),
        ("cells.rds", gzip.compress(b"X\n\0\0\0\3", mtime=0), "R's.*writeMM"),
        ("workspace", gzip.compress(b"RDX3\nX\n", mtime=0), "R's"),
        ("cells.loom", b"\x89HDF", "loom file.*read_loom"),
        ("cells.h5mu", b"MuData (format-version=0.1.0)", "several modalities.*h5ad"),
    ],
)
def test_a_foreign_format_is_named_with_its_way_out(tmp_path, name, contents, message):
    saved(tmp_path / name, contents)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / name.partition("/")[0])


@pytest.mark.parametrize(
    ("members", "message"),
    [(["obs", "var", "mod"], "MuData"), (["matrix", "row_attrs"], "loom"), (["a"], "it has 'a'")],
)
def test_another_layout_of_hdf5_is_named(tmp_path, capsys, members, message):
    with pytest.importorskip("h5py").File(tmp_path / "cells.h5", "w") as file:
        for member in members:
            file.create_group(member)
    assert main(["fit", str(tmp_path / "cells.h5"), "-o", str(tmp_path / "model")]) == 2
    assert message in capsys.readouterr().err
