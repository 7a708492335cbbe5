"""Encodings, and rows under the header that are no subjects."""

import csv
import random
from datetime import datetime, timedelta

import openpyxl
import pytest

from cohortlens.errors import CohortError
from cohortlens.tables import layout
from cohortlens.tables.files import read_header, read_table

WESTERN = "abcdefghéüñßµ±€’Ø"  # noqa: RUF001
ANY = WESTERN + "βτ≥−ŁЖ漢字🧠"  # noqa: RUF001


@pytest.mark.parametrize(
    ("encoding", "letters"),
    [("utf-8", ANY), ("utf-8-sig", ANY), ("utf-16", ANY), ("utf-16-be", ANY), ("cp1252", WESTERN)],
)
def test_any_small_file_gives_back_its_text(encoding, letters, tmp_path):
    rng, path = random.Random(0), tmp_path / "t.csv"
    for _ in range(150):
        name, *cells = [f"x{rng.choice(letters)}y" for _ in range(rng.randint(2, 6))]
        text = f"id,{name}\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells))
        path.write_bytes((("\ufeff" if encoding == "utf-16-be" else "") + text).encode(encoding))
        assert read_header(path) == ["id", name]
        assert read_table(path).text(name).tolist() == cells


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_sample_may_end_anywhere(encoding, tmp_path, monkeypatch):
    cells = ["plain"] * 20 + ["a漢🧠βb"] * 20
    (path := tmp_path / "t.csv").write_text("id,x\n" + "".join(f"1,{x}\n" for x in cells), encoding)
    for size in range(100, 400, 2):
        monkeypatch.setattr(layout, "SAMPLE_BYTES", size)
        assert read_table(path).text("x").tolist() == cells


def test_other_bytes_after_the_sample_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "SAMPLE_BYTES", 100)
    (path := tmp_path / "t.csv").write_text("id,x\n" + "1,a\n" * 50 + "2,é\n", "cp1252")
    with pytest.raises(CohortError, match="Save it as UTF-8"):
        read_table(path)


@pytest.mark.parametrize("content", ["id,x\n1,、あ\n".encode("shift-jis"), b"id,x\n1,\0\n"])
def test_no_other_encoding_is_guessed(content, tmp_path):
    (path := tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(CohortError, match="not a text table"):
        read_table(path)


def test_a_wide_table_under_a_title_gives_the_wanted_columns(tmp_path):
    names = [f"g{number}" for number in range(12_000)]
    rows = [",".join([f"{row}.123456"] * len(names)) for row in range(20)]
    (path := tmp_path / "t.csv").write_text("\n".join(["Title", "", ",".join(names), *rows]))
    table = read_table(path, lambda name: name == "g11999")
    assert read_header(path) == names
    assert table.names == ["g11999"]
    assert table.numbers("g11999").tolist() == [float(f"{row}.123456") for row in range(20)]


@pytest.fixture(params=["csv", "xlsx"])
def under_header(request, tmp_path):
    def read(*extra, wanted=None):
        subjects = [f"S0{n},{('CN', 'AD')[n % 2]},7{n},{n}.5,2{n}" for n in range(1, 7)]
        lines, path = ["id,dx,age,tau,mmse", *extra, *subjects], tmp_path / f"t.{request.param}"
        if request.param == "csv":
            path.write_text("\n".join(lines))
        else:
            book = openpyxl.Workbook()
            for line in lines:
                book.active.append(next(csv.reader([line])))
            book.save(path)
        return read_table(path, wanted)

    return read


@pytest.mark.parametrize(
    "rows",
    [
        [",,years,pg/mL,"],
        ["-,-,(y),[ng/L],0-30"],
        ["", ",,years,µg/L,points"],
        [",,y,%,n/a"],
        [",,-,-,-"],
    ],
)
@pytest.mark.parametrize("wanted", [None, lambda name: name == "age"])
def test_a_row_of_units_is_skipped_and_recorded(rows, wanted, under_header):
    table = under_header(*rows, wanted=wanted)
    assert table.skipped == ["a row of units under the header"]
    assert table.numbers("age").tolist() == [71, 72, 73, 74, 75, 76]
    assert table.lines[0] == len(rows) + 2


def test_the_two_extra_rows_of_qualtrics_are_skipped(under_header):
    codes = ",".join(f'"{{""ImportId"":""QID{n}""}}"' for n in range(5))
    table = under_header("Response ID,Group,How old are you?,Tau,Score", codes)
    assert len(table.skipped) == 2
    assert len(table) == 6


@pytest.mark.parametrize(
    "row", ["Subject,Diagnosis,Age in years,Total tau,MMSE", "Pilot,other,old,pending,pending"]
)
def test_a_row_that_may_be_labels_or_a_subject_is_named(row, under_header):
    with pytest.raises(CohortError, match=r"first row under the header .* units or labels"):
        under_header(row)


@pytest.mark.parametrize(
    "row",
    [
        "S99,other,old,pending,pending",
        "Pilot,AD,old,pending,pending",
        "Pilot,other,NA,not done,",
        ",,>90,pending,pending",
        ",,72 y,4 pg/mL,",
    ],
)
def test_a_subject_is_never_skipped(row, under_header):
    table = under_header(row)
    assert len(table) == 7
    assert table.skipped == []


def test_dates_and_durations_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["seen", "wait"])
    book.active.append([datetime(2011, 3, 4, 23, 30), timedelta(days=400, hours=12)])
    book.active.append([datetime(1950, 1, 2), timedelta(hours=6)])
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    assert table.dates("seen").tolist() == [datetime(2011, 3, 4), datetime(1950, 1, 2)]
    assert table.numbers("wait").tolist() == [400.5, 0.25]
    assert table.declared["wait"].unit == "days"
