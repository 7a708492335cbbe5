"""The report's dependence plots and interactions, on a simulated cohort."""

import numpy as np
import pandas as pd
import pytest
from reading_pages import changed, grid, report

import cohortlens as cl


@pytest.fixture(scope="module")
def run():
    rng, n = np.random.default_rng(0), 300
    people = pd.DataFrame(
        {
            "dose": rng.normal(5000, 700, n),
            "arm": rng.choice(["active", "sham"], n),
            "ward": ["Secret"] * 3 + list(rng.choice(["East", "West"], n - 3)),
        }
    )
    effect = (people["dose"] - 5000) / 300 * (people["arm"] == "active")
    people["change"] = effect + (people["ward"] == "East") + rng.normal(size=n) / 2
    options = {"outcome": "number", "model": "forest", "method": "oob", "remove": "never"}
    return cl.run_selection(people, label="change", quick=True, n_jobs=1, **options)


def test_the_one_interaction_is_named_and_drawn(run):
    lines = run.tables["interaction_dependence"].groupby("side")[["value", "shap"]]
    slopes = lines.apply(lambda own: np.polyfit(own["value"], own["shap"], 1)[0] * 300)
    assert grid(run, "Interactions").index.tolist() == ["dose with arm"]
    assert slopes["active"] == pytest.approx(0.75, abs=0.15)  # its own half, and half of the rest
    assert slopes["sham"] == pytest.approx(0.25, abs=0.15)


def test_a_feature_is_drawn_in_its_own_units(run):
    axes = next(each for each in run.plot("dependence").axes if each.get_xlabel() == "dose")
    assert "5000" in [label.get_text() for label in axes.get_xticklabels()]


def test_a_rare_category_is_stored_but_not_shown(run):
    assert "Secret" in run.tables["dependence"]["level"].tolist()
    assert "Secret" not in report(run)


def test_without_a_confirmed_pair_none_is_named(run):
    tables = {"interactions": run.tables["interactions"].assign(confirmed=False)}
    text = report(changed(run, tables))
    assert "None does." in text
    assert "dose with arm" not in text
