"""Run a study from the user's files to its report."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.api.cluster import connected
from cohortlens.api.cohorts import Data, data_of, describe, settings_for
from cohortlens.api.inputs import refuse_copied_rows, refuse_shared_subjects
from cohortlens.api.runs import Run, load_run
from cohortlens.cohort import comparison
from cohortlens.cohort.assemble import assemble
from cohortlens.cohort.model import Cohort, Purpose
from cohortlens.cohort.newcomers import external_cohort
from cohortlens.errors import CohortError
from cohortlens.execution import Executor, Progress
from cohortlens.learners.base import Learner
from cohortlens.learners.predictor import Predictor
from cohortlens.learners.registry import learner_for
from cohortlens.results import Kind, Results, plain
from cohortlens.seeds import Seed
from cohortlens.settings import Settings
from cohortlens.stats.metrics import metric_named
from cohortlens.store.folder import claimed, identity_of, require_available
from cohortlens.store.models import StoredModel, model_files

Tables = dict[str, pd.DataFrame]
Computed = tuple[dict[str, Any], Tables, Predictor | None]


@dataclass(frozen=True)
class Place:
    """Where a run is computed and kept. None of this changes its results."""

    out: str | Path | None = None
    n_jobs: int = -1
    scheduler: Any = None
    progress: Progress | None = None


def fingerprint(*cohorts: Cohort | None, extra: bytes = b"") -> str:
    """Hash what is analysed, so that a moved or re-saved file is still the same data."""
    digest = hashlib.sha256(extra)
    for cohort in filter(None, cohorts):
        digest.update(
            repr(
                (cohort.classes, list(cohort.features), list(cohort.context), cohort.flow.steps)
            ).encode()
        )
        for table in (
            cohort.keys().assign(label=cohort.labels, weight=cohort.weights),
            cohort.features,
            cohort.context,
        ):
            if table.shape[1]:
                digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    return digest.hexdigest()


def conduct(
    kind: Kind,
    settings: Settings,
    cohort: Cohort,
    data_hash: str,
    place: Place,
    compute: Callable[[Executor], Computed],
) -> Run:
    """Compute a run, or continue or reopen the one in `place.out`, then store and render it."""
    with ExitStack() as stack:
        folder = None
        if place.out is not None:
            folder = stack.enter_context(
                claimed(Path(place.out), identity_of(kind, settings, data_hash))
            )
            if folder.finished:
                return load_run(folder.path)
        with ExitStack() as working:
            cluster = working.enter_context(connected(place.scheduler, place.progress))
            checkpoint = working.enter_context(folder.checkpoint()) if folder else None
            summary, tables, predictor = compute(
                working.enter_context(Executor(place.n_jobs, place.progress, checkpoint, cluster))
            )
        about, described = describe(cohort)
        results = Results(kind, settings, plain(about | summary), described | tables)
        if folder is None:
            return Run.of(results, None)

        from cohortlens.report.pages import render

        if place.progress:
            place.progress.tell("Drawing the report")
        files = render(results)
        if predictor:
            facts = cohort.facts | {
                name: about[name] for name in ("classes", "horizon") if name in about
            }
            facts |= {
                "volumes": cohort.volumes,
                "profile": comparison.profile(cohort.features[predictor.columns]),
            }
            files |= model_files(StoredModel(predictor, facts))
        folder.save(results, files)
        folder.tidy(extendable=kind in ("value", "select"))
        return Run.of(results, folder.path)


def _begin(
    data: Data | Cohort | None, purpose: Purpose, out: str | Path | None, options: dict[str, Any]
) -> tuple[Cohort, Settings, Learner]:
    model = options.get("model")
    learner = None if model is None or isinstance(model, str) else learner_for(model)
    settings = settings_for(data, options | ({"model": learner.signature} if learner else {}))
    learner = learner or learner_for(settings.model)
    metric_named(settings.metric)
    if out is not None:
        require_available(Path(out))
    cohort = (
        data if isinstance(data, Cohort) else assemble(data_of(data, settings), settings, purpose)
    )
    return cohort, settings, learner


def run_valuation(
    data: Data | Cohort | None = None,
    out: str | Path | None = None,
    *,
    n_jobs: int = -1,
    scheduler: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> Run:
    """Give each subject a value, as `cohortlens value` does. Arguments as in `run_selection`."""
    from cohortlens.selection.outputs import dataset_of, values_tables
    from cohortlens.selection.valuing import Valuation
    from cohortlens.valuation.game import Problem

    cohort, settings, learner = _begin(data, "select", out, options)

    def compute(executor: Executor) -> Computed:
        rows, names = dataset_of(cohort)
        valuation = Valuation.plan(
            Problem(
                rows, None, learner, metric_named(settings.metric), Seed(settings.seed) / "values"
            ),
            settings,
        )
        executor.announce(valuation.seconds)
        values = valuation.run(names, executor)
        auc = valuation.held_out_auc(executor)
        summary = {
            "valuation": values.summary(),
            "too_large_for_shapley": valuation.fell_back,
            "model": learner.name,
            "auc": auc.estimate,
            "auc_interval": list(auc[1:]),
        }
        return summary, values_tables(values, rows), None

    return conduct(
        "value",
        settings,
        cohort,
        fingerprint(cohort),
        Place(out, n_jobs, scheduler, progress),
        compute,
    )


def run_selection(
    data: Data | Cohort | None = None,
    out: str | Path | None = None,
    *,
    n_jobs: int = -1,
    scheduler: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> Run:
    """Run the first paper's study, as `cohortlens select` does.

    Args:
        data: A file, a download's folder, a DataFrame, or a cohort from `load_cohort`.
        out: The run folder. With None, nothing is written.
        n_jobs: Workers; -1 uses all cores.
        scheduler: A Dask client, or its scheduler's address.
        progress: Receives progress; see `cohortlens.execution.Progress`.
        **options: The command line's options, such as `label="outcome"` or `quick=True`.
            `model` may also be a scikit-learn classifier, and `external` a DataFrame.

    Raises:
        CohortError: If the input is unusable, or `out` holds something else.
    """
    from cohortlens.selection import default, paper

    second = options.pop("external") if isinstance(options.get("external"), pd.DataFrame) else None
    cohort, settings, learner = _begin(data, "select", out, options)
    known = comparison.profile(cohort.features)
    second = settings.external if second is None else second
    if second is None and settings.external_volumes:
        raise CohortError("--external-volumes needs --external.")
    try:
        external = None if second is None else external_cohort(second, settings, cohort, known)
    except CohortError as error:
        raise CohortError(f"--external: {error}") from error
    if external and (cohort.name or settings.id):
        refuse_shared_subjects(list(cohort.subjects), list(external.subjects), "external")
    if external and not cohort.name:
        refuse_copied_rows(cohort.features, external.features, "external")

    def compute(executor: Executor) -> Computed:
        outputs, predictor = (paper if settings.protocol == "paper" else default).run(
            cohort, external, learner, settings, executor
        )
        outputs.summary["model"] = learner.name
        if external:
            outputs.summary["external"], described = describe(external)
            outputs.tables |= {
                f"external_{name}": described[name]
                for name in ("flow", "exclusions", "characteristics")
            }
            outputs.tables["external_features"] = comparison.differences(
                external.features[predictor.columns], known
            )
        return outputs.summary, outputs.tables, predictor

    return conduct(
        "select",
        settings,
        cohort,
        fingerprint(cohort, external),
        Place(out, n_jobs, scheduler, progress),
        compute,
    )


def run_markers(
    data: Data | Cohort | None = None,
    out: str | Path | None = None,
    *,
    n_jobs: int = -1,
    scheduler: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> Run:
    """Run the second paper, as `cohortlens markers` does. Arguments as in `run_selection`."""
    from cohortlens.markers import study

    cohort, settings, learner = _begin(data, "markers", out, options)
    if learner.name != "forest":
        raise CohortError("markers always uses the forest. Leave out the model.")
    if cohort.features.isna().to_numpy().any() or np.any(cohort.weights != 1):
        raise CohortError("markers needs complete visits. Load the cohort with purpose='markers'.")
    return conduct(
        "markers",
        settings,
        cohort,
        fingerprint(cohort),
        Place(out, n_jobs, scheduler, progress),
        lambda executor: study.run(cohort, settings, executor),
    )
