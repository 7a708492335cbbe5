"""What the model adds to a base model of routine features."""

import pandas as pd

from cohortlens.report import words
from cohortlens.report.document import (
    Answer,
    Grid,
    Section,
    Style,
    counted,
    figure_in,
    sentences,
    series,
)
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.sections.performance import COHORTS
from cohortlens.report.titles import titles_of
from cohortlens.results import NestedResults, SelectResults

_QUESTION = "What does it add to a base model?"
_MOST_LISTED_FIRST = 8
POINT = "A point is 0.01."


def _features(results: SelectResults) -> list[str]:
    if (named := results.summary.base_features) is not None:
        return list(named)
    # Runs of 0.2.0 took all but the volumes, unless that left nothing.
    table = results.cohort_tables.features
    return list(table["feature"][table["kind"] != "volume"]) or list(table["feature"])


def _is_same_learner(results: SelectResults) -> bool:
    return isinstance(results, NestedResults) and results.summary.base_features is not None


def base_model(results: SelectResults, most: int = 100) -> str:
    """Say what the base model is, if there is one."""
    if not (features := _features(results)):
        return ""
    linear = words.model_name(presenter_of(results.cohort).outcome.linear_model)
    if len(features) == results.cohort.n_features:
        return f"The base model is a {linear} on the same features."
    listed = series(map(titles_of(results), features), most)
    if _is_same_learner(results):
        return f"The base model uses only {listed}, and is fitted in the same way."
    return f"The base model is a {linear} that uses only {listed}."


def answer(results: SelectResults) -> Answer:
    if not (base := base_model(results, _MOST_LISTED_FIRST)):
        return Answer(
            _QUESTION, "No base model was fitted. To compare with one, name its features in --base."
        )
    tables, metric = results.tables, results.summary.headline.name
    gain = figure_in(tables.comparisons, cohort="held_out", against="clinical", metric=metric)
    if not gain:
        return Answer(_QUESTION, f"{base} The comparison is withheld, as performance is.")
    score = figure_in(tables.performance, cohort="held_out", model="clinical", metric=metric)
    _, low, high = gain
    if _is_same_learner(results):
        others = counted(results.cohort.n_features - len(_features(results)), "other feature")
        subject = f"Adding the {others.removeprefix('1 ')}"
        effect = "raises it" if low > 0 else "lowers it" if high < 0 else "gives no clear gain"
    else:
        subject = f"The {words.model_name(results.summary.model)}"
        effect = (
            "does better" if low > 0 else "does worse" if high < 0 else "does not clearly differ"
        )
    text = sentences(
        base,
        f"Its held-out {words.metric_title(metric)} is {Style().one(score[0])}.",
        f"{subject} {effect}: {words.change(gain, metric)}.",
    )
    return Answer(_QUESTION, text, POINT)


def gains_by_cohort(results: SelectResults, against: str) -> pd.DataFrame:
    """Write the stored model's gains over another, with a row for each place that scored both."""
    rows = results.tables.comparisons.query("against == @against")
    return pd.DataFrame(
        {"Scored on": COHORTS[str(cohort)]}
        | {
            words.gain_heading(metric): words.change(gain, metric, "")
            for metric, *gain in own[["metric", "estimate", "low", "high"]].to_numpy()
        }
        for cohort, own in rows.groupby("cohort", sort=False)
    )


def section(results: SelectResults) -> Section:
    if (cells := gains_by_cohort(results, "clinical")).empty:
        return Section("Added value", [])
    caption = (
        "Both models are scored on the same subjects, with 95% intervals. A gain above zero is "
        "better, for errors too."
    )
    grid = Grid("Gains over the base model", caption, cells, "comparisons")
    return Section("Added value", [base_model(results), grid])
