"""A labelled cohort on which to score a model that was trained elsewhere."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from cohortlens.cohort.as_trained import gather_as_trained, rules_for, with_site
from cohortlens.cohort.assemble import build
from cohortlens.cohort.comparison import caution_about
from cohortlens.cohort.conditions import Condition
from cohortlens.cohort.eligibility import eligible
from cohortlens.cohort.incomplete import INCOMPLETE, with_half
from cohortlens.cohort.kinship import families_of
from cohortlens.cohort.labelling.times import as_trained
from cohortlens.cohort.labels import find_class, read_labels
from cohortlens.cohort.model import Cohort
from cohortlens.cohort.source import Source
from cohortlens.cohort.training import Training
from cohortlens.errors import CohortError, listing
from cohortlens.settings import Definition
from cohortlens.tables.cells import numbers_as_text
from cohortlens.tables.spelling import spelled_as
from cohortlens.vocabulary import region_title
from cohortlens.vocabulary.regions import VOLUME, by_measure


def _applies(text: str, source: Source) -> bool:
    """Names that a condition left out of training need not occur in another cohort."""
    condition = Condition.parse(text)
    if not all(source.has(name) for name in condition.columns):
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
        "covariates": tuple(name for name in own.covariates if source.has(name))
    }
    roles |= {
        role: None
        for role in ("site", "family")
        if (name := getattr(own, role)) and not source.has(name)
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
    own = rules_for(data, settings, main, named)
    own = own.model_copy(update={"where": (*settings.where, *named.get("where", ()))})
    source, scans, absent = gather_as_trained(data, own, main)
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
    if classes and own.label and not own.from_ and source.has(own.label):  # it may lack one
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
    cohort = with_site(cohort, source, found.rows, site)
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
