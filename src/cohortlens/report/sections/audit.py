"""Who was removed, by what rule, and whether any group is worse off."""

from functools import partial

import pandas as pd

from cohortlens.report import words
from cohortlens.report.document import (
    WITHHELD,
    Grid,
    Part,
    Plot,
    Section,
    capital,
    counted,
    p_value,
    people,
    percent,
    series,
)
from cohortlens.report.figures import values
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.tables import with_remainders
from cohortlens.report.titles import Titles, titles_of
from cohortlens.results import NestedResults, PaperResults, SelectResults


def left_out(results: SelectResults) -> str:
    n_removed, n = results.summary.n_removed, len(results.tables.values)
    if not n_removed:
        return f"The final model keeps all {n:,} training subjects."
    return (
        f"The final model leaves out {n_removed:,} of {n:,} training subjects "
        f"({percent(n_removed / n)})."
    )


def _decision(results: SelectResults) -> str:
    summary = results.summary
    by, wording = summary.decided_by, presenter_of(results.cohort).wording
    if isinstance(results, PaperResults):
        rule = (
            f"The lowest {words.valuation_name(by)} values decided, at the cutoff that was best "
            "on the validation set."
        )
    elif summary.decided_by_rule:
        rule = "The removal rule decided, not the subjects' values."
        if results.settings.method:
            rule += " The requested values were mostly sampling noise, so they were not used."
    else:
        rule = (
            f"The removal rule set how many of each {wording.stratum} go, and the lowest "
            f"{words.method_title(by)} values chose who."
        )
    if isinstance(results, NestedResults) and results.summary.noisy_folds:
        rule += (
            f" In {counted(results.summary.noisy_folds, 'outer fold')} the values were "
            "mostly noise, and the removal rule chose."
        )
    return f"{left_out(results)} {rule}"


def _group_names(table: pd.DataFrame, title: Titles) -> list[str]:
    return [
        f"{capital(title(variable))}: {group}"
        for variable, group in zip(table["variable"], table["group"], strict=True)
    ]


def _variable_titles(results: SelectResults) -> Titles:
    heading, known = presenter_of(results.cohort).wording.stratum_heading, titles_of(results)
    return lambda variable: heading if variable == "class" else known(variable)


def section(results: SelectResults) -> Section:
    summary, tables, audit = results.summary, results.tables, results.tables.audit
    parts: list[Part] = [_decision(results)]
    title = _variable_titles(results)
    if summary.n_removed and audit.empty:
        parts.append("Too few were removed to describe them here. See tables/audit.csv.")
    elif summary.n_removed:
        uneven = [
            f"{title(str(name))} (p = {p_value(rows['p'].iloc[0])})".replace("= <", "< ")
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
            f"dashed line is the share overall. {words.SMALL_GROUPS}"
        )
        parts.append(
            Plot(
                "audit",
                "Who was removed",
                caption,
                partial(
                    values.removed_by_group,
                    audit,
                    _group_names(audit, title),
                    summary.n_removed / len(tables.values),
                ),
            )
        )
    rate = tables.subjects.get("removal_rate")
    if isinstance(results, NestedResults) and rate is not None and rate.max() > 0.2:
        parts.append(
            f"Over {results.summary.n_resamples} bootstrap resamples of the cohort, the removal "
            f"rule removed {people((rate >= 0.8).sum(), 'subject')} at least four times in five, "
            f"and {people(((rate > 0.2) & (rate < 0.8)).sum(), 'other')} more than one time in "
            "five."
        )
    return Section("Who was removed", [*parts, *_by_subgroup(results), review_list(results)])


def review_list(results: SelectResults) -> str:
    review = results.tables.review
    reasons = series(
        f"{people(review[column].sum())} with {reason}"
        for column, reason in presenter_of(results.cohort).wording.review_reasons.items()
        if review[column].any()
    )
    who = "were removed or valued lowest" if results.summary.n_removed else "were valued lowest"
    return (
        f"The review list (tables/review.csv) gives reasons for {people(len(review), 'subject')} "
        f"who {who}{f': {reasons}' if reasons else ''}."
    )


def _by_subgroup(results: SelectResults) -> list[Part]:
    groups, presenter = results.tables.subgroups, presenter_of(results.cohort)
    if groups.empty or not words.removal_changed(results):
        return []
    names = _group_names(groups, _variable_titles(results))
    shown = pd.DataFrame({"Group": names, "Subjects": groups["subjects"]})
    size = groups[f"{presenter.outcome.error.name}_before"].median() / 10
    for name, heading in presenter.wording.subgroup_scores.items():
        shown[heading] = [
            WITHHELD
            if pd.isna(scores[0])
            else " \u2192 ".join(map(presenter.style(name, size).one, scores))
            for scores in groups[[f"{name}_before", f"{name}_after"]].to_numpy()
        ]
    metric = results.summary.gain_metric
    shown[words.gain_heading(metric)] = [
        words.change(row, metric, "") for row in groups[["gain", "low", "high"]].to_numpy()
    ]
    total = results.tables.predictions["subject"].nunique()
    shown = with_remainders(shown, groups, total, _variable_titles(results))
    caption = (
        "Held-out scores before \u2192 after removal, in the groups of the table of performance by "
        "subgroup. Among this many 95% intervals, a few will exclude zero by chance."
    )
    return [Grid("The effect of removal by subgroup", caption, shown, "subgroups", collapsed=True)]
