"""Columns that describe subjects for splits, audits and adjustment, and the names they go by."""

import re

import pandas as pd

from cohortlens.cohort.model import FOLLOW_UP, Cohort
from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError
from cohortlens.settings import Definition
from cohortlens.tables.table import bare, fold

DEMOGRAPHICS = ("age", "sex", "education")
FAMILY = "family"
_TASKS = "complet|finish|perform|solve|walk|stand|rise|sit|peak|respon|react|answer|first_word"
_USUAL_NAMES = {
    "age": r"age(_at_\w+|_bl|_years)?",
    "sex": r"sex|(pt)?gender|(is_)?(fe)?male",
    "education": r"(pt)?educ(at(ion)?)?(_years)?",
    "APOE4": r"apoe\w*|genotype",
    "site": r"(site|cent(er|re))(_?id)?|redcap_data_access_group",
    "phase": r"phase",
    FAMILY: r"fam(ily)?_?id",
    FOLLOW_UP: r"(\w+_)?follow(ed|_?up)(_(time|length|duration|days|months|years|yrs))?|"
    rf"(time|days|months|years|yrs)_(to|until)_(?!{_TASKS})\w+|"
    r"(n|num|number|total)(_of)?_?visits|visit_count|(fu|surv|survival)_?(time|days|months|years)",
}
_PATTERNS = {role: re.compile(pattern) for role, pattern in _USUAL_NAMES.items()}
# Beside a label that says how follow-up ended, these say when.
_ENDINGS = re.compile(r"event|status|cens(or(ed)?)?|death|dead|died")
_DURATIONS = re.compile(r"time|duration|days|months|years")
ANY_USUAL = re.compile("|".join([*_USUAL_NAMES.values(), _DURATIONS.pattern]))


def has_usual_name(name: str, role: str) -> bool:
    return _PATTERNS[role].fullmatch(fold(name)) is not None


def names_groups(name: str, settings: Definition) -> bool:
    """Return whether a column names families or sites, so that 99 and 7b are names like any."""
    named = (bare(each) for each in (settings.family, settings.site) if each)
    return bare(name) in named or has_usual_name(name, FAMILY)


def sites_of(cohort: Cohort) -> pd.Series | None:
    """Return each row's site, if there are several and they are not what is predicted."""
    rules, sites = cohort.definition, cohort.context.get("site")
    label = rules.label or ""
    is_label = bare(label) == bare(rules.site) if rules.site else has_usual_name(label, "site")
    return None if sites is None or is_label or sites.nunique() < 2 else sites


def follow_up_columns(source: Source, settings: Definition) -> list[str]:
    """Return every column that tells how long a subject was followed, the user's own first."""
    has_ending = bool(settings.duration or _ENDINGS.fullmatch(fold(settings.label or "")))
    named = source.find_all(settings.follow_up, settings.duration)
    spoken_for = {fold(name) for name in (*settings.features, *settings.keep, settings.time or "")}
    for name in source.columns:
        described = source.readings.described(name)
        role = described.role if described else None
        usual = has_usual_name(name, FOLLOW_UP) or (has_ending and _DURATIONS.fullmatch(fold(name)))
        if role == FOLLOW_UP or (
            usual
            and role != "feature"
            and fold(name) not in spoken_for
            and source.columns[name].dtype.kind == "f"
        ):
            named.append(name)
    return list(dict.fromkeys(named))


def context_columns(source: Source, settings: Definition) -> dict[str, str]:
    """Return each role's column: the one that the user names, or else one with the usual name."""
    roles, names = (
        {},
        [name for name in source.columns.columns.tolist() if ANY_USUAL.fullmatch(fold(name))],
    )
    for role in _USUAL_NAMES:
        usual = (
            name
            for name in names
            if has_usual_name(name, role) and source.columns[name].dtype.kind != "M"
        )
        if role != FOLLOW_UP and (found := next(usual, None)):
            roles[role] = found
    duration = settings.duration and source.find(settings.duration)  # it may hold ages or dates
    if follow_up := [name for name in follow_up_columns(source, settings) if name != duration]:
        roles[FOLLOW_UP] = follow_up[0]
        if source.columns[follow_up[0]].dtype.kind != "f":
            raise CohortError(
                f"--follow-up needs a length of time, but column {follow_up[0]!r} does not hold "
                "numbers."
            )
    roles |= {
        role: source.find(name)
        for role, name in (("site", settings.site), (FAMILY, settings.family))
        if name
    }
    return roles | {
        name: name for name in map(source.find, settings.covariates) if name not in roles.values()
    }
