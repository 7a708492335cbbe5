"""What an exported model may say of its training data: features, readings and settings."""

from collections.abc import Callable, Collection
from dataclasses import replace
from math import ceil, floor, log10
from typing import Any

import pandas as pd

from cohortlens.arrays import Ints
from cohortlens.cohort.columns import own_name
from cohortlens.cohort.comparison import Profile, profile
from cohortlens.cohort.conditions import Condition
from cohortlens.cohort.training import Training
from cohortlens.errors import CohortError
from cohortlens.settings import Settings
from cohortlens.stats.privacy import LEAST_PEOPLE, shared_range, too_few
from cohortlens.tables.reading import GUESS, Reading
from cohortlens.tables.spelling import spelling_key
from cohortlens.tables.table import bare

# Only what is listed leaves the run, so that a new fact or option is left out until it is judged.
_FACTS = (
    "averages_gaps", "complete_cases", "fixed_traits",
    "simulated", "time_in_months", "visit_unit", "outcome", "outcome_name", "classes",
    "classes_ordered", "conversion", "horizon", "horizons", "event", "competing",
    "slope_from_baseline", "atlas", "tool", "titles", "harmonised", "site_column",
)  # fmt: skip
_SETTINGS = (
    "label", "outcome", "id", "time", "time_unit", "features", "drop", "keep", "positive",
    "classes", "merge", "from_", "to", "horizon", "death_window", "duration", "start", "event",
    "competing", "site", "family", "covariates", "follow_up", "seed", "quick", "protocol", "model",
    "method", "metric", "budget", "remove", "base", "threshold", "explainer", "landmark",
    "harmonise", "measures",
)  # fmt: skip


def shared_training(
    trained: Training, rows: pd.DataFrame, people: Ints, rules: Settings
) -> Training:
    """`rows` hold the features of the `people`."""
    known = _profile(rows, people)
    named = [*trained.outcome.classes, *rules.classes, *rules.event, *rules.competing]
    named += [*trained.facts.get("conversion", ()), rules.positive or ""]
    named += [name for text in rules.merge for name in text.partition("=")[2].split(",")]
    if "conversion" in trained.facts:  # every declared stage decides who converts
        label = (
            each for name, each in trained.readings.items() if bare(name) == bare(rules.label or "")
        )
        named += [
            level
            for each in label
            if each.source_of("categories") != GUESS
            for level in each.levels
        ]
    by_column = {bare(own_name(name)): seen for name, seen in known.items()}
    readings = {
        name: _with_levels(reading, by_column[bare(name)].get("levels", ()) if is_used else named)
        for name, reading in trained.readings.items()
        for is_used in [bare(name) in by_column]
    }
    facts = {name: trained.facts[name] for name in _FACTS if name in trained.facts}
    return replace(trained, facts=facts, profile=known, readings=readings, family_names=frozenset())


def _with_levels(reading: Reading, levels: Collection[str]) -> Reading:
    if reading.type == "number":
        return reading
    keys = {spelling_key(level.strip()) for level in levels}
    pairs = (pair for pair in reading.categories if keys & set(map(spelling_key, pair)))
    return replace(reading, categories=tuple(pairs))


def _profile(rows: pd.DataFrame, people: Ints) -> Profile:
    known = profile(rows, people)
    for name, column in rows.items():
        measured = len(set(people[column.notna().to_numpy()]))
        if 0 < measured < 2 * LEAST_PEOPLE - 1:
            raise CohortError(
                f"Fewer than {2 * LEAST_PEOPLE - 1} subjects have a value of {name!r}, so the "
                "model gives theirs away. Train it again with that feature in --drop."
            )
        seen = known[str(name)]
        if "levels" in seen:
            holders = pd.Series(people).groupby(column.to_numpy()).nunique()
            seen["levels"] = holders.index[~too_few(holders)].tolist()
        elif measured:
            known[str(name)] = _of_numbers(column, people, seen)
    return known


def _of_numbers(column: pd.Series, people: Ints, seen: dict[str, Any]) -> dict[str, Any]:
    """The fifth lowest value is still one person's, so the limits are rounded inwards."""
    digits = 1 - floor(log10(seen["sd"])) if seen["sd"] > 0 else 9
    low, high = shared_range(column, people) or (seen["median"],) * 2

    def rounded(value: float, way: Callable[[float], int] = round) -> float:
        return float(round(way(round(value * 10.0**digits, 6)) / 10.0**digits, digits))

    low, high = sorted((rounded(low, ceil), rounded(high, floor)))
    return {
        "low": low,
        "high": high,
        "median": rounded(seen["median"]),
        "mean": seen["mean"],
        "sd": seen["sd"],
        "beyond": round(float(1 - column.dropna().between(low, high).mean()), 2),
    }


def naming_conditions(rules: Settings, described: Collection[str], n_subjects: int) -> list[str]:
    """Return the conditions of `--where` that may pick people out by name or number."""
    keys = {bare(name) for name in (rules.id, rules.family, "subject", "RID", "PTID") if name}
    groups = {bare(name) for name in (*described, rules.label, rules.site, "site") if name}
    return [
        text
        for text in rules.where
        if any(
            bare(each.column) in keys
            or (each.relation == "not in" and bare(each.column) not in groups)
            or (each.relation == "in" and LEAST_PEOPLE * len(each.values) > n_subjects)
            for alternative in Condition.parse(text).alternatives
            for each in alternative
        )
    ]


def shared_settings(rules: Settings, withheld: Collection[str]) -> Settings:
    """Return the settings without any path, and without the `withheld` conditions."""
    listed = {name: value for name, value in rules if name in _SETTINGS}
    return type(rules)(**listed, where=tuple(text for text in rules.where if text not in withheld))
