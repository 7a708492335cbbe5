"""Each study's tables, under their files' names. One that a run may lack can be None."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

from pandas import DataFrame


@dataclass(frozen=True, eq=False, kw_only=True)
class Tables:
    @classmethod
    def among(cls, tables: Mapping[str, DataFrame], prefix: str = "") -> Self:
        """Pick this class's tables from all of a run's."""
        names = (field.name for field in fields(cls))
        return cls(**{name: tables[prefix + name] for name in names if prefix + name in tables})

    def stored(self, prefix: str = "") -> dict[str, DataFrame]:
        return {prefix + name: table for name, table in vars(self).items() if table is not None}


@dataclass(frozen=True, eq=False, kw_only=True)
class CohortTables(Tables):
    flow: DataFrame
    exclusions: DataFrame
    features: DataFrame  # of an external cohort: where they differ from the main cohort's
    characteristics: DataFrame | None = None  # needs labels
    inclusion: DataFrame | None = None  # the same, of the included and the excluded
    changes: DataFrame | None = None
    losses: DataFrame | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class SiteTables(Tables):
    sites: DataFrame | None = None  # if several are known


@dataclass(frozen=True, eq=False, kw_only=True)
class ValueTables(SiteTables):
    values: DataFrame
    subjects: DataFrame


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictionTables(Tables):
    predictions: DataFrame
    shap: DataFrame
    measurements: DataFrame
    risk_curves: DataFrame | None = None  # for a time to an event
    shap_over_time: DataFrame | None = None  # this and the next: if its model holds a forest
    effects_over_time: DataFrame | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictTables(PredictionTables):
    feature_check: DataFrame


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckTables(Tables):
    """A finished model on a labelled cohort. The external checks of older runs have none."""

    calibration: DataFrame | None = None
    roc: DataFrame | None = None
    risk_groups: DataFrame | None = None
    thresholds: DataFrame | None = None
    subgroup_scores: DataFrame | None = None
    recalibration: DataFrame | None = None  # if there are enough subjects
    shift: DataFrame | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class ValidateTables(PredictTables, CheckTables, SiteTables):
    performance: DataFrame


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOutTables(PredictionTables, SiteTables):
    performance: DataFrame
    calibration: DataFrame
    shap_summaries: DataFrame
    plausibility: DataFrame


@dataclass(frozen=True, eq=False, kw_only=True)
class SelectTables(ValueTables, HeldOutTables):
    comparisons: DataFrame
    subgroups: DataFrame
    review: DataFrame
    audit: DataFrame
    value_drivers: DataFrame
    models: DataFrame | None = None
    subgroup_scores: DataFrame | None = None
    ratios: DataFrame | None = None  # if the final model is linear, or has a linear member
    thresholds: DataFrame | None = None  # if the outcome has risks
    roc: DataFrame | None = None  # for classes
    risk_groups: DataFrame | None = None  # for a time to an event
    importance: DataFrame | None = None  # if brain volumes were filtered
    force: DataFrame | None = None
    harmonised_measurements: DataFrame | None = None  # as the final model was given them


@dataclass(frozen=True, eq=False, kw_only=True)
class NestedTables(SelectTables):
    folds: DataFrame
    dependence: DataFrame | None = None
    interactions: DataFrame | None = None  # if the model is explained exactly, and has any
    interaction_dependence: DataFrame | None = None  # of the pairs that are confirmed
    harmonising: DataFrame | None = None
    sample_size: DataFrame | None = None
    learning_curve: DataFrame | None = None
    complete_cases: DataFrame | None = None  # if a feature has gaps
    removal_curve: DataFrame | None = None  # this and the next: unless removal was ruled out
    removals: DataFrame | None = None
    random_removals: DataFrame | None = None  # if any fold removed anyone


@dataclass(frozen=True, eq=False, kw_only=True)
class PaperTables(SelectTables):
    split: DataFrame
    all_values: DataFrame
    valuations: DataFrame
    removal_curves: DataFrame
    cutoffs: DataFrame


@dataclass(frozen=True, eq=False, kw_only=True)
class MarkersTables(HeldOutTables):
    """The summary's `skipped` says why a table is None."""

    roc: DataFrame
    visits: DataFrame
    reliability: DataFrame
    per_class: DataFrame
    confusion: DataFrame
    tuning: DataFrame
    groups: DataFrame
    group_shap: DataFrame
    by_gaps: DataFrame | None = None  # if any visit has gaps
    group_tests: DataFrame | None = None
    subgroups: DataFrame | None = None
    silhouettes: DataFrame | None = None
    subgroup_scores: DataFrame | None = None
    modalities: DataFrame | None = None
    subjects: DataFrame | None = None
    courses: DataFrame | None = None
    course_tests: DataFrame | None = None
    score_changes: DataFrame | None = None
    forecast: DataFrame | None = None
