"""Nothing in `report.html` rests on fewer than five people, and it shows what it is handed."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up import CLASSES, cohort
from reading_pages import changed, grid, readable, report
from stated_numbers import misstated

import cohortlens as cl
from cohortlens.report.document import mean_and_sd
from cohortlens.report.figures.style import kept_apart
from cohortlens.report.pages import render
from cohortlens.report.shareable import shareable
from cohortlens.report.tables import changes_cells
from cohortlens.report.titles import titles_of

TESTS = Path(__file__).parents[1]
QUICK = {"id": "id", "label": "dx", "quick": True, "budget": 200}
CHANGES = pd.DataFrame(
    [
        ("MMSE", "made missing: 'SECRET'", 2, "guess"),
        ("MMSE", "made missing: -4", 3, "dictionary"),
        ("note", "left out: free text", 48, "guess"),
    ],
    columns=["column", "change", "cells", "source"],
)


def released(kind, tables=None, **summary):
    return changed(cl.load_run(TESTS / "runs/format_1" / kind), tables, **summary)


@pytest.fixture(scope="module")
def people():
    return pd.read_csv(TESTS / "cases/small-cells/in.csv")


@pytest.fixture(scope="module")
def selected(people, tmp_path_factory):
    outsiders = people[:3].assign(id=list("xyz"), x1=[771.1, 772.2, 773.3], race="Outsider")
    return cl.run_selection(
        people,
        tmp_path_factory.mktemp("selected"),
        covariates="age,race,sex,site,note",
        follow_up="followup_months",
        external=outsiders,
        base="x1",
        model="logistic",
        **QUICK,
    )


@pytest.fixture(scope="module")
def visits():
    """One person, seen twelve times, alone holds a level and is always misclassified."""
    rows = cohort("continuum", 0, 120).assign(
        ward=lambda table: np.where(table["id"] % 2, "E", "W")
    )
    worst = rows[rows["dx"] == CLASSES[-1]].nlargest(1, "score0")
    odd = pd.concat([worst] * 12).assign(id=999, dx=CLASSES[0], month=range(12), ward="SENTINEL")
    odd["score0"] += np.arange(12) / 100
    options = QUICK | {"budget": 20, "time": "month", "classes": list(CLASSES)}
    return cl.run_markers(pd.concat([rows, odd]), **options)


def test_no_value_of_one_person_is_in_the_report(selected):
    text = readable((selected.folder / "report.html").read_bytes())
    for secret in ("spouse phoned", "RareGroup", "OneClinic", "Outsider"):
        assert secret not in text
    assert not re.search(r"(?<![\d.])(103\.7|104|187|77[123])\b", text)
    assert "External cohort" not in grid(selected, "Gains over the base model").index
    assert "RareGroup" in selected.tables["audit"]["group"].tolist()
    assert "fewer than 5 external subjects, performance is withheld" in text
    assert not [name for name in selected.figures if name.startswith("force")]


def test_every_number_stated_is_a_stored_one(selected, visits):
    assert misstated(selected) == []
    assert misstated(visits) == []


def test_the_axes_of_the_values_do_not_reach_one_person():
    values = released("value").values.copy()
    values.loc[:3, "value"] = 50
    for axes in released("value", {"values": values}).plot("values").axes:
        assert min(axes.get_xlim()[1], axes.get_ylim()[1]) < 1


def test_small_cells_go_with_those_that_would_give_them_back():
    table = grid(released("select"), "Characteristics")
    apoe = table[table.index.str.contains("APOE")]  # 3 stable subjects have two alleles
    assert apoe["sMCI"].tolist() == ["18 (66.7%)", "withheld", "withheld"]
    assert apoe["All"].tolist() == ["23 (47.9%)", "13 (27.1%)", "12 (25.0%)"]
    assert apoe["p"].iloc[0] == "\u2013"
    external = grid(released("select"), "Characteristics", 1)  # and there, one subject in all
    assert external[external.index.str.contains("APOE")]["All"].tolist() == [
        "withheld",
        "14 (50.0%)",
    ]


def test_a_mean_of_few_people_and_a_small_class_are_withheld(people):
    rows = people[["id", "dx", "x1", "x2"]].copy()
    rows.loc[:2, ["dx", "x2"]] = ["SENTINEL", 555.5]
    run = cl.run_valuation(rows, method="knn", classes="CN,AD,SENTINEL", **QUICK)
    text = report(run)
    assert "SENTINEL" not in text
    assert "555" not in text
    assert (grid(run, "Characteristics").loc[["Rows", "x2"]] == "withheld").sum(axis=None) == 4


def test_ranges_of_a_released_run_do_not_end_on_individuals():
    text = report(released("select"))
    for end in ("55.1", "85.5", "5.85", "156"):
        assert end not in text
    assert "highest third" in text
    assert "Forces" not in text


def test_a_small_external_class_gets_no_figures_of_its_own(people):
    three = people[["id", "dx", "x1", "x2"]].assign(dx=np.resize(CLASSES, len(people)))
    outsiders = three.assign(id="x" + three["id"], x1=three["x1"] + 0.01)
    rare = outsiders["dx"] == CLASSES[1]
    outsiders = pd.concat([outsiders[~rare], outsiders[rare][:2].assign(x2=555.5)])
    run = cl.run_selection(three, external=outsiders, classes=CLASSES, model="logistic", **QUICK)
    assert grid(run, "External performance").index.tolist() == [
        "AUC",
        "Accuracy",
        "Accuracy of guessing the commonest class",
        "Brier score",
    ]
    assert grid(run, "Characteristics", 1).loc["Rows"].tolist().count("withheld") == 2
    assert "555" not in report(run)


def test_the_papers_test_set_may_be_too_small_to_describe(people):
    rows = people[["id", "dx", "x1", "x2"]].groupby("dx").head(20)
    run = cl.run_selection(rows, protocol="paper", base="x1", **QUICK)
    assert "performance is withheld" in run.conclusion[1]
    assert "comparison is withheld" in run.conclusion[2]
    assert misstated(run) == []
    others = run.predictions.assign(subject=run.predictions["subject"] + " again")
    twice = pd.concat([run.predictions, others], ignore_index=True)
    scored = changed(run, {"predictions": twice, "calibration": run.tables["calibration"][:0]})
    assert "AUC is" in scored.conclusion[1]
    assert misstated(scored) == []
    assert shareable(run.results).tables.models is None
    assert "Gains over" not in report(run)
    assert not {"roc", "calibration", "curves_forest_test"} & set(run.figures)
    assert "figures/force_forest.svg" in report(run)


def test_a_few_removed_subjects_are_not_audited():
    assert "audit" in released("select").figures
    assert "audit" not in released("select", n_removed=4).figures


@pytest.mark.parametrize("counted", [True, False], ids=["now", "as released"])
def test_many_visits_of_one_person_are_one_person(visits, counted):
    table = visits.tables["characteristics"]
    run = changed(visits, {"characteristics": table if counted else table.drop(columns="people")})
    group, text = f"{CLASSES[0]} as {CLASSES[-1]}", report(run)
    assert visits.tables["groups"].set_index("group")["visits"][group].min() >= 12
    assert "SENTINEL" not in text
    assert group not in text
    assert shareable(run.results).tables.confusion["visits"][:3].isna().tolist() == [
        False,
        True,
        True,
    ]


def test_a_cluster_of_one_person_is_no_subgroup(visits):
    rows, group = visits.predictions, visits.tables["subgroups"]["group"][0]
    members = rows[rows["label"] + " as " + rows["predicted"] == group]
    alone = members["subject"] == members["subject"].iloc[0]
    tables = {
        "visits": visits.tables["visits"].assign(subgroup=alone + 1.0),
        "subgroups": visits.tables["subgroups"][:1].assign(k=2),
        "subgroup_scores": visits.tables["subgroup_scores"].assign(claimed=True, mean=555.5),
    }
    text = report(changed(visits, tables))
    assert "No group of visits shows subgroups" in text
    assert "555" not in text


def test_small_courses_and_thin_tails_are_not_drawn():
    run = released("markers")
    stored, shown = run.tables["courses"], shareable(run.results).tables.courses
    assert stored["subjects"].min() < 5 <= shown["subjects"].min()
    assert shown["q95"].isna().all()
    assert "fewer than 5 subjects convert" in report(run)


def test_a_prediction_for_a_few_people_says_nothing_about_them(selected, people):
    run = cl.predict(selected, people[:4].drop(columns="dx"))
    pages = render(changed(run, cautions=["SECRET is high."]).results)
    assert not re.search(r"as (CN|AD)|Flagged|SECRET", readable(pages["report.html"]))
    assert "SECRET is high." in readable(pages["subjects.html"])


@pytest.mark.parametrize(
    ("mean", "sd", "text"),
    [
        (73.64, 7.03, "73.6 ± 7.0"),
        (0.00234, 0.00031, "0.00234 ± 0.00031"),
        (9.371e-6, 5.12e-7, "9.37e-6 ± 0.51e-6"),
        (-2e-9, 0, "-2.0e-9 ± 0.0e-9"),
        (0.3, 5e-17, "0.30 ± 0.00"),
        (0, 0, "0.0 ± 0.0"),
    ],
)
def test_measurements_keep_their_significant_digits(mean, sd, text):
    assert mean_and_sd(mean, sd).replace("\u2212", "-") == text


def test_tiny_numbers_are_readable_in_the_terminal(command):
    path = TESTS / "cases/tiny-numbers/table.csv"
    printed = command("inspect", path, "--label", "class", "--positive", "P")[1]
    mean = re.findall(r"(\S+) ±", next(re.finditer("disp_index.*±.*", printed))[0])[-1]
    assert float(mean) == pytest.approx(pd.read_csv(path)["disp_index"].mean(), rel=0.01)


def test_changes_are_summed_without_their_details():
    assert changes_cells(CHANGES, details=False).to_numpy().tolist() == [
        ["MMSE", "read as missing", "5"],
        ["note", "left out: free text", "48"],
    ]
    assert changes_cells(CHANGES, details=True)["Change"].tolist() == CHANGES["change"].tolist()
    assert changes_cells(CHANGES[:0], details=False).empty


@pytest.mark.parametrize("kind", ["value", "select", "markers", "predict"])
def test_every_kind_of_run_shows_changes_cautions_and_titles(kind):
    title = "<b>Mini</b> $x$ state"
    run = released(
        kind,
        {"changes": CHANGES},
        cautions=["Mind."],
        rows_as_subjects=True,
        titles={"MMSE": title},
    )
    pages = render(run.results)
    assert run.findings[1] == "Mind."
    assert all(
        "different person" in found
        for found in run.findings
        if re.search("AUC (of|is).*Accuracy|AUC of", found)
    )
    assert b"<details" in pages["report.html"]
    assert b"SECRET" not in pages["report.html"]
    assert b"<b>Mini" not in pages["report.html"] + pages["subjects.html"]
    assert (title in readable(pages["report.html"])) == (kind != "predict")
    assert (b"$x$ state" in pages["subjects.html"]) == (kind != "value")
    assert not any(b">MMSE<" in pages[name] for name in pages if name.endswith(".svg"))


def test_doubts_about_the_external_cohort_stand_beside_its_auc():
    run = released("select")
    features = run.tables["external_features"].assign(problem=["units", None, None, "range"])
    external = run.summary["external"] | {"cautions": ["Mind."]}
    findings = released("select", {"external_features": features}, external=external).findings
    assert findings[1] == "External cohort: Mind."
    assert re.search(
        r"external subjects.* AUC is .*, although MMSE seems to be in other", findings[3]
    )


@pytest.mark.parametrize("kind", ["select", "markers"])
def test_classes_without_an_order_are_not_judged(kind):
    judgements = r"as expected|opposite|known direction|wors[et] class|having reverted|Reverted [(]"
    assert re.search(judgements, report(released(kind)))
    assert not re.search(judgements, report(released(kind, classes_ordered=False)))


def test_titles_are_short_and_keep_features_apart():
    long = "Words recalled after a delay " * 5
    title = titles_of(
        released(
            "value", titles={"a": f"{long}1{long}", "b": f"{long}2{long}", "sex": "MMSE"}
        ).results
    )
    assert len({title(name) for name in ("a", "b", "sex", "MMSE")}) == 4
    assert len(title("a")) < 70
    middles = [f"Volume of the {side} part of the hippocampus" for side in ("left", "right")]
    assert len(set(kept_apart(middles, 16))) == 2


def test_families_and_deaths_are_stated():
    text = report(released("select", n_families=31, deaths=7))
    assert "31 families, and every split kept each family together" in text
    assert "7 subjects died without converting" in text
