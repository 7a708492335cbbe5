"""Apply a study's rules to the visits: who is eligible, and with what label."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cohortlens.cohort.conditions import Condition
from cohortlens.cohort.conversion import baseline_rows, class_names, conversions
from cohortlens.cohort.freesurfer.model import NO_HEAD_SIZE
from cohortlens.cohort.labels import Labels, find_class, ordered_classes, read_labels, stages_of
from cohortlens.cohort.model import Flow, Purpose
from cohortlens.cohort.source import Source, among
from cohortlens.errors import CohortError
from cohortlens.settings import Definition
from cohortlens.stats.survival import Censoring
from cohortlens.vocabulary.regions import SUMMED_VOLUMES, VOLUMES


class Eligible(NamedTuple):
    """The rows to analyse, with their `label`."""

    rows: pd.DataFrame
    classes: list[str]
    censoring: Censoring | None
    facts: dict[str, Any]


def volumes_of(source: Source, scans: pd.DataFrame | None) -> list[str]:
    return [
        name for name in (*SUMMED_VOLUMES, *VOLUMES) if scans is not None and name in source.columns
    ]


def eligible(
    source: Source, scans: pd.DataFrame | None, settings: Definition, purpose: Purpose
) -> Eligible:
    flow = source.flow
    labels = read_labels(source, settings, all_occur=not source.readings.trained)
    rows = restrict(source.visits.assign(label=labels.values), source, settings)
    labels = labels._replace(values=labels.values.loc[rows.index])
    converting = bool(
        settings.from_
        or settings.to
        or (source.name and purpose == "select" and not settings.label)
    )
    facts: dict[str, Any] = {"simulated": source.simulated, "time_in_months": source.time_in_months}
    if converting:
        rows, classes = _label_conversion(rows, labels, source, settings, purpose, facts)
    elif settings.horizon and purpose == "select":
        raise CohortError(
            "--horizon needs a conversion label: a cohort's download, or --time with --from and "
            "--to."
        )
    else:
        classes, facts["classes_ordered"] = ordered_classes(labels, settings, source, purpose)
        rows = flow.keep(rows, rows["label"].notna(), "No diagnosis" if source.name else "No label")
        rows = flow.keep(rows, rows["label"].isin(classes), "Not one of the chosen classes")

    volumes = volumes_of(source, scans)
    if scans is not None and source.scans and _uses_volumes(source, settings, volumes):
        rows = require_scans(rows, scans, flow, "baseline scan" if converting else "scan")
        facts["atlas"], facts["tool"] = source.scans.atlas, source.scans.tool
        _note_volumes(rows, volumes, facts, flow)
    elif source.name and purpose == "select" and not settings.features and scans is None:
        flow.notes.append(
            "The data holds no brain volumes, so the paper's MRI features are absent. Add them "
            "with --volumes."
        )
    if not converting:
        return Eligible(rows, classes, None, facts)
    rows, censoring = _at_horizon(rows, settings.horizon, flow)
    if deaths := int(rows["died"].sum()):
        facts["deaths"] = deaths
    rows = rows.drop(columns=["time", "months"]).assign(
        label=np.array(classes)[rows["converted"].astype(int)]
    )
    return Eligible(rows, classes, censoring, facts)


def restrict(rows: pd.DataFrame, source: Source, settings: Definition) -> pd.DataFrame:
    """Drop visits that cannot be placed in time, and apply `--where` to each subject's baseline."""
    flow = source.flow
    if "months" in rows and source.name is None:
        rows = flow.keep(rows, rows["months"].notna(), "Visit has no time")
        copies = pd.concat(
            [rows[["subject", "months"]], source.columns.loc[rows.index]], axis=1, ignore_index=True
        )
        rows = flow.keep(rows, ~copies.duplicated(), "Exact copy of another row")
        if (twice := rows.duplicated(["subject", "months"])).any():
            raise CohortError(
                f"Subject {rows['subject'][twice].iloc[0]!r} has two different rows at one time "
                f"(line {twice.idxmax()}). Merge or correct them."
            )
    for condition in map(Condition.parse, settings.where):
        holds = condition.holds(source).loc[rows.index]
        if "months" in rows:
            holds = among(rows["subject"], rows["subject"][holds & baseline_rows(rows)])
        # A condition on the identifier would put subjects' names into the report.
        names_subjects = any(
            source.find(name).casefold() in map(str.casefold, source.key_names)
            for name in condition.columns
        )
        shown = "a condition on the identifier" if names_subjects else condition.text
        rows = flow.keep(
            rows, holds, f"Does not meet{' at baseline' * ('months' in rows)}: {shown}", always=True
        )
    return rows


def _label_conversion(
    rows: pd.DataFrame,
    labels: Labels,
    source: Source,
    settings: Definition,
    purpose: Purpose,
    facts: dict[str, Any],
) -> tuple[pd.DataFrame, list[str]]:
    if purpose == "markers":
        raise CohortError(
            "--from and --to give one label per subject, but markers classifies each visit. "
            "Leave them out."
        )
    if "months" not in rows or not (source.name or settings.id):
        raise CohortError(
            "A conversion label needs visits in order: name their columns with --id and --time."
        )
    if settings.horizon and not source.time_in_months:
        raise CohortError(
            f"--horizon is in months, but the unit of column {settings.time!r} is not known. Give "
            "it with --time-unit."
        )
    if source.name is None and not (settings.from_ and settings.to):
        raise CohortError("A conversion label needs both --from and --to.")
    stages = stages_of(labels, settings)
    start, end = (
        find_class(name, stages, "the diagnoses", labels.reading)
        for name in (settings.from_ or "MCI", settings.to or "Dementia")
    )
    facts["conversion"] = [start, end]
    if settings.horizon and "visit" in rows:  # the scheduled visit counts, early or late
        rows["months"] = rows["months"].mask(
            rows["visit"] == f"m{settings.horizon:g}", settings.horizon
        )
    classes = list(class_names(start))
    if (
        settings.positive
        and find_class(settings.positive, classes, "a conversion label") != classes[1]
    ):
        raise CohortError(f"The positive class of a conversion label is {classes[1]!r}.")
    return conversions(rows, stages, start, end, source.flow), classes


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
            f"{len(VOLUMES)}."
            + " They sum both sides; add a UCSF FreeSurfer table or --volumes for the rest."
            * ("Hippocampus" in volumes)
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


def _at_horizon(
    rows: pd.DataFrame, horizon: float | None, flow: Flow
) -> tuple[pd.DataFrame, Censoring | None]:
    if horizon is None:
        return rows, None
    months = rows["event_months"].round(6)
    known = rows["converted"] | rows["died"] | (months >= horizon)
    if not (months >= horizon).any():
        raise CohortError(
            f"No one was followed for {horizon:g} months without converting; the longest is "
            f"{months.max():.0f}. Shorten --horizon."
        )
    rows = flow.keep(
        rows,
        known,
        f"Left before {horizon:g} months (the others are weighted to stand in)",
        always=True,
    )
    in_time = months[known] <= horizon
    rows = rows.assign(converted=rows["converted"] & in_time, died=rows["died"] & in_time)
    return rows, Censoring(
        horizon, months[known].to_numpy(), rows["converted"].to_numpy(), months[~known].to_numpy()
    )
