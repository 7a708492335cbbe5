"""A run's results, less whatever rests on too few people. The report is written from these.

This happens when the report is drawn, so the stored tables stay whole and older runs gain it too.
"""

from dataclasses import replace

from cohortlens.report.shareable import cohort, markers, selection, sites, validation
from cohortlens.results import (
    MarkersResults,
    PredictResults,
    Results,
    SelectResults,
    ValidateResults,
)
from cohortlens.stats.privacy import too_few


def shareable(results: Results) -> Results:
    shown = results
    match results:
        case SelectResults():
            shown = replace(results, tables=selection.tables(results))
        case MarkersResults():
            skipped = markers.reasons(results.summary.skipped)
            summary = results.summary.model_copy(update={"skipped": skipped})
            shown = replace(results, summary=summary, tables=markers.tables(results))
        case ValidateResults():
            shown = replace(results, tables=validation.tables(results))
        case PredictResults() if too_few(results.cohort.n_subjects):
            unchecked = results.tables.feature_check[:0]
            shown = replace(results, tables=replace(results.tables, feature_check=unchecked))
    if external := results.external:
        checks = validation.checks(external.checks, external.predictions, external.cohort)
        external = replace(cohort.shareable(external), checks=checks)
    return replace(cohort.shareable(sites.shareable(shown)), external=external)
