"""What may be said about a selection: its audit, its subgroups and its performance."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cohortlens.report.outcomes import presenter_of
from cohortlens.report.shareable import clinical_use
from cohortlens.report.shareable.people import calibration
from cohortlens.results import SelectResults
from cohortlens.results.tables import NestedTables, PaperTables, SelectTables
from cohortlens.stats.privacy import LEAST_PEOPLE, people_by, too_few, withheld

_OLD_RANGE = r"-?\d\S*(% of eTIV)? to -?\d\S*(% of eTIV)?|\(\S+, \S+\]"
_IN_ORDER = {
    1: ["one range of values"],
    2: ["lower values", "higher values"],
    3: ["lowest third", "middle third", "highest third"],
}


def _groups(results: SelectResults, table: pd.DataFrame) -> pd.DataFrame:
    """Drop the small groups of each variable, and those that would give them back."""
    if (described := results.cohort_tables.characteristics) is None:
        return table[:0]
    categories = {"class", "site", *described["variable"][described["level"].notna()]}
    parts = []
    for variable, rows in table.groupby("variable", sort=False):
        # Older runs named a range by its lowest and highest member.
        is_range = variable not in categories and rows["group"].str.fullmatch(_OLD_RANGE).all()
        if is_range and "people" not in described and len(rows) in _IN_ORDER:
            rows = rows.assign(group=_IN_ORDER[len(rows)])
        # The table of subgroups lacks the small groups, which the audit lists.
        audited = results.tables.audit.query("variable == @variable")["subjects"]
        sizes = [*rows["subjects"], *audited[too_few(audited)]]
        parts.append(rows[~withheld(sizes)[: len(rows)]])
    return pd.concat(parts) if parts else table


def _subgroups(results: SelectResults) -> pd.DataFrame:
    table = _groups(results, results.tables.subgroups)
    # An AUC compares two classes, so it rests on the smaller. Older runs did not count that.
    enough = table.get("second_class", pd.Series(0, table.index)) >= LEAST_PEOPLE
    columns = (f"{results.summary.headline.name}_{when}" for when in ("before", "after"))
    return table.assign(**{name: table[name].where(enough) for name in columns})


def _subgroup_scores(results: SelectResults, shown: pd.DataFrame) -> pd.DataFrame:
    """Older runs scored the `shown` groups without intervals."""
    if (table := results.tables.subgroup_scores) is not None:
        return clinical_use.subgroup_scores(table, results.summary.headline.name)
    table = shown[["variable", "group", "subjects"]].copy()
    for name in presenter_of(results.cohort).outcome.score_names:
        table[name], table[[f"{name}_low", f"{name}_high"]] = shown[f"{name}_after"], np.nan
    return table


def _complete_cases(table: pd.DataFrame) -> pd.DataFrame:
    """Beside the score of everyone, that of one part would give back a small other part."""
    enough = (table["second_class"] >= LEAST_PEOPLE) & ~too_few(table["subjects"]).any()
    figures = ("estimate", "low", "high", "gain", "gain_low", "gain_high")
    return table.assign(**{name: table[name].where(enough) for name in figures})


def _large_groups(table: pd.DataFrame | None) -> pd.DataFrame | None:
    """No count or total is shown, so the other groups do not give a small one back."""
    return None if table is None else table[~too_few(table["people"])]


def tables(results: SelectResults) -> SelectTables:
    stored, classes = results.tables, results.cohort.classes
    scored = dict.fromkeys(("held_out", "new_sites", "test"), stored.predictions)
    if results.external:
        scored["external"] = results.external.predictions
    people = {cohort: people_by(rows, "label", classes) for cohort, rows in scored.items()}
    presenter = presenter_of(results.cohort)
    unscored = [cohort for cohort, rows in scored.items() if presenter.too_few_to_score(rows)]
    uneven = [name for name, counts in people.items() if too_few(counts).any()]
    thin = {cohort: presenter.withheld_outputs(rows) for cohort, rows in scored.items()}
    scores, curves = stored.performance, calibration(results)
    is_thin = np.array(
        [name in thin[cohort] for cohort, name in scores[["cohort", "class"]].to_numpy()]
    )
    small = np.array(classes)[too_few(people["held_out"])]
    audit = _groups(results, stored.audit)
    if (roc := stored.roc) is not None:
        roc = roc[~roc["class"].isin(small) & ("held_out" not in unscored)]
    if isinstance(stored, PaperTables):
        traced = stored.removal_curves
        stored = replace(
            stored, removal_curves=traced[~traced["cohort"].isin([*uneven, *unscored])]
        )
    if (groups := stored.risk_groups) is not None:
        stored = replace(stored, risk_groups=groups[groups["at_risk"] >= LEAST_PEOPLE])
    if (cut := stored.thresholds) is not None:
        cut = clinical_use.thresholds(cut[~cut["class"].isin(thin["held_out"])])
        stored = replace(stored, thresholds=cut)
    if (ratios := stored.ratios) is not None:
        stored = replace(stored, ratios=ratios[ratios["people"] >= LEAST_PEOPLE])
    if isinstance(stored, NestedTables) and (cases := stored.complete_cases) is not None:
        stored = replace(stored, complete_cases=_complete_cases(cases))
    if isinstance(stored, NestedTables):
        stored = replace(
            stored,
            dependence=_large_groups(stored.dependence),
            interaction_dependence=_large_groups(stored.interaction_dependence),
        )
    subgroups = _subgroups(results)
    stored = replace(stored, subgroup_scores=_subgroup_scores(results, subgroups))
    if "held_out" in unscored:
        stored = replace(stored, models=None, risk_groups=None, subgroup_scores=None)
        if isinstance(stored, NestedTables):
            stored = replace(stored, removals=None, removal_curve=None, random_removals=None)
            stored = replace(stored, sample_size=None, learning_curve=None)
    return replace(
        stored,
        comparisons=stored.comparisons[~stored.comparisons["cohort"].isin(unscored)],
        performance=scores[~(scores["cohort"].isin(unscored) | is_thin)],
        roc=roc,
        calibration=curves[~curves["class"].isin(thin["held_out"])],
        # The groups that a few removed subjects fall in would describe them.
        audit=audit[:0] if too_few(results.summary.n_removed) else audit,
        subgroups=subgroups,
    )
