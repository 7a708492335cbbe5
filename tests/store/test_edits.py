"""Nothing that a user typed into a run folder is lost, and the run still opens as it was."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up import simulated_table
from pandas.testing import assert_frame_equal

import cohortlens as cl
from cohortlens.store.edits import Ledger

RELEASED = Path(__file__).parents[1] / "runs/format_1"
NOTE = "phoned the café, twice"


def select(folder, budget=100):
    X, y = simulated_table(50, 2, seed=5, separation=4)
    people = pd.DataFrame(X, columns=list("ab")).assign(dx=np.array(["CN", "AD"])[y])
    return cl.run_selection(people, folder, label="dx", model="logistic", quick=True, budget=budget)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return select(tmp_path_factory.mktemp("finished"))


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "run")


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED / "select", tmp_path / "run")


def resave(path, place=None, note=NOTE, encoding="utf-8", **dialect):
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    if place is not None:
        for row, cell in zip(rows, ["notes", note] + [""] * len(rows), strict=False):
            row.insert(place, cell)
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)
    return path.read_bytes()


def assert_same_results(found, expected):
    assert found.settings == expected.settings
    assert found.findings == expected.findings
    for name, table in expected.tables.items():
        assert_frame_equal(found.tables[name], table, check_exact=True)


def test_edits_outlast_a_rerun_a_new_report_and_a_larger_budget(folder, finished, command):
    edited = {"tables/review.csv": resave(folder / "tables/review.csv", 99, delimiter=";")}
    for name in ("report.html", "config.toml", "summary.json", "figures/roc.svg", "values.csv"):
        edited[name] = NOTE.encode()
        (folder / name).write_bytes(edited[name])
    assert_same_results(select(folder), cl.load_run(finished.folder))
    status, printed = command("report", folder)
    assert status == 0
    assert "tables/review.csv has been edited" in printed
    assert "The run's own is report.new.html" in printed
    assert cl.predict(folder, finished.tables["measurements"][["a", "b"]]).settings.quick

    larger = select(folder, 150)
    assert {name: (folder / name).read_bytes() for name in edited} == edited
    assert "The run's own is tables/review.new.csv" in repr(larger)
    assert cl.load_run(folder).settings.budget == 150
    assert cl.load_run(folder).values["value"].tolist() == larger.values["value"].tolist()
    assert pd.read_csv(folder / "values.new.csv")["value"].to_numpy() == pytest.approx(
        larger.values["value"]
    )


def test_an_untouched_run_gains_no_copies_or_notices(folder):
    before = set(folder.rglob("*"))
    assert cl.render_report(folder).banners == [
        "Quick run: every step had a small budget, so the results are rough."
    ]
    assert set(folder.rglob("*")) == before


def test_an_edited_new_version_is_kept_too_and_only_unedited_files_are_dropped(tmp_path):
    Ledger(tmp_path, {}).write(dict.fromkeys(("a.csv", "b.csv", "c.csv"), b"first"))
    for name in ("a.csv", "b.csv", "own.txt"):
        (tmp_path / name).write_bytes(b"mine")
    Ledger(tmp_path, {}).write({"a.csv": b"second"})
    (tmp_path / "a.new.csv").write_bytes(b"mine too")
    Ledger(tmp_path, {}).write({"a.csv": b"third"}, drop_others=True)
    assert {path.name: path.read_bytes() for path in tmp_path.glob("*.[ct]*")} == {
        "a.csv": b"mine",
        "a.new.csv": b"mine too",
        "a.new2.csv": b"third",
        "b.csv": b"mine",
        "own.txt": b"mine",
    }


@pytest.mark.parametrize(
    "how",
    [
        {"lineterminator": "\r\n"},
        {"lineterminator": "\r", "quoting": csv.QUOTE_ALL},
        {"place": 99, "encoding": "utf-8-sig"},
        {"place": 0, "encoding": "cp1252", "delimiter": ";"},
        {"place": 2, "note": "1", "delimiter": "\t"},
    ],
    ids=str,
)
def test_a_released_run_opens_after_a_resave_or_with_a_column_of_notes(released, how):
    for name in ("tables/review.csv", "tables/characteristics.csv", "shap.csv"):
        resave(released / name, **how)
    config = released / "config.toml"
    expected = cl.load_run(released)
    config.write_text(config.read_text().replace("seed = 0", "seed = 9"))
    assert_same_results(cl.load_run(released), expected)
    for name, table in cl.load_run(RELEASED / "select").tables.items():
        assert_frame_equal(expected.tables[name], table, check_exact=True)


def test_a_changed_figure_in_a_released_run_is_not_passed_off(released):
    path = released / "values.csv"
    path.write_text(path.read_text().replace(",0.0", ",0.9", 1))
    edited = resave(path, 99)
    with pytest.raises(cl.CohortError, match=r"values\.csv has changed"):
        cl.render_report(released)
    assert path.read_bytes() == edited


def test_pages_without_a_checksum_are_kept_aside(released):
    (released / "report.html").write_text("mine")
    run = cl.render_report(released)
    assert (released / "earlier/report.html").read_text() == "mine"
    assert "TRIPOD" in (released / "report.html").read_text("utf-8")
    assert "earlier/" in run.banners[-1]


def test_a_run_from_before_a_setting_existed_is_the_same_run(folder):
    identity = json.loads((folder / "run.json").read_text())
    identity["versions"]["cohortlens"] = "0.0.1"
    for name in ("drop", "explainer"):
        del identity["settings"][name]
    (folder / "run.json").write_text(json.dumps(identity))
    written = (folder / "values.csv").stat().st_mtime_ns
    select(folder)
    assert (folder / "values.csv").stat().st_mtime_ns == written
    with pytest.raises(cl.CohortError, match=r"begun with cohortlens 0\.0\.1"):
        select(folder, 150)
    del identity["settings"]["quick"]
    (folder / "run.json").write_text(json.dumps(identity))
    with pytest.raises(cl.CohortError, match="quick= was False and is now True"):
        select(folder)
