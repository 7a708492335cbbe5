"""The pages for a number or a slope, on made-up data."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from reading_pages import grid, report
from sklearn.metrics import mean_absolute_error, r2_score
from stated_numbers import misstated

import cohortlens as cl
from cohortlens.api.runs import Run
from cohortlens.report.subjects import page_data

QUICK = {"id": "id", "label": "score", "model": "ridge", "quick": True, "budget": 200}
CLASS_WORDS = r"\bclass(es)?\b|AUC|[Rr]isk|logistic|Gini|Brier|[Aa]ccuracy|converter|probability"


def scores(n=120, scale=1.0):
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, n))
    noise[: n // 15] += 12  # for the removal rule to find
    table = {"id": [f"p{i}" for i in range(n)], "a": a, "b": b, "sex": rng.choice(["F", "M"], n)}
    return pd.DataFrame(table).assign(score=scale * (20 + 4 * a + noise))


def visits():
    people = scores(60)
    rows = people.loc[people.index.repeat(4)].assign(years=np.tile(range(4), 60))
    noise = np.random.default_rng(1).normal(size=len(rows))
    return rows.assign(score=rows["score"] + rows["b"] * rows["years"] + noise)


@pytest.fixture(scope="module")
def selected(tmp_path_factory):
    outsiders = scores(3, 1.5).assign(id=list("xyz"), a=[0.1, 0.2, 0.3])
    folder = tmp_path_factory.mktemp("numbers")
    return cl.run_selection(scores(), folder, outcome="number", external=outsiders, **QUICK)


def test_the_findings_give_the_held_out_scores(selected):
    observed, predicted = selected.predictions[["label", "predicted"]].to_numpy().T
    found = re.search(r"R² is (\S+) .* error is (\S+) ", selected.conclusion[1])
    assert float(found[1]) == pytest.approx(r2_score(observed, predicted), abs=0.005)
    assert float(found[2]) == pytest.approx(mean_absolute_error(observed, predicted), abs=0.05)


def test_nothing_is_worded_for_classes(selected):
    predicted = cl.predict(selected, scores(20).drop(columns="score"))
    assert selected.summary["n_removed"] >= 5
    assert not re.findall(CLASS_WORDS, report(selected))
    assert not re.findall(CLASS_WORDS, report(predicted))
    assert misstated(selected) == []
    assert misstated(predicted) == []


def test_characteristics_are_by_fifth_of_the_outcome(selected):
    lowest = scores().nsmallest(24, "score")
    cells = grid(selected, "Characteristics")["Lowest fifth"]
    assert cells["Rows"] == "24"
    assert float(cells["score"].split()[0]) == pytest.approx(lowest["score"].mean(), abs=0.05)


def test_a_small_fifth_is_withheld_with_another():
    table = scores(60).assign(score=[777.0] * 3 + [30.0] * 27 + [10.0] * 30)
    run = cl.run_valuation(table, outcome="number", **QUICK)
    assert grid(run, "Characteristics").loc["Rows"].tolist().count("withheld") == 2
    assert "777" not in report(run)
    assert "highest fifth" not in report(run)


def test_a_few_people_are_neither_scored_nor_summed_up(selected):
    few = cl.predict(selected, scores(4).drop(columns="score"))
    assert "performance is withheld" in selected.conclusion[1]
    assert "±" not in report(few)


def test_a_calibration_point_of_a_few_people_is_not_drawn(selected):
    tables = selected.results.tables
    predictions = tables.predictions.assign(subject="one person")
    results = replace(selected.results, tables=replace(tables, predictions=predictions))
    assert "calibration" in selected.figures
    assert "calibration" not in Run(results).figures


def test_tiny_outcomes_keep_their_digits():
    run = cl.run_selection(scores(60, 1e-5), outcome="number", metric="mae", **QUICK)
    shown = page_data(run.results)["visits"]
    error = grid(run, "Held-out performance").loc["Mean absolute error"].iloc[0]
    expected = mean_absolute_error(run.predictions["label"], run.predictions["predicted"])
    assert float(error.split()[0]) == pytest.approx(expected, rel=0.05)
    assert np.ravel(shown["output"]) == pytest.approx(run.predictions["predicted"], rel=0.01)


@pytest.mark.parametrize(("drop", "left_out"), [((), True), (("score",), False)])
def test_the_methods_say_whether_a_slope_counts_the_baseline(drop, left_out):
    run = cl.run_valuation(visits(), outcome="slope", time="years", drop=drop, **QUICK)
    assert "The outcome is score change per year" in report(run)
    assert ("left out of the slope" in report(run)) == left_out
    assert misstated(run) == []
    assert not re.findall(CLASS_WORDS, report(run))


def test_inspect_names_the_outcome_and_its_fifths(command, tmp_path):
    scores().to_csv(path := tmp_path / "t.csv", index=False)
    status, printed = command("inspect", path, "--id=id", "--label=score", "--outcome=number")
    assert status == 0
    assert "The outcome is score, as a number." in printed
    assert "Highest fifth" in printed
