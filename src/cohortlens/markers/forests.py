"""One tuned forest on a class-balanced under-sample, and its explanations of held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.execution import BlockOutput
from cohortlens.explaining.over_gaps import GapForm
from cohortlens.kernels.trees import by_feature
from cohortlens.learners.averaging import AveragingForest
from cohortlens.learners.base import Sample, Subsets
from cohortlens.learners.filling import filled
from cohortlens.learners.forest import Forest, Grower
from cohortlens.seeds import Seed

ROWS_PER_CLASS = 500
TREE_COUNTS = (25, 50, 100)
N_TUNING_FOLDS = 3
_WIDE = 20  # features; beyond this, paths are long and each background row costs more


@dataclass(frozen=True, eq=False)
class Visits:
    """Encoded visits with their gaps, shared by all forests."""

    sample: Sample
    subjects: Ints
    player_of: Ints  # the feature behind each encoded column
    clusters: Ints  # per row: the family, or else the subject

    @property
    def mtry_grid(self) -> list[int]:
        n_columns = self.player_of.size
        return sorted(
            {int(np.clip(round(factor * n_columns**0.5), 1, n_columns)) for factor in (0.6, 1, 1.6)}
        )

    @property
    def background_per_class(self) -> int:
        return 100 if self.player_of.size <= _WIDE else 25

    def seconds(self, n_explained: float) -> float:
        """Return the rough time to tune, grow and explain one forest."""
        n_rows = self.sample.n_outputs * min(ROWS_PER_CLASS, np.bincount(self.sample.targets).min())
        growing = sum(
            Forest(TREE_COUNTS[-1], mtry).seconds(n_rows, self.player_of.size, 0)
            for mtry in self.mtry_grid
        )
        return float(
            3 * growing
            + n_rows * (n_explained + 150) * (7e-8 if self.player_of.size <= _WIDE else 5e-7)
        )


def under_sample(visits: Visits, allowed: Bools, generator: np.random.Generator) -> Ints:
    """Return equally many of the `allowed` subjects' rows per class: (n_classes, rows)."""
    pools = [
        np.flatnonzero(allowed[visits.subjects] & (visits.sample.targets == label))
        for label in range(visits.sample.n_outputs)
    ]
    size = min(ROWS_PER_CLASS, *map(len, pools))
    return np.stack([generator.choice(pool, size, replace=False) for pool in pools])


def _with_folds_filled(sample: Sample, fold_of: Ints, seed: Seed) -> Sample:
    """Fill each fold from its own rows, so that none that is scored has lent a value."""
    features, generator = sample.features.copy(), seed.generator()
    for fold in np.unique(fold_of):
        own = fold_of == fold
        features[own] = filled(features[own], sample.targets[own], generator)
    return replace(sample, features=features)


def tune(sample: Sample, subjects: Ints, mtry_grid: list[int], seed: Seed) -> Forest:
    """Choose the tree count and `mtry` by accuracy over folds of whole subjects."""
    distinct, numbers = np.unique(subjects, return_inverse=True)
    fold_of = (seed.generator().permutation(distinct.size) % N_TUNING_FOLDS)[numbers]
    whole = _with_folds_filled(sample, fold_of, seed / "gaps")
    grower, generator = Grower(whole), (seed / "stand-ins").generator()
    step = TREE_COUNTS[0]
    correct = np.zeros((len(TREE_COUNTS), len(mtry_grid)))
    n_steps = TREE_COUNTS[-1] // step
    for fold in np.unique(fold_of):
        held, others = np.flatnonzero(fold_of == fold), np.flatnonzero(fold_of != fold)
        train = Subsets.of([others] * n_steps)
        # One training row each stands in for the background over which gaps are averaged.
        rows, stand_ins = sample.features[held], generator.choice(others, held.size)
        queries = by_feature(np.where(np.isnan(rows), whole.features[stand_ins], rows))
        for place, mtry in enumerate(mtry_grid):
            # A smaller forest is the first trees of the largest, so only that one is grown.
            votes = grower.vote(
                Forest(step, mtry), train, (seed / int(fold) / mtry).states(n_steps), queries, False
            )
            predicted = votes.cumsum(axis=0)[np.array(TREE_COUNTS) // step - 1].argmax(axis=2)
            correct[:, place] += (predicted == sample.targets[held]).sum(axis=1)
    count, place = divmod(int(correct.argmax()), len(mtry_grid))
    return Forest(TREE_COUNTS[count], mtry_grid[place])


def tuned_forest(visits: Visits, allowed: Bools, seed: Seed) -> tuple[AveragingForest, Forest]:
    """Return a forest that saw only `allowed` subjects, and its settings."""
    chosen = under_sample(visits, allowed, (seed / "rows").generator())
    sample = visits.sample.take(chosen.ravel())
    forest = tune(sample, visits.clusters[chosen.ravel()], visits.mtry_grid, seed / "tune")
    features = filled(sample.features, sample.targets, (seed / "gaps").generator())
    model = Grower(replace(sample, features=features)).grow(
        forest, np.arange(chosen.size), seed.state()
    )
    first_of_each = np.arange(chosen.size).reshape(chosen.shape)[:, : visits.background_per_class]
    return AveragingForest(model.trees, background=features[first_of_each.ravel()]), forest


def explain_block(
    shared: tuple[Visits, Floats], seed: Seed, allowed: Bools, rows: Ints
) -> BlockOutput:
    """Fit on the `allowed` subjects, and predict and explain `rows` of the shared table."""
    visits, table = shared
    model, forest = tuned_forest(visits, allowed, seed)
    shap = GapForm.of(model).shap(table[rows], model.background, visits.player_of)
    return {
        "probabilities": model.predict(table[rows]),
        "base": model.predict(model.background).mean(axis=0),
        "shap": shap.astype(np.float32),
        "settings": np.array([forest.n_trees, forest.max_features]),
    }
