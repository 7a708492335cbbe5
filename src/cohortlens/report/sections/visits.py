"""The second paper, visit by visit: classification and its reliability."""

from functools import partial

import pandas as pd

from cohortlens.markers.protocols import Protocol
from cohortlens.report.document import (
    INTERVAL,
    WITHHELD,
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


def _subgroups_finding(table: pd.DataFrame, protocol: Protocol) -> str:
    unit = "visits" if protocol.visits_as_independent else "subjects"
    claimed = table.query("k > 1")
    names = [
        f"{group} ({k}{'' if pd.isna(rows) else f' among {rows:,.0f} {unit}'})"
        for group, k, rows in claimed[["group", "k", "rows"]].to_numpy()
    ]
    beyond = "beyond what a continuum of severity would give"
    if names:
        stable = "stable under resampling, which a plain continuum of severity can also be"
        return (
            f"Subgroups appear in {series(names, len(names))}, "
            f"{beyond if protocol.tests_against_twins else stable}."
        )
    kind = beyond if protocol.tests_against_twins else "that are stable under resampling"
    return f"No group of visits shows subgroups {kind}, of {len(table)} large enough to search."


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
    if tables.subgroups is not None and len(tables.subgroups):
        found.append(_subgroups_finding(tables.subgroups, protocol_of(results)))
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


def _by_gaps(results: MarkersResults) -> list[Part]:
    if (table := results.tables.by_gaps) is None:
        return []
    texts = [
        WITHHELD if pd.isna(share) else f"{percent(share)} ({visits:,.0f})"
        for share, visits in table[["probability", "visits"]].to_numpy()
    ]
    cells = (
        table.assign(text=texts)
        .pivot(index="class", columns="has_gaps", values="text")
        .reindex(index=results.cohort.classes, columns=[False, True])
        .fillna(number(None))
        .set_axis(["Complete", "With gaps"], axis=1)
    )
    caption = (
        "The mean probability given to the recorded class, with the number of visits. A "
        "prediction averages over what the visit lacks, and a missing feature's SHAP value is "
        "zero. Visits with gaps may differ in more than their gaps."
    )
    return [Grid("Visits with gaps", caption, cells.rename_axis("Class").reset_index(), "by_gaps")]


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
            *_by_gaps(results),
            Grid(
                "Reliability between refits",
                "Distances are cosine distances between SHAP vectors. The noise floor is the "
                "distance to expect between two whole runs; smaller distances mean nothing.",
                reliability,
                "reliability",
            ),
        ],
    )
