"""The default protocol: test the procedure on outer folds, then run it once on everyone."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cohortlens.cohort.model import Cohort
from cohortlens.errors import CohortError
from cohortlens.execution import Executor
from cohortlens.explaining.attribution import Attribution
from cohortlens.learners.base import Learner
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.predictor import Predictor
from cohortlens.seeds import Seed
from cohortlens.selection import nested
from cohortlens.selection.evaluation import procedure_gain, score_models
from cohortlens.selection.explanations import Explanations
from cohortlens.selection.features import VolumeFilter
from cohortlens.selection.outputs import Outputs, dataset_of
from cohortlens.selection.procedure import SCREEN, Procedure, select
from cohortlens.selection.screen import removal_rates
from cohortlens.selection.valuing import Valuation
from cohortlens.settings import Settings
from cohortlens.stats.metrics import metric_named

LEAST_PER_CLASS = 10


def run(
    cohort: Cohort,
    external: Cohort | None,
    learner: Learner,
    settings: Settings,
    executor: Executor,
) -> tuple[Outputs, Predictor]:
    data, names = dataset_of(cohort)
    seed = Seed(settings.seed)
    metric = metric_named(settings.metric)
    data.require_per_class(LEAST_PER_CLASS, "select")
    procedure = Procedure(learner, metric, VolumeFilter(cohort.volumes))
    valuation = Valuation.plan(procedure.problem(data, seed), settings)
    if settings.method:
        procedure = replace(procedure, method=valuation.method, budget=valuation.budget)
    site_masks = _site_masks(data, cohort) if settings.site else []
    n_runs = 1 + nested.N_OUTER_FOLDS + len(site_masks)
    executor.announce(
        valuation.seconds * (n_runs if settings.method else 1)
        + _rough_seconds(data, learner, n_runs),
        serial=10,
    )
    outputs = Outputs(cohort, metric, seed / "intervals")
    everyone = np.arange(len(data.labels))

    with executor.stage("Testing on outer folds"):
        folds = nested.cross_validate(
            data,
            data.folds(nested.N_OUTER_FOLDS, seed / "folds"),
            procedure,
            seed / "outer",
            executor,
        )
    _score_folds(data, folds, procedure, outputs, 20 if settings.quick else 100, seed, executor)
    if site_masks:
        with executor.stage("Testing on sites left out"):
            by_site = nested.cross_validate(data, site_masks, procedure, seed / "sites", executor)
        outputs.extend(
            score_models(
                nested.held_out_predictions(by_site),
                data.outcomes,
                metric,
                "new_sites",
                outputs.seed,
            )
        )

    with executor.stage("Selecting among all subjects"):
        final = select(data, procedure, seed, executor)
    values = (
        valuation.labelled(final.values, names) if final.values else valuation.run(names, executor)
    )
    outputs.add_decision(final.train, everyone, values, final.kept, final.opinion.agreement)
    outputs.summary |= {
        "decided_by": final.decided_by,
        "too_large_for_shapley": valuation.fell_back,
    }
    with executor.stage("Resampling the decision"):
        rates, outputs.summary["n_resamples"] = removal_rates(
            final.train, 10 if settings.quick else 40, seed / "resamples", executor
        )
    outputs.tables["subjects"]["removal_rate"] = rates
    if procedure.volume_filter:
        outputs.tables["importance"] = procedure.volume_filter.importances(data, seed / "features")
    if external:
        outputs.add_external(external, final.predictors)

    explanations = Explanations(settings.explainer == "kernel", seed / "explain", executor)
    with executor.stage("Explaining"):
        with executor.part(0, 0.8):
            _explain_folds(data, folds, learner.name, explanations, outputs, executor)
        with executor.part(0.8, 1):
            lowest = data.features.take([int(np.argmax(data.subjects == values.values.argmin()))])
            for when, model in (("before", "everyone"), ("after", "selected")):
                explanations.add_force(f"{learner.name} {when}", final.predictors[model], lowest)
            explanations.add_value_drivers(learner.name, final.train, values.values)
    outputs.tables |= explanations.tables()
    outputs.summary["panel_units"] = explanations.units
    return outputs, final.predictors["selected"]


def _rough_seconds(data: Dataset, learner: Learner, n_runs: int) -> float:
    n_rows, n_features = data.features.shape
    screens = (6 * n_runs + 20) * 2e-6 * n_rows * np.log2(n_rows) * (3 + min(n_features, 80) / 4)
    return float(screens + 200 * learner.seconds(n_rows, n_features, n_rows // 5))


def _site_masks(data: Dataset, cohort: Cohort) -> list[np.ndarray]:
    sites = (
        pd.factorize(cohort.context["site"], use_na_sentinel=False)[0]
        if "site" in cohort.context
        else np.zeros_like(data.labels)
    )
    first_sites = pd.factorize(sites[np.unique(data.subjects, return_index=True)[1]])[0]
    if first_sites.max() == 0:
        raise CohortError(
            "--site needs at least two sites to leave one out, but all subjects come from one."
        )
    masks = nested.site_folds(first_sites)
    for held in masks:
        data.of_subjects(~held).require_per_class(5, "training with some sites left out")
    return masks


def _score_folds(
    data: Dataset,
    folds: list[nested.Fold],
    procedure: Procedure,
    outputs: Outputs,
    n_random: int,
    seed: Seed,
    executor: Executor,
) -> None:
    removed = [int(np.sum(~fold.selected.kept)) for fold in folds]
    predictions, metric = nested.held_out_predictions(folds), procedure.metric
    refits = nested.seeded_refits(folds, procedure, seed / "seeds", executor)
    gain = procedure_gain(
        refits, data.outcomes, metric, [fold.rows for fold in folds], outputs.seed
    )
    outputs.add_held_out(data, np.arange(len(data.labels)), predictions, gain, any(removed))
    outputs.summary["n_seeds"] = refits.shape[1]
    outputs.tables["folds"] = pd.DataFrame(
        {
            "training_subjects": [fold.selected.train.n_subjects for fold in folds],
            "removed": removed,
            "features": [fold.selected.train.features.shape[1] for fold in folds],
            "decided_by": [fold.selected.decided_by for fold in folds],
        }
    )
    outputs.summary |= {
        "removed_per_fold": removed,
        "noisy_folds": sum(fold.selected.decided_by == SCREEN for fold in folds)
        * bool(procedure.method),
    }
    with executor.stage("Comparing with random removal"):
        with executor.part(0, 0.5):
            curve = outputs.tables["removal_curve"] = nested.removal_curve(
                data, folds, procedure, seed / "curve", executor
            )
        if not any(removed):
            tenth = curve.query("order == 'value' and share_removed == 0.1").iloc[0]
            floor = outputs.summary["smallest_detectable_gain"]
            outputs.summary["smallest_detectable_gain"] = max(floor, tenth["change"] - tenth["low"])
            return
        with executor.part(0.5, 1):
            scores = nested.random_removals(
                data, folds, procedure, n_random, seed / "control", executor
            )
    baseline = metric(refits[1], data.labels, data.weights[None]).mean()
    outputs.tables["random_removals"] = pd.DataFrame({"gain": scores - baseline})


def _explain_folds(
    data: Dataset,
    folds: list[nested.Fold],
    name: str,
    explanations: Explanations,
    outputs: Outputs,
    executor: Executor,
) -> None:
    """Explain every row with the fold's models that never saw it."""
    parts: dict[str, list[Attribution]] = {"before": [], "after": []}
    for number, fold in executor.steps(folds):
        predictors = fold.selected.predictors
        with executor.part(0, 0.5):
            parts["after"].append(
                explanations.explain(predictors["selected"], fold.test.features, f"after {number}")
            )
        with executor.part(0.5, 1):
            same = predictors["everyone"] is predictors["selected"]
            parts["before"].append(
                parts["after"][-1]
                if same
                else explanations.explain(
                    predictors["everyone"], fold.test.features, f"before {number}"
                )
            )
    for when, results in parts.items():
        bases = [np.tile(result.base_values, (len(result.values), 1)) for result in results]
        whole = replace(
            results[0],
            values=nested.pooled(folds, [result.values for result in results]),
            base_values=nested.pooled(folds, bases),
        )
        explanations.add_summary(f"{name} {when}", whole, data.features)
    outputs.add_shap(whole, np.arange(len(data.labels)))
