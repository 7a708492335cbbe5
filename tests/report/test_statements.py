"""Statements about the released runs. Each kind of outcome's own tests check its fresh runs."""

from dataclasses import replace
from pathlib import Path

import pytest
from reading_pages import changed
from stated_numbers import methods_text, wrong_findings

import cohortlens as cl
from cohortlens.learners.registry import MODELS
from cohortlens.outcomes import classes
from cohortlens.report.pages import document_of


def released(kind):
    return cl.load_run(Path(__file__).parents[1] / "runs/format_1" / kind)


@pytest.mark.parametrize("kind", ["value", "select", "markers", "predict"])
def test_the_findings_are_those_of_the_tables(kind):
    assert wrong_findings(released(kind)) == []


def test_a_finding_that_leaves_its_table_is_noticed():
    (wrong,) = wrong_findings(changed(released("select"), gain=0.05))
    assert wrong.startswith("+5.0 should be")


def test_a_released_run_keeps_its_methods_when_the_code_changes(monkeypatch):
    before = methods_text(released("select"))
    monkeypatch.setattr(classes, "MARGIN", 0.4)
    forest = replace(MODELS["class"]["forest"], description="another forest")
    monkeypatch.setitem(MODELS["class"], "forest", forest)
    assert methods_text(released("select")) == before


@pytest.mark.parametrize(
    "words",
    [
        "against the same model on everyone",
        "The base model is a logistic model",
        "removed at random, 20 times",
        "applied unchanged to 28 subjects",
        "The removal curve's bands come from 300.",
    ],
)
def test_the_methods_leave_no_step_out(words):
    assert words in methods_text(released("select"))


@pytest.mark.parametrize(
    ("kind", "recorded", "words"),
    [
        ("select", {"model": "a guess", "removal_rule": "By lot."}, ("fitted a guess.", "By lot.")),
        ("markers", {"resamples": 77, "sign_flips": 88}, ("77 Bayesian", "88 paired")),
    ],
)
def test_the_methods_follow_the_record(kind, recorded, words):
    text = methods_text(changed(released(kind), methods=recorded))
    assert all(each in text for each in words)


def test_the_opening_says_when_the_final_model_lacks_a_feature_that_it_names():
    run = released("select")
    used = [name for name in run.summary["features_used"] if name != "MMSE"]
    assert "final model" not in run.conclusion[4]
    assert "The final model does not use MMSE." in changed(run, features_used=used).conclusion[4]


@pytest.mark.parametrize(("kind", "whose"), [("select", "outer folds'"), ("markers", "never saw")])
def test_each_explanation_says_whose_it_is(kind, whose):
    sections = document_of(released(kind).results).sections
    (parts,) = (section.parts for section in sections if section.title == "Explanations")
    captions = [part.caption for part in parts if not isinstance(part, str)]
    assert len(captions) >= 2
    assert all(whose in caption for caption in captions)
