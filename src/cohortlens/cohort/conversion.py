"""The first paper's label: who, of those at one stage, moved on to a later one and stayed there."""

import numpy as np
import pandas as pd

from cohortlens.cohort.model import Flow
from cohortlens.cohort.visit_codes import BASELINE
from cohortlens.errors import CohortError
from cohortlens.stats.survival import Censoring


def class_names(start: str) -> tuple[str, str]:
    return ("sMCI", "pMCI") if start.upper() == "MCI" else ("stable", "converted")


def baseline_rows(rows: pd.DataFrame) -> pd.Series:
    """Mark each subject's baseline: the cohort's own, or else their first diagnosed visit."""
    if "visit" in rows:
        return rows["visit"] == BASELINE
    diagnosed = rows["label"].notna() if "label" in rows else pd.Series(True, rows.index)
    in_order = (
        rows[diagnosed].sort_values("months", kind="stable")
        if "months" in rows
        else rows[diagnosed]
    )
    return pd.Series(rows.index.isin(in_order.drop_duplicates("subject").index), rows.index)


def only_baselines(rows: pd.DataFrame, flow: Flow) -> pd.DataFrame:
    """Keep one row of each subject, and exclude those who have no baseline."""
    rows = rows.assign(is_baseline=baseline_rows(rows)).sort_values("is_baseline", kind="stable")
    rows = rows.drop_duplicates("subject", keep="last").sort_index()
    return flow.keep(rows, rows["is_baseline"], "No baseline visit")


def conversions(
    rows: pd.DataFrame,
    stages: list[str],
    start: str,
    end: str,
    deaths: pd.Series,
    flow: Flow,
    keep_reverters: bool,
) -> pd.DataFrame:
    """Return the eligible subjects' baseline rows, with `converted` and three times in months.

    `event_months` runs to the conversion, or to the last diagnosis of someone who did not convert.
    `follow_up` runs to the last diagnosis. For those who `died` unconverted, both run to the death.
    `last_free` runs to the last diagnosis short of conversion. `deaths` is from `deaths_of`.
    """
    first, last = stages.index(start), stages.index(end)
    if last <= first:
        raise CohortError(
            f"--to {end!r} must come after --from {start!r} in the order of the classes: "
            f"{', '.join(stages)}."
        )
    person, names = pd.factorize(rows["subject"])
    stage = pd.Index(stages).get_indexer(pd.Index(rows["label"]))
    months = rows["months"].to_numpy()
    is_baseline = baseline_rows(rows).to_numpy() & (stage >= 0)
    baseline = np.unique(person, return_index=True)[1]  # any row stands for those who have none
    baseline[person[is_baseline]] = np.flatnonzero(is_baseline)

    later = pd.DataFrame(
        {"person": person, "stage": stage, "elapsed": months - months[baseline][person]}
    )
    everyone = range(len(names))
    death = deaths.reindex(names).to_numpy(float) - months[baseline]
    later = later[(stage >= 0) & (later["elapsed"] > 0)].sort_values("elapsed")
    worst_so_far = later.groupby("person")["stage"].cummax().clip(lower=first)
    conversion = (
        later[later["stage"] >= last]
        .groupby("person")["elapsed"]
        .min()
        .reindex(everyone)
        .to_numpy()
    )
    follow_up = later.groupby("person")["elapsed"].max().reindex(everyone).to_numpy()
    free = later[~(later["elapsed"] >= conversion[later["person"]])]
    last_free = free.groupby("person")["elapsed"].max().reindex(everyone, fill_value=0).to_numpy()
    died = (death > 0) & np.isnan(conversion)
    follow_up = np.where(died, death, follow_up)
    rows = rows.iloc[baseline].assign(
        died=died,
        stage=np.where(is_baseline[baseline], stage[baseline], -1),
        reverted=np.isin(everyone, later["person"][later["stage"] < worst_so_far]),
        converted=np.isfinite(conversion),
        event_months=np.fmin(conversion, follow_up),
        follow_up=follow_up,
        last_free=last_free,
    )
    flow.count_subjects_only()
    rows = flow.keep(rows, rows["stage"] >= 0, "No baseline diagnosis")
    rows = flow.keep(rows, rows["stage"] == first, f"Not {start} at baseline", always=True)
    rows = flow.keep(rows, rows["follow_up"].notna(), "No follow-up diagnosis", always=True)
    if keep_reverters:
        return rows
    return flow.keep(rows, ~rows["reverted"], "Diagnosis reverted", always=True)


def at_horizon(
    rows: pd.DataFrame, horizon: float | None, flow: Flow
) -> tuple[pd.DataFrame, Censoring | None]:
    if horizon is None:
        return rows, None
    months = rows["event_months"].round(6)
    known = rows["converted"] | rows["died"] | (months >= horizon)
    if not (months >= horizon).any():
        raise CohortError(
            f"No one was followed for {horizon:g} months without converting; the longest is "
            f"{months.max():.0f}. Shorten --horizon."
        )
    rows = flow.keep(
        rows,
        known,
        f"Left before {horizon:g} months (the others are weighted to stand in)",
        always=True,
    )
    in_time = months[known] <= horizon
    rows = rows.assign(converted=rows["converted"] & in_time, died=rows["died"] & in_time)
    return rows, Censoring(
        horizon, months[known].to_numpy(), rows["converted"].to_numpy(), months[~known].to_numpy()
    )
