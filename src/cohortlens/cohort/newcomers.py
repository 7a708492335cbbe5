"""Cohorts that meet a model trained elsewhere: an external check, or subjects to predict."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.cohort.assemble import build, gather
from cohortlens.cohort.comparison import Profile, conformed
from cohortlens.cohort.conditions import Condition
from cohortlens.cohort.conversion import baseline_rows
from cohortlens.cohort.eligibility import Eligible, eligible, require_scans, restrict
from cohortlens.cohort.labels import find_class, label_column
from cohortlens.cohort.model import Cohort
from cohortlens.cohort.source import Source
from cohortlens.cohort.sources import is_download
from cohortlens.errors import CohortError, listing
from cohortlens.settings import Settings
from cohortlens.tables.cells import spelling_key
from cohortlens.vocabulary import region_title

_NO_ROLES: dict[str, Any] = {"site": None, "covariates": (), "follow_up": None, "drop": ()}
_NO_COLUMNS: dict[str, Any] = {
    "id": None,
    "label": None,
    "time": None,
    "classes": (),
    "positive": None,
}


def _has(source: Source, name: str) -> bool:
    try:
        source.find(name)
    except CohortError:
        return False
    return True


def _gather(
    data: Path | pd.DataFrame,
    settings: Settings,
    known: Profile,
    volumes: list[str],
    facts: dict[str, Any],
) -> tuple[Source, pd.DataFrame | None, list[str]]:
    """Read the data, and give its columns the training features' names. Also return absent ones."""
    names = {name: name.removesuffix("_feature") for name in known}
    source, scans = gather(
        data,
        settings.model_copy(update={"features": tuple(names.values())}),
        with_scans=bool(volumes),
    )
    if scans is not None and source.scans:
        for what, own in (("atlas", source.scans.atlas), ("tool", source.scans.tool)):
            if own and facts.get(what) not in (None, own):
                raise CohortError(
                    f"The model was trained on {facts[what]} volumes, but these follow {own}. The "
                    "two are not interchangeable."
                )
    found = {
        name: source.find(name if _has(source, name) else plain)
        for name, plain in names.items()
        if _has(source, name) or _has(source, plain)
    }
    columns = pd.DataFrame(
        {name: source.columns[found[name]] if name in found else np.nan for name in known},
        source.columns.index,
    )
    source.columns = source.columns.drop(columns=list(known), errors="ignore").join(
        conformed(columns, known)
    )
    return source, scans, [name for name in known if name not in found]


def external_cohort(
    data: Path | pd.DataFrame, settings: Settings, main: Cohort, known: Profile
) -> Cohort:
    """Apply the main cohort's rules to another. Features that it lacks are left missing."""
    own = settings.model_copy(
        update=_NO_ROLES
        | {"volumes": settings.external_volumes, "join": (), "features": tuple(known)}
    )
    if is_download(data) and not main.name:
        own = own.model_copy(update=_NO_COLUMNS)
    elif main.name and not is_download(data):  # then it is laid out as `inspect --export` writes it
        own = own.model_copy(
            update=_NO_COLUMNS
            | {"id": "subject", "label": "label", "horizon": None, "from_": None, "to": None}
        )
    source, scans, absent = _gather(data, own, known, list(main.volumes), main.facts)
    if 2 * len(absent) > len(known):
        hint = " Add its FreeSurfer output with --external-volumes." * any(
            map(region_title, absent)
        )
        raise CohortError(
            f"The external cohort lacks {len(absent)} of the {len(known)} features: "
            f"{listing(absent, 5)}.{hint}"
        )
    usable = tuple(
        text
        for text in own.where
        if all(_has(source, name) for name in Condition.parse(text).columns)
    )
    if len(usable) < len(own.where):
        source.flow.notes.append(
            "A condition of --where could not be applied, since this cohort lacks its column."
        )
    own = own.model_copy(
        update={"where": usable, "features": ("volumes",) * bool(main.volumes) or own.features}
    )
    if own.label and not own.from_ and _has(source, own.label):  # it may lack a class
        present = set(map(spelling_key, source.columns[label_column(source, own)].dropna()))
        shared = tuple(name for name in main.classes if spelling_key(name) in present)
        own = own.model_copy(
            update={"classes": shared if settings.classes else (), "positive": None}
        )
    rows, classes, censoring, facts = eligible(source, scans, own, "select")
    renamed = {
        name: find_class(name, list(main.classes), "the training cohort") for name in classes
    }
    rows["label"] = rows["label"].map(renamed)
    if rows["label"].nunique() < 2:
        raise CohortError(
            f"Every eligible subject of the external cohort is {rows['label'].iloc[0]!r}, so "
            "nothing can be told apart."
        )
    found = Eligible(rows, list(main.classes), censoring, facts)
    return build(source, found, own, list(known), list(main.volumes))


def new_subjects(
    data: Path | pd.DataFrame,
    settings: Settings,
    classes: list[str],
    known: Profile,
    facts: dict[str, Any],
) -> Cohort:
    """Return the rows to predict: baselines for a model of conversion, and otherwise every row."""
    volumes = [name for name in known if name in facts["volumes"]]
    source, scans, absent = _gather(data, settings, known, volumes, facts)
    if absent:
        hint = " Add the FreeSurfer output with --volumes." * any(
            name in volumes for name in absent
        )
        raise CohortError(f"The model needs {listing(absent)}, which the data lacks.{hint}")
    flow, rows = source.flow, restrict(source.visits, source, settings)
    if "conversion" in facts:
        rows = flow.keep(rows, baseline_rows(rows), "Not a baseline visit")
        column, start = "diagnosis" if source.name else settings.label, facts["conversion"][0]
        if column and _has(source, column):
            diagnosis = source.columns.loc[rows.index, source.find(column)].dropna().astype(str)
            other = diagnosis.index[diagnosis.map(spelling_key) != spelling_key(start)]
            rows = flow.keep(rows, ~rows.index.isin(other), f"Not {start} at baseline")
        rows = rows.drop(columns=["time", "months"], errors="ignore")
    if scans is not None:
        rows = require_scans(rows, scans, flow, "scan")
    if source.name or len(rows) > 1:
        rows = flow.keep(
            rows,
            source.columns.loc[rows.index, list(known)].notna().any(axis=1),
            "Every feature is missing",
        )
    facts = {
        "simulated": source.simulated or facts["simulated"],
        "time_in_months": source.time_in_months,
    }
    found = Eligible(rows.assign(label=None), classes, None, facts)
    cohort = build(source, found, settings, list(known), volumes)
    return replace(cohort, context=cohort.context[[]])
