"""Give the rows their labels: a class, a conversion, a number or a slope."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cohortlens.cohort.conversion import at_horizon, baseline_rows, class_names, conversions
from cohortlens.cohort.labels import (
    Labels,
    find_class,
    label_column,
    ordered_classes,
    read_labels,
    stages_of,
)
from cohortlens.cohort.model import Purpose
from cohortlens.cohort.restriction import restrict
from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError, listing
from cohortlens.outcomes import Classes, Outcome, outcome_kind
from cohortlens.settings import Definition
from cohortlens.stats.slopes import Slopes
from cohortlens.stats.weighting import Weighting
from cohortlens.tables.table import bare, fold


class Labelled(NamedTuple):
    """The rows to analyse.

    Attributes:
        rows: With `label`, as users see it. Baselines that stand for a whole course have no `time`.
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


def _classes(
    source: Source, settings: Definition, purpose: Purpose, with_scans: WithScans
) -> Labelled:
    flow = source.flow
    labels = read_labels(source, settings, all_occur=not source.readings.trained)
    rows = restrict(source.visits.assign(label=labels.values), source, settings)
    labels = labels._replace(values=labels.values.loc[rows.index])
    if (
        settings.from_
        or settings.to
        or (source.converts_by_default and purpose == "select" and not settings.label)
    ):
        return _conversion(rows, labels, source, settings, purpose, with_scans)
    if settings.one_horizon() and purpose == "select":
        raise CohortError(
            "--horizon needs a conversion label: a cohort's download, or --time with --from and "
            "--to."
        )
    classes, ordered = ordered_classes(labels, settings, source, purpose)
    rows = flow.keep(rows, rows["label"].notna(), "No diagnosis" if source.name else "No label")
    rows = flow.keep(rows, rows["label"].isin(classes), "Not one of the chosen classes")
    facts = {"classes_ordered": ordered}
    return Labelled(with_scans(rows, "scan"), Classes(tuple(classes)), None, facts)


def _require_visits(rows: pd.DataFrame, source: Source, settings: Definition, what: str) -> None:
    if "months" not in rows or not (source.name or settings.id):
        raise CohortError(f"{what} needs visits in order: name their columns with --id and --time.")


def _require_time_unit(source: Source, settings: Definition, why: str) -> None:
    if not source.time_in_months:
        raise CohortError(
            f"{why}, but the unit of column {settings.time!r} is not known. Give it with "
            "--time-unit."
        )


def _conversion(
    rows: pd.DataFrame,
    labels: Labels,
    source: Source,
    settings: Definition,
    purpose: Purpose,
    with_scans: WithScans,
) -> Labelled:
    if purpose == "markers":
        raise CohortError(
            "--from and --to give one label per subject, but markers classifies each visit. "
            "Leave them out."
        )
    _require_visits(rows, source, settings, "A conversion label")
    if settings.one_horizon():
        _require_time_unit(source, settings, "--horizon is in months")
    if not source.converts_by_default and not (settings.from_ and settings.to):
        raise CohortError("A conversion label needs both --from and --to.")
    stages = stages_of(labels, settings)
    start, end = (
        find_class(name, stages, "the diagnoses", labels.reading)
        for name in (settings.from_ or "MCI", settings.to or "Dementia")
    )
    if settings.one_horizon() and "visit" in rows:  # the scheduled visit counts, early or late
        rows["months"] = rows["months"].mask(
            rows["visit"] == f"m{settings.one_horizon():g}", settings.one_horizon()
        )
    classes = class_names(start)
    positive = settings.positive and find_class(
        settings.positive, list(classes), "a conversion label"
    )
    if positive == classes[0]:
        raise CohortError(f"The positive class of a conversion label is {classes[1]!r}.")
    # A risk at a horizon is for everyone at baseline: `predict` cannot know who will revert.
    rows = conversions(
        rows, stages, start, end, source.flow, keep_reverters=bool(settings.one_horizon())
    )
    rows = with_scans(rows, "baseline scan")
    rows, censoring = at_horizon(rows, settings.one_horizon(), source.flow)
    facts: dict[str, Any] = {"conversion": [start, end]}
    if deaths := int(rows["died"].sum()):
        facts["deaths"] = deaths
    rows = rows.drop(columns=["time", "months"]).assign(
        label=np.array(classes)[rows["converted"].astype(int)]
    )
    return Labelled(rows, Classes(classes), censoring, facts)


def _measured(source: Source, settings: Definition, purpose: Purpose) -> tuple[str, pd.DataFrame]:
    """Return the name of a label that holds numbers, and the rows with it."""
    kind = f"--outcome {settings.outcome}"
    for_classes = {
        "--classes": settings.classes,
        "--positive": settings.positive,
        "--merge": settings.merge,
        "--from": settings.from_,
        "--to": settings.to,
        "--horizon": settings.one_horizon(),
    }
    if given := [flag for flag, value in for_classes.items() if value]:
        raise CohortError(f"{given[0]} is for classes, and not for {kind}. Leave it out.")
    if purpose == "markers":
        raise CohortError(f"markers classifies visits, and cannot take {kind}.")
    if not settings.label:
        raise CohortError(f"{kind} needs the measurement's column. Name it with --label.")
    name = label_column(source, settings)
    source.readings.require([name])
    if (values := source.columns[name]).dtype.kind != "f":
        raise CohortError(
            f"{kind} needs numbers, but column {name!r} holds "
            f"{listing(values.dropna().unique(), 3)}."
        )
    return name, restrict(source.visits.assign(label=values), source, settings)


def _number(
    source: Source, settings: Definition, purpose: Purpose, with_scans: WithScans
) -> Labelled:
    name, rows = _measured(source, settings, purpose)
    rows = with_scans(source.flow.keep(rows, rows["label"].notna(), "No label"), "scan")
    outcome, _ = outcome_kind(settings.outcome).of(rows["label"].to_numpy(), name)
    return Labelled(rows, outcome, None, {"classes_ordered": False})


def _slope(
    source: Source, settings: Definition, purpose: Purpose, with_scans: WithScans
) -> Labelled:
    name, rows = _measured(source, settings, purpose)
    _require_visits(rows, source, settings, "A slope")
    _require_time_unit(source, settings, "A slope is a change per year")
    flow, is_baseline = source.flow, baseline_rows(rows)
    baselines = rows[is_baseline].set_index("subject")["months"]
    elapsed = rows["months"] - rows["subject"].map(baselines)
    # A score that is too high at baseline by chance is followed by a fall. If that score were both
    # a feature and part of the slope, the model would learn to predict its error.
    from_baseline = not _is_feature(name, source, settings)
    visits = rows.assign(years=elapsed / 12)
    visits = visits[rows["label"].notna() & ((elapsed >= 0) if from_baseline else (elapsed > 0))]
    times = visits.groupby("subject")["years"]

    flow.count_subjects_only()
    rows = rows.assign(is_baseline=is_baseline).sort_values("is_baseline", kind="stable")
    rows = rows.drop_duplicates("subject", keep="last").sort_index()
    rows = flow.keep(rows, rows["is_baseline"], "No baseline visit")
    enough = rows["subject"].map(times.nunique()) >= 2
    reason = f"Fewer than two scores{'' if from_baseline else ' after the baseline'}"
    if not (from_baseline or enough.any()):
        raise CohortError(
            f"No subject has two values of {name!r} after the baseline. The baseline value is a "
            "feature, so it cannot be part of the slope, which would then follow its error. To "
            f"count it in the slope instead, pass --drop {name!r}."
        )
    rows = with_scans(flow.keep(rows, enough, reason, always=True), "baseline scan")
    places = pd.Index(rows["subject"]).get_indexer(pd.Index(visits["subject"]))
    years, scores = visits[["years", "label"]].to_numpy()[places >= 0].T
    slopes = Slopes.fit(places[places >= 0], years, scores)
    rows = rows.drop(columns=["time", "months"]).assign(
        label=slopes.slopes, follow_up=12 * rows["subject"].map(times.max())
    )
    outcome, _ = outcome_kind(settings.outcome).of(slopes.slopes, f"{name} change per year")
    facts = {"classes_ordered": False, "slope_from_baseline": from_baseline}
    return Labelled(rows, outcome, slopes, facts)


def _is_feature(name: str, source: Source, settings: Definition) -> bool:
    def lists_it(names: tuple[str, ...]) -> bool:
        return any(bare(source.aliases.get(fold(each), each)) == bare(name) for each in names)

    if settings.features or lists_it(settings.keep):
        return lists_it((*settings.features, *settings.keep))
    return not lists_it(settings.drop)


LABELLERS: dict[str, Labeller] = {"class": _classes, "number": _number, "slope": _slope}
