"""How the leading features act across their range, and which of them act together."""

from functools import partial

import pandas as pd

from cohortlens.explaining.pairs import FOLDS_EXCUSED, N_FEATURES_PAIRED, N_STRONGEST
from cohortlens.report.document import Grid, Part, Plot, number, sentences, series, significant
from cohortlens.report.figures.dependence import Trace, traces
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.titles import Titles, titles_of
from cohortlens.report.words import whose_shap
from cohortlens.results import NestedResults
from cohortlens.vocabulary import unit_of

_MARKS = (
    "Shading covers the middle half of a group's SHAP values, and a mark gives that half's mean. "
    "Groups of fewer than five people are left out."
)


def _in_units(rows: pd.DataFrame, title: Titles) -> tuple[str, pd.DataFrame]:
    name, values = rows["feature"].iloc[0], rows["value"].dropna()
    factor, unit = unit_of(name, values.median()) if len(values) else (1, "")
    return f"{title(name)} ({unit})" if unit else title(name), rows.assign(
        value=factor * rows["value"]
    )


def _dependence(results: NestedResults, units: str) -> list[Part]:
    if (table := results.tables.dependence) is None or table.empty:
        return []
    title = titles_of(results)
    in_units = (_in_units(rows, title) for _, rows in table.groupby("feature", sort=False))
    caption = sentences(
        "Subjects are grouped by each leading feature's value.",
        _MARKS,
        f"Above zero, the feature pushes toward {presenter_of(results.cohort).toward()}.",
        whose_shap(results),
        "Measurements are shown after harmonising."
        if results.tables.harmonising is not None
        else "",
    )
    draw = partial(
        traces, [Trace(axis, {"": rows}) for axis, rows in in_units], f"SHAP value ({units})"
    )
    return [Plot("dependence", "How the leading features act", caption, draw)]


def _by_second_feature(results: NestedResults, units: str) -> list[Part]:
    if (table := results.tables.interaction_dependence) is None or table.empty:
        return []
    title, each = titles_of(results), []
    for (_, other), rows in table.groupby(["feature", "against"], sort=False):
        axis, rows = _in_units(rows, title)
        lines = {str(side): own for side, own in rows.groupby("side")}
        each.append(Trace(axis, lines, title(str(other))))
    caption = (
        "One feature's SHAP value, apart for the lower and higher values of the other, or for its "
        f"commonest categories. Without an interaction, the lines would coincide. {_MARKS} "
        + whose_shap(results)
    )
    draw = partial(traces, each, f"SHAP value ({units})")
    return [Plot("interactions", "Features that act together", caption, draw)]


def _interactions(results: NestedResults, units: str) -> list[Part]:
    if (table := results.tables.interactions) is None:
        return []
    title, n_folds = titles_of(results), len(results.summary.removed_per_fold)
    rule = (
        "Two features interact if the effect of one depends on the other. Pairs of up to "
        f"{N_FEATURES_PAIRED} leading features were examined. A pair counts if it is among the "
        f"{N_STRONGEST} strongest in at least {n_folds - FOLDS_EXCUSED} of the {n_folds} folds' "
        "models, and also predicts held-out outcomes beyond the features' separate effects."
    )
    confirmed = table[table["confirmed"]]
    if confirmed.empty:
        verdict = (
            "There are too few subjects to test that."
            if table["held_out_z"].isna().all()
            else "None does. That does not rule one out, since interactions need large cohorts."
        )
        return [sentences(rule, verdict)]
    names = [f"{title(a)} with {title(b)}" for a, b in confirmed[["feature", "other"]].to_numpy()]
    cells = pd.DataFrame(
        {
            "Pair": names,
            "Mean size": [significant(size, 2) for size in confirmed["mean_abs_index"]],
            "Among the strongest in": [f"{n} of {n_folds} folds" for n in confirmed["folds"]],
            "Held-out z": [number(z, 1) for z in confirmed["held_out_z"]],
        }
    )
    caption = (
        f"The size is the mean absolute Shapley interaction index ({units}). The z statistic's "
        "threshold allows for the number of pairs."
    )
    return [
        sentences(rule, f"This holds for {series(names)}."),
        Grid("Interactions", caption, cells, "interactions"),
        *_by_second_feature(results, units),
    ]


def parts(results: NestedResults) -> list[Part]:
    units = presenter_of(results.cohort).shap_units(results.summary.shap_units)
    return [*_dependence(results, units), *_interactions(results, units)]
