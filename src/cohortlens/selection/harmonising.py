"""What `--harmonise` does to a cohort, and what it must tell the user."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd

from cohortlens.cohort import screening
from cohortlens.cohort.model import Cohort
from cohortlens.cohort.roles import DEMOGRAPHICS, has_usual_name, sites_of
from cohortlens.errors import CohortError, listing
from cohortlens.learners.harmoniser import BY_SCANNER, BY_SITE, UNADJUSTED, Harmoniser, Harmonising
from cohortlens.tables.table import bare
from cohortlens.vocabulary.scores import score_named

_KEPT = ("age", "sex")
_GRAVE_SHARE = 0.1  # of the rows, left without their own site's adjustment


def harmonising_for(cohort: Cohort) -> Harmonising:
    """Return the step, or refuse a cohort in which it could do nothing."""
    if sites_of(cohort) is None:
        raise CohortError(
            "--harmonise needs to know each subject's site, and at least two sites. Name the "
            "column with --site. It cannot be the label."
        )
    step = Harmonising(
        _candidates(cohort),
        tuple(role for role in _KEPT if role in cohort.context and not _tells(role, cohort)),
        cohort.name,
    )
    layout = _fitted(step, cohort).layout
    if not layout.measures:
        raise CohortError(
            "--harmonise found nothing to adjust. It takes continuous measures, and leaves "
            "demographics, clinical scores, counts and categories as they are."
        )
    if sum(bool(site) for site, *_ in layout.batches) < 2:
        raise CohortError(
            "--harmonise needs at least two sites of five or more people, to estimate their "
            "effects. Check the column of sites, or name another with --site."
        )
    return step


def _fitted(step: Harmonising, cohort: Cohort) -> Harmoniser:
    return step.fit(cohort.features, cohort.context, pd.factorize(cohort.subjects)[0])


def _candidates(cohort: Cohort) -> tuple[str, ...]:
    """Age or a test's score differs between sites because the people do, so it is left alone."""
    rules = cohort.definition
    described = set(map(bare, filter(None, (*rules.covariates, rules.site, rules.start))))
    return tuple(
        name
        for name in cohort.features
        if not (
            score_named(name)
            or bare(name) in described
            or any(has_usual_name(name, role) for role in (*DEMOGRAPHICS, "site"))
        )
    )


def _tells(role: str, cohort: Cohort) -> bool:
    """Return whether a covariate is the outcome, as age is for brain age, or gives it away."""
    rules, column, labels = cohort.definition, cohort.context[role], cohort.labels
    if has_usual_name(rules.label or "", role):
        return True
    if any(column.equals(feature) for _, feature in cohort.features.items()):
        return False  # the model is given it anyway
    if has_usual_name(rules.duration or "", role):
        return True
    subjects, strata = pd.factorize(cohort.subjects)[0], cohort.outcome.strata(labels)
    reason = screening.Candidate(column, strata).reason_to_omit(subjects)
    if cohort.has_event_times and not reason:
        reason = screening.reason_about_time(column, labels["time"], labels["status"], None)
    return reason in screening.ABOUT_THE_LABEL


def noted_for_training(cohort: Cohort) -> Cohort:
    """Return the cohort, with notes on what will be harmonised and what cannot be."""
    harmoniser, flow = _fitted(harmonising_for(cohort), cohort), deepcopy(cohort.flow)
    measures = harmoniser.layout.measures
    kept = " and ".join(dict.fromkeys(term.name for term in harmoniser.layout.terms))
    others = [name for name in cohort.features if name not in measures]
    flow.note(
        f"Site effects are removed from {len(measures):,} of {cohort.features.shape[1]:,} features"
        + (f", keeping the effects of {kept}." if kept else ".")
        + (f" These are left as they are: {listing(others, 12)}." if others else "")
    )
    if absent := [role for role in _KEPT if role not in cohort.context]:
        flow.note(
            f"No column gives {' or '.join(absent)}, so where sites differ in that, harmonising "
            "removes its effect too.",
            grave=True,
        )
    ways = harmoniser.treatment(cohort.context)
    if share := float(np.mean(ways != BY_SITE)):
        why = "have no site, or one with fewer than five people"
        flow.note(_not_by_site(ways, why, harmoniser), grave=share > _GRAVE_SHARE)
    return replace(cohort, flow=flow)


def note_new_rows(harmoniser: Harmoniser | None, cohort: Cohort) -> None:
    """Record in a cohort that meets a finished model how its rows are harmonised."""
    if harmoniser is None:
        return
    context = harmoniser.context_of(cohort)
    ways = harmoniser.treatment(context)
    if known := int(np.sum(ways == BY_SITE)):
        cohort.flow.note(
            f"{known:,} of {len(ways):,} rows name a site of the training data, and were adjusted "
            "by the effects estimated there. Different sites need different names."
        )
    if known < len(ways):
        why = "have no site, or one that the model could not learn"
        cohort.flow.note(
            f"{_not_by_site(ways, why, harmoniser)} Their site's effect remains in their "
            "predictions.",
            grave=True,
        )
    absent = dict.fromkeys(
        term.name for term in harmoniser.layout.terms if term.name not in context
    )
    if known and absent:
        cohort.flow.note(f"No column gives {' or '.join(absent)}, so harmonising took the average.")


def _not_by_site(ways: pd.Series, why: str, harmoniser: Harmoniser) -> str:
    counts = ways.value_counts()
    fates = {
        BY_SCANNER: "adjusted only for field strength and FreeSurfer version",
        UNADJUSTED: "not harmonised",
    }
    found = {fate: counts[way] for way, fate in fates.items() if way in counts}
    what = " and ".join(f"{n:,} {fate}" if len(found) > 1 else fate for fate, n in found.items())
    detail = " at their field strength and FreeSurfer version" if harmoniser.layout.details else ""
    return f"{sum(found.values()):,} of {len(ways):,} rows {why}{detail}. They are {what}."
