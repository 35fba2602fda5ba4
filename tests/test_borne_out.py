"""Expected shares state only what the rows bear out."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from dpfm import DPFM
from dpfm._tools.effects.estimates import nearest_shares
from tests.corpora import LONE_ROWS, SHORT_FITS, terms_of_office

pytestmark = [SHORT_FITS, LONE_ROWS]


@pytest.fixture(scope="module")
def model():
    return DPFM(3).fit(terms_of_office())


def years_with_curves(table):
    return table.dropna(subset="estimate").groupby("party", observed=True).year.agg(set).to_dict()


@pytest.mark.parametrize(("term", "cluster"), [(8, None), (1, None), (4, "year")])
def test_a_group_has_a_curve_only_in_years_with_its_rows(model, term, cluster):
    X = terms_of_office(range(1940, 2020), 12, term)
    table = model.expected_shares(X, ["year", "party"], cluster=cluster)
    assert (
        years_with_curves(table)
        == X.metadata.astype({"year": int}).groupby("party").year.agg(set).to_dict()
    )
    assert table.period_mean.isna().equals(table.estimate.isna())


def test_no_share_is_given_for_a_year_that_is_asked_for_but_has_no_rows(model):
    table = model.expected_shares(terms_of_office(), ["year", "party"], at={"year": [1982, 1990]})
    assert years_with_curves(table) == {"red": {1982}, "blue": {1990}}


def test_a_small_group_that_skips_days_by_chance_keeps_its_curve(model):
    X, rng = terms_of_office(), np.random.default_rng(0)
    covariates = {"day": rng.integers(200, size=len(X)), "is_rare": rng.random(len(X)) < 0.05}
    table = model.expected_shares(X, ["day", "is_rare"], pd.DataFrame(covariates))
    assert table.estimate.notna().mean() > 0.9


@pytest.mark.parametrize("by", ["group", ["group", "day"]])
def test_a_groups_shares_add_up_to_1(by):
    pytest.importorskip("formulaic")
    rng, groups = np.random.default_rng(0), np.arange(600) % 3
    shares = rng.dirichlet(np.full(30, 0.1), 600) * (np.arange(30) % 3 == groups[:, None]) + 1e-9
    rates = shares @ rng.dirichlet(np.full(300, 0.2), 30)
    X = rng.multinomial(12, rates / rates.sum(axis=1, keepdims=True))
    covariates = pd.DataFrame({"group": groups, "day": np.arange(600) // 30})
    model = DPFM(30, merge_duplicates=False).fit(X)
    table = model.expected_shares(X, by, covariates)
    assert_allclose(table.groupby(by).estimate.sum(), 1)
    assert ((table.lower <= table.estimate) & (table.estimate <= table.upper)).all()
    fewer = copy.copy(model).drop_topics([0, 1, 2]).expected_shares(X, by, covariates)
    totals = fewer.groupby(by).estimate.sum()
    assert totals.max() < 1 + 1e-9 and totals.mean() < 0.97


def test_the_nearest_shares_lose_equal_amounts():
    values = np.array([[0.7, 0.5, -0.2], [0.2, 0.3, 0.1]])
    assert_allclose(nearest_shares(values, are_whole=False), [[0.6, 0.4, 0], [0.2, 0.3, 0.1]])
