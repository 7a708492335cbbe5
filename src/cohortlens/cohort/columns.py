"""Decide which columns are features, and which describe subjects for audits and adjustment."""

import re
from collections import defaultdict

import pandas as pd

from cohortlens.arrays import Ints
from cohortlens.cohort import screening
from cohortlens.cohort.model import FOLLOW_UP, Purpose
from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError, listing
from cohortlens.settings import Settings
from cohortlens.tables.table import fold
from cohortlens.vocabulary.scores import MARKER_FEATURES, SELECTION_FEATURES

ALL_VOLUMES = "volumes"  # in --features and --drop, stands for all of them
DEMOGRAPHICS = ("age", "sex", "education")
_USUAL_NAMES = {
    "age": r"age(_at_\w+|_bl|_years)?",
    "sex": r"sex|(pt)?gender|(is_)?(fe)?male",
    "education": r"(pt)?educ(at(ion)?)?(_years)?",
    "APOE4": r"apoe\w*|genotype",
    "site": r"(site|cent(er|re))(_?id)?",
    "phase": r"phase",
    FOLLOW_UP: r"(\w+_)?follow_?up(_(time|days|months|years))?|(time|days|months|years)_to_\w+|"
    r"n(um)?_visits",
}
# The tables of a run use these names for their own columns.
_RESERVED = ("subject", "label", "time", "class", "base_value")
_LEFT_OUT = "Not used as a feature, since it {}: {}. --features can bring it back."
_DOUBTED = "Used as a feature, although it {}: {}. Check it, and --drop it if in doubt."


def context_columns(source: Source, settings: Settings) -> dict[str, str]:
    """Return each role's column: the one that the user names, or else one with the usual name."""
    roles = {}
    for role, pattern in _USUAL_NAMES.items():
        usual = (
            name
            for name in source.columns
            if re.fullmatch(pattern, fold(name)) and source.columns[name].dtype.kind != "M"
        )
        if found := next(usual, None):
            roles[role] = found
    roles |= {
        role: source.find(name)
        for role, name in (("site", settings.site), (FOLLOW_UP, settings.follow_up))
        if name
    }
    roles |= {
        name: name for name in map(source.find, settings.covariates) if name not in roles.values()
    }
    if FOLLOW_UP in roles and source.columns[roles[FOLLOW_UP]].dtype.kind != "f":
        if settings.follow_up:
            raise CohortError(
                f"--follow-up needs a length of time, but column {roles[FOLLOW_UP]!r} does not "
                "hold numbers."
            )
        del roles[FOLLOW_UP]
    return roles


def _named(names: tuple[str, ...], source: Source, volumes: list[str]) -> list[str]:
    groups = (
        volumes if volumes and fold(name) == ALL_VOLUMES else [source.find(name)] for name in names
    )
    return list(dict.fromkeys(name for group in groups for name in group))


def _asked_for(source: Source, volumes: list[str], label: str, settings: Settings) -> list[str]:
    names = _named(settings.features, source, volumes)
    never = (label, context_columns(source, settings).get(FOLLOW_UP), *source.key_names)
    if barred := [name for name in names if name in never]:
        raise CohortError(
            f"{listing(barred)} cannot be a feature: the label, the identifier and the follow-up "
            "never are."
        )
    return names


def _papers_own(source: Source, rows: pd.Index, purpose: Purpose) -> list[str]:
    wanted = SELECTION_FEATURES if purpose == "select" else MARKER_FEATURES
    found = [
        name
        for name in wanted
        if name in source.columns and source.columns.loc[rows, name].notna().any()
    ]
    if absent := [name for name in wanted if name not in found]:
        source.flow.notes.append(
            f"The data lacks the paper's features {listing(absent, 10)}; the rest are used."
        )
    return found


def _without_a_role(source: Source, label: str, settings: Settings) -> list[str]:
    roles = context_columns(source, settings)
    named = [roles.get("site"), roles.get(FOLLOW_UP), *map(source.find, settings.covariates)]
    if with_role := [name for name in source.candidates if name in named and name != label]:
        source.flow.notes.append(
            f"Used for audits and adjustment, and not as features: {listing(with_role)}."
        )
    return [name for name in source.candidates if name not in named]


def choose_features(
    source: Source,
    rows: pd.Index,
    outcome: tuple[str, Ints],
    volumes: list[str],
    settings: Settings,
    purpose: Purpose,
) -> list[str]:
    """Return the features for these rows, and note every column that is left out or doubtful."""
    (label, labels), notes = outcome, source.flow.notes
    dropped = _named(settings.drop, source, volumes)
    if settings.features:
        vouched, candidates = _asked_for(source, volumes, label, settings), []
    else:
        vouched = (_papers_own(source, rows, purpose) if source.name else []) + volumes
        candidates = _without_a_role(source, label, settings)
    subjects = pd.factorize(source.visits.loc[rows, "subject"])[0]
    chosen, remarks = [], defaultdict(list)
    for name in dict.fromkeys([*vouched, *candidates]):
        if name in (label, *dropped):
            continue
        column = source.columns.loc[rows, name]
        if column.dtype.kind == "M" and name in vouched:
            raise CohortError(
                f"Column {name!r} holds dates, which cannot be a feature. Turn it into an age or "
                "a duration."
            )
        reason = None if name in volumes else screening.reason_to_omit(column, subjects, labels)
        if reason == screening.NO_VALUES and name in vouched:
            raise CohortError(f"Feature {name!r} {reason}.")
        if reason and name not in vouched:
            remarks[_LEFT_OUT, reason].append(name)
            continue
        chosen.append(name)
        if name not in volumes and (
            doubt := reason or screening.reason_to_doubt(column, labels, label)
        ):
            remarks[_DOUBTED, doubt].append(name)
    notes += [remark.format(why, listing(names, 30)) for (remark, why), names in remarks.items()]
    if not chosen:
        raise CohortError(" ".join(["No column is left to serve as a feature.", *notes]))
    return chosen


def safe_name(feature: str) -> str:
    return f"{feature}_feature" if feature in _RESERVED else feature
