"""Typed results keep the stored form."""

import json
import math
from pathlib import Path

import pydantic
import pytest

import cohortlens as cl
from cohortlens.results.stored import results_from, stored_summary

RELEASED = Path(__file__).parents[1] / "runs/format_1"


def retyped(run, summary):
    return results_from(run.kind, run.settings, summary, run.tables)


@pytest.mark.parametrize("kind", ["value", "select", "markers", "predict"])
def test_a_released_run_keeps_every_key_and_table(kind):
    written = json.loads((RELEASED / kind / "summary.json").read_text())
    run = cl.load_run(RELEASED / kind)
    assert set(run.tables) == set(written.pop("tables"))
    assert run.summary == written
    assert run.results.cohort.outcome == "class"


def test_the_headline_is_stored_under_its_own_name():
    run = cl.load_run(RELEASED / "value")
    others = {name: value for name, value in run.summary.items() if "auc" not in name}
    summary = others | {"r2": 0.3, "r2_interval": [None, 0.5]}
    results = retyped(run, summary)
    assert results.summary.headline.name == "r2"
    assert math.isnan(results.summary.headline.interval[0])
    assert stored_summary(results) == summary


def test_a_later_versions_key_is_ignored():
    run = cl.load_run(RELEASED / "value")
    assert stored_summary(retyped(run, run.summary | {"later": 1})) == run.summary


def test_a_figure_of_the_wrong_type_is_refused():
    run = cl.load_run(RELEASED / "select")
    with pytest.raises(pydantic.ValidationError, match="gain_interval"):
        retyped(run, run.summary | {"gain_interval": 0.1})
