"""Shapley, Banzhaf and Beta Shapley values by sample reuse: every fit informs every subject.

A semivalue weighs a player's mean contribution to coalitions of size j by w[j]. For any curve m
from V(none) to V(all), and the residual r = V(S) - m(|S|),

    value_i = sum_j w[j] * (m(j + 1) - m(j))
              + sum_k E[ r * (w[k - 1] / p  if i in S else  -w[k] / (1 - p)) | |S| = k ]

with k from 1 to n - 1 and p = k / n. So we draw a size k with chance q(k), then S uniformly, and
average the term divided by q(k). Each round takes m and q from the rounds before it, which keeps
the estimate unbiased while m absorbs the learning curve and q favours cheap, noisy sizes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaln, gammaln, softmax

from cohortlens.arrays import Floats, Ints
from cohortlens.execution import Block, Executor, Result, block_sizes
from cohortlens.kernels.coalitions import draw_subsets, sum_by_member
from cohortlens.learners.base import Subsets
from cohortlens.seeds import Seed
from cohortlens.valuation.estimate import (
    Estimate,
    expected_total,
    fit_cap,
    require_budget,
    round_sizes,
)
from cohortlens.valuation.game import Game, Problem

SizeWeights = Callable[[int], Floats]

_FIRST_ROUND = 32
_LEAST_FOR_PRECISION = 1000  # fewer draws give unreliable standard errors
_N_BINS = 28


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


@dataclass(frozen=True, eq=False)
class _Plan:
    """One round's sampling. Arrays are indexed by coalition size, from 0 to n."""

    curve: Floats
    cumulative_chance: Floats
    inside: Floats  # what multiplies the residual for members
    outside: Floats  # and for the others
    bin_of: Ints
    offset: float  # the curve's own contribution to every value


def _sample_block(game: Game, seed: Seed, count: int, plan: _Plan) -> Result:
    states = seed.states(1 + 2 * count)
    sizes = np.searchsorted(
        plan.cumulative_chance, (states[1::2] >> np.uint64(11)) / 2.0**53, "right"
    )
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    members = draw_subsets(game.n_players, offsets, states[:1])
    scores = game(Subsets(members, offsets), states[2::2])

    residuals = scores - plan.curve[sizes]
    inside = plan.offset + residuals * plan.inside[sizes]
    outside = plan.offset + residuals * plan.outside[sizes]
    # Credit everyone as an outsider, then correct the members: the work follows the size.
    corrections = np.column_stack([inside - outside, inside**2 - outside**2])
    sums = sum_by_member(members, offsets, corrections, game.n_players)
    moments = (None, sizes, scores, residuals**2)
    return {
        "sums": sums + np.array([outside.sum(), outside @ outside]),
        "bins": np.array(
            [np.bincount(plan.bin_of[sizes], terms, _N_BINS) for terms in moments], float
        ),
    }


class _Sampler:
    """One game's running sums, whose size does not grow with the budget."""

    def __init__(self, game: Game, weights: Floats, scores_of_all: Floats) -> None:
        n = game.n_players
        self.game, self.count = game, 0
        self._weights, self._sizes = weights, np.arange(1, n)
        self._full_score = scores_of_all.mean()
        self._full_variance = scores_of_all.var() / max(1, scores_of_all.size - 1)
        self._sums, self._bins = np.zeros((n, 2)), np.zeros((4, _N_BINS))
        # Bins are narrow near both ends, where the score's spread changes fastest.
        position = np.log((np.arange(n + 1) + 0.5) / np.sqrt(n + 1 - np.arange(n + 1)))
        self._bin_of = ((position - position[0]) / np.ptp(position) * (_N_BINS - 1)).astype(
            np.int64
        )
        self._seconds = game.seconds(self._sizes)

    def blocks(self, seed: Seed, count: int, allowed: int) -> Iterator[tuple[Block, int]]:
        """Plan a round of `count` draws, and yield its blocks up to `allowed` draws."""
        plan, seconds_each = self.plan()
        for index, size in enumerate(block_sizes(count, seconds_each, self.game.most_per_block)):
            if (size := min(size, allowed)) > 0:
                yield Block(_sample_block, self.game, seed / index / size, (size, plan)), size
            allowed -= size

    def plan(self) -> tuple[_Plan, float]:
        """Return the next round's plan, and the mean time of one of its fits."""
        curve, spread = self._learning_curve()
        share = self._sizes / self.game.n_players
        inside, outside = self._weights[:-1] / share, -self._weights[1:] / (1 - share)
        leverage = np.sqrt(share * inside**2 + (1 - share) * outside**2)
        chance = spread * leverage / np.sqrt(self._seconds)
        chance /= chance.sum()
        cumulative = np.cumsum(np.pad(chance, 1))
        divisor = np.maximum(chance, 1e-300)
        plan = _Plan(
            curve=curve,
            cumulative_chance=cumulative / cumulative[-1],
            inside=np.pad(inside / divisor, 1),
            outside=np.pad(outside / divisor, 1),
            bin_of=self._bin_of,
            offset=float(self._weights @ np.diff(curve)),
        )
        return plan, float(chance @ self._seconds)

    def _learning_curve(self) -> tuple[Floats, Floats]:
        """Smooth the scores so far into their mean for sizes 0 to n, and spread for 1 to n - 1."""
        n, empty, log_sizes = self.game.n_players, self.game.empty_score, np.log(self._sizes)
        guess = empty + (self._full_score - empty) * log_sizes / np.log(n)
        spread = self._sizes**-0.25
        if self.count:
            count, sizes, scores, squares = self._bins[:, self._bins[0] > 0]
            at = np.log(sizes / count)
            # A few made-up draws per bin keep a lucky bin from being starved or trusted.
            means = (scores + np.interp(at, log_sizes, guess)) / (count + 1)
            shape = np.exp(-at / 2)
            level = max(squares.sum() / (count @ shape), 1e-12)
            variances = (squares + 6 * level * shape) / (count + 6)
            guess = np.interp(log_sizes, at, means)
            spread = np.sqrt(np.interp(log_sizes, at, variances))
        return np.concatenate([[empty], guess, [self._full_score]]), spread

    def add(self, result: Result, count: int) -> None:
        self._sums += result["sums"]
        self._bins += result["bins"]
        self.count += count

    @property
    def values(self) -> Floats:
        return self._sums[:, 0] / self.count

    @property
    def variance(self) -> Floats:
        spread = np.maximum(self._sums[:, 1] / self.count - self.values**2, 0)
        return np.asarray(spread / (self.count - 1) + self._weights[-1] ** 2 * self._full_variance)


def semivalues(
    weights: SizeWeights, problem: Problem, budget: int | None, executor: Executor
) -> Estimate:
    """Sample until the budget is spent or, without one, until the values are precise."""
    games, seed, holds_gil = problem.games, problem.seed, problem.learner.holds_gil
    n_full = problem.fits_of_all
    require_budget(budget, len(games) * (n_full + 2), "sampling")
    samplers = [
        _Sampler(game, weights(game.n_players), scores)
        for game, scores in zip(games, problem.scores_of_all(executor), strict=True)
    ]
    used = n_full * len(games)
    limit = budget or fit_cap(samplers[0].plan()[1])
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
