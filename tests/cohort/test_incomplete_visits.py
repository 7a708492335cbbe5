import numpy as np
import pandas as pd
import pytest
from made_up import CLASSES, cohort
from numpy.testing import assert_allclose

import cohortlens as cl
from cohortlens.cohort.incomplete import TOO_FEW, complete_cases
from cohortlens.cohort.traits import FILLED

OPTIONS = {"id": "id", "time": "month", "label": "dx", "classes": list(CLASSES)}


@pytest.fixture
def visits():
    return cohort("continuum", 0, 60).drop(columns="age")


def test_a_visit_needs_half_of_its_features_and_the_papers_need_all(visits):
    visits.loc[0, ["score0", "score1", "score2"]] = np.nan
    visits.loc[4:7, ["score0", "score1", "score2", "score3"]] = np.nan
    visits.loc[8:11, "score5"] = np.nan
    loaded = cl.load_cohort(
        visits.assign(family=visits["id"] // 2), "markers", family="family", **OPTIONS
    )
    assert len(loaded.labels) == 236
    assert loaded.flow.reasons == {"1": TOO_FEW}
    assert loaded.losses[loaded.losses["feature"].isna()]["excluded"].sum() == 4
    complete = complete_cases(loaded)
    assert_allclose(complete.features, visits.dropna().filter(like="score"))
    assert_allclose(complete.months, visits.dropna()["month"])
    assert complete.families.tolist()[:4] == [0, 1, 2, 2]
    assert list(complete.flow.reasons) == ["1", "2"]
    assert list(loaded.flow.reasons) == ["1"]


def test_fixed_traits_and_age_reach_every_visit(visits):
    rng, is_first = np.random.default_rng(0), visits["month"] == 0
    whole = pd.DataFrame(
        {
            "age": rng.integers(60, 80, 60).repeat(4) + visits["month"] / 12,
            "sex": rng.choice(["f", "m"], 60).repeat(4),
            "diploma": rng.integers(2, size=60).repeat(4),
            "birth_weight": rng.normal(3, 0.5, 60).repeat(4),
        }
    )
    given = whole.where(is_first, axis=0).assign(
        sex=whole["sex"].where(visits.index % 4 == 2),
        birth_weight=whole["birth_weight"].where(visits.index % 4 < 2),
    )
    loaded = cl.load_cohort(visits.join(given), "markers", **OPTIONS)
    assert loaded.features["sex"].tolist() == whole["sex"].tolist()
    numbers = ["age", "diploma", "birth_weight"]
    assert_allclose(loaded.features[numbers], whole[numbers], atol=0.005)
    changes = loaded.changes[loaded.changes["change"] == FILLED]
    assert changes["cells"].tolist() == [180, 180, 180, 120]


def test_measurements_stay_with_their_visit(visits):
    late = visits["id"].astype(float).pow(0.5).where(visits["month"] > 0)  # fixed, but found later
    visits["score0"] = visits["score0"].where(visits["month"] == 0)
    visits["score1"] = visits["score1"].where(visits["month"] < 30)
    loaded = cl.load_cohort(visits.assign(late=late), "markers", features="score*,late", **OPTIONS)
    assert loaded.features.isna().sum().tolist() == [180, 60, 0, 0, 0, 0, 60]
