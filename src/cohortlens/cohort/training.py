"""What a model remembers of the cohort that trained it, by which other cohorts are read."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from pydantic import TypeAdapter

from cohortlens.cohort import comparison
from cohortlens.cohort.columns import own_name
from cohortlens.cohort.model import Cohort, Purpose
from cohortlens.outcomes import Outcome
from cohortlens.tables.reading import CODEBOOK, Reading
from cohortlens.tables.table import bare


@dataclass(frozen=True, eq=False)
class Training:
    """The fields are those of `Cohort`, and `profile` describes each feature."""

    name: str | None
    purpose: Purpose
    outcome: Outcome
    facts: dict[str, Any]
    brain_measures: tuple[str, ...]
    profile: comparison.Profile
    readings: dict[str, Reading]
    family_names: frozenset[str]

    @classmethod
    def of(cls, cohort: Cohort, features: list[str] | None = None) -> Self:
        return cls(
            cohort.name,
            cohort.purpose,
            cohort.outcome,
            cohort.facts,
            cohort.brain_measures,
            comparison.profile(cohort.features[features or list(cohort.features)], cohort.subjects),
            _lasting_readings(cohort),
            cohort.family_names,
        )

    def stored(self) -> dict[str, Any]:
        """Return it as the `about` of a stored model."""
        return self.facts | {
            "cohort": self.name,
            "purpose": self.purpose,
            "volumes": self.brain_measures,
            "profile": self.profile,
            "readings": {name: asdict(each) for name, each in self.readings.items()},
            "family_names": sorted(self.family_names),
        }

    @classmethod
    def restored(cls, about: dict[str, Any], outcome: Outcome) -> Self:
        return cls(
            about.get("cohort"),
            about.get("purpose", "select"),
            outcome,
            about,
            tuple(name for name in about["profile"] if name in about["volumes"]),
            about["profile"],
            TypeAdapter(dict[str, Reading]).validate_python(about.get("readings", {})),
            frozenset(about.get("family_names", ())),
        )

    @property
    def has_event_times(self) -> bool:
        return "event" in self.facts


def _lasting_readings(cohort: Cohort) -> dict[str, Reading]:
    """Return those of the features and the label, and a codebook's word on the follow-up."""
    rules = cohort.definition
    names = {bare(own_name(name)) for name in cohort.features}
    names |= {bare(rules.label)} if rules.label else set()
    clocks = {bare(name) for name in (rules.duration, rules.start, rules.time) if name}
    return {
        name: reading
        for name, reading in cohort.readings.items()
        if bare(name) in names or (bare(name) in clocks and reading.source == CODEBOOK)
    }
