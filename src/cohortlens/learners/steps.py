"""The steps that are fitted on training rows before the learner: harmonise, then filter."""

from dataclasses import dataclass

import pandas as pd

from cohortlens.learners.dataset import Dataset
from cohortlens.learners.harmoniser import Harmonising
from cohortlens.learners.registry import forest_for
from cohortlens.seeds import Seed

_N_TREES = 300
_LEAST_TO_FILTER = 10


@dataclass(frozen=True)
class Steps:
    """Remove any site effects, then drop the `volumes` whose importance is below the mean."""

    volumes: tuple[str, ...] = ()
    harmonising: Harmonising | None = None

    @property
    def filters(self) -> bool:
        return len(self.volumes) >= _LEAST_TO_FILTER

    def importances(self, data: Dataset, seed: Seed) -> pd.DataFrame:
        """Return `feature, importance, selected`, the most important first."""
        forest = forest_for(data.outcome.task, n_trees=_N_TREES)
        sample, _ = self.harmonised(data).with_columns(list(self.volumes)).prepare(forest)
        shares = forest.fit(sample, seed.state()).importances(len(self.volumes))
        table = pd.DataFrame(
            {"feature": self.volumes, "importance": shares, "selected": shares >= shares.mean()}
        )
        return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)

    def harmonised(self, train: Dataset) -> Dataset:
        """Return the training rows without site effects, and the `harmoniser` for other rows."""
        if self.harmonising is None or train.harmoniser:
            return train
        assert train.context is not None
        return train.through(self.harmonising.fit(train.features, train.context, train.subjects))

    def fitted_on(self, train: Dataset, seed: Seed) -> Dataset:
        """Return the training rows as the learner is to see them."""
        train = self.harmonised(train)
        if not self.filters:
            return train
        table = self.importances(train, seed)
        left_out = set(table["feature"][~table["selected"]])
        return train.with_columns([name for name in train.features if name not in left_out])


NO_STEPS = Steps()
