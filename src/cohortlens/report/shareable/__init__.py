"""A run's results, less whatever rests on too few people. The report is written from these.

This happens when the report is drawn, so the stored tables stay whole and older runs gain it too.
"""

from cohortlens.report.shareable import cohort, markers, selection
from cohortlens.results import Results


def shareable(results: Results) -> Results:
    summary, tables = cohort.shareable(results, "")
    if "external" in summary:
        summary["external"], external_tables = cohort.shareable(results, "external_")
        tables |= external_tables
    if results.kind == "select":
        tables |= selection.tables(results)
    if results.kind == "markers":
        tables |= markers.tables(results)
        summary["skipped"] = markers.reasons(summary["skipped"])
    return Results(results.kind, results.settings, summary, results.tables | tables)
