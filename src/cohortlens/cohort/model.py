"""The cohort that a study analyses, and the record of who was left out."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from cohortlens.arrays import Array, Floats, Ints
from cohortlens.errors import CohortError, worded
from cohortlens.outcomes import Outcome
from cohortlens.settings import Definition
from cohortlens.stats.events import CENSORED, COMPETING, EVENT, EVENT_TIMES
from cohortlens.stats.survival import Censoring
from cohortlens.stats.weighting import Weighting
from cohortlens.tables.cells import numbers_as_text
from cohortlens.tables.reading import Reading
from cohortlens.vocabulary.regions import VOLUME, by_measure

Purpose = Literal["select", "markers"]
FOLLOW_UP = "follow_up"
TIME_TO_EVENT = "time_to_event"


def time_text(time: float, in_months: bool) -> str:
    return f"{time:g} {'months' if in_months else 'units of time'}"


@dataclass
class Flow:
    """Exclusions in the order in which they were made, and remarks on the way.

    Steps, notes and cautions go into the report, so they name no subject. Cautions could change a
    conclusion, and stand among the findings.
    """

    steps: list[tuple[str, int, float, int, float]] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    counts_rows: bool = True
    _originals: dict[str, str] = field(default_factory=dict)  # of the remarks that are `worded`

    def note(self, text: str, grave: bool = False) -> None:
        """Make a remark. A `grave` one is also a caution."""
        self.notes.append(text)
        if grave:
            self.cautions.append(text)

    def worded(self) -> "Flow":
        """Name the options in the remarks as the caller would type them."""
        originals = {worded(text): text for text in (*self.notes, *self.cautions)}
        notes, cautions = ([*map(worded, texts)] for texts in (self.notes, self.cautions))
        return replace(self, notes=notes, cautions=cautions, _originals=originals)

    def as_written(self) -> "Flow":
        """Undo `worded`. A run stores the flags, since its next reader may be either caller."""
        notes, cautions = (
            [self._originals.get(text, text) for text in texts]
            for texts in (self.notes, self.cautions)
        )
        return replace(self, notes=notes, cautions=cautions, _originals={})

    def start(self, subjects: pd.Series) -> None:
        self.steps.append(("In the data", 0, 0, subjects.nunique(), len(subjects)))

    def count_subjects_only(self) -> None:
        """Note that from here on each subject has one row."""
        self.counts_rows = False

    def keep(
        self, rows: pd.DataFrame, kept: Any, reason: str, always: bool = False
    ) -> pd.DataFrame:
        """Return the `kept` rows and record the others; with `always`, even if there are none."""
        kept = np.asarray(kept, bool)
        if kept.all() and not always:
            return rows
        remaining, lost = rows[kept], rows["subject"][~kept]
        if remaining.empty:
            raise CohortError(
                f"No subject is left. The last {lost.nunique()} were excluded for this reason: "
                f"{reason}."
            )
        left = set(remaining["subject"].unique().tolist())
        gone = sorted(set(lost.unique().tolist()) - left)
        self.reasons |= dict.fromkeys(gone, reason)
        n_lost, n_left = (len(lost), len(remaining)) if self.counts_rows else (np.nan, np.nan)
        self.steps.append((reason, len(gone), n_lost, len(left), n_left))
        return remaining

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            self.steps, columns=["step", "subjects_excluded", "rows_excluded", "subjects", "rows"]
        )

    def exclusions(self) -> pd.DataFrame:
        """Return `subject, reason` for everyone who was left out."""
        return pd.DataFrame(list(self.reasons.items()), columns=["subject", "reason"], dtype="str")


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """One row per subject, or per visit. Arrays and frames have one entry per row.

    Attributes:
        name: The cohort that was recognised, or None for a plain table.
        subjects: Identifiers, as text.
        labels: Positions in `classes`, numbers, or pairs of `time` and `status`; -1 or NaN for rows
            that are yet to be predicted.
        outcome: What the labels are.
        features: Numbers or text, with gaps left as they are.
        brain_measures: The features that come from scans: volumes as shares of eTIV, thickness in
            mm, and areas as shares of eTIV to the power of 2/3.
        context: Variables for audits and adjustment: `site`, `follow_up`, age and the like.
        covariates: The columns of `context` to adjust for.
        time: Each visit's time as the data gives it, if there is one.
        months: The same, as months since the subject's first visit.
        deaths: For `markers`, on that scale: when the subject died, if no later visit is in a worse
            class. None if no one did.
        weighting: With a horizon or a slope, the follow-up from which weights are computed.
        flow: Who was excluded and why, and notes on what was done to the data.
        losses: For `markers`, the rows that lack each feature, and those lost to it, per class.
        facts: What else the report should know, such as the atlas.
        families: Per subject, in order of first appearance: a number shared by those who stay on
            one side of every split. None if no two do.
        family_names: The values of the column that names the families.
        readings: How each column was read.
        changes: What reading changed, as in `changes.csv`.
        definition: The data options by which it was read.
        excluded: The features and context of each excluded subject's first visit.
    """

    name: str | None
    subjects: Array
    labels: Array
    outcome: Outcome
    features: pd.DataFrame
    brain_measures: tuple[str, ...]
    context: pd.DataFrame
    covariates: tuple[str, ...]
    time: Array | None
    months: Floats | None
    deaths: Floats | None
    weighting: Weighting | None
    flow: Flow
    losses: pd.DataFrame | None
    facts: dict[str, Any]
    families: Ints | None
    family_names: frozenset[str]
    readings: dict[str, Reading]
    changes: pd.DataFrame
    definition: Definition
    excluded: pd.DataFrame | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        """Mildest first. Of two, the second is positive. Empty for a number."""
        return self.outcome.classes

    @property
    def purpose(self) -> Purpose:
        """The study that it was loaded for."""
        return "select" if self.losses is None else "markers"

    @property
    def volumes(self) -> tuple[str, ...]:
        """Those of the `brain_measures` that are volumes."""
        return tuple(by_measure(self.brain_measures).get(VOLUME, ()))

    @property
    def has_event_times(self) -> bool:
        return bool(self.labels.dtype == EVENT_TIMES)

    @property
    def censoring(self) -> Censoring | None:
        return self.weighting if isinstance(self.weighting, Censoring) else None

    @property
    def weights(self) -> Floats:
        """Each row's weight, which differs from one only with a horizon or a slope."""
        return self.weighting.weights() if self.weighting else np.ones(len(self.labels))

    def keys(self) -> pd.DataFrame:
        """Return the columns that name each row: `subject`, and `time` if any."""
        keys = pd.DataFrame({"subject": pd.array(self.subjects, "str")})
        return keys if self.time is None else keys.assign(time=self.time)

    def first_rows(self, by: Ints) -> Ints:
        """Return the earliest row of each value of `by`."""
        order = (
            np.arange(len(by)) if self.months is None else np.argsort(self.months, kind="stable")
        )
        return order[np.unique(by[order], return_index=True)[1]]

    def to_frame(self) -> pd.DataFrame:
        """Return `subject`, `label`, `time` or `time_to_event` if any, then the features."""
        keys = self.keys()
        return pd.concat(
            [keys[["subject"]], self.shown_labels(), keys.iloc[:, 1:], self.features], axis=1
        )

    def shown_labels(self) -> pd.DataFrame:
        """Return `label` as users see it. Beside a `time_to_event`, it says how follow-up ended."""
        if not self.has_event_times:
            return pd.DataFrame({"label": self.outcome.decoded(self.labels)})
        names = {
            CENSORED: "censored",
            EVENT: self.facts["event"],
            COMPETING: self.facts["competing"],
        }
        status = pd.Series(self.labels["status"]).map(names).astype("str")
        return pd.DataFrame({"label": status, TIME_TO_EVENT: self.labels["time"]})

    def fate_of(self, subject: str) -> str:
        """Say whether a subject is included, or why not. A cohort's own number is enough."""
        number = subject.rpartition("_S_")[2].lstrip("0")
        for name in (subject, f"{self.name}-{number}"):
            if name in self.flow.reasons:
                return f"{name} is excluded: {self.flow.reasons[name]}."
            if (rows := self.subjects == name).any():
                labels = numbers_as_text(self.shown_labels()["label"][rows]).unique()
                when = ""
                if self.has_event_times:
                    time = round(self.labels["time"][rows][0], 2)
                    when = f" at {time_text(time, self.facts['time_in_months'])}"
                return f"{name} is included, as {', '.join(labels)}{when}."
        raise CohortError(f"There is no subject {subject!r} in the data.")

    def __repr__(self) -> str:
        about = f"outcome: {self.outcome.names[0]}"
        if self.classes:
            counts = np.bincount(self.labels[self.labels >= 0], minlength=len(self.classes))
            pairs = zip(self.classes, counts, strict=True)
            about = "rows: " + ", ".join(f"{count} {name}" for name, count in pairs)
        elif self.has_event_times:
            ended = self.shown_labels()["label"].value_counts()
            about = "ended: " + ", ".join(f"{count} {name}" for name, count in ended.items())
        n_subjects, n_features = np.unique(self.subjects).size, self.features.shape[1]
        return f"Cohort({n_subjects} subjects, {n_features} features; {about})"
