"""Leave-one-out values: the score with everyone, less the score without the subject."""

import numpy as np

from cohortlens.execution import Block, BlockOutput, Executor, block_sizes
from cohortlens.learners.base import Subsets
from cohortlens.seeds import Seed
from cohortlens.valuation.estimate import Estimate, require_budget
from cohortlens.valuation.game import Game, Problem

_ROWS_AT_ONCE = 2_000_000


def _score_without(game: Game, seed: Seed, first: int, count: int, model_state: int) -> BlockOutput:
    """Score everyone but each player from `first` on. Leaving out player n leaves out nobody."""
    everyone = np.arange(game.n_players)
    coalitions = Subsets.of(
        [everyone[everyone != player] for player in range(first, first + count)]
    )
    return {"scores": game(coalitions, np.full(count, model_state, np.uint64))}


def leave_one_out(problem: Problem, budget: int | None, executor: Executor) -> Estimate:
    """Fit each subset once, with one model seed, as the paper's code does.

    A random learner still draws differently on each subset, and the variance reports that noise.
    """
    n_seeds = problem.fits_of_all if problem.learner.is_random else 0
    n_fits = sum(game.n_players + 1 + n_seeds for game in problem.games)
    require_budget(budget, n_fits, "leave-one-out")
    model_state, per_game = (problem.seed / "model").state(), []
    for index, game in executor.steps(problem.games):
        n = game.n_players
        most = min(game.most_per_block, _ROWS_AT_ONCE // n)
        sizes = block_sizes(n + 1, game.seconds(n), most)
        blocks = [
            Block(_score_without, game, problem.seed / index / first, (first, size, model_state))
            for first, size in zip(range(0, n + 1, sizes[0]), sizes, strict=True)
        ]
        results = executor.run_all(blocks, game.learner.holds_gil)
        scores = np.concatenate([result["scores"] for result in results])
        per_game.append(scores[-1] - scores[:-1])
    values = problem.combine(per_game)
    variance = np.zeros_like(values)
    if n_seeds:
        noise = zip(per_game, problem.scores_of_all(executor), strict=True)
        variance = problem.combine(
            [np.full_like(own, 2 * np.var(scores - scores[0], ddof=1)) for own, scores in noise],
            power=2,
        )
    return Estimate(values, variance, n_fits, "exact")
