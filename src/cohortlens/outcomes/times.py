"""A time to an event. Labels are `EVENT_TIMES`; outputs are a score, then risks over time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from cohortlens.arrays import Array, Bools, Floats, Ints
from cohortlens.errors import CohortError
from cohortlens.outcomes.base import LogRatios, Outcome
from cohortlens.outcomes.horizons import default_horizon, time_grid
from cohortlens.outcomes.numbers import closeness
from cohortlens.seeds import Seed
from cohortlens.stats import time_performance as scores
from cohortlens.stats import within
from cohortlens.stats.events import CENSORED, COMPETING, EVENT, NOT_YET_KNOWN, event_times
from cohortlens.stats.incidence import aalen_johansen, censoring_weights, censoring_weights_at
from cohortlens.stats.metrics import Metric
from cohortlens.stats.performance import Predictions, ScoredRows
from cohortlens.stats.sample_size import for_a_time
from cohortlens.stats.thresholds import Risk
from cohortlens.stats.time_calibration import CurveScaling
from cohortlens.stats.time_metrics import is_case

# The removal rule.
LEAST_ODDS = 5.0  # against the recorded course
LEAST_SHARE = 0.02  # fewer than this are left alone: some true courses are that unlikely

ENDINGS = ("censored", "event", "competing event")  # by status
_STRATA = ("event-free", "event", "competing event", "censored early")
_CENSORED_EARLY = 3
_LEAST_LEAVING = 20  # to learn who they are
_LEAST_RISK = 1e-6
_SLIGHT_ERROR = 0.05  # keeps the agreement of those who were hardly followed near one half


@dataclass(frozen=True)
class Times(Outcome):
    """`names` holds the outcome's name. After the competing event, the other cannot happen."""

    horizons: tuple[float, ...] = ()  # ascending
    event: str = "the event"
    competing: str | None = None

    kind = task = labelled_by = "time"
    metrics = scores.metrics_at(())
    headline_name, chance, error_name = "concordance", 0.5, "brier"
    bias_name = "mean_risk_error"
    # A survival forest cannot split a small coalition, so its values take far more fits.
    linear_model = "cox"
    calibrator = CurveScaling
    units = "risk"
    agreement_meaning = (
        "how well predictions explain the subject's own course, from 0 to 1, where the cohort's "
        "average curve scores 0.5"
    )
    least_strata = 1
    revealed_by = ("follow_up",)

    def at(
        self, horizons: Iterable[float], event: str = "the event", competing: str | None = None
    ) -> Self:
        """Name the events, and set the horizons unless there are none."""
        chosen = tuple(sorted(map(float, horizons))) or self.horizons
        return replace(self, horizons=chosen, event=event, competing=competing)

    @property
    def facts(self) -> dict[str, Any]:
        return {"horizons": list(self.horizons), "event": self.event, "competing": self.competing}

    @classmethod
    def described_by(cls, names: tuple[str, ...], facts: dict[str, Any]) -> Self:
        return cls(names).at(facts["horizons"], facts["event"], facts["competing"])

    @property
    def times(self) -> Floats:
        return np.array(time_grid(self.horizons))

    @property
    def n_outputs(self) -> int:
        return 1 + self.times.size

    def own_metrics(self) -> dict[str, Metric]:
        return scores.metrics_at(time_grid(self.horizons))

    # Labels

    @classmethod
    def of(cls, y: Array, name: str) -> tuple[Self, Array]:
        """The horizon is the default one, until `at` sets others."""
        labels = cls((name,)).encoded(y, name)
        if not np.any(labels["status"] == EVENT):
            raise CohortError(f"Nobody in {name} has the event: there is nothing to predict.")
        return cls((name,), (default_horizon(labels),)), labels

    def encoded(self, values: Any, name: str) -> Array:
        """Take an array of `EVENT_TIMES`, or pairs of a time and a status."""
        given = np.asarray(values)
        if given.dtype.names == ("time", "status"):
            return event_times(given["time"], given["status"])
        pairs = [(np.nan, NOT_YET_KNOWN) if pair is None else pair for pair in given]
        return event_times(*zip(*pairs, strict=True))

    def decoded(self, labels: Array) -> Any:
        """Say how each follow-up ended."""
        return pd.array([*ENDINGS, None], "str")[labels["status"]]

    def label_columns(self, labels: Array) -> dict[str, Any]:
        return {"label": self.decoded(labels), "months": labels["time"]}

    def subject_labels(self, labels: Array, subjects: Ints, strata: Ints) -> dict[str, Any]:
        firsts = labels[np.unique(subjects, return_index=True)[1]]
        return self.label_columns(firsts) | {"group": pd.array(_STRATA, "str")[strata]}

    # Splitting

    @property
    def strata_names(self) -> tuple[str, ...]:
        return _STRATA

    def strata(self, labels: Array) -> Ints:
        """Return each row's state at the last horizon."""
        time, status, last = labels["time"], labels["status"], self.horizons[-1]
        states = np.where(time <= last, status, 0).astype(np.int64)
        return np.where((status == CENSORED) & (time < last), _CENSORED_EARLY, states)

    def shortage(self, counts: Ints, total: int, least: int) -> tuple[str, int, str] | None:
        if counts[EVENT] < least:
            who = f"The group with the event by the horizon of {self.horizons[-1]:g}"
            return who, int(counts[EVENT]), f"{least}. A later --horizon may hold more"
        return ("The data", total, str(2 * least)) if total < 2 * least else None

    # Fitting

    def targets(self, labels: Array) -> Floats:
        """Each case counts for those like it who left, so the means are cumulative incidences."""
        weightings = censoring_weights_at(labels, np.ones(len(labels)), self.times)
        pairs = zip(weightings, self.times, strict=True)
        return _scored(np.column_stack([known * is_case(labels, time) for known, time in pairs]))

    def constant(self, labels: Array, weights: Floats) -> Floats:
        return _scored(aalen_johansen(labels, weights, self.times).risk)

    def feasible(self, outputs: Floats) -> Floats:
        risks = outputs[..., 1:].clip(_LEAST_RISK, 1 - _LEAST_RISK)
        return _scored(np.maximum.accumulate(risks, axis=-1))

    def mean_of_votes(self, votes: Floats, counts: Floats, constant: Floats) -> Floats:
        # Each model's own score has a scale of its own.
        return _scored(super().mean_of_votes(votes, counts, constant)[..., 1:])

    def calibrated(self, outputs: Floats, labels: Array, weights: Floats) -> CurveScaling:
        return CurveScaling.fit(outputs, labels, weights, self.times)

    # Judging records

    def _course(self, labels: Array) -> tuple[Bools, Bools]:
        """Return (n_rows, n_times) twice: who has had the event, and whose record can be judged.

        A death is no sign of a wrong record, so the dead are judged only while they lived.
        """
        cases = np.column_stack([is_case(labels, time) for time in self.times])
        return cases, cases | (labels["time"][:, None] >= self.times)

    def agreement(self, outputs: Floats, labels: Array) -> Floats:
        cases, judged = self._course(labels)
        own, usual = (
            _SLIGHT_ERROR + np.mean(judged * (each[..., 1:] - cases) ** 2, axis=-1)
            for each in (outputs, self.constant(labels, np.ones(len(labels))))
        )
        return np.asarray(usual / (usual + own))

    def likeness(self, labels: Array, others: Array) -> Array:
        """Compare the places that two rows can expect in the order of the `others`' events."""
        curve = aalen_johansen(others, np.ones(len(others)))

        def places(rows: Array) -> Floats:
            until = np.where(rows["status"] == COMPETING, np.inf, rows["time"])
            passed = np.append(0, curve.risk)[np.searchsorted(curve.times, until, "right")]
            return np.where(rows["status"] == EVENT, passed, (1 + passed) / 2)

        return closeness(places(labels)[:, None] - places(others), places(others))

    def margins(self, outputs: Floats, labels: Array, weights: Floats, constant: Floats) -> Floats:
        """Return the margin at the time when the outputs speak most against the record."""
        cases, judged = self._course(labels)
        own, usual = (np.where(cases, x[..., 1:], 1 - x[..., 1:]) for x in (outputs, constant))
        # A course must be unlikely both in itself and beside the cohort's average: otherwise
        # every early event would look wrong.
        odds = np.maximum(own / (1 - own), own / usual)
        return np.asarray(np.min((odds - 1) / (odds + 1), axis=1, where=judged, initial=1))

    def contradicted(self, margins: Floats) -> Bools:
        contradicted = margins < (1 - LEAST_ODDS) / (1 + LEAST_ODDS)
        return np.asarray(contradicted & (contradicted.mean() >= LEAST_SHARE))

    def describe_refutation(self) -> str:
        return self._describe("every member of the blend, fitted without them,")

    def describe_rule(self) -> str:
        return self._describe("a blend of out-of-bag predictions from two forests and a Cox model")

    def _describe(self, judge: str) -> str:
        return (
            f"A subject was removed if {judge} gave odds of more than {LEAST_ODDS:g} to 1 against "
            "their having had, or not had, the event by some time, and made that over "
            f"{LEAST_ODDS:g} times less "
            "likely than the cohort's average curve did. No one was removed unless "
            f"{LEAST_SHARE:.0%} of subjects met that rule, and risks were calibrated on everyone."
        )

    def doubt(self, label: Any, similar: Array, agreement: float) -> str | None:
        time, status = float(label["time"]), label["status"]
        earlier = int(is_case(similar, time).sum())
        later = int(np.sum((similar["time"] > time) | (similar["status"] == COMPETING)))
        among = f"of the {len(similar)} most similar"
        if agreement >= 0.45:
            return None
        if status == EVENT and time <= self.horizons[-1]:
            if 2 * later <= len(similar):
                return None
            return (
                f"Converted far earlier than similar subjects, at {time:.3g} months: {later} "
                f"{among} had not converted by then."
            )
        if 2 * earlier < len(similar):
            return None
        course = "Converted far later" if status == EVENT else "Stayed free of the event far longer"
        return (
            f"{course} than similar subjects, {'at' if status == EVENT else 'for'} {time:.3g} "
            f"months: {earlier} {among} had converted by then."
        )

    def leaving(self, labels: Array) -> Array | None:
        left = self.strata(labels) == _CENSORED_EARLY
        return event_times(labels["time"], left) if left.sum() >= _LEAST_LEAVING else None

    # Scoring

    def _by_horizon(self, predictions: Predictions) -> dict[float, Floats]:
        places = 1 + np.searchsorted(self.times, self.horizons)
        return dict(zip(self.horizons, predictions.risks[:, places].T, strict=True))

    def performance(self, predictions: Predictions, rows: ScoredRows, seed: Seed) -> pd.DataFrame:
        overall = (
            (metric, predictions.scored_by(metric)) for metric in self.own_metrics().values()
        )
        return scores.performance(overall, self._by_horizon(predictions), rows, seed)

    @property
    def takes_threshold(self) -> bool:
        return True

    def risks(self, predictions: Predictions, rows: ScoredRows) -> list[Risk]:
        return [
            Risk(
                f"{horizon:g}",
                own,
                is_case(rows.labels, horizon),
                partial(censoring_weights, rows.labels, horizon=horizon),
            )
            for horizon, own in self._by_horizon(predictions).items()
        ]

    def sample_sizes(
        self, predictions: Predictions, rows: ScoredRows, n_parameters: int
    ) -> pd.DataFrame:
        return for_a_time(scores.ranking(predictions.risks), self.horizons[-1], rows, n_parameters)

    def log_ratios(self, changes: Floats, against_the_rest: bool) -> list[LogRatios]:
        return [(self.names[0], None, changes[:, 0])]

    def curves(self, models: dict[str, Predictions], rows: ScoredRows) -> dict[str, pd.DataFrame]:
        own = next(iter(models.values()))
        return {
            "calibration": scores.calibration_table(self._by_horizon(own), rows),
            "risk_groups": scores.risk_groups(own.risks[:, 1:], self.times, rows),
        }

    def headline_within(
        self, outputs: Floats, labels: Array, weights: Floats, groups: list[Ints]
    ) -> Floats:
        ranking = scores.ranking(outputs)
        return within.concordance_until(ranking, labels, weights, groups, self.times[-1])

    def predictions_table(
        self, keys: pd.DataFrame, predictions: Predictions, labels: Array
    ) -> pd.DataFrame:
        risks = {f"risk_{time:g}": own for time, own in self._by_horizon(predictions).items()}
        score = scores.ranking(predictions.outputs)
        return keys.assign(**self.label_columns(labels), score=score, **risks)

    def subject_tables(
        self, keys: pd.DataFrame, predictions: Predictions
    ) -> dict[str, pd.DataFrame]:
        rows = keys.loc[keys.index.repeat(self.times.size)].reset_index(drop=True)
        months, risks = np.tile(self.times, len(keys)), predictions.risks[:, 1:].ravel()
        return {"risk_curves": rows.assign(months=months, risk=risks)}

    def fewest_in_a_group(self, rows: ScoredRows) -> int:
        cases = is_case(rows.labels, self.horizons[-1])
        return min(np.unique(rows.subjects[each]).size for each in (cases, ~cases))


def _scored(risks: Floats) -> Floats:
    """Return the outputs that have these risks, with their mean as the score."""
    return np.concatenate([risks.mean(axis=-1, keepdims=True), risks], axis=-1)
