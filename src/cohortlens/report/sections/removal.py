"""Whether removing subjects helped, and how the model performs."""

from functools import partial

import pandas as pd

from cohortlens.report import tables as cells
from cohortlens.report import words
from cohortlens.report.document import Grid, Part, Plot, Section, capital, series
from cohortlens.report.figures import performance, values
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.sections.cohort import cohort_parts, description
from cohortlens.report.titles import Titles, titles_of
from cohortlens.results import External, MarkersResults, NestedResults, SelectResults

_PROBLEMS = {
    "absent": "is absent, so its training median stands in",
    "units": "seems to be in other units or categories",
    "range": "often lies outside the training range",
}


def _yardstick(results: SelectResults) -> str:
    return words.model_name(presenter_of(results.cohort).outcome.linear_model)


def _models(results: SelectResults) -> dict[str, str]:
    return {
        "selected": "After removal",
        "everyone": "Keeping everyone",
        "shapley": "Removal by Shapley values",
        "clinical": "Base model",
    }


def verdict(results: SelectResults) -> str:
    summary, metric = results.summary, results.summary.gain_metric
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
            ", but the model is no better than chance, so that comes only from "
            f"{presenter_of(results.cohort).wording.mere_gain}"
        )
    effect = (
        "made no detectable difference" if summary.verdict.startswith("no") else summary.verdict
    )
    return (
        f"Removing subjects {effect}: the gain in held-out {name} was {gain}{control}; the "
        f"smallest gain that this cohort could have shown is {smallest}."
    )


def _row(table: pd.DataFrame, **keys: str) -> list[float]:
    return (
        table[(table[list(keys)] == pd.Series(keys)).all(axis=1)][["estimate", "low", "high"]]
        .to_numpy()[0]
        .tolist()
    )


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
    found = presenter_of(results.cohort).scores(
        lambda metric: _row(scores, cohort=cohort, model="selected", metric=metric)
    )
    if not (comparisons["against"] == "clinical").any():
        return f"{where}, the {words.model_name(results.summary.model)} has {found}{doubts}."
    only_volumes = (results.cohort_tables.features["kind"] == "volume").all()
    basis = "all volumes" if only_volumes else "the clinical features alone"
    headline = results.summary.headline.name
    against = _row(comparisons, cohort=cohort, against="clinical", metric=headline)
    return (
        f"{where}, the {words.model_name(results.summary.model)} has {found}{doubts}. Its "
        f"{words.METRICS[headline]} differs from that of a {_yardstick(results)} on {basis} by "
        f"{words.change(against, headline)}."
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
        paired[f"Against {_models(results)[str(against)].lower()}"] = [
            words.change(row[1:], row[0], "")
            for row in rows[["metric", "estimate", "low", "high"]].to_numpy()
        ]
    averaged = ""
    if cohort == "held_out" and results.summary.n_seeds > 1:
        averaged = (
            f" The first gain is the mean over {results.summary.n_seeds} seeds, so it differs "
            "from the single models above."
        )
    presenter = presenter_of(results.cohort)
    caption = f"Estimates with 95% intervals over subjects. {presenter.wording.scores_caption}"
    return [
        Grid(
            heading,
            caption,
            cells.performance_cells(scores, _models(results), presenter),
            "performance",
        ),
        Grid(
            "Paired gains of the model after removal",
            "On the same subjects, with 95% intervals. Positive is better for every metric; "
            f"{presenter.wording.gains_caption}.{averaged}",
            paired,
            "comparisons",
        ),
    ]


def calibration_plot(results: SelectResults | MarkersResults) -> list[Part]:
    curves = results.tables.calibration
    return [presenter_of(results.cohort).calibration_plot(curves)] if len(curves) else []


def _against_chance(results: NestedResults) -> list[Part]:
    summary, tables = results.summary, results.tables
    if tables.removal_curve is None:
        return []
    metric = words.METRICS[summary.gain_metric]
    stratum = presenter_of(results.cohort).wording.stratum
    parts: list[Part] = [
        "The whole procedure ran inside each of five outer folds, which removed "
        f"{series(map(str, summary.removed_per_fold))} subjects. The gain describes the "
        "procedure, not one fitted model."
    ]
    caption = (
        f"Subjects go in the order that decides removal, or as many of each {stratum} at random. "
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
            f"Grey: the gain after removing as many subjects of each {stratum} at random. Blue: "
            "the procedure's gain and its 95% interval."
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
            _models(results)[str(name)] if two else str(name): curve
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
