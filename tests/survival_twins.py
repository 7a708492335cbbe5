"""Made-up times to an event, and slow, obvious versions of the estimates from them."""

import numpy as np

from cohortlens.learners.base import Sample
from cohortlens.stats.events import CENSORED, COMPETING, EVENT, event_times

TIMES = np.array([0.25, 0.5, 1.0, 1.5])


def tied_labels(rng, n=40, n_statuses=3):
    """Few distinct times, so that events, deaths and censoring all tie."""
    return event_times(rng.integers(1, 9, n), rng.integers(n_statuses, size=n))


def rates(X):
    """The hazards of the event and of death, which share the first feature."""
    return 0.4 * np.exp(0.8 * X[:, 0] + 0.5 * X[:, 1]), 0.5 * np.exp(0.6 * X[:, 0] + 0.6 * X[:, 2])


def true_risk(X, time):
    event, death = rates(X)
    return event / (event + death) * -np.expm1(-(event + death) * time)


def simulated(n, seed=0, censoring=0.5, n_features=4):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, n_features))
    ends = rng.exponential(size=(3, n)) / [np.full(n, censoring), *rates(X)]
    return X, event_times(ends.min(axis=0), ends.argmin(axis=0))


def sample_of(X, labels, weights=None, groups=None, times=TIMES):
    weights = np.ones(len(X)) if weights is None else weights
    return Sample(X, labels, weights, 1 + len(times), groups, times)


def followed_to(labels, weights, time):
    """The chance of not being censored before `time`."""
    chance = 1.0
    for moment in np.unique(labels["time"][labels["time"] < time]):
        leaving = weights[(labels["time"] == moment) & (labels["status"] == CENSORED)].sum()
        chance *= 1 - leaving / (leaving + weights[labels["time"] > moment].sum())
    return chance


def known_weights(labels, weights, horizon):
    return np.array(
        [
            0.0
            if status == CENSORED and time < horizon
            else weight / followed_to(labels, weights, min(time, horizon))
            for (time, status), weight in zip(labels, weights, strict=True)
        ]
    )


def risk_by(labels, weights, time, cause=EVENT):
    free, risk = 1.0, 0.0
    for moment in np.unique(labels["time"][labels["time"] <= time]):
        now, at_risk = labels["time"] == moment, weights[labels["time"] >= moment].sum()
        risk += free * weights[now & (labels["status"] == cause)].sum() / at_risk
        free *= 1 - weights[now & (labels["status"] != CENSORED)].sum() / at_risk
    return risk


def concordance(scores, labels, weights, until):
    followed = [followed_to(labels, weights, time) for time in labels["time"]]
    won = total = 0.0
    for case, (time, status) in enumerate(labels):
        if status != EVENT or time > until:
            continue
        for other, (other_time, other_status) in enumerate(labels):
            if other_time > time or (other_time == time and other_status == CENSORED):
                chance = followed[case] ** 2
            elif other_status == COMPETING:
                chance = followed[case] * followed[other]
            else:
                continue
            pair = weights[case] * weights[other] / chance
            won += pair * (np.sign(scores[case] - scores[other]) + 1) / 2
            total += pair
    return won / total
