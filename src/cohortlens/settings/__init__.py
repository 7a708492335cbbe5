"""A run's settings, shared by the command line, the Python functions and `config.toml`."""

from cohortlens.settings.definition import Definition
from cohortlens.settings.studies import (
    SETTINGS_OF,
    MarkerSettings,
    PredictSettings,
    SelectSettings,
    Settings,
    ValidateSettings,
    ValuationSettings,
    ValueSettings,
)

__all__ = [
    "SETTINGS_OF",
    "Definition",
    "MarkerSettings",
    "PredictSettings",
    "SelectSettings",
    "Settings",
    "ValidateSettings",
    "ValuationSettings",
    "ValueSettings",
]
