"""Run folders: the commands that write them, resuming, reopening and predicting."""

import errno
import json
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import filelock
import killing
import numpy as np
import pandas as pd
import pytest
from made_up import simulated_table
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.naive_bayes import GaussianNB

import cohortlens as cl
from cohortlens.store.checkpoint import BlockFile
from cohortlens.store.models import read_model
from cohortlens.valuation import sampler

FIXTURES = Path(__file__).parents[1] / "runs"
QUICK = {"label": "dx", "id": "id", "quick": True, "budget": 200}


@pytest.fixture(scope="module")
def people():
    X, y = simulated_table(90, 3, seed=5, separation=4)
    return pd.DataFrame(X, columns=list("abc")).assign(
        gene=np.array(["e2", "e3", "e4"])[np.arange(90) % 3],
        dx=np.array(["CN", "AD"])[y],
        id=[f"{n:03d}" for n in range(90)],
    )


@pytest.fixture
def value(people, tmp_path, command):
    people.to_csv(tmp_path / "people.csv", index=False)
    return lambda *more, out="run": command(
        "value",
        tmp_path / "people.csv",
        "--id",
        "id",
        "--label",
        "dx",
        "--out",
        tmp_path / out,
        "--budget",
        400,
        *more,
    )


def test_a_config_file_repeats_the_run(value, command, tmp_path):
    status, printed = value("--metric", "Brier", "--seed", 4)
    assert status == 0
    assert printed.splitlines()[-1].endswith("report.html")
    assert (
        command(
            "value",
            "--config",
            tmp_path / "run/config.toml",
            "--out",
            tmp_path / "again",
            "--jobs",
            1,
        )[0]
        == 0
    )
    assert killing.csv_files(tmp_path / "run") == killing.csv_files(tmp_path / "again")
    assert (tmp_path / "run/values.csv").read_text().startswith("subject,value,stderr\n000,")


def test_other_settings_or_data_are_refused_by_name(value, people, tmp_path):
    assert value()[0] == 0
    before = killing.csv_files(tmp_path / "run")
    for change, words in (
        (("--seed", 1), "--seed was 0 and is now 1"),
        (("--budget", 100), "--budget was 400"),
        (("--drop", "a"), "--drop"),
    ):
        status, printed = value(*change)
        assert status == 2
        assert words in printed
    assert value("--jobs", 1)[0] == 0
    people.assign(a=people["a"] + 1).to_csv(tmp_path / "people.csv", index=False)
    assert "the data differs" in value()[1]
    assert killing.csv_files(tmp_path / "run") == before


def test_a_larger_budget_extends_a_finished_valuation(value, tmp_path, monkeypatch):
    value("--budget", 1500)
    draws, original = [], sampler._sample_block
    monkeypatch.setattr(
        sampler,
        "_sample_block",
        lambda game, seed, count, plan: draws.append(count) or original(game, seed, count, plan),
    )
    assert value("--budget", 2000)[0] == 0
    assert 0 < sum(draws) < 1000
    value("--budget", 2000, out="fresh")
    assert killing.csv_files(tmp_path / "run") == killing.csv_files(tmp_path / "fresh")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--label", "nope"), "no column 'nope'"),
        (("--positive", "x"), "no class 'x'"),
        (("--budget", "many"), "--budget: "),
        (("--method", "x"), "method must be"),
        (("--budget", 51, "--method", "loo"), "too small"),
        (("--jobs", 0), "cannot be 0"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_the_folder_free(value, options, words):
    status, printed = value(*options)
    assert status == 2
    assert words in printed
    assert value("--method", "random")[0] == 0


def test_a_class_too_small_to_split_is_named(people):
    with pytest.raises(cl.CohortError, match="Class 'MCI' has 4 subjects"):
        cl.run_selection(people.assign(dx=people["dx"].mask(people.index < 4, "MCI")), **QUICK)


def test_a_folder_with_other_files_or_another_process_is_refused(value, tmp_path):
    (tmp_path / "run").mkdir()
    with filelock.FileLock(tmp_path / "run/.lock"):
        assert "Another cohortlens process" in value()[1]
    (tmp_path / "run/values.csv").write_text("mine")
    status, printed = value()
    assert status == 2
    assert "holds other files" in printed
    assert (tmp_path / "run/values.csv").read_text() == "mine"


def test_a_full_disk_or_damaged_checkpoint_leaves_finished_results_whole(
    value, tmp_path, monkeypatch
):
    value()
    before, original = killing.csv_files(tmp_path / "run"), Path.write_bytes

    def full(path, content):
        if "summary" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return original(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        status, printed = value("--budget", 500)
    assert status == 2
    assert "No space left" in printed
    with sqlite3.connect(checkpoint := tmp_path / "run/checkpoint.sqlite") as database:
        database.execute("UPDATE blocks SET data = zeroblob(length(data))")
    database.close()
    assert "is damaged" in value("--budget", 500)[1]
    checkpoint.write_bytes(b"not a database" * 99)
    assert "is damaged" in value("--budget", 500)[1]
    assert killing.csv_files(tmp_path / "run") == before
    assert cl.load_run(tmp_path / "run").settings.budget == 400
    checkpoint.unlink()
    assert value("--budget", 500)[0] == 0


@pytest.mark.parametrize("study", ["select", "markers"])
def test_no_two_blocks_share_a_name(study, simulated, tmp_path, monkeypatch):
    """A shared name would hand one block's result to another."""
    found = []
    monkeypatch.setattr(BlockFile, "get", lambda self, key: None)
    monkeypatch.setattr(BlockFile, "put", lambda self, key, result: found.append(key))
    monkeypatch.setattr("cohortlens.report.pages.render", lambda *_: {})
    if study == "select":
        cl.run_selection(
            simulated / "adni",
            tmp_path,
            quick=True,
            budget=200,
            site="site",
            method="shapley",
            features="MMSE,LDELTOTAL,FAQ",
        )
    else:
        cl.run_markers(simulated / "adni", tmp_path, quick=True, budget=20)
    assert len(found) == len(set(found)) > 40


@pytest.mark.parametrize("case", ["value", "select", "markers"])
def test_a_killed_run_resumes_to_the_same_bytes(case, tmp_path):
    assert killing.trial(case, tmp_path, n_kills=1, seed=0)["same bytes"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_exits_with_130(tmp_path):
    assert killing.interrupt(tmp_path)[0] == 130


@pytest.mark.parametrize("model", ["forest", "logistic", "xgboost"])
def test_a_stored_model_predicts_new_subjects(model, people, tmp_path, monkeypatch):
    monkeypatch.setattr("cohortlens.report.pages.render", lambda *_: {})
    external = people[60:].assign(
        a=people["a"].mask(people.index == 61, 99), b=people["b"].mask(people.index == 62)
    )
    run = cl.run_selection(
        people[:60], tmp_path / "run", external=external, model=model, method="knn", **QUICK
    )
    result = cl.predict(
        tmp_path / "run", external.drop(columns="dx").iloc[:, ::-1].rename(columns=str.upper)
    )
    expected = run.tables["external_predictions"].drop(columns="label")
    assert_frame_equal(result.predictions[list(expected)], expected)
    assert result.predictions["outside_training_range"][1].startswith("a")
    assert result.predictions["imputed"].dropna().to_dict() == {2: "b"}
    totals = result.shap.iloc[1::2, 2:].sum(axis=1)
    assert_allclose(
        totals if model == "forest" else 1 / (1 + np.exp(-totals)), expected["p_AD"], atol=1e-5
    )
    with pytest.raises(cl.CohortError, match="needs 'c'"):
        cl.predict(run, external.drop(columns="c"))


def test_a_model_of_conversion_takes_one_new_patient(people, tmp_path, write, monkeypatch):
    monkeypatch.setattr("cohortlens.report.pages.render", lambda *_: {})
    first = people.assign(seen="2010-01-15", dx="MCI", pet=np.where(people["a"] > 0, "+", "-"))
    visits = pd.concat(
        [first, first.assign(seen="2012-01-15", dx=people["dx"].replace("CN", "MCI"))]
    )
    run = cl.run_selection(
        visits,
        tmp_path / "run",
        time="seen",
        from_="MCI",
        to="AD",
        features="b,pet",
        method="knn",
        **QUICK,
    )
    new = cl.predict(
        run, write("new.csv", "id,seen,dx,b,pet | x,03/04/2024,MCI,0.5,- | y,,AD,0.5,-")
    )
    assert new.predictions["subject"].tolist() == ["x"]
    assert new.predictions["imputed"].isna().all()
    assert "1 subject could not be" in new.findings[0]


def test_a_scikit_learn_model_runs_but_is_not_stored(people, tmp_path):
    run = cl.run_selection(
        people[:50], tmp_path, model=GaussianNB(), method="knn", n_jobs=1, **QUICK
    )
    assert run.summary["auc"] > 0.7
    assert not run.summary["shap_exact"]
    with pytest.raises(cl.CohortError, match="holds no model"):
        cl.predict(run, people)


@pytest.mark.parametrize(
    "folder",
    sorted(FIXTURES.glob("format_*/*")),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_runs_of_every_released_format_open_whole(folder, tmp_path):
    run = cl.render_report(shutil.copytree(folder, tmp_path / "run"))
    assert run.kind == folder.name
    assert run.summary["simulated"]
    assert "Simulated data" in (tmp_path / "run/report.html").read_text("utf-8")
    assert set(run.tables) == {path.stem for path in folder.rglob("*.csv")}
    if run.kind in ("select", "markers"):
        rows = run.tables["measurements"].drop(columns=["subject", "time"], errors="ignore")
        agreement = cl.predict(run, rows).predictions["predicted"] == run.predictions["predicted"]
        assert agreement.mean() > 0.6


def test_damaged_or_newer_runs_are_refused(tmp_path):
    folder = shutil.copytree(FIXTURES / "format_1/select", tmp_path / "run")
    arrays = dict(np.load(folder / "model/arrays.npz"))
    for damage in ({"left": arrays["left"] + 10**6}, {"fill": np.array([print], object)}):
        np.savez(folder / "model/arrays.npz", **arrays | damage)
        with pytest.raises(cl.CohortError, match="is damaged"):
            read_model(folder)
    (folder / "values.csv").write_text("subject,value\n")
    with pytest.raises(cl.CohortError, match=r"values\.csv has changed"):
        cl.load_run(folder)
    (folder / "summary.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(cl.CohortError, match="format version 99"):
        cl.load_run(folder)


def test_help_loads_neither_numpy_nor_numba():
    printed = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "cohortlens", "select", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "--external" in printed.stdout
    assert "numpy" not in printed.stderr
    assert "numba" not in printed.stderr
