"""Apply a stored model to new subjects."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import joblib
import pandas as pd

from cohortlens.api.cohorts import data_of
from cohortlens.api.execute import Computed, Job, RunOptions, Tables, execute_run, fingerprint
from cohortlens.api.options import Data, PredictOptions, lists_options
from cohortlens.api.resolving import require_two_classes, settings_for
from cohortlens.api.runs import Run
from cohortlens.api.trained import Trained, trained_model
from cohortlens.arrays import Array
from cohortlens.cohort import comparison
from cohortlens.cohort.model import Cohort
from cohortlens.cohort.new_subjects import new_subjects
from cohortlens.cohort.recognition import is_download, reader_for_other
from cohortlens.errors import CohortError
from cohortlens.execution import Executor
from cohortlens.explaining.attribution import explain_predictor, shap_table
from cohortlens.explaining.over_time import OverTime
from cohortlens.learners.predictor import Predictor
from cohortlens.progress import Progress
from cohortlens.seeds import Seed
from cohortlens.selection.harmonising import note_new_rows
from cohortlens.settings import Definition, PredictSettings
from cohortlens.settings.studies import FROM_THE_RUN
from cohortlens.tables.files import table_of


def _with_the_runs_keys(
    data: Path | pd.DataFrame, settings: PredictSettings, trained: Definition
) -> PredictSettings:
    """Unless told otherwise, take subject, time and diagnosis from the columns of training."""
    if not settings.has_own_reader and not settings.id:
        settings = settings.model_copy(update=reader_for_other(data, trained, "--mapping"))
    if is_download(data, settings):
        return settings
    table = table_of(data)
    keys = {
        name: column
        for name in ("id", "time", "label")
        if (column := getattr(trained, name)) and column in table and not getattr(settings, name)
    }
    # The label may then be a feature, and is no diagnosis.
    if trained.outcome != "class" and not trained.from_:
        keys.pop("label", None)
    subject = settings.id or keys.get("id")
    if not subject or (
        trained.from_ and table.text(subject).is_unique
    ):  # no visits to put in order
        keys.pop("time", None)
    if "time" in keys:
        keys["time_unit"] = trained.time_unit
    return settings.model_copy(update=keys)


def with_threshold(trained: Trained, threshold: float | None) -> Predictor:
    """Return the model with this threshold, or else with its own."""
    outcome, predictor = trained.training.outcome, trained.predictor
    if threshold and not outcome.takes_threshold:
        require_two_classes(outcome.classes)
    return replace(predictor, threshold=threshold or predictor.threshold)


def fingerprint_with(trained: Trained, cohort: Cohort, labels: Array) -> str:
    predictor = trained.predictor
    model = trained.stored_bytes or joblib.hash(predictor(predictor.inputs(cohort))).encode()
    return fingerprint(replace(cohort, labels=labels), extra=model)


def explained_predictions(
    trained: Trained, predictor: Predictor, cohort: Cohort, labels: Array, executor: Executor
) -> tuple[dict[str, Any], Tables]:
    """Return the summary and the tables of `predict`."""
    features, keys, inputs = cohort.features, cohort.keys(), predictor.inputs(cohort)
    known = trained.training.profile
    with executor.stage("Explaining"):
        attribution = explain_predictor(predictor, inputs, Seed(0), executor)
        when = OverTime.of(cohort.outcome.times, features)
        over_time = when.explain(predictor, inputs, Seed(0) / "times", executor)

    def marked(cells: pd.DataFrame) -> list[str | None]:
        return ["; ".join(cells.columns[row]) or None for row in cells.to_numpy()]

    flags = {
        "outside_training_range": marked(comparison.outside(features, known)),
        "imputed": marked(features.isna()),
    }
    if harmoniser := predictor.harmoniser:
        flags["harmonised"] = list(harmoniser.treatment(harmoniser.context_of(cohort)))
    limits = predictor.limit_columns(inputs, cohort.classes)
    predictions = predictor(inputs)
    tables = cohort.outcome.subject_tables(keys, predictions) | {
        "predictions": cohort.outcome.predictions_table(keys, predictions, labels)
        .assign(**limits, **flags)
        .astype(dict.fromkeys(flags, "str")),
        "shap": shap_table(attribution, keys, cohort.outcome.names, list(features)),
        "measurements": pd.concat([keys, features], axis=1),
        "feature_check": comparison.differences(features, known),
    }
    summary: dict[str, Any] = {"shap_units": attribution.units, "shap_exact": attribution.exact}
    if predictor.threshold and len(cohort.classes) == 2:
        summary["threshold"] = predictor.threshold
    return summary, tables | when.tables(over_time, keys, list(features))


@lists_options(PredictSettings)
def predict(
    run: Run | str | Path,
    data: Data,
    out: str | Path | None = None,
    *,
    n_jobs: int = -1,
    progress: Progress | None = None,
    **options: Unpack[PredictOptions],
) -> Run:
    """Give new subjects a risk and an explanation, as `cohortlens predict` does.

    Args:
        run: A `select` or `markers` run, its folder, or an export.
        data: A file, a download's folder or a DataFrame. Columns are matched by name.
        out: The folder to write. With None, nothing is written.
        n_jobs: Workers; -1 uses all cores.
        progress: Receives progress.

    Returns:
        A run with a row per subject or visit in `predictions`, and their `shap`.

    Raises:
        CohortError: If a feature is missing, or the run holds no model.

    Example:
        >>> import cohortlens as cl, numpy as np, pandas as pd
        >>> table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=[*"abc"])
        >>> table["ill"] = table.pop("c") + table["a"] > 0
        >>> run = cl.run_selection(table, label="ill", model="logistic", budget=200, quick=True)
        >>> len(cl.predict(run, pd.DataFrame({"a": [-2.0, 2.0], "b": [0.5, 0.1]})).predictions)
        2
    """
    trained = trained_model(run)
    rules, facts = trained.settings, trained.training.facts
    settings = settings_for(PredictSettings, data, options).model_copy(
        update={name: getattr(rules, name) for name in FROM_THE_RUN}
    )
    if settings.threshold:
        require_two_classes(trained.training.outcome.classes)
    predictor, table = with_threshold(trained, settings.threshold), data_of(data, settings)
    settings = _with_the_runs_keys(table, settings, rules)
    cohort, labels = new_subjects(table, settings, trained.training, rules.definition)
    if settings.site and not predictor.harmoniser:
        raise CohortError("--site would have no effect, since this model is not harmonised.")
    note_new_rows(predictor.harmoniser, cohort)

    def compute(executor: Executor) -> Computed:
        summary, tables = explained_predictions(trained, predictor, cohort, labels, executor)
        summary |= {name: facts[name] for name in ("horizon", "conversion") if name in facts}
        return summary, tables, None

    job = Job("predict", settings, cohort, fingerprint_with(trained, cohort, labels))
    return execute_run(job, RunOptions(out, n_jobs, None, progress), compute)
