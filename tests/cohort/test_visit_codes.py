import numpy as np
import pandas as pd
import pytest

from cohortlens.cohort.visit_codes import visit_code, visit_times

WEEK = 7 * 12 / 365.25


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["bl", "m06", "M012", "m108"], [0, 6, 12, 108]),
        (["Screening", "enrolment", "Baseline visit", "12 months"], [0, 0, 0, 12]),
        (["baseline_arm_1", "month_12_arm_1", "6_month_follow_up_arm_2"], [0, 12, 6]),
        (["Baseline (Arm 1: Drug A)", "Year 2 (Arm 1: Drug A)"], [0, 24]),
        (["ses-baseline", "ses-M012", "ses-18mo"], [0, 12, 18]),
        (["week -2", "Week 0", "week-6", "y2", "1.5 years"], [-2 * WEEK, 0, 6 * WEEK, 24, 18]),
        (["bl", "m6", "m12", "visit 2", "final", None], [0, 6, 12, np.nan, np.nan, np.nan]),
    ],
)
def test_names_with_a_unit_are_months(names, expected):
    times, in_months = visit_times(pd.Series(names))
    np.testing.assert_allclose(times, expected)
    assert in_months


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["v01", "v02", "v03", "Visit 10", "visit_4_arm_1"], [1, 2, 3, 10, 4]),
        (["ses-01", "ses-2"], [1, 2]),
        (["T0", "tp1", "Time point 2"], [0, 1, 2]),
        (["baseline", "fu1", "Follow-up 2"], [0, 1, 2]),
        (["wave1", "W2"], [1, 2]),
        (["post", "pre"], [1, 0]),
        (["v1", "v2", "fu1"], [1, 2, np.nan]),
    ],
)
def test_numbered_names_give_only_an_order(names, expected):
    times, in_months = visit_times(pd.Series(names))
    np.testing.assert_allclose(times, expected)
    assert not in_months


@pytest.mark.parametrize("code", ["v01", "v02", "v03", "4_sc", "4_bl", "scmri", "init"])
def test_adnis_codes_mean_nothing_elsewhere(code):
    assert visit_code(code) == code
