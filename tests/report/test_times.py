"""The pages for a time to an event, on made-up data. Nobody is censored before 48 months."""

import re

import numpy as np
import pandas as pd
import pytest
from reading_pages import changed, grid, report
from sklearn.metrics import roc_auc_score
from stated_numbers import misstated, wrong_findings

import cohortlens as cl
from cohortlens.report.subjects import page_data

COLUMNS = {
    "id": "id",
    "label": "status",
    "duration": "months",
    "event": "ill",
    "competing": "death",
}
QUICK = COLUMNS | {"quick": True, "budget": 200}


def people(n=200, seed=0):
    rng = np.random.default_rng(seed)
    marker, other = rng.normal(size=(2, n))
    times = np.array(
        [rng.exponential(60 * np.exp(-marker)), rng.exponential(150, n), rng.uniform(48, 70, n)]
    )
    table = {"id": [f"{seed}p{i}" for i in range(n)], "age": rng.normal(70, 5, n)}
    status = np.array(["ill", "death", "censored"])[times.argmin(axis=0)]
    return pd.DataFrame(table).assign(
        marker=marker, other=other, months=times.min(axis=0), status=status
    )


def ill_by(table, months):
    return table["status"].eq("ill") & (table["months"] <= months)


@pytest.fixture(scope="module")
def outsiders():
    """Only two of them fall ill within a year."""
    table = people(80, 1)
    return table.drop(table.index[ill_by(table, 12)][2:])


@pytest.fixture(scope="module")
def run(outsiders):
    return cl.run_selection(people(), external=outsiders, horizon=(12, 48), threshold=0.25, **QUICK)


def test_every_number_stated_is_a_stored_one(run):
    assert misstated(run) == []


def test_each_horizon_has_its_figures_at_the_threshold(run):
    assert run.summary["threshold"] == 0.25
    cells = grid(run, "Figures by threshold").query("Threshold == '25%'")
    for months in (12, 48):
        positive = run.predictions[f"risk_{months}"] >= 0.25
        ppv = ill_by(people(), months)[positive].mean()
        assert cells.loc[f"ill by {months} months", "PPV"].startswith(f"{ppv:.0%} (")


def test_the_opening_counts_the_endings_and_gives_the_observed_risk(run):
    ill, dead = people()["status"].value_counts()[["ill", "death"]]
    assert f"{ill} with ill, {dead} with death first" in run.conclusion[0]
    assert f"concordance is {run.summary['concordance']:.2f}" in run.conclusion[1]
    assert f"observed risk is {ill_by(people(), 48).mean():.1%}" in run.conclusion[1]


@pytest.mark.parametrize("months", [12, 48])
def test_each_horizon_has_its_own_scores(run, months):
    cells = grid(run, "Held-out performance, by horizon")[f"By {months} months"]
    risks = run.predictions.set_index("subject")[f"risk_{months}"][people()["id"]]
    assert cells["AUC"].startswith(f"{roc_auc_score(ill_by(people(), months), risks):.2f}")
    assert cells["Observed risk"].startswith(f"{ill_by(people(), months).mean():.1%}")


def test_nothing_is_worded_for_classes(run):
    assert not re.findall(r"\bclass(es)?\b|[Aa]ccuracy|logistic|\bnan\b", report(run))


def test_the_numbers_at_risk_add_up_to_those_still_followed(run):
    texts = run.plot("risk_groups").axes[1].texts
    counts = pd.Series([int(text.get_text()) for text in texts])
    totals = counts.groupby([text.get_position()[0] for text in texts]).sum()
    assert totals.tolist() == [(people()["months"] >= time).sum() for time in totals.index]


def test_a_curve_stops_when_few_are_at_risk(run):
    table = run.tables["risk_groups"].copy()
    table.loc[table["group"].eq("high") & (table["months"] > 24), "at_risk"] = 3
    curves, counts = changed(run, {"risk_groups": table}).plot("risk_groups").axes
    (high,) = (line for line in curves.lines if line.get_label() == "High")
    assert max(high.get_xdata()) == 24
    assert counts.texts[-1].get_text() == "<5"


def test_a_horizon_with_few_events_is_withheld(run):
    cells = grid(run, "External performance, by horizon")
    assert set(cells["By 12 months"]) == {"withheld"}
    assert "withheld" not in set(cells["By 48 months"])


def test_a_small_count_of_endings_is_withheld_with_another(run):
    assert changed(run, n_competing=3).conclusion[0].count("a withheld number") == 2


def test_a_small_state_is_withheld_with_the_counts_that_would_give_it_back(run):
    few = changed(run, state_rows={"event-free": 90, "event": 107, "competing event": 3})
    rows = grid(few, "Characteristics, by state at 48 months").loc["Rows"]
    assert rows.tolist()[:3] == ["withheld", "107", "withheld"]
    assert "200 subjects, with 3 features" in few.conclusion[0]


def test_few_at_the_last_horizon_leave_the_other_scores(run):
    rows = run.predictions
    early = rows.assign(months=rows["months"].clip(upper=47)).replace("competing event", "censored")
    answer = changed(run, {"predictions": early}).conclusion[1]
    assert "On held-out subjects, the blend's concordance is" in answer
    assert "By 12 months, the mean" in answer


@pytest.mark.parametrize(("low", "warned"), [(0.55, True), (0.45, False)])
def test_predictable_drop_out_stands_in_the_opening(run, low, warned):
    found = changed(run, drop_out_concordance=0.6, drop_out_concordance_interval=[low, 0.7])
    assert ("may be biased" in found.conclusion[1]) == warned
    assert f"0.60 (95% interval {low} to 0.70)" in report(found)


def test_the_dating_of_events_and_deaths_is_stated(run):
    text = report(changed(run, event_dating="midpoint", death_window=18, uncounted_deaths=3))
    assert "dated midway" in text
    assert "within 18 months after the last diagnosis" in text
    assert "Fewer than 5 subjects died more than 18 months" in text


def test_a_subjects_effects_over_time_are_their_own(run):
    shown = page_data(run.results)["visits"]
    own = run.tables["shap_over_time"].query("subject == @run.predictions.subject[7]")
    leading = own[["age", "marker", "other"]].abs().sum().idxmax()
    assert shown["titles"][shown["curves"]["features"][7][0]].lower() == leading
    assert shown["curves"]["points"][7][0] == pytest.approx(100 * own[leading].to_numpy(), abs=0.01)


def test_effects_may_be_known_at_only_some_times(run):
    some = run.tables["shap_over_time"].loc[lambda rows: rows["class"].isin(["12", "48"])]
    curves = page_data(changed(run, {"shap_over_time": some}).results)["visits"]["curves"]
    assert curves["explained"] == [12, 48]
    assert np.shape(curves["points"]) == (200, 3, 2)


def test_many_new_subjects_each_get_a_curve(run, tmp_path):
    new = run.predict(people(600, 2).drop(columns=["months", "status"]), tmp_path)
    risks = np.array(page_data(new.results)["visits"]["curves"]["risks"])
    assert risks[:, -1] == pytest.approx(new.predictions["risk_48"].to_numpy(), abs=1e-6)
    assert "a risk by 48 months of" in new.findings[0]
    assert wrong_findings(new) == []


def test_a_cox_model_without_deaths_says_what_it_lacks():
    options = QUICK | {"competing": (), "model": "cox", "remove": "never"}
    table = people(100).replace({"status": {"death": "censored"}})
    text = report(cl.run_selection(table, **options))
    assert "Effects over time need a forest" in text
    assert "No competing event was recorded" in text


def test_a_valuation_leads_with_concordance():
    valued = cl.run_valuation(people(80), model="cox", **QUICK)
    assert "held-out concordance" in report(valued)
    assert misstated(valued) == []


def test_inspect_gives_the_risk_at_each_horizon(command, tmp_path):
    people().to_csv(path := tmp_path / "t.csv", index=False)
    flags = [f"--{name}={value}" for name, value in COLUMNS.items()]
    printed = command("inspect", path, *flags, "--horizon=12,48")[1]
    assert "time to ill, with death as a competing event" in printed
    assert f"Aalen-Johansen risk at 12 months: {ill_by(people(), 12).mean():.1%}" in printed
