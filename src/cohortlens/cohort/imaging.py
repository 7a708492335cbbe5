"""Find each scan's visit, choose one scan per visit, and correct its volumes for head size."""

import re

import numpy as np
import pandas as pd

from cohortlens.cohort.freesurfer.model import Scans, impossible, require_head_size
from cohortlens.cohort.source import (
    BASELINE,
    DAYS_PER_MONTH,
    Source,
    among,
    identity,
    months_between,
    nominal_month,
    visit_code,
)
from cohortlens.errors import CohortError, listing
from cohortlens.vocabulary.regions import ETIV, SUMMED_VOLUMES, UCSF_COLUMNS, VOLUMES

_SESSION = re.compile(
    r"[_-](?:ses-)?((?<=ses-)[a-z0-9]+|bl|sc|scmri|baseline|init|[myv]\d+)(?=$|[_.-])",
    re.IGNORECASE,
)
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)-?(0\d|1[012])-?([0-3]\d)")
_DAYS = re.compile(r"[_-]d(-?\d+)(?=$|_)")
_IMAGE = re.compile(r"(?:^|_)I(\d+)$")


def _visit_of(session: str) -> str:
    return BASELINE if session.lstrip("0") in ("", "1") else visit_code(session)


def _describe(name: str, source: Source) -> dict[str, object]:
    """Read from a scan's name whose it is and when it was made."""
    if source.name is None and (subject := source.subject_of(name)):
        return {"subject": subject}
    session, date, days, image = (
        pattern.search(name) for pattern in (_SESSION, _DATE, _DAYS, _IMAGE)
    )
    stem = re.split(
        r"_ses-|_T1w",
        name[: min((found.start() for found in (session, date, days) if found), default=None)],
    )[0]
    return {
        "subject": source.subject_of(stem.rstrip("_-")) or source.subject_of(name),
        "visit": _visit_of(session[1]) if session and not date and not days else None,
        "date": pd.to_datetime("-".join(date.groups()), errors="coerce") if date else None,
        "months": int(days[1]) / DAYS_PER_MONTH if days else None,
        "image": float(image[1]) if image else None,
    }


def _by_column(about: pd.DataFrame, source: Source) -> pd.DataFrame | None:
    """Pair scans and rows through a column that lists scan names, if there is one."""
    names = pd.Index(about["name"].map(identity))
    if "months" not in source.visits and 2 * sum(map(bool, map(source.subject_of, names))) > len(
        names
    ):
        return None
    most, best = 0, None
    for name, column in source.columns.items():
        # Measurements and codes would match numbered scans by chance.
        if column.dtype.kind == "O" or re.search("id$|scan|image", str(name).lower()):
            spelled = column.dropna().astype(str).map(identity)
            spelled = spelled[among(spelled, names.to_series())]
            repeats = spelled.nunique() < 0.9 * len(spelled)
            if spelled.nunique() > max(most, 0.2 * min(len(about), len(column))) and not repeats:
                most, best = spelled.nunique(), spelled
    if best is None:
        return None
    source.candidates = [name for name in source.candidates if name != best.name]
    scans = pd.DataFrame({"name": names, "scan": about.index})
    return (
        best.rename("name")
        .rename_axis("row")
        .reset_index()
        .merge(scans)[["row", "scan"]]
        .assign(gap=0.0)
    )


def _by_subject(about: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Pair each scan with a visit: by image number, visit code or time, or as the only one."""
    visits = source.visits.rename_axis("row").reset_index()
    if "name" in about:
        about = pd.DataFrame([_describe(name, source) for name in about["name"]], about.index)
    scans = (
        about.reindex(columns=["subject", "visit", "date", "months", "image"])
        .rename_axis("scan")
        .reset_index()
    )
    scans = scans.astype(
        {"subject": "str", "visit": "str", "date": "datetime64[s]", "months": float, "image": float}
    )
    if source.images is not None:
        known = source.images.drop_duplicates("image").set_index("image")
        for column in ("subject", "visit"):
            scans[column] = scans[column].fillna(scans["image"].map(known[column])).astype("str")
    scans = scans.dropna(subset="subject")
    undated = scans[["visit", "date", "months"]].isna().all(axis=1)
    # An image number that the download does not list could be from any visit.
    alone = (
        undated
        & ~scans["subject"].duplicated(keep=False)
        & (scans["image"].isna() | (source.images is None))
    )
    if "months" not in visits:
        first = scans[
            alone
            | scans["visit"].eq(BASELINE)
            | ~scans["subject"].duplicated(keep=False)
            & scans["visit"].map(nominal_month, na_action="ignore").isna()
        ]
        return first.merge(visits, on="subject")[["row", "scan"]].assign(gap=0.0)

    if alone.any():
        source.flow.notes.append(
            f"{alone.sum():,} scans name no visit; each is its subject's only one, and was taken "
            "as the baseline scan."
        )
    pairs = []
    if "visit" in visits:
        pairs.append(
            scans.dropna(subset="visit")
            .merge(visits, on=["subject", "visit"])[["row", "scan"]]
            .assign(gap=0.0)
        )
        scans = scans[~scans["scan"].isin(pairs[0]["scan"])]
        if scans.empty:
            return pairs[0]
    start = visits.sort_values("months").groupby("subject").first()
    months = scans["months"].fillna(scans["subject"].map(start["months"]).where(alone))
    if "date" in visits:
        months = months.fillna(months_between(scans["subject"].map(start["date"]), scans["date"]))
    scans["months"] = months.fillna(
        scans["visit"].map(nominal_month, na_action="ignore").astype(float)
    )
    if (
        source.name and "visit" not in visits and "diagnosis" in source.columns
    ):  # unscheduled forms are no visits to hang a scan on
        visits = visits[source.columns["diagnosis"].notna().to_numpy()]
    nearest = pd.merge_asof(
        scans.dropna(subset="months").sort_values("months")[["subject", "months", "scan"]],
        visits.dropna(subset="months")
        .sort_values("months")[["subject", "months", "row"]]
        .assign(at=lambda rows: rows["months"]),
        on="months",
        by="subject",
        direction="nearest",
        tolerance=source.scan_window,
    ).dropna()
    pairs.append(
        nearest.assign(gap=(nearest["months"] - nearest["at"]).abs())[["row", "scan", "gap"]]
    )
    return pd.concat(pairs).astype({"row": int})


def attach_volumes(source: Source, scans: Scans) -> pd.DataFrame:
    """Add the volumes to `source.columns`, as shares of eTIV, and eTIV itself in mm3.

    Returns `failed`, `version` and any `field_strength` for the rows that have a scan.
    """
    require_head_size(scans.volumes)
    about = scans.about.assign(
        failed=scans.about["failed"].to_numpy(bool) | impossible(scans.volumes)
    )
    pairs = _by_column(about, source) if "name" in about else None
    pairs = _by_subject(about, source) if pairs is None else pairs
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
    if volumes.empty:
        raise CohortError(f"All {len(chosen)} matched scans failed or have impossible volumes.")
    names = [name for name in (*SUMMED_VOLUMES, *VOLUMES) if name in volumes]
    shares = volumes[names].div(np.where(np.array(names) == ETIV, 1, volumes[[ETIV]].to_numpy()))
    source.columns = source.columns.drop(columns=names, errors="ignore").join(shares)
    source.candidates = [name for name in source.candidates if name not in names]
    source.aliases |= {"icv": ETIV} | {
        column.lower(): name for name, column in UCSF_COLUMNS.items()
    }
    source.flow.notes += scans.notes
    details = [name for name in ("failed", "version", "field_strength") if name in about]
    return about.loc[chosen["scan"], details].set_axis(chosen.index)
