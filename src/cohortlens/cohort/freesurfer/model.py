"""Scans with their volumes, and the checks that find failed ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools
from cohortlens.cohort.freesurfer.names import volume_name
from cohortlens.errors import CohortError
from cohortlens.tables.table import Table
from cohortlens.vocabulary.regions import ETIV

# Cubic millimetres, well outside the range of adult heads and of the most atrophied hippocampi.
ETIV_RANGE = (800_000, 2_600_000)
_HIPPOCAMPUS_RANGE = (500, 8000)


@dataclass(frozen=True, eq=False)
class Scans:
    """One row per scan, in two frames with the same index.

    `about` has `failed` and `version`, and says whose scan it is: by `name`, or by `subject` with
    `visit`, `date` or `months`. It may add `field_strength`, and `rank`, by which the lowest of a
    visit's scans is chosen.
    """

    about: pd.DataFrame
    volumes: pd.DataFrame  # mm3
    atlas: str | None  # None if there are no cortical regions
    tool: str = "FreeSurfer"
    notes: tuple[str, ...] = ()


def volumes_in(table: Table) -> pd.DataFrame:
    """Return a table's known volumes. A zero or less stands for an absent structure."""
    found: dict[str, pd.Series] = {}
    for column in sorted(table.names):
        if name := volume_name(column):
            values = table.numbers(column)
            values = values.where(
                (values > 0) | ((values == 0) & ("vessel" in name or "Hippocampus" in name))
            )
            # Tables that mix versions hold the thalamus under two names, each half empty.
            found[name] = found[name].fillna(values) if name in found else values
    return pd.DataFrame(found, index=table.lines)


def impossible(volumes: pd.DataFrame) -> Bools:
    """Mark scans whose head size is missing, or whose volumes no brain could have."""
    regions = volumes.drop(columns=ETIV)
    wrong = ~volumes[ETIV].between(*ETIV_RANGE) | regions.isna().all(axis=1)
    wrong |= (regions.max(axis=1) > volumes[ETIV]) | (regions.min(axis=1) < 0)
    for name, sides in (("Left-Hippocampus", 1), ("Right-Hippocampus", 1), ("Hippocampus", 2)):
        if name in volumes:
            wrong |= (volumes[name] < sides * _HIPPOCAMPUS_RANGE[0]) | (
                volumes[name] > sides * _HIPPOCAMPUS_RANGE[1]
            )
    return np.asarray(wrong)


def require_head_size(volumes: pd.DataFrame) -> None:
    if ETIV not in volumes or volumes[ETIV].isna().all():
        raise CohortError(
            "The volumes come without eTIV, so they cannot be corrected for head size. Add the "
            "aseg table or, for FastSurfer, run it with --tal_reg."
        )


def require_cubic_millimetres(volumes: pd.DataFrame, source: str) -> None:
    largest = volumes.max().max()
    if ETIV in volumes and volumes[ETIV].eq(100).all():
        raise CohortError(f"{source} holds percentages of eTIV. Export it again without --etiv.")
    if largest < 300 or (ETIV in volumes and volumes[ETIV].median() < 5000):
        raise CohortError(
            f"The volumes in {source} are too small to be in mm3. Give them as FreeSurfer wrote "
            "them."
        )
