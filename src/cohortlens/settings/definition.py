"""The data options: the rules by which files become a cohort."""

from typing import Annotated, Any, Literal

import pydantic
from pydantic import BeforeValidator, Field, PlainSerializer

from cohortlens.errors import CohortError
from cohortlens.settings.fields import (
    File,
    Files,
    Measures,
    Merge,
    Months,
    Names,
    Statuses,
    Word,
    as_list,
    lower,
    option,
)

DEATH_WINDOW = 24.0  # months; it spans one missed yearly visit


EVENT_OPTIONS = ("duration", "start", "event", "competing")


def _name_of(reader: object) -> str:
    return reader if isinstance(reader, str) else type(reader).__name__


class Definition(
    pydantic.BaseModel,
    frozen=True,
    extra="forbid",
    coerce_numbers_to_str=True,
    populate_by_name=True,
):
    """Which data is read, who is included, and what is predicted from what."""

    data: File | None = None

    label: str | None = option("data", "COL", "the column to predict")
    outcome: Word = option(
        "data",
        "KIND",
        "class (default), number, slope (the label's change per year) or time (to an event)",
        "class",
    )
    id: str | None = option(
        "data", "COL", "the column that names the subject; without it, each row is one"
    )
    time: str | None = option("data", "COL", "the column that orders a subject's visits")
    features: Names = option("data", "A,B", "use exactly these features", ())
    drop: Names = option("data", "A,B", "never use these features", ())
    keep: Names = option("data", "A,B", "features that no check may leave out", ())
    codebook: File | None = option(
        "data", "FILE", "how to read each column: ours, or a REDCap data dictionary"
    )
    mapping: File | None = option("data", "FILE.toml", "how your own cohort's tables are laid out")
    # Only Python can give an object, and a config.toml only name it.
    reader: Annotated[Any, PlainSerializer(_name_of, when_used="json-unless-none")] = Field(
        default=None, description="an object that reads your own cohort; see `Reader`"
    )
    positive: str | None = option("data", "CLASS", "of two classes, the one whose risk is wanted")
    classes: Names = option("data", "A,B,C", "the classes, mildest first", ())
    merge: Annotated[tuple[Merge, ...], BeforeValidator(as_list)] = option(
        "data", "NAME=A,B", "join classes under a new name", ()
    )

    volumes: Files = option("data", "PATH", "FreeSurfer subject folders or tables", ())
    measures: Measures = option(
        "data",
        "A,B",
        "what to take from FreeSurfer: volume (default), thickness, area",
        ("volume",),
    )
    time_unit: Annotated[
        Literal["days", "weeks", "months", "years"] | None, BeforeValidator(lower)
    ] = option(
        "data",
        "UNIT",
        "the unit of a numeric time, if its name does not say: days, weeks, months or years",
    )

    where: Annotated[tuple[str, ...], BeforeValidator(as_list)] = option(
        "sample", "CONDITION", "keep subjects who meet this at baseline, such as 'ABETA < 977'", ()
    )
    join: Files = option("sample", "FILE", "add a table by subject and nearest earlier date", ())
    from_: str | None = option(
        "sample", "CLASS", "label conversion from this diagnosis (cohorts: MCI)", alias="from"
    )
    to: str | None = option("sample", "CLASS", "to this one (cohorts: Dementia)")
    horizon: Months = option(
        "sample",
        "MONTHS",
        "conversion within this time (markers: after the landmark); several, as in 24,60, for a "
        "time to an event",
    )
    death_window: float | None = option(
        "sample",
        "MONTHS",
        f"a death counts only this long after the last diagnosis (default {DEATH_WINDOW:g})",
        gt=0,
        allow_inf_nan=False,
    )

    duration: str | None = option(
        "events",
        "COL",
        "the time from baseline to the end of follow-up; the label says how it ended",
    )
    start: str | None = option(
        "events", "COL", "the age or date at baseline, if the duration holds that at the end"
    )
    event: Statuses = option("events", "A,B", "the labels that are the event", ())
    competing: Statuses = option(
        "events", "A,B", "the labels that rule it out, such as death; the rest are censored", ()
    )

    site: str | None = option("roles", "COL", "the site; select also validates on sites left out")
    family: str | None = option(
        "roles", "COL", "subjects who share a value stay on one side of every split"
    )
    covariates: Names = option("roles", "A,B", "variables to audit by and adjust for", ())
    follow_up: str | None = option(
        "roles", "COL", "the length of follow-up, which is never a feature"
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _duration_implies_time(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"outcome": "time"} | values if values.get("duration") else values

    @property
    def horizons(self) -> tuple[float, ...]:
        """In months, earliest first."""
        if isinstance(self.horizon, tuple):
            return self.horizon
        return () if self.horizon is None else (self.horizon,)

    def one_horizon(self) -> float | None:
        """Return the horizon of a study that can have only one."""
        if isinstance(self.horizon, tuple):
            raise CohortError(
                "--horizon takes several times only with --outcome time, in select and value. "
                "Give one number of months."
            )
        return self.horizon

    @property
    def has_own_reader(self) -> bool:
        return self.mapping is not None or self.reader is not None

    @property
    def definition(self) -> "Definition":
        """The data options alone, without those of a study."""
        return Definition.model_construct(
            **{name: getattr(self, name) for name in Definition.model_fields}
        )
