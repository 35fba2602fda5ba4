"""A sheet's typed values and its errors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from dpfm import read
from dpfm._rows.column_types import typed
from dpfm._tools.effects.covariates import gather
from dpfm._tools.read.side_files import read_frame
from tests.read.helpers import cells, read_noting

pytest.importorskip("openpyxl")


def covariate(path, values, thousands=None):
    """The values as a study has them, once they have been through a sheet."""
    pd.DataFrame({"site": "north", "v": values}).to_excel(path, index=False)
    table = gather(np.ones((len(values), 1)), read_frame(path, thousands=thousands))
    return typed(table.v, table.attrs["thousands"])


@pytest.mark.parametrize("thousands", [None, ".", ","])
def test_typed_numbers_have_no_marks(tmp_path, thousands):
    values = covariate(tmp_path / "doses.xlsx", [1.125, 2.375, "#N/A", 4.625], thousands)
    assert_array_equal(values, [1.125, 2.375, np.nan, 4.625])


def test_a_typed_percentage_beside_a_written_one_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"'7%' beside '0\.05'"):
        covariate(tmp_path / "rates.xlsx", [0.05, "7%", 0.09])


@pytest.mark.parametrize("name", ["orders.xlsx", "orders.csv"])
def test_an_error_names_no_item_and_no_row(tmp_path, name):
    lines = [["p", "#REF!", 1], ["q", "aspirin", 2], ["#N/A", "insulin", 3], ["q", "NA", 4]]
    table = pd.DataFrame(lines, columns=["patient", "drug", "count"])
    save = table.to_excel if name.endswith("xlsx") else table.to_csv
    save(tmp_path / name, index=False)
    counts, said = read_noting(tmp_path / name)
    assert cells(counts) == {("q", "aspirin"): 2, ("q", "NA"): 4}
    assert list(counts.row_names) == ["p", "q"]
    assert "'drug' is empty on 1" in said and "'patient' is empty on 1" in said


def test_an_error_is_no_count_of_0(tmp_path):
    table = pd.DataFrame({"id": list("abc"), "oak": [1, "#DIV/0!", 3], "elm": 1})
    table.to_excel(tmp_path / "trees.xlsx", index=False)
    with pytest.raises(ValueError, match="row 3, column 'oak': '#DIV/0!' is not a number"):
        read(tmp_path / "trees.xlsx")
