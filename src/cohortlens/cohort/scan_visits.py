"""Find each scan's visit."""

import re

import pandas as pd

from cohortlens.cohort.source import DAYS_PER_MONTH, Source, among, identity, months_between
from cohortlens.cohort.visit_codes import BASELINE, nominal_month, visit_code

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
    named_after_subjects = sum(map(bool, map(source.subject_of, names))) > len(names) / 2
    if named_after_subjects and "months" not in source.visits:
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
            scans[column] = scans[column].fillna(scans["image"].map(known[column]).astype("str"))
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
    return pd.concat([*pairs, _by_time(scans, alone, visits, source)]).astype({"row": int})


def _by_time(
    scans: pd.DataFrame, at_start: pd.Series, visits: pd.DataFrame, source: Source
) -> pd.DataFrame:
    """Pair each scan with the nearest visit within the cohort's window."""
    start = visits.sort_values("months").groupby("subject").first()
    months = scans["months"].fillna(scans["subject"].map(start["months"]).where(at_start))
    if "date" in visits:
        months = months.fillna(months_between(scans["subject"].map(start["date"]), scans["date"]))
    scans["months"] = months.fillna(
        scans["visit"].map(nominal_month, na_action="ignore").astype(float)
    )
    # Unscheduled forms are no visits to hang a scan on.
    if source.name and "visit" not in visits and "diagnosis" in source.columns:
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
    return nearest.assign(gap=(nearest["months"] - nearest["at"]).abs())[["row", "scan", "gap"]]


def visits_of_scans(about: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Return `row, scan, gap` for the scans that have a visit, with the gap in months."""
    pairs = _by_column(about, source) if "name" in about else None
    return _by_subject(about, source) if pairs is None else pairs
