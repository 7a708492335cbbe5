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
    number,
    p_value,
    people,
    percent,
    series,
)
from cohortlens.report.figures import values
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.outcomes.base import Presenter
from cohortlens.report.titles import Titles, titles_of
from cohortlens.results import NestedResults, PaperResults, SelectResults


def decision(results: SelectResults) -> str:
    summary = results.summary
    n_removed = summary.n_removed
    n = len(results.tables.values)
    by, wording = summary.decided_by, presenter_of(results.cohort).wording
    if isinstance(results, PaperResults):
        rule = (
            f"The lowest {words.valuation_name(by)} values decided, at the cutoff that was best "
            "on the validation set."
        )
    elif summary.decided_by_rule:
        rule = (
            "The removal rule decided, not the values: a subject is removed when models "
            f"fitted without them {wording.contradiction}, and enough such subjects exist."
        )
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
    share = f" ({percent(n_removed / n)})" if n_removed else ""
    return (
        f"The final model leaves out {f'{n_removed:,}' if n_removed else 'none'} of {n:,} "
        f"subjects{share}. {rule}"
    )


def _group_names(table: pd.DataFrame, title: Titles) -> list[str]:
    return [
        f"{capital(title(variable))}: {group}"
        for variable, group in zip(table["variable"], table["group"], strict=True)
    ]


def section(results: SelectResults) -> Section:
    summary, tables, metric = (results.summary, results.tables, results.summary.valuation.metric)
    audit, review, groups = tables.audit, tables.review, tables.subgroups
    parts: list[Part] = [decision(results)]
    presenter, known = presenter_of(results.cohort), titles_of(results)

    def title(variable: str) -> str:
        return presenter.wording.stratum_heading if variable == "class" else known(variable)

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
    if isinstance(results, NestedResults):
        rate = tables.subjects["removal_rate"]
        parts.append(
            f"Over {results.summary.n_resamples} bootstrap resamples of the cohort, the removal "
            f"rule removed {people((rate >= 0.8).sum(), 'subject')} at least four times in five, "
            f"and {people(((rate > 0.2) & (rate < 0.8)).sum(), 'other')} more than one time in "
            "five."
        )
    reasons = series(
        f"{people(review[column].sum())} with {reason}"
        for column, reason in presenter.wording.review_reasons.items()
    )
    parts.append(
        f"The review list (tables/review.csv) gives reasons for {people(len(review), 'subject')} "
        f"who were removed or valued lowest: {reasons}."
    )
    if len(groups):
        parts.append(_subgroups(groups, metric, presenter, title))
    return Section("Who was removed", parts)


def _subgroups(groups: pd.DataFrame, metric: str, presenter: Presenter, title: Titles) -> Grid:
    shown = pd.DataFrame({"Group": _group_names(groups, title), "Subjects": groups["subjects"]})
    size = groups[f"{presenter.outcome.error.name}_before"].median() / 10
    for name, heading in presenter.wording.subgroup_scores.items():
        digits = presenter.score_digits(name, size)
        shown[heading] = [
            WITHHELD
            if pd.isna(before)
            else f"{number(before, digits)} \u2192 {number(after, digits)}"
            for before, after in groups[[f"{name}_before", f"{name}_after"]].to_numpy()
        ]
    shown[f"Gain in {words.METRICS[metric]}"] = [
        words.change(row, metric, "") for row in groups[["gain", "low", "high"]].to_numpy()
    ]
    caption = f"Before \u2192 after removal. {presenter.wording.subgroups_caption}"
    return Grid("Held-out performance by subgroup", caption, shown, "subgroups")
