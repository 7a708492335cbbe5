"""Cohorts that meet a model trained elsewhere: an external check, or subjects to predict."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.arrays import Array
from cohortlens.cohort.assemble import build, gather
from cohortlens.cohort.columns import own_name
from cohortlens.cohort.comparison import caution_about, conformed, reading_for_new_rows
from cohortlens.cohort.conditions import Condition
from cohortlens.cohort.conversion import baseline_rows
from cohortlens.cohort.eligibility import eligible, require_scans
from cohortlens.cohort.incomplete import INCOMPLETE, with_half
from cohortlens.cohort.kinship import families_of
from cohortlens.cohort.labelling import Labelled
from cohortlens.cohort.labelling.durations import in_order_of_start
from cohortlens.cohort.labelling.times import DEATH, as_trained
from cohortlens.cohort.labels import find_class, read_labels
from cohortlens.cohort.model import TIME_TO_EVENT, Cohort
from cohortlens.cohort.recognition import is_download
from cohortlens.cohort.recorded import recorded_labels
from cohortlens.cohort.restriction import restrict
from cohortlens.cohort.source import Source
from cohortlens.cohort.training import Training
from cohortlens.cohort.traits import carry_traits
from cohortlens.errors import CohortError, listing
from cohortlens.settings import Definition
from cohortlens.tables.cells import numbers_as_text
from cohortlens.tables.reading import OPTION, Reading
from cohortlens.tables.spelling import spelled_as, spelling_key
from cohortlens.vocabulary import region_title
from cohortlens.vocabulary.regions import MEASURES, VOLUME, by_measure, collective

_NO_ROLES: dict[str, Any] = {"follow_up": None, "drop": (), "keep": ()}
_KEYS = ("id", "time", "time_unit", "label")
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


def _has(source: Source, name: str) -> bool:
    try:
        source.find(name)
    except CohortError:
        return False
    return True


def _gather(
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
        name: source.find(name if _has(source, name) else plain)
        for name, plain in names.items()
        if _has(source, name) or _has(source, plain)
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


def _rules_for(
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


def _applies(text: str, source: Source) -> bool:
    """Names that a condition left out of training need not occur in another cohort."""
    condition = Condition.parse(text)
    if not all(_has(source, name) for name in condition.columns):
        return False
    try:
        condition.holds(source)
    except CohortError:
        return any(each.relation != "not in" for part in condition.alternatives for each in part)
    return True


def _as_far_as_possible(own: Definition, source: Source, named: Mapping[str, Any]) -> Definition:
    """Drop the conditions and roles of training whose columns this cohort lacks."""
    usable = tuple(
        text for text in own.where if text in named.get("where", ()) or _applies(text, source)
    )
    if len(usable) < len(own.where):
        source.flow.note(
            "A condition of --where could not be applied, since this cohort lacks its column or "
            "what it leaves out.",
            grave=True,
        )
    roles: dict[str, Any] = {
        "covariates": tuple(name for name in own.covariates if _has(source, name))
    }
    roles |= {
        role: None
        for role in ("site", "family")
        if (name := getattr(own, role)) and not _has(source, name)
    }
    return own.model_copy(update={**roles, **named, "where": usable})


def _with_families(cohort: Cohort, family: pd.Series, main: Training) -> Cohort:
    if shared := set(family.dropna()) & main.family_names:
        raise CohortError(
            f"{len(shared)} of its families are in the training data too (first: "
            f"{min(shared)!r}). Different families need different names."
        )
    families = families_of(cohort.subjects, cohort.features, family, cohort.flow)
    return replace(cohort, families=families)


def external_cohort(
    data: Path | pd.DataFrame,
    settings: Definition,
    main: Training,
    named: Mapping[str, Any] | None = None,
    volumes_option: str = "--external-volumes",
) -> Cohort:
    """Apply the main cohort's rules to another, whose scans are `settings.volumes`.

    `named` holds the options that were given for this cohort alone. Features that it lacks are
    left missing.
    """
    known, classes, named = main.profile, main.outcome.classes, named or {}
    own = _rules_for(data, settings, main, named)
    own = own.model_copy(update={"where": (*settings.where, *named.get("where", ()))})
    source, scans, absent = _gather(data, own, main)
    if 2 * len(absent) > len(known):
        lacks_volumes = any(map(region_title, absent))
        hint = f" Add its FreeSurfer output with {volumes_option}." if lacks_volumes else ""
        raise CohortError(
            f"The external cohort lacks {len(absent)} of the {len(known)} features: "
            f"{listing(absent, 5)}.{hint}"
        )
    for measure, names in by_measure(main.brain_measures).items():
        if measure != VOLUME and set(names) <= set(absent):
            raise CohortError(
                f"The external cohort has no {measure}. Add its FreeSurfer output with "
                f"{volumes_option}."
            )
    site, own = own.site, _as_far_as_possible(own, source, named)
    if classes and own.label and not own.from_ and _has(source, own.label):  # it may lack one
        pairs = [(name, name) for name in classes]
        present = spelled_as(read_labels(source, own, all_occur=False).found, pairs)
        shared = tuple(name for name in classes if name in present.values())
        own = own.model_copy(
            update={"classes": shared if settings.classes else (), "positive": None}
        )
    found = eligible(source, scans, own, main.purpose)
    rows = found.rows
    renamed = {
        name: find_class(name, list(classes), "the training cohort")
        for name in found.outcome.classes
    }
    if renamed:
        rows["label"] = rows["label"].map(renamed)
    if main.facts.get("averages_gaps") and not main.facts.get("complete_cases"):
        rows = with_half(rows, source.columns.loc[rows.index, list(known)], source.flow)
    elif main.purpose == "markers":
        gaps = source.columns.loc[rows.index, [name for name in known if name not in absent]].isna()
        rows = source.flow.keep(rows, ~gaps.any(axis=1), INCOMPLETE)
    if main.has_event_times:
        found = as_trained(found, main.facts, source.flow)
    elif rows["label"].nunique() < 2:
        raise CohortError(
            f"Every eligible subject of the external cohort is {rows['label'].iloc[0]!r}, so "
            "nothing can be told apart."
        )
    else:
        found = found._replace(rows=rows, outcome=main.outcome)
    cohort = build(source, found, own, list(known), list(main.brain_measures))
    cohort = _with_site(cohort, source, found.rows, site)
    cohort.flow.cautions += caution_about(cohort.features, known)
    if absent:
        stand_in = (
            "an average over training rows"
            if main.facts.get("averages_gaps")
            else "the training median"
        )
        cohort.flow.cautions.append(
            f"The data lacks {listing(absent)}, so the model was scored with {stand_in} in its "
            "place."
        )
    if own.family:
        family = numbers_as_text(source.columns.loc[rows.index, source.find(own.family)])
        cohort = _with_families(cohort, family, main)
    return cohort


def _with_site(cohort: Cohort, source: Source, rows: pd.DataFrame, column: str | None) -> Cohort:
    """Take the sites from the column that was named. Another may number other places alike."""
    if column is None:
        return cohort
    if not _has(source, column):
        return replace(cohort, context=cohort.context.drop(columns="site", errors="ignore"))
    sites = numbers_as_text(source.columns.loc[rows.index, source.find(column)])
    return replace(cohort, context=cohort.context.assign(site=sites.array))


def _exported_events(main: Training) -> dict[str, Any]:
    return {
        "duration": TIME_TO_EVENT,
        "time_unit": "months" if main.facts["time_in_months"] else None,
        "event": (main.facts["event"],),
        "competing": (main.facts["competing"] or DEATH,),
    }


def new_subjects(
    data: Path | pd.DataFrame, settings: Definition, main: Training, trained: Definition
) -> tuple[Cohort, Array]:
    """Return the rows to predict: baselines for a model of a later course, else every row.

    The cohort has no labels. Beside it stand those that the data gives by the `trained` rules.
    """
    outcome, known, facts = main.outcome, main.profile, main.facts
    brain = list(main.brain_measures)
    site = settings.site or facts.get("site_column")
    source, scans, absent = _gather(data, settings.model_copy(update={"site": site}), main)
    if absent:
        hint = " Add the FreeSurfer output with --volumes." if set(absent) & set(brain) else ""
        raise CohortError(f"The model needs {listing(absent)}, which the data lacks.{hint}")
    flow, rows = source.flow, source.visits
    if "event" in facts:
        rows = in_order_of_start(
            source, settings.start if _has(source, settings.start or "") else None
        )
    rows = restrict(rows, source, settings)
    if facts.keys() & {"conversion", "slope_from_baseline", "event"}:
        rows = flow.keep(rows, baseline_rows(rows), "Not a baseline visit")
        rows = rows.drop(columns=["time", "months"], errors="ignore")
    if "conversion" in facts:
        column, start = "diagnosis" if source.name else settings.label, facts["conversion"][0]
        if column and _has(source, column):
            diagnosis = read_labels(source, settings, all_occur=False).values[rows.index].dropna()
            other = diagnosis.index[diagnosis.map(spelling_key) != spelling_key(start)]
            rows = flow.keep(rows, ~rows.index.isin(other), f"Not {start} at baseline")
    if scans is not None:
        rows = require_scans(rows, scans, source, "scan")
    if facts.get("averages_gaps"):
        rows = with_half(rows, source.columns.loc[rows.index, list(known)], flow)
    elif source.name or len(rows) > 1:
        rows = flow.keep(
            rows,
            source.columns.loc[rows.index, list(known)].notna().any(axis=1),
            "Every feature is missing",
        )
    kept = {
        name: facts[name]
        for name in ("titles", "slope_from_baseline", "averages_gaps")
        if name in facts
    }
    about = {
        "simulated": source.simulated or facts["simulated"],
        "time_in_months": source.time_in_months,
    }
    rows = rows.assign(label=None)
    if "event" in facts:
        rows = rows.assign(**{TIME_TO_EVENT: np.nan}, status=-1)
        about["time_in_months"] = facts["time_in_months"]  # that of the horizons
    found = Labelled(rows, outcome, None, about)
    cohort = build(source, found, settings, list(known), brain)
    cohort.flow.cautions += caution_about(cohort.features, known)
    context = _with_site(cohort, source, rows, site).context
    needed = context if facts.get("harmonised") else context[[]]
    named = {name: value for name in _KEYS if (value := getattr(settings, name))}
    reader = {"mapping": settings.mapping, "reader": settings.reader}
    rules = _rules_for(data, trained.model_copy(update=reader), main, named)
    labels = recorded_labels(source, rows.index, rules, main)
    cohort = replace(cohort, context=needed, facts=cohort.facts | kept)
    return cohort, cohort.labels if labels is None else labels
