"""Score a stored model on labelled subjects."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from cohortlens.api.cohorts import data_of
from cohortlens.api.execute import Computed, Job, RunOptions, execute_run
from cohortlens.api.options import Data, Names, ValidateOptions, lists_options
from cohortlens.api.overlap import refuse_training_subjects
from cohortlens.api.prediction import explained_predictions, fingerprint_with, with_threshold
from cohortlens.api.resolving import settings_for
from cohortlens.api.runs import Run
from cohortlens.api.trained import Trained, trained_model
from cohortlens.cohort import comparison
from cohortlens.cohort.external import external_cohort
from cohortlens.cohort.model import Cohort
from cohortlens.cohort.recognition import is_download, reader_for_other
from cohortlens.cohort.training import Training
from cohortlens.execution import Executor
from cohortlens.progress import Progress
from cohortlens.results import MarkersResults, PaperResults, SelectResults
from cohortlens.seeds import Seed
from cohortlens.selection.audit import LEAST_GROUP
from cohortlens.selection.evaluation import SELECTED, Criterion
from cohortlens.selection.record import SelectionRecord, dataset_of
from cohortlens.settings import Definition, ValidateSettings
from cohortlens.settings.studies import options_of
from cohortlens.stats.intervals import Interval
from cohortlens.tables.files import table_of

_FROM_VISITS = {"time": None, "from_": None, "to": None, "classes": (), "death_window": None}


def _lacks_idle_time(data: Path | pd.DataFrame, rules: Definition) -> bool:
    """A model of single visits can be scored on a table that does not date them."""
    if not rules.time or rules.from_ or rules.outcome == "slope" or is_download(data, rules):
        return False
    return rules.time not in table_of(data)


def _read(data: Data, settings: ValidateSettings, trained: Trained, training: Training) -> Cohort:
    """Apply the rules of training, and over them the options that were given."""
    table, rules = data_of(data, settings), trained.settings.definition
    named = {
        name: value
        for name in options_of(ValidateSettings)
        if name != "threshold" and (value := getattr(settings, name))
    }
    if settings.duration:
        named = _FROM_VISITS | named
    reader = {"mapping": settings.mapping, "reader": settings.reader}
    if not (settings.has_own_reader or settings.id):
        reader = reader_for_other(table, rules, "--mapping")
    is_gone = rules.codebook is not None and not rules.codebook.is_file()
    rules = rules.model_copy(
        update={"volumes": (), **reader, "codebook": None if is_gone else rules.codebook}
    )
    if _lacks_idle_time(table, rules):
        rules = rules.model_copy(update={"time": None})
    cohort = external_cohort(table, rules, training, named, "--volumes")
    if is_gone and not settings.codebook:
        cohort.flow.note(
            "The run's codebook is no longer there. The features and the label were read as in "
            "training, and other columns without it."
        )
    return cohort


def _with_means(training: Training, results: SelectResults | MarkersResults | None) -> Training:
    """Older models hold no means or shares, but their runs hold the rows."""
    if results is None or all(
        seen.keys() & {"mean", "shares"} for seen in training.profile.values()
    ):
        return training
    rows = results.tables.measurements
    fuller = comparison.profile(rows[list(training.profile)], rows["subject"].to_numpy())
    return replace(
        training, profile={name: fuller[name] | seen for name, seen in training.profile.items()}
    )


def _is_new(cohort: Cohort, results: SelectResults | MarkersResults | None) -> bool:
    """Refuse the model's own subjects. Return whether their names were there to compare."""
    if results is None:
        return False
    listed = (
        results.tables.split if isinstance(results, PaperResults) else results.tables.predictions
    )
    are_named = bool(results.cohort.cohort or results.settings.id)
    refuse_training_subjects(
        listed["subject"].tolist() if are_named else None,
        None if results.cohort.cohort else results.tables.measurements[list(cohort.features)],
        cohort,
        "validation",
    )
    return are_named


@lists_options(ValidateSettings)
def validate(
    run: Run | str | Path,
    data: Data,
    out: str | Path | None = None,
    *,
    n_jobs: int = -1,
    progress: Progress | None = None,
    formats: Names = (),
    **options: Unpack[ValidateOptions],
) -> Run:
    """Score a model on labelled subjects that it has never seen, as `cohortlens validate` does.

    The data is read by the rules of training, as an external cohort is. Options say only where
    it differs. Nothing is fitted into the model.

    Args:
        run: A `select` or `markers` run, its folder, or an export.
        data: A file, a download's folder or a DataFrame. Columns are matched by name.
        out: The folder to write. With None, nothing is written.
        n_jobs: Workers; -1 uses all cores.
        progress: Receives progress.
        formats: Further formats of the report, as `render_report` takes them.

    Returns:
        A run with the scores in `summary` and `tables`, and with `predictions` and `shap`.

    Raises:
        CohortError: If a subject is known to have trained the model, or the run holds no model.

    Example:
        >>> import cohortlens as cl, numpy as np, pandas as pd
        >>> table = pd.DataFrame(np.random.default_rng(0).normal(size=(160, 3)), columns=[*"abc"])
        >>> table["ill"] = table.pop("c") + table["a"] > 0
        >>> run = cl.run_selection(table[:80], label="ill", model="logistic", quick=True)
        >>> cl.validate(run, table[80:]).summary["auc"] > 0.6
        True
    """
    trained = trained_model(run)
    settings = settings_for(ValidateSettings, data, options)
    settings = settings.model_copy(update={"quick": trained.settings.quick})
    predictor, results = with_threshold(trained, settings.threshold), trained.results()
    training = _with_means(trained.training, results)
    cohort = _read(data, settings, trained, training)
    names_compared = _is_new(cohort, results)

    def compute(executor: Executor) -> Computed:
        seed, name = Seed(trained.settings.seed) / "intervals", cohort.outcome.headline.name
        record = SelectionRecord(cohort, Criterion(cohort.outcome, None), seed)
        with executor.stage("Scoring"):
            record.add_external(cohort, {SELECTED: predictor}, training.profile, prefix="")
            rows = dataset_of(cohort)[0]
            if rows.n_subjects >= LEAST_GROUP:
                own = predictor(predictor.inputs(cohort))
                record.add_site_check(rows, np.arange(len(rows.labels)), own)
        summary, tables = explained_predictions(trained, predictor, cohort, cohort.labels, executor)
        if "weight" in (scored := record.tables["predictions"]):
            tables["predictions"]["weight"] = scored["weight"]
        del record.tables["comparisons"]  # there is one model
        scores = record.tables["performance"].set_index("metric").loc[name]
        summary |= {
            **Interval(*scores[["estimate", "low", "high"]]).stored(name),
            "model": trained.model_name,
            "names_compared": names_compared,
        }
        if chosen := settings.threshold or getattr(trained.settings, "threshold", None):
            summary["threshold"] = chosen
        return record.summary | summary, record.tables | tables, None

    job = Job("validate", settings, cohort, fingerprint_with(trained, cohort, cohort.labels))
    return execute_run(job, RunOptions(out, n_jobs, None, progress, formats), compute)
