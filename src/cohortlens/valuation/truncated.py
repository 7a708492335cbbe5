"""Truncated Monte Carlo Shapley, as in the code that the first paper used (Ghorbani and Zou)."""

from collections import deque
from contextlib import closing
from itertools import count

import numpy as np

from cohortlens.arrays import Floats
from cohortlens.execution import Block, BlockOutput, Executor, block_sizes
from cohortlens.learners.base import Subsets
from cohortlens.seeds import Seed
from cohortlens.valuation.estimate import Estimate, StoppedBy, fit_cap, merged, require_budget
from cohortlens.valuation.game import Game, Problem

TOLERANCE = 0.01
STREAK = 6  # scores in a row within tolerance of the target end a permutation
CHECK_EVERY = 100
ERROR = 0.1


def _target(game: Game, seed: Seed, model_state: int) -> BlockOutput:
    """Score one fit on everyone, averaged over 100 resamples of the validation rows."""
    return {"target": np.array(game.resampled_score(model_state, 100, seed))}


def permutation_block(
    game: Game, seed: Seed, n_orders: int, target: float, model_state: int
) -> BlockOutput:
    """Add the players one by one in each of several random orders, until the score settles."""
    n, generator = game.n_players, seed.generator()
    orders = np.stack([generator.permutation(n) for _ in range(n_orders)]).astype(np.uint32)
    contributions = np.zeros((n_orders, n))
    last = np.full(n_orders, game.empty_score)
    streak, fits = np.zeros(n_orders, np.int64), np.zeros(n_orders, np.int64)
    for size in range(1, n + 1):
        running = np.flatnonzero(streak < STREAK)
        if running.size == 0:
            break
        prefixes = Subsets(orders[running, :size].ravel(), np.arange(running.size + 1) * size)
        scores = game(
            prefixes, np.full(running.size, model_state, np.uint64), len(game.outcome.classes)
        )
        contributions[running, orders[running, size - 1]] = scores - last[running]
        close = np.abs(scores - target) <= TOLERANCE * abs(target)
        last[running], streak[running], fits[running] = scores, (streak[running] + 1) * close, size
    return {"contributions": contributions, "fits": fits}


def settled(recent_means: Floats) -> bool:
    """Return whether each of the latest running means lies near the very last, on average."""
    latest = recent_means[-1]
    return bool(
        np.mean(np.abs(recent_means - latest) / (np.abs(latest) + 1e-12), axis=1).max() < ERROR
    )


def _play(game: Game, seed: Seed, limit: int, until_settled: bool, executor: Executor) -> Estimate:
    model_state, holds_gil = (seed / "model").state(), game.learner.holds_gil
    (first,) = executor.run([Block(_target, game, seed / "target", (model_state,))], holds_gil)
    # Orders advance in step, which spreads the cost of a call; a block may take about a second.
    seconds = game.n_players * game.seconds(game.n_players / 2) / 20
    most = block_sizes(CHECK_EVERY, seconds, game.most_per_block)[0]
    target = float(first["target"])
    blocks = (  # the first are small, so that a small budget wastes little
        Block(
            permutation_block, game, seed / index, (min(most, 1 + index // 4), target, model_state)
        )
        for index in count()
    )

    total = np.zeros(game.n_players)
    squares = np.zeros(game.n_players)
    n_done = 0
    used = 1
    recent: deque[Floats] = deque(maxlen=CHECK_EVERY)
    stopped_by: StoppedBy = "cap" if until_settled else "budget"
    with closing(executor.run(blocks, holds_gil)) as results:
        orders = (
            pair
            for result in results
            for pair in zip(result["contributions"], result["fits"], strict=True)
        )
        for contributions, fits in orders:
            if n_done >= 2 and used + fits > limit:
                break
            total, squares = total + contributions, squares + contributions**2
            n_done, used = n_done + 1, used + int(fits)
            recent.append(total / n_done)
            executor.advance(used / limit)
            if until_settled and n_done % CHECK_EVERY == 0 and settled(np.array(recent)):
                stopped_by = "precision"
                break
    variance = np.maximum(squares / n_done - recent[-1] ** 2, 0) / (n_done - 1)
    return Estimate(recent[-1], variance, used, stopped_by)


def truncated_monte_carlo(problem: Problem, budget: int | None, executor: Executor) -> Estimate:
    """Average whole permutations, within the budget or until the running means settle."""
    games = problem.games
    largest = max(game.n_players for game in games)
    require_budget(budget, len(games) * (2 * largest + 1), "TMC, for two permutations,")
    limit = (budget or fit_cap(games[0].seconds(largest / 2))) // len(games)
    parts = [
        _play(game, problem.seed / index, limit, budget is None, executor)
        for index, game in executor.steps(games)
    ]
    variance = problem.combine([part.variance for part in parts], power=2)
    return merged(problem.combine([part.values for part in parts]), variance, parts)
