"""Whether removing subjects helped."""

from functools import partial

import pandas as pd

from cohortlens.report import words
from cohortlens.report.document import (
    Answer,
    Grid,
    Part,
    Plot,
    Section,
    figure_in,
    percent,
    sentences,
    series,
)
from cohortlens.report.figures import values
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.sections.added_value import POINT, gains_by_cohort
from cohortlens.report.sections.audit import left_out
from cohortlens.report.sections.performance import COHORTS
from cohortlens.results import NestedResults, SelectResults

_GAINS = "A gain above zero is better than keeping everyone, for errors too."
_WITHOUT_REFITS = (
    "The model is slow on this table, so this quick run has no removal curve, random removal, "
    "resampled decisions or stability ranges."
)


def _why_no_help(results: SelectResults) -> str:
    """Explain a gain whose interval lies above zero, and which still does not count."""
    presenter = presenter_of(results.cohort)
    error = presenter.outcome.error
    if results.summary.headline.interval[0] <= presenter.outcome.chance:
        return (
            "But the model is no better than chance, so that comes only from "
            f"{presenter.wording.mere_gain}."
        )
    loss = figure_in(
        results.tables.comparisons, cohort="held_out", against="everyone", metric=error.name
    )
    by = f" by {words.size(loss[0], error.name)}" if loss else ""
    return f"But the {error.title} got worse{by}, which vetoes a claim that removal helped."


def _verdict(results: SelectResults) -> str:
    summary, metric = results.summary, results.summary.gain_metric
    name = words.metric_title(metric)
    smallest = words.size(summary.smallest_detectable_gain, metric)
    if summary.verdict == "nobody removed":
        who = (
            "No fold removed anyone"
            if isinstance(results, NestedResults)
            else "The cutoff removed no one"
        )
        return (
            f"{who}, so removal made no difference. A gain in {name} of under about {smallest} "
            "could not have been detected in this cohort."
        )
    gain = f"The gain in held-out {name} is {words.change(summary.gain_with_limits, metric)}."
    if summary.verdict in ("helped", "harmed"):
        return f"Removing subjects {summary.verdict}. {gain}"
    if summary.gain_interval[0] > 0:
        return f"Removing subjects did not clearly help. {gain} {_why_no_help(results)}"
    return (
        f"Removing subjects made no detectable difference. {gain} A gain of under {smallest} "
        "could not have been detected in this cohort."
    )


def answer(results: SelectResults) -> Answer:
    terms = ["Removal leaves doubtful subjects out of training, and never out of testing."]
    if isinstance(results, NestedResults):
        folds = len(results.tables.folds)
        terms.append(f"It was tested in {folds} folds, which held out each subject once.")
    if results.summary.base_features == () and words.in_points(results.summary.gain_metric):
        terms.append(POINT)
    text = sentences(_verdict(results), left_out(results))
    return Answer("Did removing subjects help?", text, sentences(*terms), is_verdict=True)


def _ways(results: NestedResults) -> list[Part]:
    if (table := results.tables.removals) is None:
        return []
    summary, presenter = results.summary, presenter_of(results.cohort)
    names = {
        "selected": "The removal rule"
        if summary.decided_by_rule
        else f"Lowest {words.method_title(summary.decided_by)} values",
        "shapley": "Shapley values below zero",
        "random": "At random",
    }
    cells = pd.DataFrame(
        {"Removal": names[str(way)], "Removed": percent(rows["share_removed"].iloc[0], 1)}
        | {
            words.gain_heading(metric): words.change(gain, metric, "")
            if rows["share_removed"].iloc[0]
            else "none"
            for metric, *gain in rows[["metric", "gain", "low", "high"]].to_numpy()
        }
        for way, rows in table.groupby("removal", sort=False)
    )
    caption = sentences(
        f"Held-out gains with 95% intervals. {_GAINS} The first row gives the verdict.",
        "A Shapley value is a subject's average contribution, here to the "
        f"{words.model_name(presenter.outcome.linear_model)}."
        if summary.shapley_fits
        else "Removal by Shapley values was not tested, since precise ones would take too long.",
        f"Random removal takes as many of each {presenter.wording.stratum} as the first row."
        if (table["removal"] == "random").any()
        else "",
    )
    return [Grid("Ways to remove subjects", caption, cells, "removals")]


def _by_cohort(results: SelectResults, shown: bool) -> list[Part]:
    """Tabulate the gains wherever removal changed the model, less the held-out ones if `shown`."""
    places = [
        name
        for cohort, name in COHORTS.items()
        if words.removal_changed(results, cohort) and not (shown and cohort == "held_out")
    ]
    if not places:
        return []
    cells, seeds = gains_by_cohort(results, "everyone"), results.summary.n_seeds
    caption = sentences(
        f"On the same subjects, with 95% intervals. {_GAINS}",
        f"The first held-out gain is the mean over {seeds} seeds, so it differs from the single "
        "models above."
        if seeds > 1
        else "",
    )
    return [
        Grid("Gains from removal", caption, cells[cells["Scored on"].isin(places)], "comparisons")
    ]


def _scale(metric: str) -> int:
    return 100 if words.in_points(metric) else 1


def _curve(results: NestedResults) -> list[Part]:
    if (table := results.tables.removal_curve) is None:
        return [_WITHOUT_REFITS] if results.summary.without_refits else []
    caption = (
        "Fixed shares are removed, in the order that decides removal, or at random within each "
        f"{presenter_of(results.cohort).wording.stratum}. Bands are 95% intervals. With this many "
        "points, one may exclude zero by chance, so the curve does not overrule the verdict."
    )
    curves = {
        words.gain_heading(str(metric)): rows.assign(
            **{name: rows[name] * _scale(str(metric)) for name in ("change", "low", "high")}
        )
        for metric, rows in table.groupby("metric", sort=False)
    }
    draw = partial(values.removal_curves, curves)
    return [Plot("removal_curve", "Removing more or fewer", caption, draw)]


def _against_chance(results: NestedResults) -> list[Part]:
    if (table := results.tables.random_removals) is None:
        return []
    summary, scale = results.summary, _scale(results.summary.gain_metric)
    beaten = (table["gain"] < summary.gain - 1e-12).sum()
    caption = (
        f"The gain (blue, with its 95% interval) beats {beaten} of {len(table)} random removals of "
        "the same size (grey)."
    )
    draw = partial(
        values.random_removals,
        scale * table["gain"],
        [scale * each for each in summary.gain_with_limits],
        words.gain_heading(summary.gain_metric),
    )
    return [Plot("random_removals", "The gain beside chance", caption, draw)]


def section(results: SelectResults) -> Section:
    if not isinstance(results, NestedResults):
        return Section("Removal", _by_cohort(results, shown=False))
    removed, ways = results.summary.removed_per_fold, _ways(results)
    opening = (
        "The removal rule leaves a subject out when models fitted without them "
        f"{presenter_of(results.cohort).wording.contradiction}. "
        "Each of the five folds decided on its own training subjects. "
        + (f"They removed {series(map(str, removed))}." if any(removed) else "None removed anyone.")
        + " A gain describes this whole procedure, not one fitted model."
    )
    return Section(
        "Removal",
        [
            opening,
            *ways,
            *_by_cohort(results, shown=bool(ways)),
            *_curve(results),
            *_against_chance(results),
        ],
    )
