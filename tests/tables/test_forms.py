"""Files as people save them give the same table, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cohortlens as cl
from cohortlens.tables.files import read_table

CLEAN = pd.DataFrame(
    {
        "id": ["007", "007", "012", "012", "130", "130"],
        "seen": pd.to_datetime(
            ["2011-03-04", "2012-03-25", "2010-12-01", "2011-11-30", "2011-01-02", "2013-01-05"]
        ),
        "dx": ["MCI", "Démence", "MCI", "MCI", "MCI", "Démence"],
        "score": [27.5, 21.25, np.nan, 28.0, 0.125, 24.0],
        "volume": [1234.5, 1200.0, 3456.75, 3400.0, 2000.0, 1999.0],
    }
)
OPTIONS = {"id": "id", "time": "seen", "label": "dx"}


def csv(**options):
    return CLEAN.to_csv(index=False, **options)


FORMS = {
    "tabs": csv(sep="\t").encode(),
    "semicolons and decimal commas": csv(sep=";", decimal=",").encode(),
    "quoted decimal commas": csv(decimal=",").encode(),
    "byte-order mark": csv().encode("utf-8-sig"),
    "windows-1252": csv().encode("cp1252"),
    "utf-16": csv(sep="\t").encode("utf-16"),
    "windows line ends": csv(lineterminator="\r\n").encode(),
    "title": ("Memory clinic, export of 2014\n\n" + csv()).encode(),
    "padded title": ("Memory clinic,,,,\n,,,,\n" + csv()).encode(),
    "separator hint": ("sep=;\n" + csv(sep=";")).encode(),
    "empty rows": csv().replace("\n012", "\n\n,,,,\n012").encode() + b",,,,\n\n",
    "trailing separator": csv().replace("\n", ",\n").encode(),
    "spaces": csv().replace(",", " , ").encode(),
    "thousands": csv().replace("1234.5", '"1,234.5"').encode(),
    "label case": csv().replace("12-01,MCI", "12-01,mci").encode(),
    **{
        f"missing as {word}": csv(na_rep=word).encode()
        for word in ("NA", "n/a", ".", "-", "NULL", "-9999", "unknown")
    },
    **{
        f"dates as {form}": csv(date_format=form).encode()
        for form in (
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%d-%b-%Y",
            "%Y%m%d",
            "%Y/%m/%d",
            "%Y-%m-%dT10:30:00",
            "%d%b%Y",
        )
    },
}


@pytest.fixture(scope="module")
def clean():
    return cl.load_cohort(CLEAN, **OPTIONS).to_frame()


def test_the_clean_table_keeps_its_values(clean):
    assert clean["subject"].tolist() == CLEAN["id"].tolist()
    assert clean["time"].tolist()[:2] == ["2011-03-04", "2012-03-25"]
    assert_frame_equal(clean[["score", "volume"]], CLEAN[["score", "volume"]])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_text_file_gives_the_same_table(form, clean, tmp_path):
    (path := tmp_path / "visits.csv").write_bytes(FORMS[form])
    assert_frame_equal(cl.load_cohort(path, **OPTIONS).to_frame(), clean)


def test_workbooks_parquet_and_other_letter_case_give_the_same_table(clean, tmp_path):
    CLEAN.to_parquet(tmp_path / "visits.parquet")
    with pd.ExcelWriter(tmp_path / "visits.xlsx") as book:
        pd.DataFrame([["Read me"]]).to_excel(book, sheet_name="Notes", index=False, header=False)
        pd.DataFrame([["Memory clinic"]]).to_excel(book, index=False, header=False)
        CLEAN.to_excel(book, index=False, startrow=2, startcol=1)
    for name in ("visits.parquet", "visits.xlsx"):
        assert_frame_equal(
            cl.load_cohort(tmp_path / name, id="ID", time="Seen", label="DX").to_frame(), clean
        )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b | 1,234;0,5 | 2,500;1", [1.234, 2.5]),
        ("a;b | 1.234;0,5 | 2.500;1", [1234, 2500]),
        ('a,b | "1,234",0.5 | "2,500",1', [1234, 2500]),
        ("a;b | 1.234,5;x | 7;y", [1234.5, 7]),
        ("a,b | >1700,1 | <80,2", [1700, 80]),
        ("a,b | TRUE,1 | false,2", [1, 0]),
        ("a b | 1 2 | 3 4", [1, 3]),
    ],
)
def test_numbers_are_settled_by_the_rest_of_the_file(text, expected, write):
    assert read_table(write("t.csv", text)).numbers("a").tolist() == expected


def test_a_file_without_a_header_keeps_its_first_row(write):
    assert read_table(write("t.csv", "1.5,0 | 2.5,1")).numbers("column_1").tolist() == [1.5, 2.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "id,seen,dx,x | 1,03/04/2011,a,1 | 1,05/06/2012,b,2",
            "03/04/2011 could be day-first or month-first",
        ),
        ("id,seen,dx,x | 1,13/04/2011,a,1 | 1,05/16/2012,b,2", "mixes day-first and month-first"),
        ("id,seen,dx,x | 1,2011-01-01,a,1 | 2,2011-02-30,b,2", "line 3 has '2011-02-30'"),
        ("id;seen;dx;x | 1;0;a;1,234 | 2;0;b;2,500", "decimal comma or a thousands separator"),
        ("id,seen,dx,x | 1,0,a,1 | 2,0,b,2,5 | 3,0,b,2", "has 5 cells, but the header has 4"),
        ("id,seen,dx,x,x | 1,0,a,1,2", "more than one column named 'x'"),
        ("id,seen,dx,x", "no rows"),
        ("", "is empty"),
        ("id,seen,dx,x | 1,0,a,1 | 2,0,b,inf", "infinite"),
        ("id,seen,dx,x | 1,0,a,1 | ,0,b,2", "names no subject in 1 rows"),
        ("id,seen,dx,x | 7,0,a,1 | 007,1,b,2", "may or may not be one subject"),
        ("id,seen,dx,x | 1,0,a,1 | 1,0,b,2", "two different rows at one time"),
        ("id,seen,dxx,x | 1,0,a,1", "Did you mean 'dxx'"),
        ("id,seen,dx,x | 1,0,a,1 | 2,0,a,2", "only one class"),
        (
            "id,seen,dx,x | " + " | ".join(f"{n},0,{n % 2},{n}" for n in range(9)) + " | 9,0,1,2O",
            "line 11 has '2O'",
        ),
    ],
)
def test_bad_or_ambiguous_files_name_the_cause(text, message, write):
    with pytest.raises(cl.CohortError, match=message):
        cl.load_cohort(write("t.csv", text), **OPTIONS)


@pytest.fixture
def study():
    rng = np.random.default_rng(0)
    sick = np.arange(120) % 3 == 0
    return (
        pd.DataFrame({"dx": np.where(sick, "AD", "CN"), "score": rng.normal(size=120) + sick}),
        sick,
        rng,
    )


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda sick, rng: 1000 + rng.permutation(120), "looks like an identifier"),
        (lambda sick, rng: [f"p{n}" for n in range(120)], "looks like an identifier"),
        (
            lambda sick, rng: np.where(sick, rng.choice(["a", "c"], 120), "b"),
            "gives the label away",
        ),
        (lambda sick, rng: sick * 5 + rng.random(120), "gives the label away"),
        (
            lambda sick, rng: np.where(sick, rng.random(120), np.nan),
            "recorded or missing mainly for one class",
        ),
        (
            lambda sick, rng: np.where(sick, np.nan, rng.random(120)),
            "recorded or missing mainly for one class",
        ),
    ],
)
def test_identifiers_and_giveaways_are_never_silently_features(make, reason, study):
    table, sick, rng = study
    table["extra"] = make(sick, rng)
    cohort = cl.load_cohort(table, label="dx")
    assert list(cohort.features) == ["score"]
    assert reason in cohort.flow.notes[0]
    assert "'extra'" in cohort.flow.notes[0]
    asked = cl.load_cohort(table, label="dx", features="score,extra")
    assert list(asked.features) == ["score", "extra"]
    assert reason in asked.flow.notes[0]


@pytest.mark.parametrize("name", ["PatientID", "study_id", "Hospital No", "Name"])
def test_repeated_subjects_without_id_are_refused(name, study):
    people = np.arange(120) // 3
    with pytest.raises(cl.CohortError, match=f"Pass id={name!r}"):
        cl.load_cohort(
            study[0].assign(**{name: [f"P{n}" for n in people] if name == "Name" else people}),
            label="dx",
        )


def test_codes_for_missing_are_neither_measurements_nor_classes(write):
    cohort = cl.load_cohort(
        write(
            "t.csv", "dx,mmse,speed | no,29,40 | yes,-4,999 | yes,99,99 | no,21,140 | unknown,25,50"
        ),
        label="dx",
    )
    assert cohort.classes == ("no", "yes")
    np.testing.assert_array_equal(
        cohort.features, [[29, 40], [np.nan, np.nan], [np.nan, 99], [21, 140]]
    )


def test_a_table_spread_over_sheets_is_refused(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.concat([CLEAN] * 9).to_excel(book, sheet_name="Site A", index=False)
        CLEAN.to_excel(book, sheet_name="Site B", index=False)
    with pytest.raises(cl.CohortError, match="several sheets"):
        cl.load_cohort(tmp_path / "t.xlsx", **OPTIONS)


def test_roles_do_not_make_features_and_follow_up_never_is_one(study):
    table, _, rng = study
    table = table.assign(
        clinic=rng.integers(3, size=120), school=rng.random(120), watched=rng.random(120)
    )
    roles = {"label": "dx", "site": "clinic", "covariates": "school", "follow_up": "watched"}
    cohort = cl.load_cohort(table, **roles)
    assert list(cohort.features) == ["score"]
    assert cohort.covariates == ("school",)
    assert set(cohort.context) == {"site", "school", "follow_up"}
    with pytest.raises(cl.CohortError, match="'watched' cannot be a feature"):
        cl.load_cohort(table, features="score,watched", **roles)


def test_the_positive_class_comes_last(study):
    assert cl.load_cohort(study[0], label="dx").classes == ("CN", "AD")
    assert cl.load_cohort(study[0], label="dx", positive="cn").classes == ("AD", "CN")
