"""Apply a stored model to new subjects."""

from pathlib import Path
from typing import Any

import pandas as pd

from cohortlens.api.cohorts import Data, data_of, settings_for
from cohortlens.api.execute import Computed, Job, RunOptions, execute_run, fingerprint
from cohortlens.api.runs import Run
from cohortlens.cohort import comparison
from cohortlens.cohort.external import new_subjects
from cohortlens.cohort.recognition import is_download
from cohortlens.errors import CohortError
from cohortlens.execution import Executor
from cohortlens.explaining.attribution import explain_predictor, shap_table
from cohortlens.progress import Progress
from cohortlens.seeds import Seed
from cohortlens.settings import Definition, PredictSettings
from cohortlens.store.contents import read_settings
from cohortlens.store.models import read_model
from cohortlens.tables.files import read_table
from cohortlens.tables.frames import from_frame


def _with_the_runs_keys(
    data: Path | pd.DataFrame, settings: PredictSettings, trained: Definition
) -> PredictSettings:
    """Unless told otherwise, take subject, time and diagnosis from the columns of training."""
    if is_download(data):
        return settings
    table = from_frame(data) if isinstance(data, pd.DataFrame) else read_table(data)
    keys = {
        name: column
        for name in ("id", "time", "label")
        if (column := getattr(trained, name)) and column in table and not getattr(settings, name)
    }
    if trained.outcome != "class":  # the label may then be a feature, and is no diagnosis
        keys.pop("label", None)
    subject = settings.id or keys.get("id")
    if not subject or (
        trained.from_ and table.text(subject).is_unique
    ):  # no visits to put in order
        keys.pop("time", None)
    if "time" in keys:
        keys["time_unit"] = trained.time_unit
    return settings.model_copy(update=keys)


def predict(
    run: Run | str | Path,
    data: Data,
    out: str | Path | None = None,
    *,
    n_jobs: int = -1,
    progress: Progress | None = None,
    **options: Any,
) -> Run:
    """Give unlabelled subjects a risk and an explanation, as `cohortlens predict` does.

    Args:
        run: A stored `select` or `markers` run, or its folder.
        data: A file, a download's folder or a DataFrame. Columns are matched by name.
        out: The folder to write. With None, nothing is written.
        n_jobs: Workers; -1 uses all cores.
        progress: Receives progress.
        **options: `id`, `time`, `volumes`, `join`, `where` and `codebook`, as on the command line.

    Raises:
        CohortError: If a feature is missing, or the run holds no model.
    """
    if isinstance(run, Run) and run.folder is None:
        raise CohortError("This run was not stored, so it has no model. Run it with out=...")
    folder = Path(run.folder or "") if isinstance(run, Run) else Path(run)
    stored = read_model(folder)
    trained = read_settings(folder)
    about, predictor = stored.about, stored.predictor
    settings = settings_for(PredictSettings, data, options).model_copy(
        update={"quick": trained.quick, "merge": trained.merge}
    )
    table = data_of(data, settings)
    cohort = new_subjects(
        table,
        settings := _with_the_runs_keys(table, settings, trained),
        stored.outcome,
        about["profile"],
        about,
    )

    def compute(executor: Executor) -> Computed:
        features, keys = cohort.features, cohort.keys()
        with executor.stage("Explaining"):
            attribution = explain_predictor(predictor, features, Seed(0), executor)

        def marked(cells: pd.DataFrame) -> list[str | None]:
            return ["; ".join(cells.columns[row]) or None for row in cells.to_numpy()]

        flags = {
            "outside_training_range": marked(comparison.outside(features, about["profile"])),
            "imputed": marked(features.isna()),
        }
        tables = {
            "predictions": cohort.outcome.predictions_table(
                keys, predictor(features), cohort.labels
            )
            .assign(**flags)
            .astype(dict.fromkeys(flags, "str")),
            "shap": shap_table(attribution, keys, cohort.outcome.names, list(features)),
            "measurements": pd.concat([keys, features], axis=1),
            "feature_check": comparison.differences(features, about["profile"]),
        }
        summary = {name: about[name] for name in ("horizon", "conversion") if name in about}
        return (
            summary | {"shap_units": attribution.units, "shap_exact": attribution.exact},
            tables,
            None,
        )

    data_hash = fingerprint(cohort, extra=(folder / "model/arrays.npz").read_bytes())
    return execute_run(
        Job("predict", settings, cohort, data_hash),
        RunOptions(out, n_jobs, None, progress),
        compute,
    )
