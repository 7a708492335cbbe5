"""The pages and figures, in a real browser where there is one."""

import re
import xml.etree.ElementTree as ET
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up import CLASSES, cohort
from matplotlib.figure import Figure
from pandas.testing import assert_frame_equal
from reading_pages import changed, grid

import cohortlens as cl
from cohortlens.report.document import (
    RISK_LIMITS,
    Document,
    Grid,
    Section,
    mean_and_sd,
    median_and_quartiles,
)
from cohortlens.report.pages import document_of, render, report_files, subjects_page

pytestmark = pytest.mark.xdist_group("pages")


@pytest.mark.parametrize("kind", ["select", "markers"])
def test_text_stays_text_in_files_and_comes_back_unchanged(hostile, kind):
    run = hostile[kind]
    stored = cl.load_run(run.folder)
    for name, table in run.tables.items():
        assert_frame_equal(
            stored.tables[name].fillna(np.nan),
            table.reset_index(drop=True).fillna(np.nan),
            check_dtype=False,
            check_exact=True,
        )
    assert stored.findings == run.findings
    assert stored.predictions["subject"][0] == "=cmd|who0"
    for path in run.folder.rglob("*.csv"):
        cells = pd.read_csv(path, header=None, dtype=str).stack().dropna()
        assert not cells.str.match(r"[=@+]|-[a-z]").any(), path
    drawn = "".join(
        text
        for path in (run.folder / "figures").iterdir()
        for text in ET.parse(path).getroot().itertext()
    )
    assert "$\\frac{a$ cost" in drawn
    assert "_<b>mild</b>" in drawn
    assert "<b>mild" not in run._repr_html_()
    assert isinstance(run.plot("calibration"), Figure)


@pytest.mark.parametrize("kind", ["select", "markers"])
def test_the_report_names_no_subject_or_path_and_renders_again(hostile, kind, command):
    report = hostile[kind].folder / "report.html"
    text = re.sub(r"base64,[^\"]+", "", report.read_text("utf-8"))
    assert not re.search(r"who\d", text)
    assert report.parent.parent.name not in text
    assert report.stat().st_size < 5e6
    assert "Quick run" in text
    assert "TRIPOD+AI" in text
    report.unlink()
    assert command("report", report.parent)[0] == 0
    assert re.sub(r"base64,[^\"]+", "", report.read_text("utf-8")) == text


@pytest.mark.parametrize("kind", ["select", "markers"])
def test_the_report_loads_offline_and_fits_a_phone(hostile, kind, visit):
    page = visit(hostile[kind].folder / "report.html")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator(".verdict").inner_text() == hostile[kind].findings[0]
    assert page.evaluate(
        "[...document.images].filter((image) => image.naturalWidth).length"
    ) == len(hostile[kind].figures)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_subjects_can_be_searched_sorted_filtered_and_chosen(hostile, visit):
    values = hostile["select"].values
    page = visit(hostile["select"].folder / "subjects.html")
    names = page.locator("#list tbody td:first-child a")
    assert "subject-level data" in page.inner_text("header")
    assert names.first.inner_text() == values["subject"][values["value"].idxmin()]
    page.click("#by-value button")
    assert names.first.inner_text() == values["subject"][values["value"].idxmax()]
    page.select_option("#only-status", "kept")
    assert page.inner_text("#count").endswith(f"of {values['kept'].sum()}")
    page.select_option("#only-status", "")
    page.fill("#search", "WHO117")
    assert names.all_inner_texts() == ["</script><b>who117"]
    names.first.click()
    detail = page.inner_text("#detail")
    assert page.inner_text("#detail h2") == "</script><b>who117"
    assert "resamples" in detail
    assert "<img src=x" in detail


def test_a_subjects_waterfall_and_trajectory_follow_the_chosen_visit(hostile, visit):
    run = hostile["markers"]
    page = visit(run.folder / "subjects.html")
    page.select_option("#detail select >> nth=0", index=1)
    page.select_option("#detail select >> nth=1", index=0)
    expected = run.predictions[run.predictions["subject"] == page.inner_text("#detail h2")].iloc[1][
        "p__<b>mild</b>"
    ]
    assert float(page.inner_text(".waterfall .step:last-child > :last-child")) == pytest.approx(
        expected, abs=1e-3
    )
    assert page.locator(".trajectory polyline").count() == 3 + 6


def test_a_number_is_shown_as_a_number_under_its_own_name(tmp_path, visit):
    name = "</script>{name}<b>$x"
    visits = cohort("continuum", 0, 60).drop(columns="dx").rename(columns={"score0": name})
    options = {"id": "id", "time": "month", "label": name, "model": "ridge", "budget": 200}
    run = cl.run_selection(visits, tmp_path, outcome="number", quick=True, **options)
    assert f"The outcome is {name}" in visit(tmp_path / "report.html").inner_text("main")
    page = visit(tmp_path / "subjects.html")
    own = run.predictions[run.predictions["subject"] == page.inner_text("#detail h2")]
    end = page.inner_text(".waterfall .step:last-child > :last-child").replace("\u2212", "-")
    assert float(end) == pytest.approx(own["predicted"].iloc[-1], abs=0.01)
    assert f"{name}: " in page.inner_text("#detail")
    assert "Prediction over time" in page.inner_text("#detail")
    assert page.locator("#only-label").count() == 0
    page.select_option("#only-group", "lowest fifth")
    lowest = run.tables["subjects"]["group"].eq("lowest fifth").sum()
    assert page.inner_text("#count").endswith(f"of {lowest}")


def test_a_risk_is_the_same_in_the_list_and_the_panel(tmp_path, visit):
    table = cohort("continuum", 0, 90).groupby("id").head(1).drop(columns="month")
    table["dx"] = np.where(table["dx"] == CLASSES[0], "well", "ill")
    options = {"id": "id", "label": "dx", "positive": "ill", "budget": 200, "quick": True}
    run = cl.run_selection(table, model="logistic", remove="never", threshold=0.3, **options)
    new = run.predict(table[:3].drop(columns="dx"))
    rows = new.predictions.assign(
        risk_ill=[0.2249, 0.2996, 0.999], risk_low_ill=0.104, risk_high_ill=0.416
    )
    results = replace(new.results, tables=replace(new.results.tables, predictions=rows))
    (tmp_path / "subjects.html").write_bytes(render(results)["subjects.html"])
    page = visit(tmp_path / "subjects.html")
    for place, risk in enumerate(["22%", "<30%", ">99%"]):
        row = page.locator("#list tbody tr").nth(place)
        row.click()
        assert risk in row.locator("td").all_inner_texts()
        assert page.inner_text("#quoted") == f"Risk of ill: {risk} ({RISK_LIMITS} 10% to 42%)"
    assert "is a risk of 30%" in page.inner_text("#detail")


def test_a_subject_has_a_risk_curve_and_effects_over_time(tmp_path, visit):
    rng, event = np.random.default_rng(0), "</script>{name}$x"
    a, b = rng.normal(size=(2, 120))
    months = rng.exponential(30 * np.exp(-a))
    table = pd.DataFrame({"a": a, "b": b, "months": months.clip(max=40)})
    table["status"] = np.where(months < 40, event, "censored")
    options = {"duration": "months", "event": event, "horizon": (12, 24), "remove": "never"}
    run = cl.run_selection(
        table, tmp_path, label="status", model="forest", quick=True, budget=100, **options
    )
    page = visit(tmp_path / "subjects.html")
    own = run.predictions.set_index("subject").loc[page.inner_text("#detail h2")]
    early, late = (f"{own[name]:.0%}" for name in ("risk_12", "risk_24"))
    assert page.inner_text("#quoted") == f"Risk of {event} by 24 months: {late}"
    assert page.inner_text("#horizons") == f"{early} by 12 months, {late} by 24 months."
    assert late in page.locator("#list .chosen td").all_inner_texts()
    assert page.locator(".trajectory polyline").count() == 1 + 2


def test_the_paper_protocol_makes_every_counterpart(simulated, tmp_path, command, visit):
    options = (
        "--protocol",
        "paper",
        "--quick",
        "--budget",
        400,
        "--external",
        simulated / "aibl",
        "--out",
        tmp_path / "run",
    )
    status, printed = command("select", simulated / "adni", *options)
    assert status == 0
    assert "Estimated time" in printed
    figures = {path.stem for path in (tmp_path / "run/figures").iterdir()}
    assert figures >= {
        "flow",
        "external_flow",
        "importance",
        "value_drivers_logistic",
        "value_drivers_forest",
        "force_forest",
        "shap_forest",
        "shap_xgboost",
        "brain",
    }
    assert figures >= {
        f"curves_{model}_{cohort}"
        for model in ("forest", "xgboost")
        for cohort in ("test", "external")
    }
    assert (
        command("predict", tmp_path / "run", simulated / "aibl", "--out", tmp_path / "new")[0] == 0
    )
    assert "Subject-level" in (tmp_path / "run/figures/force_forest.svg").read_text("utf-8")
    assert visit(tmp_path / "run/report.html").locator("img[alt^=Forces]").count() == 0
    assert "max test (optimistic)" in visit(tmp_path / "run/report.html").text_content("main")
    for folder in ("run", "new"):
        assert "Simulated data" in visit(tmp_path / folder / "subjects.html").inner_text("header")
    assert visit(tmp_path / "new/subjects.html").locator(".waterfall .step").count() > 10


def test_the_pages_link_to_each_other(hostile, visit):
    folder = hostile["select"].folder
    page = visit(folder / "report.html")
    assert "sent the report alone" in page.inner_text(".elsewhere")
    page.click(".elsewhere a")
    assert page.inner_text("h1") == "Subjects"
    page.click("nav a")
    assert page.url == (folder / "report.html").as_uri()


def test_a_report_made_to_stand_alone_has_no_link_to_subjects():
    assert b"subjects.html" not in report_files(Document("", [""], []))["report.html"]


def pasted(page, table):
    """Drag over a table from its first cell, copy, and return the cells of what is pasted."""
    cells = table.locator("th, td")
    table.evaluate("table => table.scrollIntoView({block: 'center'})")  # a drag at an edge scrolls
    first, last = cells.first.bounding_box(), cells.last.bounding_box()
    page.mouse.move(first["x"] + 1, first["y"] + first["height"] - 10)
    page.mouse.down()
    page.mouse.move(last["x"] + last["width"] - 2, last["y"] + last["height"] - 6)
    page.mouse.up()
    page.keyboard.press("ControlOrMeta+C")
    page.evaluate("document.body.appendChild(document.createElement('textarea')).focus()")
    page.keyboard.press("ControlOrMeta+V")
    text = page.locator("textarea").last.input_value()
    return [line.split("\t") for line in text.strip("\n").split("\n")]


def test_a_copied_table_pastes_under_its_headings(hostile, visit):
    run = hostile["select"]
    page = visit(run.folder / "report.html")
    page.set_viewport_size({"width": 1200, "height": 2000})
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
    cells = grid(run, "Held-out performance").reset_index()
    table = page.locator(".grid", has_text="Held-out performance.").locator("table")
    assert pasted(page, table) == [list(cells), *cells.to_numpy().tolist()]
    assert all(page.locator("th").all_text_contents())


def test_the_list_of_subjects_pastes_under_its_headings(hostile, visit):
    page = visit(hostile["select"].folder / "subjects.html")
    page.set_viewport_size({"width": 1400, "height": 2000})
    rows = [row.locator("th, td").all_inner_texts() for row in page.locator("#list tr").all()]
    assert pasted(page, page.locator("#list")) == rows


def test_a_name_is_not_pasted_as_a_formula(visit, tmp_path):
    names = ["=1+1", "@x", "-2+A1", "+1+A1", "'x"]
    figures = ["+0.3 (\u22121.0 to +1.6)", "+1.2 \u2192 \u22120.4", "-4", "-", "a=b"]
    cells = pd.DataFrame({"=name": names, "Figure": figures})
    document = Document("Title", ["Verdict."], [Section("Part", [Grid("Names", "", cells)])])
    (tmp_path / "report.html").write_bytes(report_files(document)["report.html"])
    page = visit(tmp_path / "report.html")
    expected = [[f"'{name}", figure] for name, figure in [list(cells), *cells.to_numpy()]]
    assert pasted(page, page.locator("table")) == expected


def test_a_subject_is_not_pasted_as_a_formula(visit, tmp_path):
    names = [f"{start}{number}+A1" for start in "=@-" for number in range(6)]
    table = pd.DataFrame({"id": names, "x": np.sin(range(18)), "y": ["=a", "@b"] * 9})
    run = cl.run_valuation(table, id="id", label="y", model="logistic", method="random", n_jobs=1)
    (tmp_path / "subjects.html").write_bytes(subjects_page(run.results, document_of(run.results)))
    page = visit(tmp_path / "subjects.html")
    page.set_viewport_size({"width": 1400, "height": 2000})
    rows = {(name, label) for name, label, _ in pasted(page, page.locator("#list"))[1:]}
    assert rows == set(zip("'" + table["id"], "'" + table["y"], strict=True))
    row = page.locator("#list tbody tr").nth(3)
    name = row.locator("a").inner_text()
    row.locator(".disarmed").last.click()
    assert page.inner_text("#detail h2") == name


def test_a_table_without_a_corner_gets_one():
    assert Grid("", "", pd.DataFrame(columns=["", "n"])).headings == ["Item", "n"]


def test_subgroups_add_up_to_the_cohort(hostile):
    run = hostile["select"]
    groups = run.tables["subgroup_scores"].iloc[[0, 0, 0]].reset_index(drop=True)
    groups = groups.assign(variable=["site", "site", "sex"], group=[*"abF"], subjects=[40, 30, 117])
    shown = grid(changed(run, {"subgroup_scores": groups}), "Held-out performance by subgroup")
    assert shown["Subjects"].astype(str).to_dict() == {
        "Site: a": "40",
        "Site: b": "30",
        "Site: not shown": "50",
        "Sex: F": "117",
        "Sex: not shown": "fewer than 5",
    }


def test_a_measurement_that_may_be_a_year_is_not_grouped():
    assert mean_and_sd(1981.7, 8.2) == "1981.7 \u00b1 8.2"
    assert median_and_quartiles(1975, 1981, 1990) == "1981 [1975, 1990]"
    assert median_and_quartiles(8000, 9500, 12_000) == "9,500 [8,000, 12,000]"
