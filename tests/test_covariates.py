"""How covariates meet the rows: joins, types and formulas."""

import csv
import json
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dpfm
from dpfm._rows.column_types import typed
from dpfm._rows.joining import lines_for_rows
from dpfm._rows.labels import given_labels
from dpfm._tools.cli import main
from dpfm._tools.effects import design
from tests.corpora import SHORT_FITS

pytest.importorskip("formulaic")
pytestmark = SHORT_FITS

N = 90
THEMES = np.array([["tax", "budget", "deficit", "bank"], ["nurse", "clinic", "ward", "vaccine"]])


@pytest.fixture(scope="module")
def study():
    """The arm has a large effect, and nothing else has any."""
    rng = np.random.default_rng(0)
    arm = rng.permutation(N) % 2
    themes = rng.random((N, 20)) < rng.beta(0.4 + 2 * arm, 2.4 - 2 * arm)[:, None]
    table = pd.DataFrame(
        {
            "PMID": 31_000_000 + 7 * rng.permutation(N),
            "arm": np.array(["control", "treated"])[arm],
            "site": rng.permutation(list("abc") * (N // 3)),
            "dose": (10 + rng.permutation(N) % 15) / 10,
            "day": rng.permutation(N) * 3,
            "text": [
                " ".join(own) for own in THEMES[themes.astype(int), rng.integers(4, size=(N, 20))]
            ],
        }
    )
    X = dpfm.read(list(table.text))
    model = dpfm.DPFM(2, max_iter=40, likelihood="poisson", merge_duplicates=False, n_jobs=1)
    return SimpleNamespace(table=table, X=X, model=model.set_params(random_state=0).fit(X))


def assert_same(found, wanted):
    assert list(found.term) == list(wanted.term)
    assert_allclose(found[["estimate", "std_error"]], wanted[["estimate", "std_error"]], rtol=1e-6)


@pytest.fixture
def command(study, tmp_path, monkeypatch):
    """`dpfm effects`, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    study.model.save("model.dpfm")

    def run(source, formula, *flags):
        assert not main(
            ["effects", "model.dpfm", source, "--formula", formula, *flags, "-o", "out.json"]
        )
        return pd.DataFrame(json.loads((tmp_path / "out.json").read_text()))

    return run


SAVED_KEYS = {
    "plain": lambda own: own,
    "another case": lambda own: own.rename(columns={"PMID": "pmid "}),
    "another title": lambda own: own.rename(columns={"PMID": "paper"}).iloc[:, ::-1],
    "with a point": lambda own: own.astype({"PMID": float}),
    "R's row numbers": lambda own: own.set_axis(range(1, N + 1)).reset_index(names=""),
    "pandas's row numbers": lambda own: own.reset_index(names="Unnamed: 0"),
    "more lines": lambda own: pd.concat([own, own[:2].assign(PMID=[1, 2])]),
}


@pytest.mark.slow
@pytest.mark.parametrize("saved", SAVED_KEYS)
@pytest.mark.parametrize("has_index", [False, True])
def test_any_key_that_both_files_have_decides(study, command, saved, has_index):
    study.table[["PMID", "text"]].to_csv("texts.csv", index=has_index)
    SAVED_KEYS[saved](study.table.sort_values("day")[["PMID", "arm"]]).to_csv("c.csv", index=False)
    found = command("texts.csv", "arm", "--covariates", "c.csv")
    assert_same(found, study.model.effects(study.X, "arm", study.table))


def frame(index=None, name=None, **columns):
    return pd.DataFrame(columns, None if index is None else pd.Index(index, name=name))


@pytest.mark.filterwarnings("ignore:.*matched by their order")
@pytest.mark.parametrize(
    ("rows", "given", "expected"),
    [
        (frame([10, 30, 20]), frame([20, 10, 30], a=0), [1, 2, 0]),
        (frame([1, 2, 3]), frame([3, 1, 2], a=0), [1, 2, 0]),
        (frame(range(3)), frame([2, 0, 1], a=0), [0, 1, 2]),
        (frame(["3", "1", "2"], "id"), frame(X=["1", "2", "3"], a=0), [0, 1, 2]),
        (frame(["1", "2", "3"], "id"), frame(a=0, rank=[3, 1, 2]), "by 'rank', nor in order"),
        (frame(no=[1, 2, 3]), frame(doc=[3, 1, 2], a=0), "by 'doc', nor in order"),
        (frame(**{"case no": [1, 2, 3]}), frame(a=0, Case_No=[3, 1, 2]), [1, 2, 0]),
        (frame(["r1", "r2"]), frame(key=["R2 ", "R1"], a=0), [1, 0]),
        (frame(["aB", "Ab"], "id"), frame(id=["Ab", "aB"]), [1, 0]),
        (frame(author=list("aab")), frame(Author=list("ba"), party=0), [1, 1, 0]),
        (frame(p=list("aab"), v=[1, 2, 1]), frame(p=list("baa"), v=[1, 2, 1]), [2, 1, 0]),
        (frame(["a", "b"], "id"), frame(id=["b", "", "", "a"]), [3, 0]),
        (frame(["a", "b"], "id"), frame(id=["x", "y"]), "no line for 2 rows"),
        (frame(doi=list("abc")), frame(doi=list("cbx")), "no line for 1 row"),
        (frame([10, 30, 20]), frame([20, 10, 40], a=0), "no line for 1 row"),
        (frame(p=list("aab")), frame(p=list("baa")), "by 'p', nor in order"),
        (frame(k=[1001, 1002]), frame(k=["1,002", "1,001"]), "by 'k', nor in order"),
        (frame(k=[1001, 1002]), frame(k=["1E+03", "1E+03"]), "by 'k', nor in order"),
        (frame([2, 0, 1]), frame([1, 0, 2], a=0), "by the index, nor in order"),
        (frame([2, 0, 1]), frame(a=[0, 0, 0]), "by the index, nor in order"),
        (frame([2, 0, 1]), frame([2, 0, 1], a=0), [0, 1, 2]),
        # AnnData names its rows by numbers as text.
        (frame(list("201")), frame(list("012"), a=0), [2, 0, 1]),
        (frame(list("012")), frame(list("201"), a=0), [1, 2, 0]),
        (frame(list("20")), frame(list("012"), a=0), [2, 0]),
        (frame(list("201")), frame(a=[0, 0, 0]), "by the index, nor in order"),
        (frame(list("201")), frame(**{"": list("012")}, a=0), "by the index, nor in order"),
        (frame(list("201")), frame(**{"": list("201")}, a=0), [0, 1, 2]),
        (frame(k=list("ab"), m=list("uv")), frame(k=list("ab"), m=list("vu")), "two keys"),
    ],
)
def test_what_counts_as_a_key(rows, given, expected):
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            lines_for_rows(rows, given, "covariates")
    else:
        assert list(lines_for_rows(rows, given, "covariates")) == expected


def test_a_rank_that_the_formula_uses_is_no_key(study):
    X = dpfm.Counts(study.X.matrix, study.X.feature_names, pd.RangeIndex(1, N + 1, name="id"))
    given = pd.DataFrame({"turn": study.table.day // 3 + 1})
    with pytest.warns(UserWarning, match="matched by their order"):
        found = study.model.effects(X, "turn", given)
    assert_same(found, study.model.effects(study.X, "turn", given))


def test_a_series_is_joined_as_a_table_is(study):
    table = study.table.set_index("PMID")
    X, shuffled = dpfm.read(table, like=study.model, row_column="PMID"), table.sort_values("day")
    assert_array_equal(given_labels(X, shuffled.arm), table.arm)
    assert_array_equal(given_labels(X, shuffled[["arm"]]), table[["arm"]])
    assert_array_equal(dpfm.read(table.text, labels=shuffled.arm).labels, table.arm)
    found = study.model.effects(X, "arm", cluster=shuffled.day // 9)
    assert_same(found, study.model.effects(X, "arm", cluster=table.day.to_numpy() // 9))
    found, wanted = (study.model.expected_shares(X, by) for by in (shuffled.arm, "arm"))
    pd.testing.assert_frame_equal(found, wanted)
    # As cross-validation slices them: the index is not the ids, though many of its numbers are.
    X = dpfm.Counts(np.ones((3, 1)), row_names=pd.Index([2, 3, 4], name="id"))
    assert list(given_labels(X, pd.Series(list("abc"), [1, 2, 3]))) == list("abc")


def column(*cells):
    return pd.Series(cells, dtype=object, name="c")


@pytest.mark.parametrize(
    ("cells", "thousands", "expected"),
    [
        (["1,5", "2", "-0,25"], None, [1.5, 2, -0.25]),
        (["1,200", "3,400.5", "1,000,000"], None, [1200, 3400.5, 1e6]),
        (["1.200,5", "1\u202f300", "1'400"], None, [1200.5, 1300, 1400]),
        (["1.200", "950"], None, [1.2, 950]),
        (["1.200", "950"], ".", [1200, 950]),
        (["1,200", "950"], ",", [1200, 950]),
        (["0,125", "1,200"], "either", [0.125, 1.2]),
        (["$1,200.00", "\u22123", "$ 5", "1E-2", ".5"], None, [1200, -3, 5, 0.01, 0.5]),
        (["5 %", "7,5%", "0"], None, [5, 7.5, 0]),
        ([1.125, "#N/A", "2.000", 1e-7, 3.0], ".", [1.125, np.nan, 2000, 1e-7, 3]),
        ([1.125, "2,5"], "either", [1.125, 2.5]),
        (
            ["PT1.5H", "P0,5D", "P1W", "-PT90M", "P1DT36S"],
            None,
            [1 / 16, 0.5, 7, -1 / 16, 1 + 1 / 2400],
        ),
        (
            ["-1 days +18:00:00", "-6:00:00", "36:00:00", "1.5h 0m"],
            None,
            [-0.25, -0.25, 1.5, 1 / 16],
        ),
        (["1", "NA", "#DIV/0!", ".", None, Decimal("2.5")], None, [1, *[np.nan] * 4, 2.5]),
        (["1 days 12:00:00", "6:00:00", "PT12H", "2 days"], None, [1.5, 0.25, 0.5, 2]),
        (["90 mins", "1h 30m", "P2D", "1 day, 12 hours"], None, [0.0625, 0.0625, 2, 1.5]),
        (["1,5", "#NV", "#WERT!"], None, [1.5, np.nan, np.nan]),
    ],
)
def test_numbers_and_durations(cells, thousands, expected):
    assert_allclose(typed(column(*cells), thousands), expected)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%Y"),
        *("%d-%m-%Y", "%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%d%b%Y", "%m/%d/%Y %I:%M %p"),
        *("%a %b %d %H:%M:%S +0000 %Y", "%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%dT%H:%M:%SZ"),
    ],
)
def test_dates(form):
    dates = pd.to_datetime(["2021-05-02", "2021-01-13", "2020-12-01"])
    assert list(typed(column(*dates.strftime(form), "")).dropna()) == list(dates)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["3/14/52", "7/20/69", "11/19/89"], ["1952-03-14", "1969-07-20", "1989-11-19"]),
        (["14-Mar-98", "2-Jul-05"], ["1998-03-14", "2005-07-02"]),
        (["Sept. 3rd, 2020", "May 1st 2021 at 5:30 pm"], ["2020-09-03", "2021-05-01 17:30"]),
        (["2021-01-13", "2021-01-13T01:00:00.5+02:00"], ["2021-01-13", "2021-01-12 23:00:00.5"]),
        (["1/13/2021 12:10 AM", "1/2/2021 12:10 PM"], ["2021-01-13 00:10", "2021-01-02 12:10"]),
        (["2021-03", "2020-11"], ["2021-03-01", "2020-11-01"]),
    ],
)
def test_the_parts_of_a_date(cells, expected):
    assert list(typed(column(*cells))) == list(map(pd.Timestamp, expected))


def test_typed_times():
    days = pd.to_timedelta([0, 36], "h")
    assert list(typed(pd.Series(days))) == list(typed(column(*days))) == [0, 1.5]
    dates = pd.Timestamp("2020-01-01") + days.floor("D")
    assert list(typed(pd.Series(dates.date, dtype=pd.ArrowDtype(pa.date32())))) == list(dates)


def test_a_curve_over_centuries(study):
    given = pd.DataFrame({"t": [f"{1500 + 2 * day}-03-01" for day in study.table.day]})
    ends = study.model.expected_shares(study.X, "t", given).t.agg(["min", "max"])
    assert [own.year for own in ends] == [1500, 2034]


@pytest.mark.parametrize(
    ("cells", "thousands", "message"),
    [
        (["1,200", "950"], None, "'1,200', which may be a decimal.*thousands="),
        (["1.200", "950"], "either", "'1.200', which may be a decimal"),
        (["1.5", "2.5", "3,5"], None, "'3,5', which is not a number"),
        (["1.5", "3,5"], None, "'3,5', which is not a number"),
        (["1", "2", "<5"], None, r"'<5', which is not a number.*C\(\)"),
        (["1", "1", "1", "unknown"], None, "'unknown', which is not a number"),
        (["01/02/2021", "03/04/2021"], None, "'01/02/2021', in which the day is unclear"),
        (["13/02/2021", "03/14/2021"], None, "'03/14/2021', in which the day"),
        (["2021-02-03", "2021-02-30"], None, "'2021-02-30', which is not a date"),
        (["5. März 2021", "6. Mai 2021"], None, "'5. März 2021', which is not a date"),
        (["Jan-21", "Feb-21"], None, "'Jan-21', which is not a date"),
        (["Jan 13-15, 2021", "Mar 3, 2020"], None, "'Jan 13-15, 2021', which is not a date"),
        (["Jan 13-15", "Mar 3-15"], None, "'Jan 13-15', which is not a date"),
        (["3 Mar 2020", "13-15 Jan 2021"], None, "'13-15 Jan 2021', which is not a date"),
        (["2021 Jan 3", "2021 Feb"], None, "'2021 Feb', in which the day is not written as"),
        (["2021-01-03 10:00 EST"] * 2, None, "EST', which is not a date"),
        # Excel makes a date of each cell that it can read month first, and leaves the others.
        ([pd.Timestamp("2021-05-01"), "13/01/2021"], None, "'13/01/2021', in which the day"),
        (["12-01-13", "11-02-14"], None, "'12-01-13', in which the day is unclear"),
        (["1/13/01", "1/14/50", "1/15/25"], None, "'1/14/50', in which the year is unclear"),
        (["7%", 0.05], None, "'7%' beside '0.05', which may be on another scale"),
        (["$5", "€7", "3"], None, r"'\$5' beside '€7'"),
        (["PT1H", "PT2H", "P1M"], None, "'P1M', which is not a duration"),
        (["1:30", "2:15"], None, "'1:30', which is not a duration"),
    ],
)
def test_amounts_never_become_groups(cells, thousands, message):
    with pytest.raises(ValueError, match=message):
        typed(column(*cells), thousands)


def test_spellings_of_a_group_are_one():
    cells = ["New York", "new  york ", "New York", "Cafe\u0301", "CAFÉ", "Café", "1.0", "1", "1"]
    found = typed(column(*cells, "NA", "None", "May", "#N/A", ""))
    assert found.value_counts(sort=False).to_dict() == {
        "1": 3,
        "CAFÉ": 3,
        "May": 1,
        "NA": 1,
        "New York": 3,
        "None": 1,
    }


def test_spellings_of_a_category_are_one_and_keep_its_order():
    kind = pd.CategoricalDtype(["low", "#N/A", "high", "High "], ordered=True)
    found = typed(pd.Series(["high", "High ", "high", "low", "#N/A"], dtype=kind))
    assert found.dtype == pd.CategoricalDtype(["low", "high"], ordered=True)
    assert list(found.cat.codes) == [1, 1, 1, 0, -1]


def test_a_table_as_r_or_a_german_excel_writes_it(study, command):
    table = study.table.assign(arm=study.table.arm.mask(study.table.day < 20))
    with pytest.warns(UserWarning, match="7 without 'arm'"):
        wanted = study.model.effects(study.X, "arm + dose", table)
    text = table.to_csv(quoting=csv.QUOTE_NONNUMERIC, na_rep="NA").replace('"NA"', "NA")
    with open("r.csv", "w") as file:
        file.write(text)
    table.to_csv("de.csv", sep=";", decimal=",", na_rep="#N/A", index=False)
    table.to_excel("t.xlsx", na_rep="#N/A", index=False)
    for name in ("r.csv", "de.csv", "t.xlsx"):
        assert_same(command(name, "arm + dose"), wanted)
        assert_same(command("r.csv", "arm + dose", "--covariates", name), wanted)


def test_a_workbooks_numbers_in_text_may_have_points_between_thousands(study, command):
    table = study.table.assign(day=study.table.day + 1000)
    table.assign(day=[f"{own / 1000:.3f}" for own in table.day]).to_excel("t.xlsx", index=False)
    assert main(["effects", "model.dpfm", "t.xlsx", "--formula", "day"]) == 2
    found = command("t.xlsx", "day", "--thousands", ".")
    assert_same(found, study.model.effects(study.X, "day", table))


@pytest.mark.parametrize("levels", [["c", "a", "b"], [1, 2, 3]])
@pytest.mark.parametrize("way", ["frame", "labels", "parquet", "shards", "h5ad"])
def test_a_category_keeps_its_type_and_order(study, tmp_path, levels, way):
    codes = pd.factorize(study.table.site)[0]
    table = study.table[["text"]].assign(site=pd.Categorical.from_codes(codes, levels, True))
    X = dpfm.read(table, like=study.model, label_column="site" if way == "labels" else None)
    if way == "parquet":
        table.to_parquet(tmp_path / "t.parquet")
        X = dpfm.read(tmp_path / "t.parquet", like=study.model)
    elif way == "shards":
        dpfm.convert(X, X := tmp_path / "shards", shard_size=100)
    elif way == "h5ad":
        anndata = pytest.importorskip("anndata")
        data = anndata.AnnData(X.matrix, X.metadata.rename(index=str))
        data.var_names = X.feature_names
        with anndata.settings.override(allow_write_nullable_strings=True):
            data.write_h5ad(tmp_path / "t.h5ad")
        dpfm.convert(tmp_path / "t.h5ad", X := tmp_path / "shards")
    found = study.model.effects(X, "site")
    assert list(found.term[:2]) == [f"site[T.{own}]" for own in levels[1:]]
    assert_same(found, study.model.effects(study.X, "site", table))


def test_a_formula_sees_all_rows_at_once(study, monkeypatch):
    monkeypatch.setattr(design, "_CHUNK_ROWS", 20)
    found, wanted = (
        study.model.effects(study.X, f"I(day > {own})", study.table)
        for own in ("day.median()", study.table.day.median())
    )
    assert_allclose(found.estimate, wanted.estimate)


@pytest.mark.parametrize("term", ["I(day > day.median())", "I(day / day.max())", "I(day.rank())"])
def test_a_term_that_needs_the_other_rows_is_refused_on_a_grid(study, term):
    with pytest.raises(ValueError, match="depends on other rows"):
        study.model.expected_shares(study.X, "day", study.table, formula=term)


@pytest.mark.parametrize(
    "formula", ["C(site.map({'a': 'north', 'b': 'south'}))", "C(site, levels=['b', 'a'])"]
)
def test_a_group_that_the_formula_makes_missing_is_left_out(study, formula):
    is_kept = study.table.site != "c"
    with pytest.warns(UserWarning, match="30 rows no group"):
        found = study.model.effects(study.X, formula, study.table)
    assert_same(found, study.model.effects(study.X[is_kept], formula, study.table[is_kept]))
    with pytest.warns(UserWarning, match="30 rows no group"):
        shares = study.model.expected_shares(study.X, "site", study.table, formula=formula)
    assert set(shares.site) == {"a", "b"}


@pytest.mark.parametrize(
    ("codes", "terms"),
    [
        (["250.0", "250.1", "250.10"], ["250.1", "250.10"]),
        (["007", "7", "8"], ["7", "8"]),
        (["250", "401", "V45"], ["401", "V45"]),
        (["10", "2", "1"], ["2", "10"]),
    ],
)
def test_wrapped_codes_stay_apart(study, codes, terms):
    found = study.model.effects(study.X, "C(code)", pd.DataFrame({"code": codes * (N // 3)}))
    assert list(found.term[:2]) == [f"C(code)[T.{own}]" for own in terms]


@pytest.mark.parametrize(
    "formula",
    [
        *("C(site, Sum)", "C(site, Treatment('b'))", "C(day.astype(int) // 90)", "C(home.town)"),
        *("np.log(dose.mg) + dose.mg", "C(site.map(lambda own: own.upper()))", "poly(dose.mg, 2)"),
        "C(np.where(day > 99, 'late', 'early')) + I(dose.mg.round())",
    ],
)
def test_a_formulas_own_names_and_dotted_ones(study, formula):
    given = study.table.assign(**{"home.town": study.table.site, "dose.mg": study.table.dose})
    assert study.model.effects(study.X, formula, given).term.nunique() == 2


def test_json_keeps_every_digit(study, command):
    table = study.table.assign(seconds=study.table.day * 1e7)
    table.to_csv("t.csv")
    wanted = study.model.effects(study.X, "seconds", table)
    assert_allclose(command("t.csv", "seconds").std_error, wanted.std_error, rtol=1e-13)
