"""Apply a study's rules to the visits: who is eligible, and with what label."""

from typing import Any

import pandas as pd

from cohortlens.cohort.freesurfer.model import NO_HEAD_SIZE
from cohortlens.cohort.labelling import LABELLERS, Labelled
from cohortlens.cohort.model import Flow, Purpose
from cohortlens.cohort.source import Source
from cohortlens.outcomes import outcome_kind
from cohortlens.settings import Definition
from cohortlens.vocabulary.regions import SUMMED_VOLUMES, VOLUMES

_SUMMED = " They sum both sides; add a UCSF FreeSurfer table or --volumes for the rest."


def volumes_of(source: Source, scans: pd.DataFrame | None) -> list[str]:
    return [
        name for name in (*SUMMED_VOLUMES, *VOLUMES) if scans is not None and name in source.columns
    ]


def eligible(
    source: Source, scans: pd.DataFrame | None, settings: Definition, purpose: Purpose
) -> Labelled:
    facts: dict[str, Any] = {"simulated": source.simulated, "time_in_months": source.time_in_months}

    def with_scans(rows: pd.DataFrame, what: str) -> pd.DataFrame:
        volumes = volumes_of(source, scans)
        if scans is not None and source.scans and _uses_volumes(source, settings, volumes):
            rows = require_scans(rows, scans, source.flow, what)
            facts["atlas"], facts["tool"] = source.scans.atlas, source.scans.tool
            _note_volumes(rows, volumes, facts, source.flow)
        elif source.is_built_in and purpose == "select" and not settings.features and scans is None:
            source.flow.notes.append(
                "The data holds no brain volumes, so the paper's MRI features are absent. Add "
                "them with --volumes."
            )
        return rows

    labeller = LABELLERS[outcome_kind(settings.outcome).labelled_by]
    found = labeller(source, settings, purpose, with_scans)
    return found._replace(facts=facts | found.facts)


def _uses_volumes(source: Source, settings: Definition, volumes: list[str]) -> bool:
    def includes_one(names: tuple[str, ...]) -> bool:
        return any(name.lower() == "volumes" or source.find(name) in volumes for name in names)

    return (
        includes_one(settings.features)
        if settings.features
        else "volumes" not in map(str.lower, settings.drop)
    )


def require_scans(rows: pd.DataFrame, scans: pd.DataFrame, flow: Flow, what: str) -> pd.DataFrame:
    rows = flow.keep(rows, rows.index.isin(scans.index), f"No {what}", always=True)
    rows = flow.keep(rows, scans.loc[rows.index, "fault"] != NO_HEAD_SIZE, "Scan has no eTIV")
    rows = flow.keep(
        rows, ~scans.loc[rows.index, "failed"], "Scan failed or has impossible volumes", always=True
    )
    details = scans.drop(columns=["failed", "fault"]).rename(
        columns={"version": "freesurfer_version"}
    )
    return rows.join(details.replace("unknown", None))


def _note_volumes(
    rows: pd.DataFrame, volumes: list[str], facts: dict[str, Any], flow: Flow
) -> None:
    if (found := len(set(volumes) & set(VOLUMES))) < len(VOLUMES):
        flow.notes.append(
            f"The scans give {len(volumes)} volumes, {found} of them among the paper's "
            f"{len(VOLUMES)}." + (_SUMMED if "Hippocampus" in volumes else "")
        )
    if facts["atlas"] == "DKT":
        flow.notes.append(
            "Cortical volumes follow the DKT atlas, and differ from Desikan-Killiany volumes of "
            "the same name."
        )
    if len(versions := sorted(rows["freesurfer_version"].dropna().unique())) > 1:
        flow.notes.append(
            f"The volumes come from several FreeSurfer versions ({', '.join(versions)}), which "
            "measure differently."
        )
