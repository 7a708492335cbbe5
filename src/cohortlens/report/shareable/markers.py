"""What may be said about groups of visits, subgroups and courses."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from cohortlens.report.shareable.people import calibration
from cohortlens.results import MarkersResults
from cohortlens.results.tables import MarkersTables
from cohortlens.stats.privacy import LEAST_PEOPLE, people_by, too_few, withheld

_TAILS = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.25, "q95": 0.05}
_FEW_OUTCOMES = re.compile(r"\b\d+(?= subjects convert| do not)")


def reasons(skipped: Mapping[str, str]) -> dict[str, str]:
    def count(found: re.Match[str]) -> str:
        return f"fewer than {LEAST_PEOPLE}" if too_few(int(found[0])) else found[0]

    return {name: _FEW_OUTCOMES.sub(count, why) for name, why in skipped.items()}


def _reached_quantiles(table: pd.DataFrame, share_of_few: pd.Series) -> pd.DataFrame:
    """Keep a quantile only if more lies beyond it than four people could account for."""
    return table.assign(
        **{name: table[name].where(share_of_few < tail) for name, tail in _TAILS.items()}
    )


def _groups(
    table: pd.DataFrame, rows: pd.DataFrame, hidden: pd.Series, has_gaps: bool
) -> pd.DataFrame:
    most_seen = rows.groupby("group")["subject"].agg(
        lambda subjects: subjects.value_counts(normalize=True).head(LEAST_PEOPLE - 1).sum()
    )
    share = table["group"].map(most_seen)
    of_pairs = share**2
    if has_gaps:  # pairs then have the same gaps, so a few people can hold all of one another's
        of_pairs = share * table["visits"] / table["described_visits"]
        table = _of_enough(
            table, "mean", "raw_score_distance", "noise_floor", by="described_subjects"
        )
    table = _reached_quantiles(table, share.where(table["measure"] == "probability", of_pairs))
    sizes = {
        name: counts.mask(table["group"].isin(hidden))
        for name, counts in table.filter(regex="visits|subjects").items()
    }
    return table.assign(**sizes)[~too_few(table["subjects"])]


def _without(table: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    return table[~table["group"].isin(groups)]


def _of_enough(table: pd.DataFrame, *columns: str, by: str = "subjects") -> pd.DataFrame:
    """Blank what too few people have, as gaps can leave. Older runs had none."""
    if by not in table:
        return table
    return table.assign(**{name: table[name].mask(too_few(table[by])) for name in columns})


def _by_gaps(table: pd.DataFrame) -> pd.DataFrame:
    """With the class's size, one cell would give the other back."""
    hidden = table.groupby("class")["subjects"].transform(withheld).astype(bool)
    return table.assign(**{name: table[name].mask(hidden) for name in ("visits", "probability")})


def _subgroups(
    stored: MarkersTables, rows: pd.DataFrame, hidden: pd.Series, small: pd.Series
) -> MarkersTables:
    """Count only the clusters of enough people, and describe none that gives a small one back."""
    table, scores, silhouettes = stored.subgroups, stored.subgroup_scores, stored.silhouettes
    if table is None or scores is None or silhouettes is None:
        return stored
    members = rows.assign(subgroup=stored.visits["subgroup"].to_numpy())
    people = members.groupby(["group", "subgroup"])["subject"].nunique()
    large = (people >= LEAST_PEOPLE).groupby("group").sum()
    table = table.assign(
        k=table["group"].map(large).fillna(1).clip(lower=1).astype(int),
        rows=table["rows"].mask(table["group"].isin(hidden)),
    )
    shown = people.index[~people.groupby("group").transform(withheld).astype(bool)]
    described = pd.MultiIndex.from_frame(scores[["group", "subgroup"]]).isin(shown)
    claimed = scores["group"].isin(table["group"][table["k"] > 1])
    return replace(
        stored,
        subgroups=_without(table, small),
        subgroup_scores=_without(_of_enough(scores[described & claimed], "mean", "sd"), small),
        silhouettes=_without(silhouettes, small),
    )


def tables(results: MarkersResults) -> MarkersTables:
    stored, classes = results.tables, results.cohort.classes
    rows = stored.predictions
    rows = rows.assign(group=rows["label"] + " as " + rows["predicted"])
    confusion, scores = stored.confusion, stored.per_class.copy()
    names = confusion["label"] + " as " + confusion["predicted"]
    people = people_by(rows, "group", list(names))
    hidden = np.concatenate([withheld(row) for row in people.reshape(len(classes), -1)])
    seldom_predicted = np.array(classes)[too_few(people_by(rows, "predicted", classes))]
    imprecise = scores["class"].isin(seldom_predicted) & (scores["metric"] == "precision")
    scores.loc[imprecise, ["estimate", "low", "high"]] = np.nan
    if (courses := stored.courses) is not None:
        courses = courses[~too_few(courses["subjects"])]
        courses = _reached_quantiles(courses, (LEAST_PEOPLE - 1) / courses["subjects"])
    small = names[too_few(people)]
    return replace(
        _subgroups(stored, rows, names[hidden], small),
        confusion=confusion.assign(visits=confusion["visits"].mask(hidden)),
        per_class=scores,
        calibration=calibration(results),
        groups=_groups(stored.groups, rows, names[hidden], stored.by_gaps is not None),
        group_shap=_without(_of_enough(stored.group_shap, "mean_shap"), small),
        by_gaps=None if stored.by_gaps is None else _by_gaps(stored.by_gaps),
        courses=courses,
    )
