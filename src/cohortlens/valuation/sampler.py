"""Sample reuse in one game: every random coalition informs every player.

A semivalue weighs a player's mean contribution to coalitions of size j by w[j]. That is

    value_i = w[n - 1] V(all) - w[0] V(none)
              + sum_k E[ V(S) * (w[k - 1] / p  if i in S else  -w[k] / (1 - p)) | |S| = k ]

with k from 1 to n - 1 and p = k / n. So we draw a size k with chance q(k), then S uniformly, and
average the term divided by q(k).

A control variate removes the predictable part of each score:

    V(S) = m(|S|) + g(|S|) * (sum of the members' values so far) + residual

where m is the learning curve and g a slope. The first two terms have semivalues in closed form, so
only the residual is sampled. Each round takes m, g, q and the values so far from the rounds before
it, which keeps the estimate unbiased.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.execution import Block, BlockOutput, block_sizes
from cohortlens.kernels.coalitions import draw_subsets, sum_by_member, sum_by_subset
from cohortlens.learners.base import Subsets
from cohortlens.seeds import Seed
from cohortlens.valuation.game import Game

_N_BINS = 28
# Made-up draws per bin, which keep a lucky bin from being starved or trusted.
_DRAWS_FOR_SPREAD, _DRAWS_FOR_SLOPE = 6, 20


@dataclass(frozen=True, eq=False)
class _Plan:
    """One round's sampling. Arrays are indexed by coalition size, from 0 to n, or by player."""

    curve: Floats
    slope: Floats
    merits: Floats  # per player; they sum to zero
    known: Floats  # per player: their value in the guessed game
    cumulative_chance: Floats
    inside: Floats  # what multiplies the residual for members
    outside: Floats  # and for the others
    bin_of: Ints
    seconds_each: float


def _merit_spread(sizes: Ints, n: int) -> Floats:
    """Return the spread of a coalition's summed merits, if the players' own is one."""
    return np.sqrt(sizes * (n - sizes) / (n - 1))


def _sample_block(game: Game, seed: Seed, count: int, plan: _Plan) -> BlockOutput:
    states, n = seed.states(1 + 2 * count), game.n_players
    uniform = (states[1::2] >> np.uint64(11)) / 2.0**53
    sizes = np.searchsorted(plan.cumulative_chance, uniform, "right")
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    members = draw_subsets(n, offsets, states[:1])
    scores = game(Subsets(members, offsets), states[2::2])
    merit = sum_by_subset(members, offsets, plan.merits)
    off_curve = scores - plan.curve[sizes]
    residuals = off_curve - plan.slope[sizes] * merit
    inside, outside = residuals * plan.inside[sizes], residuals * plan.outside[sizes]
    # Credit everyone as an outsider, then correct the members: the work follows the size.
    corrections = np.column_stack([inside - outside, inside**2 - outside**2])
    total, squares = sum_by_member(members, offsets, corrections, n).T
    total, squares = total + outside.sum(), squares + outside @ outside
    merit /= _merit_spread(sizes, n)
    moments = (None, sizes, scores, residuals**2, off_curve * merit, merit**2)
    return {
        "total": total + count * plan.known,
        "squares": squares + plan.known * (2 * total + count * plan.known),
        "bins": np.array([np.bincount(plan.bin_of[sizes], terms, _N_BINS) for terms in moments]),
    }


class Sampler:
    """One game's running sums, whose size does not grow with the budget."""

    def __init__(self, game: Game, weights: Floats, scores_of_all: Floats) -> None:
        n = game.n_players
        self.game, self.count = game, 0
        self._weights, self._sizes = weights, np.arange(1, n)
        self._full_score = scores_of_all.mean()
        self._full_variance = scores_of_all.var() / max(1, scores_of_all.size - 1)
        self._total, self._squares, self._bins = np.zeros(n), np.zeros(n), np.zeros((6, _N_BINS))
        # Bins are narrow near both ends, where the score's spread changes fastest.
        position = np.log((np.arange(n + 1) + 0.5) / np.sqrt(n + 1 - np.arange(n + 1)))
        self._bin_of = ((position - position[0]) / np.ptp(position) * (_N_BINS - 1)).astype(int)
        self._seconds = game.seconds(self._sizes)

    def blocks(self, seed: Seed, count: int, allowed: int) -> Iterator[tuple[Block, int]]:
        """Plan a round of `count` draws, and yield its blocks up to `allowed` draws."""
        plan = self.plan()
        sizes = block_sizes(count, plan.seconds_each, self.game.most_per_block)
        for index, size in enumerate(sizes):
            if (size := min(size, allowed)) > 0:
                yield Block(_sample_block, self.game, seed / index / size, (size, plan)), size
            allowed -= size

    def plan(self) -> _Plan:
        """Favour the sizes that are cheap to fit, and whose scores are hard to guess."""
        n, sizes, weights = self.game.n_players, self._sizes, self._weights
        curve, spread = self._learning_curve()
        merits, slope = self._merit_effect()
        share = sizes / n
        inside, outside = weights[:-1] / share, -weights[1:] / (1 - share)
        leverage = np.sqrt(share * inside**2 + (1 - share) * outside**2)
        chance = spread * leverage / np.sqrt(self._seconds)
        chance /= chance.sum()
        cumulative = np.cumsum(np.pad(chance, 1))
        divisor = np.maximum(chance, 1e-300)
        per_merit = slope @ (weights[:-1] * (n - sizes) + weights[1:] * sizes) / (n - 1)
        return _Plan(
            curve=curve,
            slope=np.pad(slope, 1),
            merits=merits,
            known=weights @ np.diff(curve) + per_merit * merits,
            cumulative_chance=cumulative / cumulative[-1],
            inside=np.pad(inside / divisor, 1),
            outside=np.pad(outside / divisor, 1),
            bin_of=self._bin_of,
            seconds_each=float(chance @ self._seconds),
        )

    def _filled_bins(self) -> tuple[Floats, Floats]:
        """Return the log of each bin's mean size, and its moments."""
        bins = self._bins[:, self._bins[0] > 0]
        return np.log(bins[1] / bins[0]), bins

    def _learning_curve(self) -> tuple[Floats, Floats]:
        """Smooth the scores so far into their mean for sizes 0 to n, and spread for 1 to n - 1."""
        n = self.game.n_players
        empty = self.game.empty_score
        log_sizes = np.log(self._sizes)
        guess = empty + (self._full_score - empty) * log_sizes / np.log(n)
        spread = self._sizes**-0.25
        if self.count:
            at, (count, _, scores, squares, _, _) = self._filled_bins()
            means = (scores + np.interp(at, log_sizes, guess)) / (count + 1)
            shape = np.exp(-at / 2)
            usual = shape * max(squares.sum() / (count @ shape), 1e-12)
            variances = (squares + _DRAWS_FOR_SPREAD * usual) / (count + _DRAWS_FOR_SPREAD)
            guess = np.interp(log_sizes, at, means)
            spread = np.sqrt(np.interp(log_sizes, at, variances))
        return np.concatenate([[empty], guess, [self._full_score]]), spread

    def _merit_effect(self) -> tuple[Floats, Floats]:
        """Return the values so far, shrunk by their noise, and their slope for sizes 1 to n - 1."""
        n = self.game.n_players
        if self.count < 2 or (spread := self.values.var()) <= (noise := self.variance.mean()):
            return np.zeros(n), np.zeros(n - 1)
        merits = (self.values - self.values.mean()) * (1 - noise / spread)
        at, (*_, products, squares) = self._filled_bins()
        slopes = products / (squares + _DRAWS_FOR_SLOPE * merits.var())
        return merits, np.interp(np.log(self._sizes), at, slopes) / _merit_spread(self._sizes, n)

    def add(self, result: BlockOutput, count: int) -> None:
        self._total += result["total"]
        self._squares += result["squares"]
        self._bins += result["bins"]
        self.count += count

    @property
    def values(self) -> Floats:
        return self._total / self.count

    @property
    def variance(self) -> Floats:
        spread = np.maximum(self._squares / self.count - self.values**2, 0)
        return np.asarray(spread / (self.count - 1) + self._weights[-1] ** 2 * self._full_variance)
