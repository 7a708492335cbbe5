"""Deaths as each cohort records them, and what the studies make of them."""

import shutil

import numpy as np
import pandas as pd
import pytest

import cohortlens as cl
from cohortlens.api.execute import fingerprint
from cohortlens.learners.dataset import Dataset
from cohortlens.markers.forecast import at_risk

TIME = {"outcome": "time", "features": "MMSE"}


def months(start, end):
    return (pd.Timestamp(end) - pd.Timestamp(start)).days * 12 / 365.25


def deaths(cohort):
    table = cohort.to_frame().query("label == 'death'")
    return dict(zip(table["subject"], table["time_to_event"], strict=True))


@pytest.fixture
def adni(write):
    """Everyone is seen on 1 March 2018 and 2019. Subject 1 converts."""
    rows = [
        f"ADNI3,{rid},{visit},{date},{3 if (rid, visit) == (1, 'm12') else 2},{20 + rid % 7}"
        for rid in range(1, 13)
        for visit, date in (("bl", "2018-03-01"), ("m12", "2019-03-01"))
    ]
    header = "PHASE,RID,VISCODE,EXAMDATE,DIAGNOSIS,MMSCORE"
    folder = write("adni/DXSUM.csv", " | ".join([header, *rows])).parent
    write(
        "adni/ADVERSE.csv",
        "RID,SAEDEATH,AEOUTCOME,AEHDTHDT | 1,1,5,2019-05-01 | 2,0,1, | 2,1,,2019-06-01 "
        "| 3,,Fatal,2019 | 4,1,5, | 5,1,5,2021-06-01 | 6,0,1, | 7,1,5,2018-12-01",
    )
    write("adni/RECADV.csv", "RID,AEHDEATH,AEHDTHDT | 8,1,07/04/2019 | 9,1,09/--/2019 | 10,0,-4")
    write(
        "adni/STUDYSUM.csv",
        "RID,SDPRIMARY,SDDATE | 2,1,2019-09-01 | 11,1,2020-03-01 | 12,2,2019-04-01",
    )
    return folder


def test_adni_dates_a_death_by_its_best_record(adni):
    def midway(first, last):
        return (months("2018-03-01", first) + months("2018-03-01", last)) / 2

    cohort = cl.load_cohort(adni, **TIME)
    assert deaths(cohort) == pytest.approx(
        {
            "ADNI-2": months("2018-03-01", "2019-06-01"),
            "ADNI-3": midway("2019-03-01", "2019-12-31"),
            "ADNI-8": months("2018-03-01", "2019-07-04"),
            "ADNI-9": midway("2019-09-01", "2019-09-30"),
            "ADNI-11": midway("2019-03-01", "2020-03-01"),
        }
    )
    assert cohort.facts["uncounted_deaths"] == 3  # undated, too late, and before the last visit


def test_an_unreadable_table_of_deaths_stops_only_what_needs_it(adni):
    (adni / "ADVERSE.csv").write_text("RID,RID,SAEDEATH\n1,1,1\n")
    assert len(cl.load_cohort(adni, features="MMSE").subjects) == 12
    with pytest.raises(cl.CohortError, match="needs 'deaths'"):
        cl.load_cohort(adni, **TIME)


def test_nacc_gives_the_month_or_year_of_a_death(write):
    endings = ["0,8888,88", "1,2011,7", "1,2012,99", "1,9999,99", "0,8888,88", "1,2015,1"]
    rows = [
        f"NACC00000{n},{year},1,15,{4 if (n, year) == (0, 2011) else 3},{20 + n},{ending}"
        for n, ending in enumerate(endings)
        for year in (2010, 2011)
    ]
    header = "NACCID,VISITYR,VISITMO,VISITDAY,NACCUDSD,NACCMMSE,NACCDIED,NACCYOD,NACCMOD"
    cohort = cl.load_cohort(write("investigator_nacc.csv", " | ".join([header, *rows])), **TIME)
    expected = {
        "NACC000001": months("2010-01-15", "2011-07-16"),
        "NACC000002": months("2010-01-15", "2012-07-01"),
    }
    assert deaths(cohort) == pytest.approx(expected, abs=0.02)
    assert cohort.facts["uncounted_deaths"] == 2


def test_oasis3_gives_an_age_at_death(write):
    rows = [
        f"OAS3000{n},{day},{1 if (n, day) == (1, 365) else 0.5},{20 + n}"
        for n in range(1, 5)
        for day in (0, 365)
    ]
    write("oasis/cdr.csv", " | ".join(["OASISID,days_to_visit,CDRTOT,MMSE", *rows]))
    path = write(
        "oasis/demographics.csv",
        "OASISID,AgeatEntry,AgeatDeath | OAS30001,70.2, | OAS30002,70.25,72.75 "
        "| OAS30003,70.5,72 | OAS30004,70.1,80.3",
    )
    assert deaths(cl.load_cohort(path.parent, **TIME)) == pytest.approx(
        {"OAS30002": 30, "OAS30003": 24}
    )


def test_a_mapping_can_name_a_date_of_death(write):
    write(
        "own/visits.csv",
        "PID,SEEN,DX,MMSE | a,2010-01-01,MCI,25 | a,2011-01-01,Dementia,20 | b,2010-05-01,MCI,27 "
        "| b,2011-05-01,MCI,27 | c,2010-01-01,MCI,28 | c,2013-01-01,MCI,28",
    )
    folder = write("own/people.csv", "PID,DOD | a, | b,2012-02-01 | c,").parent
    mapping = write(
        "own.toml",
        'subject = "PID" | date = "SEEN" | per_subject = ["death_date"] | [columns] '
        '| diagnosis = "DX" | MMSE = "MMSE" | death_date = "DOD"',
    )
    cohort = cl.load_cohort(folder, mapping=mapping, outcome="time")
    assert deaths(cohort) == pytest.approx({"b": months("2010-05-01", "2012-02-01")})
    assert list(cohort.features) == ["MMSE"]


@pytest.fixture(scope="module")
def planted(simulated):
    """The simulated subjects with MCI, and their course by a loop over the table of diagnoses."""
    truth = pd.read_csv(simulated / "truth.csv").query("cohort == 'ADNI'").set_index("RID")
    visits = pd.read_csv(next(simulated.glob("adni/DXSUM*")), parse_dates=["EXAMDATE"])
    adverse = pd.concat(pd.read_csv(path) for path in simulated.glob("adni/*ADV*"))
    dated = set(adverse["RID"][adverse["AEHDTHDT"].str.len() == 10])
    courses = {}
    for rid, own in visits.dropna(subset="DIAGNOSIS").sort_values("EXAMDATE").groupby("RID"):
        times = [months(own["EXAMDATE"].iloc[0], date) for date in own["EXAMDATE"]]
        codes, death = own["DIAGNOSIS"].tolist(), truth.loc[rid, "death_month"]
        if codes[0] != 2:
            continue
        if 3 in codes:
            ending = "Dementia", (times[codes.index(3) - 1] + times[codes.index(3)]) / 2
        elif truth.loc[rid, "death_recorded"] and rid not in dated:
            ending = "roughly", death
        elif death - times[-1] <= 24:
            ending = "death", death
        else:
            ending = "censored", times[-1]
        courses[f"ADNI-{rid}"] = ending
    table = pd.DataFrame(courses.values(), list(courses), ["label", "months"])
    return table[table["months"] > 0]


def test_the_readers_recover_the_simulated_truth(simulated, planted):
    found = cl.load_cohort(simulated / "adni", **TIME).to_frame().set_index("subject")
    exact = planted[planted["label"] != "roughly"]
    assert exact["label"].eq("death").sum() > 10
    assert set(found.index) <= set(planted.index)
    assert found["label"][exact.index].tolist() == exact["label"].tolist()
    assert found["time_to_event"][exact.index].tolist() == pytest.approx(
        exact["months"].tolist(), abs=1e-3
    )


def test_midpoints_are_near_the_true_onsets(simulated):
    found = cl.load_cohort(simulated / "adni", **TIME).to_frame().query("label == 'Dementia'")
    truth = pd.read_csv(simulated / "truth.csv").query("label == 'pMCI' and not wrong_label")
    both = found.merge(truth, on="subject")
    assert len(both) > 40
    assert np.median(np.abs(both["time_to_event"] - both["onset_month"])) < 6


def test_an_earlier_death_is_a_known_non_event_in_a_download(simulated, planted):
    cohort = cl.load_cohort(simulated / "adni", features="MMSE", horizon=60)
    labels = cohort.to_frame().set_index("subject")["label"]
    early = planted[planted["months"] < 55]
    died = early.index[early["label"] == "death"]
    assert set(labels[died]) == {"sMCI"}
    assert cohort.facts["deaths"] >= len(died) >= 5
    assert labels.index.intersection(early.index[early["label"] == "censored"]).empty


def test_the_papers_label_takes_no_notice_of_a_downloads_deaths(simulated, tmp_path):
    without = shutil.ignore_patterns("ADVERSE*", "RECADV*", "STUDYSUM*")
    folder = shutil.copytree(simulated / "adni", tmp_path / "adni", ignore=without)
    both = [cl.load_cohort(path, features="MMSE") for path in (folder, simulated / "adni")]
    assert fingerprint(both[0]) == fingerprint(both[1])


def test_the_forecast_knows_that_the_dead_do_not_convert():
    courses = {
        "converts": {24: "Dementia", 30: "Dead"},
        "stays": {24: "MCI", 60: "MCI"},
        "dies": {24: "MCI", 30: "Dead"},
        "dies unseen": {20: "Dead"},
        "dies late": {18: "MCI", 43: "Dead"},
        "converts unmeasured": {18: "MCI", 25: "Dementia", 30: "Dead"},
    }
    rng = np.random.default_rng(0)
    rows = [
        (f"{name}/{copy}", month, dx, np.nan if month == 25 else rng.normal())
        for name, later in courses.items()
        for copy in range(15)
        for month, dx in ({0: "MCI", 12: "MCI"} | later).items()
    ]
    table = pd.DataFrame(rows, columns=["id", "months", "dx", "x"])
    cohort = cl.load_cohort(table, "markers", id="id", time="months", label="dx", features="x")
    subjects, names = pd.factorize(cohort.subjects)
    data = Dataset(
        cohort.features, cohort.labels, subjects, cohort.weights, cohort.outcome, None, None
    )
    people = at_risk(data, cohort.months, 12, 36, cohort.deaths)
    kinds = pd.Series(names[people.subjects]).str.split("/").str[0]
    assert set(kinds) == {"converts", "stays", "dies", "dies unseen"}
    assert set(kinds[people.censoring.deaths]) == {"dies", "dies unseen"}
    # Of 90, 30 leave at month 6 after the landmark; a quarter of the others convert.
    assert np.average(people.censoring.events, weights=people.censoring.weights()) == pytest.approx(
        0.25
    )
