"""The report of an export. A figure or a table's column is in it only if it is listed here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from cohortlens.report.document import Document, Grid, Part, Plot, Section
from cohortlens.report.figures.explanations import mean_effects
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.pages import document_of, report_files
from cohortlens.report.sections.explanations import leading_features
from cohortlens.report.shareable import shareable
from cohortlens.report.shareable.cohort import AnyDescribed
from cohortlens.report.titles import titles_of
from cohortlens.report.words import whose_shap
from cohortlens.results import MarkersResults, Results, SelectResults
from cohortlens.results.stored import stored_tables
from cohortlens.stats.privacy import LEAST_PEOPLE

_FIGURES = re.compile(
    r"(external_)?(flow|roc|calibration|risk_groups|decision_curves|thresholds|shift)|"
    r"sites|harmonising|effects_over_time|dependence|interactions|brain|importance|audit|"
    r"removal_curve|random_removals|confusion|modalities|"
    r"learning_curve|radar|silhouettes|course_distance|group_(shap|probability|distance)"
)
_SCORE = "{0} {0}_low {0}_high "
_SCORES = ["auc", "r2", "concordance", "brier", "rmse", "mean_risk_error", "mean_error"]
_COLUMNS = {
    "flow": "step subjects_excluded rows_excluded subjects rows",
    "characteristics": "variable level class mean sd p",
    "performance": "cohort model metric class estimate low high",
    "comparisons": "cohort against metric estimate low high",
    "models": "model lead lead_low lead_high " + "".join(map(_SCORE.format, _SCORES)),
    "calibration": "class output rows predicted observed low high",
    "roc": "model class false_positive_rate sensitivity",
    "risk_groups": "group months predicted observed low high",
    "subgroup_scores": "variable group " + "".join(map(_SCORE.format, _SCORES)),
    "sample_size": "class basis r2 shrinkage optimism precision needed subjects parameters",
    "learning_curve": "share subjects estimate low high gain gain_low gain_high",
    "complete_cases": "scored_on trained_on estimate low high gain gain_low gain_high",
    "ratios": "feature level reference step class against ratio",
    "per_class": "class metric estimate low high",
    "plausibility": "panel feature mean_abs_shap correlation expected verdict",
    "effects_over_time": "feature months mean_abs_shap",
    "shift": "feature level training mean estimate low high",
    "dependence": "feature level value shap shap_low shap_high",
    "interactions": "feature other mean_abs_index folds held_out_z confirmed",
    "interaction_dependence": "feature against side level value shap shap_low shap_high",
    "recalibration": "metric before after estimate low high",
}
_BANNER = (
    "An exported copy. Tables and pages that hold subjects stay with the run, also where the text "
    "points to them. Read model_card.html first."
)


@dataclass(frozen=True, eq=False)
class ExportedReport:
    """`conditions` are those of `--where` that must not be quoted."""

    results: SelectResults | MarkersResults
    conditions: Sequence[str]

    @cached_property
    def _results(self) -> Results:
        results = _unquoted(self.results, self.conditions)
        tables = replace(
            results.tables, roc=_coarse(results.tables.roc, results.tables.predictions)
        )
        if external := results.external:
            checks = replace(
                external.checks, roc=_coarse(external.checks.roc, external.predictions)
            )
            external = replace(_unquoted(external, self.conditions), checks=checks)
        whole: Results = results
        return replace(whole, tables=tables, external=external)

    @cached_property
    def _tables(self) -> dict[str, pd.DataFrame]:
        return stored_tables(shareable(self._results))

    def tables(self) -> dict[str, pd.DataFrame]:
        return {
            name: table.filter(columns.split()).map(_rounded)
            for name, table in self._tables.items()
            if (columns := _COLUMNS.get(name.removeprefix("external_"))) and len(table)
        }

    @property
    def has_score(self) -> bool:
        """Whether the held-out score rests on enough people."""
        return not presenter_of(self.results.cohort).too_few_to_score(
            self.results.tables.predictions
        )

    @cached_property
    def document(self) -> Document:
        whole, tables = document_of(self._results), self.tables()
        parts = (part for section in whole.sections for part in section.parts)
        summaries = [p for p in parts if isinstance(p, Plot) and p.name.startswith("shap_")]

        def shown(part: Part) -> Part:
            if isinstance(part, Grid) and part.source not in tables:
                return replace(part, source=None)
            if not isinstance(part, Plot) or _FIGURES.fullmatch(part.name):
                return part
            if summaries and part is summaries[0] and len(leading_features(self.results)):
                return self._mean_effects()
            return f"{part.title}: this figure may show single subjects, so it stays with the run."

        sections = [Section(each.title, list(map(shown, each.parts))) for each in whole.sections]
        return replace(whole, sections=sections, banners=[*whole.banners, _BANNER])

    def _mean_effects(self) -> Plot:
        results = self.results
        sizes = leading_features(results).set_index("feature")["mean_abs_shap"]
        units = presenter_of(results.cohort).shap_units(results.summary.shap_units)
        return Plot(
            "mean_shap",
            "What the model relies on",
            f"The mean absolute SHAP value of each leading feature. {whose_shap(results)}",
            partial(mean_effects, sizes.rename(titles_of(results)), units),
        )

    def files(self) -> dict[str, bytes]:
        return report_files(self.document)


def _rounded(cell: object) -> object:
    """To every digit, the mean and SD of five whole numbers would give the numbers back."""
    return float(f"{cell:.4g}") if isinstance(cell, float) else cell


def _unquoted(described: AnyDescribed, conditions: Sequence[str]) -> AnyDescribed:
    flow = described.cohort_tables.flow
    steps = flow["step"]
    for text in conditions:
        steps = steps.str.replace(text, "a condition that is withheld", regex=False)
    tables = replace(described.cohort_tables, flow=flow.assign(step=steps))
    return replace(described, cohort_tables=tables)


def _coarse(roc: pd.DataFrame | None, rows: pd.DataFrame) -> pd.DataFrame | None:
    """A whole ROC curve has a step for each subject. Keep points that lie five people apart."""
    if roc is None or roc.empty:
        return roc
    visits = rows["subject"].value_counts().to_numpy()
    least = visits[: LEAST_PEOPLE - 1].sum() + 1
    kept = []
    for _, curve in roc.groupby(roc.columns.intersection(["model", "class"]).tolist(), sort=False):
        cases = rows["label"].eq(curve["class"].iloc[0]).sum()
        passed = cases * curve["sensitivity"] + (len(rows) - cases) * curve["false_positive_rate"]
        last = -np.inf
        for point, count in passed.round().iloc[:-1].items():
            if count - last >= least and len(rows) - count >= least:
                kept.append(point)
                last = count
        kept.append(curve.index[-1])
    return roc.loc[kept]
