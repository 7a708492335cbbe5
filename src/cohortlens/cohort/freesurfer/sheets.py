"""Read tables from `asegstats2table`, `aparcstats2table`, SynthSeg and ENIGMA."""

import re
from pathlib import Path

import pandas as pd

from cohortlens.cohort.freesurfer.model import Scans, require_cubic_millimetres, volumes_in
from cohortlens.cohort.freesurfer.names import DESIKAN, DKT, volume_name
from cohortlens.errors import CohortError, listing
from cohortlens.tables.files import read_table
from cohortlens.tables.frames import from_frame
from cohortlens.tables.table import Table, fold
from cohortlens.vocabulary.regions import ETIV

_CORNER = re.compile(
    r"measure[:.](?P<aseg>\w+)|[lr]h\.(?P<atlas>.+)\.(?P<aparc>\w+)", re.IGNORECASE
)
_SYNTHSEG_AND_ENIGMA = ({"left hippocampus", "brain-stem"}, {"subjid", "lhippo", "rhippo"})
_ENIGMA_CORTEX = re.compile(r"[lr]_\w+_(thick|surf)avg", re.IGNORECASE)


def _corner(header: list[str]) -> re.Match[str] | None:
    """Find the cell that heads the scans' names and says what the table measures."""
    return next(filter(None, map(_CORNER.fullmatch, header)), None)


def is_volume_table(header: list[str]) -> bool:
    """Return whether a file is one of these tools' own tables, whatever it measures."""
    names = {name.lower() for name in header}
    return bool(_corner(header)) or any(marks <= names for marks in _SYNTHSEG_AND_ENIGMA)


def other_measure(header: list[str]) -> str | None:
    """Return what a table holds if that is not volumes in a known atlas."""
    if corner := _corner(header):
        measure = (corner["aseg"] or corner["aparc"]).lower()
        if measure != "volume":
            return measure
        if corner["atlas"] and not re.fullmatch(r"aparc(\.dktatlas.*)?", corner["atlas"].lower()):
            return f"the atlas {corner['atlas']}"
    elif not any(volume_name(name) not in (None, ETIV) for name in header):
        for found in filter(None, map(_ENIGMA_CORTEX.fullmatch, header)):
            return "thickness" if found[1].lower() == "thick" else "area"
    return None


def _upright(table: Table) -> Table:
    """Undo `--transpose`."""
    if any(map(volume_name, table.names[1:])):
        return table
    cells = pd.DataFrame({name: table.numbers(name) for name in table.names[1:]})
    cells.index = pd.Index(table.text(table.names[0]))
    return from_frame(cells.loc[~cells.index.duplicated()].T.rename_axis(table.names[0]))


def read_sheet(path: Path) -> Scans:
    table = read_table(path)
    if measure := other_measure(table.names):
        raise CohortError(
            f"{path.name} holds {measure}, not the volumes needed. Export it with --meas volume "
            "from aseg or aparc, or give ENIGMA's LandRvolumes.csv."
        )
    corner = _corner(table.names)
    key = (
        corner[0]
        if corner
        else next((name for name in table.names if not volume_name(name)), table.names[0])
    )
    is_synthseg = not corner and "left hippocampus" in map(str.lower, table.names)
    table = _upright(table) if corner else table
    names = table.text(key)
    if not (corner or key == table.names[0] or "subj" in fold(key)) or volume_name(key):
        raise CohortError(f"The first column of {path.name} must name every scan.")
    if names.isna().any():
        raise CohortError(
            f"Line {names.isna().idxmax()} of {path.name} names no scan. Fill in the name, or "
            "delete the line if it holds units or totals."
        )
    volumes = volumes_in(table)
    if is_synthseg:  # its CSF includes the fluid around the brain
        volumes = volumes.drop(columns="CSF", errors="ignore")
    # A table of head sizes alone may complete others, but not beside columns of unknown names.
    if volumes.empty or (list(volumes) == [ETIV] and not corner and len(table.names) > 2):
        raise CohortError(
            f"{path.name} holds none of the known FreeSurfer volumes, such as 'Left-Hippocampus' "
            f"or 'lh_entorhinal_volume'. Its columns are {listing(table.names, 6)}."
        )
    require_cubic_millimetres(volumes, path.name)

    if len(names) > 1 and names.tolist() == [str(number) for number in range(len(names))]:
        raise CohortError(
            f"The scans in {path.name} are only numbered 0, 1, 2..., as --inputs does. Export it "
            "with --subjects, so that they are named."
        )
    atlas = None
    if regions := [
        name for name in volumes if name.endswith("_volume") and volumes[name].notna().any()
    ]:
        poles = [name for name in regions if "bankssts" in name]
        atlas = DKT if "dkt" in fold(key) or (not poles and len(regions) > 30) else DESIKAN
    about = pd.DataFrame(
        {"name": names, "failed": False, "version": "SynthSeg" if is_synthseg else "unknown"}
    )
    return Scans(about, volumes, atlas, "SynthSeg" if is_synthseg else "FreeSurfer")
