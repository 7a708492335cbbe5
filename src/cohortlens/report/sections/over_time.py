"""What only a time to an event has: horizons, risk groups, censoring and effects over time."""

from functools import partial

import pandas as pd

from cohortlens.outcomes.horizons import time_grid
from cohortlens.report.document import (
    INTERVAL,
    OVER_SUBJECTS,
    WITHHELD,
    Grid,
    Part,
    Plot,
    Section,
    Style,
    capital,
    figure_in,
    people,
    sentences,
)
from cohortlens.report.figures import times
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.titles import titles_of
from cohortlens.report.words import whose_shap
from cohortlens.results import SelectResults
from cohortlens.results.summaries import CohortSummary, NestedSummary

_MOST_EFFECTS = 6


def by_horizon(
    scores: pd.DataFrame, cohort: CohortSummary, heading: str, explained: bool
) -> list[Part]:
    if (scores := scores.dropna(subset="class")).empty or not cohort.horizons:
        return []
    presenter = presenter_of(cohort)
    rows = {
        presenter.wording.scores[metric]: ("selected", metric)
        for metric in scores["metric"].unique()
    }
    if (scores["model"] == "clinical").any():
        rows["AUC of the base model"] = ("clinical", "auc")
    cells = pd.DataFrame({"Score": list(rows)})
    for horizon in cohort.horizons:
        own = scores[scores["class"] == f"{horizon:g}"]
        cells[f"By {horizon:g} {presenter.time_unit}"] = [
            presenter.style(metric, 0).with_limits(figure_in(own, model=model, metric=metric))
            if len(own)
            else WITHHELD
            for model, metric in rows.values()
        ]
    caption = OVER_SUBJECTS
    if explained:
        caption += (
            " The AUC is the chance that a subject with the event by then gets a higher risk than "
            "one without. The observed risk is the Aalen-Johansen estimate, which allows for "
            "censoring and competing events. A calibration slope of 1 is ideal, and one below 1 "
            "means that the risks are too extreme."
        )
    return [Grid(f"{heading}, by horizon", caption, cells, "performance")]


def risk_groups(table: pd.DataFrame | None, cohort: CohortSummary, who: str) -> list[Plot]:
    if table is None or table.empty:
        return []
    presenter = presenter_of(cohort)
    caption = (
        f"{capital(who)} are cut into thirds by their predicted risk at the last horizon. Solid "
        "lines are observed, with 95% bands, and dashed ones predicted. Those at risk are still "
        "followed and have had no event; a curve stops when fewer than five are left."
    )
    grid = (0, *time_grid(cohort.horizons))
    draw = partial(times.risk_groups, table, grid, presenter.outcome.names[0], presenter.time_unit)
    return [Plot("risk_groups", "Risk over time, by risk group", caption, draw)]


def _drop_out(results: SelectResults) -> tuple[float, float, float] | None:
    summary = results.summary
    if not isinstance(summary, NestedSummary):
        return None
    score, interval = summary.drop_out_concordance, summary.drop_out_concordance_interval
    return None if score is None or interval is None else (score, *interval)


def drop_out_warning(results: SelectResults) -> str:
    if (score := _drop_out(results)) and score[1] > 0.5:
        return "The features also predict who is censored early, so these scores may be biased."
    return ""


def _drop_out_finding(results: SelectResults) -> str:
    if not (score := _drop_out(results)):
        return "Too few left before the last horizon to test whether the features predict that."
    return sentences(
        "A Cox model of the features predicts who is censored before the last horizon, with a "
        f"held-out concordance of {Style().with_limits(score, INTERVAL)}.",
        "That is better than chance, so the assumption is in doubt, and the scores and observed "
        "risks may be biased. A feature that tells the date of entry can cause this too, since "
        "late entrants are followed for less time."
        if drop_out_warning(results)
        else "That is not clearly better than chance.",
        "No test can show whether leaving depends on something that was not measured.",
    )


def censoring(results: SelectResults) -> Section:
    cohort = results.cohort
    if not cohort.horizons:
        return Section("Censoring", [])
    parts = [
        "Every score assumes that those who were censored would have fared like those who stayed. "
        "If people leave because they are getting worse, the risks are too low.",
        _drop_out_finding(results),
    ]
    if cohort.uncounted_deaths:
        parts.append(
            f"{capital(people(cohort.uncounted_deaths, 'subject'))} died more than "
            f"{cohort.death_window:g} months after their last diagnosis, or on an unknown date. "
            "They count as censored, since an event could have gone unseen in between."
        )
    return Section("Censoring", parts)


def effects(results: SelectResults) -> list[Part]:
    if not results.cohort.horizons:
        return []
    parts: list[Part] = []
    if results.summary.shap_units == "log hazard":
        parts.append(
            "The hazard is the rate of the event among those still at risk. A SHAP value of 0.7 in "
            "log hazard doubles it."
        )
    if (table := results.tables.effects_over_time) is None:
        return [*parts, "Effects over time need a forest: choose --model blend or forest."]
    leading = table[table["feature"].isin(table["feature"].unique()[:_MOST_EFFECTS])]
    caption = sentences(
        "The mean absolute SHAP value of the leading features, in points of risk by each time.",
        "These explain the blend's forest alone, before calibration."
        if results.summary.model == "blend"
        else "These explain the forest before calibration.",
        whose_shap(results),
        "A feature can also act on the risk through the competing event."
        if results.cohort.competing
        else "",
    )
    named = leading.assign(feature=leading["feature"].map(titles_of(results)))
    draw = partial(times.effects, named, presenter_of(results.cohort).time_unit)
    return [*parts, Plot("effects_over_time", "How effects grow and fade", caption, draw)]
