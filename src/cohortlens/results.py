"""What a study hands to the run folder and to the report: plain figures and tables."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from cohortlens.settings import Settings, ValuationSettings

Kind = Literal["value", "select", "markers", "predict"]


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """A finished study. The report is drawn from these alone, so it never needs a fit.

    Attributes:
        kind: The command that made it.
        settings: Every setting.
        summary: The headline figures, as in `summary.json`.
        tables: Every table, under its file's name.
    """

    kind: Kind
    settings: Settings
    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]

    @property
    def valuation_settings(self) -> ValuationSettings:
        """The settings of a `value` or `select` run."""
        if not isinstance(self.settings, ValuationSettings):
            raise AttributeError(f"A {self.kind} run values nobody.")
        return self.settings


def plain(value: Any) -> Any:
    """Return JSON's own types. It has no NaN, so that becomes null."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
