"""What cells mean in a table that nobody has described."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import cohortlens as cl

CASES = Path(__file__).parents[1] / "cases"
LEVELS = [f"{value:.1f}" for value in np.linspace(20.1, 60.3, 40)]


def case(name, **options):
    return cl.load_cohort(CASES / name, id="id", label="dx", **options)


def typed(name):
    return pd.read_csv(CASES / name, dtype=str, keep_default_na=False)


def cohort_of(cells, name="x", **options):
    table = pd.DataFrame({name: list(map(str, cells))})
    table["dx"] = np.random.default_rng(0).permutation(np.resize(["CN", "AD"], len(table)))
    return cl.load_cohort(table, label="dx", features=[name], **options)


def read(cells, name="x"):
    return cohort_of(cells, name).features[name]


def test_a_minus_is_a_category_beside_a_plus():
    cohort, cells = case("plus-minus/in.csv"), typed("plus-minus/in.csv")
    assert cohort.features["amyloid"].fillna("n/a").tolist() == cells["amyloid"].tolist()
    assert set(cohort.features["dipstick"].dropna()) >= {"-", "+", "++"}
    assert case("plus-minus/label.csv").classes == ("-", "+")


def test_a_dash_among_numbers_or_words_is_missing():
    assert read([*LEVELS, "-"]).isna().sum() == 1
    assert read(["left", "right", "-"] * 10).isna().sum() == 10


def test_utf_8_keeps_its_letters_signs_and_minuses():
    assert "Aβ42" in case("utf-8/header.csv").features
    assert set(case("utf-8/in.csv").features["egfr"]) == {"<60", "≥60"}
    assert case("utf-8/number.csv").features["ab"].max() == 1700
    assert case("utf-8/minus.csv").features["change"][1] == -0.6


def test_composed_and_decomposed_accents_are_one_class():
    assert case("accents/in.csv").classes == ("CN", "Démence")


@pytest.mark.parametrize("name", ["n_meds", "drinks", "age_band", "snp"])
def test_words_and_bands_stay_apart(name):
    found = case("words-and-bands/in.csv", drop=["il6"]).features[name]
    assert found.tolist() == typed("words-and-bands/in.csv")[name].tolist()


@pytest.mark.parametrize(
    ("cells", "question"),
    [
        ([*LEVELS, "ND"], "not detected"),
        ([*LEVELS, "haemolysed"], "is no number"),
        ([*LEVELS, *(f"({level})" for level in LEVELS)], "is no number"),
        (["12%", "15%", 0.13, 0.2, 0.3, 0.4, 0.5] * 4, "per cents with fractions"),
        ([*range(1, 30), "None"], "may be 0 or missing"),
        ([*range(20), -1, -1, -1], "holds -1 in 3 rows"),
        ([*range(300, 700, 10), 999, 999, 999], "holds 999 in 3 rows"),
    ],
)
def test_a_doubt_names_itself_and_the_codebook(cells, question):
    with pytest.raises(cl.CohortError, match=f"{question}.*codebook="):
        read(cells)


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("MMSE", ["31", "-4", "99"]),
        ("MMSE_total", ["-4", "99"]),
        ("EDUC", ["99"]),
        ("APOE4", ["9"]),
        ("sex", ["999"]),
        ("chol", ["-999", "-888"]),
        ("change", ["-9999"]),
    ],
)
def test_codes_are_missing_counted_and_named(name, codes):
    cohort, coded = case("codes/in.csv"), typed("codes/in.csv")[name].isin(codes)
    assert_array_equal(cohort.features[name].isna(), coded)
    assert cohort.changes.query("column == @name")["cells"].sum() == coded.sum()
    assert repr(name) in " ".join(cohort.flow.cautions)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("age", [*range(1, 100), *range(1, 60), 122, 131, 150, 191]),  # in months
        ("age", [*range(60, 90), 95, 96, 99]),
        ("MMSE", np.linspace(-4, 2, 25)),  # z-scores
        ("admissions", [0] * 40 + [1] * 15 + [2] * 6 + [3, 3, 8]),
        ("saturation", [90, 92, 93, 94, 95, 96, 97, 98, 99, 100] * 3),
        ("change", [*range(-9, 10)] * 2),
        ("trend", [-1, 0, 1] * 10),
        ("abeta", [*range(400, 1700, 50), 888, 999]),
    ],
)
def test_real_values_are_not_taken_for_codes(name, values):
    assert_array_equal(read(values, name), values)


def test_a_doubt_about_most_cells_is_asked_and_not_dropped():
    table = pd.DataFrame({"il6": [*LEVELS, *["ND"] * 60], "dx": ["CN", "AD"] * 50})
    with pytest.raises(cl.CohortError, match="not detected"):
        cl.load_cohort(table.assign(x=np.sin(range(100))), label="dx")


@pytest.mark.parametrize("first", [43466, 20190101])
def test_a_date_that_is_written_as_a_number_is_no_feature(first):
    with pytest.raises(cl.CohortError, match="holds dates"):
        read(range(first, first + 28), "visit_date")


def test_a_bound_is_its_number_and_is_recorded():
    cohort = cohort_of([*LEVELS, ">70", ">70"])
    assert cohort.features["x"].iloc[-1] == 70
    assert cohort.changes.query("column == 'x'")["cells"].tolist() == [2]


def test_value_subjects_reads_a_bound_as_load_cohort_does():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame({"abeta": [1300.0, *rng.integers(400, 1200, 39)]})
    text = numbers.astype(object)
    text.loc[0, "abeta"] = ">1300"
    options = {"y": np.arange(40) % 2, "model": "logistic", "budget": 400, "n_jobs": 1}
    with pytest.warns(UserWarning, match="bounded"):
        found = cl.value_subjects(text, **options)
    assert_array_equal(found.values, cl.value_subjects(numbers, **options).values)


@pytest.mark.parametrize("seed", range(60))
def test_cells_that_differ_stay_different_or_the_change_is_recorded(seed):
    rng = np.random.default_rng(seed)
    usual = [LEVELS, ["0", "1", "2", "3"], ["AA", "Aa"], ["F", "M"], ["+"], ["left", "right"]]
    odd = [
        "-",
        "aa",
        "n/a",
        "None",
        "unknown",
        "999",
        "-4",
        "9",
        ">2",
        "<1",
        ">=65",
        "Left",
        "female",
        "12%",
        "true",
        "++",
        "é",
        "e",
        "-9999",
    ]
    cells = np.array([*rng.choice(usual[seed % 6], 60), *rng.choice(odd, 3, replace=False)])
    try:
        cohort = cohort_of(cells)
    except cl.CohortError as error:
        assert "codebook=" in str(error)
        return
    pairs = pd.DataFrame({"cell": cells, "value": cohort.features["x"]})
    kept = pairs.dropna().value_counts().groupby("value").max().sum()  # one spelling per value
    assert cohort.changes.query("column == 'x'")["cells"].sum() >= len(cells) - kept
