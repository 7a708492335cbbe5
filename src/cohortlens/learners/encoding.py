"""Turn a table with text and gaps into numbers, using only what the training rows show."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.errors import CohortError
from cohortlens.stats.privacy import too_few
from cohortlens.tables.cells import commonest_first

MAX_CATEGORIES = 32


@dataclass(frozen=True, eq=False)
class Encoder:
    """Median imputation, an indicator per category, and optional standardising."""

    categories: dict[str, list[str] | None]  # per input column; None if it holds numbers
    fill: Floats  # this and the next two: per output column
    centre: Floats
    spread: Floats
    keeps_gaps: bool = False  # as NaN, for a model that averages over them

    @classmethod
    def fit(cls, table: pd.DataFrame, scale: bool, subjects: Ints | None = None) -> "Encoder":
        """Given each row's subject, a category that too few of them hold gets no indicator."""
        categories = {
            str(name): None if _holds_numbers(kind) else _commonest(table[name], subjects)
            for name, kind in zip(table.columns.tolist(), table.dtypes.tolist(), strict=True)
        }
        numbers = _numbers(table, categories)
        gaps = np.isnan(numbers)
        fill = _medians(numbers, gaps)
        if not scale:
            return cls(categories, fill, np.zeros_like(fill), np.ones_like(fill))
        numbers = np.where(gaps, fill, numbers)
        spread = np.where(np.ptp(numbers, axis=0) > 0, numbers.std(axis=0), 1.0)
        return cls(categories, fill, numbers.mean(axis=0), spread)

    @property
    def column_of_output(self) -> Ints:
        """The input column behind each output column."""
        widths = [1 if levels is None else len(levels) for levels in self.categories.values()]
        return np.repeat(np.arange(len(widths)), widths)

    def __call__(self, table: pd.DataFrame) -> Floats:
        numbers = _numbers(table, self.categories)
        imputed = numbers if self.keeps_gaps else np.where(np.isnan(numbers), self.fill, numbers)
        return np.ascontiguousarray((imputed - self.centre) / self.spread)


def _holds_numbers(kind: Any) -> bool:
    return kind.kind in "fiub"


def _as_floats(table: pd.DataFrame) -> Floats:
    """Use one memory order, so that sums repeat to the bit however the table was built."""
    return np.array(table.to_numpy(float, na_value=np.nan), order="C")


def _medians(numbers: Floats, gaps: Bools) -> Floats:
    """Like `np.nanmedian` over rows, which is several times slower. An empty column gets zero."""
    ascending, counts = np.sort(numbers.T), len(numbers) - gaps.sum(axis=0)  # NaN sorts last
    columns = np.arange(len(ascending))
    return np.nan_to_num(
        (ascending[columns, (counts - 1) // 2] + ascending[columns, counts // 2]) / 2
    )


def _commonest(column: pd.Series, subjects: Ints | None) -> list[str]:
    levels = sorted(commonest_first(column.dropna().astype(str)).index[:MAX_CATEGORIES])
    if subjects is not None:
        people = pd.Series(subjects).groupby(column.astype(str).to_numpy()).nunique()
        if len(common := [level for level in levels if not too_few(people[level])]) < len(levels):
            return common if len(common) > 1 else [""]  # one alone would mark the few
    return levels[1:] if len(levels) == 2 else levels or [""]  # one indicator tells two apart


def _numbers(table: pd.DataFrame, categories: dict[str, list[str] | None]) -> Floats:
    if table.columns.tolist() != list(categories):
        table = table[list(categories)]
    for (name, levels), kind in zip(categories.items(), table.dtypes.tolist(), strict=True):
        if levels is None and not _holds_numbers(kind) and table[name].notna().any():
            raise CohortError(f"Feature {name!r} holds numbers in the training data but text here.")
    if not any(categories.values()):
        return _as_floats(table)
    # All numbers at once: column by column, pandas would take longer than a forest does.
    numeric = [name for name, levels in categories.items() if levels is None]
    columns = iter(_as_floats(table[numeric]).T)
    parts = []
    for name, levels in categories.items():
        if levels is None:
            parts.append(next(columns)[:, None])
        else:
            column = table[name]
            level_of_row = pd.Index(levels).get_indexer(pd.Index(column.astype(str)))
            indicators = level_of_row[:, None] == np.arange(len(levels))
            parts.append(np.where(column.isna().to_numpy()[:, None], np.nan, indicators))
    return np.ascontiguousarray(np.hstack(parts))
