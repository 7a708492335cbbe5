"""Run a study from the user's files to its report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, Unpack

import pandas as pd

from cohortlens.api.cohorts import cohort_for
from cohortlens.api.description import describe
from cohortlens.api.execute import Computed, Job, RunOptions, execute_run, fingerprint
from cohortlens.api.options import (
    Data,
    MarkerOptions,
    Names,
    SelectOptions,
    ValueOptions,
    lists_options,
)
from cohortlens.api.overlap import refuse_training_subjects
from cohortlens.api.resolving import require_two_classes, settings_for, without_idle_options
from cohortlens.api.runs import Run
from cohortlens.cohort import comparison
from cohortlens.cohort.external import external_cohort
from cohortlens.cohort.labels import order_needed
from cohortlens.cohort.model import Cohort, Purpose
from cohortlens.cohort.recognition import reader_for_other
from cohortlens.cohort.roles import sites_of
from cohortlens.cohort.training import Training
from cohortlens.errors import CohortError
from cohortlens.execution import Executor
from cohortlens.learners.base import Learner
from cohortlens.learners.registry import learner_for
from cohortlens.outcomes import outcome_kind
from cohortlens.progress import Progress
from cohortlens.results import External
from cohortlens.seeds import Seed
from cohortlens.selection.protocols import PROTOCOLS
from cohortlens.settings import (
    Definition,
    MarkerSettings,
    SelectSettings,
    ValuationSettings,
    ValueSettings,
)
from cohortlens.stats.performance import Predictions
from cohortlens.store.folder import require_available
from cohortlens.tables.frames import as_pandas, is_frame

Valuing = TypeVar("Valuing", bound=ValuationSettings)


def _cohort_of_study(
    data: Data | Cohort | None,
    settings: Definition,
    out: str | Path | None,
    options: Mapping[str, Any],
) -> Cohort:
    if out is not None:
        require_available(Path(out))
    purpose: Purpose = "markers" if isinstance(settings, MarkerSettings) else "select"
    return without_idle_options(cohort_for(data, settings, purpose), settings, options)


def _begin(
    kind: type[Valuing],
    data: Data | Cohort | None,
    out: str | Path | None,
    options: Mapping[str, Any],
) -> tuple[Cohort, Valuing, Learner]:
    model = options.get("model")
    is_named = model is None or isinstance(model, str)
    settings = settings_for(kind, data, dict(options) | ({} if is_named else {"model": None}))
    outcome = data.outcome if isinstance(data, Cohort) else outcome_kind(settings.outcome)
    update: dict[str, Any] = {"metric": outcome.metric_name(settings.metric)}
    default = "forest"
    if isinstance(settings, SelectSettings):
        protocol = PROTOCOLS[settings.protocol]
        default = protocol.model
        if protocol.has_own_metric:
            update["metric"] = settings.metric
        if not isinstance(data, Cohort):
            update["keep"] = tuple(dict.fromkeys((*settings.keep, *settings.base)))
    learner = learner_for((settings.model or default) if is_named else model, outcome.task)
    settings = settings.model_copy(update=update | {"model": learner.signature})
    cohort = _cohort_of_study(data, settings, out, options)
    unordered = len(cohort.classes) == 2 and not cohort.facts.get("classes_ordered", True)
    if settings.metric == "f1" and unordered:
        raise order_needed(list(cohort.classes))
    if settings.harmonise:
        cohort = _to_be_harmonised(cohort, settings)
    return cohort, settings, learner


def _to_be_harmonised(cohort: Cohort, settings: ValuationSettings) -> Cohort:
    from cohortlens.selection.harmonising import noted_for_training

    if isinstance(settings, SelectSettings) and not PROTOCOLS[settings.protocol].can_harmonise:
        raise CohortError(
            f"--harmonise is no part of --protocol {settings.protocol}. Leave one of them out."
        )
    return noted_for_training(cohort)


def _external(
    data: Path | pd.DataFrame | None, settings: SelectSettings, main: Cohort
) -> Cohort | None:
    if data is None:
        if settings.external_volumes or settings.external_mapping:
            raise CohortError("--external-volumes and --external-mapping need --external.")
        return None
    try:
        reader = (
            {"mapping": settings.external_mapping, "reader": None}
            if settings.external_mapping
            else reader_for_other(data, settings, "--external-mapping")
        )
        rules = settings.definition.model_copy(
            update={"volumes": settings.external_volumes, **reader}
        )
        external = external_cohort(data, rules, Training.of(main))
    except CohortError as error:
        raise CohortError(f"--external: {error}") from error
    refuse_training_subjects(
        list(main.subjects) if main.name or settings.id else None,
        None if main.name else main.features,
        external,
        "external",
    )
    return external


@lists_options(ValueSettings)
def run_valuation(
    data: Data | Cohort | None = None,
    out: str | Path | None = None,
    *,
    n_jobs: int = -1,
    scheduler: Any = None,
    progress: Progress | None = None,
    formats: Names = (),
    **options: Unpack[ValueOptions],
) -> Run:
    """Give each subject a value, as `cohortlens value` does.

    Args:
        data: A file, a download's folder, a table, or a cohort from `load_cohort`, which brings
            its data options with it. None takes the path in `config`.
        out: The run folder. With None, nothing is written.
        n_jobs: Workers; -1 uses all cores.
        scheduler: A Dask client, or its scheduler's address.
        progress: Receives progress; see `cohortlens.progress.Progress`.
        formats: Further formats of the report, as `render_report` takes them.

    Returns:
        The run, with a row per subject in `values`.

    Raises:
        CohortError: If the input is unusable, an option would have no effect, or `out` holds
            something else.

    Example:
        >>> import cohortlens as cl, numpy as np, pandas as pd
        >>> table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=[*"abc"])
        >>> table["ill"] = table.pop("c") + table["a"] > 0
        >>> len(cl.run_valuation(table, label="ill", method="knn").values)
        80
    """
    from cohortlens.learners.site_check import check_sites
    from cohortlens.learners.steps import Steps
    from cohortlens.selection.harmonising import harmonising_for
    from cohortlens.selection.record import dataset_of, values_tables
    from cohortlens.selection.valuing import Valuation, held_out_outputs, held_out_score
    from cohortlens.valuation.game import Problem

    cohort, settings, learner = _begin(ValueSettings, data, out, options)

    def compute(executor: Executor) -> Computed:
        rows, names = dataset_of(cohort)
        valuation = Valuation.plan(
            Problem(
                rows,
                None,
                learner,
                cohort.outcome.metric_named(settings.metric),
                Seed(settings.seed) / "values",
                Steps(harmonising=harmonising_for(cohort) if settings.harmonise else None),
            ),
            settings,
        )
        executor.announce(valuation.seconds)
        values = valuation.run(names, executor)
        outputs = held_out_outputs(valuation.problem, executor)
        score, name = held_out_score(valuation.problem, outputs), cohort.outcome.headline.name
        about_sites, by_site = check_sites(
            rows, Predictions(outputs, outputs), sites_of(cohort), valuation.problem.seed
        )
        summary = {
            "valuation": values.summary(),
            "too_large_for_shapley": valuation.fell_back,
            "model": learner.name,
            **score.stored(name),
        }
        return summary | about_sites, values_tables(values, rows) | by_site, None

    job = Job("value", settings, cohort, fingerprint(cohort), learner)
    return execute_run(job, RunOptions(out, n_jobs, scheduler, progress, formats), compute)


@lists_options(SelectSettings)
def run_selection(
    data: Data | Cohort | None = None,
    out: str | Path | None = None,
    *,
    n_jobs: int = -1,
    scheduler: Any = None,
    progress: Progress | None = None,
    formats: Names = (),
    **options: Unpack[SelectOptions],
) -> Run:
    """Value, remove, retrain, test and explain, as `cohortlens select` does.

    Args:
        data: A file, a download's folder, a table, or a cohort from `load_cohort`, which brings
            its data options with it. None takes the path in `config`.
        out: The run folder. With None, nothing is written.
        n_jobs: Workers; -1 uses all cores.
        scheduler: A Dask client, or its scheduler's address.
        progress: Receives progress; see `cohortlens.progress.Progress`.
        formats: Further formats of the report, as `render_report` takes them.

    Returns:
        The run, with its `findings`, `values`, held-out `predictions`, `shap` and `predict`.

    Raises:
        CohortError: If the input is unusable, an option would have no effect, or `out` holds
            something else.

    Example:
        >>> import cohortlens as cl, numpy as np, pandas as pd
        >>> table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=[*"abc"])
        >>> table["ill"] = table.pop("c") + table["a"] > 0
        >>> run = cl.run_selection(table, label="ill", model="logistic", budget=200, quick=True)
        >>> run.summary["auc"] > 0.6
        True
    """
    second = as_pandas(options.pop("external")) if is_frame(options.get("external")) else None
    cohort, settings, learner = _begin(SelectSettings, data, out, options)
    if settings.threshold and not cohort.outcome.takes_threshold:
        require_two_classes(cohort.classes)
    if settings.explainer == "kernel" and cohort.outcome.times is not None:
        raise CohortError(
            "Every model of a time to an event has exact SHAP values. Leave out --explainer."
        )
    external = _external(settings.external if second is None else second, settings, cohort)

    def compute(executor: Executor) -> Computed:
        outputs, predictor = PROTOCOLS[settings.protocol].run(
            cohort, external, learner, settings, executor
        )
        outputs.summary["model"] = learner.name
        if external:
            described = describe(external)
            outputs.summary["external"] = described.cohort.stored()
            outputs.tables |= described.cohort_tables.stored(External.prefix)
            outputs.tables["external_features"] = comparison.differences(
                external.features[predictor.columns], Training.of(cohort).profile
            )
        return outputs.summary, outputs.tables, predictor

    job = Job("select", settings, cohort, fingerprint(cohort, external), learner)
    return execute_run(job, RunOptions(out, n_jobs, scheduler, progress, formats), compute)


@lists_options(MarkerSettings)
def run_markers(
    data: Data | Cohort | None = None,
    out: str | Path | None = None,
    *,
    n_jobs: int = -1,
    scheduler: Any = None,
    progress: Progress | None = None,
    formats: Names = (),
    **options: Unpack[MarkerOptions],
) -> Run:
    """Classify each visit, explain it and test the explanations, as `cohortlens markers` does.

    Args:
        data: A file, a download's folder, a table, or a cohort from `load_cohort`, which brings
            its data options with it. None takes the path in `config`.
        out: The run folder. With None, nothing is written.
        n_jobs: Workers; -1 uses all cores.
        scheduler: A Dask client, or its scheduler's address.
        progress: Receives progress; see `cohortlens.progress.Progress`.
        formats: Further formats of the report, as `render_report` takes them.

    Returns:
        The run, with its `findings`, held-out `predictions`, `shap` and `predict`.

    Raises:
        CohortError: If the input is unusable, an option would have no effect, or `out` holds
            something else.

    Example:
        >>> import cohortlens as cl, numpy as np, pandas as pd
        >>> table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=[*"abc"])
        >>> table["ill"] = table.pop("c") + table["a"] > 0
        >>> len(cl.run_markers(table, label="ill", budget=20, quick=True).predictions)
        80
    """
    from cohortlens.markers import study

    settings = settings_for(MarkerSettings, data, options)
    cohort = study.cohort_to_study(_cohort_of_study(data, settings, out, options), settings)
    job = Job("markers", settings, cohort, fingerprint(cohort), learner_for("forest"))
    return execute_run(
        job,
        RunOptions(out, n_jobs, scheduler, progress, formats),
        lambda executor: study.run(cohort, settings, executor),
    )
