"""The base model, the limits of new subjects' risks, and who is eligible under a horizon."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import cohortlens as cl
from cohortlens.selection.base_model import base_features

QUICK = {"label": "dx", "quick": True, "method": "knn", "model": "logistic", "remove": "never"}


def people(n=300, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 4)), columns=["age", "csf_tau", "csf_ab", "walk"])
    ill = rng.random(n) < expit(0.5 * table["age"] + 2 * table["csf_tau"])
    return table.assign(sex=rng.choice(["F", "M"], n), dx=np.where(ill, "yes", "no"))


@pytest.mark.parametrize(
    ("features", "named", "expected"),
    [
        ((), (), ("age", "sex")),
        ((), ("csf*", "AGE"), ("age", "csf_tau", "csf_ab")),
        ("csf*,walk", (), ()),
        ("age,sex", (), ()),
    ],
)
def test_the_base_is_what_was_named_or_else_the_demographics(features, named, expected):
    assert base_features(cl.load_cohort(people(), label="dx", features=features), named) == expected


def test_a_downloads_base_is_its_clinical_features(simulated):
    base = base_features(cl.load_cohort(simulated / "adni"), ())
    assert base == ("age", "sex", "APOE4", "MMSE", "LDELTOTAL", "LIMMTOTAL")


def test_added_value_is_the_lead_over_the_same_model_on_the_base():
    run = cl.run_selection(people(), features="csf_*", base="age,sex", **QUICK)
    base = cl.run_selection(people(), features="age,sex", **QUICK)
    assert run.summary["added_auc"] == pytest.approx(run.summary["auc"] - base.summary["auc"])
    assert run.summary["added_auc_interval"][0] > 0.1
    assert "added_auc" not in base.summary


def test_patterns_choose_and_drop_columns_but_never_the_label(simulated):
    assert list(cl.load_cohort(people(), label="dx", drop="CSF*").features) == [
        "age",
        "walk",
        "sex",
    ]
    assert "dx" not in cl.load_cohort(people(), label="dx", features="*").features
    cohort = cl.load_cohort(simulated / "adni", features="*Hippocampus,RAVLT_*")
    assert {"Left-Hippocampus", "RAVLT_learning"} <= set(cohort.features)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base": "*"}, "names every feature"),
        ({"base": "pet*"}, "No column matches"),
        ({"threshold": 1}, "less than 1"),
        ({"protocol": "paper", "model": None, "method": None}, "study of removal"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(cl.CohortError, match=message):
        cl.run_selection(people(), **QUICK | options)


def test_a_risks_limits_have_the_width_that_theory_gives(tmp_path):
    train, new = people(400).drop(columns="sex"), people(30, 1).drop(columns=["sex", "dx"])
    cl.run_selection(train, tmp_path, **QUICK | {"quick": False})
    rows = cl.predict(tmp_path, new, threshold=0.8).predictions
    assert (rows["predicted"] == "yes").equals(rows["risk_yes"] >= 0.8)
    assert_allclose(rows["risk_low_no"], 1 - rows["risk_high_yes"])
    X, fresh = (np.column_stack([each[list(new)], np.ones(len(each))]) for each in (train, new))
    risks = LogisticRegression().fit(X, train["dx"]).predict_proba(X)[:, 1]
    covariance = np.linalg.inv(X.T * risks * (1 - risks) @ X)
    errors = np.sqrt(np.sum(fresh @ covariance * fresh, axis=1))
    halves = (logit(rows["risk_high_yes"]) - logit(rows["risk_low_yes"])) / 2
    assert np.median(halves / errors) == pytest.approx(2, rel=0.3)


def test_eligibility_never_looks_past_the_horizon():
    courses = {
        "stable": "MMMMM",
        "reverts": "MCCCC",
        "reverts later": "MMMMC",
        "converts, then back": "MDMMM",
        "converts later": "MMMMD",
    }
    names = {"C": "CN", "M": "MCI", "D": "AD"}
    visits = pd.DataFrame(
        [
            (who, 12 * visit, names[code], len(who))
            for who, course in courses.items()
            for visit, code in enumerate(course)
        ],
        columns=["id", "month", "dx", "score"],
    )
    options = {"id": "id", "time": "month", "label": "dx", "from_": "MCI", "to": "AD"}
    whole = cl.load_cohort(visits, horizon=24, **options).to_frame()
    assert whole["label"].tolist() == ["sMCI", "sMCI", "sMCI", "pMCI", "sMCI"]
    cut = cl.load_cohort(visits[visits["month"] <= 24], horizon=24, **options).to_frame()
    pd.testing.assert_frame_equal(whole, cut)
    assert list(cl.load_cohort(visits, **options).subjects) == ["stable", "converts later"]


def test_each_held_out_risk_lies_within_its_own_limits():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 2)), columns=["a", "b"])
    table["dx"] = np.where(2 * table["a"] + rng.logistic(size=150) > 0, "yes", "no")
    rows = cl.run_selection(table, **QUICK).predictions
    assert (rows["risk_low_yes"] < rows["risk_yes"]).all()
    assert (rows["risk_yes"] < rows["risk_high_yes"]).all()
    assert (rows["risk_high_yes"] - rows["risk_low_yes"]).median() < 0.4
