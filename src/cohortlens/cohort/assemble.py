"""From the user's files to a cohort: read, find the eligible, and choose the features."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.cohort.columns import DEMOGRAPHICS, choose_features, context_columns, safe_name
from cohortlens.cohort.conditions import Condition
from cohortlens.cohort.eligibility import eligible, volumes_of
from cohortlens.cohort.imaging import attach_volumes
from cohortlens.cohort.joining import join_table
from cohortlens.cohort.labels import label_column
from cohortlens.cohort.model import FOLLOW_UP, Cohort, Flow, Purpose
from cohortlens.cohort.source import Source
from cohortlens.cohort.sources import read_source
from cohortlens.errors import listing
from cohortlens.limits import check_classes, check_finite
from cohortlens.settings import Settings
from cohortlens.stats.survival import Censoring


def gather(
    data: Path | pd.DataFrame, settings: Settings, with_scans: bool
) -> tuple[Source, pd.DataFrame | None]:
    """Read the data, its joined tables and its volumes. Also return each row's scan, if any."""
    conditions = [name for text in settings.where for name in Condition.parse(text).columns]
    roles = filter(None, (settings.label, settings.site, settings.follow_up))
    source = read_source(
        data, settings, [*settings.features, *settings.covariates, *roles, *conditions]
    )
    for path in settings.join:
        join_table(source, path, settings)
    return source, attach_volumes(source, source.scans) if source.scans and with_scans else None


def assemble(data: Path | pd.DataFrame, settings: Settings, purpose: Purpose) -> Cohort:
    source, scans = gather(
        data, settings, purpose == "select" or bool(settings.volumes or settings.features)
    )
    rows, classes, censoring, facts = eligible(source, scans, settings, purpose)
    flow = source.flow
    label = label_column(source, settings)
    volumes = volumes_of(source, scans)
    names = choose_features(
        source, rows.index, (label, _codes(rows, classes)), volumes, settings, purpose
    )
    losses = None
    if purpose == "markers":
        rows, losses = _complete_cases(rows, source.columns.loc[rows.index, names], classes, flow)
    check_classes(
        [name for name in classes if rows["label"].eq(name).any()],
        "After the exclusions, the label",
    )
    if empty := [name for name in classes if not rows["label"].eq(name).any()]:
        flow.notes.append(f"No row of class {listing(empty)} is left.")
        classes = [name for name in classes if name not in empty]
    return build(source, rows, settings, classes, names, volumes, censoring, losses, facts)


def build(
    source: Source,
    rows: pd.DataFrame,
    settings: Settings,
    classes: list[str],
    names: list[str],
    volumes: list[str],
    censoring: Censoring | None,
    losses: pd.DataFrame | None,
    facts: dict[str, Any],
) -> Cohort:
    """Collect the chosen rows and features."""
    features = (
        source.columns.loc[rows.index, names].rename(columns=safe_name).reset_index(drop=True)
    )
    check_finite(features)
    roles = context_columns(source, settings)
    context = pd.DataFrame(
        {role: source.columns.loc[rows.index, name] for role, name in roles.items()}, rows.index
    )
    for name in (FOLLOW_UP, "event_months", "freesurfer_version", "field_strength"):
        if name in rows and name not in context:
            context[name] = rows[name]
    if "site" in context and context["site"].dtype.kind == "f":
        context["site"] = context["site"].map("{:.15g}".format, na_action="ignore").astype("str")
    context = context.dropna(axis=1, how="all").reset_index(drop=True)
    wanted = set(map(source.find, settings.covariates))
    covariates = [
        role
        for role, name in roles.items()
        if role in context and (name in wanted if wanted else role in DEMOGRAPHICS)
    ]
    return Cohort(
        source.name,
        rows["subject"].to_numpy(object),
        _codes(rows, classes),
        tuple(classes),
        features,
        tuple(name for name in names if name in volumes),
        context,
        tuple(covariates),
        rows["time"].to_numpy() if "time" in rows else None,
        rows["months"].to_numpy(float) if "months" in rows else None,
        censoring,
        source.flow,
        losses,
        facts,
    )


def _codes(rows: pd.DataFrame, classes: list[str]) -> np.ndarray:
    return np.asarray(pd.Index(classes).get_indexer(pd.Index(rows["label"])))


def _complete_cases(
    rows: pd.DataFrame, features: pd.DataFrame, classes: list[str], flow: Flow
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Keep rows with every feature. Return them, and the rows lost by class and feature."""
    gaps = features.isna()
    incomplete = gaps.any(axis=1)
    losses = [
        (feature, name, int(own.sum()), int(missing[own].sum()))
        for name in classes
        for own in [rows["label"] == name]
        for feature, missing in [(None, incomplete), *gaps.items()]
    ]
    table = pd.DataFrame(losses, columns=["feature", "class", "rows", "missing"])
    return flow.keep(rows, ~incomplete, "A feature is missing", always=True), table
