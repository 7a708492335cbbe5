"""Score a study's models on subjects that they never saw, and reach a verdict."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from cohortlens.outcomes import Outcome
from cohortlens.stats.gains import Gains
from cohortlens.stats.intervals import (
    Interval,
    interval_columns,
    percentile_interval,
    resample_subjects,
)
from cohortlens.stats.metrics import Metric
from cohortlens.stats.performance import Predictions

# A study's models, as its tables name them: the one that is stored, the same learner on everyone,
# the same after removal by Shapley values, and the base model.
SELECTED, EVERYONE, BY_SHAPLEY, BASE = "selected", "everyone", "shapley", "clinical"


@dataclass(frozen=True)
class Criterion:
    """What decides whether removal helped.

    Unless the user chose the `metric`, it is the outcome's headline, and its error has a veto.
    """

    outcome: Outcome
    chosen: Metric | None

    @property
    def metric(self) -> Metric:
        return self.chosen or self.outcome.headline

    @property
    def measures(self) -> list[Metric]:
        return list(dict.fromkeys((self.metric, self.outcome.headline, self.outcome.error)))

    def verdict(
        self, gain: Interval, lowest_score: float, error_gain: float, anyone_removed: bool
    ) -> str:
        if not anyone_removed:
            return "nobody removed"
        if gain.high < 0:
            return "harmed"
        # A model that knows nothing can still gain accuracy, by naming the commoner class more.
        vetoed = lowest_score <= self.outcome.chance or (self.chosen is None and error_gain < 0)
        return "helped" if gain.low > 0 and not vetoed else "no detectable difference"


def score_models(
    predictions: dict[str, Predictions], gains: Gains, criterion: Criterion, cohort: str
) -> dict[str, pd.DataFrame]:
    """Return `performance` per model, and the selected model's paired `comparisons`."""
    tables = [
        criterion.outcome.performance(each, gains.rows, gains.seed).assign(
            cohort=cohort, model=name
        )
        for name, each in predictions.items()
    ]
    rows = [
        (cohort, name, measure.name, *gains.between(measure, predictions[SELECTED], other))
        for name, other in predictions.items()
        if name != SELECTED
        for measure in criterion.measures
    ]
    return {
        "performance": pd.concat(tables, ignore_index=True)[
            ["cohort", "model", "metric", "class", "estimate", "low", "high"]
        ],
        "comparisons": pd.DataFrame(
            rows, columns=["cohort", "against", "metric", "estimate", "low", "high"]
        ),
    }


def candidates_table(
    candidates: dict[str, Predictions], gains: Gains, outcome: Outcome
) -> pd.DataFrame:
    """Return each model's held-out scores, and the first one's lead over it in the headline."""
    rows, headline, scored = [], outcome.headline, gains.rows
    first = next(iter(candidates.values()))
    for name, each in candidates.items():

        def score(weights: Any, metric: Metric = headline, each: Predictions = each) -> Any:
            return metric.statistic(each.scored_by(metric)[None], scored.labels, weights)[0]

        draws = resample_subjects(score, scored.clusters, scored.weights, gains.seed)
        lead = (None, None, None) if each is first else gains.between(headline, first, each)
        error = score(scored.weights[None], outcome.error)[0]
        rows.append((name, *percentile_interval(draws), error, *lead))
    own = interval_columns(headline.name)
    table = pd.DataFrame(
        rows, columns=["model", *own, outcome.error.name, "lead", "lead_low", "lead_high"]
    )
    return table.astype(dict.fromkeys(table.columns[1:], float))


def headline(
    tables: dict[str, pd.DataFrame], criterion: Criterion, anyone_removed: bool
) -> dict[str, Any]:
    """Return the summary's figures. They are the tables' own, so the two cannot disagree."""

    def figure(table: str, **keys: str) -> Interval | None:
        rows = tables[table].query("cohort == 'held_out'")
        rows = rows[(rows[list(keys)] == pd.Series(keys)).all(axis=1)]
        return Interval(*rows[["estimate", "low", "high"]].iloc[0]) if len(rows) else None

    name, error = criterion.outcome.headline.name, criterion.outcome.error.name
    score = figure("performance", model=SELECTED, metric=name)
    gain = figure("comparisons", against=EVERYONE, metric=criterion.metric.name)
    error_gain = figure("comparisons", against=EVERYONE, metric=error)
    assert score
    assert gain
    assert error_gain
    figures = {
        **score.stored(name),
        "metric": criterion.metric.name,
        **gain.stored("gain"),
        "smallest_detectable_gain": gain.estimate - gain.low,
        "verdict": criterion.verdict(gain, score.low, error_gain.estimate, anyone_removed),
    }
    if added := figure("comparisons", against=BASE, metric=name):
        figures |= added.stored(f"added_{name}")
    return figures
