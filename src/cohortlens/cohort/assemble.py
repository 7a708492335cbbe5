"""From the user's files to a cohort: read, find the eligible, and choose the features."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cohortlens.cohort import kinship
from cohortlens.cohort.codebook import read_codebook
from cohortlens.cohort.columns import Target, choose_features, safe_name
from cohortlens.cohort.conditions import Condition
from cohortlens.cohort.eligibility import eligible
from cohortlens.cohort.imaging import attach_scans
from cohortlens.cohort.incomplete import losses_of, with_half
from cohortlens.cohort.joined_scans import join_sheets, sheets_among
from cohortlens.cohort.joining import join_table
from cohortlens.cohort.labelling import Labelled
from cohortlens.cohort.labels import label_column, note_classes_left
from cohortlens.cohort.measure_words import (
    caution_about_unused,
    require_measures,
    with_words_spelled_out,
)
from cohortlens.cohort.model import FOLLOW_UP, TIME_TO_EVENT, Cohort, Flow, Purpose
from cohortlens.cohort.patterns import matching
from cohortlens.cohort.readings import Readings
from cohortlens.cohort.recognition import read_source
from cohortlens.cohort.record import caution_about_changes, changes_table, titles_of
from cohortlens.cohort.roles import (
    DEMOGRAPHICS,
    FAMILY,
    context_columns,
    follow_up_columns,
    has_usual_name,
)
from cohortlens.cohort.source import Source, among
from cohortlens.cohort.traits import carry_traits, fixed_traits
from cohortlens.limits import check_finite
from cohortlens.outcomes import outcome_kind
from cohortlens.settings import Definition
from cohortlens.stats.events import event_times
from cohortlens.tables.cells import numbers_as_text
from cohortlens.tables.reading import Reading
from cohortlens.tables.table import bare
from cohortlens.vocabulary.regions import PLURALS, VOLUME
from cohortlens.vocabulary.scores import MARKER_FEATURES, SELECTION_FEATURES


def gather(
    data: Path | pd.DataFrame,
    settings: Definition,
    with_scans: bool,
    trained: dict[str, Reading] | None = None,
) -> tuple[Source, pd.DataFrame | None]:
    """Read the data, its joined tables and its scans. Also return each row's scan, if any."""
    codebook = read_codebook(settings.codebook)
    conditions = [name for text in settings.where for name in Condition.parse(text).columns]
    roles = filter(
        None,
        (settings.site, settings.family, settings.follow_up, settings.duration, settings.start),
    )
    kept = [name for name, reading in codebook.items() if reading.role == "feature"]
    asked = [*settings.features, *settings.keep, *settings.covariates, *roles, *conditions]
    asked += [] if settings.features else kept
    label = settings.label
    if label and outcome_kind(settings.outcome).labelled_by not in ("class", "time"):
        asked, label = [*asked, label], None  # it is read as any measurement is
    readings = Readings(asked, label, codebook, trained or {}, settings.measures)
    source = read_source(data, settings, readings)
    sheets = sheets_among(settings.join, source)
    for path in settings.join:
        if path not in sheets:
            join_table(source, path, settings)
    if sheets:  # last, since a joined column may name the scans
        join_sheets(source, sheets)
    if not (source.scans and with_scans):
        return source, None
    return source, attach_scans(source, source.scans, settings.measures)


def gather_for(
    data: Path | pd.DataFrame, settings: Definition, purpose: Purpose
) -> tuple[Source, pd.DataFrame | None]:
    asked = bool(settings.volumes or settings.features) or settings.measures != (VOLUME,)
    source, scans = gather(data, settings, purpose == "select" or asked)
    require_measures(source, settings)
    return source, scans


def assemble(
    source: Source, scans: pd.DataFrame | None, settings: Definition, purpose: Purpose
) -> Cohort:
    definition, settings = settings.definition, _without_patterns(settings, source)
    settings = with_words_spelled_out(settings, source)
    if not settings.features:
        papers_own = (
            (*SELECTION_FEATURES, PLURALS[VOLUME]) if purpose == "select" else MARKER_FEATURES
        )
        source.require_tables(papers_own)
    traits = []
    if purpose == "markers":
        traits = fixed_traits(source, settings, label_column(source, settings))
        carry_traits(source, traits)
    found = eligible(source, scans, settings, purpose)
    rows, outcome = found.rows, found.outcome
    if purpose == "select" and settings.time and has_usual_name(settings.time, "age"):
        source.candidates.insert(0, source.find(settings.time))
    label = label_column(source, settings)
    if "slope_from_baseline" in found.facts:  # the score at baseline is not the outcome
        source.candidates.append(label)
        label = ""
    if TIME_TO_EVENT in rows:
        target = Target(label, rows["status"].to_numpy(int), rows[TIME_TO_EVENT].to_numpy())
    else:
        target = Target(label, outcome.strata(outcome.encoded(rows["label"], label)), None)
    names = choose_features(source, rows.index, target, settings, purpose)
    caution_about_unused(source, settings, names)
    losses = None
    if purpose == "markers":
        features = source.columns.loc[rows.index, names]
        losses = losses_of(rows["label"], features, list(outcome.classes))
        rows = with_half(rows, features, source.flow)
        if kept := [safe_name(name) for name in names if name in traits]:
            found.facts["fixed_traits"] = kept
    if outcome.classes:
        found = _with_classes_left(found._replace(rows=rows), source.flow)
    if not (source.name or settings.id):
        found.facts["rows_as_subjects"] = True
        kinship.caution_about_rows(source.columns.loc[rows.index, names], source.flow)
    cohort = build(source, found, settings, names, source.brain_measures)
    family = None
    if column := context_columns(source, settings).get(FAMILY):
        family = numbers_as_text(source.columns.loc[rows.index, column])
        cohort = replace(cohort, family_names=frozenset(family.dropna()))
    families = kinship.families_of(cohort.subjects, cohort.features, family, source.flow)
    if families is not None:
        cohort.facts["n_families"] = int(families.max()) + 1
    return replace(
        cohort,
        losses=losses,
        families=families,
        definition=definition,
        excluded=_excluded(source, settings, names),
    )


def _excluded(source: Source, settings: Definition, names: list[str]) -> pd.DataFrame:
    visits = source.visits[among(source.visits["subject"], pd.Series(list(source.flow.reasons)))]
    if "months" in visits:  # a screening visit, which holds little, may precede the baseline
        visits = visits.iloc[visits["months"].abs().argsort(kind="stable")]
    first = source.columns.loc[visits.drop_duplicates("subject").index]
    columns = {**context_columns(source, settings), **{safe_name(name): name for name in names}}
    if not settings.follow_up:  # that of the included may come from their visits instead
        columns.pop(FOLLOW_UP, None)
    table = pd.DataFrame({key: first[name] for key, name in columns.items()})
    return table.mask(table.isin([np.inf, -np.inf])).reset_index(drop=True)


def _units(source: Source, columns: dict[str, str]) -> dict[str, str]:
    """Return the units that a file, a codebook or a known cohort gives. None is guessed."""
    known = {"age": "years", "education": "years"} if source.is_built_in else {}
    readings = {key: source.readings.used.get(name) for key, name in columns.items()}
    units = {key: (each and each.unit) or known.get(key) for key, each in readings.items()}
    return {key: unit for key, unit in units.items() if unit}


def _without_patterns(settings: Definition, source: Source) -> Definition:
    """Spell out the options' patterns. One never stands for the label, a key or the follow-up."""
    if not any("*" in name for name in (*settings.features, *settings.keep, *settings.drop)):
        return settings
    label = () if settings.outcome == "slope" else (label_column(source, settings),)
    barred = {*label, *source.key_names, *follow_up_columns(source, settings), "date", "diagnosis"}
    barred |= {
        name for name in source.columns if bare(name) in (bare(settings.time or ""), "simulated")
    }
    usable = [name for name in source.columns if name not in barred]
    return settings.model_copy(
        update={
            "features": matching(settings.features, usable, required=True),
            "keep": matching(settings.keep, usable, required=True),
            "drop": matching(settings.drop, source.columns, required=True),
        }
    )


def _with_classes_left(found: Labelled, flow: Flow) -> Labelled:
    left = [name for name in found.outcome.classes if found.rows["label"].eq(name).any()]
    note_classes_left(left, found.outcome.classes, flow)
    if not found.facts.get("classes_ordered", True):
        flow.note(_order_unknown(left), grave=True)
    return found._replace(outcome=replace(found.outcome, names=tuple(left)))


def _order_unknown(classes: list[str]) -> str:
    if len(classes) == 2:
        return (
            f"The names do not say which class is the positive one, so {classes[1]!r} was taken "
            "as it sorts last, and no effect's direction is judged. --positive settles it."
        )
    return (
        "The names do not say which class is worst, so they stand in alphabetical order, and no "
        "effect's direction is judged. --classes gives their order."
    )


def build(
    source: Source, found: Labelled, settings: Definition, names: list[str], brain: list[str]
) -> Cohort:
    """Collect the chosen rows and features."""
    rows, outcome, weighting, facts = found
    features = (
        source.columns.loc[rows.index, names].rename(columns=safe_name).reset_index(drop=True)
    )
    check_finite(features)
    source.flow.cautions += [why for name, why in source.cautions_for.items() if name in names]
    roles = context_columns(source, settings)
    roles.pop(FAMILY, None)
    source.readings.require(map(source.find, settings.covariates))
    clocks = source.find_all(settings.start, settings.duration) if settings.duration else []
    caution_about_changes(source, [*names, *clocks])
    if not outcome.classes:
        facts = facts | {"outcome": outcome.kind, "outcome_name": outcome.names[0]} | outcome.facts
    if TIME_TO_EVENT in rows:
        labels = event_times(rows[TIME_TO_EVENT], rows["status"])
        if roles.get(FOLLOW_UP) != (settings.follow_up and source.find(settings.follow_up)):
            roles.pop(FOLLOW_UP, None)  # a guess, where the labels tell it
    else:
        labels = outcome.encoded(rows["label"], "The label")
    if "time" in rows:
        facts = facts | {"visit_unit": source.time_unit}
    has_deaths = "death" in rows and rows["death"].notna().any()
    if titles := titles_of(source, names):
        facts = facts | {"titles": {safe_name(name): title for name, title in titles.items()}}
    context = pd.DataFrame(
        {role: source.columns.loc[rows.index, name] for role, name in roles.items()}, rows.index
    )
    units = _units(source, roles | {safe_name(name): name for name in names})
    if FOLLOW_UP in rows and FOLLOW_UP not in context and source.time_in_months:
        units[FOLLOW_UP] = "months"
    facts = facts | {"units": units}
    for name in (FOLLOW_UP, "event_months", "freesurfer_version", "field_strength"):
        if name in rows and name not in context:
            context[name] = rows[name]
    if "site" in context:
        context["site"] = numbers_as_text(context["site"])
    context = context.dropna(axis=1, how="all").reset_index(drop=True)
    wanted = set(map(source.find, settings.covariates))
    covariates = [
        role
        for role, name in roles.items()
        if role in context and (name in wanted if wanted else role in DEMOGRAPHICS)
    ]
    return Cohort(
        name=source.name,
        subjects=rows["subject"].to_numpy(object),
        labels=labels,
        outcome=outcome,
        features=features,
        brain_measures=tuple(name for name in names if name in brain),
        context=context,
        covariates=tuple(covariates),
        time=rows["time"].to_numpy() if "time" in rows else None,
        months=rows["months"].to_numpy(float) if "months" in rows else None,
        deaths=rows["death"].to_numpy(float) if has_deaths else None,
        weighting=weighting,
        flow=source.flow,
        losses=None,
        facts=facts,
        families=None,
        family_names=frozenset(),
        readings=source.readings.used,
        changes=changes_table(
            source, settings, [*names, *context_columns(source, settings).values()]
        ),
        definition=settings.definition,
    )
