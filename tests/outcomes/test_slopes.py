"""A score's change per year as the outcome."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cohortlens as cl
from cohortlens.selection.record import dataset_of

SHEET = {"id": "id", "time": "month", "label": "MMSE", "outcome": "slope"}
QUICK = {"quick": True, "budget": 600, "n_jobs": 1}


def visits(n=300, spread=0.0, seed=0):
    """Everyone loses a point a year, and `spread` more for each unit of `tau`."""
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(n), counts := rng.integers(3, 7, n))
    years = np.concatenate([np.arange(count) for count in counts])
    tau = rng.normal(size=n)[who]
    score = 20 + rng.normal(size=n)[who] - (1 + spread * tau) * years
    noisy = score + 1.5 * rng.normal(size=who.size)
    table = pd.DataFrame({"id": who, "month": 12 * years, "MMSE": noisy, "tau": tau + years})
    return table.sample(frac=1, random_state=0)


def slopes_of(table):
    return table.groupby("id").apply(lambda own: np.polyfit(own["month"] / 12, own["MMSE"], 1)[0])


@pytest.mark.parametrize(("options", "first_month"), [({}, 12), ({"drop": "MMSE"}, 0)])
def test_slopes_are_least_squares_lines_and_features_come_from_the_baseline(options, first_month):
    table = visits(40)
    rows = cl.load_cohort(table, **SHEET, **options).to_frame().astype({"subject": int})
    rows = rows.set_index("subject").sort_index()
    assert_allclose(rows["label"], slopes_of(table[table["month"] >= first_month]))
    assert_allclose(rows["tau"], table[table["month"] == 0].sort_values("id")["tau"])
    assert ("MMSE" in rows) == (first_month > 0)


def test_a_baseline_scores_own_error_does_not_predict_the_slope():
    table = visits(500)
    baseline = table[table["month"] == 0].sort_values("id")["MMSE"]
    assert np.corrcoef(baseline, slopes_of(table))[0, 1] ** 2 > 0.15  # what is to be avoided
    run = cl.run_selection(table, **SHEET, **QUICK)
    assert "MMSE" in run.summary["features_used"]
    assert abs(run.summary["r2"]) < 0.03


def test_true_differences_in_decline_are_found_and_predicted_from_baselines(tmp_path):
    run = cl.run_selection(visits(spread=1.5), tmp_path, model="ridge", **SHEET, **QUICK)
    assert run.summary["r2"] > 0.5
    new = visits(50, spread=1.5, seed=1)
    predicted = (
        cl.predict(tmp_path, new).predictions.astype({"subject": int}).sort_values("subject")
    )
    truth = -1 - 1.5 * new[new["month"] == 0].sort_values("id")["tau"]
    assert_allclose(predicted["predicted"], truth, atol=0.6)


def test_weights_are_one_over_each_slopes_variance():
    table = visits(4000, spread=0.5)
    cohort = cl.load_cohort(table, **SHEET)
    later = table[table["month"] > 0].groupby("id")["month"]
    spans = (later.var(ddof=0) * later.size() / 144)[cohort.subjects.astype(int)]
    expected = 1 / (0.5**2 + 1.5**2 / spans)
    assert_allclose(cohort.weights, expected / expected.mean(), rtol=0.1)


def test_held_out_scores_never_reach_the_training_weights():
    data, _ = dataset_of(cl.load_cohort(visits(60, spread=1), **SHEET))
    held = np.arange(60) < 20
    lines = data.weighting
    other = replace(lines, slopes=lines.slopes + 9 * held, residuals=lines.residuals + 99 * held)
    changed = replace(data, weighting=other, weights=other.weights())
    assert_array_equal(
        changed.of_subjects(~held).reweighted().weights,
        data.of_subjects(~held).reweighted().weights,
    )


def test_a_download_gives_slopes_too(simulated):
    cohort = cl.load_cohort(simulated / "adni", label="MMSE", outcome="slope")
    assert "MMSE" in cohort.features
    assert np.unique(cohort.subjects).size == len(cohort.labels)
    assert np.average(cohort.labels, weights=cohort.weights) < 0


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda table: table[table["month"] < 24], {}, "after the baseline"),
        (lambda table: table.rename(columns={"month": "wave"}), {"time": "wave"}, "unit of column"),
        (lambda table: table, {"time": None}, "needs visits in order"),
    ],
)
def test_what_gives_no_slope_is_refused(change, options, message):
    with pytest.raises(cl.CohortError, match=message):
        cl.load_cohort(change(visits(30)), **SHEET | options)
