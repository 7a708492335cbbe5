"""Who was analysed."""

from functools import partial

from cohortlens.report import tables
from cohortlens.report.document import (
    Bullets,
    Grid,
    Part,
    Plot,
    Section,
    capital,
    counted,
    number,
    people,
    series,
    with_limits,
)
from cohortlens.report.figures.cohort import flow_chart
from cohortlens.report.titles import Titles, titles_of
from cohortlens.results import Described, Results
from cohortlens.results.summaries import CohortSummary
from cohortlens.stats.privacy import too_few


def description(summary: CohortSummary) -> str:
    """Return words such as "719 subjects (400 sMCI and 319 pMCI)"."""
    if too_few(summary.n_subjects):
        return people(summary.n_subjects, "subject")
    rows = f" with {counted(summary.n_rows, 'row')}" if summary.n_rows != summary.n_subjects else ""
    classes = series(
        f"a withheld number of class {name}" if count is None else f"{count:,} of class {name}"
        for name, count in zip(summary.classes, summary.class_rows, strict=True)
    )
    return f"{counted(summary.n_subjects, 'subject')}{rows} ({classes})"


def outcome(summary: CohortSummary) -> str:
    """Say what is predicted, and over what time."""
    if summary.conversion is None:
        positive = (
            f"The positive class is {summary.classes[-1]}. " if len(summary.classes) == 2 else ""
        )
        return (
            f"{positive}Risks are those of the label as recorded; no horizon was set, so they "
            "cover no fixed time."
        )
    start, end = summary.conversion
    words = f"The positive class, {summary.classes[-1]}, is conversion from {start} to {end}"
    if summary.horizon:
        risk = (
            f" The {'Aalen-Johansen' if summary.deaths else 'Kaplan-Meier'} risk is "
            f"{with_limits(summary.kaplan_meier_risk, 1, 100, unit='%', lead='95% interval ')}."
            if summary.kaplan_meier_risk
            else ""
        )
        return (
            f"{words} within {summary.horizon:g} months. Fits, metrics and calibration are "
            f"weighted for those who left earlier.{risk}"
        )
    span = ""
    if summary.follow_up_limits and summary.time_in_months:
        span = " (from {} to {} months, leaving out the four shortest and longest)".format(
            *(number(months, 0) for months in summary.follow_up_limits)
        )
    return (
        f"{words} at any time in follow-up{span}, so the risks cover no fixed time, and a stable "
        "subject may be a late converter."
    )


def changes(described: Described) -> list[Part]:
    name, table = f"{described.prefix}changes", described.cohort_tables.changes
    if table is None or table.empty:
        return []
    caption = f"Cells by column and kind of change. The details are in tables/{name}.csv."
    cells = tables.changes_cells(table, details=False)
    return [Grid("Changes made in reading", caption, cells, collapsed=True)]


def _deaths(summary: CohortSummary) -> list[Part]:
    if not summary.deaths:
        return []
    died = capital(people(summary.deaths, "subject"))
    return [f"{died} died without converting, and count as non-converters."]


def cohort_parts(described: Described, title: Titles) -> list[Part]:
    summary, stored, prefix = described.cohort, described.cohort_tables, described.prefix
    flow, parts = stored.flow, _deaths(summary)
    if too_few(summary.n_subjects) or stored.characteristics is None:
        return []
    if len(flow) > 1:
        caption = (
            "Read downwards: boxes hold who remains, and each arrow to the right gives a reason "
            "for exclusion. Each subject's reason is in the table of exclusions."
        )
        parts.append(Plot(f"{prefix}flow", "Who is included", caption, partial(flow_chart, flow)))
    if stored.losses is not None and stored.losses["missing"].any():
        caption = (
            "Visits lost to each missing feature. Unequal shares mean that complete cases are a "
            "biased sample."
        )
        parts.append(
            Grid(
                "Loss to missing features",
                caption,
                tables.losses_cells(stored.losses, summary.classes, title),
                "losses",
            )
        )
    caption = (
        "Mean \u00b1 SD, or share. Tests are Mann-Whitney U or Kruskal-Wallis for measurements "
        "and chi-squared for categories, on one row per subject. Levels that fewer than five "
        "people hold are left out. Cells of fewer than five are withheld, with the cells and "
        "p-values that would give them back."
    )
    cells = tables.characteristics_cells(
        stored.characteristics, summary.classes, summary.class_rows, title, summary.n_rows
    )
    parts += [
        Grid("Characteristics", caption, cells, f"{prefix}characteristics"),
        *changes(described),
    ]
    return [*parts, Bullets(summary.notes)] if summary.notes else parts


def section(results: Results) -> Section:
    summary = results.cohort
    opening = (
        f"The analysis covers {description(summary)} and {counted(summary.n_features, 'feature')}."
    )
    return Section(
        "Cohort",
        [
            opening + (f" {outcome(summary)}" if results.kind == "select" else ""),
            *cohort_parts(results, titles_of(results)),
        ],
    )
