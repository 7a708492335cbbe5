"""The subjects that a regression needs, by the criteria of Riley et al. (2019, parts I and II).

Each function returns the number that each criterion asks for: `shrinkage` of the slopes by at most
a tenth, `optimism` of at most 0.05 in R², and the `precision` of the overall risk or the variance.
"""

from bisect import bisect_left
from collections.abc import Callable
from math import ceil, exp, expm1, log, log1p

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import xlogy

from cohortlens.arrays import Array, Floats
from cohortlens.stats.events import EVENT
from cohortlens.stats.incidence import LifeTable
from cohortlens.stats.intervals import Z_95
from cohortlens.stats.performance import ScoredRows
from cohortlens.stats.thresholds import Risk

SHRINKAGE, OPTIMISM, MARGIN = 0.9, 0.05, 0.05
ASSUMED_R2 = 0.15  # of the most that is possible; Riley et al. (2020) advise it if none is known
CRITERIA = ("shrinkage", "optimism", "precision")
_FOR_THE_VARIANCE = 234  # subjects beyond the parameters, for its estimate to be within a tenth
_LEAST_R2 = 0.001

Needs = tuple[int, int, int]


def _for_shrinkage(factor: float, r2: float, n_parameters: int) -> int:
    return ceil(n_parameters / ((factor - 1) * log1p(-r2 / factor)))


def _by_likelihood(r2: float, most_r2: float, n_parameters: int) -> tuple[int, int]:
    """`r2` is Cox and Snell's, which cannot exceed `most_r2`."""
    r2 = min(r2, 0.99 * SHRINKAGE)
    factors = SHRINKAGE, r2 / (r2 + OPTIMISM * most_r2)
    first, second = (_for_shrinkage(factor, r2, n_parameters) for factor in factors)
    return first, second


def _most_binary_r2(share: float) -> float:
    return -expm1(2 * float(xlogy(share, share) + xlogy(1 - share, 1 - share)))


def _most_time_r2(share: float) -> float:
    return -expm1(2 * share * (log(share) - 1))


def binary_needs(r2: float, n_parameters: int, share: float) -> Needs:
    precision = ceil((Z_95 / MARGIN) ** 2 * share * (1 - share))
    return *_by_likelihood(r2, _most_binary_r2(share), n_parameters), precision


def time_needs(r2: float, n_parameters: int, rate: float, follow_up: float, time: float) -> Needs:
    """`rate` is of events per unit of time, `follow_up` the mean, and `time` the horizon."""
    risk = -expm1(-rate * time)
    limits = (each for each in (risk - MARGIN, risk + MARGIN) if 0 < each < 1)
    room = min(abs(-log1p(-limit) / time - rate) for limit in limits)
    precision = ceil(rate / follow_up * (Z_95 / room) ** 2)
    return *_by_likelihood(r2, _most_time_r2(rate * follow_up), n_parameters), precision


def number_needs(r2: float, n_parameters: int) -> Needs:
    """Their fourth criterion, a precise mean, depends on where the scale's zero lies."""
    p, r2 = n_parameters, min(r2, 0.999)

    def is_enough(n: int) -> bool:
        apparent = (r2 * (n - p - 1) + p) / (n - 1)
        return 1 + (p - 2) / (n * log1p(-apparent)) >= SHRINKAGE

    shrinkage = p + 2 + bisect_left(range(p + 2, 10**12), True, key=is_enough)
    return shrinkage, ceil(round(1 + p * (1 - r2) / OPTIMISM, 9)), _FOR_THE_VARIANCE + p


def _table(
    needs: Callable[[float], Needs], held_out: float, most_r2: float, **about: object
) -> pd.DataFrame:
    """Return a row for the held-out R², without needs unless it is positive, and the assumed."""
    rows = []
    for basis, r2 in (("held_out", held_out), ("assumed", ASSUMED_R2 * most_r2)):
        numbers = needs(r2) if r2 >= _LEAST_R2 else (np.nan,) * len(CRITERIA)
        row = {**about, "basis": basis, "r2": r2, "share_of_most_r2": r2 / most_r2}
        rows.append(row | dict(zip(CRITERIA, numbers, strict=True)) | {"needed": max(numbers)})
    return pd.DataFrame(rows).astype(dict.fromkeys((*CRITERIA, "needed", "events"), float))


def for_a_class(risk: Risk, rows: ScoredRows, n_parameters: int) -> pd.DataFrame:
    """The `events` are the people on the rarer side."""
    share = float(np.average(risk.cases, weights=rows.weights))
    own = np.where(risk.cases, risk.predicted, 1 - risk.predicted).clip(1e-6)
    most_r2 = _most_binary_r2(share)
    r2 = 1 - (1 - most_r2) * exp(-2 * np.average(np.log(own), weights=rows.weights))
    events = min(np.unique(rows.subjects[side]).size for side in (risk.cases, ~risk.cases))
    return _table(
        lambda r2: binary_needs(r2, n_parameters, share), r2, most_r2, events=events
    ).assign(**{"class": risk.name})


def cox_snell_r2(scores: Floats, labels: Array, weights: Floats) -> float:
    """Return that of a Cox model whose one feature is the scores, with a slope of zero or more."""
    happened = weights * (labels["status"] == EVENT)
    scores = (scores - scores.mean()) / max(float(scores.std()), 1e-12)

    def loss(slope: float) -> float:
        table = LifeTable(labels, weights * np.exp(slope * scores))
        return float(happened @ (np.log(table.at_risk[table.place_of_row]) - slope * scores))

    least = min(minimize_scalar(loss, bounds=(0, 5)).fun, loss(0))
    return -expm1(2 * (least - loss(0)) / weights.sum())


def for_a_time(risks: Floats, horizon: float, rows: ScoredRows, n_parameters: int) -> pd.DataFrame:
    """Events and time at risk count over the whole of follow-up, as they do in fitting."""
    labels, happened = rows.labels, rows.labels["status"] == EVENT
    follow_up, share = float(labels["time"].mean()), float(happened.mean())
    log_hazards = np.log(-np.log1p(-risks.clip(1e-6, 1 - 1e-6)))
    return _table(
        lambda r2: time_needs(r2, n_parameters, share / follow_up, follow_up, horizon),
        cox_snell_r2(log_hazards, labels, rows.weights),
        _most_time_r2(share),
        events=happened.sum(),
    )


def for_a_number(r2: float, n_parameters: int) -> pd.DataFrame:
    return _table(lambda r2: number_needs(r2, n_parameters), r2, 1.0, events=np.nan)
