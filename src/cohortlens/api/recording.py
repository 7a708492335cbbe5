"""Record this version's constants and descriptions with a run, for its methods section."""

from cohortlens.explaining.attribution import KERNEL_BACKGROUND, KERNEL_SAMPLES
from cohortlens.learners.base import Learner
from cohortlens.learners.predictor import MOST_BACKGROUND
from cohortlens.learners.registry import MODELS
from cohortlens.learners.site_check import MUCH
from cohortlens.outcomes import Outcome
from cohortlens.results import MarkersResults, PaperResults, Results, SelectResults, ValueResults
from cohortlens.results.methods import Methods
from cohortlens.stats.intervals import N_RESAMPLES
from cohortlens.valuation.methods import METHODS


def _of_values(
    results: ValueResults | SelectResults, learner: Learner, outcome: Outcome
) -> dict[str, object]:
    valuation, built_in = results.summary.valuation, MODELS[outcome.task].get(learner.name)
    method = METHODS[valuation.method]
    return {
        "model": built_in.description if built_in else learner.name,
        "valuation": method.worded(
            method.description, outcome.metric_named(valuation.metric).title, type(outcome)
        ),
    }


def _of_selection(results: SelectResults, learner: Learner, outcome: Outcome) -> dict[str, object]:
    from cohortlens.selection.paper import SHAPLEY_RUNS
    from cohortlens.selection.removal_rule import describe_rule

    explaining = {
        "background_rows": MOST_BACKGROUND,
        "kernel_samples": KERNEL_SAMPLES,
        "kernel_background_rows": KERNEL_BACKGROUND,
    }
    if isinstance(results, PaperResults):
        return {**explaining, "tmc_runs": SHAPLEY_RUNS["tmc"]}
    return {
        **explaining,
        "removal_rule": describe_rule(learner, outcome),
        "calibrates_itself": learner.is_calibrated,
        "curve_resamples": N_RESAMPLES,
    }


def _of_markers() -> dict[str, object]:
    from cohortlens.markers import classification, ensemble, forecast, forests, reference, subgroups
    from cohortlens.stats.contrasts import N_PERMUTATIONS

    return {
        "folds": ensemble.N_FOLDS,
        "tree_counts": forests.TREE_COUNTS,
        "tuning_folds": forests.N_TUNING_FOLDS,
        "systematic_share": classification.SYSTEMATIC,
        "most_clusters": subgroups.MOST_K,
        "references": reference.N_REFERENCES,
        "sign_flips": N_PERMUTATIONS,
        "forecast_folds": forecast.N_OUTER_FOLDS,
    }


def methods_of(results: Results, learner: Learner | None, outcome: Outcome) -> Methods:
    found: dict[str, object] = {"resamples": N_RESAMPLES, "site_loss_percent": 100 * MUCH}
    if learner and isinstance(results, ValueResults | SelectResults):
        found |= _of_values(results, learner, outcome)
    if learner and isinstance(results, SelectResults):
        found |= _of_selection(results, learner, outcome)
    if isinstance(results, MarkersResults):
        found |= _of_markers()
    return Methods.model_validate(found)
