"""What is predicted: each kind of outcome, with all that the studies need to ask of it."""

from cohortlens.errors import CohortError, listing
from cohortlens.outcomes.base import Outcome
from cohortlens.outcomes.classes import Classes
from cohortlens.outcomes.numbers import Number, Slope
from cohortlens.outcomes.times import Times

__all__ = ["OUTCOMES", "Classes", "Number", "Outcome", "Times", "outcome_kind"]

OUTCOMES: dict[str, type[Outcome]] = {kind.kind: kind for kind in (Classes, Number, Slope, Times)}


def outcome_kind(name: str) -> type[Outcome]:
    if name not in OUTCOMES:
        raise CohortError(f"The outcome must be one of {listing(OUTCOMES)}, not {name!r}.")
    return OUTCOMES[name]
