"""Whether removing subjects helped, and how the model performs."""

from functools import partial
from typing import Any

import pandas as pd

from cohortlens.report import tables as cells
from cohortlens.report import words
from cohortlens.report.document import Grid, Part, Plot, Section, capital, series, with_limits
from cohortlens.report.figures import performance, values
from cohortlens.report.sections.cohort import cohort_parts, description
from cohortlens.report.titles import Titles, titles_of
from cohortlens.results import External, MarkersResults, NestedResults, SelectResults

MODELS = {
    "selected": "After removal",
    "everyone": "Keeping everyone",
    "clinical": "Clinical logistic model",
}
_PROBLEMS = {
    "absent": "is absent, so its training median stands in",
    "units": "seems to be in other units or categories",
    "range": "often lies outside the training range",
}


def verdict(results: SelectResults) -> str:
    summary, metric = results.summary, results.summary.valuation.metric
    name = words.METRICS[metric]
    smallest = words.size(summary.smallest_detectable_gain, metric)
    if summary.verdict == "nobody removed":
        who = (
            "No fold removed anyone"
            if isinstance(results, NestedResults)
            else "The cutoff removed no one"
        )
        return (
            f"{who}, so removal made no detectable difference to held-out {name}; this cohort "
            f"could have shown a gain of about {smallest} or more."
        )
    gain = words.change(summary.gain_with_limits, metric)
    control = ""
    if isinstance(results, NestedResults) and results.tables.random_removals is not None:
        chance = results.tables.random_removals["gain"]
        control = (
            f", which beats {int((chance < summary.gain - 1e-12).sum())} of {len(chance)} "
            "random removals of the same size"
        )
    if summary.verdict.startswith("no") and summary.gain_interval[0] > 0:
        control += (
            ", but the model is no better than chance, so that comes only from favouring the "
            "commoner class"
        )
    effect = (
        "made no detectable difference" if summary.verdict.startswith("no") else summary.verdict
    )
    return (
        f"Removing subjects {effect}: the gain in held-out {name} was {gain}{control}; the "
        f"smallest gain that this cohort could have shown is {smallest}."
    )


def _row(table: pd.DataFrame, **keys: str) -> Any:
    return table[(table[list(keys)] == pd.Series(keys)).all(axis=1)][
        ["estimate", "low", "high"]
    ].to_numpy()[0]


def how_good(results: SelectResults, cohort: str, where: str) -> str:
    scores, comparisons = results.tables.performance, results.tables.comparisons
    if not (scores["cohort"] == cohort).any():
        return (
            f"{where}, performance is withheld, since it would describe fewer than five people. "
            "It is in tables/performance.csv."
        )
    doubts = words.assumption(results.cohort)
    if cohort == "external" and results.external:
        features = results.external.cohort_tables.features.query("problem == 'units'")["feature"]
        if len(features):
            doubts = (
                f", although {series(map(titles_of(results), features))} "
                f"{'seems' if len(features) == 1 else 'seem'} to be in other units there{doubts}"
            )
    auc, accuracy = (
        _row(scores, cohort=cohort, model="selected", metric=name) for name in ("auc", "accuracy")
    )
    only_volumes = (results.cohort_tables.features["kind"] == "volume").all()
    basis = "all volumes" if only_volumes else "the clinical features alone"
    against = words.change(
        _row(comparisons, cohort=cohort, against="clinical", metric="auc"), "auc"
    )
    return (
        f"{where}, the {words.model_name(results.summary.model)} has an AUC of "
        f"{with_limits(auc, lead=words.INTERVAL)} and an accuracy of "
        f"{with_limits(accuracy, 0, 100, unit='%')}{doubts}. Its AUC differs from that of a "
        f"logistic model on {basis} by {against}."
    )


def _performance(results: SelectResults, cohort: str, heading: str) -> list[Part]:
    scores, comparisons = (
        table[table["cohort"] == cohort]
        for table in (results.tables.performance, results.tables.comparisons)
    )
    if scores.empty:
        return []
    paired = pd.DataFrame(
        {"": [capital(words.METRICS[name]) for name in comparisons["metric"].unique()]}
    )
    for against, rows in comparisons.groupby("against", sort=False):
        paired[f"Against {MODELS[str(against)].lower()}"] = [
            words.change(row[1:], row[0], "")
            for row in rows[["metric", "estimate", "low", "high"]].to_numpy()
        ]
    averaged = ""
    if cohort == "held_out" and results.summary.n_seeds > 1:
        averaged = (
            f" The first gain is the mean over {results.summary.n_seeds} seeds, so it differs "
            "from the single models above."
        )
    caption = (
        "Estimates with 95% intervals over subjects. The Brier score and calibration judge the "
        "calibrated risks: a slope of 1 and a mean error of 0 are ideal."
    )
    return [
        Grid(heading, caption, cells.performance_cells(scores, MODELS), "performance"),
        Grid(
            "Paired gains of the model after removal",
            "On the same subjects, with 95% intervals. Positive is better for every metric; "
            "accuracy and F1 are in points." + averaged,
            paired,
            "comparisons",
        ),
    ]


def calibration_plot(results: SelectResults | MarkersResults) -> list[Part]:
    caption = (
        "Held-out rows are grouped by prediction. Points on the diagonal mean that predicted and "
        "observed shares agree; bars are 95% intervals."
    )
    curves = results.tables.calibration
    draw = partial(performance.calibration, curves)
    return [Plot("calibration", "Calibration", caption, draw)] if len(curves) else []


def _against_chance(results: NestedResults) -> list[Part]:
    summary, tables = results.summary, results.tables
    metric = words.METRICS[results.summary.valuation.metric]
    parts: list[Part] = []
    parts.append(
        "The whole procedure ran inside each of five outer folds, which removed "
        f"{series(map(str, summary.removed_per_fold))} subjects. The gain describes the "
        "procedure, not one fitted model."
    )
    caption = (
        "Subjects go in the order that decides removal, or as many of each class at random. "
        "Above zero is better than keeping everyone; bands are paired 95% intervals."
    )
    by_metric = {
        words.METRICS[str(name)]: curve
        for name, curve in tables.removal_curve.groupby("metric", sort=False)
    }
    parts.append(
        Plot(
            "removal_curve",
            "Removal against random removal",
            caption,
            partial(values.removal_curves, by_metric),
        )
    )
    if tables.random_removals is not None:
        caption = (
            "Grey: the gain after removing as many subjects of each class at random. Blue: the "
            "procedure's gain and its 95% interval."
        )
        parts.append(
            Plot(
                "random_removals",
                "The gain beside chance",
                caption,
                partial(
                    values.random_removals,
                    tables.random_removals["gain"],
                    summary.gain_with_limits,
                    metric,
                ),
            )
        )
    return parts


def effect_section(results: SelectResults) -> Section:
    tables = results.tables
    parts = _against_chance(results) if isinstance(results, NestedResults) else []
    roc, two, curves = tables.roc, len(results.cohort.classes) == 2, {}
    if roc is not None:
        curves = {
            MODELS[str(name)] if two else str(name): curve
            for name, curve in (roc if two else roc[roc["model"] == "selected"]).groupby(
                "model" if two else "class", sort=False
            )
        }
    parts += _performance(results, "held_out", "Held-out performance")
    if curves:
        caption = (
            "Held-out rows, each class against the rest. Closer to the top left is better; the "
            "diagonal is chance."
        )
        parts.append(Plot("roc", "ROC curves", caption, partial(performance.roc, curves)))
    parts += calibration_plot(results)
    if (tables.performance["cohort"] == "new_sites").any():
        parts += [
            "Here whole sites were left out, in up to five folds, and the procedure ran on the "
            "others.",
            *_performance(results, "new_sites", "Performance at sites left out"),
        ]
    return Section("Did removal help?", parts)


def external_section(results: SelectResults, external: External) -> Section:
    summary, title = external.cohort, titles_of(results)
    problems = feature_problems(external.cohort_tables.features, "external_features", title)
    opening = (
        f"The final models were applied unchanged to {description(summary)} from "
        f"{summary.cohort or 'a second table'}. No fitted step saw them."
    )
    return Section(
        "External check",
        [
            f"{opening} {problems}",
            *cohort_parts(external, title),
            *_performance(results, "external", "External performance"),
        ],
    )


def feature_problems(table: pd.DataFrame, name: str, title: Titles) -> str:
    if table.empty:
        return f"The check of their features is in tables/{name}.csv."
    found = [
        f"Each of these {_PROBLEMS[str(problem)]}: {series(map(title, rows['feature']))}."
        for problem, rows in table.groupby("problem")
    ]
    return " ".join(found) or "The features match the training data in name, units and range."
