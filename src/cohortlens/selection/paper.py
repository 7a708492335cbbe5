"""The published protocol: one split, five valuations, two final models and three cutoffs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cohortlens.arrays import Array, Bools
from cohortlens.cohort.model import Cohort
from cohortlens.errors import CohortError
from cohortlens.execution import Executor
from cohortlens.learners.base import Learner
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.predictor import Predictor
from cohortlens.learners.registry import learner_for
from cohortlens.seeds import Seed
from cohortlens.selection import cutoffs
from cohortlens.selection.evaluation import procedure_gain
from cohortlens.selection.explanations import Explanations
from cohortlens.selection.features import VolumeFilter
from cohortlens.selection.outputs import Outputs, dataset_of
from cohortlens.selection.procedure import clinical_predictor, fit_predictor
from cohortlens.selection.screen import Screen
from cohortlens.selection.valuing import Valuation
from cohortlens.settings import Settings
from cohortlens.stats.calibration import Calibrator
from cohortlens.stats.metrics import METRICS
from cohortlens.valuation.estimate import Estimate, mean_of_runs
from cohortlens.valuation.game import Problem

SHARES = {"validation": 0.15, "test": 0.2}
BASE_MODELS = ("logistic", "forest")
# Each final model, and the values by which the paper explains it after removal.
FINAL_MODELS = {"forest": "tmc forest", "xgboost": "tmc logistic"}
N_TMC_RUNS, N_SEEDS, N_CURVE_POINTS = 4, 10, 47


def split(data: Dataset, seed: Seed) -> dict[str, Bools]:
    """Split each class 65/15/20 by subject."""
    part_of = np.full(data.n_subjects, "training", object)
    generator = seed.generator()
    for label in np.unique(data.strata):
        members = generator.permutation(np.flatnonzero(data.strata == label))
        n_valid, n_test = (round(share * members.size) for share in SHARES.values())
        part_of[members[:n_valid]] = "validation"
        part_of[members[n_valid : n_valid + n_test]] = "test"
    return {name: part_of == name for name in ("training", *SHARES)}


def _plan_valuations(
    train: Dataset, valid: Dataset, settings: Settings
) -> dict[str, list[Valuation]]:
    plans = {}
    for method, base, n_runs in (
        ("random", "forest", 1),
        *(
            (method, base, n_runs)
            for method, n_runs in (("loo", 1), ("tmc", N_TMC_RUNS))
            for base in BASE_MODELS
        ),
    ):
        name = method if method == "random" else f"{method} {base}"
        own = settings.model_copy(
            update={"method": method, "budget": settings.budget if method == "tmc" else None}
        )
        problems = (
            Problem(
                train,
                valid,
                learner_for(base),
                METRICS["accuracy"],
                Seed(settings.seed) / "values" / name / run,
            )
            for run in range(n_runs)
        )
        plans[name] = [Valuation.plan(problem, own) for problem in problems]
    return plans


def _compute(plans: dict[str, list[Valuation]], executor: Executor) -> dict[str, Estimate]:
    estimates = {}
    for name, runs in plans.items():
        with executor.stage(f"Computing values: {name}"):
            estimates[name] = mean_of_runs(
                [run.method(run.problem, run.budget, executor) for _, run in executor.steps(runs)]
            )
    return estimates


def run(
    cohort: Cohort,
    external: Cohort | None,
    learner: Learner,
    settings: Settings,
    executor: Executor,
) -> tuple[Outputs, Predictor]:
    if (
        settings.method not in (None, "tmc")
        or settings.metric != "accuracy"
        or learner.name not in FINAL_MODELS
    ):
        raise CohortError(
            "The paper protocol fixes --method and --metric, and its final --model is forest or "
            "xgboost. Leave them out."
        )
    (data, names), seed = dataset_of(cohort), Seed(settings.seed)
    data.require_per_class(20, "the paper's 65/15/20 split")
    return run_split(
        cohort, split(data, seed / "split"), names, external, learner.name, settings, executor
    )


def run_split(
    cohort: Cohort,
    parts: dict[str, Bools],
    names: Array,
    external: Cohort | None,
    final: str,
    settings: Settings,
    executor: Executor,
) -> tuple[Outputs, Predictor]:
    data = dataset_of(cohort)[0]
    seed = Seed(settings.seed)
    volume_filter = VolumeFilter(cohort.volumes)
    outputs = Outputs(cohort, METRICS["accuracy"], seed / "intervals")
    whole = data.of_subjects(parts["training"]).reweighted()
    train = whole.with_columns(volume_filter(whole, seed / "features"))
    scored = {
        "validation": data.of_subjects(parts["validation"]).reweighted(),
        "test": data.of_subjects(parts["test"]),
    }
    scored |= {"external": dataset_of(external)[0]} if external else {}
    if volume_filter:
        outputs.tables["importance"] = volume_filter.importances(whole, seed / "features")

    plans = _plan_valuations(
        train, scored["validation"].with_columns(list(train.features)), settings
    )
    step = max(1, round(train.n_subjects / N_CURVE_POINTS))
    grid = (5 * step, 2) if settings.quick else (step, N_SEEDS)
    curve_seconds = sum(
        learner_for(model).seconds(len(train.labels) / 2, train.features.shape[1], 300)
        for model in FINAL_MODELS
    )
    executor.announce(
        sum(run.seconds for runs in plans.values() for run in runs)
        + len(plans) * grid[1] * train.n_subjects / grid[0] * curve_seconds,
        serial=20,
    )
    estimates = _compute(plans, executor)
    clinical = clinical_predictor(whole, volume_filter, seed / "clinical")
    curves = _trace_curves(train, estimates, scored, clinical, grid, outputs, executor)

    explanations = Explanations(settings.explainer == "kernel", seed / "explain", executor)
    test_rows = data.rows_of(parts["test"])
    with executor.stage("Explaining"):
        for _, (model, method) in executor.steps(FINAL_MODELS.items()):
            curve = curves[model, method]
            count = curve.best_count("validation", scored["validation"])
            pair = {
                when: _final_model(train, model, curve, removed, scored["validation"], seed)
                for when, removed in (("before", 0), ("after", count))
            }
            lowest = whole.features.take([int(np.argmax(train.subjects == curve.values.argmin()))])
            for when, predictor in pair.items():
                attribution = explanations.explain(predictor, data.features, f"{model} {when}")
                explanations.add_summary(f"{model} {when}", attribution, data.features)
                explanations.add_force(f"{model} {when}", predictor, lowest)
            if model == final:
                predictors = {
                    "selected": pair["after"],
                    "everyone": pair["before"],
                    "clinical": clinical,
                }
                kept = curve.kept(count)
                refits = curve.probabilities["test"][np.searchsorted(curve.counts, [count, 0])]
                outputs.add_shap(
                    replace(attribution, values=attribution.values[test_rows]), test_rows
                )
    with executor.stage("Explaining the values"):
        for _, base in executor.steps(BASE_MODELS):
            explanations.add_value_drivers(base, train, estimates[f"tmc {base}"].values)

    predictions = {name: predict(scored["test"].features) for name, predict in predictors.items()}
    gain = procedure_gain(refits, scored["test"].outcomes, outputs.metric, [], outputs.seed)
    outputs.add_held_out(data, test_rows, predictions, gain, not kept.all())
    method, training_names = FINAL_MODELS[final], names[parts["training"]]
    values = plans[method][0].labelled(estimates[method], training_names)
    outputs.add_decision(
        train,
        data.rows_of(parts["training"]),
        values,
        kept,
        Screen(train)(seed / "screen", executor).agreement,
    )
    if external:
        outputs.add_external(external, predictors)
    outputs.tables |= explanations.tables() | {
        "split": pd.DataFrame(
            {"subject": names, "set": np.select(list(parts.values()), list(parts), "")}
        ),
        "all_values": pd.DataFrame(
            {"subject": training_names}
            | {name: estimate.values for name, estimate in estimates.items()}
        ),
        "valuations": pd.DataFrame(
            [
                {"values": name} | plans[name][0].labelled(estimate, training_names).summary()
                for name, estimate in estimates.items()
            ]
        ),
    }
    outputs.summary |= {
        "decided_by": method,
        "panel_units": explanations.units,
        "curve_step": grid[0],
        "table_step": 5 * step,
        "n_seeds": grid[1],
        "split": {name: int(mask.sum()) for name, mask in parts.items()},
    }
    return outputs, predictors["selected"]


def _trace_curves(
    train: Dataset,
    estimates: dict[str, Estimate],
    scored: dict[str, Dataset],
    clinical: Predictor,
    grid: tuple[int, int],
    outputs: Outputs,
    executor: Executor,
) -> dict[tuple[str, str], cutoffs.Curve]:
    yardstick = {name: clinical(part.features).probabilities for name, part in scored.items()}
    curves = {}
    for model in FINAL_MODELS:
        with executor.stage(f"Removal curves: {model}"):
            for _, (method, estimate) in executor.steps(estimates.items()):
                seed = Seed(outputs.seed.root) / "curve" / model / method
                curve = curves[model, method] = cutoffs.removal_curve(
                    train, estimate.values, scored, learner_for(model), grid, seed, executor
                )
                chosen = cutoffs.cutoff_table(curve, scored, yardstick, outputs.seed)
                tables = {
                    "removal_curves": cutoffs.curve_table(curve, scored),
                    "cutoffs": chosen[(chosen["cutoff"] != "zero") | (method != "random")],
                }
                outputs.extend(
                    {
                        name: table.assign(model=model, values=method)[["model", "values", *table]]
                        for name, table in tables.items()
                    }
                )
    return curves


def _final_model(
    train: Dataset, model: str, curve: cutoffs.Curve, count: int, valid: Dataset, seed: Seed
) -> Predictor:
    """Fit at one cutoff, and calibrate on the validation set."""
    held_out = curve.probabilities["validation"][np.searchsorted(curve.counts, count), 0]
    calibrator = Calibrator.fit(held_out, valid.labels, valid.weights)
    return fit_predictor(train, learner_for(model), curve.kept(count), calibrator, seed / "model")
