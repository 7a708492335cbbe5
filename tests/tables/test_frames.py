"""Typed columns mean what their type says, in frames and in Parquet files."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from cohortlens.tables.files import read_table
from cohortlens.tables.frames import as_pandas, from_frame, is_frame
from cohortlens.tables.reading import Reading

ROWS = ["a", "b", "c"]
DAYS = Reading("file", type="number", unit="days")


@pytest.fixture(params=["pandas", "arrow", "parquet"])
def read(request, tmp_path):
    def read(column):
        frame = pd.DataFrame({"id": ROWS, "x": column})
        if request.param == "parquet":
            frame.to_parquet(tmp_path / "t.parquet")
            return read_table(tmp_path / "t.parquet")
        return from_frame(pa.table(frame) if request.param == "arrow" else frame)

    return read


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (np.array([0.1, np.nan, 27.3], np.float32), [0.1, np.nan, 27.3]),
        (np.array([0.1, np.nan, 27.3], np.float16), [0.1, np.nan, 27.3]),
        (pd.array([0.1, None, 27.3], "Float32"), [0.1, np.nan, 27.3]),
        (pd.array([0.1, None, 27.3], "float32[pyarrow]"), [0.1, np.nan, 27.3]),
        (pd.array([1, None, 3], "Int8"), [1, np.nan, 3]),
        (pd.array([True, None, False], "boolean"), [1, np.nan, 0]),
        ([True, None, False], [1, np.nan, 0]),
        ([Decimal("0.10"), None, Decimal("1.234")], [0.1, np.nan, 1.234]),
        (pd.array(["0.5", None, "2"], "string"), [0.5, np.nan, 2]),
        (pd.Series([1.5, pd.NA, 2], dtype=object), [1.5, np.nan, 2]),
    ],
)
def test_numbers_keep_the_value_that_was_typed(column, expected, read):
    np.testing.assert_array_equal(read(column).numbers("x"), expected)


@pytest.mark.parametrize(
    "kind", ["timedelta64[ns]", "timedelta64[s]", "duration[ms][pyarrow]", "O"]
)
def test_a_duration_is_days(kind, read):
    table = read(pd.Series([timedelta(days=365), None, timedelta(hours=-36)], dtype=kind))
    np.testing.assert_array_equal(table.numbers("x"), [365, np.nan, -1.5])
    assert table.declared == {"x": DAYS}


@pytest.mark.parametrize(
    "column",
    [
        pd.to_datetime(["2011-03-01 00:30", None, "2012-04-01 23:30"]).tz_localize("Asia/Tokyo"),
        pd.to_datetime(["2011-03-01 00:30", None, "2012-04-01 23:30"]).tz_localize("-08:00"),
        pd.PeriodIndex(["2011-03", None, "2012-04"], freq="M"),
        [date(2011, 3, 1), None, date(2012, 4, 1)],
    ],
)
def test_dates_are_those_of_the_local_calendar(column, read):
    dates = read(column).dates("x")
    assert dates.dropna().tolist() == [datetime(2011, 3, 1), datetime(2012, 4, 1)]


@pytest.mark.parametrize("ordered", [True, False])
def test_categories_keep_their_order(ordered, read):
    levels = ["none", "mild", "grave"]
    table = read(pd.Categorical(["grave", None, "mild"], levels, ordered=ordered))
    pairs = tuple(zip(levels, levels, strict=True))
    assert table.declared["x"] == Reading("file", "category", categories=pairs, ordered=ordered)
    assert table.text("x").dropna().tolist() == ["grave", "mild"]


def test_numbered_categories_are_categories(read):
    table = read(pd.Categorical([3.0, None, 1.0]))
    assert table.declared["x"].categories == (("1", "1"), ("3", "3"))
    assert table.text("x").dropna().tolist() == ["3", "1"]


def test_long_identifiers_keep_their_digits(read):
    assert read([12345678901.0, 2.0, 3.0]).text("x").iloc[0] == "12345678901"
    assert read(pd.array([2**60 + 1, None, 3])).text("x").iloc[0] == str(2**60 + 1)


def test_mixed_cells_read_as_they_would_from_text():
    cells = [np.float32(0.1), pd.NA, "2.5", None, Decimal("3"), 4, pd.NaT]
    table = from_frame(pd.DataFrame({"id": range(7), "x": cells}))
    np.testing.assert_array_equal(table.numbers("x"), [0.1, np.nan, 2.5, np.nan, 3, 4, np.nan])


def test_bands_are_ordered_categories():
    table = from_frame(pd.DataFrame({"x": pd.cut([70, 60], [50, 65, 100])}))
    assert table.text("x").tolist() == ["(65, 100]", "(50, 65]"]
    assert table.declared["x"].ordered


def test_polars_types():
    frame = pl.DataFrame(
        {
            "id": [2**60 + 1, None],
            "name": ["é", "b"],
            "site": pl.Series(["x", "y"], dtype=pl.Categorical),
            "stage": pl.Series(["mild", "grave"], dtype=pl.Enum(["mild", "grave"])),
            "wait": [timedelta(hours=12), None],
        }
    )
    table = from_frame(frame)
    assert table.text("id").iloc[0] == str(2**60 + 1)
    assert table.text("name").tolist() == ["é", "b"]
    assert table.text("site").tolist() == ["x", "y"]
    assert not table.declared["site"].ordered
    assert table.declared["stage"].categories == (("mild", "mild"), ("grave", "grave"))
    assert table.declared["stage"].ordered
    assert table.numbers("wait").iloc[0] == 0.5


def test_parts_of_a_parquet_file_may_have_their_own_categories(tmp_path):
    parts = [pa.array(part).dictionary_encode() for part in (["b", "a"], ["c", "b"])]
    path = tmp_path / "t.parquet"
    pyarrow.parquet.write_table(pa.table({"x": pa.chunked_array(parts)}), path, row_group_size=2)
    table = read_table(path)
    assert table.text("x").tolist() == ["b", "a", "c", "b"]
    assert [code for code, _ in table.declared["x"].categories] == ["b", "a", "c"]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_frames_are_recognised(make):
    frame = make({"b": [1.5], "a": ["x"]})
    assert is_frame(frame)
    assert as_pandas(frame).to_dict("list") == {"b": [1.5], "a": ["x"]}


@pytest.mark.parametrize(
    "other", ["t.csv", np.eye(2), pd.Series([1]), pl.Series([1]), pa.chunked_array([[1]])]
)
def test_columns_and_arrays_are_no_frames(other):
    assert not is_frame(other)
