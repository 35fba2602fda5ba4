"""A guess stands only where the data confirm it, and a missing text keeps its row."""

import numpy as np
import pandas as pd
import pytest

from dpfm import read
from dpfm._tools.read import delimited, files
from tests.read.helpers import cells, read_noting, saved

SITES = "site,oak,elm\nnorth,2,1\nsouth,4,0\n"
ANSWER = "the ferry is always late on winter mornings"


@pytest.mark.parametrize(
    ("last", "options", "is_kept"),
    [
        ("Total,6,1", {}, False),
        ("All,6,1", {}, False),
        ("Sum:,,1", {}, False),
        ("ALL,6,2", {}, True),
        ("Total,9,9", {"totals": True}, False),
        ("Total,6,1", {"totals": False}, True),
    ],
)
def test_a_closing_row_is_left_out_if_it_is_the_sum(tmp_path, last, options, is_kept):
    counts = read_noting(saved(tmp_path / "t.csv", f"{SITES}{last}\n"), **options)[0]
    assert list(counts.row_names) == ["north", "south", *last.split(",")[:is_kept]]


def test_totals_are_checked_against_the_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 500)
    lines = "".join(f"r{at},1,{at % 2},{1 + at % 2}\n" for at in range(400))
    path = saved(tmp_path / "t.csv", f"id,x,y,All\n{lines}All,400,200,600\n\n")
    counts, notes = read_noting(path)
    assert (counts.shape, counts.matrix.sum()) == ((400, 2), 600) and "line 402" in notes
    with pytest.raises(ValueError, match=r"line 402, column 'All'.*totals="):
        read_noting(saved(path, f"id,x,y,All\n{lines}z,1,1,7\n"))
    assert read(path, totals=False).shape == (401, 3)
    with pytest.raises(ValueError, match=r"line 4.*totals=True"):
        read(saved(path, f"{SITES}Total,6,2\n"))


def test_data_that_look_like_the_header_stay(tmp_path):
    assert read(saved(tmp_path / "t.csv", "0,1,2,3\n0,1,2,3\n0,0,1,0\n")).matrix.sum() == 7
    assert len(read(saved(tmp_path / "t.csv", "text\nowls\ntext\n"))) == 2


def as_r(frame, path, mark):
    numbered = frame.set_axis([str(at + 1) for at in range(len(frame))])
    numbered.to_csv(path, sep=mark, quoting=2, index_label=False if mark == " " else "")


WRITERS = {
    "pandas.csv": lambda frame, path: frame.to_csv(path),
    "pandas.xlsx": lambda frame, path: frame.to_excel(path),
    "again.csv": lambda frame, path: frame.reset_index(names="Unnamed: 0").to_csv(path),
    "reset.csv": lambda frame, path: frame.reset_index().to_csv(path, index=False),
    "r.csv": lambda frame, path: as_r(frame, path, ","),
    "r.txt": lambda frame, path: as_r(frame, path, " "),
}


@pytest.mark.parametrize("name", WRITERS)
def test_saved_row_numbers_are_not_counts(tmp_path, name):
    def load(columns, **options):
        WRITERS[name](pd.DataFrame(columns), tmp_path / name)
        return read_noting(tmp_path / name, **options)[0].matrix.toarray().tolist()

    long = {"buyer": [501, 501, 502], "item": [1, 2, 1], "n": [4, 5, 6]}
    assert load(long) == [[4, 5], [6, 0]]
    wide = {"buyer": [501, 502, 503], "x": [1, 0, 1], "y": [0, 2, 2]}
    assert load(wide, row_column="buyer") == [[1, 0], [0, 2], [1, 2]]
    with pytest.raises(ValueError, match="row_column='buyer'"):
        load(wide)
    assert load({"said": [ANSWER] * 3, "age": [40, 50, 60]}) == [[1, 1, 1, 1]] * 3


def test_prose_is_not_taken_for_row_names():
    thai = pd.DataFrame({"said": [f"อาหารอร่อยมากและบริการดี{end}" for end in "กข"], "stars": [5, 4]})
    assert "อา" in read_noting(thai)[0].feature_names
    survey = pd.DataFrame({"a": [1, 0], "b": [2, 2], "c": [0, 1], "said": [ANSWER, f"{ANSWER}!"]})
    for frame in (survey, pd.DataFrame({"said": ["too slow", "very good"], "stars": [1, 5]})):
        with pytest.raises(ValueError, match="text_column="):
            read(frame)
    books = pd.DataFrame({"x": [1, 0], "y": [2, 2], "z": [0, 1]}, [ANSWER, f"{ANSWER} II"])
    assert read(books.reset_index(names="title")).matrix.sum() == 6


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.html", "<table>\n<tr><td>owls</td></tr>\n</table>\n"),
        ("t.xml", "<?xml version='1.0'?>\n<row>owls</row>\n"),
        ("t.arff", "% birds\n@relation birds\n@data\n"),
        ("t.md", "| bird | seen |\n|---|---|\n| owl | often |\n"),
        ("t.txt", "site bird seen\nnorth owl 3\nsouth wren 1\n"),
        ("t.txt", "owl:2 wren:1\nwren:4\n"),
        ("t.low", "2\nowl owl wren\nwren\n"),
        ("t.mallet", "0 __unknown__ owl owl\n1 __unknown__ wren\n"),
        ("t.json", '{"text": {"0": "owls", "1": "wrens"}}'),
        ("t.json", '{"text": ["grey owls", "wrens"]}'),
    ],
)
def test_other_layouts_are_not_taken_for_texts(tmp_path, name, text):
    with pytest.raises(ValueError, match=r'format="lines"|orient="records"'):
        read(saved(tmp_path / name, text))
    assert len(read(tmp_path / name, format="lines")) == len(text.splitlines())


@pytest.mark.parametrize("name", ["part-00000", "year=1/a.csv"])
def test_a_folder_of_table_parts_is_not_taken_for_texts(tmp_path, name):
    saved(tmp_path / name, SITES)
    with pytest.raises(ValueError, match="data files"):
        read(tmp_path)


@pytest.mark.parametrize("n_before", [0, 300])
def test_two_stray_quotes_do_not_swallow_rows(tmp_path, n_before):
    text = "k\ttext\n" + "0\towls\n" * n_before + '1\t"so he said\n2\twrens\n3\tabout 12"\n'
    with pytest.raises(ValueError, match=f"line {n_before + 2}: .*quoting=False"):
        read(path := saved(tmp_path / "t.tsv", text))
    assert len(read_noting(path, quoting=False, min_df=1)[0]) == n_before + 3
    assert len(read_noting(path, quoting=True, min_df=1)[0]) == n_before + 1


@pytest.mark.parametrize("missing", [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.ma.masked])
def test_every_missing_value_is_an_empty_row(missing):
    for row in ("owls", ["owls", missing], [(0, 1)]):
        assert read([missing, row, missing]).matrix.toarray().tolist() == [[0], [1], [0]]


@pytest.mark.parametrize("others", [{}, {"mood": ["glad", None, "sad", "sad"]}])
@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "json"])
def test_a_missing_text_keeps_its_row_in_a_file(tmp_path, ending, others):
    frame = pd.DataFrame({"text": ["owls", None, "", "wrens"], **others})
    write = getattr(frame, "to_excel" if ending == "xlsx" else f"to_{ending}")
    write(
        tmp_path / f"t.{ending}", **{"orient": "records"} if ending == "json" else {"index": False}
    )
    assert cells(read_noting(tmp_path / f"t.{ending}")[0]) == {(0, "owls"): 1, (3, "wrens"): 1}


@pytest.mark.parametrize(
    ("name", "text", "sizes", "told"),
    [
        ("t.csv", 'text\nowls\n""\n', [1, 0], ""),
        ("t.csv", '"text"\nNA\n"owls"\n', [0, 1], ""),
        ("t.csv", "text\nowls\n\nwrens\n", [1, 0, 1], "such as 3 are taken for missing texts"),
        ("t.csv", "text,k\nowls,1\n\nwrens,2\n,\n", [1, 1], "after 4 are taken for no rows"),
        ("t.txt", "owls\n\nwrens\n\n", [1, 0, 1], "taken for no rows"),
        ("t.json", '[null, "owls", null]', [0, 1, 0], ""),
    ],
)
def test_the_user_is_told_what_a_blank_row_is_taken_for(tmp_path, name, text, sizes, told):
    counts, notes = read_noting(saved(tmp_path / name, text))
    assert counts.matrix.sum(axis=1).tolist() == sizes
    assert told in notes and bool(told) == bool(notes)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("n_before", [0, 30_000])
def test_one_accent_settles_the_encoding(tmp_path, encoding, n_before):
    path = saved(tmp_path / "t.txt", ("owls\n" * n_before + "café").encode(encoding))
    assert "café" in read_noting(path, min_df=1)[0].feature_names


@pytest.mark.parametrize("text", ["€1 fee", "😀 ✓ → ½ fee", "x" + "😀 fee\n" * 20_000], ids=len)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_symbols_do_not_sway_the_encoding(tmp_path, text, encoding):
    path = saved(tmp_path / "t.txt", text.encode(encoding))
    assert list(read(path, format="lines", keep_text=True).metadata.text) == text.splitlines()


def test_an_encoding_that_cannot_be_recognised_is_asked_for(tmp_path, monkeypatch):
    path = saved(tmp_path / "t.csv", "text\ncafé\n".encode("utf-16-le"))
    with pytest.raises(ValueError, match=r"UTF-16 without its mark.*encoding="):
        read(path)
    assert cells(read(path, encoding="utf-16-le")) == {(0, "café"): 1}
    monkeypatch.setattr(files, "_MOST_BYTES_RECOGNISED", 12)
    with pytest.raises(ValueError, match="encoding="):
        read(saved(path, "text\nlarge cafés\n".encode("cp1252")))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("n_bytes", [12, 16, 20, 24])
def test_an_encoding_is_found_from_the_start_of_a_large_file(
    tmp_path, monkeypatch, encoding, n_bytes
):
    monkeypatch.setattr(files, "_MOST_BYTES_RECOGNISED", n_bytes)
    word = "céaéééaéééaééé"
    path = saved(tmp_path / "t.csv", f"text\n{word} {word}\n".encode(encoding))
    assert cells(read_noting(path)[0]) == {(0, word): 2}


def test_names_with_colons_are_not_pairs_of_svmlight(tmp_path):
    kinds = [f"{n}:{k}:{b}:{r}" for n, b in ["1C", "2R"] for k in ("Del", "Ins") for r in range(6)]
    table = pd.DataFrame({"PD1a": range(24)}, pd.Index(kinds, name="MutationType"))
    table.to_csv(tmp_path / "one.ID83.all", sep="\t")
    counts = read(tmp_path / "one.ID83.all", transpose=True)
    assert (counts.shape, list(counts.feature_names)) == ((1, 24), kinds)
