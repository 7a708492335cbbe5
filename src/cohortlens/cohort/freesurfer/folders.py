"""Read subject folders: `<subject>/stats/aseg.stats` and the cortical parcellations."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from cohortlens.cohort.freesurfer.model import Scans
from cohortlens.cohort.freesurfer.names import (
    DESIKAN,
    DKT,
    is_needed,
    measure_name,
    needs_head_size,
)
from cohortlens.errors import CohortError
from cohortlens.tables.folders import walk
from cohortlens.vocabulary.regions import AREA, THICKNESS, VOLUME, measure_of

# FastSurfer's segmentation-only files hold the cortex too.
_WITH_CORTEX = ("aseg+DKT.VINN.stats", "aseg+DKT.stats")
_PARCELLATIONS = {
    DESIKAN: ("aparc.stats",),
    DKT: ("aparc.DKTatlas.stats", "aparc.DKTatlas40.stats", "aparc.DKTatlas.mapped.stats"),
}
_CORTICAL_COLUMNS = {VOLUME: b"GrayVol", THICKNESS: b"ThickAvg", AREA: b"SurfArea"}
_MEASURE = re.compile(rb"# Measure [^,]*, *(\w+),[^\n]* ([-+.\de]+), *mm\^3")
_VERSION = re.compile(rb"# cvs_version ([^\n]*)")

Files = list[tuple[str, str]]  # each file's name, and its hemisphere if its rows do not say


def subject_folders(root: Path) -> dict[str, set[str]]:
    """Return the files in every `stats` folder at or under `root`, by its subject's path."""
    return {
        folder: stats  # none, if the run ended before it wrote any statistics
        for folder, stats in walk(root.parent if root.name == "stats" else root)
        if stats is not None
        and not ("fsaverage" in folder and Path(folder).name.startswith("fsaverage"))
    }


def _files_for(names: set[str], atlas: str | None, measures: Collection[str]) -> Files | None:
    """Return the files that give these measures in this atlas, or None if some are missing."""
    segmentation = [(name, "") for name in ("aseg.stats", *_WITH_CORTEX) if name in names][:1]
    if not segmentation and needs_head_size(measures):
        return None
    if atlas is None:
        return segmentation or None
    for suffix in _PARCELLATIONS[atlas]:
        if {f"lh.{suffix}", f"rh.{suffix}"} <= names:
            return [*segmentation, (f"lh.{suffix}", "lh_"), (f"rh.{suffix}", "rh_")]
    whole = [(name, "") for name in _WITH_CORTEX if name in names]
    return whole[:1] if whole and atlas == DKT else None


def _common_atlas(folders: dict[str, set[str]], measures: Collection[str]) -> str | None:
    kinds = {frozenset(names): folder for folder, names in folders.items()}
    offers = {
        folder: {atlas for atlas in _PARCELLATIONS if _files_for(set(names), atlas, measures)}
        for names, folder in kinds.items()
    }
    offers = {folder: atlases for folder, atlases in offers.items() if atlases}
    if not offers:
        return None
    for atlas in _PARCELLATIONS:
        if all(atlas in atlases for atlases in offers.values()):
            return atlas
    first, second = (
        next(Path(folder).name for folder, atlases in offers.items() if atlases == {atlas})
        for atlas in _PARCELLATIONS
    )
    raise CohortError(
        f"The subject folders mix atlases: {first!r} has only {DESIKAN} and {second!r} only {DKT}. "
        "Regions of one name differ between the two, so process everyone in the same way."
    )


def _parse(
    content: bytes, hemisphere: str, measures: Collection[str]
) -> tuple[list[bytes], list[bytes]]:
    """Return a stats file's structure names, and their values measure by measure, unconverted.

    Raises ValueError.
    """
    start = content.rindex(b"# ColHeaders")
    end = content.index(b"\n", start)
    columns, cells = content[start:end].split()[2:], content[end:].split()
    if not cells or len(cells) % len(columns):
        raise ValueError("cut short")
    names = cells[columns.index(b"StructName") :: len(columns)]
    values = []
    for wanted in map(_CORTICAL_COLUMNS.__getitem__, measures) if hemisphere else [b"Volume_mm3"]:
        values += cells[columns.index(wanted) :: len(columns)]
    if not hemisphere and (totals := _MEASURE.findall(content, 0, start)):
        more_names, more_values = zip(*totals, strict=True)
        return [*names, *more_names], [*values, *more_values]
    return names, values


def _version(content: bytes) -> str:
    line = _VERSION.search(content)
    if line is None or b"astsurfer" in content[:1500].lower():
        return "unknown" if line is None else "FastSurfer"
    if b"$Id" in line[1]:  # before version 7, the line gives only the program's revision
        return "6" if b"CerebralWhiteMatterVol" in content else "5"
    return line[1].strip().decode("latin-1").split(".")[0]


def read_folders(folders: dict[str, set[str]], measures: Collection[str]) -> Scans:
    """A folder with missing or broken files is a failed scan."""
    atlas, versions = _common_atlas(folders, measures), [""] * len(folders)
    failed = np.zeros(len(folders), bool)
    # Files of one layout are converted together, which is most of the speed.
    layouts: dict[tuple[str, bytes], tuple[list[int], list[bytes]]] = defaultdict(lambda: ([], []))
    for row, (folder, present) in enumerate(folders.items()):
        files = _files_for(present, atlas, measures)
        failed[row] = files is None
        for name, hemisphere in files or ():
            with open(f"{folder}/stats/{name}", "rb", buffering=0) as file:  # noqa: PTH123
                content = file.read()
            try:
                names, values = _parse(content, hemisphere, measures)
            except ValueError:
                failed[row] = True
                break
            rows, cells = layouts[hemisphere, b" ".join(names)]
            rows.append(row)
            cells += values
            versions[row] = versions[row] or ("unknown" if hemisphere else _version(content))

    measured: dict[str, np.ndarray] = defaultdict(lambda: np.full(len(folders), np.nan))
    for (hemisphere, joined), (rows, cells) in layouts.items():
        spellings = joined.decode("latin-1").split()
        if hemisphere:
            spellings = [f"{hemisphere}{name}_{kind}" for kind in measures for name in spellings]
        at, numbers = np.array(rows), _numbers(cells).reshape(len(rows), len(spellings))
        for known, column in zip(map(measure_name, spellings), numbers.T, strict=True):
            if known and is_needed(known, measures):
                failed[at] |= np.isnan(column)
                is_absent = measure_of(known) != VOLUME and column <= 0
                measured[known][at] = np.where(is_absent, np.nan, column)
    about = pd.DataFrame({"name": list(folders), "failed": failed, "version": versions})
    about["fault"] = pd.Series("missing or broken files in stats", about.index).where(failed)
    return Scans(about, pd.DataFrame(measured, index=about.index), atlas)


def _numbers(cells: list[bytes]) -> np.ndarray:
    try:
        return np.asarray(pa.array(cells, pa.binary()).cast(pa.float64()))
    except ValueError:
        return np.asarray(
            pd.to_numeric([cell.decode("latin-1") for cell in cells], errors="coerce"), float
        )
