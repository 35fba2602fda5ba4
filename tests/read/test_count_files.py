"""The streaming parsers: round trips, named faults and random damage."""

import gzip
from io import BytesIO

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import io, sparse
from sklearn.datasets import dump_svmlight_file

from dpfm import read
from dpfm._tools.read import count_files
from tests.read.helpers import read_noting, saved


def triples(dense, rng):
    return "".join(
        f"{r + 1} {c + 1} {dense[r, c]}\n" for r, c in rng.permutation(np.argwhere(dense))
    )


def pairs(dense, rng, head, base):
    lines = (
        [f"{at + base}:{row[at]}" for at in rng.permutation(row.nonzero()[0])] for row in dense
    )
    return "".join(" ".join([head(own), *own]) + "\n" for own in lines)


def sizes(dense):
    return [*dense.shape, np.count_nonzero(dense)]


WRITERS = {
    "uci": lambda X, rng: "{}\n{}\n{}\n".format(*sizes(X)) + triples(X, rng),
    "mtx": lambda X, rng: (
        "%%MatrixMarket matrix coordinate real general\n% a\n{} {} {}\n".format(*sizes(X))
        + triples(X, rng)
    ),
    "ldac": lambda X, rng: pairs(X, rng, lambda own: str(len(own)), 0),
    "svmlight": lambda X, rng: pairs(X, rng, lambda own: "-1", 1),
}


def random_counts(rng):
    dense = rng.poisson(0.5, rng.integers(3, 30, 2)) * rng.choice([1, 10**9])
    dense[1], dense[0, -1] = 0, 1
    return dense


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("seed", range(15))
def test_round_trip(tmp_path, monkeypatch, name, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(count_files, "CHUNK_CHARACTERS", int(rng.integers(1, 200)))
    dense = random_counts(rng)
    text = WRITERS[name](dense, rng).replace("\n", rng.choice(["\n", "\r\n", " \n\n"]))
    data = text[: -1 if seed % 2 else None].encode(rng.choice(["ascii", "utf-8-sig", "utf-16"]))
    counts = read(saved(tmp_path / "data", gzip.compress(data) if seed % 3 else data))
    assert_array_equal(counts.matrix.toarray(), dense)
    assert counts.matrix.dtype == np.int64
    assert (counts.labels is not None) == (name == "svmlight")


def by_scipy(dense, rng):
    square, file = dense[: min(dense.shape), : min(dense.shape)], BytesIO()
    io.mmwrite(
        file, [dense, square + square.T, sparse.coo_array(square + square.T)][rng.integers(3)]
    )
    return file.getvalue().decode()


@pytest.mark.parametrize(("name", "write"), [*WRITERS.items(), ("mtx", by_scipy)])
def test_damage_gives_an_error_or_sound_counts(tmp_path, name, write):
    rng, n_refused = np.random.default_rng(0), 0
    for _ in range(200):
        data = bytearray(write(random_counts(rng), rng).encode())
        at = rng.integers(len(data))
        data[at : at + rng.choice([0, 1, 10**6])] = rng.choice(
            [b"-", b":", b"\xff", b".5", b"9" * 25, b"\n", b" ", b"e"]
        )
        try:
            matrix = read(saved(tmp_path / "data", bytes(data)), format=name).matrix
        except ValueError as error:
            assert "data" in str(error)
            n_refused += 1
        else:
            matrix.check_format(full_check=True)
            assert (matrix.data > 0).all()
    assert n_refused > 50


@pytest.mark.parametrize("name", ["uci", "mtx"])
def test_every_cut_of_a_file_with_a_header_is_refused(tmp_path, name):
    text = WRITERS[name](np.array([[1, 0, 2], [0, 3, 4]]), np.random.default_rng(0))
    for size in range(len(text) - 1):
        with pytest.raises(ValueError, match=r"data, line \d"):
            read(saved(tmp_path / "data", text[:size]), format=name)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("2\n3\n2\n1 1 1\n2 4 1\n", {}, "line 5: '4' is outside the header's columns, 1 to 3"),
        ("2\n3\n2\n1 1 1\n0 1 1\n", {}, "line 5: '0' is outside the header's rows"),
        ("2\n3\n3\n1 1 1\n2 1 1\n", {}, "line 5: .*2 entries.*truncated"),
        ("1000000000000\n3\n1\n1 1 1\n", {}, "line 3: it claims 1,000,000,000,000 rows"),
        ("2\n3\n1\n1 1 0.25\n", {}, "line 4: '0.25' .*normalised"),
        (
            "%%MatrixMarket matrix array real general\n1000000 1000000\n1\n",
            {},
            "line 3: .*truncated",
        ),
        ("1 1:2\n# a\n1 2:0.5\n", {"format": "svmlight"}, "line 3: '2:0.5' .*normalised"),
        ("5 1:2\n5 2:nan\n", {}, "line 2: '2:nan' is not a count"),
        ("5 1:2\n5 2:", {}, "line 2: .*truncated"),
        ("5 1:2\n5 99999999999:1", {}, "line 2: .*past the limit"),
        ("5 1:2\n5 3:1", {"vocab": ["a", "b"]}, "line 2: .*past the vocabulary's 2 columns"),
        ("5 1:2\n5 2:1", {"vocab": ["a", "b", "c"]}, "zero_based=True or zero_based=False"),
        ("1 0:2\n1 0:1\n3 0:1 1:1", {}, "line 3: '3' is not the number of pairs"),
    ],
)
def test_faults_are_named_with_their_line(tmp_path, text, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        read_noting(saved(tmp_path / "counts.txt", text), **options)
    assert "counts.txt" in str(caught.value)


DENSE = np.array([[1, 2, 0], [2, 0, 3], [0, 3, 7]])


@pytest.mark.parametrize("zero_based", [True, False])
def test_scikit_learns_svmlight(tmp_path, zero_based):
    dump_svmlight_file(
        DENSE * 1.0, [7, 8, 7], str(tmp_path / "x"), zero_based=zero_based, query_id=[1, 1, 2]
    )
    counts = read(tmp_path / "x", vocab=saved(tmp_path / "v", "a 10\nb 9\nc 1\n"))
    assert_array_equal(counts.matrix.toarray(), DENSE)
    assert (list(counts.labels), list(counts.feature_names)) == ([7, 8, 7], ["a", "b", "c"])


@pytest.mark.parametrize(
    "matrix", [DENSE, sparse.coo_array(DENSE), sparse.coo_array(DENSE[:2] * 1.0)]
)
def test_scipys_matrix_market(tmp_path, matrix):
    io.mmwrite(tmp_path / "x.mtx", matrix)
    expected = sparse.coo_array(matrix).toarray()
    assert_array_equal(read(tmp_path / "x.mtx").matrix.toarray(), expected)
    assert_array_equal(read(tmp_path / "x.mtx", transpose=True).matrix.toarray(), expected.T)


def test_a_vocabulary_must_have_the_right_length(tmp_path):
    path = saved(tmp_path / "docword.x.txt", "1\n120\n1\n1 1 1\n")
    names = [f"w{at:03}" for at in range(120)]
    saved(tmp_path / "vocab.x.txt", "\n".join(names))
    assert list(read(tmp_path).feature_names) == names
    for wrong in (names[1:], ["word", *names], [*names, "temp", ""]):
        saved(tmp_path / "vocab.x.txt", "\n".join(wrong))
        with pytest.raises(ValueError, match=r"vocab\.x\.txt has 1.. names, but .* 120 columns"):
            read(path)
    saved(tmp_path / "vocab.x.txt", "\n".join([*names, "temp"]))
    counts, notes = read_noting(path)
    assert list(counts.feature_names) == names and "'temp' is one name too many" in notes


@pytest.mark.parametrize(
    ("kind", "body", "expected"),
    [
        ("coordinate integer symmetric", "2 2 2\n2 1 2e+03\n2 2 1\n", [[0, 2000], [2000, 1]]),
        ("coordinate pattern general", "2 2 1\n1 2\n", [[0, 1], [0, 0]]),
        ("array real general", "2 3\n1\n2\n3\n4\n0\n6\n", [[1, 3, 0], [2, 4, 6]]),
        ("array real symmetric", "3 3\n1\n2\n3\n4\n5\n6\n", [[1, 2, 3], [2, 4, 5], [3, 5, 6]]),
    ],
)
def test_every_kind_of_matrix_market(tmp_path, monkeypatch, kind, body, expected):
    monkeypatch.setattr(count_files, "CHUNK_CHARACTERS", 3)
    path = saved(tmp_path / "x.mtx", f"%%MatrixMarket matrix {kind}\n{body}")
    assert read(path).matrix.toarray().tolist() == expected
    with pytest.raises(ValueError, match=r"\.5' is"):
        read(saved(path, f"{path.read_text()[:-1]}.5\n"))


@pytest.mark.parametrize("shape", [(40_000_000, 2), (2, 40_000_000)])
def test_a_size_that_no_entries_back_is_refused(tmp_path, shape):
    matrix = sparse.coo_array(([1], ([shape[0] - 1], [shape[1] - 1])), shape)
    io.mmwrite(tmp_path / "x.mtx", matrix)
    sparse.save_npz(tmp_path / "x.npz", matrix)
    saved(tmp_path / "uci", "{}\n{}\n1\n1 1 1\n".format(*shape))
    saved(tmp_path / "x.svm", "7 40000000:1\n")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=r"claims .*40,000,000"):
            read(path)


def test_several_labels_are_not_one_class(tmp_path):
    counts, notes = read_noting(saved(tmp_path / "x.svm", "3 1:1\n3,4 2:5\n"))
    assert counts.labels is None and "several labels" in notes and counts.matrix.sum() == 6
