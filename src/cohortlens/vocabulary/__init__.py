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

__all__ = ["expected_direction", "grouping", "region_title", "title", "value_text"]


def title(feature: str) -> str:
    """Return a feature's readable name, or the name itself if it is not a known one."""
    score = score_named(feature)
    return score.title if score else region_title(feature) or feature


def expected_direction(feature: str) -> int:
    """Return 1 if higher values go with worse disease, -1 if lower ones do, and 0 if unknown."""
    score = score_named(feature)
    return score.worse if score else worse_in_region(feature)


def value_text(feature: str, value: object) -> str:
    """Write a measurement in its own units. Volumes and areas are kept as shares of the head's."""
    if not isinstance(value, float):
        return "missing" if value is None else str(value)
    if math.isnan(value):
        return "missing"
    measure = measure_of(feature)
    if measure == VOLUME and 0 < value < 1:
        return f"{100 * value:.3g}% of eTIV"
    if measure == AREA and 0 < value < 2:
        return f"{100 * value:.3g}% of eTIV^(2/3)"
    if measure == THICKNESS and 0 < value < 6:
        return f"{value:.2f} mm"
    if 1000 <= abs(value) < 1e9:
        return f"{value:{grouping(value)}.0f}"
    return f"{value:.3g}"


def grouping(*values: float) -> str:
    """Return the separator of thousands for measurements. Four digits may be a year."""
    return "," if any(abs(value) >= 10_000 for value in values) else ""
