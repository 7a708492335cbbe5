"""The paper's protocol with Shapley values by sample reuse, and quick runs of slow models."""

import numpy as np
import pandas as pd
import pytest
from made_up import simulated_table
from pandas.testing import assert_frame_equal
from reading_pages import report
from sklearn.metrics import roc_auc_score
from stated_numbers import misstated

import cohortlens as cl
from cohortlens.selection import default

X, LABELS = simulated_table(100, 3, separation=6)
FLIPPED = np.arange(100) % 8 == 0
TABLE = pd.DataFrame(X).add_prefix("x").assign(id=range(100), dx=np.where(LABELS ^ FLIPPED, *"yn"))
QUICK = {"id": "id", "label": "dx", "quick": True, "n_jobs": 1}


@pytest.fixture(scope="module")
def paper():
    return cl.run_selection(TABLE, protocol="paper", method="shapley", budget=1500, **QUICK)


def test_the_papers_protocol_can_value_by_sample_reuse(paper):
    values, runs = paper.tables["all_values"], paper.tables["valuations"].set_index("values")
    flipped = FLIPPED[values["subject"].astype(int)]
    assert paper.summary["decided_by"] == "shapley forest"
    assert paper.values["value"].tolist() == values["shapley forest"].tolist()
    for name in ("shapley forest", "shapley logistic"):
        assert runs["method"][name] == "shapley"
        assert roc_auc_score(flipped, -values[name]) > 0.7
    assert misstated(paper) == []


def test_validate_refuses_later_visits_of_the_papers_training_set(paper):
    trained = paper.tables["split"].query("set == 'training'")["subject"].astype(int)
    later = TABLE.loc[trained].assign(x0=lambda rows: rows["x0"] + 0.1)
    with pytest.raises(cl.CohortError, match=f"share {len(trained)} of their subjects"):
        paper.validate(later)


def test_a_quick_run_of_a_slow_model_loses_only_its_refits_and_says_so(monkeypatch):
    options = QUICK | {"model": "logistic", "method": "knn"}
    whole = cl.run_selection(TABLE, **options)
    monkeypatch.setattr(default, "_MOST_QUICK_FIT", 0)
    short = cl.run_selection(TABLE, **options)
    ranges = whole.predictions.filter(regex="^risk_(low|high)").columns
    assert set(whole.tables) - set(short.tables) == {"removal_curve", "random_removals"}
    assert_frame_equal(short.predictions, whole.predictions.drop(columns=ranges))
    assert short.summary["gain_interval"] == whole.summary["gain_interval"]
    assert "this quick run has no removal curve" in report(short)
    assert not whole.summary["without_refits"]
    assert misstated(short) == []
