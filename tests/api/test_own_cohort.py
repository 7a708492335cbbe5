"""A cohort of the user's own, through a mapping file or a reader object."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cohortlens as cl

MANUAL = (Path(__file__).parents[2] / "docs/cohorts.md").read_text("utf-8")
MAPPING = re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1]
QUICK = {"model": "logistic", "method": "knn", "quick": True, "n_jobs": 1}


def clinic(folder, prefix="A", seed=0):
    """Write a clinic's four tables. Return each subject's baseline, and whether they convert."""
    rng, n = np.random.default_rng(seed), 70
    mmse = rng.integers(22, 31, n)
    truth = pd.DataFrame(
        {
            "subject": [f"{prefix}{number:02}" for number in range(n)],
            "label": np.where(mmse + rng.normal(0, 3, n) < 26, "pMCI", "sMCI"),
            "age": rng.uniform(60, 85, n).round(1),
            "sex": rng.choice(["F", "M"], n),
            "MMSE": np.where(np.arange(n) == 5, np.nan, mmse),
        }
    )
    visits = pd.concat(
        pd.DataFrame(
            {
                "PID": truth["subject"],
                "WAVE": wave,
                "SEEN": f"{2010 + year}-03-01",
                "DX": np.where((truth["label"] == "pMCI") & (year == 2), 3, 2),
                "AGE_YEARS": (truth["age"] + year).round(1),
                "MMSCORE": (truth["MMSE"] - year).fillna(-9),
                "GAIT": rng.normal(1, 0.2, n).round(2),
            }
        )
        for year, wave in enumerate(["bl", "m12", "m24"])
    )
    folder.mkdir()
    visits[["PID", "WAVE", "SEEN", "DX", "AGE_YEARS"]].to_csv(folder / "dx.csv", index=False)
    tests = visits[["PID", "WAVE", "MMSCORE", "GAIT"]].sample(frac=1, random_state=0)
    tests[:100].to_csv(folder / "tests.csv", index=False)
    later = tests[100:].rename(columns={"MMSCORE": "MMSE_TOTAL"})
    later.replace({"WAVE": {"bl": "Baseline"}}).to_csv(folder / "tests_later.csv", index=False)
    people = truth[["subject", "sex"]].set_axis(["PID", "GENDER"], axis=1)
    people.to_csv(folder / "people.csv", index=False)
    return truth


class ClinicReader:
    stages = ("CN", "MCI", "Dementia")
    features = ("age", "sex", "MMSE")

    def read(self, path):
        later = pd.read_csv(path / "tests_later.csv").rename(columns={"MMSE_TOTAL": "MMSCORE"})
        tests = pd.concat([pd.read_csv(path / "tests.csv"), later]).replace(
            {"Baseline": "bl", -9: np.nan}
        )
        rows = pd.read_csv(path / "dx.csv").merge(tests).merge(pd.read_csv(path / "people.csv"))
        names = {"PID": "subject", "SEEN": "date", "AGE_YEARS": "age", "GENDER": "sex"}
        rows = rows.rename(columns=names | {"MMSCORE": "MMSE"})
        return rows.assign(diagnosis=rows.pop("DX").map({2: "MCI", 3: "Dementia"}))


@pytest.fixture
def truth(tmp_path):
    return clinic(tmp_path / "clinic")


@pytest.fixture(params=["mapping", "reader"])
def how(request, write):
    if request.param == "reader":
        return {"reader": ClinicReader()}
    return {"mapping": write("memory.toml", MAPPING)}


def test_the_tables_become_the_conversion_cohort(truth, how, tmp_path):
    cohort = cl.load_cohort(tmp_path / "clinic", **how)
    assert_frame_equal(cohort.to_frame(), truth, check_dtype=False)


def test_tables_passed_over_are_named_without_naming_a_subject(truth, tmp_path, write):
    write("clinic/rooms.csv", "room,floor | 1,2")
    write("clinic/A07_diary.csv", "day,mood | 1,2")
    cohort = cl.load_cohort(tmp_path / "clinic", mapping=write("memory.toml", MAPPING))
    assert "'<subject>.csv', 'rooms.csv'" in cohort.flow.notes[0]


def test_options_reach_visits_and_other_columns(truth, how, tmp_path):
    options = {"features": "GAIT", "where": "age < 70"}
    cohort = cl.load_cohort(tmp_path / "clinic", "markers", **options, **how)
    assert list(cohort.features) == ["GAIT"]
    assert cohort.classes == ("MCI", "Dementia")
    assert len(cohort.labels) == 3 * (truth["age"] < 70).sum()
    assert sorted(set(cohort.months.round())) == [0, 12, 24]


def test_external_and_new_data_are_read_as_the_training_data_was(truth, how, tmp_path):
    other = clinic(tmp_path / "other", "B", 1)
    run = cl.run_selection(tmp_path / "clinic", external=tmp_path / "other", **how, **QUICK)
    counts = other["label"].value_counts()
    assert run.summary["external"]["class_rows"] == [counts["sMCI"], counts["pMCI"]]
    from_folder = run.predict(tmp_path / "other").predictions
    from_export = run.predict(other, id="subject").predictions
    assert_frame_equal(from_folder[["subject", "p_pMCI"]], from_export[["subject", "p_pMCI"]])


def test_a_stored_run_asks_for_its_reader_or_mapping(truth, how, tmp_path):
    folder, out = tmp_path / "clinic", tmp_path / "run"
    run = cl.run_selection(folder, out, **how, **QUICK)
    if "mapping" in how:
        how = {"mapping": how["mapping"].rename(tmp_path / "moved.toml")}
    with pytest.raises(cl.CohortError, match=f"{next(iter(how))}="):
        cl.predict(out, folder)
    assert cl.predict(out, folder, **how).predictions["subject"].tolist() == [*truth["subject"]]
    again = cl.run_selection(out=out, config=out / "config.toml", **how)
    assert_frame_equal(again.values, run.values)


def test_a_download_and_an_own_cohort_check_each_other(truth, tmp_path, write, simulated):
    mapping, folder, adni = write("memory.toml", MAPPING), tmp_path / "clinic", simulated / "adni"
    options = QUICK | {"features": "age,MMSE"}
    run = cl.run_selection(adni, external=folder, external_mapping=mapping, **options)
    assert run.summary["external"]["n_subjects"] == len(truth)
    run = cl.run_selection(folder, mapping=mapping, external=adni, **options)
    assert run.summary["external"]["cohort"] == "ADNI"


def test_other_stages_are_classes_or_a_conversion(truth, tmp_path, write, command):
    mapping = write("m.toml", MAPPING.replace("MCI", "frail").replace("Dementia", "dependent"))
    folder = tmp_path / "clinic"
    assert cl.load_cohort(folder, mapping=mapping).classes == ("frail", "dependent")
    cohort = cl.load_cohort(folder, mapping=mapping, from_="frail", to="dependent")
    assert cohort.labels.tolist() == (truth["label"] == "pMCI").tolist()
    assert (
        "Memory clinic: 70 subjects, 210 rows"
        in command("inspect", folder, "--mapping", mapping)[1]
    )


@pytest.mark.parametrize(
    ("clock", "months"),
    [
        ('visit = "V"', [0, 6]),
        ('time = "T" | time_unit = "years"', [0, 18]),
        ('date = "D"', [0, 24]),
    ],
)
def test_each_kind_of_time_places_the_visits(write, clock, months):
    table = write(
        "t.csv",
        "P,V,T,D,diagnosis,x | a,bl,0,2010-01-01,CN,1 | a,m06,1.5,2012-01-01,MCI,2"
        " | b,bl,0,2010-01-01,MCI,4 | b,m06,1.5,2012-01-01,CN,3",
    )
    mapping = write("m.toml", f'subject = "P" | {clock} | features = ["x"]')
    cohort = cl.load_cohort(table, "markers", mapping=mapping, keep="x")
    assert cohort.months.round().tolist() == months * 2


def test_without_visits_each_subject_has_one_row(write, tmp_path):
    write("data/a.csv", "P,diagnosis | a,CN | b,AD | c,CN | d,AD")
    write("data/b.csv", "P,x | d,4 | c,3 | b,2 | a,1")
    mapping = write("m.toml", 'subject = "P" | features = ["x"]')
    cohort = cl.load_cohort(tmp_path / "data", mapping=mapping, keep="x")
    assert cohort.features["x"].tolist() == [1, 2, 3, 4]
    assert cohort.labels.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('subject = "PID"', "", "lacks the entry 'subject'"),
        ('subject = "PID"', "subject = PID", "cannot be read"),
        ('"PID"', '"ID"', "No table has both the mapping's subject column, 'ID'"),
        ("stages", "stage", "no entry 'stage'"),
        ("missing = [-9]", "missing = true", "'missing': Input should be"),
        ('date = "SEEN"', 'time = "SEEN"', "time and time_unit go together"),
        ('"SEEN"', '"WHEN"', "No table has the column 'WHEN'"),
        ('"AGE_YEARS"', '"AGE_YRS"', "column 'AGE_YRS', which no table has"),
        ("[codes.DX]", "[codes.DIAG]", "column 'DIAG', which no table has"),
        ('"sex", "MMSE"]', '"sex", "MOCA"]', "no column 'MOCA'"),
        ("[3, 4]", "[4]", "holds '3', which the mapping does not explain"),
        ("[3, 4]", "[2, 3]", "gives '2.*' two meanings"),
        (', "Dementia"]', "]", "'Dementia', which is not among its stages"),
        ('diagnosis = "DX"', 'status = "DX"', "no column 'diagnosis'"),
        ('per_subject = ["sex"]', "", "people.csv holds 'sex'.*per_subject"),
        ('["sex"]', '["sex", "age"]', "'A00' has several values of 'age'"),
    ],
)
def test_a_bad_mapping_says_what_is_wrong(truth, tmp_path, write, old, new, words):
    with pytest.raises(cl.CohortError, match=words):
        cl.load_cohort(tmp_path / "clinic", mapping=write("m.toml", MAPPING.replace(old, new)))


@pytest.mark.parametrize(
    ("rows", "words"),
    [([1], "must return a table"), (pd.DataFrame({"id": [1]}), "a column 'subject'")],
)
def test_a_bad_reader_says_what_is_wrong(tmp_path, rows, words):
    class Wrong:
        def read(self, path):
            return rows

    with pytest.raises(cl.CohortError, match=words):
        cl.load_cohort(tmp_path, reader=Wrong())
