"""Gather the output that `--volumes` points to into one set of scans."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from cohortlens.cohort.freesurfer.folders import read_folders, subject_folders
from cohortlens.cohort.freesurfer.model import Scans
from cohortlens.cohort.freesurfer.sheets import is_volume_table, other_measure, read_sheet
from cohortlens.errors import CohortError, listing
from cohortlens.tables.folders import headers_under

_FILE_ENDING = re.compile(r"(_synthseg)?(\.nii(\.gz)?|\.mgz)?[/\\]*$")


def scans_in_folder(folder: Path, headers: dict[Path, list[str]]) -> list[Scans]:
    """Read a folder's own FreeSurfer tables or, if it has none, its subject folders."""
    sheets = [
        path
        for path, header in headers.items()
        if is_volume_table(header) and not other_measure(header)
    ]
    if sheets:
        return [read_sheet(path) for path in sheets]
    return [read_folders(folders)] if (folders := subject_folders(folder)) else []


def scans_at(paths: list[Path]) -> list[Scans]:
    """Read tables and subject folders. All subject folders share one choice of atlas."""
    parts: list[Scans] = []
    folders: dict[str, set[str]] = {}
    for path in paths:
        if not path.is_dir():
            parts.append(read_sheet(path))
        elif found := subject_folders(path):
            folders |= found
        elif sheets := scans_in_folder(path, headers_under(path)):
            parts += sheets
        else:
            raise CohortError(
                f"{str(path)!r} holds neither FreeSurfer subject folders nor tables of volumes."
            )
    return [*parts, read_folders(folders)] if folders else parts


def merge_named(parts: list[Scans]) -> Scans:
    """Join the parts by scan name. A scan that lacks a table that others have has failed."""
    for what, kinds in (
        ("atlases", {part.atlas for part in parts} - {None}),
        ("tools", {part.tool for part in parts}),
    ):
        if len(kinds) > 1:
            raise CohortError(
                f"The volumes mix {what} ({listing(sorted(map(str, kinds)))}), whose measures "
                "differ. Give one kind."
            )
    names = pd.Index(
        [_scan_name(name) for part in parts for name in part.about["name"]], name="name"
    )
    about = pd.concat([part.about.drop(columns="name") for part in parts]).set_axis(names)
    volumes = pd.concat([part.volumes for part in parts]).set_axis(names)
    if names.has_duplicates:
        grouped = volumes.groupby(level=0)
        lowest, highest = grouped.min(), grouped.max()
        if (differ := np.argwhere((highest - lowest > 0.001 * highest).to_numpy())).size:
            row, column = differ[0]
            raise CohortError(
                f"Scan {lowest.index[row]!r} stands twice in the volumes, with different values "
                f"for {lowest.columns[column]}. Keep one."
            )
        about = about.groupby(level=0).agg({"failed": "any", "version": "min"})
        volumes = lowest
    about["failed"] |= volumes.dropna(axis=1, how="all").isna().mean(axis=1) > 0.25

    # The longitudinal stream has seen later scans, so it would leak the future into a baseline.
    longitudinal = about.index.str.contains(".long.", regex=False)
    templates = {name.split(".long.")[1] for name in about.index[longitudinal]}
    usable = ~longitudinal & ~about.index.isin(templates)
    if not usable.any():
        raise CohortError(
            "All scans come from the longitudinal stream, which uses later scans. Give the "
            "cross-sectional output."
        )
    notes = [
        f"{longitudinal.sum()} scans from the longitudinal stream were not used, since it draws "
        "on later scans."
    ] * bool(longitudinal.any())
    if parts[0].tool == "SynthSeg":
        notes.append(
            "SynthSeg's total intracranial volume stands in for eTIV. The two are not "
            "interchangeable."
        )
    atlas = next((part.atlas for part in parts if part.atlas), None)
    return Scans(
        about[usable].reset_index(),
        volumes[usable].reset_index(drop=True),
        atlas,
        parts[0].tool,
        tuple(notes),
    )


def _scan_name(path: str) -> str:
    trimmed = _FILE_ENDING.sub("", path, count=1)
    return trimmed[max(trimmed.rfind("/"), trimmed.rfind("\\")) + 1 :]
