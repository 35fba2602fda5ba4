"""Vectors, batches and known topics, however their tables are saved."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dpfm
from dpfm import DPFM, read
from dpfm._tools.cli import main
from tests.corpora import SHORT_FITS
from tests.read.helpers import read_noting

pytestmark = [
    SHORT_FITS,
    pytest.mark.filterwarnings("ignore:.*(table starts on|blank lines after)"),
]


def as_text(change=str, encoding="utf-8", **options):
    def save(table, stem):
        text = change(table.to_csv(**{"index": False} | options))
        stem.with_suffix(".csv").write_bytes(text.encode(encoding))
        return stem.with_suffix(".csv")

    return save


def by_pandas(method, suffix, **options):
    def save(table, stem):
        if suffix == ".xlsx":
            pytest.importorskip("openpyxl")
        getattr(table, method)(stem.with_suffix(suffix), **options)
        return stem.with_suffix(suffix)

    return save


SAVINGS = {
    "plain": as_text(),
    "row numbers": as_text(index=True),
    "German Excel": as_text(sep=";", decimal=",", lineterminator="\r\n", encoding="utf-8-sig"),
    "Unicode text": as_text(sep="\t", encoding="utf-16"),
    "empty columns": as_text(lambda text: text.replace("\n", ",,\n")),
    "empty rows": as_text(lambda text: text.replace("\n", "\n\n", 3) + ",\n\n"),
    "a title": as_text(lambda text: f"Exported table\n\n{text}"),
    "spaces": as_text(lambda text: text.replace(",", " , ")),
    "all quoted": as_text(quoting=1),
    "workbook": by_pandas("to_excel", ".xlsx", index=False),
    "Parquet": by_pandas("to_parquet", ".parquet"),
    "JSON": by_pandas("to_json", ".jsonl", orient="records", lines=True),
}
each_saving = pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)


def short_texts(n_rows=60, seed=0):
    """A table of ids and four words of one of six themes; and a vector for each line."""
    rng = np.random.default_rng(seed)
    themes, centres = rng.integers(6, size=n_rows), rng.normal(size=(6, 8))
    texts = [" ".join(f"theme{k}word{word}" for word in rng.choice(12, 4)) for k in themes]
    table = pd.DataFrame({"id": 5000 + 3 * np.arange(n_rows), "text": texts})
    return table, (centres[themes] + 0.4 * rng.normal(size=(n_rows, 8))).round(5)


def mixtures(n_rows=40):
    """Rows by columns, and the three topics that they mix, as columns by topics."""
    rng = np.random.default_rng(0)
    names = [f"{left}[C>{base}]{right}" for left in "ACGT" for base in "AGT" for right in "ACGT"]
    topics = rng.dirichlet(np.full(len(names), 0.5), 3)
    counts = rng.poisson(400 * rng.dirichlet([0.4] * 3, n_rows) @ topics)
    rows = pd.DataFrame(counts, [f"tumour{row}" for row in range(n_rows)], names)
    return rows, pd.DataFrame(topics.T, pd.Index(names, name="Type"), list("PQR"))


@each_saving
def test_vectors_are_joined_by_their_key(save, tmp_path):
    table, vectors = short_texts()
    given = pd.DataFrame(vectors).add_prefix("v").assign(id=table.id)
    path = save(given.sample(frac=1, random_state=0).reset_index(drop=True), tmp_path / "v")
    assert_allclose(read(table, embeddings=path, min_df=1).embeddings, vectors, rtol=1e-6)


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_vectors_without_a_header(tmp_path, delimiter):
    table, vectors = short_texts()
    np.savetxt(tmp_path / "v.txt", vectors, delimiter=delimiter)
    counts = read(list(table.text), embeddings=tmp_path / "v.txt", min_df=1)
    assert_allclose(counts.embeddings, vectors, rtol=1e-6)


def test_whole_vectors_beside_a_key():
    texts = pd.DataFrame({"id": [101, 102, 103], "text": ["cats purr", "dogs bark", "owls hoot"]})
    vectors = pd.DataFrame({"ID": [103, 101, 102], "d0": [3, 1, 2], "d1": [-3, -1, -2]})
    assert read(texts, embeddings=vectors).embeddings.tolist() == [[1, -1], [2, -2], [3, -3]]


def test_ids_that_are_mostly_numbers():
    texts = pd.DataFrame({"id": ["007", "7b", "12"], "text": ["cats purr", "dogs bark", "owls"]})
    vectors = pd.DataFrame({"id": ["12", "007", "7b"], "v": [0.25, 0.5, 0.75]})
    assert read(texts, embeddings=vectors).embeddings.tolist() == [[0.5], [0.75], [0.25]]


def test_two_columns_of_one_name_are_refused(tmp_path):
    (tmp_path / "b.csv").write_text("id,site,site\na,x,y\nb,x,z\n")
    with pytest.raises(ValueError, match="two columns named 'site'"):
        read({"a": "cats purr", "b": "dogs bark"}, batches=tmp_path / "b.csv")


def test_vectors_in_one_column(tmp_path):
    table, vectors = short_texts()
    vectors[7] = 0
    table["vector"] = [vector if vector.any() else None for vector in vectors]
    table.to_parquet(tmp_path / "texts.parquet")
    backwards = table[["id", "vector"]][::-1].reset_index(drop=True)
    for source, given in [
        (table.text, table.vector),
        (table, table.vector),
        (table[["id", "text"]], backwards),
        (tmp_path / "texts.parquet", "vector"),
    ]:
        counts = read(source, embeddings=given, min_df=1)
        assert_allclose(counts.embeddings, vectors, rtol=1e-6)
    assert "vector" not in counts.metadata
    assert_array_equal(read(table, like=counts).embeddings, counts.embeddings)


@pytest.mark.parametrize(
    ("reorder", "where"),
    [
        (lambda vectors: np.random.default_rng(1).permutation(vectors), "the rows:"),
        (lambda vectors: np.roll(vectors, 1, axis=0), "the rows:"),
        (lambda vectors: vectors[np.r_[:600, 601:1200, 600]], "the rows from about row 600:"),
    ],
)
def test_vectors_in_another_order_are_noticed(reorder, where):
    table, vectors = short_texts(1200)
    counts = read(table, embeddings=vectors)
    with pytest.warns(UserWarning, match=f"embeddings seem to be in another order than {where}"):
        read(table, embeddings=reorder(vectors))
    counts.embeddings = reorder(vectors)
    with pytest.warns(UserWarning, match="another order"):
        DPFM(6, max_iter=5).fit(counts)


def test_vectors_of_sorted_rows_raise_no_doubt():
    table, vectors = short_texts(1200)
    order = table.text.argsort()
    assert not read_noting(list(table.text[order]), embeddings=vectors[order])[1]


@each_saving
def test_batches_are_joined_by_their_key(save, tmp_path):
    rows, _ = mixtures()
    sites = pd.DataFrame({"sample": rows.index, "site": ["Leeds", "Liège"] * 20})
    counts = read(rows, batches=save(sites[::-1].reset_index(drop=True), tmp_path / "b"))
    assert [name.strip() for name in counts.metadata.batch] == list(sites.site)


def test_batches_fold_as_groups_do():
    rows, _ = mixtures(60)
    sites = ["Leeds"] * 16 + ["leeds "] * 14 + ["7"] * 20 + ["7.0"] * 10
    model = DPFM(3).fit(read(rows.assign(site=sites), batch_column="site"))
    assert sorted(model.batch_features(1).batch) == ["7", "Leeds"]
    known, respelt = (read(rows, like=model, batches=[name] * 60) for name in ("Leeds", "LEEDS"))
    assert_array_equal(model.transform(respelt), model.transform(known))


def test_batches_overwrite_nothing():
    rows, _ = mixtures(60)
    sites = ["a"] * 30 + ["b"] * 30
    model = DPFM(3).fit(counts := read(rows, batches=sites))
    table = rows.assign(batch=list("xyz") * 20)
    new = read(table, like=model, metadata_columns="batch", batches=sites)
    assert list(new.metadata.batch) == list(table.batch)
    assert_array_equal(model.transform(new), model.transform(counts))


def test_kept_texts_overwrite_nothing():
    table = pd.DataFrame({"body": ["owls hoot", "cats purr"], "text": ["a", "b"]})
    metadata = read(table, text_column="body", keep_text=True).metadata
    assert metadata.to_dict("list") == {"text_": ["a", "b"], "text": list(table.body)}


def fitted_with(path, rows):
    rows.to_csv(data := path.with_name("rows.csv"))
    command = f"fit {data} --fixed-topics {path} --layers 3 --max-iter 5 -o {data}.dpfm"
    return dpfm.load(f"{data}.dpfm") if main(command.split()) == 0 else None


@each_saving
def test_known_topics(save, tmp_path):
    rows, topics = mixtures()
    model = fitted_with(save(topics.reset_index(), tmp_path / "k"), rows)
    assert list(model.get_feature_names_out()) == list("PQR")
    assert_allclose(model.components_, topics.T, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "names"),
    [
        (lambda lines: lines, ["topic0", "topic1", "topic2"]),
        (lambda lines: lines.set_axis([4, 5, 6]).reset_index(names="programme"), ["4", "5", "6"]),
        (lambda lines: lines.assign(name=list("PQR")), list("PQR")),
    ],
)
def test_known_topics_with_a_line_each(tmp_path, change, names):
    rows, topics = mixtures()
    change(topics.T.reset_index(drop=True)).to_csv(tmp_path / "k.csv", index=False)
    model = fitted_with(tmp_path / "k.csv", rows)
    assert list(model.get_feature_names_out()) == names
    assert_allclose(model.components_, topics.T, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.assign(Q=table.Q.mask(table.index == 5, "high")), "'Q' holds 'high'"),
        (lambda table: table.assign(Q=table.Q.mask(table.index == 0)), "nan for 'A[C>A]A', 'Q'"),
        (lambda table: table.assign(Type=table.Type.str.replace(">", ".")), "'A[C.A]A'"),
        (lambda table: pd.DataFrame({"a": [5, 2, 9], "b": 1}), "'a' may hold names or weights"),
    ],
)
def test_a_fault_in_known_topics_is_named(tmp_path, capsys, change, message):
    rows, topics = mixtures()
    change(topics.reset_index()).to_csv(tmp_path / "k.csv", index=False)
    assert fitted_with(tmp_path / "k.csv", rows) is None
    assert message in capsys.readouterr().err
