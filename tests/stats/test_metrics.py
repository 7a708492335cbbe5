import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from scipy.stats import binomtest
from sklearn import metrics as sk

from cohortlens.seeds import Seed
from cohortlens.stats.calibration import PlattScaling, calibration_slope
from cohortlens.stats.intervals import wilson_interval
from cohortlens.stats.metrics import CLASS_METRICS
from cohortlens.stats.performance import Predictions, ScoredRows, performance


@pytest.mark.parametrize("seed", range(8))
def test_metrics_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    k = 2 + seed % 3
    p, y, w = rng.multinomial(4, [1 / k] * k, 60) / 4, rng.integers(k, size=60), rng.random(60)
    binary, weights = k == 2, {"sample_weight": w}
    expected = {
        "accuracy": sk.accuracy_score(y, p.argmax(1), **weights),
        "balanced_accuracy": sk.balanced_accuracy_score(y, p.argmax(1), **weights),
        "f1": sk.f1_score(y, p.argmax(1), average="binary" if binary else "macro", **weights),
        "auc": sk.roc_auc_score(y, p[:, 1] if binary else p, multi_class="ovr", **weights),
        "brier": -sk.brier_score_loss(y, p[:, 1] if binary else p, **weights),
        "log_loss": -sk.log_loss(y, p, **weights),
    }
    assert {
        name: metric(p[None], y, w[None])[0, 0] for name, metric in CLASS_METRICS.items()
    } == pytest.approx(expected)


def test_calibration_slope_matches_statsmodels_and_the_calibrator_repairs_it():
    rng = np.random.default_rng(0)
    odds = rng.normal(size=4000) * 0.7
    y, risk, ones = rng.random(4000) < expit(odds - 0.5), expit(2 * odds), np.ones((1, 4000))
    expected = sm.Logit(y, sm.add_constant(logit(risk))).fit(disp=0).params[1]
    assert calibration_slope(risk, y, ones)[0] == pytest.approx(expected, abs=1e-4)
    both = np.column_stack([1 - risk, risk])
    repaired = PlattScaling.fit(both, y.astype(int), ones[0])(both)[:, 1]
    assert calibration_slope(repaired, y, ones)[0] == pytest.approx(1, abs=0.01)
    assert repaired.mean() == pytest.approx(y.mean(), abs=1e-3)


@pytest.mark.parametrize("hits", [0, 5, 12])
def test_wilson_interval_matches_scipy(hits):
    assert wilson_interval(hits / 12, 12)[1:] == pytest.approx(
        tuple(binomtest(hits, 12).proportion_ci(method="wilson"))
    )


def intervals(risk, y, subjects):
    both = np.column_stack([1 - risk, risk])
    table = performance(
        Predictions(both, both),
        ScoredRows(y, subjects, np.ones(len(y)), ("a", "b"), subjects),
        Seed(0),
    )
    return table.set_index("metric")


def test_repeating_each_subjects_row_does_not_narrow_the_intervals():
    rng = np.random.default_rng(0)
    risk = rng.random(80)
    columns = (risk, (rng.random(80) < risk).astype(int), np.arange(80))
    once, five_times = intervals(*columns), intervals(*(np.repeat(each, 5) for each in columns))
    assert five_times[["low", "high"]].to_numpy() == pytest.approx(
        once[["low", "high"]].to_numpy(), abs=1e-3
    )


def test_a_perfect_score_on_few_subjects_is_not_certain():
    y = np.arange(12) % 2
    assert (intervals(0.1 + 0.8 * y, y, np.arange(12)).loc["recall", "low"] < 0.65).all()


def test_auc_intervals_cover_the_true_auc():
    rng, y = np.random.default_rng(1), np.arange(100) % 2
    tables = [
        intervals(expit(y + rng.normal(size=100)), y, np.arange(100)).loc["auc"] for _ in range(80)
    ]
    assert 0.88 <= np.mean([row.low <= 0.76025 <= row.high for row in tables]) < 1
