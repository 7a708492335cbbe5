"""The cohort that a study analyses, and the record of who was left out."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.arrays import Array, Floats, Ints
from cohortlens.errors import CohortError


@dataclass
class Flow:
    """Exclusions in the order in which they were made, and remarks on the way."""

    steps: list[tuple[str, int, int, int, int]] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def start(self, subjects: pd.Series) -> None:
        self.steps.append(("In the data", 0, 0, subjects.nunique(), len(subjects)))

    def keep(
        self, rows: pd.DataFrame, kept: Any, reason: str, always: bool = False
    ) -> pd.DataFrame:
        """Return the `kept` rows and record the others; with `always`, even if there are none."""
        kept = np.asarray(kept, bool)
        if kept.all() and not always:
            return rows
        remaining = rows[kept]
        if remaining.empty:
            raise CohortError(
                f"No subject is left: the last {rows['subject'].nunique()} were excluded for this "
                f"reason: {reason}."
            )
        gone = pd.Index(rows["subject"].unique()).difference(
            pd.Index(remaining["subject"].unique())
        )
        self.reasons |= dict.fromkeys(gone.tolist(), reason)
        self.steps.append(
            (reason, len(gone), int((~kept).sum()), remaining["subject"].nunique(), len(remaining))
        )
        return remaining

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            self.steps, columns=["step", "subjects_excluded", "rows_excluded", "subjects", "rows"]
        )

    def exclusions(self) -> pd.DataFrame:
        """Return `subject, reason` for everyone who was left out."""
        return pd.DataFrame(self.reasons.items(), columns=["subject", "reason"], dtype="str")


@dataclass(frozen=True, eq=False)
class Cohort:
    """One row per subject, or per visit. Arrays and frames have one entry per row.

    Attributes:
        subjects: Identifiers, as text.
        labels: Positions in `classes`.
        classes: Mildest first. Of two, the second is positive.
        features: Numbers or text, with gaps left as they are.
        time: The visit's time, if there is one.
        flow: Who was excluded and why, and notes on what was done to the data.
    """

    subjects: Array
    labels: Ints
    classes: tuple[str, ...]
    features: pd.DataFrame
    time: Floats | None
    flow: Flow
    simulated: bool = False

    def keys(self) -> pd.DataFrame:
        """Return the columns that name each row: `subject`, and `time` if any."""
        keys = pd.DataFrame({"subject": pd.array(self.subjects, "str")})
        return keys if self.time is None else keys.assign(time=self.time)

    def to_frame(self) -> pd.DataFrame:
        """Return `subject`, `label`, `time` if any, then the features."""
        keys = self.keys()
        keys.insert(1, "label", np.array(self.classes)[self.labels])
        return pd.concat([keys, self.features], axis=1)

    def __repr__(self) -> str:
        counts = ", ".join(
            f"{name}: {count}"
            for name, count in zip(self.classes, np.bincount(self.labels), strict=False)
        )
        return (
            f"Cohort({np.unique(self.subjects).size} subjects, {self.features.shape[1]} features; "
            f"rows of {counts})"
        )
