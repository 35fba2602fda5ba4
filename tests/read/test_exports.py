"""What survey tools, reference managers and web services export."""

import json

import pandas as pd
import pytest

from dpfm import read
from tests.read.helpers import cells, read_noting, saved

NAMES, ASKED = ["StartDate", "ResponseId", "Q2"], ["Start Date", "Response ID", "Which birds?"]
TAGS = [json.dumps({"ImportId": own}) for own in ("startDate", "_recordId", "QID2_TEXT")]
ANSWERS = [["2021-01-04", "R_1", "owls"], ["2021-01-05", "R_2", "wrens"]]


@pytest.mark.parametrize("further", [[ASKED, TAGS], [ASKED], [TAGS]])
@pytest.mark.parametrize("ending", ["csv", "xlsx", "frame"])
def test_a_surveys_further_headers_are_not_respondents(tmp_path, further, ending):
    source = pd.DataFrame(further + ANSWERS, columns=NAMES)
    if ending != "frame":
        write = source.to_csv if ending == "csv" else source.to_excel
        write(source := tmp_path / f"t.{ending}", index=False)
    counts, notes = read_noting(source, text_column="Q2")
    assert cells(counts) == {("R_1", "owls"): 1, ("R_2", "wrens"): 1} and "survey" in notes


@pytest.mark.parametrize(
    ("kind", "record"),
    [
        ("RIS", "TY  - JOUR\nAB  - Owls hunt at night\nER  - \n"),
        ("RIS", "1.\nTI  - Owls hunt at night\nER  - \n"),
        ("BibTeX", "@Article {\n a2020,\n abstract = {Owls hunt at night},\n}\n"),
        ("PubMed", "PMID- 123\nAB  - Owls hunt at night\n"),
        ("PubMed", "1. Birds. 2020.\n\nOwls hunt at night\n\nPMID: 123 [Indexed for MEDLINE]\n"),
        ("BibTeX", "% Saved today\n@article{a2020,\n abstract = {Owls hunt at night},\n}\n"),
        ("EndNote", "%0 Journal Article\n%X Owls hunt at night\n"),
    ],
)
def test_citations_are_not_read_a_line_at_a_time(tmp_path, kind, record):
    with pytest.raises(ValueError, match=f"{kind} records.*CSV"):
        read(saved(tmp_path / "search.txt", "\n".join([record] * 3)))


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("options", [{}, {"text_column": "data"}])
@pytest.mark.parametrize("name", ["t.json", "t.txt"])
def test_nested_objects_are_not_tokens(tmp_path, indent, options, name):
    page = json.dumps({"data": [{"id": "1", "text": "owls"}], "meta": {}}, indent=indent)
    with pytest.raises(ValueError, match=r"nested|not JSON Lines"):
        read_noting(saved(tmp_path / name, f"{page}\n{page}\n"), **options)
