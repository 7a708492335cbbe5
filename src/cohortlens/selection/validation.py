"""Check a finished model on a labelled cohort. `--external` and `validate` both end here."""

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats
from cohortlens.cohort.comparison import Profile
from cohortlens.cohort.model import Cohort
from cohortlens.learners.dataset import Dataset
from cohortlens.seeds import Seed
from cohortlens.selection.audit import LEAST_GROUP
from cohortlens.selection.clinical_use import clinical_use
from cohortlens.selection.evaluation import SELECTED
from cohortlens.stats.gains import Gains
from cohortlens.stats.intervals import percentile_interval, resample_subjects
from cohortlens.stats.performance import Predictions, ScoredRows
from cohortlens.stats.privacy import LEAST_PEOPLE

_N_FOLDS = 5


def checks(
    cohort: Cohort, data: Dataset, predictions: Predictions, known: Profile, seed: Seed
) -> dict[str, pd.DataFrame]:
    """Return the tables of `CheckTables`. `data` holds the cohort's rows."""
    scored, models = data.scored, {SELECTED: predictions}
    return {
        **cohort.outcome.curves(models, scored),
        **clinical_use(cohort, np.arange(len(data.labels)), scored, models, seed),
        **recalibration(data, predictions, seed),
        "shift": shift(cohort.features[list(known)], known, scored, seed),
    }


def recalibration(data: Dataset, predictions: Predictions, seed: Seed) -> dict[str, pd.DataFrame]:
    """Return the error before and after calibrating anew, if there are enough subjects.

    Each subject is scored by a calibration that was fitted without their fold.
    """
    outcome, scored, outputs = data.outcome, data.scored, predictions.outputs
    n_families = data.by_family.n_subjects
    if n_families < LEAST_GROUP or outcome.fewest_in_a_group(scored) < 2 * LEAST_PEOPLE:
        return {}
    risks, fold_of = np.empty_like(predictions.risks), np.empty(len(data.labels), np.int64)
    for fold, held in enumerate(data.folds(_N_FOLDS, seed / "recalibration")):
        train, rows = data.of_subjects(~held).reweighted(), data.rows_of(held)
        calibrator = outcome.calibrated(outputs[data.rows_of(~held)], train.labels, train.weights)
        risks[rows], fold_of[rows] = calibrator(outputs[rows]), fold
    again, error = Predictions(outputs, risks, predictions.threshold), outcome.error
    both = np.stack([predictions.risks, risks])
    row = (
        error.name,
        *error.statistic(both, scored.labels, scored.weights[None])[:, 0],
        *Gains(scored, fold_of, seed).between(error, again, predictions),
    )
    columns = ["metric", "before", "after", "estimate", "low", "high"]
    return {"recalibration": pd.DataFrame([row], columns=columns)}


def shift(features: pd.DataFrame, known: Profile, rows: ScoredRows, seed: Seed) -> pd.DataFrame:
    """Return how far each feature's mean, or each category's share, is from that of training.

    `estimate` and its limits are in training SDs. `people` is the fewest that a row rests on.
    """
    about, columns, subjects = [], [], pd.Series(rows.subjects, features.index)
    for name, seen in known.items():
        column = features[name]
        if "levels" not in seen:
            columns.append(column)
            people = subjects[column.notna()].nunique()
            about.append((name, None, people, seen.get("mean", np.nan), seen["sd"]))
        for level, share in seen.get("shares", {}).items():
            columns.append(own := column.eq(level).astype(float).where(column.notna()))
            people = min(subjects.groupby(own).nunique(), default=0)
            about.append((name, level, people, share, np.sqrt(share * (1 - share))))
    table = pd.DataFrame(about, columns=["feature", "level", "people", "training", "sd"])
    values = np.array(columns, float).reshape(len(table), len(features)).T

    def means(weights: Floats) -> Floats:
        with np.errstate(invalid="ignore"):  # an absent feature has none
            return np.asarray(weights @ np.nan_to_num(values) / (weights @ ~np.isnan(values)))

    draws = resample_subjects(means, rows.clusters, np.ones(len(features)), seed)
    spread = table.pop("sd").astype(float)
    shifts = (draws - table["training"].to_numpy(float)) / spread.where(spread > 0).to_numpy()
    limits = pd.DataFrame(map(percentile_interval, shifts.T), columns=["estimate", "low", "high"])
    return table.assign(mean=draws[0]).join(limits).astype({"level": "str"})
