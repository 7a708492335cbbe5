"""What the pages ask about an outcome."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import pandas as pd

from cohortlens.outcomes import Outcome
from cohortlens.report.document import Plot, Style
from cohortlens.results.summaries import CohortSummary
from cohortlens.stats.privacy import LEAST_PEOPLE, people_by
from cohortlens.vocabulary.scores import score_named


def informed_diagnosis(features: pd.Series) -> list[str]:
    """Return the caveat about cognitive scores, if any is a feature."""
    if any((score := score_named(name)) and score.worse and name != "APOE4" for name in features):
        return [
            "Cognitive scores may also have informed the diagnosis, which makes them look more "
            "predictive than they are."
        ]
    return []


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
    ratio: str = ""  # what a linear model's slopes give
    events: str  # whom a sample's size is judged by
    precise: str  # what Riley's third criterion asks for
    # For the TRIPOD+AI checklist.
    imbalance: str
    output: str
    performance: str


@dataclass(frozen=True, kw_only=True)
class SubjectPage:
    """How `subjects.html` shows an outcome. The page fills in each `{placeholder}`."""

    headings: Mapping[str, str]  # of the list's columns for the outcome
    sources: Mapping[str, str]  # those of them that `predictions` holds, by their names there
    label_names: Mapping[str, str] = field(default_factory=dict)  # where not those stored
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

    @property
    def time_unit(self) -> str:
        return "months" if self.cohort.time_in_months else "units of time"

    # The cohort

    @abstractmethod
    def composition(self) -> str:
        """Return what follows a count of subjects, with its leading space."""

    @abstractmethod
    def in_brief(self) -> str:
        """Name the outcome for `inspect`, if the table of characteristics does not."""

    def in_detail(self) -> list[str]:
        """Return what else `inspect` says of the outcome. It withholds nothing."""
        return []

    def cohort_terms(self) -> str:
        """Explain the words that `composition` and `aim` bring in."""
        return ""

    def table_title(self) -> str:
        return "Characteristics"

    def aim(self) -> str:
        """Say in one sentence what is predicted."""
        return self.in_brief()

    @abstractmethod
    def definition(self) -> str:
        """Say what is predicted, and over what time."""

    @abstractmethod
    def table_groups(self, table: pd.DataFrame) -> tuple[Sequence[str], Sequence[int | None]]:
        """Return the columns of the table of characteristics, and the rows in each."""

    def subject_groups(self, subjects: pd.DataFrame) -> tuple[pd.Series, Sequence[str]]:
        """Return each subject's stratum, and the strata that may be shown, in order."""
        strata = self.outcome.strata_names
        sizes = zip(strata, people_by(subjects, "group", strata), strict=True)
        return subjects["group"], [name for name, size in sizes if size >= LEAST_PEOPLE]

    # Performance

    @abstractmethod
    def too_few_to_score(self, rows: pd.DataFrame) -> bool:
        """Say whether the headline score of these predictions rests on too few people."""

    def withheld_outputs(self, rows: pd.DataFrame) -> Sequence[str]:
        """Return the classes or horizons whose own scores would rest on too few people."""
        return ()

    @abstractmethod
    def second_score(self, scores: pd.DataFrame) -> str:
        """Return the sentence that follows the headline, from one model's rows of performance."""

    def style(self, metric: str, size: float) -> Style:
        """Return how to write a score, where differences of `size` matter."""
        return Style()

    def risk_of(self, name: str) -> str:
        """Complete "the risk of", for a class or horizon as the tables name it."""
        return name

    def average(self, name: str) -> tuple[str, bool]:
        """Name a group's average outcome, for a class as the tables name it. Is it a share?"""
        return f"Mean {self.outcome.names[0]}", False

    def known_outcomes(self) -> str:
        """Say who counts as a case, and how censoring enters, where that is not plain."""
        return ""

    @abstractmethod
    def calibrated_column(self, name: str, output: str) -> str:
        """Return the column of `predictions` by which a calibration curve groups the rows."""

    @abstractmethod
    def calibration_plot(self, curves: pd.DataFrame, who: str) -> Plot: ...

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
