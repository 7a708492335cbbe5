"""Value, select and explain the subjects of clinical cohorts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cohortlens.version import __version__ as __version__

if TYPE_CHECKING:
    from cohortlens.api.cohorts import load_cohort as load_cohort
    from cohortlens.api.cohorts import simulate as simulate
    from cohortlens.api.estimators import BlendClassifier as BlendClassifier
    from cohortlens.api.estimators import ForestClassifier as ForestClassifier
    from cohortlens.api.estimators import ForestRegressor as ForestRegressor
    from cohortlens.api.estimators import ValueSelectedClassifier as ValueSelectedClassifier
    from cohortlens.api.event_times import TimeToEvent as TimeToEvent
    from cohortlens.api.explanations import Explainer as Explainer
    from cohortlens.api.explanations import Explanation as Explanation
    from cohortlens.api.explanations import explain as explain
    from cohortlens.api.exporting import export as export
    from cohortlens.api.prediction import predict as predict
    from cohortlens.api.runs import Run as Run
    from cohortlens.api.runs import load_run as load_run
    from cohortlens.api.runs import render_report as render_report
    from cohortlens.api.studies import run_markers as run_markers
    from cohortlens.api.studies import run_selection as run_selection
    from cohortlens.api.studies import run_valuation as run_valuation
    from cohortlens.api.survival import SurvivalBlend as SurvivalBlend
    from cohortlens.api.survival import SurvivalForest as SurvivalForest
    from cohortlens.api.validation import validate as validate
    from cohortlens.api.values import value_subjects as value_subjects
    from cohortlens.cohort.model import Cohort as Cohort
    from cohortlens.cohort.readers.own import Reader as Reader
    from cohortlens.errors import CohortError as CohortError
    from cohortlens.valuation.result import SubjectValues as SubjectValues

# Imported on first use, so that `cohortlens --help` does not wait for NumPy.
_HOMES = {
    "Cohort": "cohort.model",
    "CohortError": "errors",
    "Explainer": "api.explanations",
    "Explanation": "api.explanations",
    "BlendClassifier": "api.estimators",
    "ForestClassifier": "api.estimators",
    "ForestRegressor": "api.estimators",
    "Reader": "cohort.readers.own",
    "Run": "api.runs",
    "SubjectValues": "valuation.result",
    "SurvivalBlend": "api.survival",
    "SurvivalForest": "api.survival",
    "TimeToEvent": "api.event_times",
    "ValueSelectedClassifier": "api.estimators",
    "explain": "api.explanations",
    "export": "api.exporting",
    "load_cohort": "api.cohorts",
    "load_run": "api.runs",
    "predict": "api.prediction",
    "render_report": "api.runs",
    "run_markers": "api.studies",
    "run_selection": "api.studies",
    "run_valuation": "api.studies",
    "simulate": "api.cohorts",
    "validate": "api.validation",
    "value_subjects": "api.values",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cohortlens' has no attribute {name!r}")
    return getattr(import_module(f"cohortlens.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
