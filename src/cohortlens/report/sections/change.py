"""The second paper over time: how explanations change, and whether they foretell conversion."""

from functools import partial

import pandas as pd

from cohortlens.cohort.roles import DEMOGRAPHICS
from cohortlens.markers.change import LEAST_FOR_SIGN_FLIPS, REVERTED
from cohortlens.report.document import (
    INTERVAL,
    Grid,
    Part,
    Plot,
    Section,
    capital,
    decimals,
    number,
    p_value,
    people,
    sentences,
    series,
    with_limits,
)
from cohortlens.report.figures import markers
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.tables import is_among_pairs, limits, tests_cells
from cohortlens.report.titles import Titles, titles_of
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
from cohortlens.results.summaries import ForecastSummary
from cohortlens.stats.contrasts import ALPHA

_MOST_NAMED = 5
_CHANGES = "Scores whose SHAP value changes"


def _with_sizes(changes: pd.DataFrame, courses: pd.DataFrame) -> pd.DataFrame:
    """Add each course's size, which is every score's in runs that had no gaps."""
    sizes = changes["course"].map(courses.set_index("course")["subjects"])
    return changes.assign(in_course=sizes, subjects=changes.get("subjects", sizes))


def _trackers(changes: pd.DataFrame, title: Titles) -> list[str]:
    found = []
    for course, rows in changes.query("converts").dropna(subset="p").groupby("course", sort=False):
        rising = rows[(rows["p_adjusted"] < ALPHA) & (rows["change"] > 0)].sort_values(
            "change", ascending=False
        )
        size = rows["in_course"].iloc[0]
        if rising.empty:
            found.append(
                f"No score's SHAP value detectably tracks the change from {course}, in "
                f"{size:,} subjects."
            )
            continue
        top = rising.iloc[0]
        rise = with_limits(
            top[["change", "low", "high"]], decimals(top["change"], 2), sign=True, lead=INTERVAL
        )
        names = series(map(title, rising["feature"]), _MOST_NAMED)
        where = f" (see \u201c{_CHANGES}\u201d)" if len(rising) > _MOST_NAMED else ""
        who = f" in the {top['subjects']:,} who have it twice" if top["subjects"] < size else ""
        found.append(
            f"The change from {course} is tracked by {names}{where}. In these {size:,} subjects, "
            f"the SHAP value of {title(top['feature'])} rises most, by {rise}{who}."
        )
    return found


def _forecast_finding(table: pd.DataFrame, about: ForecastSummary) -> str:
    gain = table[["gain", "low", "high"]].to_numpy()[-1]
    effect = (
        "improves" if gain[1] > 0 else "worsens" if gain[2] < 0 else "does not detectably improve"
    )
    return (
        f"Adding SHAP vectors and their early change to the raw scores and probabilities {effect} "
        f"the forecast of later conversion: the AUC moves from {number(table['auc'].iloc[0])} by "
        f"{with_limits(gain, 3, sign=True, lead=INTERVAL)}, in {about.subjects:,} subjects of whom "
        f"{about.converted:,} convert."
    )


def findings(results: MarkersResults) -> list[str]:
    tables, about, found = results.tables, results.summary.forecast, []
    if tables.score_changes is not None and tables.courses is not None:
        found = _trackers(_with_sizes(tables.score_changes, tables.courses), titles_of(results))
    if about and tables.forecast is not None and results.cohort.classes_ordered:
        found.append(_forecast_finding(tables.forecast, about))
    return found


def _in_words(covariates: tuple[str, ...], title: Titles) -> list[str]:
    return [name if name in DEMOGRAPHICS else title(name) for name in covariates]


def _named(courses: pd.DataFrame) -> list[str]:
    return [f"{capital(str(row.course))} ({row.subjects:,})" for row in courses.itertuples()]


def _left_out(courses: pd.DataFrame, is_tested: pd.Series, needs: str) -> list[Part]:
    """Name the courses that a test did not take. Reverters are in none."""
    names = _named(courses[~is_tested & (courses["course"] != REVERTED)])
    return [f"{needs}, which leaves out {series(names, len(names))}."] if names else []


def _distance_parts(results: MarkersResults, courses: pd.DataFrame) -> list[Part]:
    tests, title, protocol = results.tables.course_tests, titles_of(results), protocol_of(results)
    unmatched = results.summary.unmatched_subjects
    caption = sentences(
        f"{BOXES} Larger means that the model's reasons changed more. Brackets count subjects "
        "with three visits or more.",
        "Both visits are explained on the features that they share." if has_gaps(results) else "",
        f"That leaves out {people(unmatched, 'subject')} whose two share less than half."
        if unmatched
        else "",
        "Those who reverted are in no test." if courses["course"].eq(REVERTED).any() else "",
        SMALL_GROUPS,
    )
    draw = partial(markers.boxes, courses, _named(courses), "Cosine distance between SHAP vectors")
    plot = Plot("course_distance", "Distance from the first visit to the last", caption, draw)
    if tests is None:
        return [plot, *skipped(results, "Tests between courses")]
    adjusted = _in_words(results.summary.covariates, title)
    adjusted += ["elapsed time"] if protocol.adjusts_for_elapsed_time else []
    adjusted += ["the pattern of gaps"] if has_gaps(results) else []
    caption = (
        f"ANCOVA adjusted for {series(adjusted, len(adjusted)) or 'nothing'}, with Holm's "
        "correction among the pairs."
    )
    sizes = courses.get("tested_subjects", courses["subjects"]).set_axis(courses["course"])
    return [
        plot,
        Grid("Tests between courses", caption, tests_cells(tests, sizes), "course_tests"),
        *_left_out(
            courses,
            is_among_pairs(courses["course"], tests),
            f"To be compared, a course needs {enough_to_test(results)}",
        ),
    ]


def _score_parts(results: MarkersResults, courses: pd.DataFrame) -> list[Part]:
    changes, protocol = results.tables.score_changes, protocol_of(results)
    if changes is not None:
        changes = changes[changes["course"].isin(changes.dropna(subset="p")["course"])]
    untested = _left_out(
        courses,
        courses["course"].isin([] if changes is None else changes["course"]),
        f"A score's change is tested in {LEAST_FOR_SIGN_FLIPS} or more "
        f"{'families' if tests_families(results) else 'subjects'} who have it at both visits",
    )
    if changes is None or changes.empty:
        return untested
    changes = _with_sizes(changes, courses).assign(
        feature=changes["feature"].map(titles_of(results))
    )
    toward = "the predicted class" if protocol.predicted_class_only else "the subjects' last class"
    test = f"p < {ALPHA} in {results.methods.sign_flips:,} paired sign flips, " + (
        "corrected over all scores and courses" if protocol.corrects_sign_flips else "uncorrected"
    )
    n_features = results.cohort.n_features
    caption = sentences(
        f"Mean SHAP values toward {toward}, on one scale; the black ring is zero. A star marks "
        f"{test}.",
        "A line breaks where too few have the score at both visits."
        if changes["p"].isna().any()
        else "",
        leading(min(markers.MOST_SPOKES, n_features), n_features),
    )
    draw = partial(markers.radars, changes)
    parts: list[Part] = [Plot("radar", "Scores at the first and last visit", caption, draw)]
    if len(found := changes[changes["p_adjusted"] < ALPHA]):
        cells = {
            "Course": list(map(capital, found["course"])),
            "Score": list(found["feature"]),
            "Subjects": [f"{count:,}" for count in found["subjects"]],
            "Change": limits(found, "change", 3, sign=True),
            "p": list(map(p_value, found["p_adjusted"])),
        }
        caption = f"Every change toward {toward} that has {test}. Its 95% interval is uncorrected."
        parts.append(Grid(_CHANGES, caption, pd.DataFrame(cells), "score_changes"))
    return [*parts, *untested]


def _course_parts(results: MarkersResults, courses: pd.DataFrame) -> list[Part]:
    if not results.cohort.classes_ordered:  # nobody can be said to go back
        courses = courses[courses["course"] != REVERTED]
    if courses.empty:
        return [SMALL_GROUPS]
    return [*_distance_parts(results, courses), *_score_parts(results, courses)]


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
        unit = presenter_of(results.cohort).time_unit
        parts.append(
            f"The forecast takes the {about.subjects:,} subjects who had two visits and no "
            f"change of class by a landmark at {about.landmark:g} {unit}. Of these, "
            f"{about.converted:,} moved to a worse class within the next {about.horizon:g} "
            f"{unit}."
            + (
                f" Weights stand in for {people(about.censored)} more who left earlier."
                if about.censored
                else ""
            )
            + (
                f" It counts {people(about.deaths)} who died first as non-converters."
                if about.deaths
                else ""
            )
        )
        known = ["the current class", *_in_words(about.traits, titles_of(results))]
        known += ["which features are missing"] if has_gaps(results) else []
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
                f"Every model also knows {series(known, len(known))}.",
                cells,
                "forecast",
            )
        )
    return Section(
        "Over time", [*parts, *skipped(results, "Change over time", "Forecast of conversion")]
    )
