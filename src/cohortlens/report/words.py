"""Words that several sections share."""

from collections.abc import Iterable

from cohortlens.learners.registry import MODELS
from cohortlens.markers.gaps import enough
from cohortlens.markers.protocols import PROTOCOLS, Protocol
from cohortlens.outcomes import OUTCOMES
from cohortlens.report.document import (
    INTERVAL,
    POINTS,
    capital,
    decimals,
    number,
    significant,
    with_limits,
)
from cohortlens.report.outcomes import presenter_of
from cohortlens.results import (
    MarkersResults,
    NestedResults,
    PredictResults,
    Results,
    SelectResults,
    ValueResults,
)
from cohortlens.results.summaries import CohortSummary, NestedSummary, PredictSummary, SelectSummary
from cohortlens.stats.metrics import Metric
from cohortlens.valuation.methods import METHODS

BOXES = "Boxes span the middle half and lines the middle 90%, if five people reach each end."
ROWS_AS_PEOPLE = "no --id was given, so each row was taken for a different person"
SMALL_GROUPS = "Groups of fewer than five people are left out, with any that would give them back."


def _metric(name: str) -> Metric:
    return next(kind.metrics[name] for kind in OUTCOMES.values() if name in kind.metrics)


def metric_title(name: str) -> str:
    return _metric(name).title


def skipped(results: MarkersResults, *names: str) -> list[str]:
    return [
        f"{name}: skipped, since {why}."
        for name, why in results.summary.skipped.items()
        if name in names
    ]


def assumption(summary: CohortSummary) -> str:
    """Return what ends a sentence that gives a held-out score."""
    return f"; {ROWS_AS_PEOPLE}" if summary.rows_as_subjects else ""


def protocol_of(results: MarkersResults) -> Protocol:
    return PROTOCOLS[results.settings.protocol]


def model_name(name: str) -> str:
    return next((models[name].title for models in MODELS.values() if name in models), name)


def in_file_names(model: str) -> str:
    """A user's own class may be called anything, so its name stays out of paths."""
    return model if any(model in models for models in MODELS.values()) else "model"


def method_title(name: str) -> str:
    return METHODS[name].title


def valuation_name(name: str) -> str:
    """Spell out the paper protocol's names, such as "tmc forest"."""
    method, _, base = name.partition(" ")
    return capital(method_title(method)) + (f" ({base})" if base else "")


def _about_values(template: str, results: ValueResults | SelectResults) -> str:
    valuation = results.summary.valuation
    kind = OUTCOMES[results.cohort.outcome]
    return METHODS[valuation.method].worded(template, metric_title(valuation.metric), kind)


def value_meaning(results: ValueResults | SelectResults) -> str:
    return _about_values(METHODS[results.summary.valuation.method].meaning, results)


def value_description(results: ValueResults | SelectResults) -> str:
    return _about_values(METHODS[results.summary.valuation.method].description, results)


def valued_model(results: ValueResults | SelectResults) -> str:
    """Return the model that the subjects' values belong to."""
    summary = results.summary
    if not isinstance(summary, SelectSummary):
        return summary.model
    return summary.valuation_model or summary.decided_by.partition(" ")[2] or summary.model


def whose_values(results: ValueResults | SelectResults) -> str:
    valued, model = valued_model(results), results.summary.model
    other = "" if valued == model else f", not to the {model_name(model)}"
    return f"The values belong to the {model_name(valued)}{other}."


def tests_removal(results: Results) -> bool:
    if isinstance(results, NestedResults):
        return results.summary.remove == "auto"
    return isinstance(results, SelectResults)


def removal_changed(results: SelectResults, cohort: str = "held_out") -> bool:
    """Say whether the model that was scored there differs from the one on everyone."""
    rows = results.tables.comparisons.query("against == 'everyone' and cohort == @cohort")
    return bool(rows["estimate"].ne(0).any())


def whose_shap(results: SelectResults | MarkersResults) -> str:
    """Say which models the SHAP values explain."""
    if isinstance(results, NestedResults):
        return "It shows the outer folds' models on their held-out subjects, not the final model."
    if isinstance(results, SelectResults):
        return "It shows models fitted on the training set, on the subjects of all three sets."
    return "It shows the forests that never saw each subject, averaged."


def threshold_of(results: Results) -> float | None:
    summary = results.summary
    return summary.threshold if isinstance(summary, NestedSummary | PredictSummary) else None


def has_gaps(results: MarkersResults) -> bool:
    return results.tables.by_gaps is not None


def gaps_treated(summary: CohortSummary) -> str:
    return "averaged over" if summary.averages_gaps else "filled with the training median"


def visits_taken(results: MarkersResults) -> str:
    """Runs from before gaps were averaged over took complete cases under either protocol."""
    cohort = results.cohort
    takes_gaps = cohort.averages_gaps and not cohort.complete_cases
    return "at least half of the features" if takes_gaps else "every feature"


def tests_families(results: MarkersResults) -> bool:
    """Runs that did not count who was tested took subjects as the unit even so."""
    return bool(results.cohort.n_families) and "tested_subjects" in results.tables.groups


def enough_to_test(results: MarkersResults) -> str:
    return enough(tests_families(results), has_gaps(results))


def leading(n_shown: int, n_features: int) -> str:
    return (
        f"It shows the leading {n_shown} of {n_features:,} features."
        if n_shown < n_features
        else ""
    )


def class_rule(results: Results) -> str:
    """Say how the predicted class is chosen, if there are classes."""
    if threshold := threshold_of(results):
        predicted = presenter_of(results.cohort).outcome.names[-1]
        return f"The threshold for predicting {predicted} is a risk of {100 * threshold:g}%."
    if not results.cohort.classes or isinstance(results, PredictResults):
        return ""
    if isinstance(results, NestedResults) and results.summary.base_features is not None:
        return "The predicted class is the one with the highest risk."
    return "The predicted class follows the model's own output, before calibration."


def in_points(metric: str) -> bool:
    """Differences are in points, which are hundredths, unless they have the outcome's units."""
    return not _metric(metric).has_units


def gain_heading(metric: str) -> str:
    return f"Gain in {metric_title(metric)}{' (points)' if in_points(metric) else ''}"


def change(triple: Iterable[float], metric: str, lead: str = INTERVAL) -> str:
    """Write a gain. Without a `lead`, as in a table, the heading gives the unit."""
    _, low, high = triple = tuple(triple)
    if in_points(metric):
        return POINTS._replace(unit=" points" if lead else "").with_limits(triple, lead)
    return with_limits(triple, decimals(high - low, 0), sign=True, lead=lead)


def size(gain: float, metric: str) -> str:
    if in_points(metric):
        return f"{number(abs(gain), 1, 100, sign=True).lstrip('+')} points"
    return significant(abs(gain), 0)
