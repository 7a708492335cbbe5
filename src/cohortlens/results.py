"""What a study hands to the run folder and to the report: plain figures and tables."""

from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from cohortlens.settings import Settings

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
