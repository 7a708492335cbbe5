"""An export's files: what they must not hold, and what still works from them."""

import base64
import hashlib
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cohortlens as cl
from cohortlens.api.trained import trained_model
from cohortlens.sharing.predictor import TrainingRows

OLD_RUNS = Path(__file__).parents[1] / "runs/format_1"
MEASURES = ["thick", "tau", "marker"]


def people(n, seed, prefix):
    rng = np.random.default_rng(seed)
    site = rng.choice(["north", "south"], n)
    table = pd.DataFrame(rng.normal(50, 10, (n, 3)).round(5), columns=MEASURES)
    ill = table["tau"] - table["thick"] + rng.normal(0, 10, n) > 0
    return table.assign(
        thick=table["thick"] + 8 * (site == "north"),
        id=[f"{prefix}-{number:04}" for number in range(n)],
        kin=[f"{prefix}kin{number // 2}" for number in range(n)],
        mrn=[f"{prefix}mrn{number}" for number in range(n)],
        site=np.where(np.arange(n) == 5, "Lonelyville", site),
        origin=np.where(np.arange(n) < 3, "Atlantean", rng.choice(["east", "west", "coast"], n)),
        age=rng.normal(70, 6, n).round(1),
        dx=np.where(np.arange(n) == 9, "Kuru", np.where(ill, "AD", "CN")),
    )


TRAINING, LATER = people(122, 0, "PX"), people(80, 1, "NEW").query("dx != 'Kuru'")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("private_folder") / "secret_table.csv"
    TRAINING.to_csv(path, index=False)
    return cl.run_selection(
        path,
        label="dx",
        classes="CN,AD",
        id="id",
        family="kin",
        features=[*MEASURES, "origin"],
        where=["id != 'PX-0007'", "mrn != PXmrn8", "age > 20"],
        harmonise=True,
        remove="never",
        method="knn",
        quick=True,
        n_jobs=1,
    )


@pytest.fixture(scope="module")
def shared(run, tmp_path_factory):
    return run.export(tmp_path_factory.mktemp("export") / "shared")


def arrays_of(folder):
    with np.load(folder / "model/arrays.npz") as packed:
        return dict(packed)


def text_of(folder):
    """Return all that any file says, with the pictures within pages unpacked."""
    text = " ".join(
        path.name + path.read_text("utf-8")
        for path in folder.rglob("*")
        if path.is_file() and path.suffix != ".npz"
    )
    embedded = re.compile(r"(?<=base64,)[\w+/=]+")
    pictures = (base64.b64decode(each).decode("latin-1") for each in embedded.findall(text))
    return " ".join([embedded.sub("", text), *pictures, *arrays_of(folder)])


def test_no_file_names_anyone_or_anything_rare(shared):
    text = text_of(shared)
    names = TRAINING[["id", "kin", "mrn"]].to_numpy().ravel()
    assert [name for name in names if name in text] == []
    for word in ("Atlantean", "Lonelyville", "Kuru", "secret_table", "private_folder"):
        assert word not in text
    assert "age > 20" in text


def test_its_only_hash_is_that_of_its_own_arrays(shared):
    own = hashlib.sha256((shared / "model/arrays.npz").read_bytes()).hexdigest()
    assert set(re.findall(r"\b[0-9a-f]{24,}\b", text_of(shared))) == {own}


def test_no_file_holds_a_training_row(run, shared):
    own = run.model.predictor
    adjusted = run.tables["harmonised_measurements"]
    encoded = own.transform(adjusted)
    written = np.array(re.findall(r"\d+\.\d{4,}", text_of(shared)), float)
    for column in MEASURES:
        assert not np.isin(TRAINING[column], written).any()
    arrays = arrays_of(shared)
    assert {array.dtype.kind for array in arrays.values()} <= set("fib")
    numbers = np.concatenate(
        [array.ravel() for name, array in arrays.items() if not re.search("fill|medians", name)]
    )
    for rows in (TRAINING[MEASURES].to_numpy(), encoded[:, :3]):
        assert not np.isin(rows, numbers).any()
    assert np.isin(encoded[:, :3], own.background).all()  # the search can find them
    assert 5 * len(arrays["background"]) <= len(encoded)


def test_five_people_reach_each_end_of_a_range(run, shared):
    known = json.loads((shared / "model/model.json").read_text())["about"]["profile"]
    rows = run.tables["measurements"]
    for name in MEASURES:
        assert (rows[name] <= known[name]["low"]).sum() >= 5
        assert (rows[name] >= known[name]["high"]).sum() >= 5


def test_no_figure_or_table_shows_single_subjects(run, shared):
    figures = {path.stem for path in shared.glob("figures/*")}
    assert {"roc", "calibration", "mean_shap"} <= figures
    assert {"values", "shap_blend"} <= set(run.figures) - figures
    assert not any("<image" in path.read_text("utf-8") for path in shared.glob("figures/*"))
    assert not any("subject" in pd.read_csv(path) for path in shared.rglob("*.csv"))
    assert not (shared / "subjects.html").exists()
    roc = pd.read_csv(shared / "tables/roc.csv").query("model == 'selected'")
    sizes = run.predictions["label"].value_counts()
    passed = sizes["AD"] * roc["sensitivity"] + sizes["CN"] * roc["false_positive_rate"]
    assert passed.diff().min() > 4.99


def test_the_card_says_what_it_is_not(shared):
    card = (shared / "model_card.html").read_text("utf-8")
    assert "not a formal privacy guarantee" in card
    assert "risks equal those of the run" in card


def test_predict_and_validate_need_nothing_else(run, shared):
    Path(run.settings.data).unlink()
    own, theirs = (cl.validate(each, LATER, n_jobs=1) for each in (run, shared))
    assert theirs.summary["names_compared"] is False
    risks = ["subject", "risk_AD", "risk_low_AD", "risk_high_AD", "harmonised"]
    predicted = cl.predict(shared, LATER, n_jobs=1)
    assert_frame_equal(predicted.predictions[risks], run.predict(LATER).predictions[risks])
    assert_frame_equal(theirs.predictions[risks], predicted.predictions[risks])
    assert np.corrcoef(own.shap["tau"][:8], theirs.shap["tau"][:8])[0, 1] > 0.99


def with_arrays(folder, **changed):
    """Replace arrays as a forger would, checksum and all."""
    np.savez(packed := io.BytesIO(), **arrays_of(folder) | changed)
    (folder / "model/arrays.npz").write_bytes(packed.getvalue())
    digest = hashlib.sha256(packed.getvalue()).hexdigest()
    with_json(folder / "export.json", lambda mark: mark.update(arrays_sha256=digest))


def with_json(path, change):
    change(content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture
def copy(shared, tmp_path):
    return Path(shutil.copytree(shared, tmp_path / "copy"))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("forest_left", lambda array: array + 10**6),
        ("forest_right", np.zeros_like),
        ("forest_roots", lambda array: -array - 1),
        ("forest_feature", lambda array: np.where(array < 0, array, 99).astype(np.int32)),
        ("forest_feature", lambda array: array.astype(">i4")),
        ("replicate_3_boosting_left", lambda array: array[:-1]),
        ("forest_threshold", lambda array: array * np.nan),
        ("background", lambda array: array[0]),
        ("background", lambda array: array[:0]),
        ("offsets", lambda array: np.zeros(3)),
        ("spread", np.zeros_like),
        ("harmoniser_shift", lambda array: array[1:]),
    ],
)
def test_unsound_arrays_are_refused(copy, name, damage):
    with_arrays(copy, **{name: damage(arrays_of(copy)[name])})
    with pytest.raises(cl.CohortError, match="is damaged"):
        cl.predict(copy, LATER)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("export.json", lambda mark: mark.update(export_version=2), "Upgrade"),
        ("export.json", lambda mark: mark.update(arrays_sha256=""), "not the file that was exp"),
        ("export.json", dict.clear, "not written by"),
        ("model/model.json", lambda model: model.update(kind="os:system"), "must be one of"),
        ("model/model.json", lambda model: model.update(replicates=99), "it lacks"),
        ("model/model.json", lambda model: model["about"]["profile"].pop("tau"), "features differ"),
        ("model/model.json", lambda model: model["about"].pop("volumes"), "about.volumes"),
    ],
)
def test_foreign_descriptions_are_refused(copy, name, change, message):
    with_json(copy / name, change)
    with pytest.raises(cl.CohortError, match=message):
        cl.validate(copy, LATER)


def test_nothing_in_it_is_executed_and_no_path_in_it_is_read(copy, tmp_path):
    config = copy / "config.toml"
    config.write_text(f"codebook = {str(config)!r}\nmapping = 'gone.toml'\n{config.read_text()}")
    assert len(cl.predict(copy, LATER[:3], n_jobs=1).predictions) == 3
    with_arrays(copy, fill=np.array([Trap(tmp_path / "sprung")], object))
    with pytest.raises(cl.CohortError, match="is damaged"):
        cl.predict(copy, LATER)
    assert not (tmp_path / "sprung").exists()


def test_it_is_no_run(shared, command, tmp_path):
    assert "is an export" in command("report", shared)[1]
    assert "an export already" in command("export", shared, "--out", tmp_path)[1]
    assert "holds no model" in command("export", OLD_RUNS / "value", "--out", tmp_path)[1]


def test_a_released_runs_forest_is_pruned_and_the_difference_stated(command, tmp_path):
    status, printed = command("export", OLD_RUNS / "markers", "--out", tmp_path)
    assert status == 0
    rows = pd.read_csv(OLD_RUNS / "markers/tables/measurements.csv")
    assert not any(name in text_of(tmp_path) for name in rows["subject"].unique()[:5])
    before, after = (
        cl.predict(each, rows.iloc[:, 2:], n_jobs=1).predictions.filter(like="risk_")
        for each in (OLD_RUNS / "markers", tmp_path)
    )
    largest = 100 * (after - before).abs().max(axis=None)
    assert f"the largest difference is {largest:.2g} percentage points" in printed


def test_the_background_is_summarised_from_one_visit_of_each_person():
    trained = trained_model(OLD_RUNS / "markers")
    rows = TrainingRows.of(trained.results(), trained.predictor, trained.training.profile)
    assert np.bincount(rows.people).max() > 1
    assert np.bincount(rows.people[rows.reference]).max() == 1
