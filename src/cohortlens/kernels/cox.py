"""Cause-specific proportional hazards: the partial likelihood, ridge fits, and risks from them.

Rows are in order of time, and ties are handled as Efron (1977) does.
"""

from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Bools, Floats
from cohortlens.kernels.jit import inner, inner_any_order, kernel

_MEMORY = 8  # the steps from which L-BFGS learns the curvature
_MOST_STEPS = 200
_MOST_LOG_HAZARD = 50.0


class Cause(NamedTuple):
    """The rows' follow-up for one cause. Any other end counts as censoring."""

    times: Floats  # ascending
    happened: Bools
    ended: Bools  # in either cause
    weights: Floats  # zero for a row that is left out


@inner
def _bounded(score: float) -> float:
    return min(max(score, -_MOST_LOG_HAZARD), _MOST_LOG_HAZARD)


@kernel
def partial_likelihood(scores: Floats, cause: Cause) -> tuple[float, Floats]:
    """Return the negative log partial likelihood of these log hazards, and expected events by row.

    The gradient is `weights * (expected - happened)`.
    """
    n_rows, times, weights = scores.size, cause.times, cause.weights
    expected, baseline = np.empty(n_rows), np.zeros(n_rows)
    spared = np.zeros(n_rows)  # of a time's hazard, by those whose own event is at that time
    loss, at_risk, last = 0.0, 0.0, n_rows
    while last:
        first, n_events, events, leaving = last, 0, 0.0, 0.0
        while first and times[first - 1] == times[last - 1]:
            first -= 1
            score = _bounded(scores[first])
            expected[first] = np.exp(score)
            if cause.happened[first] and weights[first] > 0:
                n_events, events = n_events + 1, events + weights[first]
                leaving += weights[first] * expected[first]
                loss -= weights[first] * score
            else:
                at_risk += weights[first] * expected[first]
        for gone in range(n_events):
            remaining = at_risk + leaving * (1 - gone / n_events)
            loss += events / n_events * np.log(remaining)
            baseline[first] += events / n_events / remaining
            spared[first] += events / n_events / remaining * gone / n_events
        at_risk, last = at_risk + leaving, first
    hazard, first = 0.0, 0
    for row in range(n_rows):
        if times[row] != times[first]:
            first = row
        hazard += baseline[row]
        expected[row] *= hazard - spared[first] * cause.happened[row]
    return loss, expected


@kernel
def baseline_at(grid: Floats, scores: Floats, cause: Cause) -> Floats:
    """Return the cumulative hazard on an ascending `grid`, for a log hazard of zero.

    Tied ends of either cause leave the rows at risk one by one, or the risks would be too low.
    """
    times, weights, hazards = cause.times, cause.weights, np.zeros(grid.size + 1)
    at_risk, last, period = 0.0, scores.size, grid.size
    while last:
        first, n_ends, events, leaving = last, 0, 0.0, 0.0
        while first and times[first - 1] == times[last - 1]:
            first -= 1
            hazard = weights[first] * np.exp(_bounded(scores[first]))
            if cause.ended[first] and hazard > 0:
                n_ends, leaving = n_ends + 1, leaving + hazard
                events += weights[first] * cause.happened[first]
            else:
                at_risk += hazard
        while period and grid[period - 1] >= times[first]:
            period -= 1
        for gone in range(n_ends):
            hazards[period] += events / n_ends / (at_risk + leaving * (1 - gone / n_ends))
        at_risk, last = at_risk + leaving, first
    for period in range(1, grid.size):
        hazards[period] += hazards[period - 1]
    return hazards[:-1]


@inner_any_order
def _dot(one: Floats, other: Floats) -> float:
    total = 0.0
    for place in range(one.size):
        total += one[place] * other[place]
    return total


@inner
def _add(factor: float, values: Floats, total: Floats) -> None:
    for place in range(total.size):
        total[place] += factor * values[place]


@inner
def _descent(moves: Floats, changes: Floats, guess: Floats, shares: Floats, step: Floats) -> None:
    """Multiply `step` by the inverse curvature that past `moves` and gradients' `changes` imply.

    This is L-BFGS's recursion. The newest move is last, and `guess` is the curvature's diagonal.
    """
    for past in range(len(moves) - 1, max(len(moves) - _MEMORY, 0) - 1, -1):
        shares[past] = _dot(moves[past], step) / _dot(moves[past], changes[past])
        _add(-shares[past], changes[past], step)
    for place in range(step.size):
        step[place] /= guess[place]
    for past in range(max(len(moves) - _MEMORY, 0), len(moves)):
        back = _dot(changes[past], step) / _dot(moves[past], changes[past])
        _add(shares[past] - back, moves[past], step)


@kernel
def fit_ridge(columns: Floats, cause: Cause, penalties: Floats, tolerance: float) -> Floats:
    """Return slopes (n_penalties, n_features) for centred `columns` (n_features, n_rows).

    Each minimises the loss plus `penalty * |slopes|**2 / 2`, starting from the one before, until
    the next step promises less than `tolerance`.
    """
    n_features, n_rows = columns.shape
    path, slopes = np.zeros((penalties.size, n_features)), np.zeros(n_features)
    moves, changes = np.empty((_MOST_STEPS, n_features)), np.empty((_MOST_STEPS, n_features))
    gradient, guess, step = np.zeros(n_features), np.empty(n_features), np.empty(n_features)
    scores, terms, shares = np.zeros(n_rows), np.empty(n_rows), np.empty(_MOST_STEPS)
    loss, expected = partial_likelihood(scores, cause)
    for which in range(penalties.size):
        penalty = penalties[which]
        for feature in range(n_features):
            for row in range(n_rows):
                terms[row] = cause.weights[row] * expected[row] * columns[feature, row]
            guess[feature] = _dot(terms, columns[feature]) + penalty
        for n_moves in range(_MOST_STEPS):
            for row in range(n_rows):
                terms[row] = cause.weights[row] * (expected[row] - cause.happened[row])
            for feature in range(n_features):
                slope = _dot(terms, columns[feature]) + penalty * slopes[feature]
                if n_moves:
                    changes[n_moves - 1, feature] = slope - gradient[feature]
                gradient[feature], step[feature] = slope, -slope
            _descent(moves[:n_moves], changes, guess, shares, step)
            promised = -_dot(gradient, step)
            if not promised > tolerance:
                break
            for row in range(n_rows):
                terms[row] = 0
            for feature in range(n_features):
                _add(step[feature], columns[feature], terms)
            before, size = loss + penalty * _dot(slopes, slopes) / 2, 0.0
            for halvings in range(40):
                further = 0.5**halvings - size
                _add(further, step, slopes)
                _add(further, terms, scores)
                size += further
                loss, expected = partial_likelihood(scores, cause)
                if loss + penalty * _dot(slopes, slopes) / 2 <= before + 1e-12 * abs(before):
                    break
            for feature in range(n_features):
                moves[n_moves, feature] = size * step[feature]
        for feature in range(n_features):
            path[which, feature] = slopes[feature]
    return path


@kernel
def incidences(log_hazards: Floats, baselines: Floats) -> Floats:
    """Return (n_rows, 1 + n_times): the event's log hazard, then its cumulative incidences.

    `log_hazards` (2, n_rows) and the cumulative `baselines` (2, n_times) are those of the event and
    of its competitor. Between two times, the two hazards are taken to keep their ratio.
    """
    outputs = np.empty((log_hazards.shape[1], 1 + baselines.shape[1]))
    for row in range(len(outputs)):
        outputs[row, 0] = log_hazards[0, row]
        own = np.exp(_bounded(log_hazards[0, row]))
        rival = np.exp(_bounded(log_hazards[1, row]))
        free, risk, own_before, rival_before = 1.0, 0.0, 0.0, 0.0
        for time in range(baselines.shape[1]):
            event = own * (baselines[0, time] - own_before)
            either = event + rival * (baselines[1, time] - rival_before)
            if either > 0:
                leaving = free * (1 - np.exp(-either))
                free, risk = free - leaving, risk + leaving * event / either
            outputs[row, 1 + time] = min(risk, 1.0)
            own_before, rival_before = baselines[0, time], baselines[1, time]
    return outputs
