"""Eligibility, conversion labels, horizons, joins and conditions."""

import shutil

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats
from statsmodels.duration.survfunc import SurvfuncRight

import cohortlens as cl
from cohortlens.api.description import describe

COURSES = {
    "stable": "MM-M",
    "converts": "M-MDD",
    "reverts": "MCM",
    "back_from_dementia": "MDM",
    "alone": "M-",
    "healthy": "CMD",
    "late_start": "-MD",
}
SHEET = {
    "id": "who",
    "time": "month",
    "label": "dx",
    "classes": "CN,MCI,AD",
    "from_": "MCI",
    "to": "AD",
}


def sheet():
    names = {"C": "CN", "M": "MCI", "D": "AD", "-": None}
    rows = [
        (who, 6 * visit, names[code], 30.0 - visit)
        for who, course in COURSES.items()
        for visit, code in enumerate(course)
    ]
    return pd.DataFrame(rows, columns=["who", "month", "dx", "score"]).sample(
        frac=1, random_state=0
    )


def test_a_clinics_sheet_gets_the_papers_rules():
    cohort = cl.load_cohort(sheet(), features="score", **SHEET)
    rows = cohort.to_frame().set_index("subject")
    assert rows["label"].to_dict() == {"stable": "sMCI", "converts": "pMCI", "late_start": "pMCI"}
    assert rows["score"].to_dict() == {"stable": 30, "converts": 30, "late_start": 29}
    assert cohort.flow.reasons == {
        "healthy": "Not MCI at baseline",
        "alone": "No follow-up diagnosis",
        "reverts": "Diagnosis reverted",
        "back_from_dementia": "Diagnosis reverted",
    }


def test_a_horizon_needs_a_known_unit_of_time():
    table = sheet().rename(columns={"month": "wave"})
    options = SHEET | {"time": "wave", "horizon": 12, "features": "score"}
    with pytest.raises(cl.CohortError, match="time_unit="):
        cl.load_cohort(table, **options)
    labels = (
        cl.load_cohort(table, time_unit="months", **options)
        .to_frame()
        .set_index("subject")["label"]
    )
    assert labels.to_dict() == {
        "stable": "sMCI",
        "converts": "sMCI",
        "reverts": "sMCI",
        "back_from_dementia": "pMCI",
        "late_start": "pMCI",
    }


def test_weights_undo_the_bias_of_dropping_the_censored():
    rng, n = np.random.default_rng(0), 4000
    event, leaves = np.ceil(rng.exponential(100, n)), np.ceil(rng.exponential(50, n))
    months, converted = np.minimum(event, leaves), event <= leaves
    table = pd.DataFrame(
        {
            "who": np.tile(np.arange(n), 2),
            "month": np.r_[np.zeros(n), months],
            "dx": np.r_[["MCI"] * n, np.where(converted, "AD", "MCI")],
            "score": rng.random(2 * n),
        }
    )
    cohort = cl.load_cohort(table, horizon=36, **SHEET)
    curve = SurvfuncRight(months, converted)
    risk = 1 - curve.surv_prob[curve.surv_times <= 36][-1]
    assert np.average(cohort.labels, weights=cohort.weights) == pytest.approx(risk, abs=1e-9)
    assert cohort.censoring.kaplan_meier_risk().estimate == pytest.approx(risk)
    assert abs(risk - (1 - np.exp(-0.36))) < 0.02 < cohort.labels.mean() - risk


@pytest.mark.parametrize("name", ["adni", "aibl"])
def test_the_readers_recover_the_simulators_truth(simulated, name):
    cohort = cl.load_cohort(simulated / name)
    truth = pd.read_csv(simulated / "truth.csv", index_col="subject")
    truth = truth[truth["cohort"] == name.upper()]
    rows, expected = cohort.to_frame().set_index("subject"), truth.dropna(subset="label")
    assert rows["label"].to_dict() == expected["label"].to_dict()
    assert cohort.facts["simulated"]
    expected = expected.loc[rows.index]
    assert rows.shape[1] == 1 + 6 + 103
    np.testing.assert_allclose(
        rows[["APOE4", "MMSE", "LIMMTOTAL", "LDELTOTAL", "eTIV"]],
        expected[["APOE4", "MMSE", "LIMMTOTAL", "LDELTOTAL", "eTIV"]],
    )
    np.testing.assert_allclose(
        rows["Left-Hippocampus"] * rows["eTIV"], expected["Left-Hippocampus"]
    )
    np.testing.assert_allclose(rows["age"], expected["age"], atol=0.6)
    words = {
        "not MCI": "Not MCI",
        "no follow-up": "No follow-up",
        "reverted": "reverted",
        "no scan": "No baseline scan",
        "failed scan": "failed",
    }
    assert all(
        words[why] in cohort.flow.reasons[who] for who, why in truth["excluded"].dropna().items()
    )


@pytest.mark.parametrize("purpose", ["select", "markers"])
def test_row_order_column_order_and_file_form_change_nothing(simulated, tmp_path, purpose):
    rng = np.random.default_rng(0)
    for number, path in enumerate(sorted((simulated / "adni").glob("*.csv"))):
        table = pd.read_csv(path)
        table = table.iloc[rng.permutation(len(table)), rng.permutation(table.shape[1])].rename(
            columns=str.lower
        )
        if number % 3:
            table.to_csv(
                tmp_path / path.name,
                index=False,
                **(
                    {"sep": ";", "decimal": ",", "encoding": "utf-16"}
                    if number % 3 == 1
                    else {"sep": "\t", "na_rep": "NA"}
                ),
            )
        else:
            table.astype({name: "str" for name in ("abeta", "tau") if name in table}).to_parquet(
                tmp_path / f"{path.stem}.parquet"
            )
    assert_frame_equal(
        cl.load_cohort(tmp_path, purpose).to_frame(),
        cl.load_cohort(simulated / "adni", purpose).to_frame(),
    )


def test_raw_tables_and_adnimerge_give_the_same_visits(simulated, tmp_path):
    for path in (simulated / "adni").glob("*.csv"):
        if "ADNIMERGE" not in path.name:
            (tmp_path / path.name).write_bytes(path.read_bytes())
    merged = cl.load_cohort(next((simulated / "adni").glob("ADNIMERGE*")), "markers")
    assert_frame_equal(cl.load_cohort(tmp_path, "markers").to_frame(), merged.to_frame(), atol=2e-3)
    losses = merged.losses[merged.losses["feature"].isna()]
    assert (losses["rows"] - losses["excluded"]).tolist() == np.bincount(merged.labels).tolist()


def test_adnimerge_alone_says_what_is_absent_and_goes_on(simulated):
    cohort = cl.load_cohort(next((simulated / "adni").glob("ADNIMERGE*")))
    assert "Hippocampus" in cohort.volumes
    assert "LIMMTOTAL" not in cohort.features
    assert any("'LIMMTOTAL'" in note for note in cohort.flow.notes)
    assert any("103" in note for note in cohort.flow.notes)


def test_any_column_can_be_a_feature_or_a_condition(simulated):
    cohort = cl.load_cohort(
        simulated / "adni",
        features="abeta,AV45,MMSE",
        where=["ABETA < 977", "PTGENDER = Female or age >= 70"],
    )
    assert list(cohort.features) == ["ABETA", "AV45", "MMSE"]
    assert cohort.features["ABETA"].max() < 977
    assert ((cohort.context["sex"] == "female") | (cohort.context["age"] >= 70)).all()
    assert "Does not meet at baseline: ABETA < 977" in cohort.flow.to_frame()["step"].tolist()


PEOPLE = pd.DataFrame(
    {
        "id": list("abcdef"),
        "dx": ["CN", "AD"] * 3,
        "Left-x": [1.0, 2, 3, 4, None, -6],
        "pet scan": ["pos", "pos", "neg", "Neg", None, "pos"],
    }
)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("Left-x>=2", "bcd"),
        ("left-x != 2", "acdf"),
        ("pet scan = POS", "abf"),
        ("`pet scan` not in ('pos')", "cd"),
        ("Left-x in [1, 2] or Left-x < -5", "abf"),
        ("Left-x is not missing and id != a", "bcdf"),
    ],
)
def test_conditions(condition, expected):
    assert (
        "".join(cl.load_cohort(PEOPLE, id="id", label="dx", where=condition).subjects) == expected
    )


@pytest.mark.parametrize(
    "condition",
    [
        "__import__('os').getcwd()",
        "Left-x + 1",
        "Left-x > 1 and",
        "",
        "Left-x > high",
        "pet scan = positive",
        "Left-x > 1,5",
    ],
)
def test_other_conditions_are_refused(condition):
    with pytest.raises(cl.CohortError, match=r"where=|never holds"):
        cl.load_cohort(PEOPLE, id="id", label="dx", where=condition)


def test_a_join_takes_the_nearest_earlier_row_and_keeps_every_visit(write):
    visits = write(
        "visits.csv", "id,seen,dx | 001,2011-06-01,CN | 001,2012-06-01,AD | 002,2011-06-01,CN"
    )
    labs = write(
        "labs.csv",
        "ID;drawn;tau | 1;20.01.2011;1,5 | 1;30.05.2011;2,5 | 1;02.06.2011;3,5 | 2;02.06.2011;9 "
        "| 3;01.01.2011;7",
    )
    cohort = cl.load_cohort(visits, id="id", time="seen", label="dx", join=labs, features="tau")
    np.testing.assert_array_equal(cohort.features["tau"], [2.5, 3.5, np.nan])
    with pytest.raises(cl.CohortError, match="would multiply rows"):
        cl.load_cohort(
            visits, id="id", time="seen", label="dx", join=write("twice.csv", "id,tau | 1,1 | 1,2")
        )


def test_characteristics_use_the_papers_tests(simulated):
    cohort = cl.load_cohort(simulated / "adni")
    table = describe(cohort).cohort_tables.characteristics.groupby("variable").first()
    mmse = [cohort.features["MMSE"][cohort.labels == label] for label in (0, 1)]
    assert table.loc["MMSE", ["mean", "p"]].tolist() == pytest.approx(
        [mmse[0].mean(), stats.mannwhitneyu(*mmse).pvalue]
    )
    assert table.loc["APOE4", "p"] == pytest.approx(
        stats.chi2_contingency(pd.crosstab(cohort.features["APOE4"], cohort.labels)).pvalue
    )


def test_inspect_shows_the_flow_exports_and_looks_subjects_up(simulated, command, tmp_path):
    status, printed = command("inspect", simulated / "aibl", "--export", tmp_path / "t.csv")
    assert status == 0
    assert "Simulated AIBL: 28 subjects" in printed
    assert "714" in printed
    assert list(pd.read_csv(tmp_path / "t.csv"))[:3] == ["subject", "label", "age"]
    reverter = (
        pd.read_csv(simulated / "truth.csv").query("reverter and cohort == 'ADNI'")["RID"].iloc[0]
    )
    assert (
        "excluded: Diagnosis reverted"
        in command("inspect", simulated / "adni", "--why", reverter)[1]
    )
    assert command("inspect", simulated / "adni", "--export", tmp_path / "t.csv")[0] == 2


@pytest.mark.parametrize(
    "text",
    [
        "who,visit,tau | stable,m36,1",
        "who,drawn,tau | stable,2011-01-31,1",
        "who,LPYR,tau | stable,2011,1",
    ],
)
def test_a_join_whose_time_cannot_be_compared_is_refused(text, write):
    with pytest.raises(cl.CohortError, match="later measurements cannot be kept out"):
        cl.load_cohort(sheet(), join=write("labs.csv", text), **SHEET)


def test_a_follow_up_scan_is_never_the_baseline_scan(write):
    scans = write(
        "aseg.csv",
        "Measure:volume,Left-Hippocampus,ICV | stable_ses-01,3000,1e6 | converts,3100,1e6 | "
        "late_start_ses-04,3200,1e6",
    )
    assert (
        cl.load_cohort(sheet(), volumes=scans, **SHEET).flow.reasons["late_start"]
        == "No baseline scan"
    )


def test_a_download_may_hold_unrelated_and_rival_tables(simulated, tmp_path, write):
    merged = shutil.copy(next((simulated / "adni").glob("ADNIMERGE*")), tmp_path)
    options = {
        "features": "ABETA,MMSE",
        "where": ["DX_bl = LMCI", "EXAMDATE > 2006-01-01"],
        "to": "AD",
    }
    alone = cl.load_cohort(merged, **options)
    rid = alone.subjects[alone.features["ABETA"].isna()][0].split("-")[1]
    others = {
        "empty": "",
        "bare": "RID,VISCODE,MMSCORE",
        "drugs": "RID,VISCODE,EXAMDATE | 2,bl,09/--/2005",
        "done": "RID,VISCODE,MOCA | 2,bl,Yes",
        "assay": f"RID,VISCODE,ABETA | {rid},bl,170",
    }
    for name, text in others.items():
        write(f"{name}.csv", text)
    assert_frame_equal(cl.load_cohort(tmp_path, **options).to_frame(), alone.to_frame())


def test_the_scheduled_visit_at_the_horizon_counts(simulated):
    labels = cl.load_cohort(simulated / "adni", horizon=36).to_frame().set_index("subject")["label"]
    truth = pd.read_csv(simulated / "truth.csv", index_col="subject").loc[labels.index]
    assert ((labels == "pMCI") == (truth["conversion_month"] <= 36)).all()
