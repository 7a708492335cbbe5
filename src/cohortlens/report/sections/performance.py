"""How well the model predicts: held out, at sites left out, and in an external cohort."""

from functools import partial

import pandas as pd

from cohortlens.report import words
from cohortlens.report.document import (
    INTERVAL,
    OVER_SUBJECTS,
    Answer,
    Grid,
    Part,
    Plot,
    Section,
    Style,
    capital,
    figure_in,
    people,
    sentences,
    series,
)
from cohortlens.report.figures import performance
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.sections import over_time, sites
from cohortlens.report.sections.clinical_use import Scoring, subgroup_parts, threshold_parts
from cohortlens.report.tables import performance_cells
from cohortlens.report.titles import Titles, titles_of
from cohortlens.results import External, MarkersResults, SelectResults
from cohortlens.results.summaries import CohortSummary
from cohortlens.stats.intervals import interval_columns

COHORTS = {"held_out": "Held out", "new_sites": "Sites left out", "external": "External cohort"}
_PROBLEMS = {
    "absent": "is absent, so the training data stands in",
    "units": "seems to be in other units or categories",
    "range": "often lies outside the training range",
}
_MEMBERS = {
    "linear": "Ridge regression",
    "spline": "Linear splines",
    "cox": "Ridge Cox regression",
    "lasso": "Lasso",
    "boosting": "Boosted trees",
    "forest": "Forest",
}


def _models(results: SelectResults, cohort: str) -> dict[str, str]:
    name = capital(words.model_name(results.summary.model))
    if not words.removal_changed(results, cohort):
        return {"selected": name, "clinical": "Base model"}
    return {
        "selected": f"{name} after removal",
        "everyone": f"{name} on everyone",
        "clinical": "Base model",
    }


def _score(results: SelectResults, cohort: str, metric: str) -> list[float]:
    return figure_in(results.tables.performance, cohort=cohort, model="selected", metric=metric)


def _headline(results: SelectResults, cohort: str, where: str, doubts: str) -> str:
    name = results.summary.headline.name
    if not (score := _score(results, cohort, name)):
        return (
            f"{where}, performance is withheld, since it would describe fewer than five people. "
            "It is in tables/performance.csv."
        )
    return (
        f"{where}, the {words.model_name(results.summary.model)}'s {words.metric_title(name)} is "
        f"{Style().with_limits(score, INTERVAL)}{doubts}."
    )


def despite(features: pd.DataFrame, title: Titles) -> str:
    """Return what must stand beside a score, given the check of the cohort's features."""
    if not len(names := features.query("problem == 'units'")["feature"]):
        return ""
    return (
        f", although {series(map(title, names))} "
        f"{'seems' if len(names) == 1 else 'seem'} to be in other units there"
    )


def _externally(results: SelectResults, external: External) -> str:
    doubts = despite(external.cohort_tables.features, titles_of(results))
    where = f"On {people(external.cohort.n_subjects, 'external subject')}"
    return _headline(results, "external", where, doubts)


def answer(results: SelectResults) -> Answer:
    presenter, summary = presenter_of(results.cohort), results.summary
    found = [_headline(results, "held_out", "On held-out subjects", "")]
    if _score(results, "held_out", summary.headline.name):
        found += [
            sites.finding(results),
            presenter.second_score(
                results.tables.performance.query("cohort == 'held_out' and model == 'selected'")
            ),
            over_time.drop_out_warning(results),
            words.class_rule(results) if words.threshold_of(results) else "",
        ]
    if results.cohort.rows_as_subjects:
        found.append(f"{capital(words.ROWS_AS_PEOPLE)}.")
    if _score(results, "new_sites", summary.headline.name):
        found.append(
            _headline(
                results, "new_sites", "At sites left out", sites.within_those_left_out(results)
            )
        )
    if results.external:
        found.append(_externally(results, results.external))
    terms = sentences(
        "Held-out subjects played no part in fitting the model that scores them.",
        "The blend is a weighted mix of linear models and trees."
        if summary.model == "blend"
        else "",
        presenter.wording.headline_meaning,
    )
    is_verdict = not words.tests_removal(results)
    return Answer("How good is the model?", sentences(*found), terms, is_verdict)


def scores(results: SelectResults, cohort: str, heading: str) -> list[Part]:
    table, caption = results.tables.performance.query("cohort == @cohort"), OVER_SUBJECTS
    if table.empty:
        return []
    if cohort == "new_sites":
        caption = sites.resampling(results)
    if is_first := cohort == "held_out":
        caption = sentences(caption, words.class_rule(results))
    return score_grids(table, results.cohort, _models(results, cohort), heading, caption, is_first)


def score_grids(
    table: pd.DataFrame,
    cohort: CohortSummary,
    models: dict[str, str],
    heading: str,
    caption: str,
    explained: bool,
) -> list[Part]:
    """Only a report's first such table has its terms `explained`."""
    if table.empty:
        return []
    presenter = presenter_of(cohort)
    if explained:
        wording = presenter.wording
        caption = sentences(caption, wording.error_meaning, wording.scores_caption)
    if by_horizon := over_time.by_horizon(table, cohort, heading, explained):
        table = table[table["class"].isna()]
    cells = performance_cells(table, models, presenter)
    return [Grid(heading, caption, cells, "performance"), *by_horizon]


def _members(results: SelectResults) -> list[Part]:
    if (table := results.tables.models) is None or len(table) < 2:
        return []
    presenter = presenter_of(results.cohort)
    headline, error = presenter.outcome.headline, presenter.outcome.error
    figures = table[interval_columns(headline.name)].to_numpy()
    style = presenter.style(error.name, table[error.name].median() / 10)
    cells = pd.DataFrame(
        {
            "Model": [
                _MEMBERS.get(name) or capital(words.model_name(name)) for name in table["model"]
            ],
            capital(headline.title): [Style(3).with_limits(row) for row in figures],
            capital(error.title): list(map(style.one, table[error.name])),
            f"The blend's lead in {headline.title} (points)": [
                words.change(row, headline.name, "")
                for row in table[["lead", "lead_low", "lead_high"]].to_numpy()
            ],
        }
    )
    caption = (
        "Each member is scored alone on the same held-out subjects, with 95% intervals. The blend "
        "was chosen in advance: picking the best row here would flatter it."
    )
    return [Grid("The blend and its members", caption, cells, "models")]


def roc_plot(
    roc: pd.DataFrame | None, cohort: CohortSummary, titles: dict[str, str], who: str
) -> list[Plot]:
    if roc is None or roc.empty:
        return []
    if len(cohort.classes) == 2:
        models = titles.items()
        curves = {name: rows for model, name in models if len(rows := roc[roc["model"] == model])}
    else:
        by_class = roc[roc["model"] == "selected"].groupby("class", sort=False)
        curves = {str(name): rows for name, rows in by_class}
    caption = (
        "At every threshold, the share of a class that is found (sensitivity) against the share of "
        f"the rest that is taken for it, among {who}. Closer to the top left is better; the "
        "diagonal is chance."
    )
    return [Plot("roc", "ROC curves", caption, partial(performance.roc, curves))]


def calibration_plot(results: SelectResults | MarkersResults) -> list[Part]:
    curves = results.tables.calibration
    return (
        [presenter_of(results.cohort).calibration_plot(curves, "held-out rows")]
        if len(curves)
        else []
    )


def _held_out(results: SelectResults) -> Scoring:
    model, threshold = words.model_name(results.summary.model), words.threshold_of(results)
    subjects = results.tables.predictions["subject"]
    return Scoring(presenter_of(results.cohort), model, "held-out subjects", subjects, threshold)


def clinical_use(results: SelectResults) -> Section:
    return Section("Clinical use", threshold_parts(results.tables.thresholds, _held_out(results)))


def section(results: SelectResults) -> Section:
    tables = results.tables
    parts = [
        *scores(results, "held_out", "Held-out performance"),
        *roc_plot(tables.roc, results.cohort, _models(results, "held_out"), "held-out rows"),
        *over_time.risk_groups(tables.risk_groups, results.cohort, "held-out subjects"),
        *calibration_plot(results),
        *_members(results),
        *subgroup_parts(
            results.tables.subgroup_scores,
            _held_out(results),
            titles_of(results),
            "Held-out performance by subgroup",
        ),
    ]
    if at_sites := scores(results, "new_sites", "Performance at sites left out"):
        parts += [
            "Next, whole sites were left out, in up to five folds, and every step ran on the "
            "others.",
            *at_sites,
        ]
    return Section("Performance", parts)


def feature_problems(table: pd.DataFrame, name: str, title: Titles) -> str:
    if table.empty:
        return f"The check of their features is in tables/{name}.csv."
    found = [
        f"Each of these {_PROBLEMS[str(problem)]}: {series(map(title, rows['feature']))}."
        for problem, rows in table.groupby("problem")
    ]
    return " ".join(found) or "The features match the training data in name, units and range."
