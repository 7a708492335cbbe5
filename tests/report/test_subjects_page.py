"""`subjects.html` by keyboard, on a phone, and through its address."""

import html
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import numpy as np
import pandas as pd
import pytest
from reading_pages import changed

import cohortlens as cl
from cohortlens.report.document import Document
from cohortlens.report.pages import subjects_page

pytestmark = pytest.mark.xdist_group("pages")
RELEASED = Path(__file__).parents[1] / "runs/format_1"
NAMES = "#list tbody td:first-child a"


@pytest.fixture
def page(hostile, visit):
    return visit(hostile["select"].folder / "subjects.html")


@pytest.fixture
def show(tmp_path, visit):
    def show(run, **address):
        (tmp_path / "subjects.html").write_bytes(subjects_page(run.results, Document("", [], [])))
        return visit(tmp_path / "subjects.html", f"#{urlencode(address)}")

    return show


def address(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).fragment))


def focused(page):
    return page.evaluate("document.activeElement.id || document.activeElement.textContent")


def seen(page):
    controls = page.locator("input, select").all()
    return page.inner_text("main"), [control.input_value() for control in controls]


def test_tab_goes_through_every_row_and_out_of_the_list(page):
    names, reached = page.locator(NAMES).all_inner_texts(), []
    page.locator("th button").last.focus()
    for _ in range(len(names) + 2):
        page.keyboard.press("Tab")
        reached.append(focused(page))
    assert reached == [*names, "previous", "next"]
    for _ in range(7):  # past the last page
        page.keyboard.press("Enter")
    assert page.inner_text("#count") == "101\u2013120 of 120"
    assert focused(page) == "next"


def test_keys_choose_a_subject_and_keep_the_place(page):
    names = page.locator(NAMES).all_inner_texts()
    page.locator("#list a").first.focus()
    for key in ("Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text("#detail h2") == names[2]
    assert focused(page) == names[2]
    for key in ("ArrowUp", "ArrowRight"):
        page.keyboard.press(key)
    assert page.inner_text("#detail h2") == names[1]
    assert focused(page) == "panel"
    page.keyboard.press("Escape")
    assert focused(page) == names[1]


def test_reload_and_back_bring_back_all_that_was_seen(page):
    steps = [
        lambda: page.click("#by-risk button"),
        lambda: page.select_option("#only-label", "$^$"),
        lambda: page.click("#next"),
        lambda: page.locator(NAMES).nth(3).click(),
        lambda: page.locator("#search").press_sequentially("&a=%20#"),
    ]
    before = []
    for step in steps:
        before.append(seen(page))
        step()
        assert seen(page) != before[-1]
    page.select_option("#detail select >> nth=0", index=1)
    last = seen(page)
    assert address(page)["subject"] == page.inner_text("#detail h2")
    page.reload()
    assert seen(page) == last
    page.click("nav a")
    page.go_back()
    assert seen(page) == last
    for earlier in reversed(before):
        page.go_back()
        assert seen(page) == earlier


def test_an_address_opens_its_subject_and_survives_nonsense(hostile, show):
    run = hostile["select"]
    name = run.values["subject"][run.values["value"].idxmax()]
    page = show(run, subject=name, page=99, visit=-1, sort="__proto__", status="none")
    assert page.inner_text("#detail h2") == name
    assert page.inner_text(".chosen a") == name
    assert page.input_value("#only-status") == ""
    assert show(run, subject="<b>x").inner_text("#detail") == "This run has no subject <b>x."


def test_the_page_works_in_a_notebooks_viewer(hostile, tmp_path, visit):
    text = (hostile["select"].folder / "subjects.html").read_text("utf-8")
    framed = html.escape(text.replace("<head>", f'<head><base href="{tmp_path.as_uri()}/">'))
    viewer = tmp_path / "viewer.html"
    viewer.write_text(f'<iframe sandbox="allow-scripts" srcdoc="{framed}"></iframe>', "utf-8")
    frame = visit(viewer).frame_locator("iframe")
    frame.locator("#search").fill("who117")
    assert frame.locator("#detail h2").inner_text() == "</script><b>who117"


@pytest.mark.parametrize("kind", ["value", "select", "predict"])
def test_the_page_of_a_released_run_works(kind, show):
    page = show(cl.load_run(RELEASED / kind))
    page.locator(NAMES).nth(1).click()
    assert page.inner_text("#detail h2") == page.locator(NAMES).nth(1).inner_text()


def test_the_panel_follows_a_search(page):
    page.fill("#search", "'who10")
    assert page.locator(NAMES).count() == 3
    assert page.inner_text("#detail h2") == "'who10"
    page.fill("#search", "nobody")
    assert page.inner_text("#detail") == "No subject is chosen."


@pytest.mark.parametrize("kind", ["select", "markers"])
def test_the_panels_risk_is_that_of_the_csv_file(hostile, kind, visit):
    folder = hostile[kind].folder
    rows = pd.read_csv(folder / "predictions.csv").assign(
        subject=lambda rows: rows["subject"].str.removeprefix("'")
    )
    risks = rows.filter(regex="^risk_(?!low|high)")
    between = risks.where((risks > 0.01) & (risks < 0.99)).stack().dropna()
    for (row, column), risk in between.sample(8, random_state=0).items():
        place = {"visit": row % 4 + 1, "toward": risks.columns.get_loc(column) + 1}
        wanted = urlencode({"subject": rows["subject"][row], **place})
        quoted = visit(folder / "subjects.html", f"#{wanted}").inner_text("#quoted b")
        assert quoted == f"Risk of {column.removeprefix('risk_')}: {risk:.0%}"


def test_long_names_stay_whole_and_the_page_fits_a_phone(hostile, show):
    run, start = hostile["markers"], "x" * 70
    tables = {
        name: table.assign(subject=start + table["subject"])
        for name, table in run.tables.items()
        if "subject" in table
    }
    page = show(changed(run, tables))
    page.set_viewport_size({"width": 360, "height": 640})
    cell = page.locator("#list tbody td:first-child").nth(5)
    assert cell.evaluate("(cell) => cell.scrollWidth <= cell.clientWidth")
    assert cell.bounding_box()["width"] < 180
    cell.click()
    assert 0 <= page.locator("#detail h2").bounding_box()["y"] < 200
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.click("#back")
    assert focused(page) == cell.inner_text()
    assert 0 <= cell.bounding_box()["y"] < 640


def test_the_chosen_visit_and_each_change_of_diagnosis_are_marked(hostile, show):
    run = hostile["markers"]
    rows, (mild, moderate, _) = run.predictions.copy(), run.summary["classes"]
    rows.loc[:3, "label"], rows.loc[:3, "time"] = [mild, moderate, moderate, mild], [0, 6, 12, 24]
    page = show(changed(run, {"predictions": rows}), subject=rows["subject"][0], visit=3)
    assert page.locator("#changes li").all_inner_texts() == [
        f"From {mild} to {moderate}, at month 6",
        f"From {moderate} to {mild}, at month 24",
    ]
    for chart in page.locator(".trajectory").all():
        points = chart.locator("polyline").first.get_attribute("points").split()
        across = [float(point.split(",")[0]) for point in points]
        lines = [float(line.get_attribute("x1")) for line in chart.locator(".change").all()]
        band = [float(chart.locator("rect").get_attribute(name)) for name in ("x", "width")]
        assert lines == [across[1], across[3]]
        assert band[0] + band[1] / 2 == across[2]


def test_a_missing_score_is_shown_as_missing_with_no_credit(hostile, show):
    run, score = hostile["markers"], "=1+1"
    measured, shap = run.tables["measurements"].copy(), run.shap.copy()
    measured.loc[[1, 2], score], shap.loc[3:5, score] = np.nan, 0
    gappy = changed(run, {"measurements": measured, "shap": shap})
    page = show(gappy, subject=measured["subject"][0], visit=2)
    assert f"Missing, and given no credit: {score}." in page.inner_text("#detail")
    assert page.locator(".gap span").all_inner_texts()[:2] == [f"{score} = missing", "no credit"]
    assert page.locator(".trajectory").last.locator("text[font-size]").count() == 6 * 4 - 1
    page.select_option("#detail select >> nth=0", index=2)
    assert f"filled in from the training subjects: {score}." in page.inner_text("#detail")
    assert page.locator(".gap").count() == 0


@pytest.mark.parametrize(
    ("column", "options", "unit"),
    [("age", {}, "years"), ("t", {"time_unit": "days"}, "days"), ("t", {}, None)],
)
def test_the_unit_of_the_visits_is_recorded(column, options, unit):
    table = pd.DataFrame({"id": np.arange(40) // 2, column: [70, 71] * 20, "x": np.arange(40) % 7})
    table["dx"] = ["MCI", "MCI", "CN", "CN"] * 10
    cohort = cl.load_cohort(table, "markers", id="id", time=column, label="dx", **options)
    assert cohort.facts["visit_unit"] == unit


def test_times_are_shown_with_their_unit(show):
    released = cl.load_run(RELEASED / "markers")
    for run, unit in ((released, "months"), (changed(released, visit_unit="days"), "days")):
        page = show(run, subject="ADNI-2")
        page.reload()
        assert page.inner_text("#detail option >> nth=1") == f"Visit at 35.68 {unit}: Dementia"
