"""The steps that are fitted on training rows before the learner: today, the paper's filter."""

from dataclasses import dataclass

import pandas as pd

from cohortlens.learners.dataset import Dataset
from cohortlens.learners.registry import forest_for
from cohortlens.seeds import Seed

_N_TREES = 300
_LEAST_TO_FILTER = 10


@dataclass(frozen=True)
class Steps:
    """Keep the `volumes` whose forest importance reaches the mean, and all other features."""

    volumes: tuple[str, ...] = ()

    @property
    def filters(self) -> bool:
        return len(self.volumes) >= _LEAST_TO_FILTER

    def importances(self, data: Dataset, seed: Seed) -> pd.DataFrame:
        """Return `feature, importance, selected`, the most important first."""
        forest = forest_for(data.outcome.task, n_trees=_N_TREES)
        sample, _ = data.with_columns(list(self.volumes)).prepare(forest)
        shares = forest.fit(sample, seed.state()).importances(len(self.volumes))
        table = pd.DataFrame(
            {"feature": self.volumes, "importance": shares, "selected": shares >= shares.mean()}
        )
        return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)

    def fitted_on(self, train: Dataset, seed: Seed) -> Dataset:
        """Return the training rows as the learner is to see them."""
        if not self.filters:
            return train
        table = self.importances(train, seed)
        left_out = set(table["feature"][~table["selected"]])
        return train.with_columns([name for name in train.features if name not in left_out])


NO_STEPS = Steps()
