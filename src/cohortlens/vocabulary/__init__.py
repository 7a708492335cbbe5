"""What is known about clinical scores and brain regions: names, ranges and directions."""

from cohortlens.vocabulary.regions import region_title, worse_volume
from cohortlens.vocabulary.scores import score_named

__all__ = ["expected_direction", "region_title", "title"]


def title(feature: str) -> str:
    """Return a feature's readable name, or the name itself if it is not a known one."""
    score = score_named(feature)
    return score.title if score else region_title(feature) or feature


def expected_direction(feature: str) -> int:
    """Return 1 if higher values go with worse disease, -1 if lower ones do, and 0 if unknown."""
    score = score_named(feature)
    return score.worse if score else worse_volume(feature)
