"""A time to an event, from a time and a status or from visits."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cohortlens as cl
from cohortlens.api.execute import fingerprint
from cohortlens.api.resolving import settings_for
from cohortlens.cohort.external import external_cohort
from cohortlens.cohort.new_subjects import new_subjects
from cohortlens.cohort.training import Training
from cohortlens.settings import Definition, PredictSettings
from cohortlens.settings.config import to_toml

STATUS = {"id": "id", "label": "status", "duration": "months", "event": "ill", "competing": "death"}
VISITS = {"id": "id", "time": "months", "label": "dx", "from_": "MCI", "to": "Dementia"}
PERIODS = {"id": "id", "label": "dem", "duration": "age_end", "start": "age", "features": "x"}


def followed(n=120, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": [f"s{seed}-{number}" for number in range(n)],
            "months": rng.integers(1, 70, n).astype(float),
            "status": rng.choice(["alive", "ill", "death"], n),
            "age": rng.uniform(60, 90, n).round(2),
            "x": rng.normal(size=n).round(3),
        }
    )


def endings(cohort):
    table = cohort.to_frame()
    return {row.subject: (row.label, round(row.time_to_event, 4)) for row in table.itertuples()}


def reasons(cohort):
    return dict(cohort.flow.exclusions().to_numpy())


def test_a_time_and_a_status_become_the_labels():
    table = followed()
    cohort = cl.load_cohort(table, **STATUS, horizon="36,12")
    codes = table["status"].map({"alive": 0, "ill": 1, "death": 2})
    assert cohort.labels.tolist() == list(zip(table["months"], codes, strict=True))
    assert list(cohort.features) == ["age", "x"]
    assert cohort.outcome.horizons == (12, 36)
    assert (cohort.outcome.event, cohort.outcome.competing) == ("ill", "death")
    counts = [cohort.facts[name] for name in ("n_censored", "n_events", "n_competing")]
    assert counts == np.bincount(codes).tolist()


@pytest.mark.parametrize("given", [36, 36.0, "36", [36], np.int64(36)])
def test_one_horizon_is_stored_as_a_number(given):
    assert "horizon = 36.0\n" in to_toml(settings_for(Definition, None, {"horizon": given}))


def test_the_options_survive_a_config_file(tmp_path):
    settings = settings_for(Definition, None, STATUS | {"horizon": [60, 24], "event": 1})
    (tmp_path / "config.toml").write_text(to_toml(settings))
    assert dict(settings_for(Definition, None, {"config": tmp_path / "config.toml"})) == dict(
        settings
    )


@pytest.mark.parametrize(("no", "yes"), [(0, 1), ("no", "Yes"), (False, True), (0.0, 1.0)])
def test_a_plain_yes_or_no_needs_no_event(no, yes):
    table = followed()
    ill = table.pop("status").eq("ill")
    table["relapse"] = ill.map({False: no, True: yes})
    cohort = cl.load_cohort(table, id="id", label="relapse", duration="months")
    assert cohort.labels["status"].tolist() == ill.astype(int).tolist()
    assert cohort.outcome.event == "relapse"


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"competing": None}, "Counting the dead as censored"),
        ({}, {"event": None}, "Say which is the event"),
        ({}, {"event": "ill,death"}, "both name 'death'"),
        ({}, {"competing": "dead"}, "There is no class 'dead'"),
        ({}, {"horizon": 70}, "No one was followed for 70 months"),
        ({}, {"horizon": "0.5,12"}, "No event came within 0.5 months"),
        ({}, {"horizon": "12,-1"}, "greater than 0"),
        ({}, {"outcome": "class"}, "duration= is for outcome='time'"),
        ({}, {"features": "months,x"}, "cannot be a feature"),
        ({}, {"death_window": 12}, "not for duration="),
        ({}, {"start": "age"}, "different units"),
        ({}, {"start": "age", "time_unit": "years"}, "Most times .* are negative"),
        ({}, {"duration": "age"}, "holds ages"),
        ({}, {"duration": None, "outcome": "time"}, "needs each subject's length of follow-up"),
        ({"time": 5.5}, {"duration": "time", "horizon": 3}, "time_unit="),
        ({"end": "2020-01-01"}, {"duration": "end"}, "holds dates"),
        ({"end": "2020-01-01"}, {"duration": "end", "start": "age"}, "only one holds dates"),
        ({"id": ["a", "b"] * 60}, {}, "has several rows"),
        (
            {"censored": [0, 1] * 60},
            {"label": "censored", "event": None, "competing": None},
            "Say which is the event",
        ),
    ],
)
def test_a_doubt_stops_the_run(change, options, message):
    with pytest.raises(cl.CohortError, match=message):
        cl.load_cohort(followed().assign(**change), **STATUS | options)


def test_deaths_are_censored_only_under_another_name():
    table = followed()
    cohort = cl.load_cohort(table, **STATUS | {"competing": None}, merge="over=alive,death")
    assert cohort.labels["status"].tolist() == table["status"].eq("ill").astype(int).tolist()


@pytest.mark.parametrize("hidden", ["\x1b[31m{}\x1b[0m", "\x1b[1;31m {}\x1b(B\x1b[m", "{}\u200b"])
@pytest.mark.parametrize("every", [1, 7])
def test_marks_that_cannot_be_seen_do_not_change_a_status(hidden, every):
    table = followed()
    table.loc[0, "status"] = "NA"
    marked = table.copy()
    marked.loc[::every, "status"] = table["status"].map(hidden.format)
    cohort = cl.load_cohort(marked, **STATUS)
    assert endings(cohort) == endings(cl.load_cohort(table, **STATUS))
    assert cohort.changes["change"].str.endswith("into 'death'").any()


def test_an_unnamed_third_code_is_a_caution():
    table = followed().assign(status=[0, 1, 2] * 40)
    cohort = cl.load_cohort(table, id="id", label="status", duration="months", event=1)
    assert "count as censored" in cohort.flow.cautions[0]


def test_those_without_a_usable_ending_are_counted():
    table = followed()
    table.loc[:2, "months"] = [np.nan, 0, -2.5]
    table.loc[3:4, "status"] = [None, "unknown"]
    assert reasons(cl.load_cohort(table, **STATUS)) == {
        "s0-0": "No time",
        "s0-1": "Follow-up ends at or before baseline",
        "s0-2": "Follow-up ends at or before baseline",
        "s0-3": "No status",
        "s0-4": "No status",
    }


def test_a_time_that_was_taken_for_a_code_is_a_caution():
    table = followed()
    table.loc[:2, "months"] = 999
    cohort = cl.load_cohort(table, **STATUS)
    assert set(reasons(cohort).values()) == {"No time"}
    assert "read as missing in 'months'" in cohort.flow.cautions[0]


def test_an_unknown_unit_leaves_the_times_as_they_are():
    table = followed().rename(columns={"months": "time"})
    table["time"] *= 31
    cohort = cl.load_cohort(table, **STATUS | {"duration": "time"})
    assert cohort.labels["time"].tolist() == table["time"].tolist()
    assert cohort.outcome.horizons[0] % 100 == 0
    assert cohort.outcome.horizons[0] < table["time"].max()
    assert "units of time, a round time" in cohort.flow.notes[0]
    in_days = cl.load_cohort(table, **STATUS | {"duration": "time"}, time_unit="days")
    assert in_days.labels["time"] == pytest.approx(table["time"] * 12 / 365.25)


def test_dates_give_the_time_between_them():
    table = followed()
    days = table.pop("months") * 30
    table["seen"] = pd.Timestamp("2010-01-13") + pd.to_timedelta(np.arange(120), "D")
    table["ended"] = (table["seen"] + pd.to_timedelta(days, "D")).dt.strftime("%d/%m/%Y")
    cohort = cl.load_cohort(table, **STATUS | {"duration": "ended"}, start="seen")
    assert cohort.labels["time"] == pytest.approx(days * 12 / 365.25)
    assert list(cohort.features) == ["age", "x"]


def test_a_subject_starts_at_their_first_row_and_may_have_periods(write):
    path = write(
        "ages.csv",
        "id,age,age_end,dem,x | a,72,75,1,9 | a,70,75,1,1 | b,71.4,80,0,2 | b,73,,,9 "
        "| c,62,63,1,9 | c,60,62,0,3 | c,63,69,0,9 | d,60,61,0,4 | d,61,64.5,0,9 | e,80,79,1,5",
    )
    cohort = cl.load_cohort(path, **PERIODS)
    expected = {"a": ("dem", 60), "b": ("censored", 103.2), "c": ("dem", 36), "d": ("censored", 54)}
    assert endings(cohort) == expected
    assert cohort.features["x"].tolist() == [1, 2, 3, 4]
    assert set(cl.load_cohort(path, **PERIODS, where="x > 1").subjects) == {"b", "c", "d"}


def test_rows_that_disagree_stop_the_run(write):
    path = write("ages.csv", "id,age,age_end,dem,x | a,70,75,1,1 | b,70,75,0,2 | b,72,76,1,3")
    with pytest.raises(cl.CohortError, match="subject 'b' disagree"):
        cl.load_cohort(path, **PERIODS)


@pytest.mark.parametrize(
    "leak",
    [
        lambda table: np.log(table["months"]) + 0.123,
        lambda table: table["age"] + table["months"] / 12,
        lambda table: table["months"].gt(30).map({True: "late", False: "soon"}),
        lambda table: (table["status"].eq("ill") & table["months"].lt(30)).astype(int),
        lambda table: table["months"].where(table["status"] == "death", table["x"] + 99.5),
        lambda table: table["status"].eq("death").astype(int),
        lambda table: table["x"].where(table["status"] == "ill"),
    ],
)
def test_a_column_that_gives_the_outcome_away_is_no_feature(leak):
    table = followed(240)
    cohort = cl.load_cohort(table.assign(other=leak(table)), **STATUS)
    assert list(cohort.features) == ["age", "x"]
    assert "'other'" in cohort.flow.cautions[0]


def test_a_strong_predictor_stays_and_patterns_skip_the_duration():
    table = followed(240)
    table["marker"] = table["months"] / 20 + table["x"] / 2
    assert "marker" in cl.load_cohort(table, **STATUS).features
    assert list(cl.load_cohort(table, **STATUS, features="m*").features) == ["marker"]


def test_an_unedited_codebook_gives_the_same_cohort(tmp_path, command):
    followed().assign(fu_days=lambda table: table["x"] + 9).to_csv(tmp_path / "in.csv", index=False)
    flags = [word for name, value in STATUS.items() for word in (f"--{name}", value)]
    command(
        "inspect",
        tmp_path / "in.csv",
        *flags,
        "--write-codebook",
        tmp_path / "book.csv",
        "--why",
        "s0-1",
    )
    first = cl.load_cohort(tmp_path / "in.csv", **STATUS)
    second = cl.load_cohort(tmp_path / "in.csv", **STATUS, codebook=tmp_path / "book.csv")
    assert fingerprint(second) == fingerprint(first)


@pytest.mark.parametrize(("column", "value"), [("months", 33.5), ("status", "alive")])
def test_the_fingerprint_covers_time_and_status(column, value):
    table = followed().assign(status=["ill", "death", "alive"] * 40)
    before = fingerprint(cl.load_cohort(table, **STATUS))
    table.loc[0, column] = value
    assert fingerprint(cl.load_cohort(table, **STATUS)) != before


COURSES = {
    "converts": {0: "MCI", 12: "MCI", 18: None, 24: "Dementia", 30: "Dead"},
    "at once": {0: "MCI", 6: "Dementia", 12: "MCI"},
    "reverts": {0: "MCI", 12: "CN", 48: "MCI"},
    "brief": {0: "MCI", 1: "MCI", 9: "withdrawn"},
    "dies": {0: "MCI", 6: "MCI", 30: "Dead"},
    "dies late": {0: "MCI", 6: "MCI", 31: "Dead"},
    "dies unseen": {0: "MCI", 4: "Dead"},
    "never back": {0: "MCI", 40: "Dead"},
    "healthy": {0: "CN", 12: "Dementia"},
}
SHEET = pd.DataFrame(
    [
        (name, month, dx, month + len(name) / 7)
        for name in COURSES
        for month, dx in COURSES[name].items()
    ],
    columns=["id", "months", "dx", "x"],
)


def test_visits_give_each_subjects_ending():
    cohort = cl.load_cohort(SHEET[::-1], **VISITS, outcome="time", horizon=36)
    assert endings(cohort) == {
        "converts": ("Dementia", 18),
        "at once": ("Dementia", 3),
        "reverts": ("censored", 48),
        "brief": ("censored", 1),
        "dies": ("death", 30),
        "dies late": ("censored", 6),
        "dies unseen": ("death", 4),
    }
    assert set(reasons(cohort)) == {"never back", "healthy"}
    assert cohort.features["x"].tolist() == pytest.approx([len(n) / 7 for n in cohort.subjects])
    assert cohort.facts["uncounted_deaths"] == 1
    assert cohort.fate_of("converts") == "converts is included, as Dementia at 18 months."


def test_the_window_can_be_widened():
    found = endings(cl.load_cohort(SHEET, **VISITS, outcome="time", death_window=40))
    assert (found["dies late"], found["never back"]) == (("death", 31), ("death", 40))


def test_death_as_the_event_keeps_its_date():
    cohort = cl.load_cohort(SHEET, **VISITS | {"to": "Dead"}, outcome="time")
    assert endings(cohort)["dies late"] == ("Dead", 31)
    assert cohort.outcome.competing is None


def test_a_class_at_a_horizon_has_the_same_window():
    cohort = cl.load_cohort(SHEET, **VISITS, horizon=36)
    assert set(cohort.subjects) == {"converts", "at once", "reverts", "dies", "dies unseen"}
    assert cohort.facts["deaths"] == 2


def test_a_class_has_one_horizon():
    with pytest.raises(cl.CohortError, match="several times only with outcome='time'"):
        cl.load_cohort(SHEET, **VISITS, horizon=[12, 36])


def external(data, main):
    return external_cohort(data, main.definition, Training.of(main))


def test_an_external_table_takes_the_training_horizon():
    main, table = cl.load_cohort(followed(), **STATUS), followed(seed=1)
    table["months"] *= 3
    found = external(table, main)
    assert found.outcome == main.outcome
    assert found.labels["time"].tolist() == table["months"].tolist()
    with pytest.raises(cl.CohortError, match="No one was followed"):
        external(table.assign(months=table["months"] / 9), main)


def test_an_external_cohort_without_deaths_is_a_caution():
    main, table = cl.load_cohort(followed(), **STATUS), followed(seed=1)
    found = external(table[table["status"] != "death"], main)
    assert "Only one of the two cohorts records death" in found.flow.cautions[0]


def test_a_download_meets_another_or_an_exported_table(simulated):
    options = {"outcome": "time", "horizon": "24,36", "features": "MMSE,LDELTOTAL"}
    main = cl.load_cohort(simulated / "adni", **options)
    aibl = cl.load_cohort(simulated / "aibl", **options)
    assert_frame_equal(external(simulated / "aibl", main).to_frame(), aibl.to_frame())
    assert_frame_equal(external(main.to_frame(), main).to_frame(), main.to_frame())
    assert_frame_equal(external(main.to_frame(), aibl).to_frame(), main.to_frame())


def test_new_subjects_need_no_outcome_and_start_at_their_first_row():
    table = followed().assign(age_end=lambda rows: rows["age"] + rows.pop("months") / 12)
    main = cl.load_cohort(table, **STATUS | {"duration": "age_end"}, start="age")
    new = pd.DataFrame({"id": ["a", "a", "b"], "age": [72.0, 70.0, 80.0], "x": [9.0, 1.0, 2.0]})
    settings = PredictSettings(id="id", outcome="time", start="age")
    found, _ = new_subjects(new, settings, Training.of(main), main.definition)
    assert found.features.to_numpy().tolist() == [[70, 1], [80, 2]]
    assert found.to_frame()["label"].isna().all()


def test_raw_paquid_needs_no_recoding(public):
    path = public / "paquid/paquid.csv"
    cohort = cl.load_cohort(path, id="ID", label="dem", event=1, duration="agedem", start="age")
    first = pd.read_csv(path).sort_values(["ID", "age"]).drop_duplicates("ID").query("agedem > age")
    assert cohort.labels["time"] == pytest.approx(12 * (first["agedem"] - first["age"]))
    assert cohort.labels["status"].tolist() == first["dem"].tolist()
    assert "age" in cohort.features
    assert "agedem" not in cohort.features
