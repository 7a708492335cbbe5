"""What every labeller returns, and the checks that they share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from cohortlens.cohort.labels import Labels, find_class, stages_of
from cohortlens.cohort.model import Purpose
from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError
from cohortlens.outcomes import Outcome
from cohortlens.settings import Definition
from cohortlens.settings.fields import option_name
from cohortlens.stats.weighting import Weighting


class Labelled(NamedTuple):
    """The rows to analyse.

    Attributes:
        rows: With `label`, as users see it, or else `time_to_event` and `status`. Baselines that
            stand for a whole course have no `time`.
        outcome: What the labels are.
        weighting: What the rows' weights follow from, unless they are all one.
        facts: What the report should know.
    """

    rows: pd.DataFrame
    outcome: Outcome
    weighting: Weighting | None
    facts: dict[str, Any]


# Keeps the rows that have the scans that the study needs. Its second argument names such a scan.
WithScans = Callable[[pd.DataFrame, str], pd.DataFrame]
Labeller = Callable[[Source, Definition, Purpose, WithScans], Labelled]


def require_visits(rows: pd.DataFrame, source: Source, settings: Definition, what: str) -> None:
    if "months" not in rows or not (source.name or settings.id):
        raise CohortError(f"{what} needs visits in order: name their columns with --id and --time.")


def require_time_unit(source: Source, settings: Definition, why: str) -> None:
    if not source.time_in_months:
        raise CohortError(
            f"{why}, but the unit of column {settings.time!r} is not known. Give it with "
            "--time-unit."
        )


def refuse_options(settings: Definition, why: str, *names: str) -> None:
    """Stop if one of these settings is given. `why` continues a sentence that starts with it."""
    if given := [name for name in names if getattr(settings, name)]:
        raise CohortError(f"{option_name(given[0])} {why}. Leave it out.")


def conversion_stages(
    labels: Labels, source: Source, settings: Definition
) -> tuple[list[str], str, str]:
    """Return the diagnoses, mildest first, and those from and to which subjects convert."""
    if not source.converts_by_default and not (settings.from_ and settings.to):
        raise CohortError("A conversion label needs both --from and --to.")
    stages = stages_of(labels, settings)
    start, end = (
        find_class(name, stages, "the diagnoses", labels.reading)
        for name in (settings.from_ or "MCI", settings.to or "Dementia")
    )
    return stages, start, end
