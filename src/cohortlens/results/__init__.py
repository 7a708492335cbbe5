"""What a study hands to the run folder and to the report: typed figures and tables."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

import pandas as pd

from cohortlens.results.methods import Methods
from cohortlens.results.summaries import (
    CohortSummary,
    MarkersSummary,
    NestedSummary,
    PaperSummary,
    PredictSummary,
    Provenance,
    Record,
    SelectSummary,
    ValidateSummary,
    ValueSummary,
)
from cohortlens.results.tables import (
    CheckTables,
    CohortTables,
    MarkersTables,
    NestedTables,
    PaperTables,
    PredictTables,
    SelectTables,
    Tables,
    ValidateTables,
    ValueTables,
)
from cohortlens.settings import (
    MarkerSettings,
    PredictSettings,
    SelectSettings,
    Settings,
    ValidateSettings,
    ValueSettings,
)

Kind = Literal["value", "select", "markers", "predict", "validate"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Described:
    """Who is in a cohort."""

    cohort: CohortSummary
    cohort_tables: CohortTables

    prefix: ClassVar[str] = ""  # of its tables' and figures' names


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class External(Described):
    """A second cohort, and the final model's predictions for it."""

    predictions: pd.DataFrame
    checks: CheckTables

    prefix = "external_"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Results(Described):
    """A finished study. The report is drawn from these alone, so it never needs a fit."""

    settings: Settings
    summary: Record
    tables: Tables
    external: External | None = None
    methods: Methods = field(default_factory=Methods)
    provenance: Provenance = field(default_factory=Provenance)

    kind: ClassVar[Kind]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ValueResults(Results):
    settings: ValueSettings
    summary: ValueSummary
    tables: ValueTables

    kind = "value"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SelectResults(Results):
    settings: SelectSettings
    summary: SelectSummary
    tables: SelectTables

    kind = "select"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NestedResults(SelectResults):
    """`select` by the default protocol."""

    summary: NestedSummary
    tables: NestedTables


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PaperResults(SelectResults):
    """`select` by the published protocol."""

    summary: PaperSummary
    tables: PaperTables


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarkersResults(Results):
    settings: MarkerSettings
    summary: MarkersSummary
    tables: MarkersTables

    kind = "markers"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PredictResults(Results):
    settings: PredictSettings
    summary: PredictSummary
    tables: PredictTables

    kind: ClassVar[Kind] = "predict"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ValidateResults(PredictResults):
    """Predictions for subjects whose outcomes are known, and their scores."""

    settings: ValidateSettings
    summary: ValidateSummary
    tables: ValidateTables

    kind = "validate"
