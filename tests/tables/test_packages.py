"""The files of SPSS, Stata, SAS and R. Those in cases/packages were written by R."""

import shutil
from datetime import date, datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import cohortlens as cl
from cohortlens import limits
from cohortlens.tables.files import read_header, read_table
from cohortlens.tables.reading import Reading

CASES = Path(__file__).parents[1] / "cases" / "packages"
SEXES = (("1", "Male"), ("2", "Female"))
WRITERS = {
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "sav": pyreadstat.write_sav,
    "zsav": lambda table, path: pyreadstat.write_sav(table, path, compress=True),
    "por": pyreadstat.write_por,
    "dta": lambda table, path: table.to_stata(path, write_index=False),
    "xpt": pyreadstat.write_xport,
    "rds": lambda table, path: rdata.write_rds(path, table.astype({"DX": object})),
    "RData": lambda table, path: rdata.write_rda(path, {"t": table.astype({"DX": object})}),
}
PACKAGES = list(WRITERS)[2:]


def made_up(seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "ID": 12345678900.0 + rng.permutation(40),
            "DX": rng.choice(["CN", "AD"], 40),
            "TAU": np.where(rng.random(40) < 0.1, np.nan, rng.normal(size=40).round(3)),
            "AGE": rng.integers(60, 70, 40).astype(float),
        }
    )


def saved(form, folder, seed=0):
    WRITERS[form](made_up(seed), path := folder / f"t.{form}")
    return path


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", WRITERS)
def test_every_form_gives_the_cohort_of_the_csv_file(form, seed, tmp_path):
    made_up(seed).astype({"ID": int}).to_csv(tmp_path / "t.csv", index=False)
    expected, found = (
        cl.load_cohort(path, id="ID", label="DX").to_frame()
        for path in (tmp_path / "t.csv", saved(form, tmp_path, seed))
    )
    assert_frame_equal(found, expected, rtol=1e-12, atol=0)


@pytest.mark.parametrize("form", ["xlsx", "parquet", "sav", "dta", "rds"])
def test_so_do_codes_signs_bounds_and_accents(form, tmp_path):
    rng = np.random.default_rng(0)
    table = made_up().assign(
        MMSE=rng.choice([*range(20, 31), -4, 99], 40).astype(float),
        PET=rng.choice(["+", "-", "n/a"], 40, p=[0.45, 0.45, 0.1]),
        ABETA=[">1700", *map(str, rng.integers(400, 1700, 39))],
        CITY=rng.choice(["Zürich", "zurich", "Bern"], 40),
    )
    table = table.astype(dict.fromkeys(["PET", "ABETA", "CITY"], object))
    table.astype({"ID": int}).to_csv(tmp_path / "t.csv", index=False)
    WRITERS[form](table, tmp_path / f"t.{form}")
    expected, found = (
        cl.load_cohort(tmp_path / f"t.{each}", id="ID", label="DX") for each in ("csv", form)
    )
    assert_frame_equal(found.to_frame(), expected.to_frame())
    assert_frame_equal(found.changes, expected.changes)


@pytest.mark.parametrize("form", WRITERS)
def test_only_the_wanted_columns_are_read(form, tmp_path):
    path = saved(form, tmp_path)
    assert read_header(path) == ["ID", "DX", "TAU", "AGE"]
    assert read_table(path, lambda name: name in ("AGE", "DX")).names == ["DX", "AGE"]


@pytest.mark.parametrize("share", [0, 0.1, 0.52, 0.91])
@pytest.mark.parametrize("form", PACKAGES)
def test_a_part_of_a_file_is_refused(form, share, tmp_path):
    content = (path := saved(form, tmp_path)).read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(cl.CohortError, match=f"t.{form}"):
        read_table(path)


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS"])
@pytest.mark.parametrize("form", PACKAGES)
def test_the_limits_hold(form, limit, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(cl.CohortError, match="limit of 3"):
        read_table(saved(form, tmp_path))


def test_spss_labels_and_missing_codes(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"sex": [2, 1, 9], "pain": [-2, 3, 99], "arm": ["é", "x", "p"]}),
        path := tmp_path / "t.sav",
        column_labels={"sex": "Sex"},
        variable_value_labels={"sex": {2: "Female", 1: "Male"}, "arm": {"p": "Placebo"}},
        missing_ranges={"sex": [8, 9], "pain": [{"lo": -9, "hi": -1}, 99], "arm": ["x"]},
    )
    table = read_table(path)
    assert table.declared == {
        "sex": Reading("file", title="Sex", categories=SEXES, missing=("8", "9")),
        "pain": Reading("file", missing=("-2", "99")),
        "arm": Reading("file", categories=(("p", "Placebo"),), missing=("x",)),
    }


def test_stata_labels_tagged_gaps_and_narrow_floats(tmp_path):
    pyreadstat.write_dta(
        pd.DataFrame({"id": [1, 2, 3], "sex": [2, "a", 1]}),
        tmp_path / "t.dta",
        variable_value_labels={"sex": {1: "Male", 2: "Female", "a": "Refused"}},
        missing_user_values={"sex": ["a"]},
    )
    pd.DataFrame({"x": np.float32([0.1, 27.3])}).to_stata(tmp_path / "narrow.dta")
    table = read_table(tmp_path / "t.dta")
    assert table.declared["sex"].categories == SEXES
    assert_array_equal(table.numbers("sex"), [2, np.nan, 1])
    assert read_table(tmp_path / "narrow.dta").numbers("x").tolist() == [0.1, 27.3]


@pytest.mark.parametrize(
    ("form", "shown_as"),
    [("sav", "EDATE10"), ("sav", "MOYR8"), ("dta", "%tdDD/NN/CCYY"), ("xpt", "MONYY7.")],
)
def test_dates_in_any_display_format(form, shown_as, tmp_path):
    frame = pd.DataFrame({"id": [1, 2, 3], "seen": [date(2011, 3, 4), None, date(1950, 12, 31)]})
    write = pyreadstat.write_dta if form == "dta" else WRITERS[form]
    write(frame, path := tmp_path / f"t.{form}", variable_format={"seen": shown_as})
    dates = read_table(path).dates("seen")
    assert dates.dropna().tolist() == [datetime(2011, 3, 4), datetime(1950, 12, 31)]


@pytest.mark.parametrize("unit", ["tc", "td", "tw", "tm", "tq", "th"])
def test_statas_units_of_time_agree_with_pandas(unit, tmp_path):
    frame = pd.DataFrame({"seen": pd.to_datetime(["2011-08-04 23:00", "1950-12-31 01:00"])})
    frame.to_stata(path := tmp_path / "t.dta", convert_dates={"seen": unit})
    expected = pd.read_stata(path)["seen"].dt.normalize()
    assert read_table(path).dates("seen").tolist() == expected.tolist()


@pytest.mark.parametrize(("form", "shown_as"), [("sav", "DTIME11"), ("xpt", "TIME8.")])
def test_a_duration_may_pass_a_day(form, shown_as, tmp_path):
    frame = pd.DataFrame({"wait": [36 * 3600.0, 6 * 3600.0]})
    WRITERS[form](frame, path := tmp_path / f"t.{form}", variable_format={"wait": shown_as})
    table = read_table(path)
    assert table.numbers("wait").tolist() == [1.5, 0.25]
    assert table.declared["wait"].unit == "days"


def test_sas_without_a_catalogue():
    table = read_table(CASES / "visits.sas7bdat")
    assert table.declared == {"sex": Reading("file", title="Sex")}
    assert table.dates("seen").iloc[0] == datetime(2011, 3, 4)


@pytest.mark.parametrize("stem", ["visits", "formats", "only"])
def test_sas_labels_come_from_the_catalogue_beside_it(stem, tmp_path, monkeypatch):
    def read_catalogue(path, **_):  # no free library writes one
        labels = {"SEXF": {2.0: "Female", 1.0: "Male"}} if path.stem == stem else {}
        return {}, SimpleNamespace(value_labels=labels)

    monkeypatch.setattr(pyreadstat, "read_sas7bcat", read_catalogue)
    for name in {stem, "only"}:
        (tmp_path / f"{name}.sas7bcat").touch()
    table = read_table(Path(shutil.copy(CASES / "visits.sas7bdat", tmp_path)))
    assert table.declared["sex"].categories == SEXES


@pytest.mark.parametrize("name", ["visits.rds", "visits.RData"])
def test_what_r_says_of_its_columns(name):
    table = read_table(CASES / name)
    stages = tuple((level, level) for level in ("none", "mild", "grave"))
    assert table.declared == {
        "stage": Reading("file", "category", categories=stages, ordered=True),
        "site": Reading("file", "category", categories=(("b", "b"), ("a", "a"))),
        "wait": Reading("file", "number", unit="days"),
        "slept": Reading("file", "number", unit="days"),
        "mmse": Reading("file", title="Mini-Mental State"),
        "sex": Reading("file", title="Sex", categories=SEXES),
        "pain": Reading("file", categories=(("9", "Unknown"),), missing=("9", "-2")),
        "arm": Reading("file", categories=(("p", "Placebo"), ("d", "Drug"))),
    }


def test_the_cells_of_an_r_file():
    table = read_table(CASES / "visits.rds")
    assert table.text("id").dropna().tolist() == ["007", "008", "Zoë"]
    assert table.text("site").fillna("").tolist() == ["b", "a", "b", ""]
    assert table.dates("seen").iloc[2] == datetime(1950, 12, 31)
    assert table.dates("scanned").iloc[0] == datetime(2011, 3, 4)
    assert_array_equal(table.numbers("wait"), [7, np.nan, 3.5, 14])
    assert_array_equal(table.numbers("slept"), [0.25, np.nan, 0.5, 1.5])
    assert_array_equal(table.numbers("smokes"), [1, np.nan, 0, 1])
    assert_array_equal(table.numbers("visit"), [1, 2, 3, 4])
    assert_array_equal(table.numbers("sex"), [1, 2, np.nan, 1])
    assert read_table(CASES / "fast.rds").dates("seen").tolist() == [datetime(2011, 3, 4)]


def test_row_names_are_a_column():
    table = read_table(CASES / "named.rda", lambda name: name != "pairs")
    assert table.text("column_1").tolist() == ["s1", "s2"]
    assert_array_equal(table.numbers("age"), [70, np.nan])
    assert_array_equal(table.numbers("scaled"), [-1, 1])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("two.rda", r"several data frames \('visits', 'named'\)"),
        ("number.rds", "no data frame"),
        ("named.rda", "'pairs' of named.rda holds a list or a matrix"),
    ],
)
def test_r_files_that_are_not_one_table(name, message):
    with pytest.raises(cl.CohortError, match=message):
        read_table(CASES / name)


def test_an_r_file_unpacks_only_to_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(cl.CohortError, match="unpacks to more than"):
        read_table(CASES / "visits.rds")


@pytest.mark.parametrize("word", ["µg".encode(), "µg€".encode("cp1252")])
def test_a_transport_file_may_be_utf_8_or_windows_1252(word, tmp_path):
    path = tmp_path / "t.xpt"
    pyreadstat.write_xport(pd.DataFrame({"n": [1], "x": ["@@@"]}), path, column_labels={"x": "@@@"})
    path.write_bytes(path.read_bytes().replace(b"@@@", word))
    table = read_table(path)
    assert table.text("x").iloc[0].startswith("µg")
    assert table.declared["x"].title.startswith("µg")
