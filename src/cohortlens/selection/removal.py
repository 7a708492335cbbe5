"""Who is removed at a given share, and models refitted without them."""

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.execution import Block, Executor, Result, block_sizes
from cohortlens.learners.base import Learner, Refitter, Subsets
from cohortlens.learners.dataset import Dataset
from cohortlens.seeds import Seed

LEAST_KEPT_PER_CLASS = 2


def place_in_class(scores: Floats, strata: Ints) -> Ints:
    """Return each subject's rank within their class, from 0 for the lowest score."""
    order = np.lexsort((scores, strata))
    places = np.empty(scores.size, np.int64)
    places[order] = np.arange(scores.size) - np.searchsorted(strata[order], strata[order])
    return places


def keep_all_but(share: float, scores: Floats, strata: Ints) -> Bools:
    """Remove the lowest-scoring `share` of each class.

    One cutoff for all would fall mostly on the rarer class, and raise accuracy by ignoring it.
    """
    sizes = np.bincount(strata)
    quota = np.minimum(np.round(share * sizes), sizes - LEAST_KEPT_PER_CLASS)
    return np.asarray(place_in_class(scores, strata) >= quota[strata])


def random_like(kept: Bools, strata: Ints, seed: Seed, count: int) -> list[Bools]:
    """Return `count` random removals of as many subjects from each class."""
    generator, quota = seed.generator(), np.bincount(strata, ~kept)[strata]
    return [place_in_class(generator.random(kept.size), strata) >= quota for _ in range(count)]


def _refit_block(shared: tuple[Refitter, Ints], seed: Seed, kept: Bools, states: Ints) -> Result:
    refit, subjects = shared
    return {
        "probabilities": refit(
            Subsets.of([np.flatnonzero(mask[subjects]) for mask in kept]), states
        )
    }


def refit_without(
    train: Dataset,
    test: Dataset,
    learner: Learner,
    masks: list[Bools],
    seed: Seed,
    executor: Executor,
) -> Floats:
    """Fit on each mask's subjects and return probabilities (n_masks, n_test_rows, n_classes)."""
    sample, transform = train.prepare(learner)
    shared = (learner.refitter(sample, transform(test.features)), train.subjects)
    sizes = block_sizes(len(masks), learner.seconds(*sample.features.shape, len(test.labels)))
    cuts = np.cumsum(sizes)[:-1]
    parts = zip(
        np.split(np.array(masks), cuts), np.split(seed.states(len(masks)), cuts), strict=True
    )
    blocks = [Block(_refit_block, shared, seed / index, part) for index, part in enumerate(parts)]
    return np.concatenate(
        [result["probabilities"] for result in executor.run_all(blocks, learner.holds_gil)]
    )
