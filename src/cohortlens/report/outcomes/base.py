"""What the pages ask about an outcome."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from cohortlens.outcomes import Outcome
from cohortlens.report.document import Plot, Style
from cohortlens.results.summaries import CohortSummary


@dataclass(frozen=True, kw_only=True)
class Wording:
    """The phrases that depend on the task alone."""

    stratum: str  # completes "as many of each"
    stratum_heading: str
    estimate: str  # what a model gives a subject
    contradiction: str  # completes "models fitted without them"
    mere_gain: str  # where a gain comes from if the model knows nothing
    review_reasons: Mapping[str, str]  # by column of the review list
    scores: Mapping[str, str]  # by metric in the table of performance
    scores_caption: str
    headline_meaning: str
    error_meaning: str
    subgroup_scores: Mapping[str, str]
    subgroups_caption: str
    calibration_method: str
    removal_caveat: str
    # For the TRIPOD+AI checklist.
    imbalance: str
    output: str
    performance: str


@dataclass(frozen=True, kw_only=True)
class SubjectPage:
    """How `subjects.html` shows an outcome. The page fills in each `{placeholder}`."""

    headings: Mapping[str, str]  # of the list's columns for the outcome
    sources: Mapping[str, str]  # those of them that `predictions` holds, by their names there
    outputs: Sequence[str]  # the last ones of each row's SHAP values
    estimates: Sequence[str]  # each output's column in `predictions`
    digits: int  # of a model's output
    are_shares: bool  # whether the estimates run from 0 to 1
    quoted: str  # the one number to quote
    recorded: str
    unrecorded: str
    waterfall: str
    waterfall_note: str
    over_time: str
    trajectory: str
    agreement: str
    kept_by_rule: str


@dataclass(frozen=True)
class Presenter(ABC):
    """The words, figures and privacy rules of one cohort's outcome."""

    cohort: CohortSummary
    outcome: Outcome

    wording: ClassVar[Wording]

    # The cohort

    @abstractmethod
    def composition(self) -> str:
        """Return what follows a count of subjects, with its leading space."""

    @abstractmethod
    def in_brief(self) -> str:
        """Name the outcome for `inspect`, if the table of characteristics does not."""

    def aim(self) -> str:
        """Say in one sentence what is predicted."""
        return self.in_brief()

    @abstractmethod
    def definition(self) -> str:
        """Say what is predicted, and over what time."""

    @abstractmethod
    def table_groups(self, table: pd.DataFrame) -> tuple[Sequence[str], Sequence[int | None]]:
        """Return the columns of the table of characteristics, and the rows in each."""

    @abstractmethod
    def subject_groups(self, subjects: pd.DataFrame) -> tuple[pd.Series, Sequence[str]]:
        """Return each subject's stratum, and the strata that may be shown, in order."""

    # Performance

    @abstractmethod
    def too_few_to_score(self, rows: pd.DataFrame) -> bool:
        """Say whether the headline score of these predictions rests on too few people."""

    @abstractmethod
    def second_score(self, score: Callable[[str], Sequence[float]]) -> str:
        """Return the sentence that follows the headline, given each metric with its limits."""

    def style(self, metric: str, size: float) -> Style:
        """Return how to write a score, where differences of `size` matter."""
        return Style()

    @abstractmethod
    def calibrated_column(self, name: str, output: str) -> str:
        """Return the column of `predictions` by which a calibration curve groups the rows."""

    @abstractmethod
    def calibration_plot(self, curves: pd.DataFrame) -> Plot: ...

    # Predictions and explanations

    @abstractmethod
    def predicted(self, rows: pd.DataFrame) -> str:
        """Sum up the predictions for five new subjects or more."""

    @abstractmethod
    def toward(self) -> str:
        """Complete "SHAP values above zero push toward"."""

    def shap_units(self, stored: str) -> str:
        return stored

    @abstractmethod
    def subject_page(self, predictions: pd.Series) -> SubjectPage:
        """`predictions` are the subjects' predicted outcomes, or else their recorded ones."""

    # Methods

    @abstractmethod
    def methods(self) -> list[str]:
        """Return the sentences on how the outcome was derived and weighted."""

    @abstractmethod
    def caveats(self, features: pd.Series) -> list[str]: ...
