"""Run a study from the user's files to its report."""

from pathlib import Path

import numpy as np
import pandas as pd

from cohortlens.cohort.assemble import assemble
from cohortlens.execution import Executor, Progress
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.registry import learner_for
from cohortlens.report.html import render_report
from cohortlens.report.select import document
from cohortlens.results import Kind, Results
from cohortlens.seeds import Seed
from cohortlens.selection.nested import cross_validate, removal_curve
from cohortlens.selection.procedure import Procedure, select
from cohortlens.settings import Settings
from cohortlens.stats.metrics import metric_named
from cohortlens.stats.performance import calibration_curves, paired_difference, performance
from cohortlens.store.folder import require_empty, write_file, write_results
from cohortlens.tables.files import read_table
from cohortlens.valuation.game import Problem
from cohortlens.valuation.methods import default_method, method_named
from cohortlens.valuation.result import SubjectValues


def run_study(
    kind: Kind, settings: Settings, out: Path, n_jobs: int, progress: Progress | None
) -> str:
    require_empty(out)
    assert settings.data
    cohort = assemble(read_table(settings.data), settings)
    subjects, names = pd.factorize(cohort.subjects)
    data = Dataset(cohort.features, cohort.labels, subjects, np.ones(len(subjects)), cohort.classes)
    learner, metric, seed = (
        learner_for(settings.model),
        metric_named(settings.metric),
        Seed(settings.seed),
    )
    problem = Problem(data, None, learner, metric, seed / "values")
    method = (
        method_named(settings.method)
        if settings.method
        else default_method(problem, settings.budget)
    )
    summary = {
        "n_subjects": len(names),
        "n_rows": len(subjects),
        "classes": cohort.classes,
        "metric": metric.name,
        "notes": cohort.flow.notes,
        "simulated": cohort.simulated,
    }
    tables = {
        "subjects": pd.DataFrame({"subject": names, "label": np.array(cohort.classes)[data.strata]})
    }
    with Executor(n_jobs, progress) as executor:
        if kind == "value":
            with executor.stage("Valuing"):
                tables["values"] = SubjectValues.of(
                    method(problem, settings.budget, executor), names, method.name, metric.name
                ).to_frame()
        else:
            data.require_per_class(10, "select")
            procedure = Procedure(learner, method, metric, settings.budget)
            with executor.stage("Outer folds"):
                held = cross_validate(data, procedure, seed / "outer", executor)
            with executor.stage("All subjects"):
                final = select(data, procedure, seed, executor)
            tables["values"] = (
                SubjectValues.of(final.values, names, method.name, metric.name)
                .to_frame()
                .assign(kept=final.kept)
            )
            tables["performance"] = performance(held.selected, data.outcomes, seed / "intervals")
            tables["calibration"] = calibration_curves(held.selected, data.outcomes)
            tables["removal_curve"] = removal_curve(
                held.curves, metric, data.outcomes, seed / "intervals"
            )
            gain = paired_difference(
                metric, held.selected, held.everyone, data.outcomes, seed / "intervals"
            )
            summary |= {
                "auc": tables["performance"]["estimate"][0],
                "gain": gain[0],
                "gain_interval": gain[1:],
                "removed_per_fold": [int((~fold.kept).sum()) for fold in held.folds],
            }
    results = Results(kind, settings, summary, tables)
    write_results(out, results)
    report = document(results)
    for name, content in render_report(report).items():
        write_file(out / name, content)
    return report.findings[0]
