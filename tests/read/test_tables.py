"""Tables as people and spreadsheets save them."""

import bz2
import csv
import gzip
import io
import json
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpfm import read
from dpfm._tools.read import delimited
from dpfm._tools.read.side_files import read_frame
from tests.read.helpers import cells, read_noting, saved

LONG = [
    ["patient", "drug", "count"],
    ["007", "Caféine, 5%", "2"],
    ["007", "250.00", "1"],
    ["NA", "250.0", "12"],
    ["NA", "1E5", "1"],
    ["7", "NA", "3"],
    ["007", "Caféine, 5%", "4"],
]
WIDE = [
    ["site", "oak", "élan", "007"],
    ["a", "1", "0", "3"],
    ["007", "0", "0", "0"],
    ["c", "4", "12", "0"],
]
TEXTS = [["id", "text"], ["a", 'Cats, "café"; cats'], ["b", ""], ["c", "Dogs\nchase\n\ncats"]]
TABLES = {
    "long": (
        LONG,
        {"row_column": "patient", "item_column": "drug", "count_column": "count"},
        {
            ("007", "Caféine, 5%"): 6,
            ("007", "250.00"): 1,
            ("NA", "250.0"): 12,
            ("NA", "1E5"): 1,
            ("7", "NA"): 3,
        },
    ),
    "wide": (WIDE, {}, {("a", "oak"): 1, ("a", "007"): 3, ("c", "oak"): 4, ("c", "élan"): 12}),
    "texts": (
        TEXTS,
        {"text_column": "text"},
        {("a", "cats"): 2, ("a", "café"): 1, ("c", "dogs"): 1, ("c", "chase"): 1, ("c", "cats"): 1},
    ),
}


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def blank(rows):
    return [""] * len(rows[0])


SPELLINGS = {
    "plain": as_csv,
    **{
        name: lambda rows, mark=mark: as_csv(rows, delimiter=mark)
        for name, mark in [("semicolons", ";"), ("tabs", "\t"), ("bars", "|")]
    },
    **{
        name: lambda rows, name=name: as_csv(rows).encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-32", "latin-1")
    },
    "crlf": lambda rows: as_csv(rows, lineterminator="\r\n"),
    "cr": lambda rows: as_csv(rows).replace("\n", "\r"),
    "no last line end": lambda rows: as_csv(rows).rstrip("\n"),
    "all quoted": lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL),
    "spaces": lambda rows: as_csv(rows, delimiter="|", quoting=csv.QUOTE_ALL).replace("|", ", "),
    "decomposed": lambda rows: unicodedata.normalize("NFD", as_csv(rows)),
    "title": lambda rows: "Export, 2024\n\n" + as_csv(rows, delimiter=";"),
    "padded title": lambda rows: as_csv([["Export", *blank(rows)[1:]], blank(rows), *rows]),
    "declared": lambda rows: "sep=;\n" + as_csv(rows, delimiter=";"),
    "blank lines": lambda rows: as_csv(
        [[], *rows[:2], [], [" "], blank(rows), *rows[2:], blank(rows)]
    ),
    "last separator": lambda rows: as_csv([[*row, ""] for row in rows]),
    "offset": lambda rows: as_csv([["", *row] for row in rows]),
    "reversed": lambda rows: as_csv([row[::-1] for row in rows]),
    "header case": lambda rows: as_csv([[f"{rows[0][0].upper()} ", *rows[0][1:]], *rows[1:]]),
    "two files joined": lambda rows: as_csv([*rows[:2], rows[0], *rows[2:]]),
    "gzip": lambda rows: gzip.compress(as_csv(rows).encode("utf-16")),
    "bzip2": lambda rows: bz2.compress(as_csv(rows).encode()),
}


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_counts(tmp_path, kind, spelling):
    rows, options, expected = TABLES[kind]
    counts, notes = read_noting(saved(tmp_path / "t.CSV", SPELLINGS[spelling](rows)), **options)
    assert cells(counts) == expected
    assert list(counts.row_names) == list(dict.fromkeys(row[0] for row in rows[1:]))
    assert bool(notes) == (spelling in ("latin-1", "title", "padded title", "declared"))


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("ending", ["xlsx", "parquet", "jsonl", "json", "frame", "dat"])
def test_every_container_gives_the_same_counts(tmp_path, kind, ending):
    rows, options, expected = TABLES[kind]
    frame, path = pd.DataFrame(rows[1:], columns=rows[0]), tmp_path / f"t.{ending}"
    if ending == "xlsx":
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="About", index=False)
            frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    elif ending == "parquet":
        frame.set_index(rows[0][0]).to_parquet(path)
    elif ending.startswith("json"):
        frame.to_json(path, orient="records", lines=ending == "jsonl", indent=int(ending == "json"))
    else:
        saved(path, as_csv(rows, delimiter="\t"))
    assert cells(read(frame if ending == "frame" else path, **options)) == expected


def test_the_layout_is_recognised_by_its_names(tmp_path):
    for rows, _, expected in TABLES.values():
        assert cells(read(saved(tmp_path / "t.csv", as_csv(rows)))) == expected


def test_a_frame_of_numbers_may_be_long_or_have_identifiers():
    assert cells(read(pd.DataFrame({"p": [7, 7], "item": [1, 2], "count": [3, 4]}))) == {
        (7, "1"): 3,
        (7, "2"): 4,
    }
    assert cells(read(pd.DataFrame({"patient_id": [7, 8], "x": [1, 0]}))) == {(7, "x"): 1}


def test_a_workbooks_codes_keep_their_formats(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    for row in (["patient", "code"], [7, 250], [12.0, 250.5]):
        book.active.append(row)
    book.active["A2"].number_format, book.active["B2"].number_format = "000", "0.00"
    book.save(tmp_path / "t.xlsx")
    counts = read(tmp_path / "t.xlsx", row_column="patient", item_column="code")
    assert cells(counts) == {("007", "250.00"): 1, ("12", "250.5"): 1}


def test_json_keeps_codes_and_takes_tokens(tmp_path):
    path = saved(tmp_path / "t.jsonl", '{"p": 1, "code": 250.00}\n{"p": 1, "code": 1.000}\n')
    assert list(read(path, row_column="p", item_column="code").feature_names) == ["1.000", "250.00"]
    assert read(path, row_column="p", item_column="code", count_column="code").matrix.sum() == 251
    path = saved(tmp_path / "t.jsonl", json.dumps({"tokens": ["The", "a b", "The"]}))
    assert cells(read(path)) == {(0, "The"): 2, (0, "a b"): 1}


def test_spellings_are_merged_and_the_user_is_told(tmp_path):
    path = saved(
        tmp_path / "t.csv", "p,drug\n1,ASPIRIN\n1,Aspirin \n2,Aspirin\n2,Aspirin\n3,\n,Senna\n"
    )
    counts, notes = read_noting(path, row_column="p", item_column="drug")
    assert cells(counts) == {("1", "Aspirin"): 2, ("2", "Aspirin"): 2}
    assert list(counts.row_names) == ["1", "2", "3"]
    assert "4 spellings of 'drug' are merged into 2" in notes
    assert "'p' is empty on 1 line" in notes and "'drug' is empty on 1 line" in notes
    apart = read_noting(path, row_column="p", item_column="drug", merge_spellings=False)[0]
    assert apart.shape == (3, 4)


def test_labels_and_metadata_follow_their_rows(tmp_path):
    path = saved(tmp_path / "t.csv", "p,drug,ward,age\nb,x,,70\na,x,East,8\nb,y,West,70\nc,y,,1\n")
    counts = read(
        path, row_column="p", item_column="drug", label_column="ward", metadata_columns="age"
    )
    assert list(counts.labels) == ["West", "East", None]
    assert counts.metadata.age.to_dict() == {"b": "70", "a": "8", "c": "1"}


@pytest.mark.parametrize(
    ("cell", "thousands", "value"),
    [
        *[
            ("12.0", None, 12),
            ("12,0", None, 12),
            ("1.2e3", None, 1200),
            ("1\u00a0200", None, 1200),
        ],
        *[
            ("1,200", ",", 1200),
            ("1.200", ".", 1200),
            ("2.000", ",", 2),
            ("1,234,567", None, 1234567),
        ],
        *[("1.200,00", None, 1200), ("\uff11\uff12", None, 12), ("TRUE", None, 1)],
    ],
)
def test_spellings_of_a_count(tmp_path, cell, thousands, value):
    path = saved(tmp_path / "t.csv", f"p;item;count\na;x;{cell}\n")
    assert cells(read(path, thousands=thousands)) == {("a", "x"): value}


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ('"x","y"\n"a",1,2\n"b",0,3\n', {}, {("a", "x"): 1, ("a", "y"): 2, ("b", "y"): 3}),
        (",x,y\n0,1,2\n1,0,3\n", {}, {("0", "x"): 1, ("0", "y"): 2, ("1", "y"): 3}),
        ("x,patient_id\n5,71\n5,72\n", {}, {("71", "x"): 5, ("72", "x"): 5}),
        ("1 2\n1 0\n", {"header": False}, {(0, 0): 1, (0, 1): 2, (1, 0): 1}),
        (
            "gene,a,b\nx,1,2\ny,0,3\n",
            {"transpose": True},
            {("a", "x"): 1, ("b", "x"): 2, ("b", "y"): 3},
        ),
        (
            "s,x,y,Total\na,1,2,3\nb,,3,3\nTotal,1,5,6\n",
            {},
            {("a", "x"): 1, ("a", "y"): 2, ("b", "y"): 3},
        ),
        ("s,x,note\na,1,hm\nb,1,ok\n", {"row_column": "s"}, {("a", "x"): 1, ("b", "x"): 1}),
        (
            'id\ttext\na\t"Cats" purr\nb\t"dogs\n',
            {},
            {("a", "cats"): 1, ("a", "purr"): 1, ("b", "dogs"): 1},
        ),
        (
            "text\ncats, dogs\npurr\n",
            {"text_column": "text"},
            {(0, "cats"): 1, (0, "dogs"): 1, (1, "purr"): 1},
        ),
        ("p,item,count\na,x,5\n", {"count_column": False}, {("a", "x"): 1}),
    ],
)
def test_other_shapes_of_table(tmp_path, text, options, expected):
    assert cells(read_noting(saved(tmp_path / "t.csv", text), **options)[0]) == expected


ITEMS = {"row_column": "p", "item_column": "i"}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("p,i\n1,a\n", {"row_column": "p", "item_column": "drug"}, "no column 'drug'.* 'p', 'i'"),
        ("p,i,i\n1,a,b\n", ITEMS, "2 columns named 'i'"),
        ('p,i\n1,"a\nb"\n\n2,x,y\n3,c\n4,c\n', ITEMS, "line 5: it has 3 fields"),
        ("p,i,z\n1,a,1\n2,b,1\n3,Asp", ITEMS, "line 4: .*truncated"),
        ('p,i\n1,a\n2,"b\n3,c\n', ITEMS, "line 3: .*quoting=False"),
        ("p,item,count\n1,a,1\n2,b,0.37\n", {}, "line 3, column 'count': '0.37'.*normalised"),
        ("p,item,count\n1,a,-1\n", {}, "line 2.*negative"),
        ("p,item,count\n1,a,\n", {}, "line 2.*missing"),
        ("p,item,count\n1,a,1e99\n", {}, "line 2.*limit"),
        ('p,item,count\n1,a,"1,200"\n', {}, "line 2.*thousands="),
        ("s,x,y\na,1,2\nb,n/a,2\nc,1,2\n", {}, "line 3, column 'x': 'n/a'"),
        ("p,i,y\n1,a,u\n1,b,v\n", ITEMS | {"label_column": "y"}, "line 3: row '1' has two labels"),
        ("a,1,0\nb,2,2\n", {}, "header=True or header=False"),
        ("patient,x\n71,1\n72,1\n73,0\n", {}, "row_column='patient' or row_column=False"),
        ("who,what\n1,5\n1,7\n2,5\n", {}, "long table or one of counts"),
        ("who,what\n1,a\n1,a\n", {}, "item_column="),
        ("a;b,c\n1;2,3\n1;2,3\n", {}, "separator="),
        ("p,i\n", ITEMS, "no rows"),
        ("p,i\n1,a\n", ITEMS | {"sheet": "a"}, "sheet= does not apply"),
        (b"p,i\n1,a\n2,\x81\n", ITEMS | {"encoding": "utf-8"}, "another encoding="),
        (gzip.compress(b"p,i\n" + b"1,a\n" * 9, mtime=0)[:-5], ITEMS, "truncated"),
    ],
)
def test_faults_and_ambiguities_are_named(tmp_path, text, options, message):
    with pytest.raises(ValueError, match=rf"{message}") as caught:
        read_noting(saved(tmp_path / "table.csv", text), **options)
    assert "table.csv" in str(caught.value)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(25))
def test_random_long_tables_round_trip(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 90)
    rng = np.random.default_rng(seed)
    letters = list("ab07.é中,;\t|\"'\n= ")
    names = [f"x{''.join(rng.choice(letters, 4))}x" for _ in range(20)]
    lines = [
        (*rng.choice(names, 2).tolist(), int(rng.integers(1, 999)))
        for _ in range(rng.integers(1, 700))
    ]
    text = as_csv([("p", "i", "c"), *lines], delimiter=rng.choice(list(",;\t|")))
    expected = pd.DataFrame(lines).groupby([0, 1])[2].sum().to_dict()
    path = saved(tmp_path / "t.csv", text.encode(rng.choice(["utf-8", "utf-16"])))
    assert cells(read(path, **ITEMS, count_column="c")) == expected


@pytest.mark.parametrize("ending", ["jsonl", "json", "jsonl.gz"])
def test_a_key_that_first_appears_late_is_counted(tmp_path, ending):
    records = [{"id": f"r{at}", "cat": 1, "dog": at % 3} for at in range(5000)]
    records[-1]["owl"] = 7
    text = json.dumps(records) if ending == "json" else "\n".join(map(json.dumps, records))
    contents = text.encode("utf-8-sig")
    path = saved(tmp_path / f"t.{ending}", gzip.compress(contents) if "gz" in ending else contents)
    counts, _ = read_noting(path)
    assert list(counts.feature_names) == ["cat", "dog", "owl"]
    assert counts.matrix.sum(axis=0).tolist() == [5000, 4999, 7]
    assert counts.matrix[4999, 2] == 7


def test_a_table_can_be_read_as_its_cells(tmp_path):
    path = saved(tmp_path / "t.csv", 'id;dose\n007;1.5\n;\n"NA";NA\n')
    frame = read_noting(path, reader=read_frame)[0].fillna("missing")
    assert frame.to_dict("list") == {"id": ["007", "", "NA"], "dose": ["1.5", "", "missing"]}
    with pytest.raises(ValueError, match="not a table"):
        read_frame(saved(tmp_path / "t.svm", "1 1:2\n"))


def test_a_surveys_answers_and_covariates(data_folder):
    counts, notes = read_noting(data_folder / "gadarian" / "responses.csv")
    assert len(counts) == 341 and list(counts.metadata) == ["treatment", "pid_rep"]
    assert "'response'" in notes and "% of the tokens" in notes


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(
    st.lists(st.lists(st.text('aé,;"\n', max_size=4), max_size=4), min_size=1, max_size=8),
    st.sampled_from(",;"),
    st.integers(1, 30),
)
def test_ragged_records_and_their_lines_survive_any_cut(rows, mark, size):
    file, dialect = io.StringIO(as_csv(rows, delimiter=mark)), delimited.Dialect(mark, True)
    chunks = dialect.text_chunks("t.csv", file, lambda: file.read(size))
    found = [(line, list(row)) for chunk in chunks for line, row in dialect.records(*chunk)]
    lines = [1 + as_csv(rows[:at], delimiter=mark).count("\n") for at in range(len(rows))]
    assert found == list(zip(lines, rows, strict=True))
