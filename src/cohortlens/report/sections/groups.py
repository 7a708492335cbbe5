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
    sentences,
    series,
    with_limits,
)
from cohortlens.report.figures import explanations, markers
from cohortlens.report.tables import is_among_pairs, tests_cells
from cohortlens.report.titles import titles_of
from cohortlens.report.words import (
    BOXES,
    SMALL_GROUPS,
    enough_to_test,
    has_gaps,
    leading,
    protocol_of,
    skipped,
    tests_families,
)
from cohortlens.results import MarkersResults

_MOST_FEATURES_SHOWN = 14


def _tests(results: MarkersResults, measure: str, what: str) -> list[Part]:
    tests, groups = results.tables.group_tests, results.tables.groups
    if tests is None or (tests := tests[tests["measure"] == measure]).empty:
        return []
    unit = "subjects"
    caption = sentences(
        "True classes are compared within one predicted class, with "
        f"{'families' if tests_families(results) else 'subjects'} as the unit and Holm's "
        "correction. Other contrasts differ by definition, and are descriptive.",
        "Only visits with the same gaps are set against each other, so the differences and counts "
        "are not quite those of the figure."
        if has_gaps(results)
        else "",
    )
    if protocol_of(results).visits_as_independent:
        unit = "visits"
        caption = (
            "The paper's ANOVA and Tukey tests. These p-values are invalid: they count "
            f"{'visits' if measure == 'probability' else 'pairs of visits'} as independent."
        )
    groups = groups[groups["measure"] == measure].set_index("group")
    cells = tests_cells(tests, groups.get(f"tested_{unit}", groups[unit]), capital(unit))
    return [Grid(f"Tests of the {what}", caption, cells, "group_tests")]


def _with_counts(groups: pd.DataFrame, column: str) -> list[str]:
    return [
        name if pd.isna(count) else f"{name} ({count:,.0f})"
        for name, count in zip(groups["group"], groups[column], strict=True)
    ]


def _untested(results: MarkersResults) -> list[Part]:
    groups, tests = (
        results.tables.groups.query("measure == 'probability'"),
        results.tables.group_tests,
    )
    if tests is None or (left := groups[~is_among_pairs(groups["group"], tests)]).empty:
        return []
    return [
        f"A test needs two groups of {enough_to_test(results)}. Not tested, with their numbers of "
        f"subjects: {series(_with_counts(left, 'subjects'), len(left))}."
    ]


def section(results: MarkersResults) -> Section:
    tables = results.tables
    if (groups := tables.groups).empty:
        return Section("Across groups", [SMALL_GROUPS, *_modalities(results)])
    parts: list[Part] = [
        "A group is named by its recorded class, then the class that it was predicted as. "
        + SMALL_GROUPS,
        *skipped(results, "Tests between groups"),
        *_untested(results),
    ]
    is_large = groups["group"].isin(tables.group_shap["group"])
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
            "standardised raw scores."
            + (" Each pair of visits has the same gaps." if has_gaps(results) else ""),
        ),
    ):
        rows = groups[(groups["measure"] == measure) & is_large & groups["mean"].notna()]
        if rows.empty:
            parts.append(f"The {what} is not shown, since too few subjects have the same gaps.")
            continue
        names = _with_counts(rows, "described_visits" if has_gaps(results) else "visits")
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
            sentences(
                "Each feature's mean push toward the group's predicted class, in the visits that "
                "have it. Similar columns mean similar reasons.",
                leading(len(means), results.cohort.n_features),
            ),
            draw,
        )
    )
    return Section("Across groups", [*parts, *_modalities(results)])


def _modalities(results: MarkersResults) -> list[Part]:
    if results.tables.modalities is None:
        return []
    table, title = results.tables.modalities, titles_of(results)
    if table["correlation"].isna().all():
        return []
    overall = with_limits(table[["correlation", "low", "high"]].to_numpy()[0], lead=INTERVAL)
    among = f" in {table['subjects'].iloc[0]:,} subjects" if "subjects" in table else ""
    matrix = table.pivot_table("correlation", "volume", "score", sort=False).rename(
        index=title, columns=title
    )
    caption = (
        f"Spearman correlations of SHAP values toward {results.cohort.classes[-1]}, over each "
        f"subject's first visit, if it has both. The two totals correlate at {overall}{among}."
    )
    return [
        Plot(
            "modalities",
            "Cognitive against imaging explanations",
            caption,
            partial(explanations.heat_map, matrix, "Correlation", 1),
        )
    ]
