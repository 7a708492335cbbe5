"""A finished model on another cohort: the external check, and the report of `validate`."""

from dataclasses import replace
from functools import partial

import pandas as pd

from cohortlens.report import words
from cohortlens.report.document import (
    INTERVAL,
    OVER_SUBJECTS,
    Answer,
    Bullets,
    Document,
    Grid,
    Part,
    Plot,
    Section,
    Style,
    capital,
    decimals,
    figure_in,
    number,
    people,
    percent,
    sentences,
    series,
    with_limits,
)
from cohortlens.report.figures.shift import shifts
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.outcomes.base import Presenter
from cohortlens.report.sections import cohort, over_time, performance, sites
from cohortlens.report.sections.clinical_use import Scoring, subgroup_parts, threshold_parts
from cohortlens.report.titles import Titles, titles_of
from cohortlens.results import External, SelectResults, ValidateResults
from cohortlens.results.tables import CheckTables
from cohortlens.stats.privacy import too_few

_MOST_DRAWN = 25
_LARGE_SHIFT = 0.5  # SDs


def _curves(checks: CheckTables, scoring: Scoring) -> list[Part]:
    presenter, models = scoring.presenter, {"selected": capital(scoring.model)}
    plots = [
        *performance.roc_plot(checks.roc, presenter.cohort, models, scoring.who),
        *over_time.risk_groups(checks.risk_groups, presenter.cohort, scoring.who),
    ]
    if checks.calibration is not None and len(checks.calibration):
        plots.append(presenter.calibration_plot(checks.calibration, scoring.who))
    return [replace(plot, name=scoring.prefix + plot.name) for plot in plots]


def _recalibration(table: pd.DataFrame | None, presenter: Presenter) -> str:
    if table is None:
        return "There are too few subjects to say what recalibration would gain."
    _, before, after, gain, low, high = table.iloc[0]
    digits = decimals(high - low, 0)
    if low > 0:
        verdict = "Recalibration would help"
    else:
        verdict = "Recalibration would do harm" if high < 0 else "Recalibration gains nothing clear"
    return (
        f"{verdict}: a new slope and offset would take the {presenter.outcome.error.title} from "
        f"{number(before, digits)} to {number(after, digits)}, a gain of "
        f"{with_limits((gain, low, high), digits, sign=True, lead=INTERVAL)}."
    )


_HOW_RECALIBRATED = (
    "Each fifth of the subjects was scored by a calibration fitted on the others. It cannot "
    "improve how subjects are ranked, and the stored model is unchanged."
)


def _largest_first(table: pd.DataFrame | None, title: Titles) -> pd.DataFrame:
    if table is None:
        return pd.DataFrame(columns=["name", "estimate", "low", "high"])
    names = [
        title(name) + (f": {level}" if isinstance(level, str) else "")
        for name, level in table[["feature", "level"]].to_numpy()
    ]
    table = table.assign(name=names).dropna(subset="estimate")
    # Of two categories, one says it all.
    table = table[
        table.groupby("feature")["name"].transform("size").ne(2) | table.duplicated("feature")
    ]
    return table.sort_values("estimate", key=abs, ascending=False, kind="stable")


def _shift_finding(table: pd.DataFrame) -> str:
    if table.empty:
        return ""
    large = table[(table["estimate"].abs() > _LARGE_SHIFT) & (table["low"] * table["high"] > 0)]
    if large.empty:
        return "No feature's mean is clearly more than half an SD from that of training."
    named = (
        f"{name} ({number(size, 2, sign=True)} SD)"
        for name, size in large[["name", "estimate"]].to_numpy()
    )
    return f"More than half an SD from the training mean: {series(named, 5)}."


def _shift_parts(table: pd.DataFrame, prefix: str) -> list[Part]:
    if table.empty:
        return []

    def written(column: str) -> list[str]:
        return [
            percent(value, 1) if isinstance(level, str) else f"{value:.4g}".replace("-", "\u2212")
            for value, level in table[[column, "level"]].to_numpy()
        ]

    limits = table[["estimate", "low", "high"]].to_numpy()
    cells = {
        "Feature": table["name"].tolist(),
        "In training": written("training"),
        "Here": written("mean"),
        "Shift (SDs)": [with_limits(row, sign=True) for row in limits],
    }
    caption = (
        "Each feature's mean or each category's share, as measured, against that of training, "
        "with 95% intervals over these subjects. A shift may mean other people, or another way of "
        "measuring."
    )
    drawn = table.head(_MOST_DRAWN)
    title = "The largest shifts" if len(drawn) < len(table) else "The shift in each feature"
    return [
        Plot(f"{prefix}shift", title, caption, partial(shifts, drawn, drawn["name"].tolist())),
        Grid("Features here and in training", caption, pd.DataFrame(cells), f"{prefix}shift", True),
    ]


def external_section(results: SelectResults, external: External) -> Section:
    summary, checks, title = external.cohort, external.checks, titles_of(results)
    scoring = Scoring(
        presenter_of(summary),
        words.model_name(results.summary.model),
        "external subjects",
        external.predictions["subject"],
        words.threshold_of(results),
        external.prefix,
    )
    shifted = _largest_first(checks.shift, title)
    opening = sentences(
        f"The final models were applied unchanged to {cohort.description(summary)} from "
        f"{summary.cohort or 'a second table'}. No fitted step saw them.",
        performance.feature_problems(external.cohort_tables.features, "external_features", title),
        _shift_finding(shifted),
    )
    parts = [
        opening,
        *performance.scores(results, "external", "External performance"),
        *_curves(checks, scoring),
    ]
    if checks.shift is None and not too_few(summary.n_subjects):
        parts.append(
            "This run is older than the external check's calibration, subgroups and shifts. "
            "The validate command gives them without training again."
        )
    if checks.recalibration is not None:
        parts.append(
            f"{_recalibration(checks.recalibration, scoring.presenter)} {_HOW_RECALIBRATED}"
        )
    parts += [
        *threshold_parts(checks.thresholds, scoring),
        *subgroup_parts(checks.subgroup_scores, scoring, title, "External performance by subgroup"),
        *_shift_parts(shifted, external.prefix),
        *cohort.cohort_parts(external, title),
    ]
    return Section("External check", parts)


def _how_good(results: ValidateResults, scoring: Scoring) -> Answer:
    scores, name = results.tables.performance, results.summary.headline.name
    text = (
        "Performance is withheld, since it would describe fewer than five people. It is in "
        "tables/performance.csv."
    )
    if score := figure_in(scores, metric=name):
        text = sentences(
            f"On {people(results.cohort.n_subjects, 'subject')}, the {scoring.model}'s "
            f"{words.metric_title(name)} is {Style().with_limits(score, INTERVAL)}"
            f"{performance.despite(results.tables.feature_check, titles_of(results))}.",
            sites.finding(results),
            scoring.presenter.second_score(scores),
            words.class_rule(results),
        )
    return Answer(
        "How good is the model here?", text, scoring.presenter.wording.headline_meaning, True
    )


def _caveats(results: ValidateResults) -> Section:
    items = [
        "The model was applied unchanged: nothing in it was fitted to these subjects.",
        *presenter_of(results.cohort).caveats(results.cohort_tables.features["feature"]),
        "Once these results have guided a choice of model or threshold, they no longer test it.",
    ]
    return Section("Caveats", [Bullets(items)])


def document(results: ValidateResults) -> Document:
    tables, title, presenter = results.tables, titles_of(results), presenter_of(results.cohort)
    model, threshold = words.model_name(results.summary.model), words.threshold_of(results)
    scoring = Scoring(presenter, model, "these subjects", tables.predictions["subject"], threshold)
    shifted, again = (
        _largest_first(tables.shift, title),
        _recalibration(tables.recalibration, presenter),
    )
    who = cohort.answer(results)
    overlap = (
        "None of them is named in the training data."
        if results.summary.names_compared
        else "There were no training names to compare with, so make sure that none of them trained "
        "the model."
    )
    answers = [
        replace(who, text=f"{who.text} {overlap}"),
        _how_good(results, scoring),
        Answer("Does it need recalibrating?", again),
        Answer(
            "How do these subjects differ?",
            sentences(
                performance.feature_problems(tables.feature_check, "feature_check", title),
                _shift_finding(shifted),
            ),
        ),
    ]
    scores = performance.score_grids(
        tables.performance,
        results.cohort,
        {"selected": capital(model)},
        "Performance",
        OVER_SUBJECTS,
        True,
    )
    how = [] if tables.recalibration is None else [f"{again} {_HOW_RECALIBRATED}"]
    by_group = subgroup_parts(tables.subgroup_scores, scoring, title, "Performance by subgroup")
    sections = [
        cohort.section(results),
        Section("Performance", [*scores, *_curves(tables, scoring), *how, *by_group]),
        sites.section(results),
        Section("Clinical use", threshold_parts(tables.thresholds, scoring)),
        Section("Shift", _shift_parts(shifted, "")),
        _caveats(results),
    ]
    return Document.answering("How good is the model in this cohort?", answers, sections)
