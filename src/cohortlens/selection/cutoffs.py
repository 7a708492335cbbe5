"""The paper's removal curves and its three cutoffs."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.execution import Executor
from cohortlens.learners.base import Learner
from cohortlens.learners.dataset import Dataset
from cohortlens.seeds import Seed
from cohortlens.selection.removal import refit_without
from cohortlens.stats import metrics
from cohortlens.stats.intervals import interval_columns, percentile_interval, resample_subjects


@dataclass(frozen=True, eq=False)
class Curve:
    """Models fitted after removing the lowest-valued subjects, whatever their class."""

    values: Floats
    counts: Ints  # the numbers removed, ascending
    probabilities: dict[str, Floats]  # per set of subjects: (count, seed, row, class)

    def kept(self, count: int) -> Bools:
        return kept_after(self.values, count)

    def scores(self, statistic: metrics.Statistic, name: str, data: Dataset) -> Floats:
        """Return (count, seed)."""
        probabilities = self.probabilities[name]
        flat = probabilities.reshape(-1, *probabilities.shape[2:])
        return statistic(flat, data.labels, data.weights[None]).reshape(probabilities.shape[:2])

    def best_count(self, name: str, data: Dataset) -> int:
        """Return the number removed at the highest mean accuracy; the smallest, in a tie."""
        return int(
            self.counts[self.scores(metrics.accuracy, name, data).mean(axis=1).round(12).argmax()]
        )

    @property
    def zero_count(self) -> int:
        return int(min(np.sum(self.values < 0), self.counts[-1]))


def kept_after(values: Floats, count: int) -> Bools:
    return np.asarray(np.argsort(np.argsort(values, kind="stable")) >= count)


def removal_curve(
    train: Dataset,
    values: Floats,
    scored: dict[str, Dataset],
    learner: Learner,
    grid: tuple[int, int],
    seed: Seed,
    executor: Executor,
) -> Curve:
    """Refit at every `step` subjects removed, with `n_seeds` seeds: `grid` holds the two."""
    step, n_seeds = grid
    order = np.argsort(values, kind="stable")
    # Stop while every class still has two subjects.
    most = min(
        np.flatnonzero(train.strata[order] == label)[-2:][0] for label in np.unique(train.strata)
    )
    counts = np.union1d(np.arange(0, most + 1, step), [min(np.sum(values < 0), most)])
    masks = [kept_after(values, count) for count in counts for _ in range(n_seeds)]
    rows = replace(
        train, features=pd.concat([part.features[list(train.features)] for part in scored.values()])
    )
    states = np.tile((Seed(seed.root) / "curve seeds").states(n_seeds), len(counts))
    probabilities = refit_without(train, rows, learner, masks, seed, executor, states)
    parts = np.split(
        probabilities.reshape(len(counts), n_seeds, -1, len(train.classes)),
        np.cumsum([len(part.labels) for part in scored.values()])[:-1],
        axis=2,
    )
    return Curve(values, counts, dict(zip(scored, parts, strict=True)))


def curve_table(curve: Curve, scored: dict[str, Dataset]) -> pd.DataFrame:
    """Return the mean and spread over seeds, as in the paper's Tables 5, 7, 9 and 11."""
    tables = []
    for name, data in scored.items():
        table = pd.DataFrame({"cohort": name, "removed": curve.counts})
        for measure in (metrics.accuracy, metrics.f1):
            scores = curve.scores(measure, name, data)
            table[measure.__name__] = scores.mean(axis=1)
            table[f"{measure.__name__}_sd"] = scores.std(axis=1)
        tables.append(
            table.assign(
                no_information_rate=np.bincount(data.labels, data.weights).max()
                / data.weights.sum()
            )
        )
    return pd.concat(tables)


def cutoff_table(
    curve: Curve, scored: dict[str, Dataset], clinical: dict[str, Floats], seed: Seed
) -> pd.DataFrame:
    """Score each cutoff, with intervals over subjects and two paired comparisons of accuracy."""
    rows = []
    for name, data in scored.items():
        if name == "validation":
            continue
        cutoffs = {
            "none": 0,
            "zero": curve.zero_count,
            "max valid": curve.best_count("validation", scored["validation"]),
            "max test (optimistic)": curve.best_count(name, data),
        }
        places = np.searchsorted(curve.counts, list(cutoffs.values()))
        chosen = curve.probabilities[name][places]
        sets = np.concatenate(
            [chosen.reshape(-1, *chosen.shape[2:]), clinical.get(name, chosen[0, 0])[None]]
        )

        def accuracies(weights: Floats, sets: Floats = sets, labels: Ints = data.labels) -> Floats:
            each = metrics.accuracy(sets, labels, weights).T
            return np.column_stack(
                [each[:, :-1].reshape(len(weights), 4, -1).mean(axis=2), each[:, -1]]
            )

        draws = resample_subjects(accuracies, data.clusters, data.weights, seed)
        f1 = curve.scores(metrics.f1, name, data).mean(axis=1)
        for column, (cutoff, count) in enumerate(cutoffs.items()):
            own = draws[:, column]
            intervals = map(percentile_interval, (own, own - draws[:, 0], own - draws[:, -1]))
            rows.append((name, cutoff, count, f1[places[column]], *chain(*intervals)))
    measures = interval_columns("accuracy", "gain", "against_clinical")
    table = pd.DataFrame(rows, columns=["cohort", "cutoff", "removed", "f1", *measures])
    return table if clinical else table.assign(**dict.fromkeys(measures[-3:], np.nan))
