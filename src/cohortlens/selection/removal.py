"""Masks of the subjects that are kept, and models refitted on them."""

import numpy as np

from cohortlens.arrays import Array, Bools, Floats, Ints
from cohortlens.execution import Block, BlockOutput, Executor, block_sizes
from cohortlens.learners.base import Learner, Refitter, Subsets
from cohortlens.learners.dataset import Dataset
from cohortlens.seeds import Seed

MOST_REMOVED_OF_A_CLASS = 0.5


def without_lowest(quota: Array, scores: Floats, strata: Ints) -> Bools:
    """Keep all but each class's `quota` of lowest scores. No class loses more than half."""
    order = np.lexsort((scores, strata))
    place_in_class = np.empty(scores.size, np.int64)
    place_in_class[order] = np.arange(scores.size) - np.searchsorted(strata[order], strata[order])
    most = np.floor(MOST_REMOVED_OF_A_CLASS * np.bincount(strata))
    return np.asarray(place_in_class >= np.minimum(np.round(quota), most)[strata])


def without_share(share: float, scores: Floats, strata: Ints) -> Bools:
    """Remove the lowest-scoring `share`, passing over classes that have lost half."""
    removable = np.flatnonzero(~without_lowest(np.bincount(strata), scores, strata))
    lowest_first = removable[np.argsort(scores[removable], kind="stable")]
    return ~np.isin(np.arange(scores.size), lowest_first[: round(share * scores.size)])


def as_many_by(scores: Floats, kept: Bools, strata: Ints) -> Bools:
    """Remove as many from each class as `kept` does, but choose them by `scores`."""
    return without_lowest(np.bincount(strata, ~kept), scores, strata)


def at_same_ranks(
    kept: Bools, scores: Floats, strata: Ints, other_scores: Floats, other_strata: Ints
) -> Bools:
    """Carry a removal over to other subjects: per class, those at the same ranks of score go."""
    result = np.ones(other_scores.size, bool)
    for label in np.intersect1d(strata, other_strata):
        pattern = kept[strata == label][np.argsort(scores[strata == label], kind="stable")]
        members = np.flatnonzero(other_strata == label)
        places = ((np.arange(members.size) + 0.5) * pattern.size / members.size).astype(int)
        result[members[np.argsort(other_scores[members], kind="stable")]] = pattern[places]
    return without_lowest(np.bincount(other_strata, ~result), 1.0 * result, other_strata)


def random_like(kept: Bools, strata: Ints, seed: Seed, count: int) -> list[Bools]:
    generator = seed.generator()
    return [as_many_by(generator.random(kept.size), kept, strata) for _ in range(count)]


def _refit_block(
    shared: tuple[Refitter, Ints], seed: Seed, kept: Bools, states: Ints
) -> BlockOutput:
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
    states: Ints | None = None,
) -> Floats:
    """Fit on each mask's subjects and return outputs (n_masks, n_test_rows, n_outputs)."""
    sample, transform = train.prepare(learner)
    shared = (
        learner.refitter(sample, transform(test.features[list(train.features)])),
        train.subjects,
    )
    sizes = block_sizes(
        len(masks),
        learner.seconds(len(sample.targets), sample.features.shape[1], len(test.features)),
    )
    cuts = np.cumsum(sizes)[:-1]
    parts = zip(
        np.split(np.array(masks), cuts),
        np.split(seed.states(len(masks)) if states is None else states, cuts),
        strict=True,
    )
    blocks = [Block(_refit_block, shared, seed / index, part) for index, part in enumerate(parts)]
    return np.concatenate(
        [result["probabilities"] for result in executor.run_all(blocks, learner.holds_gil)]
    )
