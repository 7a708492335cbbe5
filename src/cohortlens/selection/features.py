"""The paper's filter: keep the volumes whose forest importance reaches the mean, and all else."""

from dataclasses import dataclass

import pandas as pd

from cohortlens.learners.dataset import Dataset
from cohortlens.learners.forest import Forest
from cohortlens.seeds import Seed

_FOREST = Forest(n_trees=300)
_LEAST_TO_FILTER = 10


@dataclass(frozen=True)
class VolumeFilter:
    """Chooses features from training rows alone."""

    volumes: tuple[str, ...]

    def __bool__(self) -> bool:
        return len(self.volumes) >= _LEAST_TO_FILTER

    def importances(self, data: Dataset, seed: Seed) -> pd.DataFrame:
        """Return `feature, importance, selected`, the most important first."""
        sample, _ = data.with_columns(list(self.volumes)).prepare(_FOREST)
        shares = _FOREST.fit(sample, seed.state()).importances(len(self.volumes))
        table = pd.DataFrame(
            {"feature": self.volumes, "importance": shares, "selected": shares >= shares.mean()}
        )
        return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)

    def __call__(self, data: Dataset, seed: Seed) -> list[str]:
        if not self:
            return list(data.features)
        table = self.importances(data, seed)
        left_out = set(table["feature"][~table["selected"]])
        return [name for name in data.features if name not in left_out]

    def clinical(self, data: Dataset) -> list[str]:
        """Return the features that need no scan, or all if there are no others."""
        return [name for name in data.features if name not in self.volumes] or list(data.features)
