"""The default protocol: test the procedure on outer folds, then run it once on everyone."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats
from cohortlens.cohort.model import Cohort
from cohortlens.execution import Executor
from cohortlens.learners.base import Learner
from cohortlens.learners.predictor import Predictor
from cohortlens.learners.steps import NO_STEPS, Steps
from cohortlens.seeds import Seed
from cohortlens.selection import nested
from cohortlens.selection.base_model import base_features
from cohortlens.selection.controls import Controls
from cohortlens.selection.duration import duration_of
from cohortlens.selection.evaluation import SELECTED, Criterion
from cohortlens.selection.explanations import Explanations
from cohortlens.selection.fold_explanations import explain_folds, explain_over_time
from cohortlens.selection.harmonising import harmonising_for
from cohortlens.selection.new_sites import SitesLeftOut
from cohortlens.selection.procedure import BY_RULE, Procedure, Selected
from cohortlens.selection.ratios import ratios
from cohortlens.selection.record import SelectionRecord, dataset_of
from cohortlens.selection.removal_rule import removal_rates, rule_for
from cohortlens.selection.site_effects import site_effects
from cohortlens.selection.stability import LEAST_REPLICATES, MOST_REPLICATES, with_replicates
from cohortlens.selection.sufficiency import Sufficiency
from cohortlens.selection.valuing import Valuation, held_out_outputs, held_out_score
from cohortlens.settings import SelectSettings
from cohortlens.stats.gains import Gains
from cohortlens.stats.intervals import CV_VARIANCE_FACTOR
from cohortlens.valuation.methods import METHODS
from cohortlens.valuation.result import SubjectValues

LEAST_PER_CLASS = 10
_REPLICATES_PER_FOLD = 12
_MOST_QUICK_FIT = 0.3  # seconds; a quick run of a slower model leaves out a hundred further refits
# For the test of removal by Shapley values, in each outer fold.
_SHAPLEY_SECONDS, _QUICK_SHAPLEY_SECONDS = 4, 0.5
_SHAPLEY_FITS_PER_SUBJECT = (20, 200)


class NestedStudy:
    """The steps of one run, each of which adds to `outputs`."""

    def __init__(
        self, cohort: Cohort, learner: Learner, settings: SelectSettings, executor: Executor
    ) -> None:
        self.data, self.names = dataset_of(cohort)
        self.data.require_subjects(LEAST_PER_CLASS, "select")
        self.settings, self.executor, self.seed = settings, executor, Seed(settings.seed)
        outcome, base = cohort.outcome, base_features(cohort, settings.base)
        procedure = Procedure(
            learner,
            outcome.metric_named(settings.metric),
            Steps(
                tuple(name for name in cohort.brain_measures if name not in base),
                harmonising_for(cohort) if settings.harmonise else None,
            ),
            removes=settings.remove == "auto",
            base=base,
            threshold=settings.threshold or 0.5,
        )
        self.valuation = Valuation.plan(procedure.problem(self.data, self.seed), settings)
        if settings.method:
            procedure = replace(
                procedure, method=self.valuation.method, budget=self.valuation.budget
            )
        self.procedure, self.rows = procedure, np.arange(len(self.data.labels))
        criterion = Criterion(outcome, procedure.metric if settings.metric else None)
        self.outputs = SelectionRecord(cohort, criterion, self.seed / "intervals")
        self.refits = not settings.quick or self.data.seconds_to_fit(learner) <= _MOST_QUICK_FIT
        self.outputs.summary |= {
            "without_refits": not self.refits,
            "remove": settings.remove,
            "base_features": base,
            "valuation_model": self.valuation.problem.learner.name,
        }
        if len(cohort.classes) == 2 or settings.threshold:
            self.outputs.summary["threshold"] = procedure.threshold

    def announce(self, n_runs: int) -> None:
        valuing = self.valuation.seconds * (n_runs if self.settings.method else 1)
        if fits := self._shapley_budget():
            problem = self.procedure.linear_problem(self.data, self.seed)
            valuing += nested.N_OUTER_FOLDS * METHODS["shapley"].seconds(problem, fits)
        rest = duration_of(self.data, self.procedure, n_runs, self.refits, self.settings.quick)
        self.executor.announce(valuing + rest.shared, rest.serial)

    def _shapley_budget(self) -> int | None:
        """Return the linear fits that each fold can afford, or None if they would give noise."""
        problem, n_subjects = (
            self.procedure.linear_problem(self.data, self.seed),
            self.data.n_subjects,
        )
        seconds = _QUICK_SHAPLEY_SECONDS if self.settings.quick else _SHAPLEY_SECONDS
        least, most = (each * n_subjects for each in _SHAPLEY_FITS_PER_SUBJECT)
        affordable = int(seconds * least / METHODS["shapley"].seconds(problem, least))
        return min(affordable, most) if affordable >= least and self.procedure.removes else None

    def _gains(self, folds: list[nested.Fold]) -> Gains:
        return Gains(self.data.scored, nested.fold_numbers(folds), self.outputs.seed)

    def test_on_folds(self) -> list[nested.Fold]:
        data, outputs = self.data, self.outputs
        procedure = replace(self.procedure, shapley_budget=self._shapley_budget())
        masks = data.folds(nested.N_OUTER_FOLDS, self.seed / "folds")
        with self.executor.stage("Testing on outer folds"):
            folds = nested.cross_validate(
                data, masks, procedure, self.seed / "outer", self.executor
            )
        removed = [int(np.sum(~fold.selected.kept)) for fold in folds]
        decided_by = [fold.selected.decided_by for fold in folds]
        predictions, gains = nested.held_out_predictions(folds), self._gains(folds)
        members = nested.held_out(folds, lambda fit, rows: fit.predictors[SELECTED].members(rows))
        candidates = {procedure.learner.name: predictions[SELECTED]} | members
        outputs.add_held_out(self.rows, gains, predictions, candidates, any(removed))
        outputs.add_site_check(data, self.rows, predictions[SELECTED])
        outputs.tables["folds"] = pd.DataFrame(
            {
                "training_subjects": [fold.selected.train.n_subjects for fold in folds],
                "removed": removed,
                "features": [fold.selected.train.features.shape[1] for fold in folds],
                "decided_by": decided_by,
            }
        )
        outputs.summary |= {
            "n_seeds": 1,
            "removed_per_fold": removed,
            "noisy_folds": decided_by.count(BY_RULE)
            if procedure.method and procedure.removes
            else 0,
            "shapley_fits": procedure.shapley_budget,
        }
        if procedure.removes:
            controls = Controls(
                folds,
                predictions,
                procedure,
                outputs.criterion,
                gains,
                self.executor,
                self.settings.quick,
            )
            with self.executor.stage("Comparing with random removal"):
                self._compare_with_chance(controls, any(removed))
        return folds

    def _compare_with_chance(self, controls: Controls, anyone_removed: bool) -> None:
        summary, tables, at_random = self.outputs.summary, self.outputs.tables, None
        if not self.refits:
            tables["removals"] = controls.removals(None)
            return
        with self.executor.part(0, 0.5):
            tables["removal_curve"] = curve = controls.curve(self.seed / "curve")
        if anyone_removed:
            with self.executor.part(0.5, 1):
                at_random = controls.at_random(self.seed / "control")
            tables["random_removals"] = pd.DataFrame({"gain": controls.single_gains(at_random)})
        else:  # the gain is then exactly zero, so take the noise of removing a tenth
            tenth = curve.query("order == 'value' and share_removed == 0.1").iloc[0]
            floor = summary["smallest_detectable_gain"]
            summary["smallest_detectable_gain"] = max(floor, tenth["change"] - tenth["low"])
        tables["removals"] = controls.removals(at_random)

    def check_sample_size(self, folds: list[nested.Fold]) -> None:
        refits = Sufficiency(self.data, folds, self.procedure, self._gains(folds), self.executor)
        with self.executor.stage("Refitting on fewer subjects"):
            self.outputs.tables |= refits.tables(self.seed / "fewer")

    def check_drop_out(self) -> None:
        """Score the linear model on who leaves early. Censoring weights assume that it fails."""
        data, outcome = self.data, self.data.outcome
        if (labels := outcome.leaving(data.labels)) is not None:
            plain = replace(self.procedure, steps=NO_STEPS)
            problem = plain.linear_problem(replace(data, labels=labels), self.seed / "drop-out")
            score = held_out_score(problem, held_out_outputs(problem, self.executor))
            name = outcome.headline.name
            reach = np.sqrt(CV_VARIANCE_FACTOR) * (np.array(score[1:]) - score.estimate)
            self.outputs.summary |= {
                f"drop_out_{name}": score.estimate,
                f"drop_out_{name}_interval": (score.estimate + reach).clip(0, 1).tolist(),
            }

    def measure_site_effects(self, folds: list[nested.Fold]) -> None:
        with self.executor.stage("Measuring site effects"):
            self.outputs.summary["harmonising"], self.outputs.tables["harmonising"] = site_effects(
                self.data, folds, self.procedure.steps, self.seed / "site effects", self.executor
            )

    def test_on_sites(self, left_out: SitesLeftOut) -> None:
        with self.executor.stage("Testing on sites left out"):
            folds = nested.cross_validate(
                self.data, left_out.masks, self.procedure, self.seed / "sites", self.executor
            )
        predictions, outputs = nested.held_out_predictions(folds), self.outputs
        gains = self._gains(folds)
        outputs.extend(left_out.scores(predictions, gains, outputs.criterion))
        outputs.summary["within_new_sites"] = left_out.score_within(
            predictions[SELECTED], gains, self.data.outcome
        )

    def select_among_all(self) -> tuple[Selected, SubjectValues]:
        outputs, executor, valuation = self.outputs, self.executor, self.valuation
        with executor.stage("Selecting among all subjects"):
            final = self.procedure.fit(self.data, self.seed, executor)
        if final.values:
            values = valuation.labelled(final.values, self.names)
        else:
            values = valuation.run(self.names, executor)
        rule = rule_for(self.procedure.learner, final.train)
        judgement = final.judgement or rule(self.seed / BY_RULE, executor)
        outputs.add_decision(final.train, self.rows, values, final.kept, judgement.agreement)
        if final.train.harmoniser:
            parts = [outputs.cohort.keys(), final.train.features]
            outputs.tables["harmonised_measurements"] = pd.concat(parts, axis=1)
        n_resamples = 0
        if self.procedure.removes and self.refits:
            with executor.stage("Resampling the decision"):
                most, seed = 10 if self.settings.quick else 40, self.seed / "resamples"
                rates, n_resamples = removal_rates(rule, final.train, most, seed, executor)
            outputs.tables["subjects"]["removal_rate"] = rates
        outputs.summary |= {
            "decided_by": final.decided_by,
            "too_large_for_shapley": valuation.fell_back,
            "n_resamples": n_resamples,
        }
        if (steps := self.procedure.own_steps).filters:
            outputs.tables["importance"] = steps.importances(self.data, self.seed / "features")
        if (table := ratios(final.predictors[SELECTED], final.train)) is not None:
            outputs.tables["ratios"] = table
        return final, values

    def _with_replicates(self, fit: Selected, most: int, seed: Seed) -> Predictor:
        learner, count = self.procedure.learner, LEAST_REPLICATES if self.settings.quick else most
        return with_replicates(
            fit.predictors[SELECTED], fit.train, fit.kept, learner, count, seed, self.executor
        )

    def add_risk_limits(self, folds: list[nested.Fold], final: Selected) -> Predictor:
        """Give each held-out risk its limits. Return the final model, able to give its own."""
        if not self.refits:
            return final.predictors[SELECTED]
        executor, seed, tables = self.executor, self.seed / "replicates", self.outputs.tables
        with executor.stage("Refitting on resampled subjects"):
            with executor.part(0, 0.7):
                parts = [
                    self._with_replicates(
                        fold.selected, _REPLICATES_PER_FOLD, seed / "outer" / number
                    ).limit_columns(fold.test.features, self.data.classes)
                    for number, fold in executor.steps(folds)
                ]
            tables["predictions"] = tables["predictions"].assign(
                **{name: nested.pooled(folds, [part[name] for part in parts]) for name in parts[0]}
            )
            with executor.part(0.7, 1):
                return self._with_replicates(final, MOST_REPLICATES, seed)

    def explain(self, folds: list[nested.Fold], final: Selected, values: Floats) -> None:
        executor, outputs = self.executor, self.outputs
        explanations = Explanations(
            self.settings.explainer == "kernel", self.seed / "explain", executor
        )
        with executor.stage("Explaining"):
            with executor.part(0, 0.75):
                name = self.procedure.learner.name
                held_out = explain_folds(folds, self.data, name, explanations, executor)
            with executor.part(0.75, 0.85):
                seed, keys = self.seed / "explain" / "times", outputs.cohort.keys()
                outputs.tables |= explain_over_time(folds, self.data, keys, seed, executor)
            with executor.part(0.85, 1):
                explanations.add_value_drivers(
                    self.valuation.problem.learner.name, final.train, values
                )
        outputs.add_shap(held_out, self.rows)
        outputs.tables |= explanations.tables()
        outputs.summary["panel_units"] = explanations.units


def run(
    cohort: Cohort,
    external: Cohort | None,
    learner: Learner,
    settings: SelectSettings,
    executor: Executor,
) -> tuple[SelectionRecord, Predictor]:
    study = NestedStudy(cohort, learner, settings, executor)
    left_out = SitesLeftOut.of(study.data) if settings.site else None
    study.announce(1 + nested.N_OUTER_FOLDS + (len(left_out.masks) if left_out else 0))
    folds = study.test_on_folds()
    study.check_sample_size(folds)
    study.check_drop_out()
    if settings.harmonise:
        study.measure_site_effects(folds)
    if left_out:
        study.test_on_sites(left_out)
    final, values = study.select_among_all()
    if external:
        study.outputs.add_external(external, final.predictors)
    study.explain(folds, final, values.values)
    return study.outputs, study.add_risk_limits(folds, final)
