import csv
import io

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from cohortlens.store import sheets

TEXT = ["007", "1e5", "NA", "true", "=1+1", "'quoted", "-4", "@é", 'a,"b"\nc', " padded ", None]
NUMBERS = [0.1 + 0.2, 1e-300, -1e30, 3.0, np.nan, np.inf, *np.sqrt(range(5))]
TABLE = pd.DataFrame(
    {
        "=text": pd.Series(TEXT, dtype="str"),
        "0012": NUMBERS,
        "whole, large": 2**60 + np.arange(len(TEXT)),
        "kept": np.arange(len(TEXT)) % 2 == 0,
        "empty": np.nan,
    }
)


@pytest.fixture(params=[TABLE.size + 1, TABLE.size], ids=["few cells", "many cells"])
def content(request, monkeypatch):
    monkeypatch.setattr(sheets, "_MANY_CELLS", request.param)
    return sheets.to_csv(TABLE.set_axis(TABLE.index[::-1]))


def test_a_table_reads_back_unchanged(content):
    found = sheets.read_csv(content, sheets.column_types(TABLE))
    assert_frame_equal(found, TABLE, check_exact=True)


def test_a_spreadsheet_finds_no_formula(content):
    first = [row[0] for row in csv.reader(io.StringIO(content.decode(), newline=""))]
    assert {"'=text", "'=1+1", "'@é"} <= set(first)
