"""What the models rely on, and whether that is plausible."""

from functools import partial

import pandas as pd

from cohortlens.explaining.summaries import MOST_POINTS
from cohortlens.report.document import Grid, Part, Plot, Section, capital, number, sentences, series
from cohortlens.report.figures import brain, explanations
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.sections import dependence, over_time, ratios
from cohortlens.report.titles import Titles, titles_of
from cohortlens.report.words import in_file_names, model_name, whose_shap
from cohortlens.results import MarkersResults, NestedResults, PaperResults, SelectResults
from cohortlens.results.tables import SelectTables
from cohortlens.vocabulary.regions import collective

_MOMENTS = {"before": "Keeping everyone", "after": "After removal", "": ""}
_MOST_CHECKED = 15


def _final_panel(results: SelectResults | MarkersResults) -> str:
    return f"{results.summary.model} after" if isinstance(results, SelectResults) else "forest"


def _is_one_model(results: SelectResults | MarkersResults) -> bool:
    return isinstance(results, NestedResults) and not any(results.summary.removed_per_fold)


def _is_shown(results: SelectResults | MarkersResults, panel: str) -> bool:
    return not (_is_one_model(results) and panel.endswith(" before"))


def _moment(results: SelectResults | MarkersResults, panel: str) -> str:
    return "" if _is_one_model(results) else _MOMENTS[panel.partition(" ")[2]]


def leading_features(results: SelectResults | MarkersResults) -> pd.DataFrame:
    table = results.tables.plausibility
    return table[table["panel"] == _final_panel(results)]


def _with_known_direction(results: SelectResults | MarkersResults) -> pd.DataFrame:
    """Return the leading features whose direction can be judged. That needs a worst class."""
    return (
        leading_features(results)
        .query("expected != 0")
        .head(_MOST_CHECKED if results.cohort.classes_ordered else 0)
    )


def finding(results: SelectResults | MarkersResults) -> str:
    leading, title = leading_features(results), titles_of(results)
    if leading.empty:
        return "The model's output does not depend on any feature."
    first, known = leading["feature"].head(3), _with_known_direction(results)
    seen = ", judged by the outer folds' fits" if isinstance(results, NestedResults) else ""
    sentence = f"The model relies most on {series(map(title, first))}{seen}."
    named = [*first, *known["feature"][(known["verdict"] == "opposite") | (len(known) == 1)]]
    return sentences(sentence, _directions(known, title), _not_in_final_model(results, named))


def _not_in_final_model(results: SelectResults | MarkersResults, named: list[str]) -> str:
    used = results.summary.features_used if isinstance(results, SelectResults) else named
    absent = [name for name in dict.fromkeys(named) if name not in used]
    return (
        f"The final model does not use {series(map(titles_of(results), absent))}." if absent else ""
    )


def _directions(known: pd.DataFrame, title: Titles) -> str:
    if known.empty:
        return ""
    if len(known) == 1:
        name, verdict = known[["feature", "verdict"]].iloc[0]
        return f"Only {title(name)} has a known direction, and its effect is {verdict}."
    opposite = known["feature"][known["verdict"] == "opposite"]
    against = (
        f"; {series(map(title, opposite))} {'runs' if len(opposite) == 1 else 'run'} the other way"
        if len(opposite)
        else ""
    )
    return (
        f"Of the leading {len(known)} features with a known direction, "
        f"{(known['verdict'] == 'as expected').sum()} follow it{against}."
    )


def _model_parts(
    results: SelectResults | MarkersResults, model: str, panels: dict[str, str]
) -> list[Part]:
    summary, tables = results.summary, results.tables
    units = summary.shap_units
    if isinstance(results, SelectResults):
        units = results.summary.panel_units.get(next(iter(panels)), units)
    presenter = presenter_of(results.cohort)
    target, units = presenter.toward(), presenter.shap_units(units)
    suffix = in_file_names(model)

    def by_panel(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
        return {
            heading: rows.assign(feature=rows["feature"].map(titles_of(results)))
            for panel, heading in panels.items()
            if len(rows := table[table["panel"] == panel])
        }

    caption = (
        f"Each dot is one of up to {MOST_POINTS} rows, coloured by the feature's value. Dots to "
        f"the right push toward {target}. Features are ordered by their mean absolute effect. "
        + whose_shap(results)
    )
    parts: list[Part] = [
        Plot(
            f"shap_{suffix}",
            f"SHAP summary of the {model_name(model)}",
            caption,
            partial(
                explanations.summaries, by_panel(tables.shap_summaries), f"SHAP value ({units})"
            ),
        )
    ]
    force = results.tables.force if isinstance(results, PaperResults) else None
    if force is not None and by_panel(force):
        caption = (
            "Read upwards from the average output (dotted) to this subject's (solid). Orange "
            f"bars push toward {target} and blue ones away. The models are those fitted on the "
            "training set."
        )
        parts.append(
            Plot(
                f"force_{suffix}",
                f"Forces on the lowest-valued subject in the {model_name(model)}",
                caption,
                partial(explanations.forces, by_panel(force), units),
                subject_level=True,
            )
        )
    return parts


def _plausibility(results: SelectResults | MarkersResults) -> Grid | None:
    known, title = _with_known_direction(results), titles_of(results)
    if known.empty:
        return None
    shown = pd.DataFrame(
        {
            "Feature": list(map(title, known["feature"])),
            "Expected to go with disease": known["expected"]
            .map({1: "high values", -1: "low values"})
            .to_numpy(),
        }
    )
    for panel, rows in results.tables.plausibility.groupby("panel", sort=False):
        if not _is_shown(results, str(panel)):
            continue
        model, moment = str(panel).partition(" ")[0], _moment(results, str(panel)).lower()
        found = {
            row.feature: f"{row.verdict} ({number(row.correlation, sign=True)})"
            for row in rows.itertuples()
        }
        shown[", ".join(filter(None, [capital(model_name(model)), moment]))] = [
            found.get(name, "unused") for name in known["feature"]
        ]
    caption = (
        "Spearman correlation between each feature and its SHAP value, taking "
        f"{results.cohort.classes[-1]} as the worst class. Within \u00b10.2 counts as unclear. "
        + whose_shap(results)
    )
    return Grid("Learned against expected directions", caption, shown, "plausibility")


def section(results: SelectResults | MarkersResults) -> Section:
    summary, tables = results.summary, results.tables
    how = "exact interventional SHAP values" if summary.shap_exact else "Kernel SHAP estimates"
    parts: list[Part] = [
        sentences(
            "A SHAP value is one feature's share in moving a prediction away from the average.",
            f"These are {how}. They describe the model, not causes of disease.",
            "Each subject is explained by the fold's model that never saw them, and not by the "
            "final model."
            if isinstance(results, NestedResults)
            else "",
        )
    ]
    if isinstance(tables, SelectTables) and (table := tables.importance) is not None:
        what = collective(table["feature"])
        caption = (
            f"{table['selected'].sum()} of {len(table)} {what} reach the mean importance "
            "(dashed) in the final training set, and are kept beside all other features."
        )
        parts.append(
            Plot(
                "importance",
                f"Selected brain {what}",
                caption,
                partial(
                    explanations.importances,
                    table.assign(feature=table["feature"].map(titles_of(results))),
                ),
            )
        )
    models: dict[str, dict[str, str]] = {}
    for panel in filter(partial(_is_shown, results), tables.shap_summaries["panel"].unique()):
        models.setdefault(panel.partition(" ")[0], {})[panel] = _moment(results, panel)
    for model, panels in models.items():
        parts += _model_parts(results, model, panels)
    if isinstance(results, NestedResults):
        parts += dependence.parts(results)
    if isinstance(results, SelectResults):
        parts += over_time.effects(results)
    importance = leading_features(results).set_index("feature")["mean_abs_shap"]
    if views := brain.views_of(importance.index):
        caption = (
            "Darker regions matter more to the model; grey ones are not used. "
            f"{brain.description(views)} {whose_shap(results)} Outlines from ggseg."
        )
        parts.append(
            Plot(
                "brain",
                "SHAP values by brain region",
                caption,
                partial(
                    brain.regional_shap,
                    importance,
                    presenter_of(results.cohort).shap_units(summary.shap_units),
                ),
            )
        )
    if isinstance(results, SelectResults):
        parts += ratios.parts(results)
    return Section("Explanations", [*parts, *filter(None, [_plausibility(results)])])
