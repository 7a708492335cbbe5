"""Fit the members, and stack them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.learners.base import OneByOne, Parts, Refitter, Sample
from cohortlens.learners.blend import linear, trees
from cohortlens.learners.blend.base import AnyBlend
from cohortlens.learners.blend.model import MEMBERS, BlendModel
from cohortlens.learners.blend.stacking import Stack, fit_stack
from cohortlens.learners.blend.training import Prepared

_FITS = {
    "linear": linear.ridge,
    "lasso": linear.lasso,
    "spline": linear.spline,
    "boosting": trees.boosting,
    "forest": trees.forest,
}


@dataclass(frozen=True)
class Blend(AnyBlend):
    """Three regressions, boosted trees and a forest. A sample with one output holds numbers."""

    fixed_seconds = 0.005

    def fit(self, sample: Sample, state: int) -> BlendModel:
        return self.fit_on(sample, np.arange(len(sample.targets)), state)

    def fit_on(self, sample: Sample, rows: Ints, state: int) -> BlendModel:
        """Train the members on `rows`, but tune and stack them on held-out scores of all rows."""
        data = Prepared(sample)
        model, held_out = self.stacked(data, rows, state)
        return replace(model, alone=dict(zip(MEMBERS, _alone(held_out, data), strict=True)))

    def held_out(self, sample: Sample, state: int) -> tuple[Floats, Floats]:
        data = Prepared(sample)
        model, held_out = self.stacked(data, np.arange(data.order.size), state)
        own = [stack(held_out[[place]]) for place, stack in enumerate(_alone(held_out, data))]
        outputs = data.link.outputs(np.stack([model.stack(held_out), *own]))
        outputs = outputs[:, np.argsort(data.order)]
        return outputs[0], outputs[1:]

    def stacked(self, data: Prepared, rows: Ints, state: int) -> tuple[BlendModel, Floats]:
        """Return a model that lacks `alone`, and its members' held-out scores."""
        training = self.training(data, rows, state)
        members = {name: _FITS[name](training) for name in MEMBERS}
        held_out = np.stack([member.held_out for member in members.values()])
        parts = {name: member.part for name, member in members.items()}
        stack = fit_stack(held_out, data).in_units_of(data)
        return BlendModel(data.link, data.scaling, parts, stack, {}), held_out

    def refitter(self, sample: Sample, queries: Any, winner_only: bool = False) -> Refitter:
        return OneByOne(partial(self._refit, Prepared(sample)), queries)

    def _refit(self, data: Prepared, rows: Ints, state: int) -> BlendModel:
        return self.stacked(data, rows, state)[0]

    def pack(self, model: BlendModel) -> Parts:
        return model.packed()

    def unpack(self, parts: Parts, n_features: int, n_outputs: int) -> BlendModel:
        return BlendModel.unpacked(parts, n_features, n_outputs)


def _alone(held_out: Floats, data: Prepared) -> list[Stack]:
    return [fit_stack(scores[None], data).in_units_of(data) for scores in held_out]
