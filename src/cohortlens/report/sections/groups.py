"""Visits grouped by recorded and predicted class."""

from functools import partial

import pandas as pd

from cohortlens.report.document import (
    INTERVAL,
    Grid,
    Part,
    Plot,
    Section,
    capital,
    series,
    with_limits,
)
from cohortlens.report.figures import explanations, markers
from cohortlens.report.tables import tests_cells
from cohortlens.report.titles import titles_of
from cohortlens.report.words import BOXES, SMALL_GROUPS, protocol_of, skipped
from cohortlens.results import MarkersResults

_MOST_FEATURES_SHOWN = 14


def _tests(results: MarkersResults, measure: str, what: str) -> list[Part]:
    tests = results.tables.group_tests
    if tests is None or (tests := tests[tests["measure"] == measure]).empty:
        return []
    caption = (
        "True classes are compared within one predicted class, with subjects as the unit and "
        "Holm's correction. Other contrasts differ by definition, and are descriptive."
    )
    if protocol_of(results).visits_as_independent:
        caption = (
            "The paper's ANOVA and Tukey tests. These p-values are invalid: they count "
            f"{'visits' if measure == 'probability' else 'pairs of visits'} as independent."
        )
    return [Grid(f"Tests of the {what}", caption, tests_cells(tests), "group_tests")]


def _with_counts(groups: pd.DataFrame, column: str) -> list[str]:
    return [
        name if pd.isna(count) else f"{name} ({count:,.0f})"
        for name, count in zip(groups["group"], groups[column], strict=True)
    ]


def section(results: MarkersResults) -> Section:
    tables = results.tables
    if (groups := tables.groups).empty:
        return Section("Across groups", [SMALL_GROUPS, *_modalities(results)])
    tiny = groups[(groups["measure"] == "probability") & ~groups["tested"]]
    parts: list[Part] = [
        "A group is named by its recorded class, then the class that it was predicted as. "
        + SMALL_GROUPS
    ]
    if len(tiny):
        parts.append(
            "Too small to test: "
            f"{series(_with_counts(tiny, 'subjects'), 25)}. Brackets count subjects."
        )
    for measure, what, axis, caption in (
        (
            "probability",
            "probability score",
            "Probability of the predicted class",
            "Higher means a surer model.",
        ),
        (
            "distance",
            "distance within groups",
            "Cosine distance between visits of different subjects",
            "Lower means more alike explanations. Triangles give the same distance for "
            "standardised raw scores.",
        ),
    ):
        rows = groups[(groups["measure"] == measure) & (groups["tested"] | ~groups["tested"].any())]
        names = _with_counts(rows, "visits")
        parts += [
            Plot(
                f"group_{measure}",
                capital(what),
                f"{BOXES} {caption} Brackets count visits.",
                partial(markers.boxes, rows, names, axis),
            ),
            *_tests(results, measure, what),
        ]
    means = tables.group_shap.pivot_table("mean_shap", "feature", "group", sort=False)
    means = 100 * means.loc[means.abs().mean(axis=1).nlargest(_MOST_FEATURES_SHOWN).index].rename(
        index=titles_of(results)
    )
    draw = partial(
        explanations.heat_map,
        means,
        "Mean SHAP (percentage points)",
        max(means.abs().max().max(), 1e-9),
        1,
    )
    parts.append(
        Plot(
            "group_shap",
            "Mean SHAP value per group",
            "Each feature's mean push toward the group's predicted class. Similar columns mean "
            "similar reasons.",
            draw,
        )
    )
    return Section(
        "Across groups", [*parts, *skipped(results, "Tests between groups"), *_modalities(results)]
    )


def _modalities(results: MarkersResults) -> list[Part]:
    if results.tables.modalities is None:
        return []
    table, title = results.tables.modalities, titles_of(results)
    overall = with_limits(table[["correlation", "low", "high"]].to_numpy()[0], lead=INTERVAL)
    matrix = table.pivot_table("correlation", "volume", "score", sort=False).rename(
        index=title, columns=title
    )
    caption = (
        f"Spearman correlations of SHAP values toward {results.cohort.classes[-1]}, over each "
        f"subject's first visit. The two totals correlate at {overall}."
    )
    return [
        Plot(
            "modalities",
            "Cognitive against imaging explanations",
            caption,
            partial(explanations.heat_map, matrix, "Correlation", 1),
        )
    ]
