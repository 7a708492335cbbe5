"""What a selection study starts from and ends with, whichever protocol it follows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.arrays import Array, Bools, Floats, Ints
from cohortlens.cohort.comparison import Profile
from cohortlens.cohort.model import Cohort
from cohortlens.cohort.roles import sites_of
from cohortlens.cohort.training import Training
from cohortlens.explaining.attribution import Attribution, shap_table
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.predictor import Predictor
from cohortlens.learners.site_check import check_sites
from cohortlens.results import External
from cohortlens.seeds import Seed
from cohortlens.selection.audit import audit_removal, groups_of, subgroup_performance
from cohortlens.selection.clinical_use import clinical_use
from cohortlens.selection.evaluation import (
    SELECTED,
    Criterion,
    candidates_table,
    headline,
    score_models,
)
from cohortlens.selection.harmonising import note_new_rows
from cohortlens.selection.review import review
from cohortlens.selection.validation import checks
from cohortlens.stats.gains import Gains
from cohortlens.stats.performance import Predictions
from cohortlens.valuation.result import SubjectValues


def dataset_of(cohort: Cohort) -> tuple[Dataset, Array]:
    """Return the cohort's rows, and its subjects' names in the order of their numbers."""
    subjects, names = pd.factorize(cohort.subjects)
    rows = (cohort.features, cohort.labels, subjects, cohort.weights)
    return Dataset(*rows, cohort.outcome, cohort.weighting, cohort.families, cohort.context), names


def values_tables(values: SubjectValues, data: Dataset) -> dict[str, pd.DataFrame]:
    labels = data.outcome.subject_labels(data.labels, data.subjects, data.strata)
    return {
        "values": values.to_frame(),
        "subjects": pd.DataFrame({"subject": values.subjects} | labels),
    }


def predictions_of(cohort: Cohort, rows: Ints, predictions: Predictions) -> pd.DataFrame:
    """Return `rows` of the cohort as `predictions.csv` has them."""
    keys = cohort.keys().take(rows).reset_index(drop=True)
    table = cohort.outcome.predictions_table(keys, predictions, cohort.labels[rows])
    return table.assign(weight=cohort.weights[rows]) if cohort.weighting else table


@dataclass
class SelectionRecord:
    """A study's results as they are gathered."""

    cohort: Cohort
    criterion: Criterion
    seed: Seed
    summary: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def extend(self, tables: dict[str, pd.DataFrame]) -> None:
        """Add tables, below any of the same name."""
        for name, table in tables.items():
            self.tables[name] = (
                pd.concat([self.tables[name], table], ignore_index=True)
                if name in self.tables
                else table
            )

    def add_held_out(
        self,
        rows: Ints,
        gains: Gains,
        predictions: dict[str, Predictions],
        candidates: dict[str, Predictions],
        anyone_removed: bool,
    ) -> None:
        """Score predictions for `rows` of the cohort. The first candidate is the study's model."""
        outcome = self.cohort.outcome
        self.extend(score_models(predictions, gains, self.criterion, "held_out"))
        self.summary |= headline(self.tables, self.criterion, anyone_removed)
        keys = self.cohort.keys().take(rows).reset_index(drop=True)
        groups = groups_of(self.cohort, rows, gains.rows.subjects)
        self.tables |= {
            "predictions": predictions_of(self.cohort, rows, predictions[SELECTED]),
            "measurements": pd.concat(
                [keys, self.cohort.features.take(rows).reset_index(drop=True)], axis=1
            ),
            **outcome.subject_tables(keys, predictions[SELECTED]),
            **outcome.curves(predictions, gains.rows),
            "subgroups": subgroup_performance(groups, predictions, gains, self.criterion),
            **clinical_use(self.cohort, rows, gains.rows, predictions, gains.seed),
            "models": candidates_table(candidates, gains, outcome),
        }

    def add_site_check(self, data: Dataset, rows: Ints, predictions: Predictions) -> None:
        """`data` holds the `rows` of the cohort that were predicted."""
        if (sites := sites_of(self.cohort)) is not None:
            summary, tables = check_sites(data, predictions, sites.take(rows), self.seed)
            self.summary |= summary
            self.tables |= tables

    def add_shap(self, attribution: Attribution, rows: Ints) -> None:
        keys = self.cohort.keys().take(rows).reset_index(drop=True)
        outcome, features = self.cohort.outcome, list(self.cohort.features)
        self.tables["shap"] = shap_table(attribution, keys, outcome.names, features)
        self.summary |= {"shap_units": attribution.units, "shap_exact": attribution.exact}

    def add_decision(
        self, train: Dataset, rows: Ints, values: SubjectValues, kept: Bools, agreement: Floats
    ) -> None:
        """Record who is kept among the training subjects, who are `rows` of the cohort."""
        context = self.cohort.context.take(rows)
        tables = values_tables(values, train)
        listed = review(
            train, self.cohort.features.take(rows), context, values.values, kept, agreement
        )
        subjects = tables["subjects"].assign(agreement=agreement)
        self.tables |= {
            "values": tables["values"].assign(kept=kept),
            "subjects": subjects,
            "review": subjects[["subject", "label"]]
            .assign(value=values.values, kept=kept)
            .loc[listed.index]
            .join(listed)
            .reset_index(drop=True),
            "audit": audit_removal(train, context, kept, values.values),
        }
        self.summary |= {
            "valuation": values.summary(),
            "n_removed": int(np.sum(~kept)),
            "features_used": list(train.features),
        }

    def add_external(
        self,
        external: Cohort,
        predictors: dict[str, Predictor],
        known: Profile | None = None,
        prefix: str = External.prefix,
    ) -> None:
        """Score finished models. `known` describes their training rows, if not this cohort's."""
        data = dataset_of(external)[0]
        predictions = {
            name: predict(predict.inputs(external)) for name, predict in predictors.items()
        }
        note_new_rows(predictors[SELECTED].harmoniser, external)
        self.extend(
            score_models(
                predictions, Gains(data.scored, None, self.seed), self.criterion, "external"
            )
        )
        known = known or Training.of(self.cohort, predictors[SELECTED].columns).profile
        own, rows = predictions[SELECTED], np.arange(len(data.labels))
        tables = checks(external, data, own, known, self.seed)
        tables["predictions"] = predictions_of(external, rows, own)
        self.tables |= {prefix + name: table for name, table in tables.items()}
