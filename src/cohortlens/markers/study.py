"""The whole second paper, from a cohort of visits to its tables."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats, Ints
from cohortlens.cohort.incomplete import complete_cases
from cohortlens.cohort.model import Cohort
from cohortlens.cohort.roles import sites_of
from cohortlens.errors import CohortError
from cohortlens.execution import Executor
from cohortlens.explaining.attribution import Attribution, shap_table
from cohortlens.explaining.forms import PROBABILITY
from cohortlens.explaining.summaries import directions, summary_points
from cohortlens.learners.base import Sample
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.encoding import Encoder
from cohortlens.learners.filling import standardised
from cohortlens.learners.predictor import Predictor
from cohortlens.learners.site_check import check_sites
from cohortlens.markers import (
    change,
    classification,
    ensemble,
    forecast,
    modalities,
    reference,
    subgroups,
)
from cohortlens.markers.explained import Explained, vectors_of
from cohortlens.markers.forests import ROWS_PER_CLASS, Visits
from cohortlens.markers.gaps import Views, enough
from cohortlens.markers.groups import compare_groups
from cohortlens.markers.protocols import PROTOCOLS
from cohortlens.markers.reference import References
from cohortlens.seeds import Seed
from cohortlens.settings import MarkerSettings
from cohortlens.stats.calibration import PlattScaling
from cohortlens.stats.intervals import Interval
from cohortlens.stats.performance import (
    calibration_curves,
    performance,
    predictions_table,
    roc_curves,
)

LEAST_PER_CLASS = 10
_LATER_FORESTS = 80  # about as much work as the twins, the forecast and the final model


def cohort_to_study(cohort: Cohort, settings: MarkerSettings) -> Cohort:
    """Return the visits that the protocol takes, with what their model must remember."""
    if PROTOCOLS[settings.protocol].complete_cases:
        cohort = complete_cases(cohort)
    return replace(cohort, facts=cohort.facts | {"averages_gaps": True})


class MarkerStudy:
    """Each step adds its tables, or says in `skipped` why it could not run."""

    def __init__(self, cohort: Cohort, settings: MarkerSettings, executor: Executor) -> None:
        self.cohort = cohort
        self.settings = settings
        self.executor = executor
        self.seed = Seed(settings.seed)
        subjects, self.names = pd.factorize(cohort.subjects)
        self.data = Dataset(
            cohort.features,
            cohort.labels,
            subjects,
            cohort.weights,
            cohort.outcome,
            None,
            cohort.families,
        )
        self.data.require_subjects(LEAST_PER_CLASS, "markers")
        # Each forest fills its own gaps, and trees need no scaling, so nothing is learned here.
        self.encoder = replace(Encoder.fit(cohort.features, scale=False), keeps_gaps=True)
        sample = Sample(
            self.encoder(cohort.features), cohort.labels, cohort.weights, len(cohort.classes)
        )
        self.visits = Visits(sample, subjects, self.encoder.column_of_output, self.data.clusters)
        self.protocol = PROTOCOLS[settings.protocol]
        rows = np.arange(len(subjects))
        first = rows if cohort.months is None else cohort.first_rows(subjects)[subjects]
        self.views = Views.of_pairs(cohort.features.isna().to_numpy(), first, rows)
        self.enough = enough(cohort.families is not None, bool(self.views.gaps.any()))
        self.tables: dict[str, pd.DataFrame] = {}
        self.skipped: dict[str, str] = {}
        self.summary: dict[str, object] = {
            "skipped": self.skipped,
            "shap_units": PROBABILITY,
            "shap_exact": True,
        }

    def _candidates(self) -> Ints:
        """Return the rows to cluster: one per family and class, so that they are independent."""
        data = self.data
        if self.protocol.visits_as_independent:
            return np.arange(len(data.labels))
        return self.cohort.first_rows(data.clusters * len(data.classes) + data.labels)

    def _twins(self) -> tuple[Ints, Floats]:
        """Return some rows, and (n_sets, n_rows, n_columns): themselves, then their twins."""
        features, labels = self.visits.sample.features, self.data.labels
        if not self.protocol.tests_against_twins:
            return np.empty(0, np.int64), np.empty((0, 0, features.shape[1]))
        rows = reference.rows_to_twin(self._candidates(), labels, self.seed / "twinned")
        twins = reference.twins(features[rows], labels[rows], self.seed / "twins")
        return rows, np.concatenate([features[None, rows], twins])

    def classify(self) -> tuple[Explained, Explained, References | None]:
        """Explain the visits, all their views, and the twins against which subgroups are tested."""
        data, scheme = self.data, ensemble.Scheme.of(self.data, self.settings)
        twinned, sets = self._twins()
        seconds_each = self.visits.seconds(self.views.cost / scheme.n_folds)
        self.executor.announce((scheme.n_forests + _LATER_FORESTS) * seconds_each, serial=15)
        with self.executor.stage("Classifying and explaining"):
            averages, others, tuned = ensemble.run_forests(
                self.visits,
                scheme,
                self.views,
                sets.reshape(-1, sets.shape[2]),
                np.tile(data.subjects[twinned], len(sets)),
                self.seed / "forests",
                self.executor,
            )
        viewed = self._explained(averages)
        explained = viewed.head(len(data.labels))
        self._score(explained, averages)
        self._describe_forests(scheme, tuned)
        if not self.protocol.tests_against_twins:
            return explained, viewed, None
        predicted = others.probabilities.argmax(axis=1).reshape(sets.shape[:2])
        shap = others.shap.reshape(*sets.shape[:2], *explained.shap.shape[1:])
        shap[:, explained.gaps[twinned]] = np.nan
        vectors = shap.reshape(*sets.shape[:2], -1)
        return explained, viewed, References(vectors, data.labels[twinned], predicted)

    def _explained(self, averages: ensemble.Averages) -> Explained:
        data, views, probabilities = self.data, self.views, averages.probabilities
        only_class = probabilities.argmax(axis=1) if self.protocol.predicted_class_only else None
        halves = (vectors_of(half, only_class) for half in averages.halves())
        scaled = standardised(self.visits.sample.features)
        return Explained(
            subjects=data.subjects[views.visits],
            families=data.clusters[views.visits],
            labels=data.labels[views.visits],
            classes=data.classes,
            features=data.features.take(views.visits).reset_index(drop=True).mask(views.gaps),
            standardised=np.nan_to_num(views.table(scaled, self.visits.player_of)),
            probabilities=probabilities,
            shap=averages.shap,
            noise=ensemble.noise_floor(*halves),
            protocol=self.protocol,
        )

    def _describe_forests(self, scheme: ensemble.Scheme, tuned: Counter[tuple[int, int]]) -> None:
        choices = [(*key, count) for key, count in sorted(tuned.items())]
        self.tables["tuning"] = pd.DataFrame(choices, columns=["trees", "mtry", "forests"])
        smallest_class = np.bincount(self.data.labels).min() * (1 - 1 / scheme.n_folds)
        self.summary |= {
            "n_repeats": scheme.n_repeats,
            "n_forests": scheme.n_forests,
            "mtry_grid": self.visits.mtry_grid,
            "background_per_class": self.visits.background_per_class,
            "rows_per_class": int(min(ROWS_PER_CLASS, smallest_class)),
        }

    def _score(self, explained: Explained, averages: ensemble.Averages) -> None:
        data = self.data
        keys = self.cohort.keys()
        seed = self.seed / "intervals"
        predictions = classification.with_risks(explained.probabilities, data, self.seed / "risks")
        per_visit, per_class = classification.reliability(averages, explained.noise, data.scored)
        base_values, has_it = averages.base_values[: len(keys)], 1 - explained.gaps.mean(axis=0)
        attribution = Attribution(explained.shap, base_values, PROBABILITY, exact=True)
        if explained.gaps.any():
            self.tables["by_gaps"] = classification.by_gaps(explained)
        self.tables |= {
            "predictions": predictions_table(keys, predictions, data.classes, data.labels),
            "shap": shap_table(attribution, keys, data.classes, list(data.features)),
            "measurements": pd.concat([keys, data.features], axis=1),
            "visits": pd.concat([keys, per_visit], axis=1),
            "reliability": per_class,
            "performance": performance(predictions, data.scored, seed).assign(model="forest"),
            "per_class": classification.per_class(explained.probabilities, data.scored, seed),
            "confusion": classification.confusion(explained.probabilities, data.scored),
            "roc": roc_curves(predictions, data.scored).assign(model="forest"),
            "calibration": calibration_curves(predictions, data.scored),
            "shap_summaries": summary_points(
                "forest", explained.measured_shap[..., -1], data.features
            ),
            # Divided so that a feature's mean effect is that among the visits that have it.
            "plausibility": directions(
                "forest", explained.shap[..., -1] / np.maximum(has_it, 1e-9), data.features
            ),
        }
        about_sites, by_site = check_sites(data, predictions, sites_of(self.cohort), seed)
        self.summary |= about_sites
        self.tables |= by_site
        auc = Interval(*self.tables["performance"][["estimate", "low", "high"]].iloc[0])
        self.summary |= auc.stored("auc") | {"noise_floor": explained.noise.mean()}

    def compare(self, explained: Explained, references: References | None) -> None:
        self.tables |= compare_groups(explained, self.seed / "pairs")
        if "group_tests" not in self.tables:
            self.skipped["Tests between groups"] = (
                f"no two groups that could be compared have {self.enough}"
            )
        with self.executor.stage("Looking for subgroups"):
            tables, membership = subgroups.find_subgroups(
                explained,
                self._candidates(),
                references,
                20 if self.settings.quick else 100,
                self.seed / "subgroups",
                self.executor,
            )
        self.tables |= tables
        self.tables["visits"]["subgroup"] = membership
        if not tables:
            people = "subjects" if self.data.families is None else "families"
            units = "visits" if self.protocol.visits_as_independent else people
            self.skipped["Subgroups"] = f"no group has {subgroups.LEAST_ROWS} {units}"
        if 0 < len(self.cohort.brain_measures) < self.data.features.shape[1]:
            self.tables["modalities"] = modalities.correlate(
                explained, self.cohort.brain_measures, self.cohort.first_rows(self.data.subjects)
            )

    def follow(self, explained: Explained, months: Floats) -> None:
        """`explained` has a row per view."""
        self.tables["visits"]["distance_from_first"] = change.distances_from_first(
            explained, self.views
        )
        table = change.courses(explained, self.views, months)
        self.summary["unmatched_subjects"] = unmatched = table["distance"].isna().sum()
        if (table := table.dropna(subset="distance")).empty:
            self.skipped["Change over time"] = (
                "no subject's first and last visits share half of the features"
                if unmatched
                else f"no subject has {change.LEAST_VISITS} visits"
            )
            return
        self.tables |= change.change_over_time(
            explained, table, self.cohort.context[list(self.cohort.covariates)], self.seed / "signs"
        )
        shown = table[
            ["course", "visits", "elapsed", "distance", "raw_score_distance", "noise_floor"]
        ]
        self.tables["subjects"] = shown.reset_index().assign(subject=self.names[table.index])
        self.summary["covariates"] = list(self.cohort.covariates)
        if "course_tests" not in self.tables:
            self.skipped["Tests between courses"] = f"fewer than two courses have {self.enough}"

    def look_ahead(self, months: Floats) -> None:
        settings = self.settings
        people = forecast.at_risk(
            self.data, months, settings.landmark, settings.one_horizon(), self.cohort.deaths
        )
        if isinstance(people, str):
            self.skipped["Forecast of conversion"] = people
            return
        n_repeats = 1 if settings.quick or (settings.budget or np.inf) < 200 else 3
        traits = forecast.traits_of(self.cohort)
        with self.executor.stage("Forecasting conversion"):
            self.tables["forecast"] = forecast.forecast(
                self.visits,
                self.data,
                people,
                traits,
                n_repeats,
                self.seed / "forecast",
                self.executor,
            )
        known = people.censoring
        self.summary["forecast"] = {
            "landmark": people.landmark,
            "horizon": known.horizon,
            "subjects": len(people.subjects),
            "converted": known.events.sum(),
            "censored": len(known.left_at),
            "deaths": known.deaths.sum(),
            "traits": list(traits),
        }

    def predictor(self, explained: Explained) -> Predictor:
        with self.executor.stage("Fitting the model for new visits"):
            model = ensemble.final_model(self.visits, self.seed / "final", self.executor)
        calibrator = PlattScaling.fit(explained.probabilities, self.data.labels, self.data.weights)
        return Predictor(
            list(self.data.features), self.encoder, model, calibrator, model.background
        )


def run(
    cohort: Cohort, settings: MarkerSettings, executor: Executor
) -> tuple[dict[str, object], dict[str, pd.DataFrame], Predictor]:
    study = MarkerStudy(cohort, settings, executor)
    if cohort.months is None:
        study.skipped |= dict.fromkeys(
            ("Change over time", "Forecast of conversion"), "no --time was given"
        )
    elif (settings.one_horizon() or settings.landmark) and not cohort.facts["time_in_months"]:
        raise CohortError(
            "--landmark and --horizon are in months, but the unit of time is not known. Give it "
            "with --time-unit."
        )
    explained, viewed, references = study.classify()
    study.compare(explained, references)
    if cohort.months is not None:
        study.follow(viewed, cohort.months)
        study.look_ahead(cohort.months)
    return study.summary, study.tables, study.predictor(explained)
