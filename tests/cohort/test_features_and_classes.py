"""Which columns become features, and what the classes are."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cohortlens as cl

CASES = Path(__file__).parents[1] / "cases"
KEYS = {"id": "id", "label": "dx"}
CONVERSION = KEYS | {"time": "months", "from_": "MCI", "to": "Dementia"}


def classes_of(names, **options):
    table = pd.DataFrame({"dx": names * 10})
    table["x"] = np.random.default_rng(0).normal(size=len(table))
    return cl.load_cohort(table, label="dx", **options)


def test_every_follow_up_column_is_held_back():
    assert list(cl.load_cohort(CASES / "follow-up/in.csv", **KEYS).features) == ["x1", "x2"]


def test_real_features_stay_and_a_give_away_is_named():
    cohort = cl.load_cohort(CASES / "real-features/in.csv", **KEYS)
    assert list(cohort.features) == ["x1", "csf_fluid", "time_to_complete_TMT"]
    assert "'ptau217'" in " ".join(cohort.flow.cautions)


@pytest.mark.parametrize("option", ["keep", "features"])
@pytest.mark.parametrize(
    ("case", "name"), [("real-features/in.csv", "ptau217"), ("follow-up/in.csv", "n_visits")]
)
def test_the_users_word_beats_a_guess(case, name, option):
    assert name in cl.load_cohort(CASES / case, **KEYS, **{option: [name]}).features


@pytest.mark.parametrize(
    ("options", "message"),
    [({"keep": ["dx"]}, "cannot be a feature"), ({"keep": ["x1"], "drop": ["x1"]}, "both name")],
)
def test_what_cannot_be_kept(options, message):
    with pytest.raises(cl.CohortError, match=message):
        cl.load_cohort(CASES / "follow-up/in.csv", **KEYS, **options)


def test_an_age_given_as_the_time_is_a_feature_at_baseline():
    rows = [
        (f"s{n}", 60.5 + n + 2 * visit, "Dementia" if visit and n % 2 else "MCI", n % 7 / 3)
        for n in range(20)
        for visit in (1, 0)
    ]
    table = pd.DataFrame(rows, columns=["id", "age", "dx", "x"])
    found = cl.load_cohort(table, **CONVERSION | {"time": "age"}).to_frame().set_index("subject")
    assert found["age"].to_dict() == {f"s{n}": 60.5 + n for n in range(20)}


@pytest.mark.parametrize(
    "names",
    [
        ["non-converter", "converter"],
        ["Nondemented", "Converted", "Demented"],
        ["CN", "MCI", "AD"],
        ["nonresponder", "responder"],
        ["not frail", "frail"],
        ["2", "10"],
    ],
)
def test_names_order_the_classes(names):
    cohort = classes_of(names[::-1])
    assert list(cohort.classes) == names
    assert not cohort.flow.cautions


def test_an_order_by_the_alphabet_is_never_silent():
    assert "positive=" in " ".join(classes_of(["red", "blue"]).flow.cautions)
    assert classes_of(["red", "blue"], positive="blue").classes == ("red", "blue")
    assert not classes_of(["red", "blue"], classes=["red", "blue"]).flow.cautions


def test_merged_classes_keep_their_place_and_are_recorded():
    path = CASES / "class-order/cdr.csv"
    cohort = cl.load_cohort(path, label="CDR", merge=["impaired=0.5,1,2"])
    impaired = pd.read_csv(path)["CDR"] > 0
    assert cohort.classes == ("0", "impaired")
    assert cohort.to_frame()["label"].eq("impaired").tolist() == impaired.tolist()
    assert cohort.changes.query("change.str.contains('impaired')")["cells"].sum() == impaired.sum()


def test_a_class_that_is_too_small_is_pointed_to_merge(command, tmp_path):
    path = CASES / "class-order/cdr.csv"
    status, text = command("select", path, "--label", "CDR", "--out", tmp_path / "run")
    assert status == 2
    assert "--merge" in text


@pytest.mark.parametrize(
    ("merge", "message"), [(["x=a,z"], "no class 'z'"), (["x=a,b", "y=b,c"], "two classes")]
)
def test_a_bad_merge(merge, message):
    with pytest.raises(cl.CohortError, match=message):
        classes_of(["a", "b", "c"], merge=merge)


def followed(n=150):
    """Return how and when each subject's follow-up ended, and their visits."""
    rng = np.random.default_rng(0)
    ends = pd.DataFrame(
        {
            "id": [f"s{number:03}" for number in range(n)],
            "months": rng.integers(1, 60, n),
            "dx": rng.choice(["MCI", "Dementia", "Dead"], n),
            "x": rng.normal(size=n),
        }
    )
    return ends, pd.concat([ends.assign(months=0, dx="MCI"), ends])


@pytest.mark.parametrize("classes", [(), ("MCI", "Dementia", "Dead"), ("Dead", "MCI", "Dementia")])
def test_dying_is_never_conversion(classes):
    ends, visits = followed()
    found = cl.load_cohort(visits, **CONVERSION, classes=classes).to_frame()
    assert found["label"].eq("pMCI").tolist() == ends["dx"].eq("Dementia").tolist()


def test_the_risk_beside_deaths_is_aalen_and_johansens():
    ends, visits = followed()
    risk, free = 0.0, 1.0
    for month in range(1, 37):
        at_risk, now = ends["months"].ge(month).sum(), ends["dx"][ends["months"] == month]
        risk += free * now.eq("Dementia").sum() / at_risk
        free *= 1 - now.ne("MCI").sum() / at_risk
    cohort = cl.load_cohort(visits, **CONVERSION, horizon=36, death_window=60)
    assert np.average(cohort.labels, weights=cohort.weights) == pytest.approx(risk)
    assert cohort.censoring.kaplan_meier_risk()[0] == pytest.approx(risk)
