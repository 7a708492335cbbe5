"""What every run goes through: claim its folder, compute, store and render."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from cohortlens.api.cluster import connected
from cohortlens.api.compiling import compile_kernels
from cohortlens.api.description import describe
from cohortlens.api.options import Names
from cohortlens.api.recording import methods_of
from cohortlens.api.runs import Run, load_run, write_report
from cohortlens.cohort.model import Cohort
from cohortlens.cohort.training import Training
from cohortlens.errors import CohortError
from cohortlens.execution import Executor
from cohortlens.learners.base import Learner
from cohortlens.learners.predictor import Predictor
from cohortlens.progress import Progress
from cohortlens.results import Kind, Results
from cohortlens.results.stored import results_from, stored_summary, stored_tables
from cohortlens.results.summaries import CohortSummary, plain
from cohortlens.settings import Settings
from cohortlens.settings.formats import formats_named
from cohortlens.store.contents import ledger_of
from cohortlens.store.folder import claimed
from cohortlens.store.identity import identity_of
from cohortlens.store.models import StoredModel, model_files

Tables = dict[str, pd.DataFrame]
Computed = tuple[dict[str, Any], Tables, Predictor | None]


class Job(NamedTuple):
    """What is run, and on what."""

    kind: Kind
    settings: Settings
    cohort: Cohort
    data_hash: str
    learner: Learner | None = None  # of the model that the run keeps


@dataclass(frozen=True)
class RunOptions:
    """Where a run is computed and kept. None of this changes its results."""

    out: str | Path | None = None
    n_jobs: int = -1
    scheduler: Any = None
    progress: Progress | None = None
    formats: Names = ()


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
            pd.concat([cohort.keys(), pd.DataFrame(cohort.labels)], axis=1).assign(
                weight=cohort.weights
            ),
            cohort.features,
            cohort.context,
        ):
            if table.shape[1]:
                digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
        if cohort.deaths is not None:
            digest.update(pd.util.hash_array(cohort.deaths).tobytes())
        if cohort.families is not None:
            digest.update(cohort.families.astype("<i8").tobytes())
    return digest.hexdigest()


def _with_facts(predictor: Predictor, job: Job, about: CohortSummary) -> StoredModel:
    facts = about.model_dump(mode="json", include={"classes", "horizon"}, exclude_unset=True)
    if predictor.harmoniser:
        facts |= {"harmonised": True, "site_column": job.settings.site}
    return StoredModel(predictor, Training.of(job.cohort, predictor.columns).stored() | facts)


def _typed(job: Job, summary: dict[str, object], tables: Tables) -> Results:
    described = describe(job.cohort)
    results = results_from(
        job.kind,
        job.settings,
        described.cohort.stored() | plain(summary),
        described.cohort_tables.stored() | tables,
    )
    lost = {*job.cohort.facts, *summary} - {*stored_summary(results)}
    if lost := lost | ({*tables} - {*stored_tables(results)}):
        raise TypeError(f"{type(results).__name__} has no field for {sorted(lost)}.")
    return replace(results, methods=methods_of(results, job.learner, job.cohort.outcome))


def execute_run(job: Job, options: RunOptions, compute: Callable[[Executor], Computed]) -> Run:
    """Compute a run, or continue or reopen the one in `options.out`, then store and render it."""
    kind, settings, _, data_hash, learner = job
    formats = formats_named(options.formats)
    if formats and options.out is None:
        raise CohortError("--formats writes files, so it needs --out.")
    with ExitStack() as stack:
        folder = None
        if options.out is not None:
            folder = stack.enter_context(
                claimed(Path(options.out), identity_of(kind, settings, data_hash))
            )
            if folder.finished:
                run = load_run(folder.path)
                if formats:
                    write_report(run.results, folder.path, formats)
                return run
        with ExitStack() as working:
            cluster = working.enter_context(connected(options.scheduler, options.progress))
            checkpoint = working.enter_context(folder.checkpoint()) if folder else None
            executor = Executor(options.n_jobs, options.progress, checkpoint, cluster)
            working.enter_context(executor)
            if kind in ("select", "markers"):  # these two use every kernel
                compile_kernels(executor, bool(job.cohort.classes))
            summary, tables, predictor = compute(executor)
        results = _typed(job, summary, tables)
        if folder is None:
            model = _with_facts(predictor, job, results.cohort) if predictor else None
            return Run(results, None, model)

        from cohortlens.report.pages import render

        if options.progress:
            options.progress.tell("Drawing the report")
        files = render(results, formats | ledger_of(folder.path).formats())
        if predictor and learner:
            files |= model_files(_with_facts(predictor, job, results.cohort), learner)
        folder.save(results, files)
        folder.tidy(extendable=kind in ("value", "select"))
        return Run(results, folder.path)
