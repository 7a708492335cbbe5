"""The default rule: remove those whose label the other subjects' data clearly contradicts.

Three bagged models give each subject out-of-bag predictions, and the outcome judges each label by a
least-squares blend of them. The model `blend` is judged by its own members instead. The limits are
fixed, so no cutoff is tuned on the user's data.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
from scipy.optimize import nnls

from cohortlens.arrays import Bools, Floats
from cohortlens.execution import Block, BlockOutput, Executor
from cohortlens.learners.bagging import Bagging
from cohortlens.learners.base import Learner, Sample
from cohortlens.learners.blend.base import AnyBlend
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.registry import forest_for, learner_for
from cohortlens.outcomes import Outcome
from cohortlens.seeds import Seed
from cohortlens.selection.removal import without_lowest

_LEAST_PER_STRATUM = 5
_MOST_FEATURES_PER_CUT = 40


@dataclass(frozen=True, eq=False)
class Judgement:
    """Per subject: what the others say of their label, and the decision."""

    agreement: Floats  # from 0 to 1; for classes, the probability of their own label
    margin: Floats  # below zero, the others speak against the label
    kept: Bools


def _votes_block(
    bagging: Bagging, seed: Seed, count: int, chances: Floats | None, member: int
) -> BlockOutput:
    outputs, left_out = bagging.draw(seed, count, chances)
    counted = left_out.take(bagging.subjects, axis=1).astype(float)
    return {
        "votes": np.einsum("brc,br->rc", outputs, counted),
        "counts": counted.sum(axis=0),
        "member": np.array(member),
    }


class Rule(ABC):
    """A dataset prepared for a rule, which can then be applied to any resample of it.

    With `draws` per family, the models that judge the labels learn from that resample.
    """

    _data: Dataset
    seconds: float

    @abstractmethod
    def blocks(self, seed: Seed, draws: Floats | None) -> list[Block]: ...

    @abstractmethod
    def judge(self, results: Iterable[BlockOutput], draws: Floats | None) -> Judgement:
        """Judge every subject, given the results of `blocks`."""

    def __call__(self, seed: Seed, executor: Executor, draws: Floats | None = None) -> Judgement:
        return self.judge(executor.run_all(self.blocks(seed, draws)), draws)

    def _weights(self, draws: Floats | None) -> Floats:
        data = self._data
        return data.weights if draws is None else data.weights * draws[data.clusters]


class RemovalRule(Rule):
    """The rule for any model but a blend."""

    def __init__(self, data: Dataset) -> None:
        wide = int(np.clip(data.features.shape[1] // 2, 1, _MOST_FEATURES_PER_CUT))
        task = data.outcome.task
        members = (
            (forest_for(task).bag_member(), 400),
            (forest_for(task, max_features=wide).bag_member(), 200),
            (learner_for(data.outcome.linear_model, task), 60),
        )
        effort = 1 if len(data.labels) <= 3000 else 2
        self._data = data
        self._members = [(Bagging.of(data, learner), count // effort) for learner, count in members]
        self.seconds = sum(bagging.seconds_each * count for bagging, count in self._members)

    def blocks(self, seed: Seed, draws: Floats | None) -> list[Block]:
        chances = None
        if draws is not None:
            chances = self._data.by_family.mean_by_subject(self._weights(draws))
            chances /= chances.sum()
        return [
            block
            for place, (bagging, count) in enumerate(self._members)
            for block in bagging.blocks(_votes_block, seed / place, count, chances, place)
        ]

    def judge(self, results: Iterable[BlockOutput], draws: Floats | None) -> Judgement:
        data, weights = self._data, self._weights(draws)
        votes = np.zeros((len(self._members), len(data.labels), data.n_outputs))
        counts = np.zeros(votes.shape[:2])
        for result in results:
            votes[result["member"]] += result["votes"]
            counts[result["member"]] += result["counts"]
        outcome, truth = data.outcome, data.outcome.targets(data.labels)
        constant = outcome.feasible(np.average(truth, axis=0, weights=weights))
        members = outcome.mean_of_votes(votes, counts, constant)
        outputs = outcome.feasible(_blend(members, truth, constant, weights))
        margin = _margin(data, outputs, constant)
        return _judgement(data, outputs, margin, outcome.contradicted(margin))


class BlendRule(Rule):
    """The rule for a blend: all of its members must contradict a label (Brodley and Friedl, 1999).

    A label that one member can explain is usually a hard case, which the blend learns from.
    """

    def __init__(self, data: Dataset, blend: AnyBlend) -> None:
        self._data, self._blend, self._sample = data, blend, data.prepare(blend)[0]
        self.seconds = data.seconds_to_fit(blend)

    def blocks(self, seed: Seed, draws: Floats | None) -> list[Block]:
        shared = (self._blend, replace(self._sample, weights=self._weights(draws)))
        return [Block(_held_out_block, shared, seed)]

    def judge(self, results: Iterable[BlockOutput], draws: Floats | None) -> Judgement:
        data, outcome, (result,) = self._data, self._data.outcome, results
        constant = outcome.feasible(outcome.constant(data.labels, self._weights(draws)))
        margins = [_margin(data, outcome.feasible(own), constant) for own in result["members"]]
        margin = np.max(margins, axis=0)
        return _judgement(data, result["blend"], margin, outcome.refuted(margin))


def _held_out_block(shared: tuple[AnyBlend, Sample], seed: Seed) -> BlockOutput:
    blend, sample = shared
    outputs, members = blend.held_out(sample, seed.state())
    return {"blend": outputs, "members": members}


def rule_for(learner: Learner, data: Dataset) -> Rule:
    """Return the rule that decides whom `learner` is fitted without."""
    return BlendRule(data, learner) if isinstance(learner, AnyBlend) else RemovalRule(data)


def describe_rule(learner: Learner, outcome: Outcome) -> str:
    """Return that rule, for a methods section."""
    return (
        outcome.describe_refutation() if isinstance(learner, AnyBlend) else outcome.describe_rule()
    )


def _judgement(data: Dataset, outputs: Floats, margin: Floats, doomed: Bools) -> Judgement:
    quota = np.bincount(data.strata, doomed) * (np.bincount(data.strata) >= _LEAST_PER_STRATUM)
    agreement = data.mean_by_subject(data.outcome.agreement(outputs, data.labels))
    return Judgement(agreement, margin, without_lowest(quota, margin, data.strata))


def _margin(data: Dataset, outputs: Floats, constant: Floats) -> Floats:
    return data.mean_by_subject(data.outcome.margins(outputs, data.labels, data.weights, constant))


def _blend(members: Floats, truth: Floats, constant: Floats, weights: Floats) -> Floats:
    """Weight the members by how well they predict. Without signal, this gives the `constant`."""
    centred = members - np.average(members, axis=1, weights=weights)[:, None]
    root = np.sqrt(weights)[:, None]
    design, target = (centred * root).reshape(len(members), -1).T, (truth - constant) * root
    blend = nnls(design, target.ravel())[0] + 0.02
    return np.asarray(constant + np.tensordot(blend / max(1, blend.sum()), centred, 1))


def removal_rates(
    rule: Rule, data: Dataset, n_resamples: int, seed: Seed, executor: Executor
) -> tuple[Floats, int]:
    """Return how often each subject is removed over bootstrap resamples, and their number."""
    n = data.by_family.n_subjects
    n_resamples = int(np.clip(20 / rule.seconds, min(n_resamples, 8), n_resamples))
    seeds = [seed / resample for resample in range(n_resamples)]
    draws = [each.generator().multinomial(n, np.full(n, 1 / n)).astype(float) for each in seeds]
    blocks = list(map(rule.blocks, seeds, draws))
    results = executor.run_all(list(chain(*blocks)))  # in one stream, so that no worker waits
    kept = [
        rule.judge(islice(results, len(own)), drawn).kept
        for own, drawn in zip(blocks, draws, strict=True)
    ]
    return np.mean(np.logical_not(kept), axis=0), n_resamples
