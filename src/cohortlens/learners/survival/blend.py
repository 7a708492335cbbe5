"""Fit the survival blend's members, and stack them by a Cox regression on held-out scores."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.cox import Cause, baseline_at, partial_likelihood
from cohortlens.kernels.trees import mean_of
from cohortlens.learners.base import OneByOne, Parts, Refitter, Sample
from cohortlens.learners.blend.base import AnyBlend
from cohortlens.learners.blend.training import Training
from cohortlens.learners.survival import members
from cohortlens.learners.survival.blend_model import MEMBERS, HazardStack, SurvivalBlendModel
from cohortlens.learners.survival.leaves import with_risks
from cohortlens.learners.survival.members import PreparedTimes
from cohortlens.stats.events import CAUSES

# The weights of standardised scores are drawn towards these ratios, by `MEMBERS`. Few events say
# little about them. They were fixed on the development sets of `benchmarks/survival.py`.
_SHARES, _TOWARDS_SHARES = np.array([2.0, 1.0, 1.0]), 100.0
_TOWARDS_ZERO = 0.1  # keeps the weights finite when the scores order the events perfectly
_LEAST_WEIGHT = 1e-3  # keeps the members' ranking where they seem to know nothing


@dataclass(frozen=True)
class SurvivalBlend(AnyBlend):
    """Ridge Cox regression, boosted trees and a forest."""

    fixed_seconds = 0.025

    def fit(self, sample: Sample, state: int) -> SurvivalBlendModel:
        return self.fit_on(sample, np.arange(len(sample.targets)), state)

    def fit_on(self, sample: Sample, rows: Ints, state: int) -> SurvivalBlendModel:
        """Train the members on `rows`, but tune and stack them on held-out scores of all rows."""
        prepared = PreparedTimes.of(sample)
        training = self.training(prepared.data, rows, state)
        model, held_out = _stacked(prepared, training)
        data, learnt = prepared.data, prepared.by_time[training.weights[prepared.by_time] > 0]
        scaled = replace(
            sample, features=data.features, targets=prepared.labels, weights=training.weights
        )
        forest = with_risks(model.bagged, scaled.take(learnt))
        return replace(model, leaf_risks=forest.trees.value, alone=_alone(held_out, prepared))

    def hazards_only(self, sample: Sample, state: int) -> SurvivalBlendModel:
        """Fit without `forest` and `members`, which on a fine grid of times take much memory."""
        prepared = PreparedTimes.of(sample)
        return self._refit(prepared, prepared.data.order, state)

    def held_out(self, sample: Sample, state: int) -> tuple[Floats, Floats]:
        prepared = PreparedTimes.of(sample)
        order = prepared.data.order
        model, held_out = _stacked(prepared, self.training(prepared.data, order, state))
        stacks = _alone(held_out, prepared).values()
        scores = held_out[..., np.argsort(order)]
        own = [stack.outputs(each[None]) for stack, each in zip(stacks, scores, strict=True)]
        return model.stack.outputs(scores), np.stack(own)

    def refitter(self, sample: Sample, queries: Any, winner_only: bool = False) -> Refitter:
        return OneByOne(partial(self._refit, PreparedTimes.of(sample)), queries)

    def _refit(self, prepared: PreparedTimes, rows: Ints, state: int) -> SurvivalBlendModel:
        return _stacked(prepared, self.training(prepared.data, rows, state))[0]

    def pack(self, model: SurvivalBlendModel) -> Parts:
        return model.packed()

    def unpack(self, parts: Parts, n_features: int, n_outputs: int) -> SurvivalBlendModel:
        return SurvivalBlendModel.unpacked(parts, n_features, n_outputs)


def _stacked(rows: PreparedTimes, training: Training) -> tuple[SurvivalBlendModel, Floats]:
    """Return a model that lacks `forest` and `members`, and held-out scores (3, 2, n_rows)."""
    slopes = np.zeros((len(CAUSES), len(rows.data.columns)))
    held_out, boosted = np.zeros((len(MEMBERS), len(CAUSES), len(rows.labels))), []
    for place, status in enumerate(CAUSES):
        if place and not np.any(rows.labels["status"] == status):
            continue
        slopes[place], held_out[0, place] = members.cox(rows, training, status)
        trees, held_out[1, place] = members.boosting(rows, training, status)
        boosted.append(trees._replace(value=trees.value * np.eye(len(CAUSES))[place]))
    bagged, held_out[2] = members.forest(rows, training)
    summed = mean_of([trees._replace(value=trees.value * len(boosted)) for trees in boosted])
    stack = _fit_stack(held_out, rows)
    model = SurvivalBlendModel(rows.data.scaling, slopes, summed, bagged, np.empty(0), stack, {})
    return model, held_out


def _alone(held_out: Floats, rows: PreparedTimes) -> dict[str, HazardStack]:
    return {name: _fit_stack(own[None], rows) for name, own in zip(MEMBERS, held_out, strict=True)}


def _fit_stack(held_out: Floats, rows: PreparedTimes) -> HazardStack:
    fits = []
    for place, status in enumerate(CAUSES):
        cause, scores = rows.cause(status, rows.data.evidence), held_out[:, place, rows.by_time]
        means = np.average(scores, axis=1, weights=cause.weights)
        centred = scores - means[:, None]
        weights = _stack_weights(centred, cause)
        fits.append((weights, -weights @ means, baseline_at(rows.times, weights @ centred, cause)))
    weights, offsets, baselines = map(np.array, zip(*fits, strict=True))
    return HazardStack(np.ascontiguousarray(weights.T), offsets, baselines)


def _stack_weights(centred: Floats, cause: Cause) -> Floats:
    """Return positive weights for the members' scores, drawn towards their shares."""
    n_members = len(centred)
    spreads = np.sqrt(np.average(centred**2, axis=1, weights=cause.weights))
    spreads = np.where(spreads < 1e-6, np.inf, spreads) / _SHARES[:n_members]
    design = centred / spreads[:, None]
    penalty = _TOWARDS_SHARES * (np.eye(n_members) - 1 / n_members) + _TOWARDS_ZERO * np.eye(
        n_members
    )

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        loss, expected = partial_likelihood(weights @ design, cause)
        gradient = design @ (cause.weights * (expected - cause.happened)) + penalty @ weights
        return loss + float(weights @ penalty @ weights) / 2, gradient

    start, bounds = np.full(n_members, _LEAST_WEIGHT), [(_LEAST_WEIGHT, None)] * n_members
    return np.asarray(minimize(loss_and_gradient, start, jac=True, bounds=bounds).x / spreads)
