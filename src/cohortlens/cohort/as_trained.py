"""Read another cohort as the one that trained a model was read."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.cohort.assemble import gather
from cohortlens.cohort.columns import own_name
from cohortlens.cohort.comparison import conformed, reading_for_new_rows
from cohortlens.cohort.labelling.times import DEATH
from cohortlens.cohort.model import TIME_TO_EVENT, Cohort
from cohortlens.cohort.recognition import is_download
from cohortlens.cohort.source import Source
from cohortlens.cohort.training import Training
from cohortlens.cohort.traits import carry_traits
from cohortlens.errors import CohortError
from cohortlens.settings import Definition
from cohortlens.tables.cells import numbers_as_text
from cohortlens.tables.reading import OPTION, Reading
from cohortlens.vocabulary.regions import MEASURES, by_measure, collective

_NO_ROLES: dict[str, Any] = {"follow_up": None, "drop": (), "keep": ()}
_NO_COLUMNS: dict[str, Any] = {
    "id": None,
    "label": None,
    "time": None,
    "classes": (),
    "positive": None,
    "duration": None,
    "start": None,
    "event": (),
    "competing": (),
}


def gather_as_trained(
    data: Path | pd.DataFrame, settings: Definition, main: Training
) -> tuple[Source, pd.DataFrame | None, list[str]]:
    """Read the data, and give its columns the training features' names. Also return absent ones."""
    known, facts, readings = main.profile, main.facts, dict(main.readings)
    if settings.family:
        readings.setdefault(settings.family, Reading(OPTION, "category"))
    names = {name: own_name(name) for name in known}
    trained = readings | {
        spelling: reading_for_new_rows(known[name], readings.get(plain))
        for name, plain in names.items()
        for spelling in (name, plain)
    }
    needed = by_measure(main.brain_measures)
    measures = tuple(name for name in MEASURES if name in settings.measures or name in needed)
    source, scans = gather(
        data,
        settings.model_copy(update={"features": tuple(names.values()), "measures": measures}),
        with_scans=bool(main.brain_measures),
        trained=trained,
    )
    for what, own in source.origin.items():
        if own and facts.get(what) not in (None, own):
            raise CohortError(
                f"The model was trained on {facts[what]} {collective(main.brain_measures)}, but "
                f"these follow {own}. The two are not interchangeable."
            )
    if all(name in source.joined for name in main.brain_measures):
        scans = None  # a joined table excludes no one
    found = {
        name: source.find(name if source.has(name) else plain)
        for name, plain in names.items()
        if source.has(name) or source.has(plain)
    }
    source.readings.require(found.values())
    columns = pd.DataFrame(
        {name: source.columns[found[name]] if name in found else np.nan for name in known},
        source.columns.index,
    )
    source.columns = source.columns.drop(columns=list(known), errors="ignore").join(
        conformed(columns, known)
    )
    if facts.get("averages_gaps"):
        carry_traits(source, facts.get("fixed_traits", ()))
    return source, scans, [name for name in known if name not in found]


def rules_for(
    data: Path | pd.DataFrame, settings: Definition, main: Training, named: Mapping[str, Any]
) -> Definition:
    """Return the training rules, as far as they fit this kind of data."""
    own = settings.model_copy(update=_NO_ROLES | {"join": (), "features": tuple(main.profile)})
    start, end = main.facts.get("conversion", (None, None))
    if is_download(data, settings) and not main.name:
        by_diagnosis = main.outcome.classes or main.has_event_times
        own = own.model_copy(update=_NO_COLUMNS | {"label": None if by_diagnosis else own.label})
    elif main.name and not is_download(data, settings) and "time" in named:  # a table of visits
        own = own.model_copy(update={"from_": start, "to": end})
    elif main.name and not is_download(data, settings):  # as `inspect --export` writes it
        own = own.model_copy(
            update=_NO_COLUMNS
            | {"id": "subject", "label": "label", "horizon": None, "from_": None, "to": None}
            | {"outcome": main.outcome.task, "death_window": None}
            | (_exported_events(main) if main.has_event_times else {})
        )
    if main.has_event_times and main.facts["time_in_months"]:
        own = own.model_copy(update={"horizon": tuple(main.facts["horizons"])})
    if main.purpose == "markers":  # the horizon was the forecast's
        own = own.model_copy(update={"horizon": None, "death_window": None})
    return own.model_copy(update=named)


def _exported_events(main: Training) -> dict[str, Any]:
    return {
        "duration": TIME_TO_EVENT,
        "time_unit": "months" if main.facts["time_in_months"] else None,
        "event": (main.facts["event"],),
        "competing": (main.facts["competing"] or DEATH,),
    }


def with_site(cohort: Cohort, source: Source, rows: pd.DataFrame, column: str | None) -> Cohort:
    """Take the sites from the column that was named. Another may number other places alike."""
    if column is None:
        return cohort
    if not source.has(column):
        return replace(cohort, context=cohort.context.drop(columns="site", errors="ignore"))
    sites = numbers_as_text(source.columns.loc[rows.index, source.find(column)])
    return replace(cohort, context=cohort.context.assign(site=sites.array))
