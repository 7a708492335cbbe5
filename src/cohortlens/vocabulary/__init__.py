"""What is known about clinical scores and brain regions: names, ranges and directions."""

import math

from cohortlens.vocabulary.regions import (
    AREA,
    THICKNESS,
    VOLUME,
    measure_of,
    region_title,
    worse_in_region,
)
from cohortlens.vocabulary.scores import score_named

__all__ = ["expected_direction", "grouping", "region_title", "title", "unit_of", "value_text"]


def title(feature: str) -> str:
    """Return a feature's readable name, or the name itself if it is not a known one."""
    score = score_named(feature)
    return score.title if score else region_title(feature) or feature


def expected_direction(feature: str) -> int:
    """Return 1 if higher values go with worse disease, -1 if lower ones do, and 0 if unknown."""
    score = score_named(feature)
    return score.worse if score else worse_in_region(feature)


def unit_of(feature: str, value: float) -> tuple[float, str]:
    """Return the factor that gives a measurement its usual unit, and that unit if it is known.

    Volumes and areas are kept as shares of the head's.
    """
    measure = measure_of(feature)
    if measure == VOLUME and 0 < value < 1:
        return 100, "% of eTIV"
    if measure == AREA and 0 < value < 2:
        return 100, "% of eTIV^(2/3)"
    return 1, "mm" if measure == THICKNESS and 0 < value < 6 else ""


def value_text(feature: str, value: object) -> str:
    """Write a measurement in its own units."""
    if not isinstance(value, float):
        return "missing" if value is None else str(value)
    if math.isnan(value):
        return "missing"
    factor, unit = unit_of(feature, value)
    if unit:
        return f"{value:.2f} mm" if unit == "mm" else f"{factor * value:.3g}{unit}"
    if 1000 <= abs(value) < 1e9:
        return f"{value:{grouping(value)}.0f}"
    return f"{value:.3g}"


def grouping(*values: float) -> str:
    """Return the separator of thousands for measurements. Four digits may be a year."""
    return "," if any(abs(value) >= 10_000 for value in values) else ""
