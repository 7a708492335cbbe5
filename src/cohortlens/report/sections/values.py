"""Subjects' values, and how precise they are."""

from functools import partial

from cohortlens.report.document import Part, Plot, Section, capital, percent
from cohortlens.report.figures import explanations, values
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.sections.audit import review_list
from cohortlens.report.titles import titles_of
from cohortlens.report.words import (
    in_file_names,
    method_title,
    model_name,
    tests_removal,
    value_meaning,
    whose_values,
)
from cohortlens.results import SelectResults, ValueResults
from cohortlens.results.summaries import ValueSummary
from cohortlens.results.tables import SelectTables
from cohortlens.stats.privacy import shared_range

_MOST_CLASSES_SHOWN = 6


def precision(summary: ValueSummary) -> str:
    """Say what ended the computation, and how much noise is left."""
    valuation = summary.valuation
    name = capital(method_title(valuation.method))
    fits = f"{valuation.evaluations:,} model fits"
    if valuation.stopped_by == "exact":
        if valuation.noise_share > 0:
            return (
                f"{name} values take one fit per subject, and the model's own randomness is "
                f"{percent(valuation.noise_share)} of their variance."
            )
        return (
            "Random values carry no information."
            if name == "Random"
            else f"{name} values involve no sampling error."
        )
    ending = {
        "precision": "reached the target precision after",
        "cap": "stopped at the cap, short of the target precision, after",
        "budget": "used their budget of",
    }
    sentences = [
        f"{name} values {ending[valuation.stopped_by]} {fits}; sampling noise is "
        f"{percent(valuation.noise_share)} of their variance."
    ]
    if valuation.noise_share > 0.5:
        sentences.append("Too noisy to rank single subjects: give a larger budget.")
    if summary.too_large_for_shapley:
        sentences.append(
            "The table is too large for precise Shapley values, so out-of-bag values stand in."
        )
    return " ".join(sentences)


def section(results: ValueResults | SelectResults) -> Section:
    summary, tables = results.summary, results.tables
    presenter = presenter_of(results.cohort)
    strata, shown = presenter.subject_groups(tables.subjects)
    stratum = presenter.wording.stratum
    parts: list[Part] = [
        f"A value is {value_meaning(results)}. {whose_values(results)} {precision(summary)}"
    ]
    if shown and (limits := shared_range(tables.values["value"], tables.values["subject"])):
        draw = partial(
            values.value_distribution,
            tables.values,
            strata,
            shown,
            f"{capital(method_title(summary.valuation.method))} value",
            limits,
        )
        caption = (
            f"Left: a dot for each subject, by {stratum}. Right: values in order, with the 95% "
            "sampling error of the computation as a band. Higher is more useful. Both stop at the "
            "fifth lowest and the fifth highest value."
        )
        parts.append(Plot("values", "Subjects' values", caption, draw))
    for base, points in (
        tables.value_drivers.groupby("panel", sort=False)
        if isinstance(tables, SelectTables)
        else ()
    ):
        if (points := points[points["class"].isin(shown)]).empty:
            continue
        points = points.assign(feature=points["feature"].map(titles_of(results)))
        by_class = dict(list(points.groupby("class", sort=False))[:_MOST_CLASSES_SHOWN])
        caption = (
            f"Within each {stratum}, a forest predicts the values from the features. Each dot is "
            "a subject; dots to the right mark feature values that go with being useful."
        )
        parts.append(
            Plot(
                f"value_drivers_{in_file_names(str(base))}",
                f"What makes a subject valuable to the {model_name(str(base))}",
                caption,
                partial(explanations.summaries, by_class, "Effect on the value"),
            )
        )
    if isinstance(results, SelectResults) and not tests_removal(results):
        parts.append(review_list(results))
    return Section("Values", parts)
