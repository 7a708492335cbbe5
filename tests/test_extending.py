"""One entry in one table adds a method, a model or an outcome, up to the stored run."""

import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from made_up import number_table, simulated_table
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import softmax, xlogy

import cohortlens as cl
from cohortlens.learners.foreign import CheckedModel, ForeignLearner
from cohortlens.learners.registry import MODELS, BuiltIn
from cohortlens.outcomes import OUTCOMES, Number
from cohortlens.settings import SelectSettings
from cohortlens.stats.metrics import Metric
from cohortlens.valuation.estimate import Estimate
from cohortlens.valuation.methods import METHODS, Method


@dataclass
class Centres:
    means: np.ndarray

    def predict(self, features):
        return softmax(-cdist(features, self.means), axis=1)


class NearestCentre(ForeignLearner):
    name = "centre"

    def fit_dense(self, sample, state):
        classes = range(sample.n_outputs)
        return Centres(
            np.array([sample.features[sample.targets == c].mean(axis=0) for c in classes])
        )

    def seconds(self, n_rows, n_features, n_queries):
        return 1e-4 + 0 * n_rows

    def pack(self, model):
        return {"means": model.model.means}

    def unpack(self, parts, n_features, n_classes):
        return CheckedModel(Centres(parts["means"]), np.arange(n_classes), n_classes, self.name)


def first_feature(problem, budget, executor):
    values = problem.train.features.iloc[:, 0].to_numpy()
    return Estimate(values, np.zeros_like(values), 0, "exact")


def test_a_new_method_and_model_reach_the_report_and_predict(monkeypatch, tmp_path, command):
    monkeypatch.setitem(METHODS, "first", Method("first", "first-feature", first_feature))
    monkeypatch.setitem(
        MODELS["class"], "centre", BuiltIn("centre:Learner", "nearest centre", "centroids")
    )
    module = SimpleNamespace(Learner=NearestCentre)
    monkeypatch.setitem(sys.modules, "cohortlens.learners.centre", module)
    X, y = simulated_table(40, 2, separation=4)
    table, run = pd.DataFrame(X, columns=["a", "b"]), tmp_path / "run"
    table.assign(dx=y).to_csv(path := tmp_path / "people.csv", index=False)
    options = ["--label", "dx", "--model", "centre", "--method", "first", "--quick", "--jobs", 1]
    status, printed = command("select", path, *options, "--out", run)
    assert status == 0, printed
    report = (run / "report.html").read_text("utf-8")
    assert all(words in report for words in ("nearest centre", "centroids", "First-feature"))
    values = cl.load_run(run).values
    assert_allclose(values["value"], X[:, 0])
    means = [X[values["kept"] & (y == label)].mean(axis=0) for label in (0, 1)]
    predicted = cl.predict(run, table[:3], n_jobs=1).predictions
    assert_allclose(predicted[["p_0", "p_1"]], Centres(np.array(means)).predict(X[:3]))


def poisson_deviance(predicted, counts, weights):
    means = predicted[..., 0].clip(1e-3)
    return 2 * (xlogy(counts, counts / means) - counts + means) @ weights.T / weights.sum(axis=1)


@dataclass(frozen=True)
class Count(Number):
    """Scored by its deviance, and split by whether it is zero."""

    kind = "count"
    metrics = {
        "deviance": Metric("deviance", "Poisson deviance", poisson_deviance, True)
    } | Number.metrics
    strata_names = ("none", "some")

    def strata(self, labels):
        return (labels > 0).astype(int)


def test_a_new_outcome_reaches_the_report_and_predict(monkeypatch, tmp_path, command):
    monkeypatch.setitem(OUTCOMES, "count", Count)
    table, run = number_table(150, 2), tmp_path / "run"
    falls = np.random.default_rng(0).poisson(np.exp(table.pop("score") / 2))
    table.assign(falls=falls).to_csv(path := tmp_path / "people.csv", index=False)
    options = ["--label", "falls", "--outcome", "count", "--quick", "--budget", 600, "--jobs", 1]
    status, printed = command("select", path, *options, "--out", run)
    assert status == 0, printed
    assert "Poisson deviance" in (run / "report.html").read_text("utf-8")
    stored = cl.load_run(run)
    assert stored.summary["valuation"]["metric"] == "deviance"
    assert stored.tables["audit"]["group"].tolist() == ["none", "some"]
    assert np.corrcoef(cl.predict(run, table, n_jobs=1).predictions["predicted"], falls)[0, 1] > 0.5


@pytest.mark.parametrize(
    ("option", "names"),
    [
        ("model", {name for models in MODELS.values() for name in models}),
        ("method", METHODS),
        ("metric", {name for kind in OUTCOMES.values() for name in kind.metrics}),
        ("outcome", OUTCOMES),
    ],
)
def test_the_help_lists_every_choice(option, names):
    """The help cannot read these tables without loading Numba, which would slow it fivefold."""
    words = SelectSettings.model_fields[option].description.replace(",", "").split()
    assert set(words) >= set(names)
