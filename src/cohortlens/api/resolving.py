"""From a call's options to its settings. Each option is applied or refused, never ignored."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cohortlens.cohort.codebook import with_roles
from cohortlens.cohort.labels import is_death
from cohortlens.cohort.model import Cohort, Purpose
from cohortlens.cohort.roles import has_usual_name
from cohortlens.cohort.traits import FILLED
from cohortlens.errors import CohortError
from cohortlens.selection.protocols import PROTOCOLS
from cohortlens.settings import Definition, MarkerSettings, SelectSettings, ValueSettings
from cohortlens.settings.config import Kind, checked, config_for
from cohortlens.settings.fields import option_name

_WITHOUT_A_METRIC = ("knn", "oob", "random")


def settings_for(kind: type[Kind], data: object, options: Mapping[str, Any]) -> Kind:
    """Join a config file, the options that override it, and a loaded cohort's definition."""
    given = {name: value for name, value in options.items() if value is not None}
    config = config_for(kind, given.pop("config")) if "config" in given else {}
    path = {"data": data} if isinstance(data, str | Path) else {}
    settings = checked(kind, config | given | path)
    if isinstance(data, Cohort):
        return _with_definition(settings, data.definition)
    return with_roles(settings)


def _with_definition(settings: Kind, definition: Definition) -> Kind:
    loaded = dict(definition)
    if isinstance(settings, MarkerSettings) and settings.horizon:
        del loaded["horizon"]  # the forecast's, which changes nothing in the cohort
    for name, value in loaded.items():
        asked = getattr(settings, name)
        if name == "reader" and isinstance(asked, str):
            continue  # a config.toml names the reader that the cohort holds
        if name != "data" and name in settings.model_fields_set and asked != value:
            before = "without it" if value in (None, ()) else f"with {value!r}"
            raise CohortError(
                f"{option_name(name)} is {asked!r}, but this cohort was loaded {before}. Give the "
                "option to load_cohort, or give the study the data itself."
            )
    return settings.model_copy(update=loaded)


def require_purpose(cohort: Cohort, purpose: Purpose) -> None:
    """Refuse a cohort of the other study, unless both would read its data alike."""
    if cohort.purpose != purpose and not _serves_both(cohort):
        raise CohortError(
            f"This cohort was loaded for {cohort.purpose}, which takes other rows, labels or "
            f"features than {purpose}. Load it with purpose={purpose!r}."
        )


def _serves_both(cohort: Cohort) -> bool:
    rules = cohort.definition
    has_gaps = cohort.features.isna().to_numpy().any() or (
        cohort.losses is not None
        and (cohort.losses["missing"].any() or cohort.changes["change"].eq(FILLED).any())
    )
    by_the_paper = cohort.name and not (rules.label and rules.features)
    time_matters = rules.time and (
        not cohort.facts.get("classes_ordered", True)
        or any(map(is_death, cohort.classes))
        or (has_usual_name(rules.time, "age") and not rules.features)
    )
    has_other_label = "conversion" in cohort.facts or rules.outcome != "class"
    return not (has_gaps or by_the_paper or time_matters or has_other_label)


def require_two_classes(classes: tuple[str, ...]) -> None:
    if len(classes) != 2:
        raise CohortError(
            "--threshold needs two classes. Of more, the predicted one has the highest risk."
        )


def _idle_options(settings: Definition, cohort: Cohort) -> dict[str, str]:
    """Return the options that the other choices leave without effect, each with the reason."""
    idle = {}
    if not (settings.time or settings.duration or settings.join):
        idle["time_unit"] = "it is the unit of --time, which is not given"
    if isinstance(settings, SelectSettings):
        idle |= PROTOCOLS[settings.protocol].idle_options
    if (
        isinstance(settings, ValueSettings)
        and settings.method in _WITHOUT_A_METRIC
        and settings.metric != cohort.outcome.metric_named(None).name
    ):
        idle["metric"] = f"--method {settings.method!r} uses no metric"
    if isinstance(settings, MarkerSettings) and cohort.months is None:
        idle |= dict.fromkeys(
            ("landmark", "horizon", "death_window"), "a forecast needs visits in --time"
        )
    return {name: why for name, why in idle.items() if getattr(settings, name) is not None}


def without_idle_options(
    cohort: Cohort, settings: Definition, options: Mapping[str, Any]
) -> Cohort:
    """Refuse an option without effect. One from a file or the cohort gets a note instead.

    A `config.toml` must always repeat its run.
    """
    notes = []
    for name, why in _idle_options(settings, cohort).items():
        if options.get(name) is not None:
            raise CohortError(
                f"{option_name(name)} would have no effect, since {why}. Leave it out."
            )
        notes.append(f"{option_name(name)} had no effect on the study, since {why}.")
    return replace(cohort, flow=replace(cohort.flow, notes=[*cohort.flow.notes, *notes]))
