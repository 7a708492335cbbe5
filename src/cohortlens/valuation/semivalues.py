"""Shapley, Banzhaf and Beta Shapley values: three weightings of one sampler."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import betaln, gammaln, softmax

from cohortlens.arrays import Floats
from cohortlens.execution import Executor
from cohortlens.valuation.estimate import (
    Estimate,
    expected_total,
    fit_cap,
    require_budget,
    round_sizes,
)
from cohortlens.valuation.game import Problem
from cohortlens.valuation.sampler import Sampler

SizeWeights = Callable[[int], Floats]

_FIRST_ROUND = 32
_LEAST_FOR_PRECISION = 1000  # fewer draws give unreliable standard errors


def shapley_weights(n: int) -> Floats:
    return np.full(n, 1 / n)


def _log_binomials(n: int) -> Floats:
    return np.asarray(-gammaln(np.arange(n) + 1) - gammaln(n - np.arange(n)))


def banzhaf_weights(n: int) -> Floats:
    return np.asarray(softmax(_log_binomials(n)))


def beta_weights(n: int) -> Floats:
    """Beta(16, 1), which stresses small coalitions."""
    sizes = np.arange(n)
    return np.asarray(softmax(_log_binomials(n) + betaln(sizes + 1, n - 1 - sizes + 16)))


def semivalues(
    weights: SizeWeights, problem: Problem, budget: int | None, executor: Executor
) -> Estimate:
    """Sample until the budget is spent or, without one, until the values are precise."""
    games, seed, holds_gil = problem.games, problem.seed, problem.learner.holds_gil
    n_full = problem.fits_of_all
    require_budget(budget, len(games) * (n_full + 2), "sampling")
    samplers = [
        Sampler(game, weights(game.n_players), scores)
        for game, scores in zip(games, problem.scores_of_all(executor), strict=True)
    ]
    used = n_full * len(games)
    limit = budget or fit_cap(samplers[0].plan().seconds_each)
    allowances = [(limit - used + index) // len(games) for index in range(len(games))]
    expected = float(limit)

    for number, count in enumerate(round_sizes(_FIRST_ROUND, 4 * games[0].n_players)):
        work = [
            (sampler, block, size)
            for index, (sampler, allowed) in enumerate(zip(samplers, allowances, strict=True))
            for block, size in sampler.blocks(seed / index / number, count, allowed - sampler.count)
        ]
        results = executor.run((block for _, block, _ in work), holds_gil)
        for (sampler, _, size), result in zip(work, results, strict=True):
            sampler.add(result, size)
            used += size
            executor.advance(used / expected)
        estimate = Estimate(
            values=problem.combine([sampler.values for sampler in samplers]),
            variance=problem.combine([sampler.variance for sampler in samplers], power=2),
            evaluations=used,
            stopped_by="budget" if budget else "cap",
        )
        if budget is None and used >= _LEAST_FOR_PRECISION and estimate.precise:
            return replace(estimate, stopped_by="precision")
        if used >= limit:
            break
        expected = budget or expected_total(estimate, limit)
    return estimate
