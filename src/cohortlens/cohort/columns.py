"""Decide which columns are features, and record why the others are not."""

from collections import defaultdict
from typing import NamedTuple

import pandas as pd

from cohortlens.arrays import Floats, Ints
from cohortlens.cohort import screening
from cohortlens.cohort.model import Purpose
from cohortlens.cohort.roles import FAMILY, context_columns, follow_up_columns
from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError, listing
from cohortlens.settings import Definition
from cohortlens.tables.reading import CODEBOOK, GUESS, OPTION
from cohortlens.vocabulary.scores import MARKER_FEATURES, SELECTION_FEATURES

# The tables of a run use these names for their own columns.
_RESERVED = ("subject", "label", "time", "class", "base_value")
_LEFT_OUT = "Not used as a feature, since it {}: {}."
_DOUBTED = "Used as a feature, although it {}: {}. Check it, and --drop it if in doubt."
_FOLLOWS_UP = "tells how long the subject was followed"
_DATES = "holds dates"
_USELESS = (_DATES, screening.NO_VALUES, screening.CONSTANT)


class Target(NamedTuple):
    """What no feature may give away: the label's groups, and any times at which they were seen."""

    column: str
    groups: Ints
    times: Floats | None


def _named(names: tuple[str, ...], source: Source) -> list[str]:
    return list(dict.fromkeys(map(source.find, names)))


def _in_codebook(role: str, source: Source) -> list[str]:
    entries = ((name, source.readings.described(name)) for name in source.columns)
    return [name for name, entry in entries if entry and entry.role == role]


def _asked_for(source: Source, label: str, settings: Definition) -> list[str]:
    names = _named((*settings.features, *settings.keep), source)
    lengths = source.find_all(settings.follow_up, settings.duration)
    never = (label, *lengths, *source.key_names)
    if barred := [name for name in names if name in never]:
        raise CohortError(
            f"{listing(barred)} cannot be a feature: the label, the identifier and the follow-up "
            "never are."
        )
    if both := set(_named(settings.keep, source)) & set(_named(settings.drop, source)):
        raise CohortError(f"--keep and --drop both name {listing(sorted(both))}.")
    return names


def _papers_own(source: Source, rows: pd.Index, purpose: Purpose) -> list[str]:
    wanted = SELECTION_FEATURES if purpose == "select" else MARKER_FEATURES
    found = [
        name
        for name in wanted
        if name in source.columns and source.columns.loc[rows, name].notna().any()
    ]
    if absent := [name for name in wanted if name not in found]:
        tables = dict.fromkeys(filter(None, map(source.tables_for.get, absent)))
        source.flow.notes.append(
            f"The data lacks the paper's features {listing(absent, 10)}; the rest are used."
            + (f" Look for them in the tables {listing(tables, 10)}." if tables else "")
        )
    return found


def _held_back(source: Source, settings: Definition) -> dict[str, tuple[str, str]]:
    """Return the columns that have another use, each with the reason and who says so."""
    roles, reasons = context_columns(source, settings), {}
    lengths = source.find_all(settings.follow_up, settings.duration)
    for name in follow_up_columns(source, settings):
        reasons[name] = _FOLLOWS_UP, OPTION if name in lengths else GUESS
    for role, given in (("site", settings.site), (FAMILY, settings.family)):
        if role in roles:
            reasons[roles[role]] = f"names the {role}", OPTION if given else GUESS
    for name in map(source.find, settings.covariates):
        reasons[name] = "serves for audits and adjustment", OPTION
    for name in _in_codebook("ignore", source):
        reasons[name] = "is to be ignored", CODEBOOK
    for name in _named(settings.drop, source):
        reasons[name] = "is named in --drop", OPTION
    return reasons


def choose_features(
    source: Source, rows: pd.Index, target: Target, settings: Definition, purpose: Purpose
) -> list[str]:
    """Return the features for these rows, and record every column that is left out or doubtful."""
    (label, labels, times), readings = target, source.readings
    asked = _asked_for(source, label, settings)
    if settings.features:
        vouched, candidates = asked, []
        if n_others := len({*source.candidates, *source.unread} - {label, *asked}):
            readings.record(f"{n_others:,} others", "left out: not in --features", 0, OPTION)
    else:
        own = (
            _papers_own(source, rows, purpose) if source.is_built_in else []
        ) + source.brain_measures
        ignored = _in_codebook("ignore", source)
        vouched = [name for name in own if name not in ignored]
        candidates = [*source.candidates, *own]
    dropped = _named(settings.drop, source)
    asked += [] if settings.features else _in_codebook("feature", source)
    trusted = {*vouched, *asked} - set(dropped)
    held_back = _held_back(source, settings)
    subjects = pd.factorize(source.visits.loc[rows, "subject"])[0]
    analysed = source.columns.loc[rows]
    start = None if times is None else _age_at_start(source, settings)
    starts = analysed[start].to_numpy() if start else None
    chosen, remarks, brain = [], defaultdict(list), set(source.brain_measures)
    for name in dict.fromkeys([*vouched, *candidates, *asked]):
        if name == label:
            continue
        column, who = analysed[name], GUESS
        candidate = screening.Candidate(column, labels)
        if name in held_back and name not in trusted:
            reason, who = held_back[name]
        elif name in brain:
            reason = None
        else:
            reason = _screened(candidate, source, subjects, name in trusted)
            if times is not None and not reason:
                reason = screening.reason_about_time(column, times, labels, starts)
        if reason and name not in trusted:
            readings.record(name, f"left out: {reason}", column.count(), who)
            if who == GUESS:
                remarks[_LEFT_OUT, reason].append(name)
            continue
        chosen.append(name)
        if name not in brain and (doubt := reason or candidate.reason_to_doubt(label)):
            remarks[_DOUBTED, doubt].append(name)
    readings.require(chosen)
    for (remark, why), names in remarks.items():
        grave = why in screening.ABOUT_THE_LABEL or (why, remark) == (
            screening.IDENTIFIER,
            _DOUBTED,
        )
        text = remark.format(why, listing(names, 30))
        if remark == _LEFT_OUT and not why.startswith(_USELESS):
            text += " --keep can bring it back."
        source.flow.note(text, grave)
    if not chosen:
        raise CohortError(
            " ".join(["No column is left to serve as a feature.", *source.flow.notes])
        )
    return chosen


def _age_at_start(source: Source, settings: Definition) -> str | None:
    """Return the column which, taken from an age at the end of follow-up, would give its length."""
    name = (
        source.find(settings.start)
        if settings.start
        else context_columns(source, settings).get("age")
    )
    return name if name and source.columns[name].dtype.kind == "f" else None


def _screened(
    candidate: screening.Candidate, source: Source, subjects: Ints, trusted: bool
) -> str | None:
    """Return why a column should not be a feature. Raise if it is `trusted` but cannot be one."""
    column, name = candidate.column, candidate.name
    if column.dtype.kind == "M":
        if trusted:
            raise CohortError(
                f"Column {name!r} holds dates, which cannot be a feature. Turn it into an age or "
                "a duration."
            )
        return _DATES
    # It may hold numbers that could not be read, and must not be left out for that.
    if name in source.readings.doubts and (
        column.dtype.kind != "f" or source.readings.is_thinned_by_doubt(source.columns[name])
    ):
        source.readings.require([name])
    if not candidate.n_values:
        reason = screening.NO_VALUES
        if name in source.joined:
            reason += " (a joined row counts only for its own visit or later ones)"
        if trusted:
            raise CohortError(f"Feature {name!r} {reason}.")
        return reason
    reading = source.readings.used.get(name)
    if reading and reading.type == "text":
        return "holds free text"
    return candidate.reason_to_omit(subjects)


def safe_name(feature: str) -> str:
    return f"{feature}_feature" if feature in _RESERVED else feature


def own_name(feature: str) -> str:
    """Undo `safe_name`."""
    stem = feature.removesuffix("_feature")
    return stem if stem in _RESERVED else feature
