"""Numbers that stand for "missing" in columns whose documentation we do not have."""

import pandas as pd

from cohortlens.cohort.model import Flow
from cohortlens.errors import listing
from cohortlens.vocabulary.scores import score_named

_LARGE_CODES = (888, 888.8, 995, 996, 997, 998, 999, 8888, 9999, 99999)
_SMALL_CODES = (-99, -9, -4, -1, 88, 88.8, 95, 96, 97, 98, 99)


def _is_code(column: pd.Series, small_codes_too: bool) -> pd.Series:
    """A code lies far beyond the real values, or outside a known score's range."""
    score = score_named(str(column.name))
    coded = column.isin(_LARGE_CODES + _SMALL_CODES * bool(score or small_codes_too))
    real = column[~coded].dropna()
    if real.empty or not coded.any():
        return coded & False
    if score and real.between(score.low, score.high).all():  # so it is on its usual scale
        return coded & ~column.between(score.low, score.high)
    return coded & (column > 2.5 * real.abs().max()) & (real.nunique() > 1)


def without_codes(
    columns: pd.DataFrame, names: list[str], flow: Flow, small_codes_too: bool = False
) -> pd.DataFrame:
    """Return `columns` with the codes in those named made missing, and note them."""
    found = {
        name: coded
        for name in names
        if columns[name].dtype.kind == "f"
        and (coded := _is_code(columns[name], small_codes_too)).any()
    }
    if found:
        cleared = (
            f"{name} ({', '.join(f'{code:g}' for code in sorted(columns[name][coded].unique()))})"
            for name, coded in found.items()
        )
        flow.notes.append(
            f"Codes far outside a column's range were read as missing: {listing(cleared, 20)}."
        )
    return columns.assign(**{name: columns[name].mask(coded) for name, coded in found.items()})
