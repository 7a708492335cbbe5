"""The second paper, visit by visit: classification, reliability, groups and subgroups."""

from functools import partial

import pandas as pd

from cohortlens.report.document import (
    Grid,
    Part,
    Plot,
    Section,
    capital,
    number,
    p_value,
    percent,
    series,
    with_limits,
)
from cohortlens.report.figures import explanations, markers, performance
from cohortlens.report.sections.removal import calibration_plot
from cohortlens.report.tables import limits, tests_cells
from cohortlens.report.words import INTERVAL
from cohortlens.results import Results
from cohortlens.vocabulary import title
from cohortlens.vocabulary.scores import score_named

BOXES = "Boxes span the middle half and lines the middle 90%."
_MOST_FEATURES_SHOWN = 14


def skipped(results: Results, *names: str) -> list[Part]:
    return [
        f"{name}: skipped, since {why}."
        for name, why in results.summary["skipped"].items()
        if name in names
    ]


def findings(results: Results) -> list[str]:
    summary, tables = results.summary, results.tables
    accuracy = (
        tables["performance"]
        .query("metric == 'accuracy'")[["estimate", "low", "high"]]
        .to_numpy()[0]
    )
    visits = tables["visits"]
    found = [
        "Forests that never saw the subject classify visits with an AUC of "
        f"{with_limits([summary['auc'], *summary['auc_interval']], lead=INTERVAL)} and an "
        f"accuracy of {with_limits(accuracy, 0, 100, unit='%')}.",
        "Two single forests give a visit SHAP vectors that lie "
        f"{number(visits['refit_distance'].mean())} apart in cosine distance; averaging "
        f"{summary['n_repeats']} leaves a noise floor of {number(summary['noise_floor'], 3)}. "
        f"{percent(visits['systematically_misclassified'].mean())} of visits are misclassified by "
        "at least nine refits in ten.",
    ]
    if "subgroups" in tables:
        claimed = tables["subgroups"].query("k > 1")
        standard = (
            "stable under resampling, which a plain continuum of severity can also be"
            if results.settings.protocol == "paper"
            else "beyond what a continuum of severity would give"
        )
        names = series(f"{row.group} ({row.k})" for row in claimed.itertuples())
        found.append(
            f"Subgroups appear in {names}, {standard}."
            if names
            else "No group of visits splits into subgroups that pass the test."
            if results.settings.protocol == "paper"
            else f"No group of visits shows subgroups {standard}."
        )
    return found


def score_meanings(results: Results) -> list[Part]:
    known = [
        score
        for name in results.tables["features"]["feature"]
        if (score := score_named(name)) and score.worse
    ]
    rows = [
        (
            score.title,
            score.measures,
            f"{number(score.low, 0)} to {number(score.high, 0)}",
            "higher" if score.worse > 0 else "lower",
        )
        for score in known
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


def classification_section(results: Results) -> Section:
    summary, tables = results.summary, results.tables
    scores, steadiness = tables["per_class"], tables["reliability"]
    by_class = pd.DataFrame(
        {"Class": summary["classes"]}
        | {
            "AUC" if name == "auc" else capital(str(name)): limits(rows)
            for name, rows in scores.groupby("metric", sort=False)
        }
    )
    reliability = pd.DataFrame(
        {
            "Class": steadiness["class"],
            "Refits that agree on the label": list(map(percent, steadiness["label_agreement"])),
            "Distance between refits": [number(value, 3) for value in steadiness["refit_distance"]],
            "Noise floor": [number(value, 4) for value in steadiness["noise_floor"]],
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
                "Visits by recorded and predicted class. Shares sum to 100% along each row.",
                partial(performance.confusion, tables["confusion"], summary["classes"]),
            ),
            Plot(
                "roc",
                "ROC curves",
                "Each class against the rest. Closer to the top left is better; the diagonal is "
                "chance.",
                partial(performance.roc, dict(list(tables["roc"].groupby("class", sort=False)))),
            ),
            calibration_plot(results),
            Grid(
                "Reliability between refits",
                "Distances are cosine distances between SHAP vectors. The noise floor is the "
                "distance to expect between two whole runs; smaller distances mean nothing.",
                reliability,
                "reliability",
            ),
        ],
    )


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


def groups_section(results: Results) -> Section:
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


def subgroups_section(results: Results) -> Section:
    tables = results.tables
    if "subgroups" not in tables:
        return Section("Subgroups", skipped(results, "Subgroups"))
    table = tables["subgroups"]
    shown = pd.DataFrame(
        {
            "Group": table["group"],
            "Rows": table["rows"],
            "Best split": table["best_k"],
            "Least Jaccard": list(map(number, table["least_jaccard"])),
        }
    )
    caption = (
        "k-medoids always finds clusters. A split counts if its least stable cluster has a "
        "bootstrap Jaccard index of 0.75 or more"
    )
    if "p" in table:
        shown["Separation (reference)"] = [
            f"{number(own)} ({number(other)})"
            for own, other in table[["separation", "reference_separation"]].to_numpy()
        ]
        shown["p"] = list(map(number, table["p"]))
        caption += (
            ", and it is better separated than 19 made-up cohorts without subtypes that went "
            "through the same forests (p = 0.05, corrected over the groups)"
        )
    parts: list[Part] = [
        Grid(
            "Clusters of SHAP vectors",
            caption + ".",
            shown.assign(Subgroups=table["k"]),
            "subgroups",
        ),
        Plot(
            "silhouettes",
            "Silhouette by number of clusters",
            "The peak gives each group's best split. A flat, low curve suggests a continuum, "
            "that is, one cluster.",
            partial(markers.silhouettes, tables["silhouettes"]),
        ),
    ]
    for group, scores in tables["subgroup_scores"].query("claimed").groupby("group", sort=False):
        scores = scores.assign(
            text=[f"{row.mean:.3g} \u00b1 {row.sd:.2g}" for row in scores.itertuples()],
            heading=[f"{row.subgroup} (n = {row.rows})" for row in scores.itertuples()],
        )
        p = scores.groupby("feature")["descriptive_p"].first().nsmallest(_MOST_FEATURES_SHOWN)
        cells = (
            scores.pivot(index="feature", columns="heading", values="text")
            .loc[p.index]
            .assign(p=list(map(p_value, p)))
            .rename(index=title)
        )
        caption = (
            "Mean \u00b1 SD. The clusters were made from these scores, so the p-values only "
            "describe."
        )
        parts.append(
            Grid(
                f"Raw scores in the subgroups of {group}",
                caption,
                cells.rename_axis("Score").reset_index(),
                "subgroup_scores",
            )
        )
    return Section("Subgroups", parts)
