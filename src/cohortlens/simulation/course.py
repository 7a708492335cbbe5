"""Subjects and their visits, on a hidden scale of severity: MCI begins at 0 and dementia at 1."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortlens.cohort.source import DAYS_PER_MONTH, DIAGNOSES

WRONG_LABEL_SHARE = 0.08
UNNOTICED_FAILURE_SHARE = 0.015
ELIGIBLE = ("sMCI", "pMCI")


@dataclass(frozen=True)
class Design:
    """A study's schedule, and how many of its subjects meet each fate."""

    name: str
    fates: dict[str, int]
    schedule: tuple[int, ...]
    n_sites: int
    mean_age: float


# The counts of the first paper's flow charts.
ADNI = Design(
    "ADNI",
    {
        "CN": 820,
        "Dementia": 399,
        "no follow-up": 124,
        "reverted": 101,
        "no scan": 78,
        "failed scan": 9,
        "sMCI": 400,
        "pMCI": 319,
    },
    (0, 6, 12, 18, *range(24, 157, 12)),
    57,
    73.0,
)
AIBL = Design(
    "AIBL",
    {
        "CN": 609,
        "Dementia": 105,
        "no follow-up": 97,
        "reverted": 7,
        "no scan": 12,
        "sMCI": 16,
        "pMCI": 12,
    },
    (0, 18, 36, 54, 72),
    2,
    75.5,
)
_E4_SHARES = {
    "CN": (0.68, 0.28, 0.04),
    "sMCI": (0.57, 0.34, 0.09),
    "pMCI": (0.34, 0.50, 0.16),
    "Dementia": (0.33, 0.47, 0.20),
}


def _fates(design: Design, n_subjects: int, generator: np.random.Generator) -> np.ndarray:
    counts = np.array(list(design.fates.values()))
    edges = np.round(np.cumsum(counts) * n_subjects / counts.sum()).astype(int)
    return generator.permutation(np.repeat(list(design.fates), np.diff(edges, prepend=0)))


def draw_subjects(design: Design, n_subjects: int, generator: np.random.Generator) -> pd.DataFrame:
    """Return one row per subject. `recorded` is the course on file and `course` the true one."""
    n, schedule = n_subjects, np.array(design.schedule)
    fate = _fates(design, n, generator)
    recorded = np.where(
        np.isin(fate, ("CN", "Dementia", *ELIGIBLE)), fate, generator.choice(ELIGIBLE, n)
    )
    recorded = np.where(fate == "reverted", "sMCI", recorded)
    wrong = np.isin(fate, ELIGIBLE) & (generator.random(n) < WRONG_LABEL_SHARE)
    course = np.where(wrong, np.where(recorded == "sMCI", "pMCI", "sMCI"), recorded)

    def visit_near(months: np.ndarray) -> np.ndarray:
        return schedule[np.abs(schedule[1:] - months[:, None]).argmin(axis=1) + 1]

    turning = visit_near(generator.gamma(1.7, 18, n))
    stay = visit_near(
        generator.gamma(
            2.1, np.where(recorded == "Dementia", 8, np.where(recorded == "CN", 23, 22.5))
        )
    )
    last = np.where(
        recorded == "pMCI",
        np.maximum(turning, visit_near(turning + generator.gamma(1.5, 16, n))),
        stay,
    )
    last = np.where(fate == "no follow-up", 0, last)
    turning = np.where(
        recorded == "pMCI", turning, np.minimum(turning, np.maximum(last, schedule[1]))
    )

    start = np.select(
        [course == "CN", course == "Dementia", course == "pMCI"],
        [
            -generator.gamma(5, 0.11, n),
            1 + generator.gamma(3, 0.13, n),
            0.02 + 0.96 * generator.beta(2 + 60 / turning, 2.4),
        ],
        0.02 + 0.9 * generator.beta(2, 3.2, n),
    )
    slope = np.select(
        [course == "CN", course == "Dementia", course == "pMCI"],
        [
            generator.gamma(0.55, 0.008, n),
            generator.gamma(4, 0.005, n),
            (1 - start) / (turning - 2),
        ],
        (1 - start) * generator.beta(1.2, 3, n) / np.maximum(last, 24),
    )
    e4 = np.array([generator.choice(3, p=_E4_SHARES[kind]) for kind in course])
    site = generator.integers(design.n_sites, size=n)
    return pd.DataFrame(
        {
            "fate": fate,
            "recorded": recorded,
            "course": course,
            "wrong_label": wrong,
            "start": start,
            "slope": slope,
            "turning": turning,
            "last": last,
            "age": (generator.normal(design.mean_age + 1.2 * start, 7.2)).clip(55, 91),
            "female": generator.random(n) < np.where(course == "CN", 0.58, 0.42),
            "education": generator.normal(16, 2.7, n).round().clip(6, 20),
            "APOE4": e4,
            "site": site + 2,
            "site_effect": generator.normal(0, 0.025, design.n_sites)[site],
            "unnoticed_failure": np.isin(fate, ELIGIBLE)
            & (generator.random(n) < UNNOTICED_FAILURE_SHARE),
        }
    )


def draw_endings(visits: pd.DataFrame, generator: np.random.Generator) -> pd.DataFrame:
    """Return each subject's last visit, with `death_day` and `onset_month`, both from baseline.

    Everyone dies at some time after that visit, the old and the ill sooner. The onset is when the
    severity reaches dementia, whatever is on file. It is missing for those who die first.
    """
    last = visits.drop_duplicates("person", keep="last").set_index("person")
    age = last["age"] + last["month"] / 12
    deaths_per_year = 0.04 * np.exp(0.09 * (age - 75) + 0.5 * last["severity"])
    death_day = last["days"] + np.ceil(generator.exponential(365.25 / deaths_per_year))
    onset = (1 - last["start"]) / last["slope"]
    return last.assign(
        death_day=death_day,
        onset_month=onset.where((onset > 0) & (onset < death_day / DAYS_PER_MONTH)),
    )


def draw_visits(
    subjects: pd.DataFrame, design: Design, generator: np.random.Generator
) -> pd.DataFrame:
    """Return each subject's visits with their `severity` and recorded `diagnosis`."""
    visits = (
        subjects.rename_axis("person")
        .reset_index()
        .merge(pd.DataFrame({"month": design.schedule}), how="cross")
    )
    needed = (
        (visits["month"] == 0)
        | (visits["month"] == visits["last"])
        | (visits["month"] == visits["turning"])
    )
    attended = (visits["month"] <= visits["last"]) & (
        needed | (generator.random(len(visits)) > 0.06)
    )
    visits = visits[attended].reset_index(drop=True)
    needed = needed[attended].to_numpy()
    month = visits["month"].to_numpy()
    visits["days"] = np.where(
        month == 0,
        0,
        np.round(month * DAYS_PER_MONTH + generator.normal(4, 14, len(visits)).clip(-40, 40)),
    )
    visits["severity"] = (visits["start"] + visits["slope"] * month).clip(upper=2.6)

    stage = np.digitize(visits["severity"], (0, 1))
    turned = month >= visits["turning"]
    stage = np.where(
        visits["recorded"] == "sMCI", 1, np.where(visits["recorded"] == "pMCI", 1 + turned, stage)
    )
    stage = np.where((visits["fate"] == "reverted") & (month == visits["turning"]), 0, stage)
    blank = ~needed & (generator.random(len(visits)) < 0.26)
    visits["diagnosis"] = pd.Series(np.array(DIAGNOSES)[stage]).mask(blank)
    return visits
