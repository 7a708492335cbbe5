"""Visits grouped by recorded and predicted class."""

from functools import partial

import pandas as pd

from cohortlens.report.document import Grid, Part, Plot, Section, capital, series, with_limits
from cohortlens.report.figures import explanations, markers
from cohortlens.report.tables import tests_cells
from cohortlens.report.words import BOXES, INTERVAL, skipped
from cohortlens.results import Results
from cohortlens.vocabulary import title

_MOST_FEATURES_SHOWN = 14


def _tests(results: Results, measure: str, what: str) -> list[Part]:
    tests = results.tables.get("group_tests", pd.DataFrame({"measure": []}))
    if (tests := tests[tests["measure"] == measure]).empty:
        return []
    caption = (
        "True classes are compared within one predicted class, with subjects as the unit and "
        "Holm's correction. Other contrasts differ by definition, and are descriptive."
    )
    if results.settings.protocol == "paper":
        caption = (
            "The paper's ANOVA and Tukey tests. These p-values are invalid: they count "
            f"{'visits' if measure == 'probability' else 'pairs of visits'} as independent."
        )
    return [Grid(f"Tests of the {what}", caption, tests_cells(tests), "group_tests")]


def section(results: Results) -> Section:
    tables = results.tables
    groups = tables["groups"]
    tiny = groups[(groups["measure"] == "probability") & ~groups["tested"]]
    parts: list[Part] = [
        "A group is named by its recorded class, then the class that it was predicted as."
    ]
    if len(tiny):
        parts.append(
            "Too small to test: "
            f"{series((f'{row.group} ({row.subjects})' for row in tiny.itertuples()), 25)}. The "
            "numbers count subjects."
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
        names = [f"{row.group} ({row.visits:,})" for row in rows.itertuples()]
        parts += [
            Plot(
                f"group_{measure}",
                capital(what),
                f"{BOXES} {caption} Brackets count visits.",
                partial(markers.boxes, rows, names, axis),
            ),
            *_tests(results, measure, what),
        ]
    means = tables["group_shap"].pivot_table("mean_shap", "feature", "group", sort=False)
    means = 100 * means.loc[means.abs().mean(axis=1).nlargest(_MOST_FEATURES_SHOWN).index].rename(
        index=title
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


def _modalities(results: Results) -> list[Part]:
    if "modalities" not in results.tables:
        return []
    table = results.tables["modalities"]
    overall = with_limits(table[["correlation", "low", "high"]].to_numpy()[0], lead=INTERVAL)
    matrix = table.pivot_table("correlation", "volume", "score", sort=False).rename(
        index=title, columns=title
    )
    caption = (
        f"Spearman correlations of SHAP values toward {results.summary['classes'][-1]}, over each "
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
