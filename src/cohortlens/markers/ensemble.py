"""Average many forests, each over the subjects that it never saw."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import tee

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.errors import CohortError
from cohortlens.execution import Block, BlockOutput, Executor
from cohortlens.kernels.trees import Trees, mean_of
from cohortlens.learners.averaging import AveragingForest
from cohortlens.learners.dataset import Dataset
from cohortlens.markers.forests import Visits, explain_block, tuned_forest
from cohortlens.markers.gaps import Views
from cohortlens.markers.protocols import PROTOCOLS
from cohortlens.seeds import Seed
from cohortlens.settings import MarkerSettings
from cohortlens.stats.cosine import cosine_distance, unit

N_FOLDS = 10
N_REPEATS = 100
N_REFERENCE_REPEATS = 3
N_FINAL_FORESTS = 10


@dataclass(frozen=True, eq=False)
class Scheme:
    """How subjects are held out: by fresh partitions, or one at a time."""

    data: Dataset
    n_repeats: int
    one_at_a_time: bool

    @classmethod
    def of(cls, data: Dataset, settings: MarkerSettings) -> "Scheme":
        protocol = PROTOCOLS[settings.protocol]
        if settings.budget is None:
            n_repeats = protocol.n_quick_repeats if settings.quick else N_REPEATS
            return cls(data, n_repeats, protocol.leaves_one_out)
        n_folds = cls(data, 1, protocol.leaves_one_out).n_folds
        if settings.budget < 2 * n_folds:
            raise CohortError(
                f"A budget of {settings.budget} forests is too small: two rounds of {n_folds} "
                f"folds need {2 * n_folds}."
            )
        return cls(data, settings.budget // n_folds, protocol.leaves_one_out)

    @property
    def n_forests(self) -> int:
        return self.n_repeats * self.n_folds

    @property
    def n_folds(self) -> int:
        n_families = int(self.data.family_of.max()) + 1
        return n_families if self.one_at_a_time else min(N_FOLDS, n_families)

    def held_out(self, seed: Seed) -> Iterator[tuple[int, int, Bools]]:
        for repeat in range(self.n_repeats):
            masks = (
                (self.data.family_of == family for family in range(self.n_folds))
                if self.one_at_a_time
                else self.data.folds(N_FOLDS, seed / repeat)
            )
            for fold, held in enumerate(masks):
                yield repeat, fold, held


class Averages:
    """Running sums per row, whose size does not grow with the number of forests."""

    def __init__(self, n_rows: int, n_features: int, n_classes: int) -> None:
        self._counts = np.zeros((2, n_rows))  # this and the next: for each half of the repeats
        self._shap = np.zeros((2, n_rows, n_features, n_classes))
        self._directions = np.zeros((n_rows, n_features * n_classes), np.float32)
        self._probabilities, self._base, self._votes = (
            np.zeros((n_rows, n_classes)) for _ in range(3)
        )

    def add(self, rows: Ints, half: int, result: BlockOutput, part: slice = slice(None)) -> None:
        shap, probabilities = result["shap"][part], result["probabilities"][part]
        self._counts[half, rows] += 1
        self._shap[half, rows] += shap
        self._directions[rows] += unit(shap.reshape(len(rows), self._directions.shape[1]))
        self._probabilities[rows] += probabilities
        self._base[rows] += result["base"]
        self._votes[rows, probabilities.argmax(axis=1)] += 1

    def _mean(self, total: Floats) -> Floats:
        return np.asarray((total.T / np.maximum(self._counts.sum(axis=0), 1)).T)

    @property
    def probabilities(self) -> Floats:
        return self._mean(self._probabilities)

    @property
    def base_values(self) -> Floats:
        return self._mean(self._base)

    @property
    def shap(self) -> Floats:
        """(n_rows, n_features, n_classes)."""
        return self._mean(self._shap.sum(axis=0))

    @property
    def vote_shares(self) -> Floats:
        """How often the single forests chose each class."""
        return self._mean(self._votes)

    @property
    def refit_distance(self) -> Floats:
        """The mean cosine distance between two forests' vectors for one row."""
        count = self._counts.sum(axis=0)
        similarities = np.sum(self._directions.astype(float) ** 2, axis=1) - count
        return np.asarray(1 - similarities / (count * (count - 1))).clip(0, 2)

    def halves(self) -> Floats:
        return self._shap


def noise_floor(first_half: Floats, second_half: Floats) -> Floats:
    """Return the distance to expect between two whole runs. Each half has twice their variance."""
    return cosine_distance(first_half, second_half) / 2


def run_forests(
    visits: Visits,
    scheme: Scheme,
    views: Views,
    extra: Floats,
    extra_subjects: Ints,
    seed: Seed,
    executor: Executor,
) -> tuple[Averages, Averages, Counter[tuple[int, int]]]:
    """Return averages for the `views` and for the `extra` rows, and the settings that tuning chose.

    The extra rows go through the first few repeats only, held out along with their subjects.
    """
    n_rows, subjects = len(views.visits), visits.subjects[views.visits]
    shape = (int(visits.player_of.max()) + 1, visits.sample.n_outputs)
    shared = (
        visits,
        np.concatenate([views.table(visits.sample.features, visits.player_of), extra]),
    )
    own = Averages(n_rows, *shape)
    others = Averages(len(extra), *shape)
    settings = Counter[tuple[int, int]]()

    def plans() -> Iterator[tuple[Block, int, Ints, Ints]]:
        for repeat, fold, held in scheme.held_out(seed / "partitions"):
            rows = np.flatnonzero(held[subjects])
            more = np.flatnonzero(held[extra_subjects] & (repeat < N_REFERENCE_REPEATS))
            arguments = (~held, np.concatenate([rows, n_rows + more]))
            block = Block(explain_block, shared, seed / repeat / fold, arguments)
            yield block, repeat % 2, rows, more

    to_run, to_add = tee(plans())
    results = executor.run(plan[0] for plan in to_run)
    for done, (result, (_, half, rows, more)) in enumerate(zip(results, to_add, strict=True), 1):
        own.add(rows, half, result, slice(len(rows)))
        others.add(more, half, result, slice(len(rows), None))
        settings[int(result["settings"][0]), int(result["settings"][1])] += 1
        executor.advance(done / scheme.n_forests)
    return own, others, settings


def _final_block(visits: Visits, seed: Seed) -> BlockOutput:
    model, _ = tuned_forest(visits, np.ones(visits.subjects.max() + 1, bool), seed)
    return model.trees._asdict() | {"background": model.background}


def final_model(visits: Visits, seed: Seed, executor: Executor) -> AveragingForest:
    """Return the mean of several forests on all subjects, for new visits."""
    results = list(
        executor.run_all(
            [Block(_final_block, visits, seed / number) for number in range(N_FINAL_FORESTS)]
        )
    )
    forests = [Trees(*(result[name] for name in Trees._fields)) for result in results]
    return AveragingForest(mean_of(forests), background=results[0]["background"])
