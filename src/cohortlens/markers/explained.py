"""Visits with their held-out predictions and explanations, as every test takes them."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.markers.gaps import pattern_numbers
from cohortlens.markers.protocols import Protocol

_QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}


@dataclass(frozen=True, eq=False)
class Explained:
    """A missing feature is zero in `shap` and in `standardised`."""

    subjects: Ints
    families: Ints  # per row; the subject, if no families are known
    labels: Ints
    classes: tuple[str, ...]
    features: pd.DataFrame
    standardised: Floats
    probabilities: Floats
    shap: Floats  # (n_rows, n_features, n_classes)
    noise: Floats
    protocol: Protocol

    def head(self, n_rows: int) -> "Explained":
        shared = ("classes", "protocol")
        names = (field.name for field in fields(self) if field.name not in shared)
        return replace(self, **{name: getattr(self, name)[:n_rows] for name in names})

    @cached_property
    def gaps(self) -> Bools:
        return self.features.isna().to_numpy()

    @cached_property
    def patterns(self) -> Ints:
        return pattern_numbers(self.gaps)

    @cached_property
    def measured_shap(self) -> Floats:
        """The values with NaN for a missing feature, whose zero must not enter a mean."""
        return np.where(self.gaps[..., None], np.nan, self.shap)

    @property
    def predicted(self) -> Ints:
        return np.asarray(self.probabilities.argmax(axis=1))

    @property
    def vectors(self) -> Floats:
        return self.vectors_of(self.shap)

    def vectors_of(self, shap: Floats) -> Floats:
        return vectors_of(shap, self.predicted if self.protocol.predicted_class_only else None)

    def groups(self) -> dict[tuple[int, int], Ints]:
        """Return the rows of each (true, predicted) pair that occurs."""
        cells = self.labels * len(self.classes) + self.predicted
        n = len(self.classes)
        return {divmod(int(cell), n): np.flatnonzero(cells == cell) for cell in np.unique(cells)}

    def name_of(self, group: tuple[int, int]) -> str:
        return f"{self.classes[group[0]]} as {self.classes[group[1]]}"


def vectors_of(shap: Floats, only_class: Ints | None) -> Floats:
    """Stack all classes' values, or take one class's per row, as the paper appears to.

    With the predicted class alone, a changed prediction would look distant by construction.
    """
    return (
        shap.reshape(len(shap), -1)
        if only_class is None
        else shap[np.arange(len(shap)), :, only_class]
    )


def quantiles(values: Floats) -> dict[str, float]:
    return {
        name: float(np.quantile(values, level)) if values.size else np.nan
        for name, level in _QUANTILES.items()
    }
