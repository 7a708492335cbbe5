"""Results to and from their stored form: one flat summary, and tables by name."""

from collections.abc import Mapping
from typing import get_type_hints

import pandas as pd

from cohortlens.results import (
    External,
    Kind,
    MarkersResults,
    NestedResults,
    PaperResults,
    PredictResults,
    Results,
    ValidateResults,
    ValueResults,
)
from cohortlens.results.methods import Methods
from cohortlens.results.summaries import CohortSummary, Provenance
from cohortlens.results.tables import CheckTables, CohortTables
from cohortlens.settings import Settings

_STUDIES: dict[Kind, type[Results]] = {
    "value": ValueResults,
    "select": NestedResults,
    "markers": MarkersResults,
    "predict": PredictResults,
    "validate": ValidateResults,
}
# Where a study's protocol finds other things than its default one.
_OF_PROTOCOL: dict[tuple[Kind, str], type[Results]] = {("select", "paper"): PaperResults}


def stored_summary(results: Results) -> dict[str, object]:
    external = {"external": results.external.cohort.stored()} if results.external else {}
    own = results.cohort.stored() | results.summary.stored()
    methods = {"methods": recorded} if (recorded := results.methods.stored()) else {}
    return own | external | methods | results.provenance.stored()


def stored_tables(results: Results) -> dict[str, pd.DataFrame]:
    tables = results.cohort_tables.stored() | results.tables.stored()
    if external := results.external:
        tables |= external.cohort_tables.stored(external.prefix)
        tables |= external.checks.stored(external.prefix)
        tables[f"{external.prefix}predictions"] = external.predictions
    return tables


def results_from(
    kind: Kind,
    settings: Settings,
    summary: Mapping[str, object],
    tables: Mapping[str, pd.DataFrame],
) -> Results:
    """Check and type the stored form. Keys and tables that have no field are ignored."""
    study = _OF_PROTOCOL.get((kind, settings.protocol), _STUDIES[kind])
    types, external = get_type_hints(study), None
    if "external" in summary:
        external = External(
            cohort=CohortSummary.model_validate(summary["external"]),
            cohort_tables=CohortTables.among(tables, External.prefix),
            predictions=tables[f"{External.prefix}predictions"],
            checks=CheckTables.among(tables, External.prefix),
        )
    return study(
        settings=settings,
        cohort=CohortSummary.model_validate(summary),
        cohort_tables=CohortTables.among(tables),
        summary=types["summary"].model_validate(summary),
        tables=types["tables"].among(tables),
        external=external,
        methods=Methods.model_validate(summary.get("methods", {})),
        provenance=Provenance.model_validate(summary),
    )
