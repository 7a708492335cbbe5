"""The second paper over time: how explanations change, and whether they foretell conversion."""

from functools import partial

import pandas as pd

from cohortlens.markers.change import REVERTED
from cohortlens.report.document import (
    INTERVAL,
    Grid,
    Part,
    Plot,
    Section,
    capital,
    decimals,
    number,
    people,
    series,
    with_limits,
)
from cohortlens.report.figures import markers
from cohortlens.report.tables import limits, tests_cells
from cohortlens.report.titles import Titles, titles_of
from cohortlens.report.words import BOXES, SMALL_GROUPS, protocol_of, skipped
from cohortlens.results import MarkersResults


def _trackers(changes: pd.DataFrame, title: Titles) -> list[str]:
    found = []
    for course, rows in changes.query("converts").groupby("course", sort=False):
        rising = rows[(rows["p_adjusted"] < 0.05) & (rows["change"] > 0)].sort_values(
            "change", ascending=False
        )
        if rising.empty:
            found.append(f"No score's SHAP value detectably tracks the change from {course}.")
            continue
        top = rising.iloc[0]
        size = with_limits(
            top[["change", "low", "high"]], decimals(top["change"], 2), sign=True, lead=INTERVAL
        )
        found.append(
            f"The change from {course} is tracked by {series(map(title, rising['feature']), 5)}; "
            f"the SHAP value of {title(top['feature'])} rises by {size}."
        )
    return found


def _forecast_finding(table: pd.DataFrame) -> str:
    gain = table[["gain", "low", "high"]].to_numpy()[-1]
    effect = (
        "improves" if gain[1] > 0 else "worsens" if gain[2] < 0 else "does not detectably improve"
    )
    return (
        f"Adding SHAP vectors and their early change to the raw scores and probabilities {effect} "
        f"the forecast of later conversion: the AUC moves from {number(table['auc'].iloc[0])} by "
        f"{with_limits(gain, 3, sign=True, lead=INTERVAL)}."
    )


def findings(results: MarkersResults) -> list[str]:
    changes, forecast = results.tables.score_changes, results.tables.forecast
    found = [] if changes is None else _trackers(changes, titles_of(results))
    if forecast is not None and results.cohort.classes_ordered:
        found.append(_forecast_finding(forecast))
    return found


def _course_parts(results: MarkersResults, courses: pd.DataFrame) -> list[Part]:
    tables, title, protocol = results.tables, titles_of(results), protocol_of(results)
    if not results.cohort.classes_ordered:  # nobody can be said to go back
        courses = courses[courses["course"] != REVERTED]
    if courses.empty:
        return [SMALL_GROUPS]
    names = [f"{capital(str(row.course))} ({row.subjects:,})" for row in courses.itertuples()]
    untested = series(
        name for name, tested in zip(names, courses["tested"], strict=True) if not tested
    )
    caption = (
        f"{BOXES} Larger means that the model's reasons changed more. Brackets count subjects "
        f"with three visits or more. {SMALL_GROUPS}"
    )
    parts: list[Part] = [
        Plot(
            "course_distance",
            "Distance from the first visit to the last",
            caption,
            partial(markers.boxes, courses, names, "Cosine distance between SHAP vectors"),
        )
    ]
    if untested:
        why = "being small or having reverted" if results.cohort.classes_ordered else "being small"
        parts.append(f"Listed but not tested, {why}: {untested}.")
    if tables.course_tests is not None:
        adjusted = [title(name).lower() for name in results.summary.covariates]
        if protocol.adjusts_for_elapsed_time:
            adjusted.append("elapsed time")
        caption = (
            f"ANCOVA adjusted for {series(adjusted) or 'nothing'}, with Holm's correction among "
            "the pairs."
        )
        parts.append(
            Grid("Tests between courses", caption, tests_cells(tables.course_tests), "course_tests")
        )
    if (changes := tables.score_changes) is not None:
        toward = (
            "the predicted class"
            if protocol.predicted_class_only
            else "the class in which the subjects end"
        )
        correction = (
            "corrected over all scores and courses"
            if protocol.corrects_sign_flips
            else "uncorrected"
        )
        caption = (
            "Mean SHAP values toward "
            f"{toward}, on "
            "one scale; the black ring is zero. A star marks p < 0.05 in 1,000 paired sign flips, "
            f"{correction}."
        )
        parts.append(
            Plot(
                "radar",
                "Scores at the first and last visit",
                caption,
                partial(markers.radars, changes.assign(feature=changes["feature"].map(title))),
            )
        )
    return parts


def section(results: MarkersResults) -> Section:
    courses, table, about = (
        results.tables.courses,
        results.tables.forecast,
        results.summary.forecast,
    )
    parts = [] if courses is None else _course_parts(results, courses)
    if about and not results.cohort.classes_ordered:
        parts.append("Conversion is not forecast, since the classes have no order. See --classes.")
    elif about and table is not None:
        unit = "months" if results.cohort.time_in_months else "units of time"
        parts.append(
            f"The forecast takes the {about.subjects:,} subjects who had two visits and no "
            f"change of class by a landmark at {about.landmark:g} {unit}. Of these, "
            f"{about.converted:,} moved to a worse class within the next {about.horizon:g} "
            f"{unit}; weights stand in for {people(about.censored)} more who left earlier."
            + (
                f" It counts {people(about.deaths)} who died first as non-converters."
                if about.deaths
                else ""
            )
        )
        cells = pd.DataFrame(
            {
                "Predictors": list(map(capital, table["model"])),
                "AUC": [
                    with_limits(row) for row in table[["auc", "auc_low", "auc_high"]].to_numpy()
                ],
                "Against scores and probabilities": ["", *limits(table, "gain", 3, sign=True)[1:]],
            }
        )
        parts.append(
            Grid(
                "Forecast of later conversion",
                "Held out, with the forests refitted in each outer fold, and 95% intervals. "
                "Every model also knows the current class.",
                cells,
                "forecast",
            )
        )
    return Section(
        "Over time",
        [
            *parts,
            *skipped(
                results, "Change over time", "Tests between courses", "Forecast of conversion"
            ),
        ],
    )
