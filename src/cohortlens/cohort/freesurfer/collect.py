"""Gather the output that `--volumes` points to into one set of scans."""

import re
from collections.abc import Collection
from functools import cache
from itertools import filterfalse
from pathlib import Path

import numpy as np
import pandas as pd

from cohortlens.cohort.freesurfer.folders import read_folders, subject_folders
from cohortlens.cohort.freesurfer.model import Scans
from cohortlens.cohort.freesurfer.sheets import is_sheet, measures_held, read_sheet, serves
from cohortlens.cohort.passed_over import PassedOver
from cohortlens.cohort.source import Source
from cohortlens.cohort.visit_codes import read_visit
from cohortlens.errors import CohortError, listing
from cohortlens.tables.folders import tables_under
from cohortlens.vocabulary.regions import AREA, ETIV, PLURALS, THICKNESS, VOLUME, by_measure

_USUAL_NAMES = {
    VOLUME: "aseg or volume or LandRvolumes",
    THICKNESS: "thickness or ThickAvg",
    AREA: "area or SurfAvg",
}
_FILE_ENDING = re.compile(r"(_synthseg)?(\.nii(\.gz)?|\.mgz)?[/\\]*$")
_TOOL_FOLDER = re.compile(r"anat|fs|f(ree|ast)surfer\w*|recon(-all)?|t1w|out(put)?", re.IGNORECASE)


def usual_names(measures: Collection[str]) -> str:
    """Return what the files that hold these measures are usually named for."""
    return " or ".join(_USUAL_NAMES[measure] for measure in measures)


def sheets_of(headers: dict[Path, list[str]], measures: Collection[str]) -> list[Path]:
    return [
        path for path, header in headers.items() if is_sheet(header) and serves(header, measures)
    ]


def scans_in_folder(
    folder: Path, headers: dict[Path, list[str]], measures: Collection[str]
) -> tuple[list[Scans], list[Path]]:
    """Read a folder's FreeSurfer tables or, if they lack a measure, any subject folders.

    Also return the tables that were read.
    """
    sheets = sheets_of(headers, measures)
    held = {measure for path in sheets for measure in measures_held(headers[path])}
    if not held >= set(measures) and (folders := subject_folders(folder)):
        return [read_folders(folders, measures)], []
    if held.isdisjoint(measures):
        return [], []
    return [read_sheet(path, measures) for path in sheets], sheets


def scans_at(
    paths: list[Path], source: Source | None = None, measures: Collection[str] = (VOLUME,)
) -> list[Scans]:
    """Read tables and subject folders. All subject folders share one choice of atlas.

    Tables that were passed over are noted in the flow of `source`.
    """
    parts: list[Scans] = []
    folders: dict[str, set[str]] = {}
    for path in paths:
        if not path.is_dir():
            parts.append(read_sheet(path, measures))
        elif found := subject_folders(path):
            folders |= found
        else:
            parts += _sheets_under(path, source, measures)
    return [*parts, read_folders(folders, measures)] if folders else parts


def _sheets_under(folder: Path, source: Source | None, measures: Collection[str]) -> list[Scans]:
    headers, unreadable = tables_under(folder)
    sheets = sheets_of(headers, measures)
    passed = PassedOver.among([path for path in headers if path not in sheets], unreadable)
    if obstacle := passed.obstacle(usual_names(measures)):
        raise CohortError(obstacle)
    if not sheets:
        wanted = " or ".join(PLURALS[measure] for measure in measures)
        neither = (
            f"{str(folder)!r} holds neither FreeSurfer subject folders nor tables of {wanted}."
        )
        others = (measures_held(header) for header in headers.values() if is_sheet(header))
        hint = ["Its tables need another choice of --measures."] if any(others) else []
        raise CohortError(" ".join([neither, *hint, *passed.remarks()]))
    if source is not None:
        source.flow.notes += passed.remarks(source)
    return [read_sheet(path, measures) for path in sheets]


def merge_named(parts: list[Scans]) -> Scans:
    """Join the parts by scan name. A scan that lacks a table that others have has failed."""
    parts = [part for part in parts if part.measured.shape[1] or "fault" in part.about] or parts
    for what, kinds in (
        ("atlases", {part.atlas for part in parts} - {None}),
        ("tools", {part.tool for part in parts}),
    ):
        if len(kinds) > 1:
            raise CohortError(
                f"The scans mix {what} ({listing(sorted(map(str, kinds)))}), whose measures "
                "differ. Give one kind."
            )
    names = pd.Index(
        [name for part in parts for name in _scan_names(part.about["name"].tolist())], name="name"
    )
    about = pd.concat([part.about.drop(columns="name") for part in parts]).set_axis(names)
    about = about.reindex(columns=["failed", "version", "fault"]).astype({"fault": "str"})
    measured = pd.concat([part.measured for part in parts]).set_axis(names)
    if names.has_duplicates:
        grouped = measured.groupby(level=0)
        lowest, highest = grouped.min(), grouped.max()
        if (differ := np.argwhere((highest - lowest > 0.001 * highest.abs()).to_numpy())).size:
            row, column = differ[0]
            raise CohortError(
                f"Scan {lowest.index[row]!r} stands twice, with different values "
                f"for {lowest.columns[column]}. Keep one."
            )
        about = about.groupby(level=0).agg({"failed": "any", "version": "min", "fault": "first"})
        measured = lowest
    gaps = measured.drop(columns=ETIV, errors="ignore").dropna(axis=1, how="all").isna()
    for measure, regions in by_measure(gaps.columns).items():
        sparse = (gaps[regions].mean(axis=1) > 0.25) & ~about["failed"]
        fault = f"over a quarter of the {PLURALS[measure]} missing"
        about.loc[sparse, ["failed", "fault"]] = True, fault

    # The longitudinal stream has seen later scans, so it would leak the future into a baseline.
    longitudinal = about.index.str.contains(".long.", regex=False)
    templates = {name.split(".long.")[1] for name in about.index[longitudinal]}
    usable = ~longitudinal & ~about.index.isin(templates)
    if not usable.any():
        raise CohortError(
            "All scans come from the longitudinal stream, which uses later scans. Give the "
            "cross-sectional output."
        )
    notes = []
    if longitudinal.any():
        notes.append(
            f"{longitudinal.sum()} scans from the longitudinal stream were not used, since it "
            "draws on later scans."
        )
    if parts[0].tool == "SynthSeg":
        notes.append(
            "SynthSeg's total intracranial volume stands in for eTIV. The two are not "
            "interchangeable."
        )
    atlas = next((part.atlas for part in parts if part.atlas), None)
    return Scans(
        about[usable].reset_index(),
        measured[usable].reset_index(drop=True),
        atlas,
        parts[0].tool,
        tuple(notes),
    )


def _scan_names(paths: list[str]) -> list[str]:
    """Name each scan after its file or folder, and the one above if the two share the telling."""
    ends = []
    for path in paths:
        steps = re.split(r"[/\\]", _FILE_ENDING.sub("", path, count=1))
        steps = [*filterfalse(_TOOL_FOLDER.fullmatch, steps[:-1]), steps[-1]]
        if len(steps) > 1 and _TOOL_FOLDER.fullmatch(steps[-1]):
            steps.pop()
        ends.append(("", *steps)[-2:])
    repeated = len({last for _, last in ends}) < len(set(ends))
    names = []
    for above, last in ends:
        if above and (
            last.startswith("ses-") or (repeated and read_visit(last) and not _is_session(above))
        ):
            names.append(f"{above}_{last}")
        elif _is_session(above) and above not in last and (repeated or above.startswith("ses-")):
            names.append(f"{last}_{above}")
        else:
            names.append(last)
    return names


@cache
def _is_session(folder: str) -> bool:
    return folder.startswith("ses-") or (not folder.isdigit() and read_visit(folder) is not None)
