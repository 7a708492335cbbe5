"""Words that several sections share."""

from collections.abc import Iterable

from cohortlens.learners.registry import MODELS
from cohortlens.markers.protocols import PROTOCOLS, Protocol
from cohortlens.outcomes import OUTCOMES
from cohortlens.report.document import INTERVAL, capital, decimals, number, with_limits
from cohortlens.results import MarkersResults, SelectResults, ValueResults
from cohortlens.results.summaries import CohortSummary
from cohortlens.valuation.methods import METHODS

_METRICS = {name: metric for kind in OUTCOMES.values() for name, metric in kind.metrics.items()}
METRICS = {name: metric.title for name, metric in _METRICS.items()}
BOXES = "Boxes span the middle half and lines the middle 90%, if five people reach each end."
SMALL_GROUPS = "Groups of fewer than five people are left out, with any that would give them back."


def skipped(results: MarkersResults, *names: str) -> list[str]:
    return [
        f"{name}: skipped, since {why}."
        for name, why in results.summary.skipped.items()
        if name in names
    ]


def assumption(summary: CohortSummary) -> str:
    """Return what ends a sentence that gives a held-out score."""
    if summary.rows_as_subjects:
        return "; no --id was given, so each row was taken for a different person"
    return ""


def protocol_of(results: MarkersResults) -> Protocol:
    return PROTOCOLS[results.settings.protocol]


def model_name(name: str) -> str:
    return next((models[name].title for models in MODELS.values() if name in models), name)


def model_description(results: ValueResults | SelectResults) -> str:
    name, models = results.summary.model, MODELS[OUTCOMES[results.cohort.outcome].task]
    return models[name].description if name in models else name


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
    return template.format(
        title=method_title(valuation.method),
        metric=METRICS[valuation.metric],
        agreement=OUTCOMES[results.cohort.outcome].agreement_meaning,
    )


def value_meaning(results: ValueResults | SelectResults) -> str:
    return _about_values(METHODS[results.summary.valuation.method].meaning, results)


def value_description(results: ValueResults | SelectResults) -> str:
    return _about_values(METHODS[results.summary.valuation.method].description, results)


def change(triple: Iterable[float], metric: str, lead: str = INTERVAL) -> str:
    """Write a gain: in points for shares of subjects, and plainly otherwise."""
    _, low, high = triple = tuple(triple)
    if _METRICS[metric].winner_only:
        return with_limits(triple, 1, 100, sign=True, unit=" points" if lead else "", lead=lead)
    return with_limits(triple, _digits(metric, high - low), sign=True, lead=lead)


def size(gain: float, metric: str) -> str:
    if _METRICS[metric].winner_only:
        return f"{number(gain, 1, 100)} points"
    return number(gain, _digits(metric, gain))


def _digits(metric: str, size: float) -> int:
    return decimals(size, 0) if _METRICS[metric].has_units else 3
