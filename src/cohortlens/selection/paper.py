"""The published protocol: one split, five valuations, two final models and three cutoffs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools
from cohortlens.cohort.model import Cohort
from cohortlens.errors import CohortError
from cohortlens.execution import Executor
from cohortlens.learners.base import Learner
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.predictor import Predictor
from cohortlens.learners.registry import learner_for
from cohortlens.learners.steps import NO_STEPS, Steps
from cohortlens.seeds import Seed
from cohortlens.selection import cutoffs
from cohortlens.selection.base_model import base_features
from cohortlens.selection.evaluation import BASE, EVERYONE, SELECTED, Criterion
from cohortlens.selection.explanations import Explanations
from cohortlens.selection.procedure import Procedure, fit_predictor
from cohortlens.selection.record import SelectionRecord, dataset_of
from cohortlens.selection.removal_rule import RemovalRule
from cohortlens.selection.valuing import Valuation
from cohortlens.settings import SelectSettings
from cohortlens.stats.calibration import PlattScaling
from cohortlens.stats.gains import Gains
from cohortlens.stats.metrics import CLASS_METRICS
from cohortlens.valuation.estimate import mean_of_runs
from cohortlens.valuation.game import Problem
from cohortlens.valuation.result import SubjectValues

SHARES = {"validation": 0.15, "test": 0.2}
BASE_MODELS = ("logistic", "forest")
# Each final model, and the model by whose values the paper removes subjects for it.
FINAL_MODELS = {"forest": "forest", "xgboost": "logistic"}
# The runs that are averaged. Sample reuse stops by its own precision, so one run is enough.
SHAPLEY_RUNS = {"tmc": 4, "shapley": 1}
N_SEEDS, N_CURVE_POINTS = 10, 47


def split(data: Dataset, seed: Seed) -> dict[str, Bools]:
    """Split each class 65/15/20 by subject, or by family."""
    if data.families is not None:
        return {name: part[data.families] for name, part in split(data.by_family, seed).items()}
    part_of = np.full(data.n_subjects, "training", object)
    generator = seed.generator()
    for label in np.unique(data.strata):
        members = generator.permutation(np.flatnonzero(data.strata == label))
        n_valid, n_test = (round(share * members.size) for share in SHARES.values())
        part_of[members[:n_valid]] = "validation"
        part_of[members[n_valid : n_valid + n_test]] = "test"
    return {name: part_of == name for name in ("training", *SHARES)}


class PaperStudy:
    """The steps of one run on a given split, each of which adds to `outputs`."""

    def __init__(
        self,
        cohort: Cohort,
        parts: dict[str, Bools],
        external: Cohort | None,
        settings: SelectSettings,
        executor: Executor,
    ) -> None:
        self.data, self.names = dataset_of(cohort)
        self.parts, self.external, self.settings, self.executor = (
            parts,
            external,
            settings,
            executor,
        )
        self.seed, self.method = Seed(settings.seed), settings.method or "tmc"
        self.decided_by = {model: f"{self.method} {base}" for model, base in FINAL_MODELS.items()}
        self.outputs = SelectionRecord(
            cohort, Criterion(cohort.outcome, CLASS_METRICS["accuracy"]), self.seed / "intervals"
        )
        self.whole = self.data.of_subjects(parts["training"]).reweighted()
        self.base = base_features(cohort, settings.base)
        self.steps = Steps(tuple(name for name in cohort.brain_measures if name not in self.base))
        self.train = self.steps.fitted_on(self.whole, self.seed / "features")
        self.valid = self.data.of_subjects(parts["validation"]).reweighted()
        self.scored = {"validation": self.valid, "test": self.data.of_subjects(parts["test"])}
        if external:
            self.scored["external"] = dataset_of(external)[0]
        self.step = max(1, round(self.train.n_subjects / N_CURVE_POINTS))
        self.grid = (5 * self.step, 2) if settings.quick else (self.step, N_SEEDS)

    def run(self, final: str) -> Predictor:
        """Return the `final` model at the cutoff that is best on the validation set."""
        values = self._value()
        clinical = self._base_model()
        curves = self._trace_curves(values, clinical)
        models = {
            model: self._final_models(model, curves[model, by])
            for model, by in self.decided_by.items()
        }
        self._explain(models, final, values)
        by = self.decided_by[final]
        self._test(
            final,
            models[final] | ({BASE: clinical} if clinical else {}),
            curves[final, by],
            values[by],
        )
        if self.steps.filters:
            self.outputs.tables["importance"] = self.steps.importances(
                self.whole, self.seed / "features"
            )
        sets = np.select(list(self.parts.values()), list(self.parts), "")
        self.outputs.tables["split"] = pd.DataFrame({"subject": self.names, "set": sets})
        self.outputs.summary |= {
            "decided_by": by,
            "base_features": self.base,
            "valuation_model": FINAL_MODELS[final],
            "curve_step": self.grid[0],
            "table_step": 5 * self.step,
            "n_seeds": self.grid[1],
            "split": {name: int(mask.sum()) for name, mask in self.parts.items()},
        }
        return models[final][SELECTED]

    def _base_model(self) -> Predictor | None:
        """The paper's yardstick is a logistic model."""
        if not self.base:
            return None
        plain = Procedure(
            learner_for("logistic"), CLASS_METRICS["accuracy"], NO_STEPS, removes=False
        )
        fitted = plain.fit(
            self.whole.with_columns(list(self.base)), self.seed / BASE, self.executor
        )
        return replace(fitted.predictors[SELECTED], threshold=None)

    def _plan(self, name: str, run: int) -> Valuation:
        method, _, base = name.partition(" ")
        budget = self.settings.budget if method == self.method else None
        valid, learner = (
            self.valid.with_columns(list(self.train.features)),
            learner_for(base or "forest"),
        )
        problem = Problem(
            self.train, valid, learner, CLASS_METRICS["accuracy"], self.seed / "values" / name / run
        )
        return Valuation.plan(
            problem, self.settings.model_copy(update={"method": method, "budget": budget})
        )

    def _value(self) -> dict[str, SubjectValues]:
        n_runs = {"random": 1} | {
            f"{method} {base}": count
            for method, count in (("loo", 1), (self.method, SHAPLEY_RUNS[self.method]))
            for base in BASE_MODELS
        }
        plans = {
            name: [self._plan(name, run) for run in range(count)] for name, count in n_runs.items()
        }
        (n_rows, n_features), (step, n_seeds) = self.train.features.shape, self.grid
        refit = sum(
            learner_for(model).seconds(n_rows / 2, n_features, 300) for model in FINAL_MODELS
        )
        curves = len(plans) * n_seeds * self.train.n_subjects / step * refit
        executor, names, values = self.executor, self.names[self.parts["training"]], {}
        executor.announce(
            curves + sum(run.seconds for runs in plans.values() for run in runs), serial=20
        )
        for name, runs in plans.items():
            with executor.stage(f"Computing values: {name}"):
                estimates = [
                    run.method(run.problem, run.budget, executor) for _, run in executor.steps(runs)
                ]
            values[name] = runs[0].labelled(mean_of_runs(estimates), names)
        self.outputs.tables["all_values"] = pd.DataFrame(
            {"subject": names} | {name: each.values for name, each in values.items()}
        )
        self.outputs.tables["valuations"] = pd.DataFrame(
            [{"values": name} | each.summary() for name, each in values.items()]
        )
        return values

    def _trace_curves(
        self, values: dict[str, SubjectValues], clinical: Predictor | None
    ) -> dict[tuple[str, str], cutoffs.Curve]:
        scored, executor, curves = self.scored, self.executor, {}
        yardstick = {
            name: clinical(part.features).outputs for name, part in scored.items() if clinical
        }
        for model in FINAL_MODELS:
            with executor.stage(f"Removal curves: {model}"):
                for _, (by, each) in executor.steps(values.items()):
                    learner, seed = learner_for(model), self.seed / "curve" / model / by
                    curves[model, by] = cutoffs.removal_curve(
                        self.train, each.values, scored, learner, self.grid, seed, executor
                    )
        for (model, by), curve in curves.items():
            chosen = cutoffs.cutoff_table(curve, scored, yardstick, self.outputs.seed)
            for name, table in (
                ("removal_curves", cutoffs.curve_table(curve, scored)),
                ("cutoffs", chosen[(chosen["cutoff"] != "zero") | (by != "random")]),
            ):
                named = table.assign(model=model, values=by)[["model", "values", *table]]
                self.outputs.extend({name: named})
        return curves

    def _final_models(self, model: str, curve: cutoffs.Curve) -> dict[str, Predictor]:
        """Fit without and with removal, and calibrate on the validation set."""
        valid, predictors = self.valid, {}
        for name, count in ((SELECTED, curve.best_count("validation", valid)), (EVERYONE, 0)):
            held_out = curve.probabilities["validation"][np.searchsorted(curve.counts, count), 0]
            calibrator = PlattScaling.fit(held_out, valid.labels, valid.weights)
            predictors[name] = fit_predictor(
                self.train, learner_for(model), curve.kept(count), calibrator, self.seed / "model"
            )
        return predictors

    def _explain(
        self, models: dict[str, dict[str, Predictor]], final: str, values: dict[str, SubjectValues]
    ) -> None:
        executor, features = self.executor, self.data.features
        explanations = Explanations(
            self.settings.explainer == "kernel", self.seed / "explain", executor
        )
        with executor.stage("Explaining"):
            for _, (model, by) in executor.steps(self.decided_by.items()):
                lowest = self.whole.features.take(
                    [self.train.first_rows[values[by].values.argmin()]]
                )
                for when, name in (("before", EVERYONE), ("after", SELECTED)):
                    panel, predictor = f"{model} {when}", models[model][name]
                    attribution = explanations.explain(predictor, features, panel)
                    explanations.add_summary(panel, attribution, features)
                    explanations.add_force(panel, predictor, lowest)
                if model == final:
                    rows = self.data.rows_of(self.parts["test"])
                    self.outputs.add_shap(
                        replace(attribution, values=attribution.values[rows]), rows
                    )
        with executor.stage("Explaining the values"):
            for _, base in executor.steps(BASE_MODELS):
                explanations.add_value_drivers(
                    base, self.train, values[f"{self.method} {base}"].values
                )
        self.outputs.tables |= explanations.tables()
        self.outputs.summary["panel_units"] = explanations.units

    def _test(
        self,
        final: str,
        predictors: dict[str, Predictor],
        curve: cutoffs.Curve,
        values: SubjectValues,
    ) -> None:
        data, test, outputs = self.data, self.scored["test"], self.outputs
        count = curve.best_count("validation", self.valid)
        predictions = {name: predict(test.features) for name, predict in predictors.items()}
        outputs.add_held_out(
            data.rows_of(self.parts["test"]),
            Gains(test.scored, None, outputs.seed),
            predictions,
            {final: predictions[SELECTED]},
            count > 0,
        )
        outputs.add_site_check(test, data.rows_of(self.parts["test"]), predictions[SELECTED])
        agreement = RemovalRule(self.train)(self.seed / "screen", self.executor).agreement
        rows = data.rows_of(self.parts["training"])
        outputs.add_decision(self.train, rows, values, curve.kept(count), agreement)
        if self.external:
            outputs.add_external(self.external, predictors)


def run(
    cohort: Cohort,
    external: Cohort | None,
    learner: Learner,
    settings: SelectSettings,
    executor: Executor,
) -> tuple[SelectionRecord, Predictor]:
    if not cohort.classes:
        raise CohortError("The paper protocol is for classes. Leave out --protocol or --outcome.")
    if settings.remove == "never":
        raise CohortError("The paper protocol is a study of removal. Leave out --remove.")
    as_published = settings.method in (None, *SHAPLEY_RUNS) and settings.metric == "accuracy"
    if not as_published or learner.name not in FINAL_MODELS:
        raise CohortError(
            "In the paper protocol, --metric is accuracy, --method is tmc or shapley, and the "
            "final --model is forest or xgboost. Leave them out."
        )
    data, _ = dataset_of(cohort)
    data.require_subjects(20, "the paper's 65/15/20 split")
    study = PaperStudy(
        cohort, split(data, Seed(settings.seed) / "split"), external, settings, executor
    )
    return study.outputs, study.run(learner.name)
