"""Was the sample large enough, and does the result rest on imputed values?"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools
from cohortlens.errors import CohortError, Resumable
from cohortlens.execution import Executor
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.encoding import MAX_CATEGORIES
from cohortlens.seeds import Seed
from cohortlens.selection import nested
from cohortlens.selection.evaluation import EVERYONE, SELECTED
from cohortlens.selection.procedure import Procedure
from cohortlens.stats.gains import Gains
from cohortlens.stats.performance import Predictions

N_STEPS = 4  # of the learning curve, whose last is the whole of each training set
_LEAST_PER_CLASS = 5
_LEAST_SCORED = 20
_FIGURES = ("estimate", "low", "high", "gain", "gain_low", "gain_high")


def n_parameters(features: pd.DataFrame) -> int:
    """Count a regression's slopes: one per number, and one per category but the first."""
    levels = features.select_dtypes(exclude="number").nunique().clip(2, MAX_CATEGORIES + 1)
    return int(features.shape[1] + (levels - 2).sum())


@dataclass(frozen=True, eq=False)
class Sufficiency:
    """The outer folds' models, fitted again on fewer subjects and scored on the same rows.

    Nobody is removed in these refits, so they are set against the model on everyone.
    """

    data: Dataset
    folds: list[nested.Fold]
    procedure: Procedure
    gains: Gains
    executor: Executor

    def tables(self, seed: Seed) -> dict[str, pd.DataFrame]:
        data, held_out = self.data, nested.held_out_predictions(self.folds)
        slopes = n_parameters(data.features)
        sizes = data.outcome.sample_sizes(held_out[SELECTED], data.scored, slopes)
        tables = {"sample_size": sizes.assign(subjects=data.n_subjects, parameters=slopes)}
        with self.executor.part(0, 0.7):
            tables["learning_curve"] = self._learning_curve(held_out[EVERYONE], seed / "curve")
        if data.features.isna().any(axis=None):
            with self.executor.part(0.7, 1):
                tables["complete_cases"] = self._complete(held_out[EVERYONE], seed / "complete")
        return tables

    def _trained(self, fold: nested.Fold) -> Bools:
        return ~np.isin(np.arange(self.data.n_subjects), self.data.subjects[fold.rows])

    def _refitted(self, chosen: list[Bools], seed: Seed) -> Predictions | None:
        """Fit on each fold's `chosen` subjects alone. None if in some fold they are too few."""
        plain = replace(self.procedure, removes=False, method=None, base=(), shapley_budget=None)
        refits = []
        for number, fold in self.executor.steps(self.folds):
            if not chosen[number].any():
                return None
            train = self.data.of_subjects(chosen[number])
            try:
                train.require_subjects(_LEAST_PER_CLASS, "a refit")
                fit = plain.fit(train, seed / number, self.executor)
                test = self.data.of_subjects(~self._trained(fold)).through(fit.train.harmoniser)
            except Resumable:
                raise
            except CohortError:  # a user's model, or a site's harmonising, may need more too
                return None
            refits.append(nested.Fold(fit, test, fold.rows))
        return nested.held_out_predictions(refits)[EVERYONE]

    def _scored(self, gains: Gains, own: Predictions, whole: Predictions) -> dict[str, float]:
        """Return the headline score of `own`, and the gain of `whole` over it if they differ."""
        outcome = self.data.outcome
        score = outcome.headline_score(own, gains.rows, gains.seed)
        row = dict(zip(("estimate", "low", "high"), score, strict=True))
        if own is not whole:
            gain = gains.between(outcome.headline, whole, own)
            row |= zip(("gain", "gain_low", "gain_high"), gain, strict=True)
        return row

    def _learning_curve(self, whole: Predictions, seed: Seed) -> pd.DataFrame:
        """Each step adds a stratified part of the training subjects to those before."""
        joins_at = np.full((len(self.folds), self.data.n_subjects), N_STEPS + 1)
        for number, fold in enumerate(self.folds):
            trained = np.flatnonzero(mask := self._trained(fold))
            parts = self.data.of_subjects(mask).folds(N_STEPS, seed / "parts" / number)
            for step, part in enumerate(parts, 1):
                joins_at[number, trained[part]] = step
        rows = []
        for _, step in self.executor.steps(range(1, N_STEPS + 1)):
            chosen = joins_at <= step
            if own := whole if step == N_STEPS else self._refitted(list(chosen), seed / step):
                size = {"share": step / N_STEPS, "subjects": chosen.sum(axis=1).mean()}
                rows.append(size | self._scored(self.gains, own, whole))
        return pd.DataFrame(rows, columns=["share", "subjects", *_FIGURES])

    def _complete(self, whole: Predictions, seed: Seed) -> pd.DataFrame:
        """Score those with and without gaps, and a model that never saw a gap."""
        data = self.data
        complete = data.mean_by_subject(data.features.isna().any(axis=1).to_numpy(float)) == 0
        rows = []
        for name, members in (("incomplete", ~complete), ("complete", complete)):
            about = {"scored_on": name, "trained_on": "everyone", "subjects": int(members.sum())}
            own = data.rows_of(members)
            if members.sum() < _LEAST_SCORED or np.unique(data.row_strata[own]).size < 2:
                rows.append(about)
                continue
            gains, imputed = self.gains.among(own), whole.take(own)
            about["second_class"] = data.outcome.fewest_in_a_group(gains.rows)
            rows.append(about | self._scored(gains, imputed, imputed))
            chosen = [complete & self._trained(fold) for fold in self.folds]
            if name == "complete" and (refit := self._refitted(chosen, seed)):
                figures = self._scored(gains, refit.take(own), imputed)
                rows.append(about | {"trained_on": "complete"} | figures)
        columns = ["scored_on", "trained_on", "subjects", *_FIGURES, "second_class"]
        return pd.DataFrame(rows, columns=columns)
