"""The report's view by group and over time."""

import re

import numpy as np
import pandas as pd
import pytest

from dpfm import DPFM, read
from dpfm._evaluate.prediction import Predictor
from dpfm._tools.show import comparisons
from tests.show.conftest import HOSTILE
from tests.show.test_report import arrives, browser, visit  # noqa: F401
from tests.test_findings import twelve  # noqa: F401

pytestmark = pytest.mark.slow
pytest.importorskip("formulaic")


@pytest.fixture
def covariates(corpus):
    groups = np.where(np.arange(400) < 9, "a rare disease", corpus.labels)
    dates = pd.date_range("2021-01-01", periods=400).astype(str)
    columns = {HOSTILE[1]: groups, "date": dates, "record": 7_000_000 + np.arange(400)}
    return pd.DataFrame(
        columns | {"notes": [f"secret {at}" for at in range(400)]}, corpus.row_names
    )


def test_it_says_nothing_of_single_rows(named, corpus, covariates, tmp_path):
    with pytest.warns(UserWarning, match="cannot compare by 'record', 'notes'"):
        named.report(tmp_path / "page.html", corpus, covariates=covariates)
    page = (tmp_path / "page.html").read_text()
    assert "2021-01-05" in page
    for private in ("a rare disease", "secret", "2021-01-01", "70000", "patient-"):
        assert private not in page
    with pytest.raises(ValueError, match="cannot compare by 'notes'"):
        named.report(tmp_path / "page.html", corpus, by="notes", covariates=covariates)


def test_clicking_through(visit, named, corpus, covariates):  # noqa: F811
    page = visit(named, corpus, by=[HOSTILE[1], "date"], covariates=covariates)
    page.set_viewport_size({"width": 360, "height": 768})
    page.click("#tabs >> text=Compare")
    arrives(page, f"Topics by {HOSTILE[1]}")
    assert page.locator(".cards > .panel").first.locator(".whisker").count() == 3
    page.click(".choices >> text=date")
    arrives(page, "Topics by date")
    page.click(".choices a[href='#/compare/1/1']")
    arrives(page, "Meta-topics by date")
    assert page.locator("polygon").count() == named.layers_[1].active.sum()
    page.click(".cards a >> nth=0")
    page.locator("h3", has_text="Share by date").wait_for()


def test_a_number_with_few_values_is_shown_as_groups(named, corpus, tmp_path):
    doses = pd.DataFrame({"dose": ["10", "0.5", "2", "2"] * 100}, corpus.row_names)
    named.report(tmp_path / "page.html", corpus, covariates=doses)
    assert '"labels":["0.5","2","10"]' in (tmp_path / "page.html").read_text()


def test_a_peak_is_named_only_where_the_means_have_one(visit, twelve):  # noqa: F811
    X, years, topic = twelve.event()
    known = years.assign(sham=np.random.default_rng(0).normal(size=len(years)))
    page = visit(twelve.model, X, by=["year", "sham"], covariates=known)
    page.click("#tabs >> text=Compare")
    arrives(page, "Topics by year")
    first = page.locator(".cards > .panel").first
    assert first.locator("strong").inner_text() == f"Topic {topic}"
    assert re.search("Highest at about 200[1-8]", first.inner_text())
    assert first.locator(".along span").all_inner_texts() == ["1791", "2018"]
    assert first.locator("line").count() > 30
    page.click(".choices >> text=sham")
    arrives(page, "Topics by sham")
    assert "Highest at" not in page.locator(".cards").inner_text()


def test_a_group_that_is_one_cluster_has_no_interval(visit, named, corpus):  # noqa: F811
    site = np.arange(400) % 8
    known = pd.DataFrame({"site": site, "pilot": site == 0}, corpus.row_names)
    page = visit(named, corpus, by="pilot", covariates=known, cluster="site")
    page.click("#tabs >> text=Compare")
    page.get_by_text("a single cluster decides").wait_for()
    assert page.locator(".cards > .panel").first.locator(".whisker").count() == 1


@pytest.mark.filterwarnings("ignore:The fit")
def test_the_passages_of_a_text_count_as_one_row_toward_the_floor():
    rng = np.random.default_rng(0)
    stems = ["heart", "lung"] * 12 + ["mood"]
    texts = [" ".join(rng.choice([stem + end for end in "abcdefgh"], 400)) for stem in stems]
    table = pd.DataFrame({"text": texts, "ward": ["north"] * 12 + ["south"] * 12 + ["locked"]})
    counts = read(table.assign(day=np.arange(25) + 0.5), passages=30)
    posterior = DPFM(2, max_iter=20).fit(counts)._posterior
    wards, days = comparisons.summarise(
        Predictor(posterior, 1, 1), counts, ["ward", "day"], None, None
    )
    assert (wards["labels"], wards["hidden"]) == (["north", "south"], 1)
    assert len(days["periods"]) == 2
