"""Refuse held-out data that shares subjects with the training data."""

import numpy as np
import pandas as pd

from cohortlens.cohort.model import Cohort
from cohortlens.cohort.source import identity
from cohortlens.errors import CohortError


def refuse_training_subjects(
    names: list[str] | None, features: pd.DataFrame | None, other: Cohort, role: str
) -> None:
    """Look for the training subjects in a cohort, by whichever of these two is given."""
    if names is not None:
        refuse_shared_subjects(names, list(other.subjects), role)
    if features is not None:
        refuse_copied_rows(features, other.features, role)


def refuse_shared_subjects(training: list[str], other: list[str], role: str) -> None:
    known = set(map(identity, training))
    if shared := sorted({name for name in other if identity(name) in known}):
        raise CohortError(
            f"The training and {role} sets share {len(shared)} of their subjects (first: "
            f"{shared[0]!r}), which would bias the results. Split by subject, not by visit; "
            "different people need different names."
        )


def refuse_copied_rows(train: pd.DataFrame, valid: pd.DataFrame, role: str) -> None:
    """Without identifiers, a shared subject shows as a named index entry, or as a copied row."""
    if train.index.name is not None and train.index.name == valid.index.name:
        refuse_shared_subjects(list(map(str, train.index)), list(map(str, valid.index)), role)
    known, rows = _row_hashes(train), _row_hashes(valid)
    copied = rows.isin(known)
    # Coarse features repeat by chance, and then they repeat within each set too.
    if (
        copied.any()
        and known.is_unique
        and rows.is_unique
        and (copied.sum() > 2 * len(rows) / len(known) + 5 or _all_distinct(train))
    ):
        raise CohortError(
            f"{copied.sum()} {role} rows also stand in the training set (first: row "
            f"{copied.argmax()}), so the two share subjects, which would bias their values. Split "
            "by subject, or name the subjects of both sets if these are different people."
        )


def _row_hashes(table: pd.DataFrame) -> pd.Index:
    if all(kind.kind in "fiub" for kind in table.dtypes.tolist()):  # pandas goes column by column
        return pd.Index([hash(row.tobytes()) for row in table.to_numpy(float, na_value=np.nan)])
    return pd.Index(pd.util.hash_pandas_object(table, index=False))


def _all_distinct(table: pd.DataFrame) -> bool:
    """Return whether some measurement is so fine that no two people share a value."""
    measurements = table.select_dtypes("floating")
    return any(column.is_unique and (column % 1 != 0).any() for _, column in measurements.items())
