"""What the product accepts, and the checks that every way in shares."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortlens.errors import CohortError, listing

MAX_ROWS = 5_000_000
MAX_COLUMNS = 50_000
MAX_CLASSES = 32
MAX_FILE_BYTES = 64 * 2**30
MAX_UNPACKED_BYTES = 2 * 2**30
MAX_SHEET_CELLS = 100_000_000
LARGEST_NUMBER = 1e30  # trees compare in float32, and variances square


def check_shape(n_rows: int, n_columns: int, source: str) -> None:
    for count, limit, what in ((n_rows, MAX_ROWS, "rows"), (n_columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise CohortError(f"{source} has more than the limit of {limit:,} {what}.")


def check_unpacked(n_bytes: int, source: str) -> None:
    if n_bytes > MAX_UNPACKED_BYTES:
        raise CohortError(
            f"{source} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GB. Save it as "
            "CSV or Parquet."
        )


def check_classes(classes: list[str], source: str) -> None:
    if len(classes) < 2:
        found = f"only one class, {listing(classes)}" if classes else "no labels"
        raise CohortError(f"{source} holds {found}. A classifier needs at least two classes.")
    if len(classes) > MAX_CLASSES:
        raise CohortError(
            f"{source} holds {len(classes):,} different values ({listing(classes, 3)}), more than "
            f"the limit of {MAX_CLASSES} classes. The label must be a class, not a measurement."
        )


def check_finite(features: pd.DataFrame) -> None:
    numbers = features.select_dtypes("floating")
    check_numbers(numbers.to_numpy(float, na_value=np.nan), numbers.columns)


def check_numbers(numbers: NDArray[Any], names: Sequence[Any]) -> None:
    if np.count_nonzero(beyond := (numbers > LARGEST_NUMBER) | (numbers < -LARGEST_NUMBER)):
        row, column = np.argwhere(beyond)[0]
        raise CohortError(
            f"Feature {names[column]!r} holds an infinite or absurdly large value "
            f"({numbers[row, column]}, first in data row {row + 1}). Correct it or leave it blank."
        )
