"""Whether the sample was large enough, and what its gaps do to the result."""

from functools import partial

import pandas as pd

from cohortlens.report import words
from cohortlens.report.document import (
    INTERVAL,
    Grid,
    Part,
    Plot,
    Section,
    Style,
    capital,
    counted,
    number,
    people,
    percent,
    sentences,
)
from cohortlens.report.figures.sample_size import learning_curve
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.tables import count_and_share
from cohortlens.report.titles import titles_of
from cohortlens.results import NestedResults, SelectResults
from cohortlens.stats.privacy import too_few

_SCORE, _GAIN = ["estimate", "low", "high"], ["gain", "gain_low", "gain_high"]


def _without_removal(results: SelectResults) -> str:
    return "Nobody is removed in these fits." if words.removal_changed(results) else ""


def _most_demanding(table: pd.DataFrame) -> "pd.Series[float]":
    """Return the row that decides: by held-out R², unless for some class there is none."""
    own, assumed = (table[table["basis"] == basis] for basis in ("held_out", "assumed"))
    rows = own if own["needed"].notna().all() else assumed
    return rows.iloc[int(rows["needed"].argmax())]


def shortfall(results: SelectResults) -> str:
    """Return a caveat if the sample is smaller than the criteria ask."""
    if not isinstance(results, NestedResults) or (table := results.tables.sample_size) is None:
        return ""
    row = _most_demanding(table)
    if row["needed"] <= row["subjects"]:
        return ""
    return (
        f"The sample is smaller than the {row['needed']:,.0f} subjects that Riley's criteria ask "
        "for, so another sample could give single subjects quite different predictions."
    )


def _criteria(results: NestedResults) -> list[Part]:
    if (table := results.tables.sample_size) is None:
        return []
    presenter, row = presenter_of(results.cohort), _most_demanding(table)
    events, slopes = table["events"].min(), int(row["parameters"])
    count, unit = (row["subjects"], "subjects") if pd.isna(events) else (events, "events")
    basis = (
        "at this model's held-out R\u00b2"
        if str(row["basis"]) == "held_out"
        else "at an assumed R\u00b2, since the held-out one is not above zero"
    )
    verdict = "meets that" if row["needed"] <= row["subjects"] else "falls short"
    text = sentences(
        f"There are {count:,.0f} {presenter.wording.events} for "
        f"{counted(slopes, 'parameter')}: {number(count / slopes, 1)} {unit} per parameter.",
        f"Riley's criteria ask for {row['needed']:,.0f} subjects {basis}, so the sample of "
        f"{row['subjects']:,.0f} {verdict}.",
    )
    cells = pd.DataFrame(
        {
            "Basis": table["basis"].map({"held_out": "Held out", "assumed": "Assumed"}),
            "R\u00b2": [number(r2) for r2 in table["share_of_most_r2"]],
        }
    )
    if "class" in table and table["class"].nunique() > 1:
        cells.insert(0, "Class against the rest", table["class"])
    for name in ("shrinkage", "optimism", "precision", "needed"):
        cells[capital(name)] = [number(size, 0) for size in table[name]]
    caption = sentences(
        "Subjects needed for slopes that shrink by at most a tenth, for an optimism in R\u00b2 of "
        f"at most 0.05, and for {presenter.wording.precise} (Riley et al., 2019).",
        "" if pd.isna(events) else "R\u00b2 is Nagelkerke's.",
        "A parameter is a numeric feature or a category beyond the first. The criteria are for "
        "planning a plain regression: trees can need more, and the held-out R\u00b2 is itself an "
        "estimate. The assumed one is their advice where nothing is known.",
    )
    return [text, Grid("Subjects needed", caption, cells, "sample_size", collapsed=True)]


def _learning(results: NestedResults) -> list[Part]:
    if (table := results.tables.learning_curve) is None:
        return []
    if len(table) < 2:
        return ["There is no learning curve: the model cannot be fitted on fewer subjects."]
    metric = results.summary.headline.name
    name, halves = words.metric_title(metric), table[:-1].query("share >= 0.5")
    start, end = (halves if len(halves) else table).iloc[0], table.iloc[-1]
    meaning = (
        "The score was still rising, so more subjects would probably help."
        if start["gain_low"] > 0
        else "That is no clear rise, but the interval does not rule one out."
        if start["gain_high"] > 0
        else "More subjects did not help."
    )
    text = (
        f"Going from {start['subjects']:,.0f} training subjects to {end['subjects']:,.0f} changes "
        f"the held-out {name} by {words.change(start[_GAIN], metric)}. {meaning}"
    )
    caption = sentences(
        "Each outer fold's model is fitted again on part of its training subjects, and scored on "
        "the same held-out ones. The band is the 95% interval.",
        _without_removal(results),
    )
    draw = partial(learning_curve, table, name)
    return [text, Plot("learning_curve", "Learning curve", caption, draw)]


def _complete_cases(results: NestedResults, table: pd.DataFrame) -> str:
    rows = table.set_index(["scored_on", "trained_on"])
    with_gaps = int(rows["subjects"]["incomplete", "everyone"])
    if too_few(with_gaps):
        return "Fewer than five subjects lack a feature, so complete cases are not scored apart."
    metric, share = results.summary.headline.name, percent(with_gaps / results.cohort.n_subjects)
    found = [f"{capital(people(with_gaps, 'subject'))} ({share}) lack at least one feature."]
    scores = {key: row for key, row in rows.iterrows() if pd.notna(row["estimate"])}
    if (complete := scores.get(("complete", "everyone"))) is None:
        return sentences(*found, "Too few are complete to check the result on them alone.")
    others = scores.get(("incomplete", "everyone"))
    found.append(
        f"The held-out {words.metric_title(metric)} is "
        f"{Style().with_limits(complete[_SCORE], INTERVAL)} among complete cases"
        + (
            "."
            if others is None
            else f", and {Style().with_limits(others[_SCORE])} among the rest."
        )
    )
    if (refit := scores.get(("complete", "complete"))) is None:
        return sentences(*found, "Too few are complete to train on them alone.")
    verdict = (
        "the result holds within that margin"
        if refit["gain_low"] <= 0 <= refit["gain_high"]
        else "the result depends on the incomplete cases"
    )
    found.append(
        f"Trained and scored on complete cases alone, it is {Style().with_limits(refit[_SCORE])}. "
        f"Training on everyone changes that by {words.change(refit[_GAIN], metric)}, so {verdict}."
    )
    return sentences(*found, _without_removal(results))


def _missing(results: SelectResults) -> list[Part]:
    features = results.cohort_tables.features
    if (gaps := features[features["missing"] > 0]).empty:
        return ["No feature has a missing value."]
    gaps = gaps.sort_values("missing", ascending=False, kind="stable")
    cells = pd.DataFrame(
        {
            "Feature": list(map(titles_of(results), gaps["feature"])),
            "Rows missing": [count_and_share(n, results.cohort.n_rows) for n in gaps["missing"]],
        }
    )
    caption = f"{len(gaps):,} of {counted(len(features), 'feature')} have gaps, the most first."
    parts: list[Part] = [Grid("Missing data", caption, cells, "features", collapsed=True)]
    if isinstance(results, NestedResults) and (table := results.tables.complete_cases) is not None:
        parts.insert(0, _complete_cases(results, table))
    return parts


def section(results: SelectResults) -> Section:
    if not isinstance(results, NestedResults):
        return Section("Missing data", _missing(results))
    size = [*_criteria(results), *_learning(results)]
    if not size and results.summary.base_features is None:
        size = ["Decision curves, sample size criteria and a learning curve need a new run."]
    return Section("Was the sample large enough?", [*size, *_missing(results)])
