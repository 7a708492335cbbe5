"""Held-out performance for a time to an event. Outputs are a score, then the risk at `times`."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import pandas as pd

from cohortlens.arrays import Array, Floats
from cohortlens.seeds import Seed
from cohortlens.stats.calibration import calibration_slope, ranked_groups
from cohortlens.stats.events import EVENT
from cohortlens.stats.incidence import aalen_johansen, censoring_weights_at
from cohortlens.stats.intervals import percentile_interval, resample_subjects, wilson_interval
from cohortlens.stats.metrics import Metric, class_auc
from cohortlens.stats.performance import ScoredRows
from cohortlens.stats.time_metrics import concordance, integrated_brier, is_case

RISK_GROUPS = ("low", "middle", "high")
_AT_A_HORIZON = (
    "auc",
    "brier_at",
    "observed_risk",
    "mean_risk",
    "mean_risk_error",
    "calibration_slope",
)


def ranking(outputs: Floats) -> Floats:
    """Return the mean risk. Unlike a hazard, it allows for deaths and has one scale in all fits."""
    return np.asarray(outputs[..., 1:].mean(axis=-1))


class _OverTime:
    """The metrics of outputs on one grid of times."""

    def __init__(self, times: tuple[float, ...]) -> None:
        self.times = np.array(times)

    def concordance(self, outputs: Floats, labels: Array, weights: Floats) -> Floats:
        return concordance(ranking(outputs), labels, weights, self.times[-1])

    def brier(self, outputs: Floats, labels: Array, weights: Floats) -> Floats:
        return integrated_brier(outputs[..., 1:], labels, weights, self.times)


@cache
def metrics_at(times: tuple[float, ...]) -> dict[str, Metric]:
    own = _OverTime(times)
    return {
        "concordance": Metric("concordance", "concordance", own.concordance, needs_variety=True),
        "brier": Metric("brier", "Brier score", own.brier, is_loss=True, calibrated=True),
    }


def _at_horizon(risks: Floats, cases: Array, known: Floats) -> list[Floats]:
    """Return the AUC, Brier score, observed risk and slope for each row of censoring weights."""
    total = known.sum(axis=1)
    observed, undefined = known @ cases / total, np.full(len(known), np.nan)
    varied = cases.any() and known[0, ~cases].any()
    return [
        class_auc(risks[None], cases, known)[0] if varied else undefined,
        known @ (risks - cases) ** 2 / total,
        observed,
        calibration_slope(risks, cases, known) if varied else undefined,
    ]


def performance(
    overall: Iterable[tuple[Metric, Floats]],
    risks: dict[float, Floats],
    rows: ScoredRows,
    seed: Seed,
) -> pd.DataFrame:
    """Score each metric's outputs, then the `risks` by horizon, which `class` names."""
    labels, overall = rows.labels, list(overall)

    def statistics(weights: Floats) -> Floats:
        columns = [metric.statistic(each[None], labels, weights)[0] for metric, each in overall]
        weightings = censoring_weights_at(labels, weights, np.array(list(risks)))
        for (horizon, own), known in zip(risks.items(), weightings, strict=True):
            auc, brier, observed, slope = _at_horizon(own, is_case(labels, horizon), known)
            mean = weights @ own / weights.sum(axis=1)
            columns += [auc, brier, observed, mean, mean - observed, slope]
        return np.column_stack(columns)

    names: list[tuple[str, str | None]] = [(metric.name, None) for metric, _ in overall]
    names += [(name, f"{horizon:g}") for horizon in risks for name in _AT_A_HORIZON]
    draws = resample_subjects(statistics, rows.clusters, rows.weights, seed).T
    table = [(*name, *percentile_interval(own)) for name, own in zip(names, draws, strict=True)]
    return pd.DataFrame(table, columns=["metric", "class", "estimate", "low", "high"])


def _observed(risks: Floats, times: Floats, rows: ScoredRows) -> pd.DataFrame:
    """Compare a group's mean `risks` (n_rows, n_times) with its Aalen-Johansen estimate."""
    curve = aalen_johansen(rows.labels, rows.weights, times)
    event_times = np.sort(rows.labels["time"][rows.labels["status"] == EVENT])
    events = np.searchsorted(event_times, times, "right")
    # Seeing no event among those who were followed does not show that the risk is zero.
    none_seen = [wilson_interval(0.0, max(count, 1)).high for count in curve.at_risk]
    return pd.DataFrame(
        {
            "predicted": np.average(risks, axis=0, weights=rows.weights),
            "observed": curve.risk,
            "low": curve.low,
            "high": np.where((events == 0) & (times > 0), none_seen, curve.high),
            "at_risk": curve.at_risk,
            "events": events,
        }
    )


def calibration_table(risks: dict[float, Floats], rows: ScoredRows) -> pd.DataFrame:
    """Compare predicted and observed risk at each horizon, in up to ten groups ordered by risk."""
    parts = []
    for horizon, own in risks.items():
        for group in ranked_groups(own):
            part = _observed(own[group, None], np.array([horizon]), rows.take(group))
            about = {"rows": group.size, "class": f"{horizon:g}", "output": "risk"}
            parts.append(part.drop(columns="at_risk").assign(**about))
    return pd.concat(parts, ignore_index=True)


def risk_groups(risks: Floats, times: Floats, rows: ScoredRows) -> pd.DataFrame:
    """Return the curves of each third of the rows, by their risk at the last of `times`."""
    times, risks = np.append(0, times), np.pad(risks, ((0, 0), (1, 0)))
    thirds = np.array_split(np.argsort(risks[:, -1], kind="stable"), len(RISK_GROUPS))
    parts = [
        pd.DataFrame({"group": name, "months": times})
        .join(_observed(risks[group], times, rows.take(group)))
        .assign(subjects=group.size)
        for name, group in zip(RISK_GROUPS, thirds, strict=True)
    ]
    return pd.concat(parts, ignore_index=True)
