"""Leave whole sites out, and score the model on them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools, Ints
from cohortlens.errors import CohortError
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.site_check import within_sites
from cohortlens.outcomes import Outcome
from cohortlens.selection.evaluation import Criterion, score_models
from cohortlens.selection.nested import site_folds
from cohortlens.stats.gains import Gains
from cohortlens.stats.intervals import Interval, percentile_interval, resample_subjects
from cohortlens.stats.performance import Predictions


@dataclass(frozen=True, eq=False)
class SitesLeftOut:
    """Those without a site count as one. A family that spans sites goes with its first member's."""

    site_of_row: Ints
    masks: list[Bools]  # the subjects of each fold

    @classmethod
    def of(cls, data: Dataset) -> Self:
        assert data.context is not None
        sites = (
            pd.factorize(data.context["site"], use_na_sentinel=False)[0]
            if "site" in data.context
            else np.zeros_like(data.subjects)
        )
        first_sites = pd.factorize(sites[data.by_family.first_rows][data.family_of])[0]
        if first_sites.max() == 0:
            raise CohortError(
                "--site needs at least two sites to leave one out, but all subjects come from one."
            )
        masks = site_folds(first_sites)
        for held in masks:
            data.of_subjects(~held).require_subjects(5, "training with some sites left out")
        return cls(first_sites[data.subjects], masks)

    def score_within(self, predictions: Predictions, gains: Gains, outcome: Outcome) -> Interval:
        """Pooling the sites also scores the differences between their folds' models."""
        rows, outputs = gains.rows, predictions.scored_by(outcome.headline)
        score = within_sites(outcome, outputs, rows, self.site_of_row)
        first, second = (
            percentile_interval(resample_subjects(score, clusters, rows.weights, gains.seed))
            for clusters in (rows.clusters, self.site_of_row)
        )
        return first.covering(second.low, second.high)

    def scores(
        self, predictions: dict[str, Predictions], gains: Gains, criterion: Criterion
    ) -> dict[str, pd.DataFrame]:
        """Resample sites. A few can agree by luck, so no interval is narrower than by subjects."""
        over_sites = replace(gains, rows=replace(gains.rows, clusters=self.site_of_row))
        by_subject, by_site = (
            score_models(predictions, each, criterion, "new_sites") for each in (gains, over_sites)
        )
        return {
            name: table.assign(
                low=np.fmin(table["low"], by_site[name]["low"]),
                high=np.fmax(table["high"], by_site[name]["high"]),
            )
            if len(table)
            else table
            for name, table in by_subject.items()
        }
