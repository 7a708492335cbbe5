"""The default protocol: test the procedure on outer folds, then run it once on everyone."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools, Floats
from cohortlens.cohort.model import Cohort
from cohortlens.errors import CohortError
from cohortlens.execution import Executor
from cohortlens.explaining.attribution import Attribution
from cohortlens.learners.base import Learner
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.predictor import Predictor
from cohortlens.learners.steps import Steps
from cohortlens.seeds import Seed
from cohortlens.selection import nested
from cohortlens.selection.evaluation import procedure_gain, score_models
from cohortlens.selection.explanations import Explanations
from cohortlens.selection.procedure import BY_RULE, Procedure, Selected
from cohortlens.selection.record import SelectionRecord, dataset_of
from cohortlens.selection.removal_rule import removal_rates
from cohortlens.selection.valuing import Valuation
from cohortlens.settings import SelectSettings
from cohortlens.valuation.result import SubjectValues

LEAST_PER_CLASS = 10
_MOST_SUBJECTS_FOR_SUMMARY = 3000


class NestedStudy:
    """The steps of one run, each of which adds to `outputs`."""

    def __init__(
        self, cohort: Cohort, learner: Learner, settings: SelectSettings, executor: Executor
    ) -> None:
        self.data, self.names = dataset_of(cohort)
        self.data.require_subjects(LEAST_PER_CLASS, "select")
        self.settings, self.executor, self.seed = settings, executor, Seed(settings.seed)
        procedure = Procedure(
            learner, cohort.outcome.metric_named(settings.metric_name), Steps(cohort.volumes)
        )
        self.valuation = Valuation.plan(procedure.problem(self.data, self.seed), settings)
        if settings.method:
            procedure = replace(
                procedure, method=self.valuation.method, budget=self.valuation.budget
            )
        self.procedure = procedure
        self.outputs = SelectionRecord(cohort, procedure.metric, self.seed / "intervals")
        self.rows = np.arange(len(self.data.labels))

    def announce(self, n_runs: int) -> None:
        valuing = self.valuation.seconds * (n_runs if self.settings.method else 1)
        self.executor.announce(
            valuing + _rough_seconds(self.data, self.procedure.learner, n_runs), serial=10
        )

    def test_on_folds(self) -> list[nested.Fold]:
        data, procedure, outputs = self.data, self.procedure, self.outputs
        masks = data.folds(nested.N_OUTER_FOLDS, self.seed / "folds")
        with self.executor.stage("Testing on outer folds"):
            folds = nested.cross_validate(
                data, masks, procedure, self.seed / "outer", self.executor
            )
        refits = nested.seeded_refits(folds, procedure, self.seed / "seeds", self.executor)
        test_rows = [fold.rows for fold in folds]
        gain = procedure_gain(refits, data.scored, procedure.metric, test_rows, outputs.seed)
        removed = [int(np.sum(~fold.selected.kept)) for fold in folds]
        decided_by = [fold.selected.decided_by for fold in folds]
        outputs.add_held_out(
            data, self.rows, nested.held_out_predictions(folds), gain, any(removed)
        )
        outputs.tables["folds"] = pd.DataFrame(
            {
                "training_subjects": [fold.selected.train.n_subjects for fold in folds],
                "removed": removed,
                "features": [fold.selected.train.features.shape[1] for fold in folds],
                "decided_by": decided_by,
            }
        )
        outputs.summary |= {
            "n_seeds": refits.shape[1],
            "removed_per_fold": removed,
            "noisy_folds": decided_by.count(BY_RULE) if procedure.method else 0,
        }
        with self.executor.stage("Comparing with random removal"):
            baseline = procedure.metric(refits[1], data.labels, data.weights[None]).mean()
            self._compare_with_chance(folds, baseline, any(removed))
        return folds

    def _compare_with_chance(
        self, folds: list[nested.Fold], baseline: float, anyone_removed: bool
    ) -> None:
        data, procedure, executor = self.data, self.procedure, self.executor
        summary, tables = self.outputs.summary, self.outputs.tables
        with executor.part(0, 0.5):
            curve = nested.removal_curve(data, folds, procedure, self.seed / "curve", executor)
        tables["removal_curve"] = curve
        if anyone_removed:
            most, seed = 20 if self.settings.quick else 100, self.seed / "control"
            with executor.part(0.5, 1):
                scores = nested.random_removals(data, folds, procedure, most, seed, executor)
            tables["random_removals"] = pd.DataFrame({"gain": scores - baseline})
        else:  # the gain is then exactly zero, so take the noise of removing a tenth
            tenth = curve.query("order == 'value' and share_removed == 0.1").iloc[0]
            floor = summary["smallest_detectable_gain"]
            summary["smallest_detectable_gain"] = max(floor, tenth["change"] - tenth["low"])

    def test_on_sites(self, masks: list[Bools]) -> None:
        data, procedure, outputs = self.data, self.procedure, self.outputs
        with self.executor.stage("Testing on sites left out"):
            folds = nested.cross_validate(
                data, masks, procedure, self.seed / "sites", self.executor
            )
        predictions = nested.held_out_predictions(folds)
        outputs.extend(score_models(predictions, data, procedure.metric, "new_sites", outputs.seed))

    def select_among_all(self) -> tuple[Selected, SubjectValues]:
        outputs, executor, valuation = self.outputs, self.executor, self.valuation
        with executor.stage("Selecting among all subjects"):
            final = self.procedure.fit(self.data, self.seed, executor)
        if final.values:
            values = valuation.labelled(final.values, self.names)
        else:
            values = valuation.run(self.names, executor)
        outputs.add_decision(final.train, self.rows, values, final.kept, final.judgement.agreement)
        with executor.stage("Resampling the decision"):
            most = 10 if self.settings.quick else 40
            rates, n_resamples = removal_rates(final.train, most, self.seed / "resamples", executor)
        outputs.tables["subjects"]["removal_rate"] = rates
        outputs.summary |= {
            "decided_by": final.decided_by,
            "too_large_for_shapley": valuation.fell_back,
            "n_resamples": n_resamples,
        }
        if self.procedure.steps.filters:
            outputs.tables["importance"] = self.procedure.steps.importances(
                self.data, self.seed / "features"
            )
        return final, values

    def explain(self, folds: list[nested.Fold], final: Selected, values: Floats) -> None:
        data, executor, name = self.data, self.executor, self.procedure.learner.name
        explanations = Explanations(
            self.settings.explainer == "kernel", self.seed / "explain", executor
        )
        with executor.stage("Explaining"):
            with executor.part(0, 0.5):
                before = after = _explain_folds(folds, "selected", explanations, executor)
            shown = data.features
            if not all(fold.selected.kept.all() for fold in folds):
                # This model gets only a summary, for which a few thousand subjects are plenty.
                some = [fold.thinned(_MOST_SUBJECTS_FOR_SUMMARY // len(folds)) for fold in folds]
                shown = shown.take(np.sort(np.concatenate([fold.rows for fold in some])))
                with executor.part(0.5, 0.8):
                    before = _explain_folds(some, "everyone", explanations, executor)
            explanations.add_summary(f"{name} before", before, shown)
            explanations.add_summary(f"{name} after", after, data.features)
            with executor.part(0.8, 1):
                explanations.add_value_drivers(name, final.train, values)
        self.outputs.add_shap(after, self.rows)
        self.outputs.tables |= explanations.tables()
        self.outputs.summary["panel_units"] = explanations.units


def run(
    cohort: Cohort,
    external: Cohort | None,
    learner: Learner,
    settings: SelectSettings,
    executor: Executor,
) -> tuple[SelectionRecord, Predictor]:
    study = NestedStudy(cohort, learner, settings, executor)
    site_masks = _site_masks(study.data, cohort) if settings.site else []
    study.announce(1 + nested.N_OUTER_FOLDS + len(site_masks))
    folds = study.test_on_folds()
    if site_masks:
        study.test_on_sites(site_masks)
    final, values = study.select_among_all()
    if external:
        study.outputs.add_external(external, final.predictors)
    study.explain(folds, final, values.values)
    return study.outputs, final.predictors["selected"]


def _rough_seconds(data: Dataset, learner: Learner, n_runs: int) -> float:
    n_rows, n_features = data.features.shape
    screens = (6 * n_runs + 20) * 2e-6 * n_rows * np.log2(n_rows) * (3 + min(n_features, 80) / 4)
    return float(screens + 200 * learner.seconds(n_rows, n_features, n_rows // 5))


def _site_masks(data: Dataset, cohort: Cohort) -> list[Bools]:
    sites = (
        pd.factorize(cohort.context["site"], use_na_sentinel=False)[0]
        if "site" in cohort.context
        else np.zeros_like(data.subjects)
    )
    # A family that spans sites goes with its first member's.
    first_sites = pd.factorize(sites[data.by_family.first_rows][data.family_of])[0]
    if first_sites.max() == 0:
        raise CohortError(
            "--site needs at least two sites to leave one out, but all subjects come from one."
        )
    masks = nested.site_folds(first_sites)
    for held in masks:
        data.of_subjects(~held).require_subjects(5, "training with some sites left out")
    return masks


def _explain_folds(
    folds: list[nested.Fold], model: str, explanations: Explanations, executor: Executor
) -> Attribution:
    """Explain every row with the fold's `model`, which never saw it."""
    parts = [
        explanations.explain(
            fold.selected.predictors[model], fold.test.features, f"{model} {number}"
        )
        for number, fold in executor.steps(folds)
    ]
    values = nested.pooled(folds, [part.values for part in parts])
    bases = [np.tile(part.base_values, (len(part.values), 1)) for part in parts]
    return replace(parts[0], values=values, base_values=nested.pooled(folds, bases))
