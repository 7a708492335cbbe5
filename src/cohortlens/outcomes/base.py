"""What valuation, removal and evaluation ask of an outcome."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from cohortlens.arrays import Array, Bools, Floats, Ints
from cohortlens.errors import CohortError, listing
from cohortlens.seeds import Seed
from cohortlens.stats import within
from cohortlens.stats.calibration import Calibrator
from cohortlens.stats.intervals import Interval, percentile_interval, resample_subjects
from cohortlens.stats.metrics import Metric, weighted_mean
from cohortlens.stats.performance import Predictions, ScoredRows
from cohortlens.stats.thresholds import Risk, threshold_table

# What has the ratios, what it is set against unless that is the rest, and their logarithms.
LogRatios = tuple[str, str | None, Floats]


@dataclass(frozen=True)
class Outcome(ABC):
    """A kind of outcome, and the `names` of a model's outputs for it.

    It holds no rows. Its methods take `labels`, an array with one entry per row, and `outputs`,
    whose last two axes are the row and the name.
    """

    names: tuple[str, ...]

    kind: ClassVar[str]  # as `--outcome` spells it
    task: ClassVar[str]  # chooses the learners and the report's words
    labelled_by: ClassVar[str]  # chooses how a cohort's rows get their labels
    metrics: ClassVar[dict[str, Metric]]  # the first is the default
    headline_name: ClassVar[str]
    chance: ClassVar[float]  # the headline score of a model that knows nothing
    error_name: ClassVar[str]  # a loss, which also punishes poor calibration
    bias_name: ClassVar[str]
    linear_model: ClassVar[str]
    calibrator: ClassVar[type[Calibrator]]
    units: ClassVar[str]  # of a model's outputs
    agreement_meaning: ClassVar[str]
    least_strata: ClassVar[int]  # that a coalition must hold to be fitted
    revealed_by: ClassVar[tuple[str, ...]] = ()  # roles that hold the outcome itself

    @classmethod
    def metric_name(cls, name: str | None) -> str:
        """Check the name of one of this outcome's metrics. None is its default."""
        if name is None:
            return next(iter(cls.metrics))
        if name not in cls.metrics:
            raise CohortError(
                f"For a {cls.kind} outcome, the metric must be one of {listing(cls.metrics)}, not "
                f"{name!r}."
            )
        return name

    def own_metrics(self) -> dict[str, Metric]:
        """Return `metrics`, ready for this outcome's outputs."""
        return self.metrics

    def metric_named(self, name: str | None) -> Metric:
        return self.own_metrics()[self.metric_name(name)]

    @property
    def headline(self) -> Metric:
        return self.metric_named(self.headline_name)

    @property
    def error(self) -> Metric:
        return self.metric_named(self.error_name)

    @property
    def classes(self) -> tuple[str, ...]:
        return ()

    @property
    def n_outputs(self) -> int:
        return len(self.names)

    @property
    def times(self) -> Floats | None:
        """When the outputs after the first apply, if they are risks over time."""
        return None

    @property
    def facts(self) -> dict[str, Any]:
        """What a run stores of the outcome, beyond its kind and names."""
        return {}

    @classmethod
    def described_by(cls, names: tuple[str, ...], facts: dict[str, Any]) -> Self:
        """Return the outcome whose `facts` are among these."""
        return cls(names)

    # Labels

    @classmethod
    @abstractmethod
    def of(cls, y: Array, name: str) -> tuple[Self, Array]:
        """Return the outcome that a user's array holds, and its labels."""

    @abstractmethod
    def encoded(self, values: Any, name: str) -> Array:
        """Return the labels of values as users see them. A missing one is not yet known."""

    @abstractmethod
    def decoded(self, labels: Array) -> Any:
        """Undo `encoded`."""

    def label_columns(self, labels: Array) -> dict[str, Any]:
        """Return the labels as columns of a table."""
        return {"label": self.decoded(labels)}

    @abstractmethod
    def subject_labels(self, labels: Array, subjects: Ints, strata: Ints) -> dict[str, Any]:
        """Return the columns that describe each subject, who has the given stratum."""

    # Splitting

    @property
    @abstractmethod
    def strata_names(self) -> tuple[str, ...]: ...

    @abstractmethod
    def strata(self, labels: Array) -> Ints:
        """Put each row into a group of like outcomes. Splits keep the groups' shares."""

    @abstractmethod
    def shortage(self, counts: Ints, total: int, least: int) -> tuple[str, int, str] | None:
        """Say who has too few subjects, how many they have, and what is needed. None if no one.

        `counts` are per stratum, and `least` is what one class of two would need.
        """

    # Fitting

    @abstractmethod
    def targets(self, labels: Array) -> Floats:
        """Return the outputs of a model that is always right."""

    @abstractmethod
    def constant(self, labels: Array, weights: Floats) -> Floats:
        """Return the one row of outputs that a model without subjects gives."""

    def feasible(self, outputs: Floats) -> Floats:
        """Return the nearest outputs that a model could give."""
        return outputs

    def mean_of_votes(self, votes: Floats, counts: Floats, constant: Floats) -> Floats:
        """Average `counts` summed outputs per row. A row without any gets the `constant`."""
        return np.asarray((votes + 1e-6 * constant) / (counts[..., None] + 1e-6))

    @abstractmethod
    def calibrated(self, outputs: Floats, labels: Array, weights: Floats) -> Calibrator:
        """Fit the `calibrator` on held-out outputs."""

    # Judging records

    @abstractmethod
    def agreement(self, outputs: Floats, labels: Array) -> Floats:
        """Return how well each output agrees with its row's label, from 0 to 1."""

    @abstractmethod
    def likeness(self, labels: Array, others: Array) -> Array:
        """Return the agreement between each of `labels` and each of `others`."""

    @abstractmethod
    def margins(self, outputs: Floats, labels: Array, weights: Floats, constant: Floats) -> Floats:
        """Return how far each label leads its rivals. Below zero, the outputs speak against it."""

    @abstractmethod
    def contradicted(self, margins: Floats) -> Bools:
        """Return which subjects to remove, given their mean margins."""

    def refuted(self, margins: Floats) -> Bools:
        """Like `contradicted`, for a blend. `margins` are the best that any member gives."""
        return self.contradicted(margins)

    def describe_refutation(self) -> str:
        """Return the removal rule for a blend, for a methods section."""
        return self.describe_rule()

    @abstractmethod
    def describe_rule(self) -> str:
        """Return the removal rule, for a methods section."""

    @abstractmethod
    def doubt(self, label: Any, similar: Array, agreement: float) -> str | None:
        """Say why a label looks wrong beside those of the most `similar` subjects, if it does."""

    def may_change_later(self, labels: Array) -> Bools:
        """Mark the labels that a longer follow-up could have overturned."""
        return np.zeros(len(labels), bool)

    def leaving(self, labels: Array) -> Array | None:
        """Return labels whose event is to leave the study early, if enough subjects did."""
        return None

    # Scoring

    @abstractmethod
    def performance(self, predictions: Predictions, rows: ScoredRows, seed: Seed) -> pd.DataFrame:
        """Return `metric, class, estimate, low, high`."""

    @property
    def score_names(self) -> tuple[str, str, str]:
        return self.headline.name, self.error.name, self.bias_name

    def scores(self, predictions: Predictions, rows: ScoredRows, seed: Seed) -> dict[str, Interval]:
        """Return the headline, the error and the bias of the last output, as for a subgroup."""
        misses = predictions.risks[:, -1] - self.targets(rows.labels)[:, -1]
        bias = resample_subjects(partial(weighted_mean, misses), rows.clusters, rows.weights, seed)
        intervals = (
            self.headline_score(predictions, rows, seed),
            percentile_interval(_resampled(self.error, predictions, rows, seed)),
            percentile_interval(bias),
        )
        return dict(zip(self.score_names, intervals, strict=True))

    def headline_score(self, predictions: Predictions, rows: ScoredRows, seed: Seed) -> Interval:
        return self.headline_interval(_resampled(self.headline, predictions, rows, seed), rows)

    def headline_interval(self, draws: Floats, rows: ScoredRows) -> Interval:
        """Summarise the resampled headline score of what may be a small group."""
        return percentile_interval(draws)

    @property
    def takes_threshold(self) -> bool:
        """Whether one threshold of risk says who is positive."""
        return False

    def risks(self, predictions: Predictions, rows: ScoredRows) -> list[Risk]:
        """Return each risk that a decision could rest on."""
        return []

    def thresholds(
        self, models: dict[str, Predictions], rows: ScoredRows, seed: Seed
    ) -> pd.DataFrame | None:
        """Return each model's `threshold_table` for each of its risks, if there are any."""
        tables = [
            threshold_table(risk, rows, each.threshold, seed).assign(model=name)
            for name, each in models.items()
            for risk in self.risks(each, rows)
        ]
        return pd.concat(tables, ignore_index=True) if tables else None

    @abstractmethod
    def sample_sizes(
        self, predictions: Predictions, rows: ScoredRows, n_parameters: int
    ) -> pd.DataFrame:
        """Return the subjects that Riley's criteria ask for, given these held-out predictions."""

    def log_ratios(self, changes: Floats, against_the_rest: bool) -> list[LogRatios]:
        """Read changes (n, n_scores) in a linear model's scores as ratios, if they are any."""
        return []

    @abstractmethod
    def curves(self, models: dict[str, Predictions], rows: ScoredRows) -> dict[str, pd.DataFrame]:
        """Return the tables behind the figures of performance. The first model is the study's."""

    @abstractmethod
    def predictions_table(
        self, keys: pd.DataFrame, predictions: Predictions, labels: Array
    ) -> pd.DataFrame:
        """Return the rows of `predictions.csv`."""

    def subject_tables(
        self, keys: pd.DataFrame, predictions: Predictions
    ) -> dict[str, pd.DataFrame]:
        """Return the tables that say more of each row's prediction."""
        return {}

    def headline_within(
        self, outputs: Floats, labels: Array, weights: Floats, groups: list[Ints]
    ) -> Floats:
        """Return the headline score per weighting, comparing only rows of one of the `groups`."""
        return within.mean_over_groups(
            lambda rows: self.headline(outputs[None, rows], labels[rows], weights[:, rows])[0],
            lambda rows: weights[:, rows].sum(axis=1),
            groups,
        )

    def fewest_in_a_group(self, rows: ScoredRows) -> int:
        """Return the fewest people on whom the headline score of these rows rests."""
        return rows.n_subjects()


def _resampled(metric: Metric, predictions: Predictions, rows: ScoredRows, seed: Seed) -> Floats:
    outputs = predictions.scored_by(metric)[None]
    return resample_subjects(
        lambda weights: metric.statistic(outputs, rows.labels, weights)[0],
        rows.clusters,
        rows.weights,
        seed,
    )
