"""A fitted survival blend, and its form as plain arrays."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cohortlens.arrays import Floats
from cohortlens.kernels.cox import incidences
from cohortlens.kernels.trees import Trees, mean_of, predict_trees
from cohortlens.learners.base import Parts
from cohortlens.learners.blend.training import Scaling
from cohortlens.learners.parts import flattened, stored_baselines, stored_numbers, stored_trees
from cohortlens.learners.survival.leaves import SurvivalForestModel, has_sound_risks

MEMBERS = ("cox", "boosting", "forest")


class HazardStack(NamedTuple):
    """Per cause, the log hazard `sum(weight * member's score) + offset`, and its baseline."""

    weights: Floats  # (n_members, 2)
    offsets: Floats  # (2,)
    baselines: Floats  # (2, n_times)

    def log_hazards(self, scores: Floats) -> Floats:
        """Return (2, n_rows), given the members' `scores` (n_members, 2, n_rows)."""
        sums = np.einsum("mc,mcr->cr", self.weights, scores) + self.offsets[:, None]
        return np.ascontiguousarray(sums)

    def outputs(self, scores: Floats) -> Floats:
        return incidences(self.log_hazards(scores), self.baselines)


@dataclass(frozen=True, eq=False)
class ScaledForest:
    """A survival forest that was grown on scaled features."""

    scaling: Scaling
    grown: SurvivalForestModel

    def predict(self, features: Any) -> Floats:
        return self.grown.predict(self.scaling.apply(features))


@dataclass(frozen=True, eq=False)
class SurvivalBlendModel:
    """Proportional hazards, whose logarithms are weighted sums of the members' scores."""

    scaling: Scaling
    slopes: Floats  # (2, n_features)
    boosted: Trees  # this and the next have an output per cause
    bagged: Trees
    leaf_risks: Floats  # the values with which `bagged` is a survival forest
    stack: HazardStack
    alone: dict[str, HazardStack]  # calibrates each member by itself

    @property
    def forest(self) -> ScaledForest:
        """The blend's forest, with each leaf's risks over time."""
        trees = self.bagged._replace(value=self.leaf_risks)
        return ScaledForest(self.scaling, SurvivalForestModel(trees))

    def member_scores(self, features: Any) -> Floats:
        """Return (n_members, 2, n_rows)."""
        scaled = self.scaling.apply(features)
        of_trees = (predict_trees(trees, scaled).T for trees in (self.boosted, self.bagged))
        return np.stack([self.slopes @ scaled.T, *of_trees])

    def linear_scores(self, features: Any) -> Floats:
        """Return the Cox member's own log hazard of the event, (n_rows, 1)."""
        return self.scaling.apply(features) @ self.slopes[:1].T

    def log_hazard(self, features: Any) -> Floats:
        """Return the event's, (n_rows, 1)."""
        return self.stack.log_hazards(self.member_scores(features))[:1].T

    def predict(self, features: Any) -> Floats:
        return self.stack.outputs(self.member_scores(features))

    def members(self, features: Any) -> dict[str, Floats]:
        """Return what each member would predict, calibrated by itself."""
        scores = zip(MEMBERS, self.member_scores(features), strict=True)
        return {name: self.alone[name].outputs(own[None]) for name, own in scores}

    def terms(self) -> tuple[Floats, Floats, Trees]:
        """Return slopes, bends (none) and trees, which sum to `log_hazard` less a constant."""
        of_cox, *of_trees = self.stack.weights[:, 0]
        weighted = [
            trees._replace(value=len(of_trees) * weight * trees.value[:, :1])
            for weight, trees in zip(of_trees, (self.boosted, self.bagged), strict=True)
        ]
        slopes = of_cox * self.slopes[:1].T
        return slopes, np.zeros_like(slopes), mean_of(weighted)

    def packed(self) -> Parts:
        records: Parts = {name: getattr(self, name) for name in ("scaling", "boosted", "bagged")}
        records |= {f"{name}_alone": stack for name, stack in self.alone.items()}
        records["stack"] = self.stack
        return {"slopes": self.slopes, "leaf_risks": self.leaf_risks} | flattened(records)

    @classmethod
    def unpacked(cls, parts: Parts, n_features: int, n_outputs: int) -> "SurvivalBlendModel":
        def stack(name: str, n_members: int) -> HazardStack:
            return HazardStack(
                stored_numbers(parts, f"{name}_weights", n_members, 2),
                stored_numbers(parts, f"{name}_offsets", 2),
                stored_baselines(parts, f"{name}_baselines", n_outputs),
            )

        scaling = (stored_numbers(parts, f"scaling_{name}", n_features) for name in Scaling._fields)
        bagged = stored_trees(parts, "bagged_", n_features, 2)
        leaf_risks = stored_numbers(parts, "leaf_risks", bagged.feature.size, n_outputs)
        if not has_sound_risks(bagged._replace(value=leaf_risks)):
            raise ValueError("its risks are not sound")
        return cls(
            Scaling(*scaling),
            stored_numbers(parts, "slopes", 2, n_features),
            stored_trees(parts, "boosted_", n_features, 2),
            bagged,
            leaf_risks,
            stack("stack", len(MEMBERS)),
            {name: stack(f"{name}_alone", 1) for name in MEMBERS},
        )
