"""Apply a study's rules to the visits: who is eligible, and with what label."""

from typing import Any

import pandas as pd

from cohortlens.cohort.freesurfer.model import NO_HEAD_SIZE
from cohortlens.cohort.labelling import LABELLERS, Labelled
from cohortlens.cohort.model import Purpose
from cohortlens.cohort.source import Source
from cohortlens.outcomes import outcome_kind
from cohortlens.settings import Definition
from cohortlens.vocabulary.regions import VOLUME, VOLUMES, by_measure, collective

_SUMMED = " They sum both sides; add a UCSF FreeSurfer table or --volumes for the rest."


def eligible(
    source: Source, scans: pd.DataFrame | None, settings: Definition, purpose: Purpose
) -> Labelled:
    facts: dict[str, Any] = {"simulated": source.simulated, "time_in_months": source.time_in_months}

    def with_scans(rows: pd.DataFrame, what: str) -> pd.DataFrame:
        if scans is not None and _uses_scans(source, settings):
            rows = require_scans(rows, scans, source, what)
            facts.update(source.origin)
            _note_scans(rows, source)
        elif (
            source.is_built_in
            and purpose == "select"
            and not (settings.features or source.brain_measures)
        ):
            source.flow.notes.append(
                "The data holds no brain volumes, so the paper's MRI features are absent. Add "
                "them with --volumes."
            )
        return rows

    if len(source.scanned) < len(source.brain_measures):
        facts |= source.origin
    labeller = LABELLERS[outcome_kind(settings.outcome).labelled_by]
    found = labeller(source, settings, purpose, with_scans)
    return found._replace(facts=facts | found.facts)


def _uses_scans(source: Source, settings: Definition) -> bool:
    scanned = set(source.scanned)
    if settings.features:
        return any(source.find(name) in scanned for name in settings.features)
    return not scanned <= {*settings.drop}


def require_scans(
    rows: pd.DataFrame, scans: pd.DataFrame, source: Source, what: str
) -> pd.DataFrame:
    flow, failed = source.flow, f"Scan failed or has impossible {collective(source.scanned)}"
    rows = flow.keep(rows, rows.index.isin(scans.index), f"No {what}", always=True)
    rows = flow.keep(rows, scans.loc[rows.index, "fault"] != NO_HEAD_SIZE, "Scan has no eTIV")
    rows = flow.keep(rows, ~scans.loc[rows.index, "failed"], failed, always=True)
    details = scans.drop(columns=["failed", "fault"]).rename(
        columns={"version": "freesurfer_version"}
    )
    return rows.join(details.replace("unknown", None))


def _note_scans(rows: pd.DataFrame, source: Source) -> None:
    flow, volumes = source.flow, by_measure(source.scanned).get(VOLUME, [])
    what = collective(source.scanned)
    if volumes and (found := len(set(volumes) & set(VOLUMES))) < len(VOLUMES):
        flow.notes.append(
            f"The scans give {len(volumes)} volumes, {found} of them among the paper's "
            f"{len(VOLUMES)}." + (_SUMMED if "Hippocampus" in volumes else "")
        )
    if source.origin["atlas"] == "DKT":
        flow.notes.append(
            f"Cortical {what} follow the DKT atlas, and differ from Desikan-Killiany {what} of "
            "the same name."
        )
    if len(versions := sorted(rows["freesurfer_version"].dropna().unique())) > 1:
        flow.notes.append(
            f"The {what} come from several FreeSurfer versions ({', '.join(versions)}), which "
            "measure differently."
        )
