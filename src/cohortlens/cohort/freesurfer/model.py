"""Scans with their measures, and the checks that find failed ones."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import pandas as pd

from cohortlens.cohort.freesurfer.names import is_needed, measure_name, needs_head_size
from cohortlens.errors import CohortError
from cohortlens.tables.table import Table
from cohortlens.vocabulary.regions import AREA, ETIV, PLURALS, THICKNESS, VOLUME, by_measure

# Cubic millimetres, well outside the range of adult heads and of the most atrophied hippocampi.
ETIV_RANGE = (800_000, 2_600_000)
_HIPPOCAMPUS_RANGE = (500, 8000)
# Of the mean over a scan's regions. The cortex is about 2.5 mm thick.
_MEAN_RANGES = {THICKNESS: (1, 4, "mm"), AREA: (50, 15_000, "mm2")}

NO_HEAD_SIZE = "no eTIV"
GET_HEAD_SIZE = (
    "FastSurfer writes eTIV only when run with --tal_reg or with its surface module; FreeSurfer "
    "has it in the aseg table, and ENIGMA's tables as ICV."
)


@dataclass(frozen=True, eq=False)
class Scans:
    """One row per scan, in two frames with the same index.

    `about` has `failed` and `version`, and says whose scan it is: by `name`, or by `subject` with
    `visit`, `date` or `months`. It may add `field_strength`, and `rank`, by which the lowest of a
    visit's scans is chosen, and `fault`, which says why a scan has `failed`.
    """

    about: pd.DataFrame
    measured: pd.DataFrame  # in mm3, mm and mm2
    atlas: str | None  # None if there are no cortical regions
    tool: str = "FreeSurfer"
    notes: tuple[str, ...] = ()

    @property
    def regions(self) -> dict[str, list[str]]:
        """The columns other than eTIV, by what they measure."""
        return by_measure(self.measured.columns.drop(ETIV, errors="ignore"))

    @property
    def needs_head_size(self) -> bool:
        return not self.regions or needs_head_size(self.regions)

    @property
    def has_head_size(self) -> bool:
        return ETIV in self.measured and bool(self.measured[ETIV].notna().any())

    def only(self, measures: Collection[str]) -> "Scans":
        names = [name for name in self.measured if is_needed(str(name), measures)]
        return replace(self, measured=self.measured[names])


def measures_in(table: Table, measures: Collection[str]) -> pd.DataFrame:
    """Return a table's known measures. A zero or less stands for an absent structure."""
    found: dict[str, pd.Series] = {}
    for column in sorted(table.names):
        if (name := measure_name(column)) and is_needed(name, measures):
            values = table.numbers(column)
            values = values.where(
                (values > 0) | ((values == 0) & ("vessel" in name or "Hippocampus" in name))
            )
            # Tables that mix versions hold the thalamus under two names, each half empty.
            found[name] = found[name].fillna(values) if name in found else values
    return pd.DataFrame(found, index=table.lines)


def faults(scans: Scans) -> pd.Series:
    """Say why each scan cannot be used. It is NaN for those that can."""
    measured, about, regions = scans.measured, scans.about, scans.regions or {VOLUME: []}
    checks = {"a failed quality check": about["failed"].astype(bool)}
    for measure, names in regions.items():
        checks[f"no {PLURALS[measure]}"] = measured[names].isna().all(axis=1)
    if scans.needs_head_size:
        checks |= _volume_checks(measured[regions.get(VOLUME, [])], measured[ETIV])
    for measure, (low, high, unit) in _MEAN_RANGES.items():
        mean = measured[regions.get(measure, [])].mean(axis=1)
        checks[f"a mean {measure} outside {low} to {high:,} {unit}"] = (mean < low) | (mean > high)
    found = about.reindex(columns=["fault"])["fault"].astype("str")
    for fault, met in checks.items():
        if met.any():
            found = found.mask(found.isna() & met, fault)
    return found


def _volume_checks(regions: pd.DataFrame, head: pd.Series) -> dict[str, pd.Series]:
    sides = pd.Series({"Left-Hippocampus": 1, "Right-Hippocampus": 1, "Hippocampus": 2})
    per_side = regions.reindex(columns=sides.index) / sides
    low, high = _HIPPOCAMPUS_RANGE
    return {
        NO_HEAD_SIZE: head.isna(),
        f"an eTIV outside {ETIV_RANGE[0] / 1e6:g} to {ETIV_RANGE[1] / 1e6:g} litres": ~head.between(
            *ETIV_RANGE
        ),
        "a region that is negative or larger than the head": (regions.max(axis=1) > head)
        | (regions.min(axis=1) < 0),
        f"a hippocampus outside {low:,} to {high:,} mm3": (
            (per_side < low) | (per_side > high)
        ).any(axis=1),
    }


def count_faults(found: pd.Series) -> str:
    """Write a sentence's end such as "3 with no eTIV", and what to do about that."""
    counts = ", ".join(f"{count:,} with {fault}" for fault, count in found.value_counts().items())
    return f"{counts}. {GET_HEAD_SIZE}" if found.eq(NO_HEAD_SIZE).any() else f"{counts}."


def require_head_size(scans: Scans) -> None:
    if scans.measured.empty and "fault" in scans.about:
        raise CohortError(
            f"All {len(scans.about)} scans failed: {count_faults(scans.about['fault'])}"
        )
    if scans.needs_head_size and not scans.has_head_size:
        what = "areas" if AREA in scans.regions and VOLUME not in scans.regions else "volumes"
        raise CohortError(
            f"The {what} come without eTIV, so they cannot be corrected for head size. "
            f"{GET_HEAD_SIZE}"
        )


def require_cubic_millimetres(measured: pd.DataFrame, source: str) -> None:
    volumes = measured[by_measure(measured.columns).get(VOLUME, [])]
    largest = volumes.max().max()
    if ETIV in volumes and volumes[ETIV].eq(100).all():
        raise CohortError(f"{source} holds percentages of eTIV. Export it again without --etiv.")
    if largest < 300 or (ETIV in volumes and volumes[ETIV].median() < 5000):
        raise CohortError(
            f"The volumes in {source} are too small to be in mm3. Give them as FreeSurfer wrote "
            "them."
        )
