"""Codebooks, as `inspect` writes them and as people correct them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

import cohortlens as cl

CASES = Path(__file__).parents[1] / "cases"
KEYS = {"id": "id", "label": "dx"}
LEVELS = np.linspace(20.1, 60.3, 40).round(1).tolist()


@pytest.fixture
def written(command, tmp_path):
    def written(data, **options):
        flags = [part for name, value in options.items() for part in (f"--{name}", value)]
        command("inspect", data, *flags, "--write-codebook", tmp_path / "written.csv")
        return tmp_path / "written.csv"

    return written


def table_of(**columns):
    table = pd.DataFrame(columns).astype(str)
    return table.assign(dx=np.resize(["CN", "AD", "AD", "CN"], len(table)))


def assert_same(found, expected):
    assert found.classes == expected.classes
    assert_frame_equal(found.to_frame(), expected.to_frame())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plus-minus/in.csv", KEYS),
        ("plus-minus/label.csv", KEYS),
        ("codes/in.csv", KEYS),
        ("utf-8/in.csv", KEYS),
        ("utf-8/minus.csv", KEYS),
        ("follow-up/in.csv", KEYS),
        ("class-order/in.csv", KEYS),
        ("class-order/groups.csv", {"label": "Group"}),
        ("words-and-bands/in.csv", KEYS | {"drop": "il6"}),
        ("redcap/enrolment.csv", {"id": "record_id", "label": "dx", "time": "redcap_event_name"}),
    ],
)
def test_an_unedited_codebook_alone_gives_the_same_cohort(name, options, written):
    found = cl.load_cohort(CASES / name, codebook=written(CASES / name, **options))
    assert_same(found, cl.load_cohort(CASES / name, **options))


@pytest.mark.parametrize(
    ("name", "feature"),
    [("nacc/investigator_nacc99.csv", "ANIMALS"), ("adni-biomarkers/adni", "GFAP_Q")],
)
def test_so_it_does_for_a_download(name, feature, written):
    codebook = written(CASES / name, keep=feature)
    assert_same(
        cl.load_cohort(CASES / name, codebook=codebook), cl.load_cohort(CASES / name, keep=feature)
    )


def test_so_it_does_for_the_papers_own_features(simulated, written):
    found = cl.load_cohort(simulated / "adni", codebook=written(simulated / "adni"))
    assert_same(found, cl.load_cohort(simulated / "adni"))


def test_so_it_does_for_a_labelled_file(written, tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"dx": [1, 2] * 20, "arm": [1, 1, 2, 2, 9] * 8, "pain": LEVELS}),
        path := tmp_path / "t.sav",
        variable_value_labels={"dx": {1: "AD", 2: "CN"}, "arm": {1: "a = b", 2: "c | d"}},
        missing_ranges={"arm": [9]},
    )
    found = cl.load_cohort(path, codebook=written(path, label="dx"))
    assert_same(found, cl.load_cohort(path, label="dx"))


def test_an_unedited_codebook_silences_no_caution_about_the_label(written, tmp_path):
    table = pd.read_csv(CASES / "real-features/in.csv").replace({"CN": "red", "AD": "blue"})
    table.to_csv(path := tmp_path / "t.csv", index=False)
    cautions = " ".join(cl.load_cohort(path, codebook=written(path, **KEYS)).flow.cautions)
    assert "which class is the positive one" in cautions
    assert "gives the label away: 'ptau217'" in cautions


def test_a_doubt_is_written_down_and_stands_until_it_is_answered(written):
    codebook = written(path := CASES / "words-and-bands/in.csv", **KEYS)
    assert "not detected" in pd.read_csv(codebook, index_col="column").loc["il6", "note"]
    with pytest.raises(cl.CohortError, match="not detected"):
        cl.load_cohort(path, codebook=codebook)


@pytest.mark.parametrize(
    ("cells", "answer", "expected"),
    [
        ([*LEVELS, "ND"], ",ND,", np.nan),
        ([*LEVELS, "ND"], "number,ND,", np.nan),
        ([*LEVELS, "ND"], ",,ND = 0", 0),
        ([*LEVELS, "ND"], "number,,ND = 0.5", 0.5),
        ([*range(1, 30), "None"], ",,None = 0", 0),
        ([*range(20), -1, -1, -1], ",-1,", np.nan),
        ([*range(20), -1, -1, -1], "number,,", -1),
        ([*range(300, 700, 10), 999, 999, 999], ",999,", np.nan),
        ([*range(300, 700, 10), 999, 999, 999], "number,,", 999),
        ([*LEVELS, "n/a", 10], ",,10 = least", 10),
    ],
)
def test_a_codebook_settles_each_doubt(cells, answer, expected, write):
    codebook = write("c.csv", f"column,type,missing,categories | x,{answer}")
    cohort = cl.load_cohort(table_of(x=cells), label="dx", features=["x"], codebook=codebook)
    assert cohort.features["x"].iloc[-1] == pytest.approx(expected, nan_ok=True)


def test_one_end_of_a_range_is_kept_beside_a_known_scores(write):
    codebook = write("c.csv", "column,low | MMSE,10")
    cohort = cl.load_cohort(table_of(MMSE=[*range(8, 32)] * 2), label="dx", codebook=codebook)
    assert cohort.features["MMSE"].agg(["min", "max"]).tolist() == [10, 30]


def test_a_range_holds_for_numbered_categories(write):
    codebook = write("c.csv", "column,type,low,high | x,category,1,3")
    cohort = cl.load_cohort(table_of(x=[1, 2, 3, 2, 7] * 8), label="dx", codebook=codebook)
    assert set(cohort.features["x"].dropna()) == {"1", "2", "3"}


def test_a_row_describes_one_column_only(write):
    codebook = write("c.csv", "column,role | Q1_1,ignore | other_name,ignore")
    table = table_of(Q1_1=LEVELS, Q11=LEVELS, **{"Other Name": LEVELS})
    assert list(cl.load_cohort(table, label="dx", codebook=codebook).features) == ["Q11"]


def test_a_misspelt_column_is_a_caution(write):
    codebook = write("c.csv", "column,missing | tua,20.1")
    cohort = cl.load_cohort(table_of(tau=LEVELS), label="dx", codebook=codebook)
    assert "describes 'tua'" in " ".join(cohort.flow.cautions)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,kind | x,number", "is no codebook"),
        ("column,type,mising | x,number,9", "'mising'"),
        ("column,type | x,integer", "Line 2.*type must be one of"),
        ("column,role | x,outcome", "role must be one of"),
        ("column,type | x,number | x,text", "Line 3"),
        ("column,low,high | x,5,1", "low lies above high"),
        ("column,low | x,few", "low must be a plain number"),
        ('column,high | x,"1,000"', "high must be a plain number"),
        ('column,missing | x,"-4, 99"', "part the missing codes"),
        ("column,type,categories | x,number,1 = male", "ND = 0"),
        ("column,role | x,id | y,id", "Keep one"),
        ("column,type,categories | y,category,a", "'b', which its categories do not list"),
        ("column,type | y,number", "should hold numbers"),
        ("column,type,high | x,number,25", "other units"),
    ],
)
def test_a_bad_codebook_is_told_what_is_wrong(text, message, write):
    table = table_of(x=LEVELS, y=["a", "b"] * 20)
    with pytest.raises(cl.CohortError, match=message):
        cl.load_cohort(table, label="dx", codebook=write("c.csv", text))
