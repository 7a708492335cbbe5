"""Score the three models on subjects that they never saw, and reach a verdict."""

from typing import Any

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats, Ints
from cohortlens.learners.dataset import Dataset
from cohortlens.outcomes import Outcome
from cohortlens.seeds import Seed
from cohortlens.stats.intervals import Z_95, Interval, percentile_interval, resample_subjects
from cohortlens.stats.metrics import Metric
from cohortlens.stats.performance import Predictions, ScoredRows, paired_difference


def score_models(
    predictions: dict[str, Predictions], data: Dataset, metric: Metric, cohort: str, seed: Seed
) -> dict[str, pd.DataFrame]:
    """Return `performance` per model, and the selected model's paired `comparisons`."""
    outcome, outcomes = data.outcome, data.scored
    tables = [
        outcome.performance(each, outcomes, seed).assign(cohort=cohort, model=name)
        for name, each in predictions.items()
    ]
    rows = [
        (
            cohort,
            name,
            measure.name,
            *paired_difference(measure, predictions["selected"], other, outcomes, seed),
        )
        for name, other in predictions.items()
        if name != "selected"
        for measure in dict.fromkeys((metric, outcome.headline, outcome.error))
    ]
    return {
        "performance": pd.concat(tables, ignore_index=True)[
            ["cohort", "model", "metric", "class", "estimate", "low", "high"]
        ],
        "comparisons": pd.DataFrame(
            rows, columns=["cohort", "against", "metric", "estimate", "low", "high"]
        ),
    }


def procedure_gain(
    refits: Floats, outcomes: ScoredRows, metric: Metric, test_rows: list[Ints], seed: Seed
) -> Interval:
    """Return the gain over keeping everyone, with an interval for the procedure.

    `refits` is (after or before removal, seed, row, class). One forest's luck can exceed the gain,
    so that is the mean over seeds. Resampling subjects holds the fitted models fixed; where the
    folds' gains differ by more than that explains, the interval takes their spread instead.
    """
    flat = refits.reshape(-1, *refits.shape[2:])

    def gains(weights: Floats, rows: Ints | slice = slice(None)) -> Floats:
        after, before = metric(flat[:, rows], outcomes.labels[rows], weights[:, rows]).reshape(
            2, -1, len(weights)
        )
        return np.asarray((after - before).mean(axis=0))

    gain = percentile_interval(resample_subjects(gains, outcomes.clusters, outcomes.weights, seed))
    by_fold = [gains(outcomes.weights[None], rows)[0] for rows in test_rows]
    # Seeing no prediction change among n subjects does not show that none ever would.
    half = 2 / outcomes.n_subjects() * (1 if metric.winner_only else 0.25)
    half *= float(outcomes.labels.std()) if metric.has_units else 1
    if len(by_fold) > 1 and not np.isnan(by_fold).any():
        # Nadeau and Bengio's correction, since the folds' training sets overlap.
        spread = np.std(by_fold, ddof=1) * np.sqrt(1 / len(by_fold) + 1 / (len(by_fold) - 1))
        half = max(half, Z_95 * float(spread))
    return Interval(
        gain.estimate, min(gain.low, gain.estimate - half), max(gain.high, gain.estimate + half)
    )


def verdict_of(gain: Interval, beats_chance: bool, anyone_removed: bool) -> str:
    # A model that knows nothing can still gain accuracy, by naming the commoner class more often.
    if gain.low > 0 and beats_chance:
        return "helped"
    if gain.high < 0:
        return "harmed"
    return "no detectable difference" if anyone_removed else "nobody removed"


def headline(
    tables: dict[str, pd.DataFrame], outcome: Outcome, gain: Interval, anyone_removed: bool
) -> dict[str, Any]:
    """Return the summary's figures, and the verdict that the gain's interval supports."""
    scores = (
        tables["performance"]
        .query("cohort == 'held_out' and model == 'selected'")
        .set_index("metric")
    )
    name = outcome.headline.name
    score = scores.loc[[name], ["estimate", "low", "high"]].to_numpy()[0].tolist()
    return {
        name: score[0],
        f"{name}_interval": score[1:],
        "gain": gain.estimate + 0.0,
        "gain_interval": [gain.low + 0.0, gain.high + 0.0],
        "smallest_detectable_gain": gain.estimate - gain.low,
        "verdict": verdict_of(gain, score[1] > outcome.chance, anyone_removed),
    }
