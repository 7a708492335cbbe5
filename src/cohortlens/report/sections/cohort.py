"""Who was analysed."""

from functools import partial

import pandas as pd

from cohortlens.report import tables
from cohortlens.report.document import (
    Answer,
    Bullets,
    Grid,
    Part,
    Plot,
    Section,
    capital,
    counted,
    people,
    sentences,
)
from cohortlens.report.figures.cohort import flow_chart
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.titles import Titles, titles_of
from cohortlens.results import Described, Results
from cohortlens.results.summaries import CohortSummary
from cohortlens.stats.characteristics import CLUSTERED
from cohortlens.stats.privacy import too_few

_CELLS = "Mean \u00b1 SD, median [quartiles] where skewed, or n (%) of those with a value."


def description(summary: CohortSummary) -> str:
    """Return words such as "719 subjects (400 sMCI and 319 pMCI)"."""
    if too_few(summary.n_subjects):
        return people(summary.n_subjects, "subject")
    rows = f" with {counted(summary.n_rows, 'row')}" if summary.n_rows != summary.n_subjects else ""
    return f"{counted(summary.n_subjects, 'subject')}{rows}{presenter_of(summary).composition()}"


def changes(described: Described) -> list[Part]:
    name, table = f"{described.prefix}changes", described.cohort_tables.changes
    if table is None or table.empty:
        return []
    if (cells := tables.changes_cells(table, details=False)).empty:
        return []
    scope = "Only columns that the study uses, or left out, are listed. " if "used" in table else ""
    caption = (
        f"{scope}Cells are counted before any exclusion. Every change, with its details, is in "
        f"tables/{name}.csv."
    )
    return [Grid("Changes made in reading", caption, cells, collapsed=True)]


def _deaths(summary: CohortSummary) -> list[Part]:
    if not summary.deaths:
        return []
    died = capital(people(summary.deaths, "subject"))
    return [f"{died} died without converting, and count as non-converters."]


def _inclusion(described: Described, title: Titles) -> list[Part]:
    if (table := described.cohort_tables.inclusion) is None or table.empty:
        return []
    caption = (
        f"{_CELLS} Each subject counts once, the excluded at their first visit. Those excluded for "
        "any reason are pooled, so some differences follow from who is eligible."
    )
    n_excluded, name = len(described.cohort_tables.exclusions), f"{described.prefix}inclusion"
    cells = tables.inclusion_cells(table, described.cohort, n_excluded, title)
    return [Grid("The included and the excluded", caption, cells, name, collapsed=True)]


def _about_tests(summary: CohortSummary, tests: pd.Series) -> str:
    if tests.eq(CLUSTERED).any():
        return (
            "The p-values use the same rows, in score tests of ranks or categories with "
            f"{'families' if summary.n_families else 'subjects'} as the unit."
        )
    usual = (
        "Tests are Mann-Whitney U or Kruskal-Wallis for measurements and chi-squared for categories"
    )
    if summary.n_rows > summary.n_subjects:  # as in older runs
        return f"{usual}. Unlike the other cells, they take only each subject's first row."
    return f"{usual}."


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
            "Shares are of the class's eligible visits. Where they differ, complete cases are a "
            f"biased sample. Up to {tables.MOST_LOSSES_SHOWN} features are shown, the most often "
            "missing first."
        )
        parts.append(
            Grid(
                "Missing features",
                caption,
                tables.losses_cells(stored.losses, summary.classes, title),
                "losses",
            )
        )
    described_here = set(stored.characteristics["variable"])
    n_absent = sum(name not in described_here for name in stored.features["feature"])
    caption = sentences(
        _CELLS,
        _about_tests(summary, stored.characteristics["test"]),
        "Where no unit is named, it is the data's own.",
        f"The table leaves out {counted(n_absent, 'feature')}." if n_absent and not prefix else "",
        "Levels that fewer than five people hold are left out. Cells of fewer than five are "
        "withheld, with the cells and p-values that would give them back.",
    )
    cells = tables.characteristics_cells(stored.characteristics, summary, title)
    parts += [
        Grid(presenter_of(summary).table_title(), caption, cells, f"{prefix}characteristics"),
        *_inclusion(described, title),
        *changes(described),
    ]
    return [*parts, Bullets(summary.notes)] if summary.notes else parts


def answer(results: Results) -> Answer:
    summary = results.cohort
    return Answer(
        "Who was studied?",
        f"{capital(description(summary))}, with {counted(summary.n_features, 'feature')}. "
        f"{presenter_of(summary).aim()}",
        presenter_of(summary).cohort_terms(),
    )


def section(results: Results) -> Section:
    summary = results.cohort
    opening = (
        f"The analysis covers {description(summary)} and {counted(summary.n_features, 'feature')}."
    )
    if results.kind in ("select", "validate"):
        opening += f" {presenter_of(summary).definition()}"
    elif summary.outcome_name:
        opening += f" {presenter_of(summary).in_brief()}"
    return Section("Cohort", [opening, *cohort_parts(results, titles_of(results))])
