"""Read tables from `asegstats2table`, `aparcstats2table`, SynthSeg and ENIGMA."""

import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from cohortlens.cohort.freesurfer.model import Scans, measures_in, require_cubic_millimetres
from cohortlens.cohort.freesurfer.names import DESIKAN, DKT, measure_name
from cohortlens.errors import CohortError, listing
from cohortlens.tables.files import read_table
from cohortlens.tables.frames import from_frame
from cohortlens.tables.table import Table, bare, fold
from cohortlens.vocabulary.regions import AREA, ETIV, MEASURES, VOLUME, by_measure

_CORNER = re.compile(
    r"measure[:.](?P<aseg>\w+)|[lr]h\.(?P<atlas>.+)\.(?P<aparc>\w+)", re.IGNORECASE
)
_SYNTHSEG_AND_ENIGMA = ({"left hippocampus", "brain-stem"}, {"subjid", "lhippo", "rhippo"})
_ENIGMA_CORTEX = re.compile(r"[lr]_\w+_(thick|surf)avg", re.IGNORECASE)


def _corner(header: list[str]) -> re.Match[str] | None:
    """Find the cell that heads the scans' names and says what the table measures."""
    return next(filter(None, map(_CORNER.fullmatch, header)), None)


def is_sheet(header: list[str]) -> bool:
    """Return whether a file is one of these tools' own tables, whatever it measures."""
    names = {name.lower() for name in header}
    return (
        bool(_corner(header))
        or any(marks <= names for marks in _SYNTHSEG_AND_ENIGMA)
        or ("subjid" in map(bare, header) and any(map(_ENIGMA_CORTEX.fullmatch, header)))
    )


def unknown_content(header: list[str]) -> str | None:
    """Return what a table holds, if it says that this is another measure or atlas than ours."""
    if corner := _corner(header):
        measure = (corner["aseg"] or corner["aparc"]).lower()
        if measure not in (MEASURES if corner["aparc"] else (VOLUME,)):
            return measure
        if corner["atlas"] and not re.fullmatch(r"aparc(\.dktatlas.*)?", corner["atlas"].lower()):
            return f"the atlas {corner['atlas']}"
    return None


def measures_held(header: list[str]) -> list[str]:
    if corner := _corner(header):
        return [] if unknown_content(header) else [(corner["aseg"] or corner["aparc"]).lower()]
    return list(by_measure(name for name in map(measure_name, header) if name and name != ETIV))


def serves(header: list[str], measures: Collection[str]) -> bool:
    """Return whether a table gives one of these measures, or the head size for areas."""
    held = measures_held(header)
    gives_head_size = VOLUME in held and ETIV in map(measure_name, header)
    return any(measure in measures for measure in held) or (gives_head_size and AREA in measures)


def name_column(header: list[str]) -> str:
    """Return the column that should name the scans."""
    if corner := _corner(header):
        return corner[0]
    others = [name for name in header if not measure_name(name)] or header
    return next((name for name in others if bare(name) == "subjid"), others[0])


def names_in(table: Table, key: str) -> pd.Series:
    names = table.text(key)
    if names.isna().any():
        raise CohortError(
            f"Line {names.isna().idxmax()} of {table.source} names no scan. Fill in the name, or "
            "delete the line if it holds units or totals."
        )
    if len(names) > 1 and names.tolist() == [str(number) for number in range(len(names))]:
        raise CohortError(
            f"The scans in {table.source} are only numbered 0, 1, 2..., as --inputs does. Export "
            "it with --subjects, so that they are named."
        )
    return names


def _upright(table: Table) -> Table:
    """Undo `--transpose`."""
    if any(map(measure_name, table.names[1:])):
        return table
    cells = pd.DataFrame({name: table.numbers(name) for name in table.names[1:]})
    cells.index = pd.Index(table.text(table.names[0]))
    upright = from_frame(cells.loc[~cells.index.duplicated()].T.rename_axis(table.names[0]))
    upright.source = table.source
    return upright


def _require_measures(table: Table, measures: Collection[str]) -> None:
    """Volumes may come unasked, for the sake of their eTIV."""
    if content := unknown_content(table.names):
        raise CohortError(
            f"{table.source} holds {content}, not the volume, thickness or area of the regions in "
            "aseg or aparc. Export one of those, or add this table as it is with --join."
        )
    held = measures_held(table.names)
    if held and not {VOLUME, *measures} & set(held):
        raise CohortError(
            f"{table.source} holds {held[0]}, but --measures is {','.join(measures)!r}. Add "
            f"{held[0]} to --measures, or leave the table out."
        )


def read_sheet(path: Path, measures: Collection[str]) -> Scans:
    table = read_table(path)
    _require_measures(table, measures)
    corner, key = _corner(table.names), name_column(table.names)
    is_synthseg = not corner and "left hippocampus" in map(str.lower, table.names)
    table = _upright(table) if corner else table
    if not (corner or key == table.names[0] or "subj" in fold(key)) or measure_name(key):
        raise CohortError(f"The first column of {path.name} must name every scan.")
    known = set(filter(None, map(measure_name, table.names)))
    # A table of head sizes alone may complete others, but not beside columns of unknown names.
    if not known or (known == {ETIV} and not corner and len(table.names) > 2):
        raise CohortError(
            f"{path.name} holds none of the known FreeSurfer measures, such as 'Left-Hippocampus' "
            f"or 'lh_entorhinal_volume'. Its columns are {listing(table.names, 6)}."
        )
    names, measured = names_in(table, key), measures_in(table, measures)
    if is_synthseg:  # its CSF includes the fluid around the brain
        measured = measured.drop(columns="CSF", errors="ignore")
    require_cubic_millimetres(measured, path.name)
    about = pd.DataFrame(
        {"name": names, "failed": False, "version": "SynthSeg" if is_synthseg else "unknown"}
    )
    return Scans(
        about, measured, _atlas(measured, key), "SynthSeg" if is_synthseg else "FreeSurfer"
    )


def _atlas(measured: pd.DataFrame, key: str) -> str | None:
    filled = measured.columns[measured.notna().any()]
    if not (regions := [name for name in filled if name.startswith(("lh_", "rh_"))]):
        return None
    is_whole = max(map(len, by_measure(regions).values())) > 30
    lacks_banks = not any("bankssts" in name for name in regions)
    return DKT if "dkt" in fold(key) or (is_whole and lacks_banks) else DESIKAN
