"""Choose one scan per visit, and correct its volumes for head size."""

import numpy as np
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
from cohortlens.vocabulary.regions import ETIV, SUMMED_VOLUMES, UCSF_COLUMNS, VOLUMES


def attach_volumes(source: Source, scans: Scans) -> pd.DataFrame:
    """Add the volumes to `source.columns`, as shares of eTIV, and eTIV itself in mm3.

    Returns `failed`, `fault`, `version` and any `field_strength` for the rows that have a scan.
    """
    require_head_size(scans)
    fault = faults(scans)
    about = scans.about.assign(failed=fault.notna(), fault=fault)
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
    pairs = pairs.join(about.reindex(columns=["failed", "rank", "image"]), on="scan").join(
        scans.volumes[ETIV], on="scan"
    )
    chosen = (
        pairs.sort_values(["failed", "gap", "rank", "image", ETIV])
        .drop_duplicates("row")
        .set_index("row")
    )

    volumes = (
        scans.volumes.loc[chosen["scan"]]
        .set_axis(chosen.index)[~chosen["failed"]]
        .dropna(axis=1, how="all")
    )
    lost = fault.loc[chosen["scan"]].dropna()
    if volumes.empty:
        raise CohortError(f"All {len(chosen)} matched scans failed: {count_faults(lost)}")
    if len(lost):
        # A scan without eTIV is sound, and its subject need not be lost.
        remarks = source.flow.cautions if lost.eq(NO_HEAD_SIZE).any() else source.flow.notes
        remarks.append(
            f"Of {len(chosen):,} matched scans, these were not used: {count_faults(lost)}"
        )
    names = [name for name in (*SUMMED_VOLUMES, *VOLUMES) if name in volumes]
    shares = volumes[names].div(np.where(np.array(names) == ETIV, 1, volumes[[ETIV]].to_numpy()))
    for name in set(names) & set(source.candidates):
        source.readings.record(
            name, "left out: gives way to the scans' volume", len(source.columns)
        )
    source.readings.record(
        "brain volumes",
        "recoded: divided by eTIV",
        shares.drop(columns=ETIV).count().sum(),
        "head size correction",
    )
    source.columns = source.columns.drop(columns=names, errors="ignore").join(shares)
    source.candidates = [name for name in source.candidates if name not in names]
    source.aliases |= {"icv": ETIV} | {
        column.lower(): name for name, column in UCSF_COLUMNS.items()
    }
    source.flow.notes += scans.notes
    details = [name for name in ("failed", "fault", "version", "field_strength") if name in about]
    return about.loc[chosen["scan"], details].set_axis(chosen.index)
