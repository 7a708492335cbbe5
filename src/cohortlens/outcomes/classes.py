"""Classes, such as diagnoses. Labels are places in `names`, and outputs are probabilities."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from cohortlens.arrays import Array, Bools, Floats, Ints
from cohortlens.errors import CohortError, listing
from cohortlens.limits import check_classes
from cohortlens.outcomes.base import LogRatios, Outcome
from cohortlens.seeds import Seed
from cohortlens.stats import performance as scores
from cohortlens.stats import within
from cohortlens.stats.calibration import PlattScaling
from cohortlens.stats.intervals import Interval, share_interval
from cohortlens.stats.metrics import CLASS_METRICS
from cohortlens.stats.performance import Predictions, ScoredRows
from cohortlens.stats.sample_size import for_a_class
from cohortlens.stats.thresholds import Risk

# The removal rule. These were fixed on the development sets of `benchmarks/quality.py`.
MARGIN = 0.15  # by which another class must lead
# A few contradicted labels are usually hard but learnable cases, unless they are glaring.
LEAST_SHARE = 0.05
GLARING_MARGIN, LEAST_GLARING_SHARE = 0.7, 0.015
# A blend gains from hard cases that a forest is misled by, so it keeps more of them.
BLEND_MARGIN = 0.5


@dataclass(frozen=True)
class Classes(Outcome):
    """Mildest first. Of two, the second is positive."""

    # The classes as the user's array held them, if they were not text.
    originals: tuple[Any, ...] | None = field(default=None, compare=False)

    kind = task = labelled_by = "class"
    metrics = CLASS_METRICS
    headline_name, chance, error_name = "auc", 0.5, "brier"
    bias_name = "mean_risk_error"
    linear_model = "logistic"
    calibrator = PlattScaling
    units = "probability"
    agreement_meaning = "the probability of the subject's own label"
    least_strata = 2

    @property
    def classes(self) -> tuple[str, ...]:
        return self.names

    @classmethod
    def of(cls, y: Array, name: str) -> tuple[Self, Array]:
        labels, classes = pd.factorize(y, sort=True)
        check_classes(names := list(map(str, classes)), name)
        return cls(tuple(names), tuple(classes)), labels

    def encoded(self, values: Any, name: str) -> Array:
        given = pd.Index(values)
        labels = pd.Index(self.originals or self.names).get_indexer(given)
        if (unknown := (labels < 0) & given.notna()).any():
            raise CohortError(f"{name} holds {listing(given[unknown].unique())}, which y does not.")
        return np.asarray(labels)

    def decoded(self, labels: Array) -> Any:
        return pd.array([*self.names, None], "str")[labels]

    def subject_labels(self, labels: Array, subjects: Ints, strata: Ints) -> dict[str, Any]:
        return {"label": self.decoded(strata)}

    @property
    def strata_names(self) -> tuple[str, ...]:
        return self.names

    def strata(self, labels: Array) -> Ints:
        return labels

    def shortage(self, counts: Ints, total: int, least: int) -> tuple[str, int, str] | None:
        for name, count in zip(self.names, counts.tolist(), strict=True):
            if count < least:
                return (
                    f"Class {name!r}",
                    count,
                    f'{least} per class. Join it to another with --merge "NAME={name},OTHER", or '
                    "leave it out with --classes",
                )
        return None

    def targets(self, labels: Array) -> Floats:
        return np.eye(len(self.names))[labels]

    def constant(self, labels: Array, weights: Floats) -> Floats:
        return np.asarray(np.bincount(labels, weights, len(self.names)) / weights.sum())

    def feasible(self, outputs: Floats) -> Floats:
        return outputs.clip(1e-6)

    def mean_of_votes(self, votes: Floats, counts: Floats, constant: Floats) -> Floats:
        votes = votes + 1e-6 * constant
        return np.asarray(votes / votes.sum(axis=-1, keepdims=True))

    def calibrated(self, outputs: Floats, labels: Array, weights: Floats) -> PlattScaling:
        return PlattScaling.fit(outputs, labels, weights)

    def agreement(self, outputs: Floats, labels: Array) -> Floats:
        return outputs[..., np.arange(len(labels)), labels]

    def likeness(self, labels: Array, others: Array) -> Array:
        return np.asarray(labels[:, None] == others)

    def margins(self, outputs: Floats, labels: Array, weights: Floats, constant: Floats) -> Floats:
        own = self.targets(labels).astype(bool)

        def lead(chances: Floats) -> Floats:
            rival = np.where(own, 0, chances).max(axis=1)
            return np.asarray((chances[own] - rival) / chances.sum(axis=1))

        # A label must lose both as the classes are and as if they were equally common:
        # otherwise every member of a rare class would look wrong.
        return np.maximum(lead(outputs), lead(outputs / constant))

    def contradicted(self, margins: Floats) -> Bools:
        contradicted = margins < -MARGIN
        glaring = np.mean(margins < -GLARING_MARGIN) >= LEAST_GLARING_SHARE
        return np.asarray(contradicted & (contradicted.mean() >= LEAST_SHARE or glaring))

    def refuted(self, margins: Floats) -> Bools:
        return margins < -BLEND_MARGIN

    def describe_refutation(self) -> str:
        return (
            "A subject was removed if every member of the blend, fitted without them, favoured "
            f"another class by more than {BLEND_MARGIN:g} in probability, both before and after "
            "correcting for class sizes. No class lost more than half."
        )

    def describe_rule(self) -> str:
        return (
            "A subject was removed if a blend of out-of-bag predictions from two forests and a "
            f"logistic model favoured another class by more than {MARGIN:g}, both before and after "
            f"correcting for class sizes. No one was removed unless {LEAST_SHARE:.0%} of subjects "
            f"met that rule, or {LEAST_GLARING_SHARE:.1%} by a margin of {GLARING_MARGIN:g}, and "
            "no class lost more than half."
        )

    def doubt(self, label: Any, similar: Array, agreement: float) -> str | None:
        against = int(np.sum(similar != label))
        if 2 * against <= len(similar) and agreement >= 0.8 / len(self.names):
            return None
        models = f"fitted without this subject give the label a probability of {agreement:.0%}."
        if 2 * against <= len(similar):
            return f"Models {models}"
        return (
            f"The label disagrees with similar subjects: {against} of the {len(similar)} most "
            f"similar have another, and models {models}"
        )

    def may_change_later(self, labels: Array) -> Bools:
        return np.asarray(labels == 0)

    def performance(self, predictions: Predictions, rows: ScoredRows, seed: Seed) -> pd.DataFrame:
        return scores.performance(predictions, rows, seed)

    def headline_interval(self, draws: Floats, rows: ScoredRows) -> Interval:
        """Resampling a few well-parted cases shows no spread, so the limits have a floor.

        It is that of a share of as many cases as give the AUC's variance under chance.
        """
        fewest, everyone = self.fewest_in_a_group(rows), rows.n_subjects()
        return share_interval(draws, round(3 * fewest * max(1 - fewest / everyone, 0.5)))

    @property
    def takes_threshold(self) -> bool:
        return len(self.names) == 2

    def risks(self, predictions: Predictions, rows: ScoredRows) -> list[Risk]:
        return [
            Risk(self.names[label], predictions.risks[:, label], rows.labels == label)
            for label in rows.reported_labels
        ]

    def sample_sizes(
        self, predictions: Predictions, rows: ScoredRows, n_parameters: int
    ) -> pd.DataFrame:
        tables = (for_a_class(risk, rows, n_parameters) for risk in self.risks(predictions, rows))
        return pd.concat(tables, ignore_index=True)

    def log_ratios(self, changes: Floats, against_the_rest: bool) -> list[LogRatios]:
        first, *others = self.names
        if len(others) == 1:
            return [(others[0], first, changes[:, 0])]
        if against_the_rest:
            return [(name, None, own) for name, own in zip(self.names, changes.T, strict=True)]
        leads = changes[:, 1:] - changes[:, :1]
        return [(name, first, own) for name, own in zip(others, leads.T, strict=True)]

    def curves(self, models: dict[str, Predictions], rows: ScoredRows) -> dict[str, pd.DataFrame]:
        roc = [scores.roc_curves(each, rows).assign(model=name) for name, each in models.items()]
        return {
            "calibration": scores.calibration_curves(next(iter(models.values())), rows),
            "roc": pd.concat(roc, ignore_index=True),
        }

    def headline_within(
        self, outputs: Floats, labels: Array, weights: Floats, groups: list[Ints]
    ) -> Floats:
        return within.auc(outputs, labels, weights, groups)

    def predictions_table(
        self, keys: pd.DataFrame, predictions: Predictions, labels: Array
    ) -> pd.DataFrame:
        return scores.predictions_table(keys, predictions, self.names, labels)

    def fewest_in_a_group(self, rows: ScoredRows) -> int:
        return sorted(map(rows.n_subjects, range(len(self.names))))[-2]
