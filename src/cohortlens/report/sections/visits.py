"""The second paper, visit by visit: classification and its reliability."""

from functools import partial

import pandas as pd

from cohortlens.report.document import (
    INTERVAL,
    Grid,
    Part,
    Plot,
    Section,
    capital,
    number,
    percent,
    sentences,
    series,
    significant,
    with_limits,
)
from cohortlens.report.figures import performance
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.sections import sites
from cohortlens.report.sections.performance import calibration_plot
from cohortlens.report.tables import limits
from cohortlens.report.titles import titles_of
from cohortlens.report.words import assumption, protocol_of
from cohortlens.results import MarkersResults
from cohortlens.vocabulary.scores import score_named


def _subgroups_finding(names: str, against_twins: bool) -> str:
    if not against_twins and names:
        return (
            f"Subgroups appear in {names}, stable under resampling, which a plain continuum of "
            "severity can also be."
        )
    if not against_twins:
        return "No group of visits splits into subgroups that pass the test."
    opening = f"Subgroups appear in {names}," if names else "No group of visits shows subgroups"
    return f"{opening} beyond what a continuum of severity would give."


def findings(results: MarkersResults) -> list[str]:
    summary, tables = results.summary, results.tables
    visits = tables.visits
    found = [
        sentences(
            "Forests that never saw the subject classify visits with an AUC of "
            f"{with_limits(summary.headline.with_limits, lead=INTERVAL)}"
            f"{assumption(results.cohort)}.",
            sites.finding(results),
            presenter_of(results.cohort).second_score(tables.performance),
        ),
        "Two single forests give a visit SHAP vectors that lie "
        f"{significant(visits['refit_distance'].mean(), 2)} apart in cosine distance; averaging "
        f"{summary.n_repeats} leaves a noise floor of "
        f"{significant(summary.noise_floor, 3)}. "
        f"{percent(visits['systematically_misclassified'].mean())} of visits are misclassified by "
        f"at least {percent(results.methods.systematic_share)} of refits.",
    ]
    if tables.subgroups is not None:
        claimed = tables.subgroups.query("k > 1")
        names = series(f"{row.group} ({row.k})" for row in claimed.itertuples())
        found.append(_subgroups_finding(names, protocol_of(results).tests_against_twins))
    return found


def score_meanings(results: MarkersResults) -> list[Part]:
    title = titles_of(results)
    known = [
        (title(name), score)
        for name in results.cohort_tables.features["feature"]
        if (score := score_named(name)) and score.worse
    ]
    rows = [
        (
            name,
            score.measures,
            f"{number(score.low, 0)} to {number(score.high, 0)}",
            "higher" if score.worse > 0 else "lower",
        )
        for name, score in known
    ]
    return (
        [
            Grid(
                "What the scores measure",
                "For the scores that cohortlens knows.",
                pd.DataFrame(rows, columns=["Score", "Measures", "Range", "Worse is"]),
            )
        ]
        if rows
        else []
    )


def section(results: MarkersResults) -> Section:
    tables = results.tables
    scores, steadiness = tables.per_class, tables.reliability
    by_class = pd.DataFrame(
        {"Class": results.cohort.classes}
        | {
            "AUC" if name == "auc" else capital(str(name)): limits(rows)
            for name, rows in scores.groupby("metric", sort=False)
        }
    )
    reliability = pd.DataFrame(
        {
            "Class": steadiness["class"],
            "Refits that agree on the label": list(map(percent, steadiness["label_agreement"])),
            "Distance between refits": [
                significant(value, 3) for value in steadiness["refit_distance"]
            ],
            "Noise floor": [significant(value, 4) for value in steadiness["noise_floor"]],
            "Systematically misclassified": list(
                map(percent, steadiness["systematically_misclassified"])
            ),
        }
    )
    return Section(
        "Classification",
        [
            Grid(
                "Performance per class",
                "Each class against the rest, with 95% intervals that resample subjects.",
                by_class,
                "per_class",
            ),
            Plot(
                "confusion",
                "Confusion matrix",
                "Visits by recorded and predicted class. Shares are of the row. Cells of fewer "
                "than five people are withheld, each with another in its row.",
                partial(
                    performance.confusion,
                    tables.confusion,
                    results.cohort.classes,
                    results.cohort.class_rows,
                ),
            ),
            Plot(
                "roc",
                "ROC curves",
                "Each class against the rest. Closer to the top left is better; the diagonal is "
                "chance.",
                partial(performance.roc, dict(list(tables.roc.groupby("class", sort=False)))),
            ),
            *calibration_plot(results),
            Grid(
                "Reliability between refits",
                "Distances are cosine distances between SHAP vectors. The noise floor is the "
                "distance to expect between two whole runs; smaller distances mean nothing.",
                reliability,
                "reliability",
            ),
        ],
    )
