"""A number, such as a score or its yearly change. Labels are floats, and there is one output."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from cohortlens.arrays import Array, Bools, Floats, Ints
from cohortlens.errors import CohortError
from cohortlens.limits import LARGEST_NUMBER
from cohortlens.outcomes.base import Outcome
from cohortlens.seeds import Seed
from cohortlens.stats import regression, within
from cohortlens.stats.calibration import Rescaling
from cohortlens.stats.performance import Predictions, ScoredRows
from cohortlens.stats.regression import NUMBER_METRICS
from cohortlens.stats.sample_size import for_a_number

# The removal rule, which `benchmarks/outliers.py` tests.
MOST_DEVIATIONS = 3.0
LEAST_SHARE = 0.025  # errors with a normal distribution put a tenth of this beyond the limit
_FIFTHS = ("lowest fifth", "second fifth", "middle fifth", "fourth fifth", "highest fifth")


@dataclass(frozen=True)
class Number(Outcome):
    """`names` holds the measurement's name."""

    kind = task = labelled_by = "number"
    metrics = NUMBER_METRICS
    headline_name, chance, error_name = "r2", 0.0, "rmse"
    bias_name = "mean_error"
    linear_model = "ridge"
    calibrator = Rescaling
    units = "prediction"
    agreement_meaning = "the closeness, from 0 to 1, of predictions to the subject's own outcome"
    least_strata = 1

    @classmethod
    def of(cls, y: Array, name: str) -> tuple[Self, Array]:
        outcome = cls((name,))
        labels = outcome.encoded(y, name)
        if np.ptp(labels) == 0:
            raise CohortError(f"{name} is {labels[0]:g} in every row: there is nothing to predict.")
        return outcome, labels

    def encoded(self, values: Any, name: str) -> Array:
        try:
            labels = pd.Series(values).to_numpy(float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise CohortError(f"For a {self.kind} outcome, {name} must hold numbers.") from error
        if np.any(np.abs(labels) > LARGEST_NUMBER):
            raise CohortError(f"{name} holds an infinite or absurdly large value.")
        return labels

    def decoded(self, labels: Array) -> Any:
        return labels

    def subject_labels(self, labels: Array, subjects: Ints, strata: Ints) -> dict[str, Any]:
        means = np.bincount(subjects, labels) / np.bincount(subjects)
        return {"label": means, "group": pd.array(self.strata_names, "str")[strata]}

    @property
    def strata_names(self) -> tuple[str, ...]:
        return _FIFTHS

    def strata(self, labels: Array) -> Ints:
        """Equal values share a fifth, so a fifth may be large or empty."""
        return np.asarray((rankdata(labels) - 0.5) * len(_FIFTHS) // len(labels), np.int64)

    def shortage(self, counts: Ints, total: int, least: int) -> tuple[str, int, str] | None:
        return ("The data", total, str(2 * least)) if total < 2 * least else None

    def targets(self, labels: Array) -> Floats:
        return np.asarray(labels[:, None], float)

    def constant(self, labels: Array, weights: Floats) -> Floats:
        return np.array([np.average(labels, weights=weights)])

    def calibrated(self, outputs: Floats, labels: Array, weights: Floats) -> Rescaling:
        return Rescaling.fit(outputs, labels, weights)

    def agreement(self, outputs: Floats, labels: Array) -> Floats:
        return closeness(outputs[..., 0] - labels, labels)

    def likeness(self, labels: Array, others: Array) -> Array:
        return closeness(labels[:, None] - others, others)

    def margins(self, outputs: Floats, labels: Array, weights: Floats, constant: Floats) -> Floats:
        # A row with less weight was measured less well, and may miss by more.
        errors = np.abs(outputs[:, 0] - labels) * np.sqrt(weights)
        # From the mean, which outliers inflate less than the SD, and a ceiling cannot make zero.
        deviation = np.sqrt(np.pi / 2) * errors.mean()
        return np.asarray(1 - errors / max(MOST_DEVIATIONS * deviation, 1e-300))

    def contradicted(self, margins: Floats) -> Bools:
        return np.asarray((margins < 0) & (np.mean(margins < 0) >= LEAST_SHARE))

    def describe_refutation(self) -> str:
        return self._describe("every member of the blend, fitted without them,")

    def describe_rule(self) -> str:
        return self._describe(
            "a blend of out-of-bag predictions from two forests and a ridge regression"
        )

    def _describe(self, judge: str) -> str:
        return (
            f"A subject was removed if {judge} "
            f"missed their outcome by more than {MOST_DEVIATIONS:g} standard "
            "deviations of all such errors, estimated from their mean absolute size. No one was "
            f"removed unless {LEAST_SHARE:.1%} of subjects met that rule, and no fifth of the "
            "outcome lost more than half."
        )

    def doubt(self, label: Any, similar: Array, agreement: float) -> str | None:
        if similar.min() <= label <= similar.max() or agreement > 0.5:
            return None
        return (
            f"The outcome, {label:.3g}, is {'higher' if label > similar.max() else 'lower'} than "
            f"that of all {len(similar)} most similar subjects, whose median is "
            f"{np.median(similar):.3g}."
        )

    def performance(self, predictions: Predictions, rows: ScoredRows, seed: Seed) -> pd.DataFrame:
        return regression.performance(predictions, rows, seed)

    def sample_sizes(
        self, predictions: Predictions, rows: ScoredRows, n_parameters: int
    ) -> pd.DataFrame:
        r2 = regression.r2(predictions.risks[None], rows.labels, rows.weights[None]).item()
        return for_a_number(r2, n_parameters)

    def curves(self, models: dict[str, Predictions], rows: ScoredRows) -> dict[str, pd.DataFrame]:
        table = regression.calibration_table(next(iter(models.values())).risks[:, 0], rows)
        return {"calibration": table.assign(**{"class": self.names[0], "output": "risk"})}

    def headline_within(
        self, outputs: Floats, labels: Array, weights: Floats, groups: list[Ints]
    ) -> Floats:
        return within.r2(outputs[:, 0], labels, weights, groups)

    def predictions_table(
        self, keys: pd.DataFrame, predictions: Predictions, labels: Array
    ) -> pd.DataFrame:
        return keys.assign(label=labels, predicted=predictions.risks[:, 0])


@dataclass(frozen=True)
class Slope(Number):
    """A measurement's change per year, predicted from the baseline."""

    kind = labelled_by = "slope"


def closeness(errors: Floats, labels: Array) -> Floats:
    return np.asarray(np.exp(-0.5 * errors**2 / max(labels.var(), 1e-300)))
