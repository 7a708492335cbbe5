"""A fitted blend, and its form as plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortlens.arrays import Floats
from cohortlens.kernels.trees import Trees, mean_of, predict_trees
from cohortlens.learners.base import Parts
from cohortlens.learners.blend.links import Link, link_for
from cohortlens.learners.blend.stacking import Stack
from cohortlens.learners.blend.training import Scaling
from cohortlens.learners.parts import flattened, stored_numbers, stored_trees

LINEAR_MEMBERS, TREE_MEMBERS = ("linear", "lasso", "spline"), ("boosting", "forest")
MEMBERS = (*LINEAR_MEMBERS, *TREE_MEMBERS)


def scores_of(part: Floats | Trees, scaled: Floats) -> Floats:
    """Return one member's scores, (n_rows, n_scores)."""
    if isinstance(part, Trees):
        return predict_trees(part, scaled)
    return np.asarray(np.hstack([scaled, np.abs(scaled)]) @ part[:-1] + part[-1])


@dataclass(frozen=True, eq=False)
class BlendModel:
    """A weighted sum of its members' scores, which `link` turns into risks or a number."""

    link: Link
    scaling: Scaling
    parts: dict[str, Any]  # by the names in `MEMBERS`, and in that order
    stack: Stack
    alone: dict[str, Stack]  # calibrates each member by itself

    def _member_scores(self, features: Any) -> Floats:
        scaled = self.scaling.apply(features)
        return np.stack([scores_of(part, scaled) for part in self.parts.values()])

    def scores(self, features: Any) -> Floats:
        """Return the risk's log-odds, the softmax's inputs for more classes, or the number."""
        return self.stack(self._member_scores(features))

    def linear_scores(self, features: Any) -> Floats:
        """Return the ridge regression's own scores."""
        return scores_of(self.parts["linear"], self.scaling.apply(features))

    def predict(self, features: Any) -> Floats:
        return self.link.outputs(self.scores(features))

    def members(self, features: Any) -> dict[str, Floats]:
        """Return what each member would predict, calibrated by itself."""
        return {
            name: self.link.outputs(self.alone[name](scores[None]))
            for name, scores in zip(self.parts, self._member_scores(features), strict=True)
        }

    def terms(self) -> tuple[Floats, Floats, Trees]:
        """Return the slopes of scaled features, those of their absolute values, and trees.

        The three terms sum to `scores`, less a constant.
        """
        weight = dict(zip(self.parts, self.stack.weights, strict=True))
        slopes = np.sum([weight[name] * self.parts[name][:-1] for name in LINEAR_MEMBERS], axis=0)
        weighted = [
            self.parts[name]._replace(value=weight[name] * self.parts[name].value)
            for name in TREE_MEMBERS
        ]
        mean = mean_of(weighted)
        plain, bends = np.split(slopes, 2)
        return plain, bends, mean._replace(value=mean.value * len(weighted))

    def packed(self) -> Parts:
        records: Parts = {"scaling": self.scaling, "stack": self.stack}
        records |= {f"{name}_alone": stack for name, stack in self.alone.items()}
        records |= {name: self.parts[name] for name in TREE_MEMBERS}
        return {name: self.parts[name] for name in LINEAR_MEMBERS} | flattened(records)

    @classmethod
    def unpacked(cls, arrays: Parts, n_features: int, n_outputs: int) -> "BlendModel":
        link = link_for(n_outputs)

        def stack(name: str, n_members: int) -> Stack:
            weights = stored_numbers(arrays, f"{name}_weights", n_members)
            return Stack(weights, stored_numbers(arrays, f"{name}_offsets", link.n_scores))

        parts: Parts = {
            name: stored_numbers(arrays, name, 2 * n_features + 1, link.n_scores)
            for name in LINEAR_MEMBERS
        }
        for name in TREE_MEMBERS:
            parts[name] = stored_trees(arrays, f"{name}_", n_features, link.n_scores)
        scaling = Scaling(
            *(stored_numbers(arrays, f"scaling_{field}", n_features) for field in Scaling._fields)
        )
        alone = {name: stack(f"{name}_alone", 1) for name in MEMBERS}
        return cls(link, scaling, parts, stack("stack", len(MEMBERS)), alone)
