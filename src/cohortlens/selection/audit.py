"""Who was removed, and whether any group is worse off for it."""

from itertools import pairwise

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.cohort.model import Cohort
from cohortlens.learners.dataset import Dataset
from cohortlens.selection.evaluation import EVERYONE, SELECTED, Criterion
from cohortlens.stats.characteristics import compare_groups, is_categorical
from cohortlens.stats.gains import Gains
from cohortlens.stats.intervals import wilson_interval
from cohortlens.stats.performance import Predictions
from cohortlens.stats.privacy import shared_range
from cohortlens.tables.cells import commonest_first, numbers_as_text
from cohortlens.vocabulary import value_text

LEAST_GROUP = 20
_MOST_GROUPS = 12


def _thirds(name: str, column: pd.Series, subjects: Ints) -> pd.Series:
    """Cut at limits that enough people reach. No name gives the lowest or the highest value."""
    limits = shared_range(column, subjects)
    cuts = np.unique(column.quantile([1 / 3, 2 / 3]).clip(*limits)).tolist() if limits else []
    if not cuts:
        return pd.Series(pd.Categorical([None] * len(column)), column.index)
    words = [value_text(name, cut) for cut in cuts]
    words = words if len(set(words)) == len(words) else list(map(str, cuts))
    middle = [f"over {low}, up to {high}" for low, high in pairwise(words)]
    names = [f"up to {words[0]}", *middle, f"over {words[-1]}"]
    return pd.cut(column, [-np.inf, *cuts, np.inf], labels=names)


def groupings(context: pd.DataFrame, subjects: Ints) -> dict[str, pd.Series]:
    """Cut each variable into a few named groups: its commonest values, or thirds."""
    found = {}
    for name, column in context.drop(columns="event_months", errors="ignore").items():
        if is_categorical(column):
            words = numbers_as_text(column)
            sizes = commonest_first(words)
            small = sizes.index[
                (sizes < LEAST_GROUP // 2) | (np.arange(len(sizes)) >= _MOST_GROUPS)
            ]
            pooled = f"{len(small)} smaller groups"
            groups = words.mask(words.isin(small), pooled) if len(small) > 1 else words
            groups = groups.astype("category")
        else:
            groups = _thirds(str(name), column, subjects)
        if groups.nunique() > 1:
            found[str(name)] = groups
    return found


def groups_of(cohort: Cohort, rows: Ints, subjects: Ints) -> dict[str, pd.Series]:
    """Group `rows` of a cohort by each variable that does not hold the outcome itself."""
    context = cohort.context.drop(columns=list(cohort.outcome.revealed_by), errors="ignore")
    return groupings(context.take(rows), subjects)


def removed_by_group(groups: dict[str, pd.Series], kept: Bools, values: Floats) -> pd.DataFrame:
    """Return each group's share removed and mean value. Groups have one entry per subject."""
    rows = []
    for variable, column in groups.items():
        p = compare_groups(column.astype("str"), kept.astype(int))[1]
        for group in column.cat.categories:
            if (members := (column == group).to_numpy()).any():
                share = wilson_interval(float(np.mean(~kept[members])), members.sum())
                counts = members.sum(), np.sum(~kept[members])
                rows.append((variable, str(group), *counts, *share, values[members].mean(), p))
    columns = [
        "variable",
        "group",
        "subjects",
        "removed",
        "share",
        "low",
        "high",
        "mean_value",
        "p",
    ]
    return pd.DataFrame(rows, columns=columns)


def subgroup_performance(
    groups: dict[str, pd.Series],
    predictions: dict[str, Predictions],
    gains: Gains,
    criterion: Criterion,
) -> pd.DataFrame:
    """Score each group's held-out rows before and after removal."""
    outcome, rows = criterion.outcome, []
    for variable, column in groups.items():
        for group in column.cat.categories:
            members = np.flatnonzero(column == group)
            part = gains.rows.take(members)
            if part.n_subjects() < LEAST_GROUP or np.unique(part.labels).size == 1:
                continue
            before = predictions[EVERYONE].take(members)
            after = predictions[SELECTED].take(members)
            row = [variable, str(group), part.n_subjects()]
            for measure in (outcome.headline, outcome.error):
                both = np.stack([each.scored_by(measure) for each in (before, after)])
                row += measure.statistic(both, part.labels, part.weights[None])[:, 0].tolist()
            observed = outcome.targets(part.labels)[:, -1]
            row += [
                np.average(each.risks[:, -1] - observed, weights=part.weights)
                for each in (before, after)
            ]
            gain = gains.among(members).between(criterion.metric, after, before)
            rows.append((*row, *gain, outcome.fewest_in_a_group(part)))
    measures = [f"{name}_{when}" for name in outcome.score_names for when in ("before", "after")]
    return pd.DataFrame(
        rows,
        columns=["variable", "group", "subjects", *measures, "gain", "low", "high", "second_class"],
    )


def audit_removal(
    data: Dataset, context: pd.DataFrame, kept: Bools, values: Floats
) -> pd.DataFrame:
    """Audit by stratum and by each subject's first row of `context`."""
    classes = pd.Series(pd.Categorical.from_codes(data.strata, list(data.outcome.strata_names)))
    return removed_by_group(
        {"class": classes} | groupings(context.take(data.first_rows), np.arange(data.n_subjects)),
        kept,
        values,
    )
