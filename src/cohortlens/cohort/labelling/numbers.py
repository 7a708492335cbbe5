"""Label each row with a measurement, or each subject with its change per year."""

import pandas as pd

from cohortlens.cohort.conversion import baseline_rows, only_baselines
from cohortlens.cohort.labelling.base import (
    Labelled,
    WithScans,
    refuse_options,
    require_time_unit,
    require_visits,
)
from cohortlens.cohort.labels import label_column
from cohortlens.cohort.model import Purpose
from cohortlens.cohort.restriction import restrict
from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError, listing
from cohortlens.outcomes import outcome_kind
from cohortlens.settings import Definition
from cohortlens.settings.definition import EVENT_OPTIONS
from cohortlens.stats.slopes import Slopes
from cohortlens.tables.table import bare, fold


def _measured(source: Source, settings: Definition, purpose: Purpose) -> tuple[str, pd.DataFrame]:
    """Return the name of a label that holds numbers, and the rows with it."""
    kind = f"--outcome {settings.outcome}"
    for_classes = ("classes", "positive", "merge", "from_", "to", "horizon", "death_window")
    refuse_options(settings, f"is for classes, and not for {kind}", *for_classes)
    refuse_options(settings, "is for --outcome time", *EVENT_OPTIONS)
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


def label_numbers(
    source: Source, settings: Definition, purpose: Purpose, with_scans: WithScans
) -> Labelled:
    name, rows = _measured(source, settings, purpose)
    rows = with_scans(source.flow.keep(rows, rows["label"].notna(), "No label"), "scan")
    outcome, _ = outcome_kind(settings.outcome).of(rows["label"].to_numpy(), name)
    return Labelled(rows, outcome, None, {"classes_ordered": False})


def label_slopes(
    source: Source, settings: Definition, purpose: Purpose, with_scans: WithScans
) -> Labelled:
    name, rows = _measured(source, settings, purpose)
    require_visits(rows, source, settings, "A slope")
    require_time_unit(source, settings, "A slope is a change per year")
    flow, baselines = source.flow, rows[baseline_rows(rows)].set_index("subject")["months"]
    elapsed = rows["months"] - rows["subject"].map(baselines)
    # A score that is too high at baseline by chance is followed by a fall. If that score were both
    # a feature and part of the slope, the model would learn to predict its error.
    from_baseline = not _is_feature(name, source, settings)
    visits = rows.assign(years=elapsed / 12)
    visits = visits[rows["label"].notna() & ((elapsed >= 0) if from_baseline else (elapsed > 0))]
    times = visits.groupby("subject")["years"]

    flow.count_subjects_only()
    rows = only_baselines(rows, flow)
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
