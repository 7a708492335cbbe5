"""NACC's and ADNI's columns follow their dictionaries, by every route and in no other data."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import cohortlens as cl

CASES = Path(__file__).parents[1] / "cases"
NACC = CASES / "nacc" / "investigator_nacc99.csv"
ADNI = CASES / "adni-biomarkers" / "adni"
BIOMARKERS = ["CENTILOIDS", "GFAP_Q", "TRABSCOR"]
NACC_CODES = {
    "ANIMALS": [95, 96, 97, 98, -4],
    "DIABETES": [9, -4],
    "BILLS": [8, 9, -4],
    "SMOKYRS": [88, 99, -4],
    "HEIGHT": [88.8, -4],
    "TRAILB": [995, 996, 997, 998, -4],
}


def baselines():
    return pd.read_csv(NACC).query("NACCVNUM == 1")


@pytest.fixture(params=["folder", "join"])
def adni(request, tmp_path):
    if request.param == "folder":
        return lambda **options: cl.load_cohort(ADNI, **options)
    for name in ("DXSUM.csv", "MMSE.csv"):
        shutil.copy(ADNI / name, tmp_path)
    return lambda **options: cl.load_cohort(tmp_path, join=sorted(ADNI.glob("U*")), **options)


@pytest.mark.parametrize("name", NACC_CODES)
def test_naccs_codes_are_missing(name):
    cohort, raw = cl.load_cohort(NACC, features=[name]), baselines()[name]
    assert_array_equal(cohort.features.iloc[:, 0], raw.mask(raw.isin(NACC_CODES[name])))


def test_naccs_codes_are_missing_in_a_condition_and_a_joined_table(tmp_path):
    table, expected = pd.read_csv(NACC), baselines().query("15 < ANIMALS < 95")["NACCID"].tolist()
    table.drop(columns="ANIMALS").to_csv(rest := tmp_path / NACC.name, index=False)
    baselines()[["NACCID", "ANIMALS"]].to_csv(joined := tmp_path / "fluency.csv", index=False)
    options = {"features": ["NACCAGE"], "where": ["ANIMALS > 15"]}
    assert cl.load_cohort(NACC, **options).to_frame()["subject"].tolist() == expected
    assert cl.load_cohort(rest, join=[joined], **options).to_frame()["subject"].tolist() == expected


def test_a_raw_name_means_the_raw_column():
    cohort = cl.load_cohort(NACC, features=["NACCAGE"], where=["NACCAPOE in (1, 3)"])
    expected = baselines().query("NACCAPOE in (1, 3)")["NACCID"]
    assert cohort.to_frame()["subject"].tolist() == expected.tolist()


def test_a_column_outside_the_dictionary_is_said_to_be_unchecked(tmp_path):
    pd.read_csv(NACC).assign(OURS=range(48)).to_csv(path := tmp_path / NACC.name, index=False)
    cautions = " ".join(cl.load_cohort(path, features=["OURS", "ANIMALS"]).flow.cautions)
    assert "'OURS': not in our dictionary" in cautions


def test_the_dictionary_never_touches_other_data():
    table = pd.DataFrame({"ANIMALS": range(70, 100), "dx": ["CN", "AD"] * 15})
    cohort = cl.load_cohort(table, label="dx", features=["ANIMALS"])
    assert cohort.features["ANIMALS"].tolist() == list(range(70, 100))


def test_negative_centiloids_are_measurements(adni):
    cohort = adni(features=["CENTILOIDS"], where=["CENTILOIDS < 20"])
    assert len(cohort.features) == 7
    assert {-1, -4} <= set(cohort.features["CENTILOIDS"])


def test_adnis_codes_are_missing_by_either_route(adni):
    features = adni(features=BIOMARKERS).features
    assert features["GFAP_Q"].isna().tolist()[:3] == [True, True, False]
    assert features["TRABSCOR"].isna().tolist()[:2] == [True, False]
    assert_frame_equal(features, cl.load_cohort(ADNI, features=BIOMARKERS).features)


def test_a_codebook_overrules_the_dictionary(write):
    codebook = write("codebook.csv", "column,type | ANIMALS,number")
    cohort = cl.load_cohort(NACC, features=["ANIMALS"], codebook=codebook)
    assert_array_equal(cohort.features.iloc[:, 0], baselines()["ANIMALS"])
