"""Value, select and explain the subjects of clinical cohorts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cohortlens.api.values import value_subjects as value_subjects
    from cohortlens.errors import CohortError as CohortError

__version__ = "0.1.0"

# Imported on first use, so that `cohortlens --help` does not wait for NumPy.
_HOMES = {
    "CohortError": "errors",
    "ForestClassifier": "api.estimators",
    "explain": "api.explanations",
    "load_cohort": "api.cohorts",
    "simulate": "api.cohorts",
    "value_subjects": "api.values",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cohortlens' has no attribute {name!r}")
    return getattr(import_module(f"cohortlens.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
