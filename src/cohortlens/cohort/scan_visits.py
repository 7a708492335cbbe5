"""Find each scan's visit."""

import re

import pandas as pd

from cohortlens.cohort.scan_names import describe
from cohortlens.cohort.scan_order import (
    NAME_THE_SCANS,
    baseline_scans,
    by_number,
    session_times,
    study_months,
)
from cohortlens.cohort.source import Source, among, identity, months_between
from cohortlens.cohort.visit_codes import nominal_month, read_visit, visit_times
from cohortlens.errors import CohortError, listing
from cohortlens.tables.cells import each_distinct

_FACTS = {
    "name": "str",
    "subject": "str",
    "session": "str",
    "sitting": "str",
    "visit": "str",
    "date": "datetime64[s]",
    "months": float,
    "image": float,
    "stamped": float,
}
_VISIT_COLUMN = re.compile(r"vis|ses|wave|time|event|^tp$", re.IGNORECASE)


def visits_of_scans(about: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Return `row, scan, gap` for the scans that have a visit, with the gap in months."""
    pairs = _by_column(about, source) if "name" in about else _by_visit(about, source)
    return _by_subject(about, source) if pairs is None else pairs


def _by_visit(about: pd.DataFrame, source: Source) -> pd.DataFrame | None:
    """Pair scans and rows by their keys, if that places every scan, as it does in ADNIMERGE."""
    keys = ["subject", "visit"]
    if "visit" not in about or "visit" not in source.visits or "image" in about:
        return None
    scans = about[keys].dropna().rename_axis("scan").reset_index()
    pairs = scans.merge(source.visits[keys].rename_axis("row").reset_index())
    return _exact(pairs) if pairs["scan"].nunique() == len(about) else None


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
    """Pair each scan with a visit: by image number, visit or time, or as the only one."""
    visits = source.visits.rename_axis("row").reset_index()
    scans = _facts(about, source)
    scans = scans[among(scans["subject"], visits["subject"])]
    if not source.is_built_in and (named := _by_session_column(scans, visits, source)) is not None:
        return _exact(named)
    untimed = scans[["visit", "date", "months"]].isna().all(axis=1)
    untimed &= visit_times(scans["session"])[0].isna()
    alone = untimed & (scans.groupby("subject")["sitting"].transform("nunique") == 1)
    if "months" not in visits:
        return _exact(baseline_scans(scans, alone, source).merge(visits, on="subject"))

    # A stamped scan, or an image number that the download does not list, could be of any visit.
    alone &= scans["session"].isna() & scans["stamped"].ne(1)
    alone &= scans["image"].isna() | (source.images is None)
    _report_untimed(scans, untimed, alone, source)
    return _with_visits(scans, alone, visits, source)


def _facts(about: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Return what each scan's name, and the download's list of images, say about it."""
    if "name" in about:
        about = about[["name"]].join(describe(about["name"], source))
    scans = about.reindex(columns=list(_FACTS)).astype(_FACTS).rename_axis("scan").reset_index()
    scans["sitting"] = scans["sitting"].fillna(scans["scan"].astype("str"))
    if source.images is not None:
        known = source.images.groupby("image").first().reindex(scans["image"]).set_axis(scans.index)
        for column in known:
            scans[column] = known[column].astype(scans[column].dtype).fillna(scans[column])
    if source.visit_codes and scans["session"].notna().any():
        scans["visit"] = scans["visit"].fillna(
            source.visit_codes(scans["subject"], scans["session"]).where(
                lambda codes: (
                    each_distinct(codes, nominal_month).notna()
                    | scans["session"].str.fullmatch(source.own_codes or "")
                )
            )
        )
        scans["session"] = scans["session"].where(scans["visit"].isna())
    return scans


def _exact(pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs[["row", "scan"]].assign(gap=0.0)


def _session_key(name: object) -> str:
    """Return what "V1" and "visit_01" share. A session's number alone is on no scale."""
    visit = read_visit(str(name))
    if visit is None:
        return str(name).casefold().removeprefix("ses-")
    return f"{visit.scale.replace('session', 'number')} {visit.place:g}"


def _by_session_column(
    scans: pd.DataFrame, visits: pd.DataFrame, source: Source
) -> pd.DataFrame | None:
    """Pair scans and rows through a column that names the visits as the scans do, if any."""
    sessions = scans.dropna(subset="session")
    if len(sessions) < len(scans) or scans.empty:
        return None
    sessions = sessions.assign(key=each_distinct(sessions["session"], _session_key))
    for name, column in source.columns.items():
        if column.dtype.kind == "O" and _VISIT_COLUMN.search(str(name)):
            keys = visits[["row", "subject"]].assign(key=each_distinct(column, _session_key).array)
            own, theirs = set(sessions["key"]), set(keys["key"].dropna())
            numbered_only = all(key.startswith("number") for key in own)
            if (
                (own <= theirs or theirs <= own)
                and theirs
                and not (numbered_only and own != theirs)
            ):
                return sessions.merge(keys, on=["subject", "key"])
    return None


def _report_untimed(
    scans: pd.DataFrame, untimed: pd.Series, alone: pd.Series, source: Source
) -> None:
    unknown = untimed & ~alone
    remedy = (
        "Put the archive's image search export, which lists each image number's visit, into the "
        "download's folder, or put the visit into each name, as in _bl or _m12."
        if source.visit_codes
        else NAME_THE_SCANS
    )
    if scans["stamped"][unknown].eq(1).any():
        remedy = f"The date in such a name may be when it was processed, and is not used. {remedy}"
    if unknown.any() and unknown.all() and scans["name"].notna().all():
        raise CohortError(
            f"Nothing says which visit the scans belong to. They are named like "
            f"{listing(scans['name'], 1)}. {remedy}"
        )
    if unknown.any():
        source.flow.cautions.append(
            f"{unknown.sum():,} scans were not used, since nothing says which visit they belong "
            f"to. {remedy}"
        )
    if alone.any():
        source.flow.cautions.append(
            f"{alone.sum():,} scans name no visit; each is its subject's only one, and was taken "
            "as the baseline scan."
        )


def _with_visits(
    scans: pd.DataFrame, alone: pd.Series, visits: pd.DataFrame, source: Source
) -> pd.DataFrame:
    """Use the surest thing known of each scan: its visit, then its time, then its number."""
    times, in_months = visit_times(scans["session"]) if source.is_built_in else session_times(scans)
    pairs = []
    if "visit" in visits:
        pairs.append(_exact(scans.dropna(subset="visit").merge(visits, on=["subject", "visit"])))
        scans = scans[~scans["scan"].isin(pairs[0]["scan"])]

    start = visits.sort_values("months").groupby("subject").first()
    months = scans["months"].fillna(scans["subject"].map(start["months"]).where(alone))
    if "date" in visits:
        months = months.fillna(months_between(scans["subject"].map(start["date"]), scans["date"]))
    months = months.fillna(each_distinct(scans["visit"], nominal_month).astype(float))
    times = times.loc[scans.index]
    # Unscheduled forms are no visits to hang a scan on.
    if source.is_built_in and "visit" not in visits and "diagnosis" in source.columns:
        visits = visits[source.columns["diagnosis"].notna().to_numpy()]
    if in_months and times.notna().any():
        pairs.append(_by_schedule(scans.assign(months=times), visits, source))
        months = months.where(times.isna())
    elif times.notna().any():
        # A date after a session's number may be a stamp, so dates count only if nearly all fit.
        dated = _nearest(scans.assign(months=months.where(times.notna())), visits, source)
        if dated["row"].nunique() < 0.9 * times.count():
            pairs.append(_exact(by_number(scans, times, visits, source)))
            months = months.where(times.isna())
    pairs.append(_nearest(scans.assign(months=months), visits, source))
    return pd.concat(pairs).astype({"row": int})


def _by_schedule(scans: pd.DataFrame, visits: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Pair sessions that are named for their months since baseline."""
    if source.time_in_months:
        return _nearest(scans, visits.assign(months=study_months(visits, source)), source)
    if not set(scans["months"].dropna()) <= set(visits["time"]):
        source.flow.cautions.append(
            "The scans are named for months, but the unit of the table's time is not known, so "
            "only baseline scans were used. Give it with --time-unit."
        )
        scans = scans.assign(months=visits["time"].min())[scans["months"] == 0]
    return _exact(scans.merge(visits, left_on=["subject", "months"], right_on=["subject", "time"]))


def _nearest(scans: pd.DataFrame, visits: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Pair each scan with the nearest visit within the cohort's window."""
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
