"""Do SHAP vectors, or their early change, predict later conversion better than the raw scores?

Subjects unconverted at a landmark are followed to a horizon. The forests are refitted inside each
outer fold, so no explanation of a test subject draws on that subject's later visits.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.cohort.model import FOLLOW_UP, Cohort
from cohortlens.cohort.traits import LIFELONG
from cohortlens.execution import Block, Executor
from cohortlens.learners.base import Sample
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.encoding import Encoder
from cohortlens.learners.filling import standardised
from cohortlens.learners.logistic import Logistic
from cohortlens.markers.change import in_time_order
from cohortlens.markers.ensemble import Averages
from cohortlens.markers.forests import Visits, explain_block
from cohortlens.markers.gaps import Views
from cohortlens.outcomes import Classes
from cohortlens.seeds import Seed
from cohortlens.stats.intervals import CV_VARIANCE_FACTOR, percentile_interval, resample_subjects
from cohortlens.stats.metrics import auc
from cohortlens.stats.survival import Censoring

N_OUTER_FOLDS, N_INNER_FOLDS = 5, 3
LEAST_PER_OUTCOME = 15
BASELINE = "scores and probabilities"
MODELS = {
    BASELINE: ("scores",),
    "SHAP vector": ("shap",),
    "early change in SHAP": ("change",),
    "all of these": ("scores", "shap", "change"),
}


@dataclass(frozen=True, eq=False)
class AtRisk:
    """Subjects with two visits by the landmark, still in their first class, and a known outcome."""

    landmark: float
    subjects: Ints
    first: Ints  # their first row
    latest: Ints  # and their last one by the landmark
    censoring: Censoring


def at_risk(
    data: Dataset,
    months: Floats,
    landmark: float | None,
    horizon: float | None,
    deaths: Floats | None = None,
) -> AtRisk | str:
    """Return who can be followed from the landmark, or why there are too few.

    The defaults come from the visits' times alone: most second visits, and the median time left.
    `deaths` is as in `Cohort`. Whoever dies unconverted is known not to convert.
    """
    visits = in_time_order(data.subjects, data.labels, months)
    by_subject = visits.groupby("subject")
    visits["months"] -= by_subject["months"].transform("first")
    visits["rise"] = visits["stage"] - by_subject["stage"].transform("first")
    second = visits["months"][by_subject.cumcount() == 1]
    if second.empty:
        return "no subject has a second visit"
    landmark = landmark or float(np.ceil(second.quantile(0.8)))
    early = (
        visits[visits["months"] <= landmark]
        .assign(moved=lambda rows: rows["rise"] != 0)
        .groupby("subject")
    )
    table = early.agg(
        first=("row", "first"),
        latest=("row", "last"),
        stage=("stage", "first"),
        moved=("moved", "any"),
    )
    later = visits[visits["months"] > landmark]
    table["followed"] = later.groupby("subject")["months"].max() - landmark
    table["event"] = later[later["rise"] > 0].groupby("subject")["months"].min() - landmark
    table["death"] = np.nan
    if deaths is not None:
        ends = by_subject["row"].agg(["first", "last"])
        death = pd.Series(deaths[ends["last"]] - months[ends["first"]] - landmark, ends.index)
        table["death"] = death.where(death > 0)
    table = table[
        (table["first"] != table["latest"])
        & ~table["moved"]
        & (table["stage"] < len(data.classes) - 1)
        & (table["followed"].notna() | table["death"].notna())
    ]
    if table["followed"].isna().all():
        return "no one is unconverted at the landmark and seen again after it"
    horizon = horizon or float(max(np.floor(table["followed"].median()), table["followed"].min()))
    time = table["event"].fillna(table["death"]).fillna(table["followed"]).to_numpy()
    converted = (table["event"] <= horizon).to_numpy()
    known = converted | table["death"].notna().to_numpy() | (time >= horizon)
    if min(converted.sum(), (known & ~converted).sum()) < LEAST_PER_OUTCOME:
        return (
            f"{converted.sum()} subjects convert within the horizon and "
            f"{(known & ~converted).sum()} do not, and {LEAST_PER_OUTCOME} of each are needed"
        )
    table = table[known]
    return AtRisk(
        landmark,
        table.index.to_numpy(),
        table["first"].to_numpy(),
        table["latest"].to_numpy(),
        Censoring(horizon, time[known], converted[known], time[~known]),
    )


def _predictors(
    visits: Visits,
    data: Dataset,
    people: AtRisk,
    tested: Bools,
    n_repeats: int,
    seed: Seed,
    executor: Executor,
) -> dict[str, Floats]:
    """Explain each subject's early visits with forests that saw neither them nor the `tested`.

    A change is taken on the features that both visits have. What is missing is NaN.
    """
    both = np.concatenate([people.first, people.latest])
    first, latest = np.split(np.arange(len(both)), 2)
    views = Views.of_pairs(data.features.take(both).isna().to_numpy(), first, latest)
    rows, table = both[views.visits], views.table(visits.sample.features[both], visits.player_of)
    shared = (visits, table)
    averages = Averages(len(rows), int(visits.player_of.max()) + 1, len(data.classes))
    plans = []
    for repeat in range(n_repeats):
        for fold, held in enumerate(data.folds(N_INNER_FOLDS, seed / repeat)):
            unseen = np.flatnonzero((held | tested)[data.subjects[rows]])
            arguments = (~(held | tested), unseen)
            plans.append((Block(explain_block, shared, seed / repeat / fold, arguments), unseen))
    results = executor.run_all([block for block, _ in plans])
    for (_, unseen), result in zip(plans, results, strict=True):
        averages.add(unseen, 0, result)
    scores = np.hstack([table, averages.probabilities])
    shap = np.where(views.gaps[..., None], np.nan, averages.shap).reshape(len(rows), -1)

    def change(values: Floats) -> Floats:
        return np.where(views.usable[:, None], values[views.later] - values[views.earlier], np.nan)

    return {
        "scores": np.hstack([scores[latest], change(scores)]),
        "shap": shap[latest],
        "change": change(shap),
    }


def traits_of(cohort: Cohort) -> pd.DataFrame:
    """Return age, the fixed traits and the covariates, less those that are features already."""
    context, features = cohort.context, cohort.features
    wanted = {"age", *LIFELONG, *cohort.covariates} - {FOLLOW_UP}  # that lies in the future
    return context[
        [
            name
            for name in context
            if name in wanted and not any(context[name].equals(features[own]) for own in features)
        ]
    ]


def _known_to_all(data: Dataset, people: AtRisk, traits: pd.DataFrame, train: Ints) -> Floats:
    """Return the class, the traits and the gaps. SHAP must get no credit for showing these."""
    parts = [3 * np.eye(len(data.classes))[data.labels[people.first]]]
    if traits.shape[1]:
        own = traits.take(people.latest)
        encoded = Encoder.fit(own.take(train), scale=True)(own)
        parts.append(encoded / np.sqrt(encoded.shape[1]))
    gaps = np.hstack([data.features.take(rows).isna() for rows in (people.first, people.latest)])
    return np.hstack([*parts, gaps[:, gaps[train].any(axis=0)]])


def _fit_and_predict(
    known: Floats, measures: Floats, events: Ints, weights: Floats, train: Ints
) -> Floats:
    """Ridge logistic regression, whose penalty grows with the number of measures."""
    design = np.hstack([known, standardised(measures, train) / np.sqrt(measures.shape[1])])
    return Logistic().fit(Sample(design[train], events[train], weights, 2), 0).predict(design)


def forecast(
    visits: Visits,
    data: Dataset,
    people: AtRisk,
    traits: pd.DataFrame,
    n_repeats: int,
    seed: Seed,
    executor: Executor,
) -> pd.DataFrame:
    """Return each model's held-out AUC, and its paired difference from the raw scores'."""
    events, n = people.censoring.events.astype(np.int64), len(people.subjects)
    families = None if data.families is None else pd.factorize(data.families[people.subjects])[0]
    rows = (pd.DataFrame(), events, np.arange(n), people.censoring.weights())
    outcome = Dataset(*rows, Classes(("stable", "converted")), None, families)
    predictions = np.empty((len(MODELS), n, 2))
    for fold, held in executor.steps(outcome.folds(N_OUTER_FOLDS, seed / "folds")):
        tested = np.isin(data.family_of, data.family_of[people.subjects[held]])
        train = np.flatnonzero(~held)
        known = _known_to_all(data, people, traits, train)
        measures = _predictors(visits, data, people, tested, n_repeats, seed / fold, executor)
        for place, parts in enumerate(MODELS.values()):
            design = np.hstack([measures[part] for part in parts])
            predictions[place, held] = _fit_and_predict(
                known, design, events, people.censoring.take(train).weights(), train
            )[held]
    draws = resample_subjects(
        lambda weights: auc(predictions, events, weights).T, outcome.clusters, outcome.weights, seed
    )
    gains = draws - draws[:, :1]
    gains = gains[0] + np.sqrt(CV_VARIANCE_FACTOR) * (gains - gains[0])
    scores = [
        (name, *percentile_interval(own), *percentile_interval(gain))
        for name, own, gain in zip(MODELS, draws.T, gains.T, strict=True)
    ]
    return pd.DataFrame(
        scores, columns=["model", "auc", "auc_low", "auc_high", "gain", "low", "high"]
    )
