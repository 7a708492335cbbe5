"""Whether removing subjects helped, how the model performs, and who was removed."""

from functools import partial
from typing import Any

import pandas as pd

from cohortlens.report import tables as cells
from cohortlens.report import words
from cohortlens.report.document import (
    Grid,
    Part,
    Plot,
    Section,
    capital,
    counted,
    number,
    p_value,
    percent,
    series,
    with_limits,
)
from cohortlens.report.figures import performance, values
from cohortlens.report.sections.cohort import cohort_parts, description
from cohortlens.results import Results
from cohortlens.vocabulary import title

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


def verdict(results: Results) -> str:
    summary, metric = results.summary, results.settings.metric
    name, smallest = words.METRICS[metric], words.size(summary["smallest_detectable_gain"], metric)
    if summary["verdict"] == "nobody removed":
        who = (
            "No fold removed anyone"
            if "removed_per_fold" in summary
            else "The cutoff removed no one"
        )
        return (
            f"{who}, so removal made no detectable difference to held-out {name}; this cohort "
            f"could have shown a gain of about {smallest} or more."
        )
    gain, control = words.change([summary["gain"], *summary["gain_interval"]], metric), ""
    if "random_removals" in results.tables:
        chance = results.tables["random_removals"]["gain"]
        control = (
            f", which beats {int((chance < summary['gain'] - 1e-12).sum())} of {len(chance)} "
            "random removals of the same size"
        )
    if summary["verdict"].startswith("no") and summary["gain_interval"][0] > 0:
        control += (
            ", but the model is no better than chance, so that comes only from favouring the "
            "commoner class"
        )
    effect = (
        "made no detectable difference"
        if summary["verdict"].startswith("no")
        else summary["verdict"]
    )
    return (
        f"Removing subjects {effect}: the gain in held-out {name} was {gain}{control}; the "
        f"smallest gain that this cohort could have shown is {smallest}."
    )


def _row(table: pd.DataFrame, **keys: str) -> Any:
    return table[(table[list(keys)] == pd.Series(keys)).all(axis=1)][
        ["estimate", "low", "high"]
    ].to_numpy()[0]


def how_good(results: Results, cohort: str, where: str) -> str:
    scores, comparisons = results.tables["performance"], results.tables["comparisons"]
    auc, accuracy = (
        _row(scores, cohort=cohort, model="selected", metric=name) for name in ("auc", "accuracy")
    )
    only_volumes = (results.tables["features"]["kind"] == "volume").all()
    basis = "all volumes" if only_volumes else "the clinical features alone"
    against = words.change(
        _row(comparisons, cohort=cohort, against="clinical", metric="auc"), "auc"
    )
    return (
        f"{where}, the {words.model_name(results.summary['model'])} has an AUC of "
        f"{with_limits(auc, lead=words.INTERVAL)} and an accuracy of "
        f"{with_limits(accuracy, 0, 100, unit='%')}. Its AUC differs from that of a logistic "
        f"model on {basis} by {against}."
    )


def decision(results: Results) -> str:
    summary = results.summary
    n_removed, n, by = summary["n_removed"], len(results.tables["values"]), summary["decided_by"]
    if results.settings.protocol == "paper":
        rule = (
            f"The lowest {words.valuation_name(by)} values decided, at the cutoff that was best "
            "on the validation set."
        )
    elif by == "screen":
        rule = (
            "Out-of-bag predictions decided, not the values: a subject is removed when models "
            "fitted without them clearly favour another class, and enough such subjects exist."
        )
        rule += " The requested values were mostly sampling noise, so they were not used." * bool(
            results.settings.method
        )
    else:
        rule = (
            "Out-of-bag predictions set how many of each class go, and the lowest "
            f"{words.METHODS[by]} values chose who."
        )
    if summary.get("noisy_folds"):
        rule += (
            f" In {counted(summary['noisy_folds'], 'outer fold')} the values were mostly noise, "
            "and out-of-bag predictions chose."
        )
    return (
        f"The final model leaves out {f'{n_removed:,}' if n_removed else 'none'} of {n:,} "
        f"subjects{f' ({percent(n_removed / n)})' * bool(n_removed)}. {rule}"
    )


def _performance(results: Results, cohort: str, heading: str) -> list[Part]:
    scores, comparisons = (
        table[table["cohort"] == cohort]
        for table in (results.tables["performance"], results.tables["comparisons"])
    )
    paired = pd.DataFrame(
        {"": [capital(words.METRICS[name]) for name in comparisons["metric"].unique()]}
    )
    for against, rows in comparisons.groupby("against", sort=False):
        paired[f"Against {MODELS[str(against)].lower()}"] = [
            words.change(row[1:], row[0], "")
            for row in rows[["metric", "estimate", "low", "high"]].to_numpy()
        ]
    averaged = ""
    if cohort == "held_out" and results.summary["n_seeds"] > 1:
        averaged = (
            f" The first gain is the mean over {results.summary['n_seeds']} seeds, so it differs "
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


def calibration_plot(results: Results) -> Plot:
    caption = (
        "Held-out rows are grouped by prediction. Points on the diagonal mean that predicted and "
        "observed shares agree; bars are 95% intervals."
    )
    return Plot(
        "calibration",
        "Calibration",
        caption,
        partial(performance.calibration, results.tables["calibration"]),
    )


def effect_section(results: Results) -> Section:
    summary, tables, metric = (
        results.summary,
        results.tables,
        words.METRICS[results.settings.metric],
    )
    parts: list[Part] = []
    if "removal_curve" in tables:
        parts.append(
            "The whole procedure ran inside each of five outer folds, which removed "
            f"{series(map(str, summary['removed_per_fold']))} subjects. The gain describes the "
            "procedure, not one fitted model."
        )
        caption = (
            "Subjects go in the order that decides removal, or as many of each class at random. "
            "Above zero is better than keeping everyone; bands are paired 95% intervals."
        )
        by_metric = {
            words.METRICS[str(name)]: curve
            for name, curve in tables["removal_curve"].groupby("metric", sort=False)
        }
        parts.append(
            Plot(
                "removal_curve",
                "Removal against random removal",
                caption,
                partial(values.removal_curves, by_metric),
            )
        )
    if "random_removals" in tables:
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
                    tables["random_removals"]["gain"],
                    [summary["gain"], *summary["gain_interval"]],
                    metric,
                ),
            )
        )
    roc, two = tables["roc"], len(summary["classes"]) == 2
    curves = {
        MODELS[str(name)] if two else str(name): curve
        for name, curve in (roc if two else roc[roc["model"] == "selected"]).groupby(
            "model" if two else "class", sort=False
        )
    }
    parts += [
        *_performance(results, "held_out", "Held-out performance"),
        Plot(
            "roc",
            "ROC curves",
            "Held-out rows, each class against the rest. Closer to the top left is better; the "
            "diagonal is chance.",
            partial(performance.roc, curves),
        ),
        calibration_plot(results),
    ]
    if (tables["performance"]["cohort"] == "new_sites").any():
        parts += [
            "Here whole sites were left out, in up to five folds, and the procedure ran on the "
            "others.",
            *_performance(results, "new_sites", "Performance at sites left out"),
        ]
    return Section("Did removal help?", parts)


def external_section(results: Results) -> Section:
    summary = results.summary["external"]
    opening = (
        f"The final models were applied unchanged to {description(summary)} from "
        f"{summary['cohort'] or 'a second table'}. No fitted step saw them."
    )
    return Section(
        "External check",
        [
            f"{opening} {feature_problems(results.tables['external_features'])}",
            *cohort_parts(results, "external_"),
            *_performance(results, "external", "External performance"),
        ],
    )


def feature_problems(table: pd.DataFrame) -> str:
    found = [
        f"Each of these {_PROBLEMS[str(problem)]}: {series(map(title, rows['feature']))}."
        for problem, rows in table.groupby("problem")
    ]
    return " ".join(found) or "The features match the training data in name, units and range."


def _group_names(table: pd.DataFrame) -> list[str]:
    return [
        f"{capital(cells.variable_title(variable))}: {group}"
        for variable, group in zip(table["variable"], table["group"], strict=True)
    ]


def audit_section(results: Results) -> Section:
    summary, tables, metric = results.summary, results.tables, results.settings.metric
    audit, review, groups = tables["audit"], tables["review"], tables["subgroups"]
    parts: list[Part] = [decision(results)]
    if summary["n_removed"]:
        uneven = [
            f"{cells.variable_title(str(name))} (p = {p_value(rows['p'].iloc[0])})".replace(
                "= <", "< "
            )
            for name, rows in audit.groupby("variable", sort=False)
            if rows["p"].iloc[0] < 0.05
        ]
        parts.append(
            f"By uncorrected chi-squared tests, removal is uneven across {series(uneven)}."
            if uneven
            else "Chi-squared tests find no variable across which removal is uneven."
        )
        caption = (
            "The share of each group that the final model leaves out, with 95% intervals. The "
            "dashed line is the share overall."
        )
        parts.append(
            Plot(
                "audit",
                "Who was removed",
                caption,
                partial(
                    values.removed_by_group,
                    audit,
                    _group_names(audit),
                    summary["n_removed"] / len(tables["values"]),
                ),
            )
        )
    if "removal_rate" in tables["subjects"]:
        rate = tables["subjects"]["removal_rate"]
        parts.append(
            f"Over {summary['n_resamples']} bootstrap resamples of the cohort, the out-of-bag "
            f"rule removed {counted((rate >= 0.8).sum(), 'subject')} at least four times in five, "
            f"and a further {((rate > 0.2) & (rate < 0.8)).sum():,} more than one time in five."
        )
    parts.append(
        f"The review list (tables/review.csv) gives reasons for {counted(len(review), 'subject')} "
        f"who were removed or valued lowest: {review['label_disagrees'].sum():,} with a label "
        "that "
        f"disagrees with similar subjects, {review['implausible_measurement'].sum():,} with an "
        f"implausible measurement and {review['short_follow_up'].sum():,} with short follow-up."
    )
    if len(groups):
        shown = pd.DataFrame({"Group": _group_names(groups), "Subjects": groups["subjects"]})
        for name, heading in (
            ("auc", "AUC"),
            ("brier", "Brier"),
            ("mean_risk_error", "Risk error"),
        ):
            shown[heading] = [
                f"{number(before)} \u2192 {number(after)}"
                for before, after in groups[[f"{name}_before", f"{name}_after"]].to_numpy()
            ]
        shown[f"Gain in {words.METRICS[metric]}"] = [
            words.change(row, metric, "") for row in groups[["gain", "low", "high"]].to_numpy()
        ]
        caption = (
            "Before \u2192 after removal. Risk error is the mean risk less the observed share. "
            "Among this many 95% intervals, a few will exclude zero by chance."
        )
        parts.append(Grid("Held-out performance by subgroup", caption, shown, "subgroups"))
    return Section("Who was removed", parts)
