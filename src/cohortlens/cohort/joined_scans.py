"""Join FreeSurfer's tables as they were written, with scans' names in place of subjects."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from cohortlens.cohort.freesurfer.collect import merge_named
from cohortlens.cohort.freesurfer.model import GET_HEAD_SIZE, Scans
from cohortlens.cohort.freesurfer.names import measure_name, needs_head_size
from cohortlens.cohort.freesurfer.sheets import (
    is_sheet,
    measures_held,
    name_column,
    names_in,
    read_sheet,
)
from cohortlens.cohort.imaging import attach_scans, one_per_visit
from cohortlens.cohort.patterns import matching
from cohortlens.cohort.readers.mapping import has
from cohortlens.cohort.source import Source
from cohortlens.tables.files import read_header, read_table
from cohortlens.tables.table import bare
from cohortlens.vocabulary.regions import ETIV

_TOTALS = ("BrainSegVolNotVent", ETIV)  # which FreeSurfer appends to every cortical table


def sheets_among(paths: Iterable[Path], source: Source) -> dict[Path, list[str]]:
    """Return FreeSurfer's tables with their headers, unless they have the subject column."""
    headers = {path: read_header(path) for path in paths}
    return {
        path: header
        for path, header in headers.items()
        if is_sheet(header) and not any(has(header, key) for key in source.key_names)
    }


def join_sheets(source: Source, headers: dict[Path, list[str]]) -> None:
    """Add known measures as `--volumes` would, and other tables unchanged. No row is lost."""
    held = {path: measures_held(header) for path, header in headers.items()}
    known = {path: read_sheet(path, measures) for path, measures in held.items() if measures}
    if not any(scans.has_head_size for scans in known.values()):
        if any(needs_head_size(held[path]) for path in known):
            source.flow.note(
                "The joined volumes or areas come without eTIV, so they were not corrected for "
                f"head size. {GET_HEAD_SIZE}",
                grave=True,
            )
        known = {path: scans for path, scans in known.items() if not needs_head_size(held[path])}
    if known:
        measures = {measure for path in known for measure in held[path]}
        found = attach_scans(source, merge_named(list(known.values())), measures)
        source.joined += source.brain_measures
        source.flow.notes.append(
            f"Joined FreeSurfer tables gave {len(source.brain_measures)} brain measures to "
            f"{0 if found is None else (~found['failed']).sum():,} of {len(source.visits):,} rows."
        )
    _join_unchanged(source, headers, set(known))
    for remarks in (source.flow.notes, source.flow.cautions):  # both matchings may make the same
        remarks[:] = dict.fromkeys(remarks)


def _join_unchanged(source: Source, headers: dict[Path, list[str]], known: set[Path]) -> None:
    """Add whole tables of other measures, and of the `known` ones the columns asked for by name."""
    parts, features = [], []
    for path, header in headers.items():
        key = name_column(header)
        columns = [name for name in header if name != key]
        if path in known:
            asked = set(map(bare, matching(source.readings.asked, columns)))
            columns = [name for name in columns if bare(name) in asked and not measure_name(name)]
        if not columns:
            continue
        table, is_foreign = read_table(path), not measures_held(header)
        values = {}
        for column in (column for column in columns if column not in _TOTALS or path in known):
            # The hippocampus of a table of intensities must not pass for a volume.
            is_taken = column in source.columns or (is_foreign and measure_name(column))
            values[f"{path.stem}.{column}" if is_taken else column] = table.numbers(column)
        about = pd.DataFrame({"name": names_in(table, key), "failed": False, "version": "unknown"})
        parts.append(Scans(about, pd.DataFrame(values, table.lines), None))
        features += list(values)
    if not parts:
        return
    scans = merge_named(parts)
    chosen = one_per_visit(source, scans.about)["scan"]
    source.columns = source.columns.join(scans.measured.loc[chosen].set_axis(chosen.index))
    source.candidates += dict.fromkeys(features)
    source.joined += dict.fromkeys(features)
    source.flow.notes += [
        *scans.notes,
        f"Joined FreeSurfer tables gave {scans.measured.shape[1]} columns, unchanged, to "
        f"{len(chosen):,} of {len(source.visits):,} rows.",
    ]
