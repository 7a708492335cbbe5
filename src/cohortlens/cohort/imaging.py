"""Choose one scan per visit, and correct its measures for head size."""

from collections.abc import Collection

import pandas as pd

from cohortlens.cohort.freesurfer.model import (
    NO_HEAD_SIZE,
    Scans,
    count_faults,
    faults,
    require_head_size,
)
from cohortlens.cohort.scan_visits import visits_of_scans
from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError, listing
from cohortlens.vocabulary.regions import (
    AREA,
    ETIV,
    HEAD_SIZE_POWERS,
    MEASURES,
    UCSF_COLUMNS,
    VOLUME,
    by_measure,
)

_CORRECTIONS = {
    VOLUME: ("brain volumes", "recoded: divided by eTIV"),
    AREA: ("cortical areas", "recoded: divided by eTIV to the power of 2/3"),
}


def attach_scans(source: Source, scans: Scans, measures: Collection[str]) -> pd.DataFrame | None:
    """Add these measures to `source.columns`, corrected for head size. eTIV itself stays in mm3.

    Returns `failed`, `fault`, `version` and any `field_strength` for the rows that have a scan, or
    None if the scans hold none of the measures.
    """
    scans = scans.only(measures)
    if not (scans.regions or VOLUME in measures or scans.about["failed"].all()):
        return None
    require_head_size(scans)
    fault = faults(scans)
    about = scans.about.assign(failed=fault.notna(), fault=fault)
    chosen = one_per_visit(source, about.join(scans.measured.filter([ETIV])))
    measured = (
        scans.measured.loc[chosen["scan"]]
        .set_axis(chosen.index)[~chosen["failed"]]
        .dropna(axis=1, how="all")
    )
    lost = fault.loc[chosen["scan"]].dropna()
    if measured.empty:
        raise CohortError(f"All {len(chosen)} matched scans failed: {count_faults(lost)}")
    if len(lost):
        # A scan without eTIV is sound, and its subject need not be lost.
        remarks = source.flow.cautions if lost.eq(NO_HEAD_SIZE).any() else source.flow.notes
        remarks.append(
            f"Of {len(chosen):,} matched scans, these were not used: {count_faults(lost)}"
        )
    _add_measures(source, measured, measures)
    _note_origin(source, scans)
    details = [name for name in ("failed", "fault", "version", "field_strength") if name in about]
    return about.loc[chosen["scan"], details].set_axis(chosen.index)


def one_per_visit(source: Source, about: pd.DataFrame) -> pd.DataFrame:
    """Return the best `scan` of each row that has one, and whether it has `failed`."""
    pairs = visits_of_scans(about, source)
    if pairs.empty:
        examples = about["name" if "name" in about else "subject"]
        raise CohortError(
            f"None of the {len(about)} scans matches a subject's visit. Scans are named like "
            f"{listing(examples, 2)}, subjects like "
            f"{listing(source.visits['subject'].unique(), 2)}. Use the same names, or add a "
            "column of scan names."
        )
    if unmatched := len(about) - pairs["scan"].nunique():
        source.flow.notes.append(
            f"{unmatched:,} of {len(about):,} scans match no subject's visit and were not used."
        )
    pairs = pairs.join(about.reindex(columns=["failed", "rank", "image", ETIV]), on="scan")
    return (
        pairs.sort_values(["failed", "gap", "rank", "image", ETIV])
        .drop_duplicates("row")
        .set_index("row")
    )


def _add_measures(source: Source, measured: pd.DataFrame, measures: Collection[str]) -> None:
    """Add the measures in place of other columns of their names, but for those of joined scans."""
    held = by_measure(name for name in measured.columns if name not in source.brain_measures)
    for measure in (measure for measure in held if measure in measures):
        values = measured[[name for name in MEASURES[measure] if name in held[measure]]]
        regions = values.columns.drop(ETIV, errors="ignore")
        for name in values.columns.intersection(source.candidates):
            change = f"left out: gives way to the scans' {measure}"
            source.readings.record(name, change, len(source.columns))
        if measure in _CORRECTIONS:
            head = measured[ETIV] ** HEAD_SIZE_POWERS[measure]
            values = values[regions].div(head, axis=0).join(values.filter([ETIV]))[values.columns]
            count = values[regions].count().sum()
            together, change = _CORRECTIONS[measure]
            source.readings.record(together, change, count, "head size correction")
            for name in regions:
                source.readings.draws_on(name, [together])
        source.columns = source.columns.drop(columns=values.columns, errors="ignore").join(values)
        source.candidates = [name for name in source.candidates if name not in values]
        source.joined = [name for name in source.joined if name not in values]
        source.brain_measures += list(values.columns)
    # A table's own volume of a known name, such as `Hippocampus`, counts among them.
    source.brain_measures = [
        name
        for measure in by_measure(source.brain_measures)
        for name in MEASURES[measure]
        if name in source.columns
    ]
    source.aliases |= {"icv": ETIV} | {
        column.lower(): name for name, column in UCSF_COLUMNS.items()
    }


def _note_origin(source: Source, scans: Scans) -> None:
    joined = source.origin.get("atlas")
    if joined and scans.atlas not in (None, joined):
        raise CohortError(
            f"The joined tables follow the {joined} atlas and the other scans {scans.atlas}, whose "
            "regions differ. Give one kind."
        )
    source.origin = {"atlas": scans.atlas or joined, "tool": scans.tool}
    source.flow.notes += scans.notes
